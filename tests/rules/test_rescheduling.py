"""The worked examples of Nomad's reschedule rules."""

from datetime import UTC, datetime, timedelta

from rota import DelayFunction, Reschedule
from rota.projections import Attempt, Tracker
from rota.scheduler.rules.rescheduling import decide_reschedule, next_delay

START = datetime(2025, 1, 1, tzinfo=UTC)


def at(second):
    return START + timedelta(seconds=second)


def delays(policy, run_times):
    now, attempts = START, ()
    for ran in run_times:
        now += timedelta(seconds=ran)
        delay = next_delay(policy, Tracker(attempts), now)
        now += delay
        attempts += (Attempt(now, "a", "n", delay),)
    return [each.delay.total_seconds() for each in attempts]


def test_exponential_delays_reset_only_after_the_ceiling():
    assert delays(Reschedule(), [0] * 9 + [7200]) == [
        30,
        60,
        120,
        240,
        480,
        960,
        1920,
        3600,
        3600,
        30,
    ]
    assert delays(Reschedule(), [0, 0, 7 * 86_400]) == [30, 60, 120]


def test_fibonacci_delays():
    five, twenty = timedelta(seconds=5), timedelta(seconds=20)
    policy = Reschedule(delay=five, max_delay=twenty, delay_function=DelayFunction.FIBONACCI)
    assert delays(policy, [0] * 6 + [99, 0, 0]) == [5, 5, 10, 15, 20, 20, 5, 5, 10]


def test_the_interval_ends_at_the_failure():
    five = timedelta(seconds=5)
    policy = Reschedule(attempts=2, interval=timedelta(seconds=60), delay=five)
    tracker = Tracker((Attempt(at(10), "a", "n", five), Attempt(at(30), "b", "n", five)), 2)
    assert decide_reschedule(policy, tracker, at(69)).verdict == "exhausted"
    assert decide_reschedule(policy, tracker, at(70)).verdict == "retry"
