"""Updates in place, and the deployments that watch them."""

import pytest
from msgspec.structs import replace

from rota import Config, Constraint, Gang, HealthCheck, Job, Port, Queue, Update, events
from rota.projections import Misfit, Refusal
from rota.projections.events import Verdict
from rota.scheduler import Rollout
from tests.applier.planning import on, propose
from tests.handmade import Log, assert_has, at, regrouped, with_side_group

WEB = Job.single("web", count=2)
ROLLED = regrouped(WEB, update=Update())


@pytest.fixture
def log():
    return Log("n1", config=Config(queues={"small": Queue(max_cpu=100)}))


def with_task(**changes):
    return regrouped(WEB, tasks=[replace(WEB.groups[0].tasks[0], **changes)])


def test_a_harmless_change_is_taken_in_place(log):
    id = log.run(WEB)
    log.submit(replace(WEB, priority=60))
    answer = propose(log, "web", updates=[id, id])
    assert_has(log[id], version=1, deployment=None, desired="run")
    assert answer.refusals == [Refusal(id, Misfit("not_in_place"))]
    assert_has(answer.one(events.PlanApplied), placed=0, stopped=0, updated=1)


@pytest.mark.parametrize(
    "spec",
    [
        with_task(cpu=101),
        with_task(cores=1),
        with_task(memory_mb=301),
        with_task(memory_max_mb=600),
        with_task(driver="other"),
        with_task(meta={"k": "v"}),
        with_task(sealed={"env": "digest"}),
        regrouped(WEB, disk_mb=301),
        regrouped(WEB, sticky=True),
        regrouped(WEB, ports=[Port("http")]),
        regrouped(WEB, name="other"),
        replace(WEB, constraints=[Constraint("${node.class}", "=", "large")]),
    ],
)
def test_a_change_to_what_it_was_started_with_or_where_is_not_taken_in_place(log, spec):
    id = log.run(WEB)
    log.submit(spec)
    assert propose(log, "web", updates=[id]).checks == ["not_in_place"]


def test_only_the_jobs_own_running_work_is_updated(log):
    other = log.run(Job.single("other"))
    log.stop(stopped := log.run(WEB))
    log.submit(WEB)
    answer = propose(log, "web", updates=[other, stopped])
    assert answer.checks == ["unknown_allocation", "not_in_place"]


def test_a_move_to_another_queue_keeps_to_its_limit(log):
    ids = [log.run(WEB), log.place("web", index=1)]
    log.submit(replace(WEB, queue="small"))
    assert propose(log, "web", updates=ids).misfits == [Misfit("queue_limit", "cpu")]
    assert [log[id].queue for id in ids] == ["small", "default"]


def test_an_update_within_a_full_queue_is_not_charged_again(log):
    id = log.run(job := replace(WEB, queue="small"))
    log.submit(job)
    assert propose(log, "web", updates=[id]).checks == []


@pytest.mark.parametrize(
    ("check", "running", "watched", "healthy"),
    [
        (HealthCheck.RUNNING, True, True, True),
        (HealthCheck.RUNNING, False, True, None),
        (HealthCheck.RUNNING, True, False, None),
        (HealthCheck.CHECKS, True, True, None),
    ],
)
def test_an_update_is_healthy_at_once_if_running_is_enough(log, check, running, watched, healthy):
    id = log.run(job := regrouped(WEB, update=Update(health_check=check)))
    if running:
        log.tell(id, events.AllocationStarted)
    log.submit(job)
    deployment = log.deploy("web") if watched else None
    propose(log, "web", updates=[id])
    assert_has(log[id], deployment=deployment, healthy=healthy)


def test_a_version_gets_one_deployment_whose_clock_starts_with_its_first_placement(log):
    log.submit(ROLLED)
    propose(log, "web", rollouts=[Rollout("main", 1)])
    deployment = log.state.job("web").deployment
    assert_has(deployment, id=f"d{log.state.position - 2}", version=0)
    assert deployment.progress("main").deadline is None
    for index, second in enumerate((5, 9)):
        log.now = at(second)
        propose(log, "web", on(index=index))
        assert log.state.job("web").deployment.progress("main").deadline == at(605)
    again = propose(log, "web", rollouts=[Rollout("main", 1)])
    assert again.refusals == [Refusal("web", Misfit("job_version", "it has a deployment already"))]


@pytest.mark.parametrize(
    "rollout", [Rollout("side", 1), Rollout("main", 0), Rollout("main", 1, -1)]
)
def test_a_senseless_rollout_is_refused(log, rollout):
    log.submit(ROLLED)
    answer = propose(log, "web", rollouts=[rollout])
    assert answer.misfits == [Misfit("unknown_group", rollout.group)]


def with_one_healthy(log, spec, rollout):
    log.submit(spec)
    id = log.place(spec.id, deployment=log.deploy(spec.id, rollout))
    log.tell(id, events.AllocationHealthReported, healthy=True)
    return id


@pytest.mark.parametrize(
    ("type", "rollout", "parts", "status"),
    [
        ("service", Rollout("main", 1), {}, "successful"),
        ("service", Rollout("main", 1), {"deployment_done": False}, "running"),
        ("service", Rollout("main", 1), {"updates": ["a999"]}, "running"),
        ("service", Rollout("main", 2), {}, "running"),
        ("service", Rollout("main", 1, canaries=1), {}, "running"),
        ("system", Rollout("main", 2), {}, "successful"),
        ("system", Rollout("main", 1, canaries=1), {}, "running"),
    ],
)
def test_a_deployment_succeeds_only_if_the_plan_and_the_counts_agree(
    log, type, rollout, parts, status
):
    with_one_healthy(log, replace(ROLLED, type=type), rollout)
    answer = propose(log, "web", **{"deployment_done": True, **parts})
    reason = "healthy" if status == "successful" else None
    assert_has(log.state.job("web").deployment, status=status, reason=reason)
    assert "EvaluationMerged" not in answer.kinds


def test_a_reschedule_that_the_deployment_held_is_planned_when_it_succeeds(log):
    log.fail(with_one_healthy(log, ROLLED, Rollout("main", 1)), Verdict.RETRY)
    answer = propose(log, "web", deployment_done=True)
    assert answer.one(events.EvaluationMerged).trigger == "deployment-watcher"
    assert "EvaluationCompleted" not in answer.kinds


@pytest.mark.parametrize(
    ("watched_group", "starts", "again"),
    [("side", False, True), ("side", True, False), ("main", False, False)],
)
def test_work_that_will_get_no_verdict_moves_the_deployment_on(log, watched_group, starts, again):
    log.submit(with_side_group(ROLLED))
    rollouts = [Rollout(watched_group, 2)]
    if not starts:
        log.deploy("web", *rollouts)
    answer = propose(log, "web", on(), rollouts=rollouts if starts else ())
    triggers = [each.trigger for each in answer.all(events.EvaluationMerged)]
    assert triggers == ["deployment-watcher"] * again


def test_an_updated_gang_stops_all_its_old_members_first_and_starts_new_lines(log):
    log.submit(replace(WEB, gang=Gang()))
    old = [log.place("web", index=index, preemptions=2) for index in range(2)]
    log.submit(replace(with_task(cpu=200), gang=Gang()))
    answer = propose(log, "web", on(), on(index=1))
    stops = [(each.allocation, each.reason) for each in answer.all(events.AllocationStopped)]
    assert stops == [(id, "updated") for id in old]
    assert answer.kinds.index("AllocationStopped") + 2 == answer.kinds.index("AllocationPlaced")
    assert [(each.replaces, each.preemptions) for each in answer.placed] == [(id, 0) for id in old]
