"""What people type for a point in the log."""

import re
from datetime import UTC, datetime, time, timedelta

from rota.explain.words import quoted
from rota.projections.errors import InvalidInputError

FORMS = "a position, an ISO 8601 time (UTC unless it names a zone), `14:05:00`, `15m ago` or `now`"

_UNITS = {
    spelling: timedelta(**{unit: 1})
    for unit, short in {
        "milliseconds": "ms",
        "seconds": "s sec secs",
        "minutes": "m min mins",
        "hours": "h hr hrs",
        "days": "d",
        "weeks": "w",
    }.items()
    for spelling in (unit, unit.removesuffix("s"), *short.split())
}
_PART = r"([0-9]+(?:\.[0-9]+)?) ?([a-z]+) ?"
_POSITION = re.compile(r"-?(?:[0-9]+|[0-9]{1,3}(?:,[0-9]{3})+)")
_TIME_OF_DAY = re.compile(r"[0-9]{2}:[0-9]{2}(?::[0-9]{2})?z?")
_AS_PRINTED = re.compile(r"[0-9-]{10}T[0-9:]{8}Z|(?:[0-9-]{10} )?[0-9]{2}:[0-9]{2}:[0-9]{2}")
_LONGEST = 100


def parse_when(text: str, *, now: datetime | None = None) -> int | datetime | time | None:
    """A position, an aware time, a time of day in UTC, or None for the end of the log.

    `ago` counts back from `now`.
    """
    words = " ".join(text.lower().split())
    try:
        if len(words) > _LONGEST:
            raise ValueError("too long")
        if words in ("now", "end"):
            return None
        if _POSITION.fullmatch(words):
            return int(words.replace(",", ""))
        if words.endswith("ago"):
            return (now or datetime.now(UTC)) - _length(words.removesuffix("ago"))
        words = re.sub(r" ?(?:utc|\(utc\))$", "", words)
        if _TIME_OF_DAY.fullmatch(words):
            return time.fromisoformat(words.removesuffix("z"))
        point = datetime.fromisoformat(words.upper())
        return point.astimezone(UTC) if point.tzinfo else point.replace(tzinfo=UTC)
    except (ValueError, KeyError, OverflowError):
        raise InvalidInputError(f"{quoted(text)} is no point in the log; give {FORMS}") from None


def rounded_off(text: str) -> timedelta:
    """How much later than `text` an event may be that Rota prints with this time."""
    return timedelta(microseconds=999_999 if _AS_PRINTED.fullmatch(text.strip()) else 0)


def _length(words: str) -> timedelta:
    if not re.fullmatch(f"(?:{_PART})+", words):
        raise ValueError("no duration")
    parts = re.findall(_PART, words)
    return sum((float(amount) * _UNITS[unit] for amount, unit in parts), timedelta())
