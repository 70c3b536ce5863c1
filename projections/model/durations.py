"""Lengths of time as people write them, read exactly and never through a float."""

import math
import re
from contextlib import suppress
from datetime import timedelta
from fractions import Fraction
from typing import TYPE_CHECKING, Annotated, Any, cast

import msgspec

from rota.projections.errors import InvalidInputError, shown

# A spec takes any of these, and keeps a `timedelta`. msgspec allows no union of that and text.
if TYPE_CHECKING:
    Duration = timedelta | float | str
else:
    Duration = Annotated[float | str, msgspec.Meta(description="Seconds, 90s or PT90S")]

DECIMAL = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)"
_MAX_LENGTH = 100
_MAX_NANOSECONDS = 2**63 - 1
_NANOSECONDS = {
    "ns": 1,
    "us": 10**3,
    "\N{MICRO SIGN}s": 10**3,
    "\N{GREEK SMALL LETTER MU}s": 10**3,
    "ms": 10**6,
    "s": 10**9,
    "m": 60 * 10**9,
    "h": 3600 * 10**9,
    "d": 86400 * 10**9,
}
_TERM = re.compile(rf"({DECIMAL})({'|'.join(_NANOSECONDS)})")
_DURATION = re.compile(rf"[-+]?(?:0|(?:{_TERM.pattern})+)")


def as_timedelta(value: Any) -> Any:
    """What is no `Duration` is returned as it is, for validation to refuse with its place."""
    if isinstance(value, int | float | str) and not isinstance(value, bool):
        with suppress(InvalidInputError, msgspec.ValidationError, ValueError, OverflowError):
            if not isinstance(value, str):
                return timedelta(seconds=value)
            return msgspec.convert(value, timedelta) if "P" in value else parse_duration(value)
    return value


def kept(duration: Duration | None) -> timedelta | None:
    """A checked spec's duration, with the type that it has."""
    return cast(timedelta | None, duration)


def parse_duration(text: str, *, days: bool = True) -> timedelta:
    """Read `30s`, `1h30m`, `7d` or `-1.5h`. A part of a microsecond counts as a whole one.

    Nomad has no `days`.
    """
    if len(text) > _MAX_LENGTH or not _DURATION.fullmatch(text) or ("d" in text and not days):
        units = "ms, s, m, h or d" if days else "ms, s, m or h"
        raise InvalidInputError(
            f"{shown(text)} is not a duration: write it like 30s or 1h30m, in {units}"
        )
    nanoseconds = sum(Fraction(number) * _NANOSECONDS[unit] for number, unit in _TERM.findall(text))
    if nanoseconds > _MAX_NANOSECONDS:
        raise InvalidInputError(f"the duration {shown(text)} is too long")
    length = timedelta(microseconds=math.ceil(Fraction(nanoseconds, 1000)))
    return -length if text.startswith("-") else length


def format_duration(duration: timedelta) -> str:
    """The short form that `parse_duration` reads back: `1h30m`, `1.5s`, `250ms`, `0s`."""
    if duration < timedelta(0):
        return f"-{format_duration(-duration)}"
    if timedelta(0) < duration < timedelta(seconds=1):
        return f"{_decimal(duration.microseconds, places=3)}ms"
    hours, rest = divmod(duration, timedelta(hours=1))
    minutes, rest = divmod(rest, timedelta(minutes=1))
    seconds = _decimal(rest // timedelta(microseconds=1), places=6)
    terms = ((str(hours), "h"), (str(minutes), "m"), (seconds, "s"))
    return "".join(number + unit for number, unit in terms if number != "0") or "0s"


def _decimal(scaled: int, *, places: int) -> str:
    whole, fraction = divmod(scaled, 10**places)
    return f"{whole}.{fraction:0{places}}".rstrip("0").rstrip(".")
