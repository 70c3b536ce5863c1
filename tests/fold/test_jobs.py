"""What each event makes of a job, its deployment and its evaluations."""

import pytest
from msgspec.structs import replace

from rota import Job, OutcomeStatus, events
from rota.projections import (
    DeploymentReason,
    DeploymentStatus,
    GroupProgress,
    JobVersion,
    Shortfall,
    Trigger,
)
from rota.scheduler import Rollout
from tests.handmade import Log, assert_has, at

WEB, LARGER = Job.single("web"), Job.single("web", cpu=200)
UNPLACED = (Shortfall("main", 1),)
FINISHED = events.JobFinished("web", outcome=OutcomeStatus.FAILED, reason="task_failed")


@pytest.fixture
def log():
    log = Log("n1")
    log.submit(WEB)
    return log


def web(log):
    return log.state.job("web")


def block(log, id, **fields):
    return log.add(
        events.EvaluationBlocked("web", id, unplaced=UNPLACED, seen_position=2, **fields)
    )


def wake(log, id):
    return log.add(events.EvaluationWoken("web", id, trigger=Trigger.REQUESTED))


def test_a_new_job_is_what_its_submission_says():
    log, said = Log("n1"), {"life": 9, "parent": "nightly", "next_launch": at(60)}
    position = log.submit(WEB, **said)
    assert_has(web(log), spec=WEB, version=0, versions=(JobVersion(0, WEB),), **said)
    assert_has(web(log), queued_position=position, changed_position=position)


def test_a_new_version_keeps_its_place_in_the_queue_and_forgets_what_it_is_told_to(log):
    queued = web(log).queued_position
    log.submit(WEB)
    position = log.submit(LARGER, forgets=(0,), next_launch=at(60))
    assert_has(web(log), spec=LARGER, version=2, next_launch=at(60))
    assert_has(web(log), queued_position=queued, changed_position=position)
    assert web(log).versions == (JobVersion(1, WEB), JobVersion(2, LARGER))


@pytest.mark.parametrize("ending", [FINISHED, events.JobStopped("web", version=1)])
def test_a_job_that_was_over_starts_afresh_at_the_back_of_the_queue(log, ending):
    log.add(ending, events.JobRedacted("web"))
    assert web(log).redacted is True
    position = log.submit(WEB)
    assert_has(web(log), stopped=False, redacted=False, outcome=None, finished_at=None)
    assert web(log).queued_position == position


@pytest.mark.parametrize(
    ("running", "changes", "opens"),
    [
        (True, {"priority": 49}, True),
        (True, {"preemptible": True}, True),
        (True, {"priority": 51}, False),
        (True, {}, False),
        (False, {"priority": 49}, False),
    ],
)
def test_a_version_that_is_easier_to_evict_may_make_room(running, changes, opens):
    log, guarded = Log("n1"), replace(WEB, preemptible=False)
    log.run(guarded) if running else log.submit(guarded)
    position = log.submit(replace(guarded, **changes))
    assert log.state.opened_position == (position if opens else 0)


def test_changing_or_releasing_a_hold_may_make_room(log):
    log.submit(Job.single("other"))
    log.add(events.RoomHeld("web"), events.RoomHeld("other"))
    assert_has(log.state, holds=("web", "other"), opened_position=0)
    assert log.submit(LARGER) == log.state.opened_position
    position = log.add(events.RoomReleased("web"))
    assert_has(log.state, holds=("other",), opened_position=position)


def test_system_jobs_are_listed_once_until_they_are_stopped(log):
    for id in ("logs", "metrics", "logs"):
        log.submit(Job.single(id, type="system"))
    assert log.state.system_jobs == ("logs", "metrics")
    log.add(events.JobStopped("logs", version=2))
    assert log.state.system_jobs == ("metrics",)


def test_stopping_is_a_version_that_wants_nothing(log):
    log.submit(LARGER, next_launch=at(60))
    block(log, log.evaluate("web"))
    position = log.add(events.JobStopped("web", version=2))
    assert_has(web(log), stopped=True, version=2, changed_position=position)
    assert_has(web(log), next_launch=None, shortfalls=())
    assert web(log).versions[1:] == (JobVersion(1, LARGER), JobVersion(2, LARGER))


@pytest.mark.parametrize("wait_until", [None, at(60)])
def test_an_outcome_stands_until_the_job_is_evaluated_again(log, wait_until):
    log.now = at(5)
    position = log.add(FINISHED)
    assert_has(web(log), outcome="failed", finished_at=at(5), finished_position=position)
    log.evaluate("web", wait_until=wait_until)
    assert_has(web(log), outcome=None, finished_at=None)


def test_a_retired_job_takes_its_allocations_along_and_can_still_be_redacted(log):
    log.complete(log.place("web"))
    other = log.run(Job.single("api"))
    log.add(events.JobRetired("web"), events.JobRedacted("web"))
    assert (list(log.state.jobs), list(log.state.allocations_by_id)) == (["api"], [other])


def test_a_skipped_launch_keeps_the_last_child(log):
    log.add(events.LaunchDecided("web", scheduled_for=at(0), child="web/1", next_launch=at(60)))
    log.add(events.LaunchDecided("web", scheduled_for=at(60), next_launch=at(120)))
    assert_has(web(log), last_child="web/1", next_launch=at(120))


def test_a_deployment_counts_each_group_on_its_own(log):
    id = log.deploy("web", Rollout("main", 3, canaries=1), Rollout("side", 2))
    log.add(events.DeploymentDeadlineSet("web", id, group="main", deadline=at(10)))
    assert web(log).deployment.progress("main").deadline == at(10)
    for index, (healthy, deadline) in enumerate([(True, None), (True, at(20)), (False, None)]):
        placed = log.place("web", index=index, deployment=id)
        news = {"healthy": healthy, "progress_deadline": deadline}
        log.tell(placed, events.AllocationHealthReported, **news)
        assert log[placed].healthy is healthy
    counts = {"placed": 3, "healthy": 2, "unhealthy": 1, "deadline": at(20)}
    assert web(log).deployment.groups == (
        GroupProgress(group="main", desired=3, canaries=1, **counts),
        GroupProgress(group="side", desired=2),
    )


def test_late_health_does_not_count_for_the_next_deployment(log):
    placed = log.place("web", deployment=log.deploy("web"))
    log.submit(LARGER)
    log.deploy("web")
    log.tell(placed, events.AllocationHealthReported, healthy=True)
    assert_has(web(log).deployment, version=1, groups=(GroupProgress(group="main", desired=1),))


def test_promotion_covers_only_the_groups_and_canaries_that_it_names(log):
    id = log.deploy("web", Rollout("main", 2, 2), Rollout("side", 1, 1))
    named, other = (log.place("web", index=index, canary=True) for index in (0, 1))
    log.add(events.DeploymentPromoted("web", id, groups=("main",), canaries=(named,)))
    assert (log[named].canary, log[other].canary) == (False, True)
    assert [each.promoted for each in web(log).deployment.groups] == [True, False]


@pytest.mark.parametrize("status", ["successful", "failed", "cancelled"])
def test_only_success_makes_a_version_stable(log, status):
    log.submit(LARGER)
    ending = {"status": DeploymentStatus(status), "reason": DeploymentReason.HEALTHY}
    log.add(events.DeploymentEnded("web", log.deploy("web"), **ending))
    assert_has(web(log).deployment, **ending)
    assert [each.stable for each in web(log).versions] == [False, status == "successful"]


@pytest.mark.parametrize("has_another", [False, True])
def test_only_the_latest_deployment_can_be_promoted(log, has_another):
    if has_another:
        log.deploy("web")
    with pytest.raises(ValueError, match="d1 is not the latest deployment of 'web'"):
        log.add(events.DeploymentPromoted("web", "d1", groups=(), canaries=()))


def test_an_evaluation_knows_when_it_was_last_asked_for(log):
    log.now = at(5)
    id, created = log.evaluate("web"), log.state.position
    assert_has(web(log), evaluation=id, follow_ups=())
    assert_has(log.state.evaluations[id], id=id, job="web", trigger="requested", created_at=at(5))
    assert_has(log.state.evaluations[id], requested_position=created, changed_position=created)
    merged = log.add(events.EvaluationMerged("web", id, trigger=Trigger.NODE_UPDATE))
    assert_has(log.state.evaluations[id], requested_position=merged, changed_position=merged)


def test_a_follow_up_waits_beside_the_job_until_it_is_woken(log):
    first, second = (log.evaluate("web", wait_until=at(n)) for n in (10, 20))
    assert_has(web(log), evaluation=None, follow_ups=(first, second))
    assert log.state.evaluations[first].wait_until == at(10)
    position = wake(log, first)
    assert_has(web(log), evaluation=first, follow_ups=(second,))
    assert_has(log.state.evaluations[first], wait_until=None, requested_position=position)


def test_blocking_forgets_failed_attempts_but_not_since_when_it_has_waited(log):
    id = log.evaluate("web")
    log.add(events.SchedulerFailed("web", id, scheduler="s", error="e", attempts=1))
    assert log.state.evaluations[id].attempts == 1
    log.add(events.PlanRejected("web", id, refusals=(), attempts=2, avoid=("n1",)))
    assert_has(log.state.evaluations[id], attempts=2, avoid=("n1",))
    log.now = at(5)
    block(log, id)
    wake(log, id)
    assert log.state.evaluations[id].is_ready
    log.now = at(9)
    block(log, id, wait_until=at(60))
    blocked = log.state.evaluations[id]
    assert_has(blocked, status="blocked", attempts=0, avoid=(), blocked_since=at(5))
    assert_has(blocked, unplaced=UNPLACED, seen_position=2, wait_until=at(60))
    assert web(log).shortfalls == UNPLACED


@pytest.mark.parametrize(
    ("kind", "status", "shortfalls"),
    [
        (events.EvaluationCompleted, "complete", ()),
        (events.EvaluationFailed, "failed", UNPLACED),
        (events.EvaluationCanceled, "canceled", UNPLACED),
    ],
)
def test_an_evaluation_that_ends_leaves_its_job_and_changes_no_more(log, kind, status, shortfalls):
    id, later = log.evaluate("web"), log.evaluate("web", wait_until=at(60))
    block(log, id)
    wake(log, id)
    log.now = at(5)
    log.add(kind("web", id), events.PlanRejected("web", id, refusals=(), attempts=3))
    assert_has(log.state.evaluations[id], status=status, ended_at=at(5), unplaced=(), attempts=0)
    assert_has(web(log), evaluation=None, follow_ups=(later,), shortfalls=shortfalls)
    with pytest.raises(ValueError, match=f"{id} cannot go from {status} to pending"):
        wake(log, id)


def test_cancelling_a_follow_up_leaves_the_current_evaluation(log):
    id, later = log.evaluate("web"), log.evaluate("web", wait_until=at(60))
    log.add(events.EvaluationCanceled("web", later))
    assert_has(web(log), evaluation=id, follow_ups=())
    assert log.state.evaluations[later].wait_until is None
