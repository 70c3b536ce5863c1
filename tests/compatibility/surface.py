"""Rota's public surface, one promise to a line. Running this adds new lines to surface.txt."""

import argparse
import asyncio
import enum
import importlib
import inspect
import sys
from pathlib import Path
from typing import is_typeddict

from rota.cli import build_parser
from tools.reference.members import is_internal, members
from tools.reference.python import is_handed_out
from tools.reference.routes import served

PINNED = Path(__file__).with_name("surface.txt")
MODULES = (
    "rota",
    "rota.events",
    "rota.eventstore",
    "rota.projections",
    "rota.scheduler",
    "rota.server",
    "rota.client",
)


def surface():
    return sorted({*python_lines(), *command_lines(), *route_lines()})


def python_lines():
    for module_name in MODULES:
        module = importlib.import_module(module_name)
        for name in module.__all__:
            value, path = getattr(module, name), f"{module_name}.{name}"
            yield path
            if inspect.isclass(value):
                yield from class_lines(path, value)
            elif inspect.isfunction(value):
                yield from signature_lines(path, value)


def class_lines(path, cls):
    if issubclass(cls, enum.Enum):
        yield from (f"{path}.{member.name} = {member.value!r}" for member in cls)
        return
    if issubclass(cls, BaseException):
        yield from (f"{path} is a {base.__name__}" for base in cls.__mro__[1:-3])
        yield from (f"{path}.{each.name}" for each in members(cls))
        return
    if is_typeddict(cls):
        yield from (f"{path}.{each.name}" for each in members(cls))
        return
    internal = {each.name for each in members(cls) if is_internal(each)}
    is_built = not is_handed_out(cls) or cls.__name__ == "Projection"  # that was promised once
    if is_built and not getattr(cls, "_is_protocol", False):
        yield from signature_lines(path, cls)
    fields = {each.name for each in members(cls) if each.kind == "field"}
    for name in fields | set(dir(cls)):
        if name.startswith("_") or name in internal:
            continue
        yield f"{path}.{name}"
        if name not in fields and callable(member := getattr(cls, name)):
            yield from signature_lines(f"{path}.{name}", member)


def signature_lines(path, function):
    if inspect.iscoroutinefunction(function):
        yield f"{path} is async"
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for place, parameter in enumerate(parameters):
        line = f"{path}({parameter.name})"
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            line += f" at {place}"
        if parameter.default is not parameter.empty:
            line += f" = {parameter.default!r}"
        elif parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            line += " required"
        yield line


def command_lines():
    (commands,) = [a for a in build_parser()._actions if isinstance(a, argparse._SubParsersAction)]
    for name, parser in commands.choices.items():
        yield f"$ rota {name}"
        positionals = [each for each in parser._actions if not each.option_strings]
        for place, action in enumerate(positionals):
            yield f"$ rota {name} ({action.dest}) at {place}" + " required" * action.required
        for action in parser._actions:
            for flag in set(action.option_strings) - {"-h", "--help"}:
                yield f"$ rota {name} ({flag})" + " required" * action.required


def route_lines():
    document = asyncio.run(served("/v1/openapi.json"))[0].json()
    yield "GET /v1/openapi.json"
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            route = f"{method.upper()} {path}"
            yield route
            for each in operation.get("parameters", ()):
                yield f"{route} ({each['name']})" + " required" * each.get("required", False)
            yield from body_lines(route, operation, document["components"]["schemas"])


def body_lines(route, operation, schemas):
    for media in operation.get("requestBody", {}).get("content", {}).values():
        body = schemas[media["schema"]["$ref"].rpartition("/")[2]]
        for name in body["properties"]:
            yield f"{route} ({name})" + " required" * (name in body.get("required", ()))


def breaks(pinned, current):
    """Promises that are gone, and new demands on callers of what was there already."""
    known = set(pinned)
    demands = [
        line
        for line in current
        if line not in known and line.endswith(" required") and line.split("(")[0].strip() in known
    ]
    return sorted(known - set(current)) + demands


if __name__ == "__main__":
    lines = surface()
    if broken := breaks(PINNED.read_text().splitlines() if PINNED.exists() else [], lines):
        sys.exit("This would break programs written against a release:\n" + "\n".join(broken))
    PINNED.write_text("\n".join(lines) + "\n")
