"""Reading the answers of a server, which may be of a newer release.

A field that this release does not know is left out, and a record of an unknown type is skipped. An
unknown value of an enum stays plain text, which equals no member, rather than being guessed at.
"""

from collections.abc import Mapping, Sequence
from enum import Enum
from functools import cache
from types import UnionType
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin

import msgspec
from msgspec.structs import fields

from rota.eventstore import RotaError
from rota.projections.fold import EVENT_TYPES
from rota.projections.reading.records import Record

T = TypeVar("T")

_EVENTS = {kind.__name__: kind for kind in EVENT_TYPES}
_fields = cache(fields)
_Envelope: Any = msgspec.defstruct(
    "Record",
    [("type", str)]
    + [(each.name, msgspec.Raw if each.name == "event" else each.type) for each in fields(Record)],
)


def decode(content: bytes, kind: type[T]) -> T:
    try:
        try:
            return msgspec.json.decode(content, type=kind)
        except msgspec.ValidationError:  # the model refuses what it does not know, as the log needs
            return cast(T, _known_part(msgspec.json.decode(content), kind))
    except (msgspec.DecodeError, TypeError) as error:
        raise RotaError(f"the answer is not Rota's: {error}") from error


def decode_record(content: bytes) -> Record | None:
    values = msgspec.structs.asdict(decode(content, _Envelope))
    if (kind := _EVENTS.get(values.pop("type"))) is None:
        return None
    values["event"] = decode(values["event"], kind)
    return Record(**values)


def _known_part(data: Any, kind: Any) -> Any:
    try:
        return msgspec.convert(data, kind)
    except msgspec.ValidationError:
        for option in get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,):
            outer, inner = get_origin(option) or option, get_args(option)
            if outer is Literal or issubclass(outer, Enum):
                if isinstance(data, str):
                    return data
            elif isinstance(data, dict) and issubclass(outer, msgspec.Struct):
                given = (each for each in _fields(outer) if each.name in data)
                return outer(**{e.name: _known_part(data[e.name], e.type) for e in given})
            elif isinstance(data, dict) and issubclass(outer, Mapping):
                return {key: _known_part(each, inner[1]) for key, each in data.items()}
            elif isinstance(data, list) and inner and issubclass(outer, Sequence):
                items = [_known_part(each, inner[0]) for each in data]
                return tuple(items) if outer is tuple else items
        raise
