"""Turn parsed YAML or JSON into structs, with errors that name the file, the place and the cause.

    tree = parse_document(read_text(path), source=str(path))
    scenario = convert(tree, Scenario)
    line = tree.at("steps", 3).line

The expected type decides what a scalar means, so `no` and `1.10` stay text where text is wanted.
A field of type `Tree` is left as it is, for the caller to convert later or to point at.
"""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin, overload

import msgspec
from msgspec.structs import FieldInfo, fields

from rota.jobfiles.errors import JobFileError
from rota.jobfiles.scalars import (
    as_boolean,
    as_data,
    as_duration,
    as_duration_or_seconds,
    as_float,
    as_integer,
    as_text,
    as_time,
)
from rota.jobfiles.tree import Tree
from rota.projections.model.config import Config
from rota.projections.model.durations import Duration
from rota.projections.model.jobs import Job
from rota.projections.model.nodes import Node
from rota.scheduler.validation.specs import validate_config, validate_job, validate_node

T = TypeVar("T")

_READERS: dict[Any, Callable[[Tree], Any]] = {
    str: as_text,
    bool: as_boolean,
    int: as_integer,
    float: as_float,
    timedelta: as_duration,
    Duration: as_duration_or_seconds,
    datetime: as_time,
    Any: as_data,
    Tree: lambda tree: tree,
}
_VALIDATORS: dict[type, Callable[[Any], Any]] = {
    Job: validate_job,
    Node: validate_node,
    Config: validate_config,
}
_EXPECTATIONS: dict[type, str] = {
    str: "text",
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    timedelta: "a duration such as 30s",
    datetime: "a time such as 2030-01-31T22:00:00Z",
    list: "a list",
    dict: "a mapping",
}
_ENGINE_FIELD = "sealed"  # digests, which only the engine may write


@overload
def convert(tree: Tree, kind: type[T]) -> T: ...
@overload
def convert(tree: Tree, kind: Any) -> Any: ...
def convert(tree: Tree, kind: Any) -> Any:
    """Build a value of this type. Any `Job`, `Node` or `Config` in it is validated as well."""
    if kind in _READERS:
        return _READERS[kind](tree)
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return _union(tree, arguments)
    if origin is Annotated:
        return _constrained(tree, kind)
    if choices := _choices(kind):
        if not isinstance(tree.value, str) or tree.value not in choices:
            raise tree.mismatch(_expectation(kind))
        return choices[tree.value]
    if _shape(kind) is list:
        return _sequence(tree, arguments[0], list if origin is list else tuple)
    if origin in (dict, Mapping):
        return _mapping(tree, *arguments)
    return _struct(tree, kind)


def _choices(kind: Any) -> dict[str, Any]:
    if get_origin(kind) is Literal:
        return {str(choice): choice for choice in get_args(kind)}
    if isinstance(kind, type) and issubclass(kind, Enum):
        return {str(member.value): member for member in kind}
    return {}


@cache
def _shape(kind: Any) -> type:
    """How a value of this type is written: as a list, a dict or a str."""
    origin = get_origin(kind) or kind
    if origin is Annotated:
        return _shape(get_args(kind)[0])
    if origin in (list, tuple, Sequence):
        return list
    is_struct = isinstance(origin, type) and issubclass(origin, msgspec.Struct)
    return dict if is_struct or origin in (dict, Mapping) else str


def _expectation(kind: Any) -> str:
    if get_origin(kind) is Annotated:
        return _expectation(get_args(kind)[0])
    if choices := _choices(kind):
        return ("one of " if len(choices) > 1 else "") + ", ".join(map(repr, choices))
    return _EXPECTATIONS.get(kind) or _EXPECTATIONS[_shape(kind)]


def _union(tree: Tree, kinds: tuple[Any, ...]) -> Any:
    if tree.is_null and NoneType in kinds:
        return None
    options = [kind for kind in kinds if kind is not NoneType]
    fitting = [kind for kind in options if _shape(kind) is type(tree.value)]
    if len(options) == 1 or len(fitting) == 1:
        return convert(tree, (fitting or options)[0])
    # Anything can be read as text, so that is tried last, unless the value is in quotes.
    for kind in sorted(fitting, key=lambda kind: (kind is str) != tree.quoted):
        try:
            return convert(tree, kind)
        except JobFileError:
            if kind is fitting[-1] and not isinstance(tree.value, str):
                raise
    raise tree.mismatch(" or ".join(dict.fromkeys(map(_expectation, options))))


def _constrained(tree: Tree, kind: Any) -> Any:
    value = convert(tree, get_args(kind)[0])
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise tree.mismatch(str(error).removeprefix("Expected ").replace("`", "")) from None


def _sequence(tree: Tree, item_kind: Any, container: type) -> Any:
    if tree.is_null:
        return container()
    if not isinstance(tree.value, list):
        raise tree.mismatch("a list")
    return container([convert(item, item_kind) for item in tree.value])


def _mapping(tree: Tree, key_kind: Any, item_kind: Any) -> dict[Any, Any]:
    mapping = {}
    for text, item in tree.entries().items():
        key = convert(item.key, key_kind) if item.key and key_kind is not str else text
        mapping[key] = convert(item, item_kind)
    return mapping


@cache
def written_fields(cls: type[msgspec.Struct]) -> dict[str, FieldInfo]:
    """A struct's fields, by the keys that a file uses for them."""
    return {field.encode_name: field for field in fields(cls) if field.name != _ENGINE_FIELD}


def _struct(tree: Tree, cls: type[msgspec.Struct]) -> Any:
    known, entries = written_fields(cls), tree.entries()
    for key in entries:
        if key not in known:
            raise tree.unknown_key(key, known)
    for key, field in known.items():
        if field.required and key not in entries:
            raise tree.fault(f"the key {key!r} is missing")
    values = {known[key].name: convert(item, known[key].type) for key, item in entries.items()}
    with tree.locating():
        value = cls(**values)
        return _VALIDATORS[cls](value) if cls in _VALIDATORS else value
