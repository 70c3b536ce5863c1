"""Launches around changes of the clocks, against a search that looks at every half minute.

`python -m tests.rules.test_cron_zones` tries every change of every zone from 1973 to 2037.
"""

from bisect import bisect_left, bisect_right
from datetime import UTC, datetime, timedelta
from functools import partial
from random import Random
from zoneinfo import ZoneInfo, available_timezones

import pytest

from rota import Periodic
from rota.scheduler.rules.cron import last_launch, next_launch

TICK, HOUR, DAY = timedelta(seconds=30), timedelta(hours=1), timedelta(days=1)


def offset(zone, instant):
    return instant.astimezone(zone).utcoffset()


def changes(zone, first_year, last_year):
    day = datetime(first_year, 1, 1, tzinfo=UTC)
    before = offset(zone, day)
    while day.year <= last_year:
        if (after := offset(zone, day + DAY)) != before:
            moved = partial(lambda d, old, n: offset(zone, d + n * TICK) != old, day, before)
            yield day + TICK * bisect_left(range(DAY // TICK), True, key=moved)
        day, before = day + DAY, after


def draw(dice, near):
    """The values of the second, minute, hour and day, and an expression for them."""

    def field(size, around, start=0):
        step = dice.choice([1, 2, 15])
        some = {(around + dice.randint(-2, 2)) % size + start for _ in range(2)}
        listed = (some, ",".join(map(str, some)))
        return dice.choice([(range(start, start + size, step), f"*/{step}"), listed, listed])

    fields = [
        dice.choice([({0}, "0"), ({0}, "0"), ({30}, "30"), ({0, 30}, "*/30")]),
        field(60, dice.choice([0, 30, 45, near.minute])),
        field(24, near.hour),
        dice.choice([(range(32), "*"), (range(32), "*"), ({near.day}, str(near.day))]),
    ]
    return [values for values, _ in fields], [text for _, text in fields]


def search(clock, values, texts):
    """`clock` pairs each tick with what the wall clock shows then."""
    seconds, minutes, hours, days = values
    fixed = texts[0] == "0" and "*" not in texts[1] + texts[2]
    launches, latest = [], clock[0][1] - TICK
    for instant, wall in clock:
        # A fixed time launches when the clock first reaches or passes it.
        passed = [wall - n * TICK for n in range((wall - latest) // TICK)] if fixed else [wall]
        latest = max(latest, wall)
        if any(
            t.minute in minutes and t.hour in hours and t.second in seconds and t.day in days
            for t in passed
        ):
            launches.append(instant)
    return launches


def check(zone, change, dice, rounds):
    shift = abs(offset(zone, change) - offset(zone, change - TICK))
    reach = (shift + 2 * HOUR) // TICK
    ticks = [change + n * TICK for n in range(-reach, reach)]
    clock = [(each, each.astimezone(zone).replace(tzinfo=None)) for each in ticks]
    edges = [change + n * shift + m * TICK / 30 for n in (-1, 0, 1) for m in (-1, -0.5, 0)]
    for _ in range(rounds):
        values, texts = draw(dice, clock[reach - dice.randint(0, 1)][1])
        periodic = Periodic(crons=[" ".join(texts) + " * * *"], time_zone=zone.key)
        launches = search(clock, values, texts)
        for moment in [*edges, *dice.sample(ticks, 4), *dice.choices(launches or ticks, k=3)]:
            index, found = bisect_right(launches, moment), next_launch(periodic, moment)
            case = (periodic, moment)
            assert found == launches[index] if index < len(launches) else found > ticks[-1], case
            if index and dice.random() < 0.15:
                assert last_launch(periodic, moment) == launches[index - 1], case


@pytest.mark.parametrize(
    ("name", "year"),
    [
        ("America/New_York", 2025),
        ("America/St_Johns", 2006),  # at a minute past midnight
        ("America/Havana", 2025),  # at midnight
        ("Antarctica/Troll", 2025),  # by two hours
        ("Asia/Kathmandu", 1985),  # by a quarter of an hour
        ("Australia/Lord_Howe", 2025),  # by half an hour
        ("Europe/Dublin", 2025),  # its summer is its standard time
        ("Pacific/Apia", 2011),  # by a whole day
        ("Pacific/Chatham", 2025),  # at a quarter to the hour
    ],
)
def test_launches_around_a_zones_changes(name, year):
    found = list(changes(ZoneInfo(name), year, year))
    assert found
    for change in found:
        check(ZoneInfo(name), change, Random(f"{name} {change}"), rounds=12)


if __name__ == "__main__":
    seen, zones = set(), sorted(available_timezones())
    for zone in map(ZoneInfo, zones):
        for change in changes(zone, 1973, 2037):
            if (kind := (change, offset(zone, change - TICK), offset(zone, change))) not in seen:
                seen.add(kind)
                check(zone, change, Random(str(kind)), rounds=2)
    print(f"{len(seen):,} distinct changes in {len(zones)} zones agree")
