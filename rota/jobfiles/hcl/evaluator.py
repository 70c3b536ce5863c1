"""The values of expressions."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction

from rota.jobfiles.hcl import syntax
from rota.jobfiles.hcl.constraints import Converter, converter
from rota.jobfiles.hcl.errors import FatalError, HclError, LimitError, located, suggestion
from rota.jobfiles.hcl.functions.signature import Function
from rota.jobfiles.hcl.limits import CHARACTERS_PER_STEP, Budget, check_depth, check_text
from rota.jobfiles.hcl.syntax import Literal, Name, Node
from rota.jobfiles.hcl.values import (
    Value,
    as_bool,
    as_list,
    as_text,
    as_whole,
    describe,
    entries,
    exact,
    identity,
    number,
)

Scope = Mapping[str, Value]  # the names that the enclosing loops have bound

_ARITHMETIC: dict[str, Callable[[Fraction, Fraction], Fraction]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "%": lambda left, right: left - right * math.trunc(left / right),
}
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
# Exact arithmetic, a failure and a call each take about as long as this many plain steps.
_SLOW_STEP = 5


class Evaluator:
    """Evaluates one file. A local is worked out when it is first needed, so order is free."""

    def __init__(self, functions: Mapping[str, Function]) -> None:
        self.variables: dict[str, Value] = {}
        self.locals: dict[str, Node] = {}
        self.budget = Budget()
        self._functions = functions
        self._local_values: dict[str, Value] = {}
        self._local_trail: list[str] = []
        self._converters: dict[int, Converter] = {}
        self._depth = 0
        self._attempts = 0

    def evaluate(self, node: Node, scope: Scope) -> Value:
        self._depth += 1
        try:
            check_depth(self._depth, node.at)
            self.budget.spend()
            return self._value(node, scope)
        except HclError as error:
            error.at = node.at if error.at is None else error.at
            raise
        finally:
            self._depth -= 1

    def weighed(self, node: Node, scope: Scope) -> Value:
        """A value that is about to be kept or searched, and so is paid for by its size."""
        value = self.evaluate(node, scope)
        try:
            self.budget.weigh(value)
        except LimitError as error:
            raise LimitError(str(error), node.at) from None
        return value

    def local(self, name: str) -> Value:
        if name not in self.locals:
            raise self._unknown("local", name, self.locals)
        if name in self._local_trail:
            circle = [*self._local_trail[self._local_trail.index(name) :], name]
            raise HclError(f"locals depend on each other: {' -> '.join(circle)}")
        if name not in self._local_values:
            self._local_trail.append(name)
            try:
                self._local_values[name] = self.evaluate(self.locals[name], {})
            finally:
                self._local_trail.pop()
        return self._local_values[name]

    def _value(self, node: Node, scope: Scope) -> Value:
        if isinstance(node, Literal):
            return node.value
        if isinstance(node, Name):
            return self._name(node.name, scope)
        match node:
            case syntax.Traversal():
                return self._traversal(node, scope)
            case syntax.Template(_, parts):
                return self._template(parts, scope)
            case syntax.ListOf(_, items):
                return [self.weighed(item, scope) for item in items]
            case syntax.ObjectOf(_, pairs):
                return self._object(pairs, scope)
            case syntax.Unary(_, sign, operand):
                value = self.evaluate(operand, scope)
                return number(-exact(value)) if sign == "-" else not as_bool(value)
            case syntax.Binary():
                return self._binary(node, scope)
            case syntax.Conditional(_, condition, then, otherwise):
                return self.evaluate(then if self._holds(condition, scope) else otherwise, scope)
            case syntax.Call():
                return self._call(node, scope)
            case syntax.For():
                return self._loop(node, scope)
        raise TypeError(f"{node!r} is not an expression")

    def _object(self, pairs: Sequence[tuple[Node, Node]], scope: Scope) -> dict[str, Value]:
        entries: dict[str, Value] = {}
        for key, value in pairs:
            if (name := as_text(self.weighed(key, scope))) in entries:
                raise HclError(f"the key {describe(name)} comes twice", key.at)
            entries[name] = self.weighed(value, scope)
        return entries

    def _holds(self, condition: Node, scope: Scope) -> bool:
        return as_bool(self.evaluate(condition, scope))

    def _name(self, name: str, scope: Scope) -> Value:
        if name in scope:
            return scope[name]
        if name == "var":
            return self.variables
        if name == "local":
            self.budget.spend(len(self.locals))
            return {name: self.local(name) for name in self.locals}
        return f"${{{name}}}"  # as in Nomad, any other name is left for the node to fill in

    def _traversal(self, node: syntax.Traversal, scope: Scope) -> Value:
        root = node.base.name if isinstance(node.base, Name) else None
        if root is None or root in scope:
            return self._follow(self.evaluate(node.base, scope), node.steps, scope)
        if root not in ("var", "local"):
            if node.text is None:
                raise HclError(f"{root!r} is not known until the task runs, so it needs fixed keys")
            return node.text
        if not node.steps or isinstance(node.steps[0], syntax.Splat):
            return self._follow(self._name(root, scope), node.steps, scope)
        name = as_text(self.evaluate(node.steps[0], scope))
        if root == "var" and name not in self.variables:
            raise self._unknown("variable", name, self.variables)
        value = self.variables[name] if root == "var" else self.local(name)
        return self._follow(value, node.steps[1:], scope)

    def _follow(self, value: Value, steps: Sequence[Node], scope: Scope) -> Value:
        for step in steps:
            if isinstance(step, syntax.Splat):
                items = value if isinstance(value, list) else [] if value is None else [value]
                self.budget.spend(1 + len(items))
                value = [self._follow(item, step.steps, scope) for item in items]
            else:
                value = _item(value, self.evaluate(step, scope))
        return value

    def _template(self, parts: Sequence[Node], scope: Scope) -> str:
        texts = []
        for part in parts:
            with located(part.at):
                texts.append(as_text(self.evaluate(part, scope)))
        length = sum(map(len, texts))
        check_text(length)
        self.budget.spend(len(texts) + length // CHARACTERS_PER_STEP)
        return "".join(texts)

    def _binary(self, node: syntax.Binary, scope: Scope) -> Value:
        if node.operator == "&&":
            return self._holds(node.left, scope) and self._holds(node.right, scope)
        if node.operator == "||":
            return self._holds(node.left, scope) or self._holds(node.right, scope)
        left, right = self.weighed(node.left, scope), self.weighed(node.right, scope)
        self.budget.spend(_SLOW_STEP)
        if node.operator in ("==", "!="):
            return (identity(left) == identity(right)) == (node.operator == "==")
        if node.operator in _ORDERINGS:
            return _ORDERINGS[node.operator](exact(left), exact(right))
        try:
            return number(_ARITHMETIC[node.operator](exact(left), exact(right)))
        except ZeroDivisionError:
            raise HclError("division by zero") from None

    def _call(self, node: syntax.Call, scope: Scope) -> Value:
        self.budget.spend(_SLOW_STEP)
        match node.name, node.arguments:
            case "can", [argument]:
                return not isinstance(self._attempt(argument, scope), HclError)
            case "try", [*arguments, last]:
                for argument in arguments:
                    if not isinstance(value := self._attempt(argument, scope), HclError):
                        return value
                return self.evaluate(last, scope)
            case "convert", [argument, wanted]:
                if id(wanted) not in self._converters:
                    self._converters[id(wanted)] = converter(wanted)
                return self._converters[id(wanted)](self.weighed(argument, scope))
        function = self._functions.get(node.name)
        if function is None:
            if node.name in ("can", "try", "convert"):
                raise HclError(f"{node.name}(): wrong number of arguments")
            raise self._unknown("function", node.name, self._functions)
        read = self.evaluate if function.is_lookup else self.weighed
        values = [read(argument, scope) for argument in node.arguments]
        with located(node.at, f"{node.name}()"):
            if node.expands_last:
                values += as_list(values.pop())
            result = function.call(values, self.budget)
            self.budget.weigh(result)
        return result

    def _attempt(self, node: Node, scope: Scope) -> Value | HclError:
        self._attempts += 1
        try:
            return self.evaluate(node, scope)
        except FatalError:
            raise
        except HclError as error:
            self.budget.spend(_SLOW_STEP)
            return error
        finally:
            self._attempts -= 1

    def _unknown(self, kind: str, name: str, known: Iterable[str]) -> HclError:
        hint = "" if self._attempts else suggestion(name, known)  # slow, and nobody would read it
        return HclError(f"there is no {kind} {name[:60]!r}{hint}")

    def _rounds(self, node: syntax.For, scope: Scope) -> Iterator[Scope]:
        pairs = entries(self.evaluate(node.collection, scope))
        self.budget.spend(len(pairs))
        for pair in pairs:
            inner = {**scope, **dict(zip(node.names[::-1], pair[::-1], strict=False))}
            if node.condition is None or self._holds(node.condition, inner):
                yield inner

    def _loop(self, node: syntax.For, scope: Scope) -> Value:
        if node.key is None:
            return [self.weighed(node.item, inner) for inner in self._rounds(node, scope)]
        built: dict[str, Value] = {}
        for inner in self._rounds(node, scope):
            key, item = as_text(self.weighed(node.key, inner)), self.weighed(node.item, inner)
            if node.groups:
                built.setdefault(key, []).append(item)
            elif key in built:
                raise HclError(
                    f"the key {describe(key)} comes twice; put ... after the value to group them"
                )
            else:
                built[key] = item
        return built


def _item(collection: Value, key: Value) -> Value:
    if isinstance(collection, dict):
        if as_text(key) not in collection:
            raise HclError(f"the object has no key {describe(key)}")
        return collection[as_text(key)]
    if not isinstance(collection, list):
        raise HclError(f"cannot look up {describe(key)} in {describe(collection)}")
    if not 0 <= as_whole(key) < len(collection):
        raise HclError(f"index {key} is outside a list of {len(collection)}")
    return collection[as_whole(key)]
