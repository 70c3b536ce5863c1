"""Small wrong versions of a source file, made by mutmut's operators.

mutmut's own runner passes over decorated functions, which the whole fold is made of. So a mutant
is put in here, by changing the code of the function that is already imported.
"""

import __future__

import gc
import importlib
from difflib import unified_diff
from hashlib import sha256
from pathlib import Path
from types import FunctionType
from typing import NamedTuple

import libcst as cst
from libcst.metadata import MetadataWrapper, PositionProvider
from mutmut.mutation.mutators import mutation_operators

_UNMUTATED = (cst.Annotation, cst.Decorator)
_STATEMENTS = (cst.SimpleStatementLine, cst.BaseCompoundStatement)


def _left_out(statement):
    if not isinstance(statement.value, cst.SimpleString):
        yield cst.Expr(cst.parse_expression("(yield from ())" if _yields(statement) else "None"))


def _yields(statement):
    return isinstance(statement.value, cst.Yield)


# One change to a string is enough. mutmut never leaves out a call, a `yield` or an `await`.
_OPERATORS = [
    *(each for each in mutation_operators if each[1] not in ("string.lower", "string.upper")),
    (cst.Expr, "statement", _left_out),
]


class Mutant(NamedTuple):
    """`unit` is the function or the constant in which `new` takes the place of `old`."""

    path: Path
    lines: range  # a test that runs none of them cannot notice
    name: str
    unit: cst.CSTNode
    old: cst.CSTNode
    new: cst.CSTNode
    id: str

    def source(self):
        return _code(self.unit.deep_replace(self.old, self.new))

    def diff(self):
        lines = unified_diff(_code(self.unit).splitlines(), self.source().splitlines(), n=0)
        return "\n".join(f"{e[0]} {e[1:].strip()}" for e in list(lines)[2:] if e[0] != "@")

    def plant(self, functions):
        parts = self.path.with_suffix("").parts
        module = ".".join(parts if parts[0] == "rota" else ("rota", *parts))
        names = vars(importlib.import_module(module.removesuffix(".__init__")))
        code = compile(self.source(), self.path, "exec", __future__.annotations.compiler_flag)
        if not isinstance(self.unit, cst.FunctionDef):
            exec(code, names)
            return
        exec(code, names, made := {})
        live, (mutated,) = functions[names["__name__"], self.name], made.values()
        for part in ("__code__", "__defaults__", "__kwdefaults__"):
            setattr(live, part, getattr(mutated, part))


def imported_functions():
    found = (each for each in gc.get_objects() if type(each) is FunctionType)
    return {(f.__globals__.get("__name__"), f.__code__.co_qualname): f for f in found}


def mutants_of(path):
    wrapper = MetadataWrapper(cst.parse_module(path.read_text()))
    places = wrapper.resolve(PositionProvider)
    for name, unit in _units(wrapper.module.body):
        is_function = isinstance(unit, cst.FunctionDef)
        bare = unit.with_changes(decorators=()) if is_function else unit
        digest = sha256(_code(unit).encode()).hexdigest()[:8]
        for number, (old, new, statement) in enumerate(_changes(bare, unit)):
            place = places[statement if is_function else wrapper.module]
            lines = range(place.start.line, place.end.line + 1)
            yield Mutant(path, lines, name, bare, old, new, f"{path}:{name}:{digest}:{number}")


def _units(body, prefix=""):
    for node in body:
        if isinstance(node, cst.ClassDef):
            yield from _units(node.body.body, f"{node.name.value}.")
        elif isinstance(node, cst.FunctionDef):
            yield prefix + node.name.value, node
        elif not prefix and (name := _code(node).strip().partition(" = ")[0]).isupper():
            yield name, node


def _changes(node, statement):
    for kind, _, operator in _OPERATORS:
        if isinstance(node, kind):
            yield from ((node, new, statement) for new in operator(node))
    for child in node.children:
        if not isinstance(child, _UNMUTATED):
            yield from _changes(child, child if isinstance(child, _STATEMENTS) else statement)


def _code(node):
    return cst.Module([]).code_for_node(node)
