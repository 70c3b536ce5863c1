"""Go's durations and Kubernetes' quantities, read exactly and never through a float."""

import math
import re
from datetime import timedelta
from fractions import Fraction

from rota.projections.errors import InvalidInputError
from rota.scheduler.rules.limits import MAX_INTEGER, shown

MEBIBYTE = 2**20

_MAX_LENGTH = 100
_MAX_EXPONENT = 200
_DECIMAL = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)"

_NANOSECONDS = {
    "ns": 1,
    "us": 10**3,
    "\N{MICRO SIGN}s": 10**3,
    "\N{GREEK SMALL LETTER MU}s": 10**3,
    "ms": 10**6,
    "s": 10**9,
    "m": 60 * 10**9,
    "h": 3600 * 10**9,
}
_TERM = re.compile(rf"({_DECIMAL})({'|'.join(_NANOSECONDS)})")
_DURATION = re.compile(rf"[-+]?(?:0|(?:{_TERM.pattern})+)")

_MULTIPLIERS = {
    "": Fraction(1),
    "m": Fraction(1, 1000),
    **{prefix: Fraction(1000**power) for power, prefix in enumerate("kMGTPE", 1)},
    **{f"{prefix}i": Fraction(1024**power) for power, prefix in enumerate("KMGTPE", 1)},
}
_QUANTITY = re.compile(rf"([-+]?{_DECIMAL})(?:[eE]([-+]?[0-9]+)|({'|'.join(_MULTIPLIERS)}))")


def parse_duration(text: str) -> timedelta:
    """Read `30s`, `1h30m` or `-1.5h`. A part of a microsecond counts as a whole one."""
    if len(text) > _MAX_LENGTH or not _DURATION.fullmatch(text):
        raise InvalidInputError(
            f"{shown(text)} is not a duration: write it like 30s or 1h30m, in ms, s, m or h"
        )
    nanoseconds = sum(Fraction(number) * _NANOSECONDS[unit] for number, unit in _TERM.findall(text))
    if nanoseconds > MAX_INTEGER:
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


def parse_quantity(text: str) -> Fraction:
    """Read `150m`, `1.5Gi` or `129e6`."""
    match = _QUANTITY.fullmatch(text) if len(text) <= _MAX_LENGTH else None
    if match is None:
        raise InvalidInputError(
            f"{shown(text)} is not a quantity: write a number and at most one of "
            "m, k, M, G, T, P, E, Ki, Mi, Gi, Ti, Pi, Ei, as in 500m or 1.5Gi"
        )
    number, exponent, suffix = match.groups()
    if exponent is not None and abs(int(exponent)) > _MAX_EXPONENT:
        raise InvalidInputError(f"the exponent of the quantity {shown(text)} is out of range")
    scale = _MULTIPLIERS[suffix] if exponent is None else Fraction(10) ** int(exponent)
    quantity = Fraction(number) * scale
    if abs(quantity) > MAX_INTEGER:
        raise InvalidInputError(f"the quantity {shown(text)} does not fit in 64 bits")
    return quantity


def millicores(cores: Fraction) -> int:
    """A request for cpu. Requests round up, so that work never gets less than it asked for."""
    return math.ceil(cores * 1000)


def mebibytes(size_in_bytes: Fraction | int) -> int:
    """A request for memory or disk, rounded up."""
    return math.ceil(Fraction(size_in_bytes, MEBIBYTE))
