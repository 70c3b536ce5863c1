"""What people type for a point in the log."""

import re
from datetime import UTC, datetime, timedelta

from rota.explain.words import quoted
from rota.projections.errors import InvalidInputError

FORMS = "a position, an ISO 8601 time (UTC unless it names a zone), `15m ago` or `now`"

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
_LONGEST = 100


def parse_when(text: str, *, now: datetime | None = None) -> int | datetime | None:
    """A position, an aware time, or None for the end of the log. `ago` counts back from `now`."""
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
        time = datetime.fromisoformat(re.sub(r" ?utc$", "z", words).upper())
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, KeyError, OverflowError):
        raise InvalidInputError(f"{quoted(text)} is no point in the log; give {FORMS}") from None


def _length(words: str) -> timedelta:
    if not re.fullmatch(f"(?:{_PART})+", words):
        raise ValueError("no duration")
    parts = re.findall(_PART, words)
    return sum((float(amount) * _UNITS[unit] for amount, unit in parts), timedelta())
