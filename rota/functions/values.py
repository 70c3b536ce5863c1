"""Python values as plain JSON data and back, by their annotations.

What JSON lacks is written as `{"$rota": [KIND, ...]}`: a number that it cannot hold, a reference to
another call's result, and a mapping that has that very key.
"""

import dataclasses
import json
import math
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any

import msgspec

from rota.projections.errors import InvalidInputError
from rota.scheduler.rules.limits import MAX_INTEGER

_ESCAPE, _HOLE = "$rota", "\0rota"
_SCALARS = (str, int, float, bool, type(None))


class Deferred:
    """Stands for the result of the job `id`."""

    id: str


# Each with the list that stands for it, to which a map's count is to be added.
Holes = list[tuple[Deferred, list[Any]]]


def encode(value: Any, kind: Any, what: str, holes: Holes | None = None) -> Any:
    """Refuse a value that would not come back as it is. With `holes`, it may hold calls."""
    if type(value) in _SCALARS and kind in (type(value), Any):
        return _escaped(value, [])
    found: Holes = []

    def simplified(each: Any) -> Any:
        if isinstance(each, Deferred) and holes is not None:
            found.append((each, ["result", each.id]))
            return {_HOLE: len(found) - 1}
        if isinstance(each, PurePath):
            return str(each)
        if not _is_model(type(each)):
            raise TypeError(f"a value of type {type(each).__name__} cannot be stored")
        return each.model_dump(mode="json", by_alias=True, round_trip=True)

    try:
        plain = msgspec.to_builtins(value, str_keys=True, enc_hook=simplified)
        plain = plain if holes is None else _with_sorted_sets(value, plain)
        if holes is not None and found:  # it is checked once the results are there
            holes += found
        elif lost := next(_losses(value, _converted(plain, kind)), None):
            raise TypeError(lost)
        return _escaped(plain, found)
    except (TypeError, ValueError, msgspec.MsgspecError, RecursionError) as error:
        raise InvalidInputError(f"{what}: {error}") from None


def decode(plain: Any, kind: Any, what: str, results: Mapping[str, Any] | None = None) -> Any:
    """`results` has what `references` names."""
    if type(plain) in _SCALARS and kind in (type(plain), Any):
        return plain
    try:
        return _converted(_unescaped(plain, results or {}), kind)
    except (TypeError, ValueError, msgspec.MsgspecError) as error:
        raise InvalidInputError(f"{what}: {error}") from None


def references(plain: Any) -> Iterator[tuple[str, int | None]]:
    """The job of each call in an encoded value, with its count if it is a map."""
    if isinstance(plain, dict) and (escape := plain.get(_ESCAPE)) and escape[0] == "result":
        yield escape[1], escape[2]
    elif isinstance(plain, dict | list):
        for each in plain.values() if isinstance(plain, dict) else plain:
            yield from references(each)


def _with_sorted_sets(value: Any, plain: Any) -> Any:
    """A set's order differs between processes, but the same call must have the same arguments."""
    if isinstance(plain, dict):
        if not isinstance(value, dict):
            names = _attributes(value)
            parts = [getattr(value, names.get(key, str(key)), None) for key in plain]
        else:
            parts = list(value.values())
        return dict(zip(plain, map(_with_sorted_sets, parts, plain.values()), strict=True))
    if not isinstance(plain, list | tuple) or not isinstance(value, list | tuple | set | frozenset):
        return plain
    parts = list(map(_with_sorted_sets, value, plain))
    return sorted(parts, key=repr) if isinstance(value, set | frozenset) else parts


def _attributes(value: Any) -> dict[str, str]:
    """Its fields by the names that they are stored under."""
    if isinstance(value, msgspec.Struct):
        return dict(zip(value.__struct_encode_fields__, value.__struct_fields__, strict=True))
    fields = getattr(type(value), "model_fields", {})
    return {each.serialization_alias or name: name for name, each in fields.items()}


def _converted(plain: Any, kind: Any) -> Any:
    return msgspec.convert(plain, kind, str_keys=True, dec_hook=_as_model)


def _is_model(kind: Any) -> bool:
    return hasattr(kind, "model_validate_json")  # Pydantic's, which need not be installed


def _as_model(kind: Any, plain: Any) -> Any:
    if kind is object:
        return plain
    if isinstance(kind, type) and issubclass(kind, PurePath):
        return kind(plain)
    if not _is_model(kind):
        raise TypeError(f"the type {getattr(kind, '__name__', kind)} cannot be stored")
    return kind.model_validate_json(json.dumps(plain))


def _losses(value: Any, back: Any) -> Iterator[str]:
    """Where `back` is less than `value`. More is fine, as when a dict is given for a dataclass."""
    if type(value) in _SCALARS:
        return
    if isinstance(value, list | tuple):
        parts = zip(value, back if isinstance(back, list | tuple) else (), strict=False)
    elif isinstance(value, dict):
        if isinstance(back, dict) and all(isinstance(key, str) for key in back):
            odd = (key for key in value if not isinstance(key, str))
            yield from (f"a key of type {type(key).__name__} needs an annotation" for key in odd)
        parts = zip(value.values(), back.values() if isinstance(back, dict) else (), strict=False)
    elif isinstance(value, set | frozenset) and isinstance(back, set | frozenset):
        return
    elif type(back) is type(value):
        if _is_model(type(value)) and value.model_dump() != back.model_dump():
            yield f"this {type(value).__name__} does not come back from its own JSON as it is"
        parts = zip(_fields(value), _fields(back), strict=True)
    elif not isinstance(value, _SCALARS) and not isinstance(back, bytes | bytearray):
        given, got = type(value).__name__, type(back).__name__
        yield f"a value of type {given} would arrive as a {got}; it needs {given} as its annotation"
        return
    else:
        return
    for part in parts:
        yield from _losses(*part)


def _fields(value: Any) -> tuple[Any, ...]:
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.astuple(value)
    fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
    return tuple(getattr(value, each.name, None) for each in fields)


def _escaped(plain: Any, holes: Holes) -> Any:
    if isinstance(plain, list | tuple):
        return [each if type(each) is str else _escaped(each, holes) for each in plain]
    if isinstance(plain, dict):
        if holes and _HOLE in plain:
            return {_ESCAPE: holes[plain[_HOLE]][1]}
        inner = {key: _escaped(each, holes) for key, each in plain.items()}
        return {_ESCAPE: ["pairs", *inner.items()]} if _ESCAPE in inner else inner
    if isinstance(plain, float) and not math.isfinite(plain):
        return {_ESCAPE: ["float", repr(plain)]}
    if isinstance(plain, int) and abs(plain) > MAX_INTEGER:
        return {_ESCAPE: ["int", hex(plain)]}
    return plain


def _unescaped(plain: Any, results: Mapping[str, Any]) -> Any:
    if isinstance(plain, list | tuple):
        return [_unescaped(each, results) for each in plain]
    if not isinstance(plain, dict):
        return plain
    match plain.get(_ESCAPE):
        case ["result", id, _]:
            return _unescaped(results[id], results)
        case ["float", text]:
            return float(text)
        case ["int", text]:
            return int(text, 16)
        case ["pairs", *pairs]:
            plain = dict(pairs)
    return {key: _unescaped(each, results) for key, each in plain.items()}
