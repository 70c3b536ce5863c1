"""Checks for text, names and JSON data that come from outside."""

import math
import re
from collections.abc import Iterable
from datetime import timedelta
from operator import itemgetter
from typing import Any

import msgspec

from rota.projections.errors import InvalidInputError, shown
from rota.projections.model.frozen import EMPTY, given_fields
from rota.scheduler.rules.limits import MAX_DEPTH, MAX_INTEGER, MAX_NAME_LENGTH

_SURROGATE = re.compile(r"[\ud800-\udfff]")
# Control characters, line breaks, and the marks that turn the text around them backwards.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_SCALARS = frozenset({int, bool, float, timedelta})
_LEAST_STRUCT, _LONGEST_DEFAULT = 8, 32
_second = itemgetter(1)
_SORTED_JSON = msgspec.json.Encoder(order="sorted")


def _fits_64_bits(number: int) -> bool:
    return -MAX_INTEGER - 1 <= number <= MAX_INTEGER


def described(value: object) -> str:
    """A value as a message may mention it. Large ones are known only by their type."""
    if isinstance(value, str):
        return shown(str.__str__(value))
    if value is None or isinstance(value, float):
        return repr(value)
    if isinstance(value, int):
        return repr(value) if _fits_64_bits(value) else "an integer beyond 64 bits"
    return f"a value of type {type(value).__name__}"


def validate_text(value: object, *, what: str, limit: int) -> str:
    """Return a plain `str` of at most `limit` characters that UTF-8 can hold."""
    if not isinstance(value, str):
        raise _refusal(what, f"must be text, not {described(value)}")
    if len(value) > limit:
        raise _refusal(what, f"has {len(value):,} characters, and the limit is {limit:,}")
    if not value.isascii() and _SURROGATE.search(value):
        raise _refusal(what, "is not valid Unicode: it holds half of a surrogate pair")
    return str.__str__(value)


def validate_name(value: object, *, what: str) -> str:
    """Return text that is fit to name something: short, not blank, and on one line."""
    if (
        type(value) is str
        and len(value) <= MAX_NAME_LENGTH
        and value.isprintable()
        and value.strip()
    ):
        return value
    name = validate_text(value, what=what, limit=MAX_NAME_LENGTH)
    if not name.strip():
        raise _refusal(what, "must not be empty")
    if not name.isprintable() and _UNPRINTABLE.search(name):
        raise _refusal(what, f"must not hold control characters, as {shown(name)} does")
    return name


def validate_data(value: object, *, what: str, limit: int) -> bytes:
    """Return the value as JSON with sorted keys, in at most `limit` bytes."""
    # Measure first: shared references can make a small value enormous once it is written out.
    encoded = b"" if _room_left(value, what, limit, 0) < 0 else _encoded(value, what)
    if not encoded or len(encoded) > limit:
        raise _refusal(what, f"is larger than the limit of {limit:,} bytes as JSON")
    return encoded


def is_surely_larger(spec: object, limit: int) -> bool:
    """Whether its JSON would pass `limit`. A shared part is measured once, and never written."""
    sizes: dict[int, int] = {}

    def least(value: Any, depth: int) -> int:
        if (size := sizes.get(id(value))) is not None:
            return size
        # A struct leaves its defaults out, so only text that is longer than any of them counts.
        if isinstance(value, msgspec.Struct):
            size, free = _LEAST_STRUCT, _LONGEST_DEFAULT
            parts: Iterable[Any] = map(_second, given_fields(value))
        elif isinstance(value, dict):
            size, parts, free = 2 * len(value), (*value, *value.values()), 0
        elif isinstance(value, tuple):
            size, parts, free = len(value), value, 0
        else:
            return len(value[:limit]) if isinstance(value, range) else 0
        for part in parts if depth < 2 * MAX_DEPTH and size <= limit else ():
            if isinstance(part, str):
                size += len(part) if len(part) > free else 0
            elif part is not None and type(part) not in _SCALARS and part is not EMPTY:
                size += least(part, depth + 1)
        sizes[id(value)] = size
        return size

    return least(spec, 0) > limit


def _encoded(value: object, what: str) -> bytes:
    try:
        return _SORTED_JSON.encode(value)
    except UnicodeEncodeError:
        raise _refusal(what, "holds text that is not valid Unicode") from None
    except TypeError as error:  # a subclass of a JSON type, such as numpy's float64
        raise _refusal(what, f"is not plain JSON data: {error}") from None


def _room_left(value: Any, what: str, room: int, depth: int) -> int:
    """Take the least that `value` needs from `room`, stopping as soon as that runs out."""
    if isinstance(value, str):
        return room - len(value) - 2
    if not isinstance(value, dict | list | tuple):
        _check_scalar(value, what)
        return room - 1
    if depth >= MAX_DEPTH:
        raise _refusal(what, f"is nested more than {MAX_DEPTH} levels deep, or contains itself")
    if isinstance(value, dict):
        room -= sum(_key_length(key, what) for key in value)
        value = value.values()
    for item in value:
        if room < 0:
            break
        room = _room_left(item, what, room - 1, depth + 1)
    return room - 1


def _key_length(key: object, what: str) -> int:
    if not isinstance(key, str):
        raise _refusal(what, f"must have text for keys, not {described(key)}")
    return len(key) + 3


def _check_scalar(value: object, what: str) -> None:
    if isinstance(value, int):
        fits = _fits_64_bits(value)
    else:
        fits = value is None or (isinstance(value, float) and math.isfinite(value))
    if not fits:
        raise _refusal(what, f"must be plain JSON data, but holds {described(value)}")


def _refusal(what: str, cause: str) -> InvalidInputError:
    return InvalidInputError(f"{what} {cause}".lstrip())
