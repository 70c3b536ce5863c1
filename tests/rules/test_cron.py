from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from rota.projections.errors import InvalidInputError
from rota.projections.model.policies import Periodic
from rota.scheduler.rules.cron import last_launch, next_launch, parse_cron


def utc(text):
    return text and datetime.fromisoformat(text).replace(tzinfo=UTC)


def launches(periodic, after, count):
    return [after := next_launch(periodic, after) for _ in range(count)]


@pytest.mark.parametrize(
    ("cron", "last", "following"),
    [
        ("@daily", "2025-01-15", "2025-01-16"),
        ("@hourly", "2025-01-15 12:00", "2025-01-15 13:00"),
        ("@weekly", "2025-01-12", "2025-01-19"),
        ("@yearly", "2025-01-01", "2026-01-01"),
        ("*/25 * * * *", "2025-01-15 12:00", "2025-01-15 12:25"),
        ("0 9 ? * friday", "2025-01-10 09:00", "2025-01-17 09:00"),
        ("0 0 * * FRIL", "2024-12-27", "2025-01-31"),
        ("0 0 * * THU/3", "2025-01-09", "2025-01-16"),
        ("0 0 * * 5/2,TUE", "2025-01-14", "2025-01-17"),
        ("0 0 * * SAT/1", "2025-01-11", "2025-01-18"),
        ("0 0 29 2 * 2021-2023", None, None),
        ("0 0 L * *", "2024-12-31", "2025-01-31"),
        ("0 0 */10 * THU", "2025-01-11", "2025-01-16"),
        ("30 4 1 1 * 2020,2090", "2020-01-01 04:30", "2090-01-01 04:30"),
        ("0 0 29 2 * 2021-2030", "2024-02-29", "2028-02-29"),
        ("* * * * * 2020/10", "2020-12-31 23:59", "2030-01-01"),
        ("* * * * * 2024", "2024-12-31 23:59", None),
        ("* * * * * 2026", None, "2026-01-01"),
        ("*/20 * * * * * *", "2025-01-15 12:00", "2025-01-15 12:00:20"),
    ],
)
def test_launches_around_a_moment(cron, last, following):
    periodic, noon = Periodic(crons=[cron]), utc("2025-01-15 12:00")
    for moment in (noon, noon + timedelta(milliseconds=1)):
        assert last_launch(periodic, moment) == utc(last)
        assert next_launch(periodic, moment) == utc(following)


def test_several_expressions_and_a_zone():
    periodic = Periodic(crons=["0 9 * * *", "0 18 * * *"], time_zone="Asia/Kolkata")
    first, second = launches(periodic, utc("2025-01-15"), 2)
    assert (first, second) == (utc("2025-01-15 03:30"), utc("2025-01-15 12:30"))
    assert first.tzinfo is UTC


def test_a_disabled_schedule_never_launches():
    periodic = Periodic(crons=["@daily"], enabled=False)
    assert next_launch(periodic, utc("2025-01-15")) is None
    assert last_launch(periodic, utc("2025-01-15")) is None


@pytest.mark.parametrize(
    ("cron", "expected"),
    [
        ("30 2 * * *", ["2025-03-08 07:30", "2025-03-09 07:00", "2025-03-10 06:30"]),
        ("0 30 2 * * * 2025", ["2025-03-08 07:30", "2025-03-09 07:00", "2025-03-10 06:30"]),
        ("30 1 * * *", ["2025-11-01 05:30", "2025-11-02 05:30", "2025-11-03 06:30"]),
        ("30 * * * *", ["2025-11-02 04:30", "2025-11-02 05:30", "2025-11-02 06:30"]),
    ],
)
def test_daylight_saving_time(cron, expected):
    periodic = Periodic(crons=[cron], time_zone="America/New_York")
    for launch, following in pairwise(map(utc, expected)):
        moment = launch
        while moment < following:
            assert last_launch(periodic, moment) == launch
            assert next_launch(periodic, moment) == following
            moment += timedelta(minutes=20)


@pytest.mark.parametrize(
    ("cron", "cause"),
    [
        ("* * * *", "5, 6 or 7 fields"),
        ("@sometimes", "5, 6 or 7 fields"),
        ("60 * * * *", "bad minute"),
        ("0 0 30 2 *", "bad day-of-month"),
        ("0 0 0 * * 1", "bad year"),
        ("* * * * * 2030-2020", "years run from"),
    ],
)
def test_bad_expressions(cron, cause):
    with pytest.raises(InvalidInputError, match=cause):
        parse_cron(cron)
