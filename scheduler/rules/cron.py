"""When a periodic job launches.

An expression has 5 fields, 6 with a year at the end, or 7 with seconds in front as well.

Across a change of daylight saving time, an expression with a fixed hour and minute launches once:
a time that is skipped launches as the gap ends, and one that is repeated launches the first time.
Any other expression (its hour or minute starts with `*`, or its second is not 0) launches
whenever the wall clock shows a match.
"""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

from rota.projections.errors import InvalidInputError
from rota.projections.model.policies import Periodic
from rota.scheduler.rules.limits import shown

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
_YEARS = re.compile(r"(?:\*|([0-9]{4})(?:-([0-9]{4}))?)(?:/([1-9][0-9]{0,2}))?")
_FIRST_YEAR, _LAST_YEAR = 1970, 2099
_SECOND = timedelta(seconds=1)


class Cron(NamedTuple):
    """An expression in the form that cronsim reads, and the years, which it does not."""

    fields: str
    years: tuple[int, ...] | None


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
    day, weekday = day.replace("*/", "1-31/"), weekday.replace("*/", "0-6/")
    # cronsim applies its rule for daylight saving time only to five fields.
    seconds = "" if second in ("0", "00") else f"{second} "
    return Cron(f"{seconds}{minute} {hour} {day} {month} {weekday}", _years(year))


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
    zone, after = time_zone(periodic.time_zone), after.astimezone(UTC)
    launches = (_next(cron, zone, after) for cron in _active_crons(periodic))
    return min(filter(None, launches), default=None)


def last_launch(periodic: Periodic, at: datetime) -> datetime | None:
    """The latest match at or before `at`, in UTC. None if there is none, or if disabled."""
    zone, at = time_zone(periodic.time_zone), at.astimezone(UTC)
    launches = (_last(cron, zone, at) for cron in _active_crons(periodic))
    return max(filter(None, launches), default=None)


def _active_crons(periodic: Periodic) -> list[Cron]:
    return [parse_cron(expression) for expression in periodic.crons] if periodic.enabled else []


def _next(cron: Cron, zone: ZoneInfo, after: datetime) -> datetime | None:
    # In a repeated hour, cronsim can offer a match from the first time round.
    return next((match for match in _matches(cron, zone, after) if match > after), None)


def _last(cron: Cron, zone: ZoneInfo, at: datetime) -> datetime | None:
    earlier = _matches(cron, zone, at + _SECOND, reverse=True)
    latest = next((match for match in earlier if match <= at), None)
    # Going back misses launches that daylight saving time has moved, so finish going forward.
    while latest and (following := _next(cron, zone, latest)) and following <= at:
        latest = following
    return latest


def _matches(
    cron: Cron, zone: ZoneInfo, start: datetime, *, reverse: bool = False
) -> Iterator[datetime]:
    """Matches after `start`, or before it, nearest first."""
    local = start.astimezone(zone)
    if cron.years is None:
        yield from (match.astimezone(UTC) for match in CronSim(cron.fields, local, reverse))
        return
    for year in reversed(cron.years) if reverse else cron.years:
        if year > local.year if reverse else year < local.year:
            continue
        opening = datetime(year, 1, 1, tzinfo=zone).astimezone(UTC) - _SECOND
        closing = datetime(year + 1, 1, 1, tzinfo=zone).astimezone(UTC)
        origin = min(start, closing) if reverse else max(start, opening)
        for match in CronSim(cron.fields, origin.astimezone(zone), reverse):
            if match.year != year:
                break
            yield match.astimezone(UTC)
