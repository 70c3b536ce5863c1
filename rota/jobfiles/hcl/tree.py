"""From python-hcl2's parse tree to the nodes of `syntax`."""

import re
from typing import Any

from hcl2.api import parses_to_tree
from lark import Token, Tree, UnexpectedInput

from rota.jobfiles.hcl import syntax
from rota.jobfiles.hcl.errors import HclError, located
from rota.jobfiles.hcl.limits import check_depth
from rota.jobfiles.hcl.masking import Masked
from rota.jobfiles.hcl.syntax import Attribute, BlockSyntax, Literal, Name, Node
from rota.jobfiles.hcl.values import as_number

_Tree = Tree[Any]
_WORD = re.compile(r"[\w-]+|[^\n]")
_QUOTED_KEY = re.compile(r'"[^"\n]*"[ \t]*=(?!=)')
_CONSTANTS = {"true": True, "false": False, "null": None}
_TRAVERSALS = {
    "index_expr_term",
    "get_attr_expr_term",
    "attr_splat_expr_term",
    "full_splat_expr_term",
}


def read_tree(text: str, masked: Masked) -> BlockSyntax:
    try:
        tree = parses_to_tree(masked.text())
    except UnexpectedInput as error:
        at = masked.origin(offset := error.pos_in_stream or 0)
        if _QUOTED_KEY.match(text, at) and masked.token_before(offset) in ("\n", "{"):
            advice = "write a map instead, as in meta = { ... } or env = { ... }"
            raise HclError(f"syntax error: a block's key cannot be quoted; {advice}", at) from None
        word = _WORD.match(text, at)
        found = repr(word[0][:60]) if word else "end of line"
        raise HclError(f"syntax error: unexpected {found}", at) from None
    return _Reader(text, masked).body(_branches(tree)[0], 0, "", [])


def _branches(tree: _Tree) -> list[_Tree]:
    return [
        child
        for child in tree.children
        if isinstance(child, Tree) and child.data != "new_line_or_comment"
    ]


def _has_token(tree: _Tree, token: str) -> bool:
    return any(isinstance(child, Token) and child == token for child in tree.children)


class _Reader:
    def __init__(self, text: str, masked: Masked) -> None:
        self._text = text
        self._masked = masked
        self._depth = 0

    def _at(self, tree: _Tree) -> int:
        return self._masked.origin(tree.meta.start_pos)

    def _written(self, tree: _Tree) -> str:
        return self._text[self._at(tree) : self._masked.origin(tree.meta.end_pos)]

    def body(self, tree: _Tree, at: int, kind: str, labels: list[str]) -> BlockSyntax:
        attributes: dict[str, Attribute] = {}
        blocks = []
        for item in _branches(tree):
            head, *middle, last = _branches(item)
            name, start = self._written(head), self._at(head)
            if item.data == "block":
                blocks.append(self.body(last, start, name, [self._label(one) for one in middle]))
            elif name in attributes:
                raise HclError(f"{name!r} is set twice", start)
            elif self._masked.token_before(head.meta.start_pos) not in ("\n", "{"):
                raise HclError(f"{name!r} must start a new line", start)
            else:
                attributes[name] = Attribute(start, self._expression(last))
        return BlockSyntax(at, kind, labels, attributes, blocks)

    def _label(self, tree: _Tree) -> str:
        if tree.data != "string":
            return self._written(tree)
        label = self._masked.templates[self._at(tree)]
        if not isinstance(label, Literal):
            raise HclError("a block's label cannot hold ${...}", self._at(tree))
        return str(label.value)

    def _expression(self, tree: _Tree) -> Node:
        while tree.data == "expr_term":
            tree = _branches(tree)[0]
        self._depth += 1
        check_depth(self._depth, self._at(tree))
        node = self._node(tree, self._at(tree), _branches(tree))
        self._depth -= 1
        return node

    def _node(self, tree: _Tree, at: int, branches: list[_Tree]) -> Node:
        match tree.data:
            case "string":
                return self._masked.templates[at]
            case "int_lit" | "float_lit":
                with located(at):
                    return Literal(at, as_number(self._written(tree)))
            case "literal_value":
                return Literal(at, _CONSTANTS[self._written(tree)])
            case "identifier":
                return Name(at, self._written(tree))
            case "tuple":
                return syntax.ListOf(at, [self._expression(item) for item in branches])
            case "object":
                return syntax.ObjectOf(at, [self._object_item(item) for item in branches])
            case "unary_op":
                return syntax.Unary(at, self._text[at], self._expression(branches[0]))
            case "binary_op":
                operator, right = _branches(branches[1])
                operands = self._expression(branches[0]), self._expression(right)
                return syntax.Binary(at, str(operator.children[0]).strip(), *operands)
            case "conditional":
                return syntax.Conditional(at, *[self._expression(part) for part in branches])
            case "function_call":
                return self._call(at, branches)
            case "for_tuple_expr" | "for_object_expr":
                return self._loop(tree, at, branches)
            case kind if kind in _TRAVERSALS:
                return self._traversal(tree, at)
        raise HclError("syntax error: expected an expression", at)

    def _object_item(self, tree: _Tree) -> tuple[Node, Node]:
        holder, value = _branches(tree)
        key, at = _branches(holder)[0], self._at(holder)
        if key.data == "keyword":
            return Literal(at, self._written(key)), self._expression(value)
        node = self._expression(key)
        if self._text[at] not in '("':
            if isinstance(node, syntax.Traversal):
                raise HclError("put this key in quotes, or in parentheses if it is a reference", at)
            if isinstance(node, Name | Literal):
                node = Literal(at, self._written(key))
        return node, self._expression(value)

    def _call(self, at: int, branches: list[_Tree]) -> Node:
        name = self._written(branches[0])
        if branches[-1].data != "arguments":
            return syntax.Call(at, name, [])
        arguments = [self._expression(argument) for argument in _branches(branches[-1])]
        return syntax.Call(at, name, arguments, _has_token(branches[-1], "..."))

    def _loop(self, tree: _Tree, at: int, branches: list[_Tree]) -> Node:
        intro, *results = branches
        *names, collection = _branches(intro)
        condition = _branches(results.pop())[0] if results[-1].data == "for_cond" else None
        return syntax.For(
            at,
            [self._written(name) for name in names],
            self._expression(collection),
            item=self._expression(results[-1]),
            key=self._expression(results[0]) if len(results) == 2 else None,
            condition=self._expression(condition) if condition else None,
            groups=_has_token(tree, "..."),
        )

    def _traversal(self, whole: _Tree, at: int) -> Node:
        tree, backwards = whole, []
        while tree.data in _TRAVERSALS:
            term, step = _branches(tree)
            backwards.append(step)
            tree = term if _has_token(term, "(") else _branches(term)[0]
        base = self._expression(tree)
        steps = self._steps(backwards[::-1])
        is_fixed = isinstance(base, Name) and all(isinstance(step, Literal) for step in steps)
        text = f"${{{self._written(whole)}}}" if is_fixed else None
        return syntax.Traversal(at, base, steps, text)

    def _steps(self, trees: list[_Tree]) -> list[Node]:
        steps: list[Node] = []
        for index, tree in enumerate(trees):
            at, inner = self._at(tree), _branches(tree)
            if tree.data == "full_splat":  # takes in every later step, other splats too
                self._depth += 1
                check_depth(self._depth, at)
                steps.append(syntax.Splat(at, self._steps(inner + trees[index + 1 :])))
                self._depth -= 1
                break
            if tree.data == "attr_splat":  # takes in only the steps before the first `[`
                ends = [n for n, step in enumerate(inner) if step.data == "braces_index"]
                end = min(ends, default=len(inner))
                steps += [syntax.Splat(at, self._steps(inner[:end])), *self._steps(inner[end:])]
            elif tree.data == "braces_index":
                steps.append(self._expression(inner[0]))
            else:
                key = self._written(inner[0]) if inner else str(tree.children[-1])
                steps.append(Literal(at, key))
        return steps
