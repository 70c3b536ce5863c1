"""When a periodic job launches.

An expression has 5 fields, 6 with a year at the end, or 7 with seconds in front as well.

Across a change of daylight saving time, an expression with a fixed hour and minute launches once:
a time that is skipped launches as the gap ends, and one that is repeated launches the first time.
Any other expression (its hour or minute starts with `*`, or its second is not 0) launches
whenever the wall clock shows a match.
"""

import re
from bisect import bisect_left
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

from rota.projections.errors import InvalidInputError, shown
from rota.projections.model.policies import Periodic

_SHORTHANDS = {
    "@YEARLY": "0 0 1 1 *",
    "@ANNUALLY": "0 0 1 1 *",
    "@MONTHLY": "0 0 1 * *",
    "@WEEKLY": "0 0 * * 0",
    "@DAILY": "0 0 * * *",
    "@MIDNIGHT": "0 0 * * *",
    "@HOURLY": "0 * * * *",
}
_LONG_NAMES = re.compile(
    "JANUARY|FEBRUARY|MARCH|APRIL|JUNE|JULY|AUGUST|SEPTEMBER|OCTOBER|NOVEMBER|DECEMBER"
    "|(?:SUN|MON|TUES|WEDNES|THURS|FRI|SATUR)DAY"
)
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_YEARS = re.compile(r"(?:\*|([0-9]{4})(?:-([0-9]{4}))?)(?:/([1-9][0-9]{0,2}))?")
_FIRST_YEAR, _LAST_YEAR = 1970, 2099
_SECOND = timedelta(seconds=1)


class Cron(NamedTuple):
    """An expression in the form that cronsim reads, and the years, which it does not."""

    fields: str
    years: tuple[int, ...] | None
    is_fixed: bool  # to an hour and a minute


@lru_cache(maxsize=1024)
def parse_cron(expression: str) -> Cron:
    text = _LONG_NAMES.sub(lambda name: name[0][:3], expression.strip().upper())
    try:
        cron = _from_fields(_SHORTHANDS.get(text, text).replace("?", "*").split())
        CronSim(cron.fields, datetime(_FIRST_YEAR, 1, 1))
    except (CronSimError, ValueError) as error:
        cause = str(error).lower()
        raise InvalidInputError(f"{shown(expression)} is not a cron expression: {cause}") from None
    return cron


def _from_fields(fields: list[str]) -> Cron:
    if len(fields) not in (5, 6, 7):
        raise ValueError("it needs 5, 6 or 7 fields, or a name such as @daily")
    second = fields.pop(0) if len(fields) == 7 else "0"
    minute, hour, day, month, weekday, year = [*fields, "*"][:6]
    # If both kinds of day are restricted, either may match. To cronsim, `*/2` is no restriction.
    day, weekday = day.replace("*/", "1-31/"), ",".join(map(_weekdays, weekday.split(",")))
    is_fixed = second in ("0", "00") and not minute.startswith("*") and not hour.startswith("*")
    return Cron(f"{second} {minute} {hour} {day} {month} {weekday}", _years(year), is_fixed)


def _weekdays(term: str) -> str:
    """cronsim reads a name before `L` as a fault, and steps past Saturday to a second Sunday."""
    for number, name in enumerate(_WEEKDAYS):
        term = term.replace(name, str(number))
    first, slash, step = term.partition("/")
    if slash and "-" not in first:
        return f"{0 if first in ('*', '7') else first}-6/{step}"
    return term


def _years(field: str) -> tuple[int, ...] | None:
    if field == "*":
        return None
    years: set[int] = set()
    for term in field.split(","):
        match = _YEARS.fullmatch(term)
        if match is None:
            raise ValueError("bad year (the last of 6 or 7 fields is the year)")
        start, end, step = match.groups()
        first = int(start or _FIRST_YEAR)
        last = int(end or (start if start and not step else _LAST_YEAR))
        if not _FIRST_YEAR <= first <= last <= _LAST_YEAR:
            raise ValueError(f"years run from {_FIRST_YEAR} to {_LAST_YEAR}")
        years.update(range(first, last + 1, int(step or 1)))
    return tuple(sorted(years))


def time_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InvalidInputError(
            f"{shown(name)} is not a time zone such as UTC or Europe/Paris"
        ) from None


def next_launch(periodic: Periodic, after: datetime) -> datetime | None:
    """The first match later than `after`, in UTC. None if there is none, or if disabled."""
    zone, start = time_zone(periodic.time_zone), after.astimezone(UTC).replace(microsecond=0)
    crons = periodic.crons if periodic.enabled else ()
    launches = (_first(parse_cron(each), zone, start + _SECOND) for each in crons)
    return min(filter(None, launches), default=None)


def last_launch(periodic: Periodic, at: datetime) -> datetime | None:
    """The latest match at or before `at`, in UTC. None if there is none, or if disabled."""

    def within(seconds: int) -> bool:
        launch = next_launch(periodic, at - seconds * _SECOND)
        return launch is not None and launch <= at

    at, reach = at.astimezone(UTC), 1
    while not within(reach):
        if (at - reach * _SECOND).year < _FIRST_YEAR:
            return None
        reach *= 2
    shortest = bisect_left(range(reach), True, lo=reach // 2, key=within)
    return next_launch(periodic, at - shortest * _SECOND)


def _first(cron: Cron, zone: ZoneInfo, start: datetime) -> datetime | None:
    """The first launch at or after `start`."""
    launch = _as_the_clock_goes_on(cron, zone, start)
    first, second = _instants(_wall(start, zone), zone)
    if not cron.is_fixed and start == first < second:  # the clock is about to go back
        change = _change(first, second, zone)
        if launch is None or launch >= change:
            return _as_the_clock_goes_on(cron, zone, change)
    return launch


def _as_the_clock_goes_on(cron: Cron, zone: ZoneInfo, start: datetime) -> datetime | None:
    """As `_first`, among the wall times from that of `start` on."""
    # If a gap ends at `start`, the times that it skipped are still to launch.
    wall = min(_wall(start - _SECOND, zone), _wall(start, zone) - _SECOND)
    while (match := _match_after(cron, wall)) is not None:
        wall = match
        first, second = _instants(match, zone)
        if first > second:  # it is skipped
            end = _change(second, first, zone)
            if cron.is_fixed:
                return end
            wall = _wall(end, zone) - _SECOND
        elif first >= start:
            return first
        elif not cron.is_fixed:
            return second
    return None


def _match_after(cron: Cron, wall: datetime) -> datetime | None:
    """cronsim is given no zone, since it assumes that clocks move by whole hours."""
    while (match := next(CronSim(cron.fields, wall), None)) is not None:
        if cron.years is None or match.year in cron.years:
            return match
        if match.year > cron.years[-1]:
            break
        wall = datetime(cron.years[bisect_left(cron.years, match.year)], 1, 1) - _SECOND
    return None


def _wall(instant: datetime, zone: ZoneInfo) -> datetime:
    return instant.astimezone(zone).replace(tzinfo=None, fold=0)


def _instants(wall: datetime, zone: ZoneInfo) -> tuple[datetime, datetime]:
    """By the offset before a change, and by that after it. They differ only around one."""
    local = wall.replace(tzinfo=zone)
    return local.astimezone(UTC), local.replace(fold=1).astimezone(UTC)


def _change(before: datetime, after: datetime, zone: ZoneInfo) -> datetime:
    """The first instant that has the offset of `after`."""

    def has_changed(seconds: int) -> bool:
        return (before + seconds * _SECOND).astimezone(zone).utcoffset() == offset

    offset, span = after.astimezone(zone).utcoffset(), range((after - before) // _SECOND)
    return before + bisect_left(span, True, key=has_changed) * _SECOND
