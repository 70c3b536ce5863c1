"""Checks on the plain arguments of the engine's calls."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from itertools import islice
from typing import Any

from msgspec import Raw

from rota.projections.errors import InvalidInputError
from rota.projections.model.durations import as_timedelta
from rota.scheduler.rules.limits import (
    MAX_DURATION,
    MAX_INTEGER,
    MAX_ITEMS,
    MAX_MESSAGE_LENGTH,
    MAX_NAME_LENGTH,
)
from rota.scheduler.validation.plain_data import validate_data, validate_text

_LONGEST_ID = 4 * MAX_NAME_LENGTH  # a child's id is longer than its parent's


def name(value: object, what: str) -> str:
    return validate_text(value, what=what, limit=_LONGEST_ID)


def optional_name(value: object, what: str) -> str | None:
    return None if value is None else name(value, what)


def names(value: object, what: str, each: str) -> list[str]:
    if isinstance(value, str) or not isinstance(value, Iterable):
        given = "one name" if isinstance(value, str) else type(value).__name__
        raise InvalidInputError(f"{what} must be a list of names, not {given}")
    if len(items := list(islice(value, MAX_ITEMS + 1))) > MAX_ITEMS:
        raise InvalidInputError(f"{what} has more than the limit of {MAX_ITEMS:,} entries")
    return [name(item, each) for item in items]


def message(value: object, what: str) -> str:
    return validate_text(value, what=what, limit=MAX_MESSAGE_LENGTH)


def optional_message(value: object, what: str) -> str | None:
    return None if value is None else message(value, what)


def data(value: object, what: str, limit: int) -> Raw:
    """Plain data as JSON, which its caller can no longer change."""
    return Raw(validate_data(value, what=what, limit=limit))


def mapping(value: object, what: str, limit: int) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise InvalidInputError(f"{what} must be a mapping of text to text")
    validate_data(value, what=what, limit=limit)
    return dict(value)


def flag(value: object, what: str) -> bool:
    if not isinstance(value, bool):
        raise InvalidInputError(f"{what} must be True or False, not {type(value).__name__}")
    return value


def whole_number(value: object, what: str) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or abs(value) > MAX_INTEGER:
        raise InvalidInputError(f"{what} must be a whole number within 64 bits")
    return int(value)


def optional_number(value: object, what: str) -> int | None:
    return None if value is None else whole_number(value, what)


def after(value: object) -> int:
    if (position := whole_number(value, "after")) < 0:
        raise InvalidInputError("after must not be negative")
    return position


def timeout(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not value >= 0:
        raise InvalidInputError("timeout must be a number of seconds, and not negative")
    return value


def optional_duration(value: object, what: str) -> timedelta | None:
    if value is None or (isinstance(value, timedelta) and timedelta(0) <= value <= MAX_DURATION):
        return value
    raise InvalidInputError(
        f"{what} must be None or a timedelta from 0 to {MAX_DURATION.days} days"
    )


def duration(value: object, what: str) -> timedelta:
    length = as_timedelta(value)
    if not (isinstance(length, timedelta) and timedelta(0) <= length <= MAX_DURATION):
        raise InvalidInputError(f"{what} must be a duration such as 30, '90s' or a timedelta")
    return length
