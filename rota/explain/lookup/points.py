"""What people type for a point in the log."""

import re
from datetime import UTC, datetime, time, timedelta
from typing import cast

from rota.explain.lookup.recording import position_of_index
from rota.explain.wording.words import quoted
from rota.projections.errors import InvalidInputError, NotFoundError
from rota.projections.reading.log_reader import LogReader, When, store_of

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
_ZONE = r"(?: ?(?:z|utc|\(utc\)|[+-][0-9]{2}(?::?[0-9]{2})?))?"
_TIME_OF_DAY = re.compile(rf"[0-9]{{2}}:[0-9]{{2}}(?::[0-9]{{2}}(?:\.[0-9]+)?)?{_ZONE}")
_TO_THE_SECOND = re.compile(rf"(?:[0-9-]{{10}}[t ])?[0-9]{{2}}:[0-9]{{2}}:[0-9]{{2}}{_ZONE}")
_INDEX = re.compile(r"index: ?([0-9]{1,20})", re.IGNORECASE)  # in a recording of Nomad
_LONGEST = 100


async def point_of(log: LogReader, at: When) -> int | datetime | None:
    """With any text read as the position or time that it stands for in this log."""
    if not isinstance(at, str):
        return at
    if index := _INDEX.fullmatch(at.strip()):
        return await position_of_index(log, int(index[1]))
    point = parse_when(at)
    if isinstance(point, time):
        point = await _on_last_day(log, point)
    return point + rounded_off(at) if isinstance(point, datetime) else point


async def on_day_of(log: LogReader, text: str, position: int) -> str:
    """A time of day is put on the date of the event at `position`. Other text stays as it is."""
    if not (position and _TIME_OF_DAY.fullmatch(_normal(text))):
        return text
    of_day = cast(time, parse_when(text))
    day = (await log.record(position)).time.astimezone(of_day.tzinfo or UTC).date()
    return f"{day} {_normal(text)}"


async def bound(log: LogReader, at: When) -> int:
    """The last position up to `at`, which may lie outside the log."""
    if type(point := await point_of(log, at)) is int:
        return await log.position_at(min(point, await log.position_at()))
    try:
        return await log.position_at(point)
    except NotFoundError:  # a time before the first event
        return 0


async def range_of(log: LogReader, after: When, until: When) -> tuple[int, int]:
    start, end = await point_of(log, after or 0), await point_of(log, until)
    low, high = await bound(log, start), await bound(log, end)
    # Both ends may fall on one position, outside the log or in a quiet stretch of it.
    if low > high or _is_later(start, end):
        raise InvalidInputError(f"the range runs backwards, from {after} to {until}")
    return low, high


def parse_when(text: str, *, now: datetime | None = None) -> int | datetime | time | None:
    """A position, an aware time, a time of day, or None for the end of the log.

    `ago` counts back from `now`.
    """
    words = _normal(text)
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
    return timedelta(microseconds=999_999 if _TO_THE_SECOND.fullmatch(_normal(text)) else 0)


def _normal(text: str) -> str:
    """In small letters and single spaces, with two digits to an hour and no space before a zone."""
    words = re.sub(r"^(?=[0-9]:)", "0", " ".join(text.lower().split()))
    return re.sub(r"(?<=:[0-9]{2}) (?=[z+-])", "", words)


def _length(words: str) -> timedelta:
    if not re.fullmatch(f"(?:{_PART})+", words):
        raise ValueError("no duration")
    parts = re.findall(_PART, words)
    return sum((float(amount) * _UNITS[unit] for amount, unit in parts), timedelta())


async def _on_last_day(log: LogReader, time_of_day: time) -> datetime:
    """Or on the day before, if the log ends earlier in its last day and reaches back so far."""
    if (end := await log.position_at()) == 0:
        raise NotFoundError(f"{time_of_day.isoformat()} is outside the log, which is empty")
    start = await store_of(log).start() or 1
    first, last = [(await log.record(position)).time for position in (start, end)]
    zone = time_of_day.tzinfo or UTC
    point = datetime.combine(last.astimezone(zone).date(), time_of_day, zone)
    earlier = point - timedelta(days=1)
    return earlier if point > last and earlier >= first.replace(microsecond=0) else point


def _is_later(start: When, end: When) -> bool:
    if isinstance(start, datetime) and isinstance(end, datetime):
        return start.replace(microsecond=0) > end
    return isinstance(start, int) and isinstance(end, int) and start > end
