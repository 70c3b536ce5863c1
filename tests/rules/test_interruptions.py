"""Which budget an interruption is charged to, what is recorded, and what is planned next."""

import pytest

from rota import Gang, Job, PreemptionRetry, Reschedule, events
from rota.projections import Slot, Tracker
from rota.projections.model.reasons import Reason
from rota.scheduler.reactions.retries import charge_failure, charge_preemption, displace
from rota.scheduler.reactions.stopping import close, dismiss
from tests.handmade import Log, assert_has, at, only
from tests.support import batch, seconds

NEVER = Reschedule(attempts=0)


@pytest.fixture
def log():
    return Log("n1")


def fail(log, id):
    cause = log.fail(id)
    return log.decide(charge_failure, log[id], cause), cause


def preempt(log, id):
    cause = log.tell(id, events.AllocationPreempted, by_job="urgent")
    return log.decide(charge_preemption, log[id], cause), cause


def gang_of_two(log, second=None, **options):
    first = log.run(Job.single("gang", count=2, gang=Gang(), **options))
    return first, log.place("gang", index=1, **second or {})


def test_a_failure_gets_a_verdict_and_a_follow_up_after_its_delay(log):
    (verdict, follow_up), cause = fail(log, id := log.run(batch("etl")))
    assert_has(verdict, allocation=id, verdict="retry", used=0, limit=1, delay=seconds(5))
    assert_has(follow_up, trigger="alloc-failure", wait_until=at(5))
    assert (verdict.due_at, log.causes) == (at(5), [(cause,), (cause + 1,)])


def test_a_failure_with_no_attempt_left_plans_nothing(log):
    id = log.run(batch("etl", reschedule=NEVER))
    log.evaluate("etl")
    (verdict,), _ = fail(log, id)
    assert_has(verdict, verdict="disabled", delay=None, due_at=None)


def test_a_failure_is_judged_by_the_version_that_it_ran(log):
    id = log.run(batch("etl"))
    log.submit(batch("etl", reschedule=NEVER))
    assert fail(log, id)[0][0].verdict == "retry"


def test_a_system_job_has_no_reschedule_policy(log):
    assert fail(log, log.run(Job.single("logs", type="system")))[0] == []


def test_one_failure_stops_a_gang_and_its_longest_line_decides_for_all(log):
    first, second = gang_of_two(log, {"tracker": Tracker(total=3)})
    (stop, *verdicts, _), cause = fail(log, first)
    assert_has(stop, allocation=second, reason="gang_broken", slot="owed", desired="stop")
    assert [(each.allocation, each.used) for each in verdicts] == [(first, 3), (second, 3)]
    assert log.causes[:3] == [(cause,)] * 3


@pytest.mark.parametrize("delay", [0, 30])
def test_a_preemption_is_counted_and_planned_for_after_the_policys_delay(log, delay):
    policy = PreemptionRetry(max_retries=3, delay=seconds(delay))
    id = log.run(batch("etl", preemption_retry=policy), preemptions=2)
    (verdict, evaluation), cause = preempt(log, id)
    assert_has(verdict, verdict="retry", count=3, limit=3, reason=None)
    assert_has(verdict, limit_source="field", enabled_source="default")
    assert verdict.due_at == evaluation.wait_until == (at(delay) if delay else None)
    assert (evaluation.trigger, log.causes) == ("preemption", [(cause,), (cause + 1,)])


@pytest.mark.parametrize(
    ("policy", "reason"),
    [
        (PreemptionRetry(False, delay=seconds(30)), "preemption_retry_disabled"),
        (PreemptionRetry(max_retries=1), "preemption_retries_exhausted"),
    ],
)
def test_a_denied_retry_says_why_and_plans_nothing(log, policy, reason):
    (verdict,), _ = preempt(log, log.run(batch("etl", preemption_retry=policy), preemptions=1))
    assert_has(verdict, reason=reason, due_at=None)


def test_a_gang_is_evicted_whole_and_pays_one_retry_on_its_highest_count(log):
    first, second = gang_of_two(log, {"preemptions": 4})
    _, cause = preempt(log, first)
    for id in (first, second):
        assert_has(log[id], desired="evict", slot="owed", preemptions=5)
    assert log.causes[:3] == [(cause,)] * 3


@pytest.mark.parametrize(("interrupt", "waits"), [(fail, True), (preempt, True), (fail, False)])
def test_a_gang_that_is_over_stops_waiting_for_room(log, interrupt, waits):
    first, _ = gang_of_two(log, reschedule=NEVER, preemption_retry=PreemptionRetry(False))
    if waits:
        log.evaluate("gang")
    happened, _ = interrupt(log, first)
    assert [each.trigger for each in only(events.EvaluationEvent, happened)] == [
        "alloc-failure"
    ] * waits
    if waits:
        assert log.causes[-1] == (log.state.position - 1,)


@pytest.mark.parametrize(("type", "slot"), [("service", "owed"), ("sysbatch", "held")])
def test_displaced_work_is_owed_a_free_replacement_unless_it_runs_once(log, type, slot):
    id = log.run(Job.single("job", type=type))
    log.decide(displace, log[id], Reason.DRAINED)
    assert_has(log[id], desired="stop", slot=slot, reason="drained", attempt_delay=None)


def test_displaced_work_that_was_replaced_already_is_owed_nothing(log):
    id = log.run(Job.single("web"))
    log.place("web", replaces=id)
    log.decide(displace, log[id], Reason.DRAINED)
    assert_has(log[id], desired="stop", slot="released")


def test_displacing_a_member_stops_its_gang(log):
    other, (first, second) = log.run(batch("other")), gang_of_two(log)
    log.decide(displace, log[first], Reason.DRAINED)
    assert log[other].is_active
    assert_has(log[second], desired="stop", slot="owed", reason="gang_broken")
    assert log.causes[-1] == (log.state.position - 1,)


@pytest.mark.parametrize(
    ("end", "was", "recorded"),
    [
        (dismiss, "running", ["AllocationStopped"]),
        (dismiss, "failed", ["AllocationReleased"]),
        (close, "running", ["AllocationStopped"]),
        (close, "failed", ["AllocationStopped", "AllocationReleased"]),
        (close, "stopped", ["AllocationReleased"]),
    ],
)
def test_work_that_is_not_wanted_gives_up_its_slot_once(log, end, was, recorded):
    id = log.run(Job.single("web"))
    if was == "stopped":
        log.stop(id, Slot.OWED)
    if was != "running":
        log.fail(id)
    happened = log.decide(end, log[id], Reason.SURPLUS, 2)
    assert [(type(each).__name__, each.reason) for each in happened] == [
        (kind, "surplus") for kind in recorded
    ]
    assert (log[id].slot, set(log.causes)) == ("released", {(2,)})
    assert log.decide(end, log[id], Reason.SURPLUS) == []
