"""The pages of the Python names and of the events."""

import ast
import inspect
from collections.abc import Mapping
from datetime import datetime, timedelta
from enum import Enum
from functools import cache
from typing import is_typeddict

import msgspec

import rota
from rota import events
from rota.explain.wording.words import duration
from rota.projections import observations
from rota.projections.fold import EVENT_TYPES
from tools.reference.markdown import code, link, table
from tools.reference.members import (
    PACKAGES,
    defaults,
    definition,
    exported,
    lineage,
    own_doc,
    public_members,
)

# A name goes under the first subject that lists a beginning of its module, and in that order.
_SUBJECTS = {
    "Functions": "functions.app functions.function functions",
    "The engine": "engine projections.model.receipts scheduler.queries projections.model.config "
    "scheduler.clock",
    "Jobs": "projections.model.jobs projections.model.preferences projections.model.policies "
    "jobfiles",
    "Nodes and agents": "projections.model.nodes agent projections.model.output",
    "Answers from the log": "projections.reading explain audit whatif recorder "
    "projections.model.recording",
    "HTTP": "client server",
    "Your own scheduler": "scheduler projections.model.plans",
    "Inside a state": "projections.model.state projections",
    "Stores": "eventstore.targets eventstore",
}
_ERRORS = "Errors"
_EVENT_SUBJECTS = {
    "Allocations": events.AllocationEvent,
    "Evaluations": events.EvaluationEvent,
    "Deployments": events.DeploymentEvent,
    "Jobs": events.JobEvent,
    "Nodes": events.NodeEvent,
    "The store": events.Event,
}
_WIDTH = 100


def names_page():
    homes = exported(*PACKAGES)
    subjects = {subject: [] for subject in [*_SUBJECTS, _ERRORS]}
    for value in sorted(homes, key=lambda each: (*_place(each)[1:], _rank(each))):
        subjects[_place(value)[0]].append(value)
    yield from ("# Python reference", inspect.getdoc(rota))
    yield _contents(subjects)
    for subject, values in subjects.items():
        yield f"## {subject}"
        for value in values:
            yield from _section(value, homes[value], "python.md")


def events_page():
    recorded, other = "A recorded Nomad", "Bases and parts"
    subjects = {subject: [] for subject in [*sorted(_EVENT_SUBJECTS), recorded, other]}
    for value in sorted(exported("rota.events"), key=lambda each: definition(each).lineno):
        subject = next((s for s, base in _EVENT_SUBJECTS.items() if issubclass(value, base)), None)
        if value.__module__ == observations.__name__:
            subject = recorded
        subjects[subject if value in EVENT_TYPES else other].append(value)
    yield from ("# Events", inspect.getdoc(events), _contents(subjects))
    for subject, values in subjects.items():
        yield f"## {subject}"
        for value in values:
            yield from _section(value, None, "events.md")


def page_of(name):
    return _pages().get(name)


@cache
def _pages():
    pages = {"events.md": exported("rota.events"), "python.md": exported(*PACKAGES)}
    return {value.__name__: page for page, values in pages.items() for value in values}


def _place(value):
    if inspect.isclass(value) and issubclass(value, BaseException):
        return _ERRORS, len(value.__mro__), value.__name__
    module = value.__module__.removeprefix("rota.") + "."
    for subject, beginnings in _SUBJECTS.items():
        for place, beginning in enumerate(beginnings.split()):
            if module.startswith(beginning + "."):
                return subject, place, module
    raise ValueError(f"give {module}{value.__name__} a subject in {__name__}")


def _rank(value):
    """A module's main class is the one with the most members."""
    return -len(_own_members(value)) if inspect.isclass(value) else 0, value.__name__


def _public_bases(cls):
    return [each for each in cls.__bases__ if page_of(each.__name__)]


def _own_members(cls):
    told = {each.name for base in _public_bases(cls) for each in public_members(base)}
    return [each for each in public_members(cls) if each.name not in told]


def _contents(subjects):
    rows = [
        (link(subject), ", ".join(link(each.__name__) for each in values))
        for subject, values in subjects.items()
    ]
    return table(["Subject", "Names"], rows)


def _section(value, package, page):
    name = value.__name__
    yield f"### {name}"
    lines = [f"from {package} import {name}"] * (package not in (None, "rota"))
    if inspect.isfunction(value):
        yield from (_block(*lines, _signature(name, value, definition(value))), own_doc(value))
        return
    yield _block(*lines, *_constructor(value))
    yield own_doc(value)
    if bases := _public_bases(value):
        yield f"It extends {' and '.join(_named(each.__name__, page) for each in bases)}."
    own = _own_members(value)
    values = [(code(value[e.name].value), code(e.name), e.doc) for e in own if e.kind == "value"]
    yield table(["Value", "Member", "Meaning"], values)
    rows = [_field(value, each, page) for each in own if each.kind in ("field", "property")]
    yield table(["Field", "Type", "Default", "Meaning"], rows)
    for each in own:
        if each.kind == "method":
            yield f"#### {name}.{each.name}"
            yield _block(_signature(each.name, getattr(value, each.name), each.node))
            yield each.doc


def _block(*lines):
    return lines and "```py\n" + "\n".join(lines) + "\n```"


def _constructor(cls):
    """Nothing for what only Rota makes, and for a struct only what may go without a keyword."""
    if issubclass(cls, Enum) or is_typeddict(cls) or is_handed_out(cls):
        return
    if issubclass(cls, msgspec.Struct):
        given, rest = cls.__match_args__, len(cls.__struct_fields__) > len(cls.__match_args__)
        yield f"{cls.__name__}({', '.join([*given, *['*', '...'] * rest])})"
        return
    for owner in lineage(cls):
        for node in definition(owner).body:
            if getattr(node, "name", None) == "__init__":
                yield _signature(cls.__name__, owner.__init__, node).removesuffix(" -> None")
                return


def is_handed_out(cls):
    """Values that Rota only hands out promise their attributes, not their constructors."""
    built = ("jobs", "nodes", "policies", "preferences", "config", "plans")
    if cls.__module__ in {f"rota.projections.model.{name}" for name in built}:
        return False
    if cls.__name__ in ("Shortfall", "Rejection", "DeviceScores", "Token", "Caller"):
        return False
    is_data = issubclass(cls, msgspec.Struct) or hasattr(cls, "__dataclass_fields__")
    return is_data or cls.__name__ in ("Call", "Map", "Function", "Input", "Projection")


def _signature(name, function, node):
    arguments = node.args
    written = [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs]
    notes = {e.arg: e.annotation for e in [*written, arguments.vararg, arguments.kwarg] if e}
    parts = []
    for each in inspect.signature(function).parameters.values():
        if each.name == "self":
            continue
        if each.kind is each.KEYWORD_ONLY and not any(part.startswith("*") for part in parts):
            parts.append("*")
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        default = "" if each.default is each.empty else f" = {_value(each.default)}"
        parts.append(f"{stars}{each.name}: {_source(notes[each.name])}{default}")
    is_manager = any("contextmanager" in ast.unparse(each) for each in node.decorator_list)
    opening = "await " * inspect.iscoroutinefunction(function)
    ending = f" -> {_source(node.returns)}"
    if is_manager:
        opening, ending = "async " * isinstance(node, ast.AsyncFunctionDef) + "with ", ""
    line = f"{opening}{name}({', '.join(parts)}){ending}"
    if len(line) <= _WIDTH:
        return line
    return "".join([f"{opening}{name}(\n", *(f"    {part},\n" for part in parts), f"){ending}"])


def _source(node):
    return node.value if isinstance(getattr(node, "value", None), str) else ast.unparse(node)


def _field(cls, member, page):
    note = getattr(member.node, "annotation", None) or getattr(member.node, "returns", None)
    known = {} if is_handed_out(cls) and page == "python.md" else defaults(cls)
    default = code(_value(known[member.name])) if member.name in known else ""
    return code(member.name), _type(note, page) if note else "", default, member.doc


def _value(value):
    match value:
        case Enum():
            return _value(value.value)
        case str():
            return msgspec.json.encode(value).decode()
        case timedelta():
            return duration(value)
        case datetime():
            return value.isoformat()
        case Mapping() if not value:
            return "{}"
        case tuple() if value:
            return f"({', '.join(map(_value, value))}{',' * (len(value) == 1)})"
        case msgspec.Struct():
            return f"{type(value).__name__}()"
    return repr(value)


def _type(node, page):
    """In words, with links: a table has no safe way to hold `|`."""
    match node:
        case ast.Constant(value=str(text)):
            return _type(ast.parse(text, mode="eval").body, page)
        case ast.BinOp():
            return f"{_type(node.left, page)} or {_type(node.right, page)}"
        case ast.Subscript(value=ast.Name(id="Literal"), slice=inner):
            return " or ".join(code(_value(e.value)) for e in getattr(inner, "elts", [inner]))
        case ast.Subscript(value=ast.Name(id="tuple"), slice=ast.Tuple(elts=parts)):
            if ast.unparse(parts[-1]) == "...":
                return f"tuple of {_type(parts[0], page)}"
            return f"({', '.join(_type(each, page) for each in parts)})"
        case ast.Subscript(slice=ast.Tuple(elts=[key, item])):
            return f"map of {_type(key, page)} to {_type(item, page)}"
        case ast.Subscript(slice=item):
            return f"list of {_type(item, page)}"
    return _named(ast.unparse(node), page)


def _named(name, page):
    home = page_of(name)
    return name if home is None else link(name, "" if home == page else home)
