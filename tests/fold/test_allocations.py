"""What each event makes of an allocation, and of the totals that count it."""

import pytest
from msgspec.structs import replace

from rota import Job, events
from rota.projections import Claim, Slot, Tracker, TrackerAnnotation
from rota.projections.events import PolicySource, Verdict
from rota.projections.model.allocations import DesiredStatus
from rota.projections.model.reasons import Reason
from tests.handmade import Log, assert_has, at
from tests.support import seconds

WEB = Job.single("web", count=2, queue="shop")


@pytest.fixture
def log():
    log = Log("n1", "n2")
    log.submit(WEB)
    return log


def preemption_verdict(log, id, verdict, **fields):
    sources = {"limit_source": PolicySource.FIELD, "enabled_source": PolicySource.FIELD}
    log.tell(id, events.PreemptionRetryDecided, verdict=verdict, limit=2, **sources, **fields)


def test_an_allocation_is_what_its_placement_says(log):
    said = {
        "version": 0,
        "claim": Claim(1, 2, 3),
        "score": 0.5,
        "replaces": log.place("web"),
        "waits_for": ("a1",),
        "tracker": Tracker(total=4),
        "preemptions": 2,
        "deployment": log.deploy("web"),
        "canary": True,
    }
    log.now = at(7)
    id = log.place("web", "n2", 1, **said)
    assert_has(log[id], id=id, name="web.main[1]", node="n2", queue="shop", **said)
    assert_has(log[id], position=log.state.position, placed_at=at(7), status="pending")


def test_a_replacement_takes_the_slot_of_its_predecessor(log):
    log.fail(old := log.place("web"), Verdict.RETRY, due=30)
    assert_has(log[old], slot="owed", due_at=at(30), attempt_delay=seconds(30))
    new = log.place("web", replaces=old)
    assert_has(log[old], slot="released", due_at=None, replaced_by=new)


def test_a_released_allocation_is_owed_nothing(log):
    log.fail(id := log.place("web"), Verdict.RETRY, due=30)
    log.tell(id, events.AllocationReleased, reason=Reason.SURPLUS)
    assert_has(log[id], slot="released", due_at=None, reason="task_failed")


@pytest.mark.parametrize("verdict", [Verdict.EXHAUSTED, Verdict.DISABLED])
def test_a_denied_reschedule_keeps_the_place_filled(log, verdict):
    log.fail(id := log.place("web"), verdict)
    assert_has(log[id], slot="denied", due_at=None, attempt_delay=None)


@pytest.mark.parametrize(
    ("kind", "status"),
    [(events.AllocationCompleted, "complete"), (events.AllocationFailed, "failed")],
)
def test_an_ending_keeps_all_that_the_node_reported(log, kind, status):
    log.now = at(1)
    log.disconnect(id := log.place("web"))
    assert_has(log[id], status="unknown", started_at=at(1), lost_at=at(3600))
    log.now, news = at(9), {"reason": "odd", "exit_code": 3, "message": "m", "result_digest": "d"}
    log.tell(id, kind, **news)
    assert_has(log[id], status=status, ended_at=at(9), lost_at=None, **news)


def test_the_first_reason_for_an_ending_stands(log):
    told, exited = log.place("web"), log.place("web", index=1)
    log.stop(told, Slot.OWED)
    log.fail(told)
    log.fail(exited)
    log.stop(exited)
    assert_has(log[told], reason="requested", desired="stop", slot="owed")
    assert_has(log[exited], reason="task_failed", desired="stop", slot="released")


def test_a_stop_may_be_an_eviction(log):
    how = {"reason": Reason.GANG_BROKEN, "slot": Slot.OWED, "desired": DesiredStatus.EVICT}
    log.tell(id := log.place("web"), events.AllocationStopped, **how)
    assert_has(log[id], **how)


@pytest.mark.parametrize(
    ("evicted", "expected"),
    [
        (False, {"desired": "stop", "reason": "node_lost", "attempt_delay": None}),
        (True, {"desired": "evict", "reason": "preempted", "attempt_delay": seconds(5)}),
    ],
)
def test_a_loss_costs_no_attempt_unless_it_was_told_to_go_before(log, evicted, expected):
    log.disconnect(id := log.place("web"))
    log.tell(id, events.RescheduleDecided, verdict=Verdict.RETRY, used=0, limit=1, delay=seconds(5))
    if evicted:
        log.tell(id, events.AllocationPreempted, by_job="urgent")
    log.now = at(9)
    log.tell(id, events.AllocationLost, slot=Slot.DENIED, due_at=at(20))
    assert_has(log[id], status="lost", slot="denied", due_at=at(20), ended_at=at(9), lost_at=None)
    assert_has(log[id], **expected)


def test_one_that_reconnects_and_is_kept_has_its_slot_back(log):
    log.disconnect(id := log.place("web"))
    log.place("web", "n2", replaces=id)
    retry = {"verdict": Verdict.RETRY, "delay": seconds(5), "due_at": at(5)}
    log.tell(id, events.RescheduleDecided, used=0, limit=1, **retry)
    log.tell(id, events.AllocationReconnected, kept=True)
    assert_has(log[id], slot="held", replaced_by=None, due_at=None, attempt_delay=None)


def test_one_that_reconnects_runs_again_and_may_be_evicted_again(log):
    log.disconnect(id := log.place("web"))
    new = log.place("web", "n2", replaces=id)
    position = log.tell(id, events.AllocationReconnected, kept=False)
    assert_has(log[id], status="running", lost_at=None, slot="released", replaced_by=new)
    assert log.state.node("n1").opened_position == position


def test_a_preemption_is_counted_and_costs_no_attempt(log):
    id = log.place("web")
    log.tell(id, events.RescheduleDecided, verdict=Verdict.RETRY, used=0, limit=1, delay=seconds(5))
    log.tell(id, events.AllocationPreempted, by_job="urgent")
    assert_has(log[id], desired="evict", reason="preempted", preempted_by="urgent")
    preemption_verdict(log, id, Verdict.RETRY, count=2, due_at=at(60))
    assert_has(log[id], slot="owed", preemptions=2, due_at=at(60), attempt_delay=None)
    assert log[id].reason == "preempted"


def test_a_denied_preemption_retry_gives_its_own_reason(log):
    log.tell(id := log.place("web"), events.AllocationPreempted, by_job="urgent")
    reason = Reason.PREEMPTION_RETRIES_EXHAUSTED
    preemption_verdict(log, id, Verdict.EXHAUSTED, count=3, reason=reason)
    assert_has(log[id], slot="denied", reason=reason)


@pytest.mark.parametrize(("version", "expected"), [(None, 0), (1, 1)])
def test_a_missed_replacement_is_marked_and_keeps_its_count(log, version, expected):
    id, mark = log.place("web", tracker=Tracker(total=2)), TrackerAnnotation.NO_PLACEMENT
    log.tell(id, events.RescheduleAnnotated, annotation=mark, version=version)
    assert_has(log[id], tracker=Tracker(total=2, annotation=mark), version=expected)


@pytest.mark.parametrize(("watched", "healthy"), [(True, None), (False, True)])
def test_an_update_opens_health_again_only_in_a_deployment(log, watched, healthy):
    log.tell(id := log.place("web"), events.AllocationHealthReported, healthy=True)
    log.submit(WEB)
    deployment = log.deploy("web")
    joins = deployment if watched else None
    log.tell(id, events.AllocationUpdated, version=1, deployment=joins)
    assert_has(log[id], version=1, deployment=joins, healthy=healthy)
    assert log.state.job("web").deployment.progress("main").placed == watched


def test_a_queue_is_charged_while_work_is_wanted_and_a_node_while_it_is_live(log):
    first, second = log.place("web"), log.place("web", index=1)
    assert (log.state.queue_use["shop"].cpu, log.state.use("n1").held.cpu) == (200, 200)
    stopped = log.stop(first)
    assert (log.state.queue_use["shop"].cpu, log.state.use("n1").held.cpu) == (100, 200)
    assert_has(log.state.job("web"), live=2, active=1)
    ended = log.complete(first)
    assert (log.state.eased_position, log.state.node("n1").opened_position) == (stopped, ended)
    assert (log.state.queue_use["shop"].cpu, log.state.use("n1").holders) == (100, (second,))
    assert_has(log.state.job("web"), live=1, active=1)
    log.complete(second)
    assert (len(log.state.queue_use), len(log.state.node_use)) == (0, 0)
    assert [each.id for each in log.state.allocations(node="n1")] == [first, second]


def test_an_update_moves_the_charge_to_the_new_queue_if_there_is_one_to_move(log):
    running, stopped = log.place("web"), log.place("web", index=1)
    log.stop(stopped)
    log.submit(replace(WEB, queue="lab"))
    moved = log.tell(running, events.AllocationUpdated, version=1)
    log.tell(stopped, events.AllocationUpdated, version=1)
    log.tell(running, events.AllocationStarted)
    assert {name: use.cpu for name, use in log.state.queue_use.items()} == {"lab": 100}
    assert (log[running].queue, log.state.eased_position) == ("lab", moved)


def test_retired_allocations_leave_nothing_behind(log):
    before = log.state
    first, second = log.place("web"), log.place("web", index=1)
    log.complete(first)
    log.complete(second)
    log.add(events.Retired(allocations=(first,)))
    assert log.state.allocations("web") == log.state.allocations(node="n1") == [log[second]]
    log.add(events.Retired(allocations=(second,)))
    for table in ("allocations_by_id", "allocations_by_job", "ended_on"):
        assert getattr(log.state, table) == getattr(before, table)
