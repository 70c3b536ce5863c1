"""The edges of the two retry policies, as pure functions."""

import pytest
from msgspec.structs import replace

from rota import Config, DelayFunction, InvalidInputError, Job, PreemptionRetry, Reschedule
from rota.projections import Attempt, Tracker
from rota.projections.events import Verdict
from rota.scheduler.rules.preemption_retry import RETRY_COUNT_MAX, RETRY_ENABLED, retry_policy
from rota.scheduler.rules.rescheduling import decide_reschedule, handed_on, next_delay
from tests.handmade import Log, assert_has, at
from tests.support import seconds

MINUTE = seconds(60)


def tried_at(*times, delay=5, total=None):
    attempts = tuple(Attempt(at(time), "a1", "n1", seconds(delay)) for time in times)
    return Tracker(attempts, len(attempts) if total is None else total)


@pytest.mark.parametrize(
    ("attempts", "delay", "verdict", "used"),
    [
        ("unlimited", 5, "retry", 9),
        (0, 5, "disabled", 1),
        (1, 5, "exhausted", 1),
        (2, 59, "retry", 1),
        (2, 60, "exhausted", 1),
    ],
)
def test_a_reschedule_needs_an_attempt_and_a_delay_within_the_interval(
    attempts, delay, verdict, used
):
    constant = {"delay": seconds(delay), "delay_function": DelayFunction.CONSTANT}
    policy = Reschedule(attempts=attempts, interval=MINUTE, **constant)
    decision = decide_reschedule(policy, tried_at(0, 50, total=9), at(100))
    assert_has(decision, verdict=verdict, used=used, delay=seconds(delay))


@pytest.mark.parametrize(("last", "ran", "delay"), [(30, 999, 60), (60, 60, 60), (60, 61, 5)])
def test_delays_start_again_only_past_the_ceiling_and_after_a_longer_run(last, ran, delay):
    policy = Reschedule(delay=seconds(5), max_delay=MINUTE)
    tracker = tried_at(-999, -500, 0, delay=last)
    assert next_delay(policy, tracker, at(ran)) == seconds(delay)
    assert decide_reschedule(policy, tracker, at(ran)).delay == seconds(delay)


def predecessor(tracker, verdict=None):
    log = Log("n1")
    log.fail(id := log.run(Job.single("web"), tracker=tracker), verdict)
    return log[id]


@pytest.mark.parametrize(
    ("attempts", "kept"), [("unlimited", [20, 30, 40, 50, 60]), (9, [40, 50, 60])]
)
def test_a_replacement_enters_an_attempt_and_keeps_what_the_policy_needs(attempts, kept):
    failed = predecessor(tried_at(*range(0, 70, 10), total=20), Verdict.RETRY)
    tracker = handed_on(failed, Reschedule(attempts=attempts, interval=MINUTE), at(100))
    entered = Attempt(at(100), failed.id, "n1", seconds(30))
    assert tracker == Tracker((*tried_at(*kept).attempts, entered), 21, "ok")


@pytest.mark.parametrize(("tracker", "annotation"), [(Tracker(), None), (tried_at(0), "ok")])
def test_a_replacement_that_is_no_reschedule_enters_none(tracker, annotation):
    marked, expected = (replace(tracker, annotation=each) for each in ("no placement", annotation))
    assert handed_on(predecessor(marked), Reschedule(), at(9)) == expected
    assert handed_on(predecessor(marked, Verdict.RETRY), None, at(9)) == expected


def test_each_preemption_setting_comes_from_the_first_place_that_states_it():
    config = Config(preemption_retry=PreemptionRetry(True, 3, MINUTE))
    annotated = Job.single("j", annotations={RETRY_COUNT_MAX: "2"})
    own = replace(annotated, preemption_retry=PreemptionRetry(enabled=False))
    assert_has(retry_policy(own, config), enabled=False, enabled_source="field", delay=MINUTE)
    assert_has(retry_policy(own, config), limit=2, limit_source="annotation")
    assert_has(retry_policy(annotated, config), enabled=True, enabled_source="platform")
    unset = retry_policy(Job.single("j"), Config())
    assert_has(unset, enabled=True, limit="unlimited", limit_source="default", delay=seconds(0))


@pytest.mark.parametrize(
    ("stated", "verdicts"),
    [
        (PreemptionRetry(), ["retry", "retry", "retry"]),
        (PreemptionRetry(max_retries=2), ["retry", "retry", "exhausted"]),
        (PreemptionRetry(enabled=False), ["disabled"] * 3),
    ],
)
def test_a_limit_of_n_allows_n_retries(stated, verdicts):
    policy = retry_policy(Job.single("j", preemption_retry=stated), Config())
    assert [policy.verdict(count) for count in (1, 2, 3)] == verdicts


@pytest.mark.parametrize(
    ("spellings", "enabled"), [("1 t T true TRUE True", True), ("0 f F false FALSE False", False)]
)
def test_an_annotation_takes_the_booleans_and_the_counts_that_go_does(spellings, enabled):
    for text in spellings.split():
        job = Job.single("j", annotations={RETRY_ENABLED: text, RETRY_COUNT_MAX: f"+{2**63 - 1}"})
        assert_has(retry_policy(job, Config()), enabled=enabled, limit=2**63 - 1)


@pytest.mark.parametrize(
    ("key", "wanted"), [(RETRY_ENABLED, "true or false"), (RETRY_COUNT_MAX, "at least 1")]
)
def test_a_bad_annotation_is_quoted_with_what_was_wanted(key, wanted):
    with pytest.raises(InvalidInputError, match=f"{wanted}, not 'many'"):
        retry_policy(Job.single("j", meta={key: "many"}), Config())
