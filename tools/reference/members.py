"""The public names, and the members of each with what the source says of them."""

import ast
import inspect
import sys
from dataclasses import MISSING, dataclass, is_dataclass
from dataclasses import fields as dataclass_fields
from enum import Enum
from functools import cache
from importlib import import_module
from itertools import pairwise
from typing import is_typeddict

import msgspec

from rota import State
from rota.explain.wording import codes
from tools.reference.markdown import sentence

PACKAGES = (
    "rota",
    "rota.client",
    "rota.server",
    "rota.scheduler",
    "rota.projections",
    "rota.eventstore",
)
INTERNAL = "Internal:"  # a member whose docstring starts so is no part of the API
# A state's other members serve the scheduler, and may change.
_OF_STATE = {"position", "time", "config", "jobs", "nodes", "evaluations", "job", "node"}
_OF_STATE |= {"allocation", "allocations", "may_start"}
_CLAUSES = (
    codes.CHECKS,
    codes.REASONS,
    codes.TRIGGERS,
    codes.NODE_CAUSES,
    codes.DEPLOYMENT_REASONS,
)


@dataclass(frozen=True)
class Member:
    """`kind` is `field`, `property`, `method` or `value`, and `node` is its statement."""

    name: str
    kind: str
    owner: type
    doc: str
    node: ast.stmt


def exported(*packages):
    """Each class and function, with the first of the packages that has it."""
    found = {}
    for package in packages:
        module = import_module(package)
        for name in module.__all__:
            if not inspect.ismodule(value := getattr(module, name)):
                found.setdefault(value, package)
    return found


def definition(value):
    return _definitions(value.__module__)[value.__name__]


def own_doc(value):
    return ast.get_docstring(definition(value)) or ""


def lineage(cls):
    """It and Rota's classes that it inherits from. A typed dict forgets those at run time."""
    if is_typeddict(cls):
        names = vars(sys.modules[cls.__module__])
        bases = (names[each.id] for each in definition(cls).bases if each.id != "TypedDict")
        return [cls, *(each for base in bases for each in lineage(base))]
    return [each for each in cls.__mro__ if each.__module__.startswith("rota.")]


def members(cls):
    """With the inherited ones, whose docstring stands where an override has none."""
    found = {}
    for owner in reversed(lineage(cls)):
        for name, kind, doc, node in _declared(owner):
            doc = doc or (found[name].doc if name in found else "")
            found[name] = Member(name, kind, owner, doc, node)
    return [each for each in found.values() if not each.name.startswith("_")]


def public_members(cls):
    return [each for each in members(cls) if not is_internal(each)]


def is_internal(member):
    is_bookkeeping = member.owner is State and member.name not in _OF_STATE
    return is_bookkeeping or member.doc.startswith(INTERNAL)


def defaults(cls):
    """Those of a struct's or a dataclass's fields."""
    if is_dataclass(cls):
        return {e.name: e.default for e in dataclass_fields(cls) if e.default is not MISSING}
    if not issubclass(cls, msgspec.Struct):
        return {}
    pairs = zip(cls.__struct_fields__[::-1], cls.__struct_defaults__[::-1], strict=False)
    return {
        name: value.factory() if hasattr(value, "factory") else value
        for name, value in pairs
        if value is not msgspec.NODEFAULT
    }


@cache
def _definitions(module):
    tree = ast.parse(inspect.getsource(sys.modules[module]))
    return {each.name: each for each in tree.body if hasattr(each, "name")}


def _declared(cls):
    for node, doc in _with_docs(definition(cls).body):
        match node:
            case ast.FunctionDef(name="__init__"):
                for line, own in _with_docs(node.body):
                    names = list(_set_on_self(line))  # one docstring cannot serve several
                    yield from ((name, "field", own * (len(names) == 1), line) for name in names)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                is_property = any("property" in ast.unparse(e) for e in node.decorator_list)
                kind = "property" if is_property else "method"
                yield node.name, kind, ast.get_docstring(node), node
            case ast.AnnAssign(target=ast.Name(id=name)):
                yield name, "field", doc, node
            case ast.Assign(targets=[ast.Name(id=name)]) if issubclass(cls, Enum):
                yield name, "value", doc or _clause(cls[name]), node


def _with_docs(body):
    """A string that follows a statement describes it, as editors take it."""
    for node, following in pairwise([*body, None]):
        match following:
            case ast.Expr(value=ast.Constant(value=str(text))):
                yield node, inspect.cleandoc(text)
            case _:
                yield node, ""


def _set_on_self(node):
    if isinstance(node, ast.Assign | ast.AnnAssign):
        for each in ast.walk(node):
            match each:
                case ast.Attribute(value=ast.Name(id="self"), ctx=ast.Store()):
                    yield each.attr


def _clause(value):
    """The words that explanations have for a code."""
    words = (clause for table in _CLAUSES for key, clause in table.items() if key is value)
    return sentence(next(words, "").format("`detail`"))
