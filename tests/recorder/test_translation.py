"""Whole objects in, named facts out."""

import json
from datetime import timedelta

import pytest

from rota import ConflictError, Engine, InvalidInputError, NotFoundError
from rota.projections.reading import snapshots
from tests.recorder.fake_nomad import NO_CPU, SECOND, recorded, stamp


async def events(history, *types, **filters):
    return [each.event async for each in history.records(types=types or None, **filters)]


async def names(history, **filters):
    return [type(each).__name__ for each in await events(history, **filters)]


async def test_a_failure_and_its_replacement_are_named(nomad, replay):
    node, job = nomad.node("n1"), nomad.job("web")
    old = nomad.fail(nomad.run(job, node))
    nomad.delay(job, old)
    new = nomad.reschedule(job, old, node)
    history = await replay()
    assert await names(history, allocation=old["ID"]) == [
        *("AllocationPlaced", "AllocationStarted", "TaskEventsReported", "AllocationFailed"),
        *("RescheduleDecided", "AllocationStopped", "AllocationPlaced"),
    ]
    first, second = await history.runs("web")
    assert (first.exit_code, first.message, first.verdict) == (137, "Exit Code: 137", "retry")
    assert (second.allocation, second.replaces, second.reschedules) == (new["ID"], old["ID"], 1)
    assert second.placed_at.isoformat() == stamp(new["CreateTime"])
    assert recorded(await history.state_at()) == nomad.listed()


async def test_a_preemption_names_the_job_that_gained(nomad, replay):
    node = nomad.node("n1")
    victim = nomad.run(nomad.job("low"), node)
    winner = nomad.allocation(nomad.job("high"), node)
    victim.update(DesiredStatus="evict", PreemptedByAllocation=winner["ID"])
    nomad.write(winner, victim)
    (preempted,) = await events(await replay(), "AllocationPreempted")
    assert (preempted.allocation, preempted.by_job) == (victim["ID"], "high")


@pytest.mark.parametrize(
    ("words", "is_draining", "reason"),
    [
        ("alloc is being migrated", True, "drained"),
        ("alloc is being migrated", False, "migrated"),
        ("alloc not needed due to job update", False, "not_needed"),
        ("for reasons of the year 2030", True, "unstated"),
        ("", False, "unstated"),
    ],
)
async def test_a_stop_has_only_the_cause_that_nomad_gave(nomad, replay, words, is_draining, reason):
    node = nomad.node("n1")
    allocation = nomad.run(nomad.job("web"), node)
    if is_draining:
        nomad.change(node, DrainStrategy={}, SchedulingEligibility="ineligible")
    nomad.change(allocation, DesiredStatus="stop", DesiredDescription=words)
    history = await replay()
    (stop,) = [each async for each in history.records(types=["AllocationStopped"])]
    assert (stop.event.reason, stop.causes) == (reason, ())
    assert len(await events(history, "NodeDrainStarted")) == is_draining


async def test_a_node_that_goes_down_has_a_cause_only_if_nomad_gives_one(nomad, replay):
    node = nomad.node("n1")
    missed = {"Message": "Node heartbeat missed", "CreateIndex": nomad.index + 2}
    nomad.change(node, Status="down", Events=[missed])
    nomad.change(node, Status="ready")
    changes = await events(await replay(), "NodeStatusChanged")
    assert [each.cause for each in changes] == ["heartbeat_missed", "unstated"]


async def test_beside_canaries_a_replacement_has_its_deployments_version(nomad, replay):
    node, job = nomad.node("n1"), nomad.job("web")
    first = nomad.deployment(job)
    newer = nomad.job("web", cpu=600)
    second = nomad.deployment(newer, DesiredCanaries=1)
    canary = nomad.run(newer, node, DeploymentID=second["ID"], DeploymentStatus={"Canary": True})
    nomad.run(job, node, DeploymentID=first["ID"])
    second["TaskGroups"]["app"] |= {"Promoted": True, "PlacedCanaries": [canary["ID"]]}
    canary["DeploymentStatus"] = {"Canary": False}
    nomad.write(second, canary, type="DeploymentPromotion")
    history = await replay()
    assert [run.version for run in await history.runs("web")] == [1, 0]
    assert await events(history, "AllocationRevised") == []
    assert not (await history.state_at()).allocation(canary["ID"]).canary


async def test_an_update_in_place_shows_in_the_evaluation(nomad, replay):
    allocation = nomad.run(nomad.job("web"), nomad.node("n1"))
    nomad.change(allocation, EvalID=nomad.evaluation(nomad.job("web", count=2))["ID"])
    (updated,) = await events(await replay(), "AllocationUpdated")
    assert updated.version == 1


async def test_a_plan_that_writes_to_a_failure_hands_it_the_jobs_version(nomad, replay):
    failed = nomad.fail(nomad.run(nomad.job("web"), nomad.node("n1")))
    newer = nomad.job("web", count=2)
    nomad.report(failed, "failed")
    assert (await (await replay()).runs("web"))[0].version == 0
    nomad.delay(newer, failed)
    assert (await (await replay()).runs("web"))[0].version == 1


async def test_within_a_frame_an_allocation_may_come_before_its_job_and_node(nomad, replay):
    node, job = nomad.node("n1"), nomad.job("web")
    nomad.frames.clear()
    nomad.write(nomad.allocation(job, node), job, node)
    history = await replay()
    assert len(await events(history, "JobSubmitted", "NodeRegistered")) == 2
    assert recorded(await history.state_at()) == nomad.listed()


async def test_a_stream_that_begins_midway_gets_stand_ins_until_it_tells_more(nomad, replay):
    node, job = nomad.node("n1"), nomad.job("web")
    allocation = nomad.run(job, node)
    nomad.frames.clear()
    nomad.fail(allocation)
    assert "never seen" in (await (await replay()).why("web")).summary
    nomad.write(job, node)
    state = await (await replay()).state_at()
    assert recorded(state) == nomad.listed()
    assert (state.job("web").spec.groups[0].count, state.node("n1").spec.cpu) == (1, 4000)


async def test_names(nomad, replay):
    first, second = nomad.node("n1"), nomad.node("n1")
    allocation = nomad.run(nomad.job("web", Namespace="team"), second)
    nomad.job("web")
    history = await replay()
    state, clashing = await history.state_at(), f"n1-{second['ID'][:8]}"
    assert (set(state.jobs), set(state.nodes)) == ({"web", "team/web"}, {"n1", clashing})
    assert (state.allocation(allocation["ID"]).node, state.job("team/web").spec.queue) == (
        clashing,
        "team",
    )
    assert (await history.why(first["ID"][:8])).name == "n1"
    for name in (allocation["ID"][:8], allocation["ID"][:13], "team/web.app[0]"):
        assert (await history.why(name)).name == allocation["ID"]


async def test_a_purge_ends_live_work_and_the_id_can_be_used_again(nomad, replay):
    node = nomad.node("n1")
    nomad.run(job := nomad.job("web"), node)
    nomad.purge(job)
    nomad.evaluation(job, "job-deregister")
    purged = nomad.index
    nomad.run(nomad.job("web"), node)
    history = await replay()
    then = await history.state_at(f"index:{purged}")
    assert (list(then.jobs), then.use("n1").holders) == ([], ())
    first, second = await history.runs("web")
    assert (first.reason, second.status) == ("deleted", "running")
    assert first.life != second.life


@pytest.mark.parametrize(("first", "then"), [("lost", "complete"), ("lost", "running")])
async def test_the_state_follows_nomad_where_rota_has_no_such_step(nomad, replay, first, then):
    allocation = nomad.run(nomad.job("web"), nomad.node("n1"))
    nomad.report(nomad.report(allocation, first, DesiredStatus="stop"), then)
    state = await (await replay()).state_at()
    assert recorded(state) == nomad.listed()
    assert len(state.use("n1").holders) == (then == "running")


async def test_an_evaluation_can_be_cancelled_after_it_is_complete(nomad, replay):
    """Nomad does so when a node reconnects."""
    evaluation = nomad.evaluation(nomad.job("web"))
    for status in ("complete", "complete", "canceled"):
        nomad.change(evaluation, Status=status)
    endings = await events(await replay(), "EvaluationConcluded")
    assert [each.status for each in endings] == ["complete", "canceled"]


async def test_a_job_stays_blocked_when_the_evaluation_that_failed_ends(nomad, replay):
    job = nomad.job("web", count=2, Status="pending")
    first = nomad.evaluation(job)
    failures = {"FailedTGAllocs": {"app": NO_CPU | {"CoalescedFailures": 1}}}
    blocked = nomad.evaluation(job, "queued-allocs", "blocked", **failures)
    nomad.change(first, Status="complete", BlockedEval=blocked["ID"], **failures)
    known = (await (await replay()).state_at()).job("web")
    assert (known.evaluation, known.unplaced) == (blocked["ID"], {"app": 2})
    nomad.change(blocked, Status="complete", FailedTGAllocs=None)
    known = (await (await replay()).state_at()).job("web")
    assert (known.evaluation, known.unplaced) == (None, {"app": 0})


@pytest.mark.parametrize(("status", "outcome"), [("complete", "succeeded"), ("failed", "failed")])
async def test_a_dead_batch_job_has_an_outcome(nomad, replay, status, outcome):
    job = nomad.job("etl", type="batch", group={"ReschedulePolicy": {"Attempts": 0}})
    nomad.report(nomad.run(job, nomad.node("n1")), status)
    nomad.change(job, Status="dead")
    assert (await (await replay()).state_at()).job("etl").outcome == outcome


@pytest.mark.parametrize(("status", "outcome"), [("complete", "succeeded"), ("failed", "failed")])
async def test_a_job_that_is_dead_between_attempts_has_not_failed(nomad, replay, status, outcome):
    node, job = nomad.node("n1"), nomad.job("etl", type="batch")
    old = nomad.fail(nomad.run(job, node))
    nomad.change(job, Status="dead")
    nomad.change(job, Status="running")
    nomad.report(nomad.reschedule(job, old, node), status)
    nomad.change(job, Status="dead")
    assert [each.outcome for each in await events(await replay(), "JobFinished")] == [outcome]


async def test_tasks_that_never_run_together_share_their_room(nomad, replay):
    allocation = nomad.allocation(nomad.job("web"), nomad.node("n1"))
    given = allocation["AllocatedResources"]
    given["Tasks"] |= {n: {"Cpu": {"CpuShares": cpu}} for n, cpu in (("init", 550), ("side", 100))}
    hook = {"Hook": "prestart"}
    given["TaskLifecycles"] = {"main": None, "init": hook, "side": hook | {"Sidecar": True}}
    nomad.write(allocation)
    assert (await (await replay()).state_at()).use("n1").held.cpu == 600


async def test_an_index_is_a_point_in_the_log(nomad, replay):
    nomad.node("n1")
    nomad.job("web")
    shared = nomad.index
    nomad.index -= 2  # two frames can share one
    nomad.job("api")
    nomad.job("db")
    history = await replay()
    for index, jobs in ((shared - 1, 0), (shared, 2), (shared + 1, 2), (shared + 1000, 3)):
        assert len((await history.state_at(f"index:{index}")).jobs) == jobs
    with pytest.raises(NotFoundError, match="before the recording"):
        await history.state_at("index:3")
    async with Engine(":memory:") as engine:
        with pytest.raises(InvalidInputError, match="recording of Nomad"):
            await engine.history.state_at("index:3")


async def test_time_never_runs_back_and_a_deletion_comes_after_the_last_change(nomad, replay):
    job = nomad.job("web")
    nomad.now -= 60 * SECOND
    nomad.node("n1")
    nomad.purge(job)
    history = await replay()
    assert (await history.verify()).ok
    last = (await history.state_at()).time
    assert "web" in (await history.state_at(last - timedelta.resolution)).jobs


def _unknown_topic(nomad, job, node):
    nomad.frames[-1]["Events"] += [{"Topic": "Quantum", "Payload": 7}, "no event", {"Topic": 3}]


ODDITIES = {
    "topic": _unknown_topic,
    "event type": lambda nomad, job, node: nomad.change(node, "NodeTeleported"),
    "job field": lambda nomad, job, node: nomad.job("odd", task={"Warp": {"Factor": 9}}),
    "job type": lambda nomad, job, node: nomad.run(nomad.job("odd", type="quantum"), node, 1),
    "job shape": lambda nomad, job, node: nomad.job("odd", TaskGroups=[3, {"Count": "many"}]),
    "trigger": lambda nomad, job, node: nomad.evaluation(job, "sunrise"),
    "failures": lambda nomad, job, node: nomad.evaluation(job, status="blocked", FailedTGAllocs=1),
    "metrics": lambda nomad, job, node: nomad.run(job, node, 1, Metrics="none", TaskStates=[]),
    "name": lambda nomad, job, node: nomad.run(job, node, Name="\0\x1b[2J"),
}


@pytest.mark.parametrize("oddity", ODDITIES)
async def test_what_is_not_understood_costs_nothing_else(nomad, replay, oddity):
    node, job = nomad.node("n1"), nomad.job("web")
    ODDITIES[oddity](nomad, job, node)
    nomad.run(job, node)
    history = await replay()
    assert recorded(await history.state_at()) == nomad.listed()
    for id in (await history.state_at()).jobs:
        assert (await history.why(id)).summary
    assert (await history.verify()).ok


async def test_an_object_that_cannot_be_read_is_noted_and_the_rest_of_its_frame_kept(nomad, replay):
    node, job = nomad.node("n1"), nomad.job("web")
    odd, good = nomad.allocation(job, node, ClientStatus=4), nomad.allocation(job, node, 1)
    nomad.write(odd, good)
    nomad.report(good, "hibernating")
    history = await replay()
    assert [each.id for each in (await history.state_at()).allocations()] == [good["ID"]]
    noted = {each.key for each in await events(history, "NotUnderstood")}
    assert noted == {f"allocation:{odd['ID']}", f"allocation:{good['ID']}"}


async def test_an_unknown_field_leaves_the_rest_of_the_spec(nomad, replay):
    nomad.job("web", cpu=700, task={"Warp": 9})
    history = await replay()
    assert (await history.state_at()).job("web").spec.groups[0].tasks[0].cpu == 700
    assert "Warp" in (await history.why("web")).findings[-1].sentence


def secretive(nomad, secret, **fields):
    task = {
        "Env": {"KEY": f"{secret}-env"},
        "Meta": {"key": f"{secret}-task-meta"},
        "Config": {"args": [f"{secret}-config"]},
        "Templates": [{"EmbeddedTmpl": f"{secret}-template", "DestPath": "local/a"}],
        "Artifacts": [{"GetterSource": f"https://u:{secret}@example.com/a"}],
        "Services": [{"Name": "s", "Checks": [{"Header": {"Authorization": [secret]}}]}],
    }
    more = {"Meta": {"key": f"{secret}-meta"}, "Payload": secret, "NomadTokenID": secret, **fields}
    return nomad.job("web", task=task, group={"Meta": {"key": secret}}, **more)


async def everything_in(store):
    entries = [entry.payload for entry in await store.read()]
    return b"".join(entries + [each.content async for each in store.attachments()])


@pytest.mark.parametrize("fields", [{}, {"Type": "quantum"}, {"Priority": "hunter2"}])
async def test_secrets_leave_only_digests(nomad, replay, fields):
    job = secretive(nomad, "hunter2", **fields)
    nomad.fail(nomad.run(job, nomad.node("n1")), 'GET "https://u:hunter2@example.com/a" failed')
    secretive(nomad, "hunter2", **fields)
    secretive(nomad, "hunter3", **fields)
    history = await replay()
    assert b"hunter" not in await everything_in(replay.store)
    first, same, other = [each.spec for each in await events(history, "JobSubmitted")]
    assert same != other
    assert first == same or fields


async def test_secrets_are_kept_beside_the_log_on_request(nomad, replay):
    secretive(nomad, "hunter2")
    history = await replay(keep_secrets=True)
    spec = await history.unseal((await history.state_at()).job("web").spec)
    assert (spec.meta, spec.groups[0].tasks[0].env) == (
        {"key": "hunter2-meta"},
        {"KEY": "hunter2-env"},
    )
    assert "hunter2" not in json.dumps([e.payload.decode() for e in await replay.store.read()])


async def test_a_snapshot_holds_all_that_the_recorder_goes_on_from(nomad, replay, monkeypatch):
    monkeypatch.setattr(snapshots, "SNAPSHOT_EVERY", 1)
    node, job = nomad.node("n1"), nomad.job("web")
    old = nomad.fail(nomad.run(job, node))
    await replay()
    nomad.reschedule(job, old, node)
    history = await replay()
    assert (await history.verify()).snapshots_checked == 2
    assert len(await events(history, "TaskEventsReported")) == 1
    assert recorded(await history.state_at()) == nomad.listed()


async def test_rota_schedules_nothing_on_a_recording(nomad, replay):
    nomad.job("web", Status="pending")
    nomad.node("n1")
    history = await replay()
    with pytest.raises(ConflictError, match="records"):
        await history.whatif()
    with pytest.raises(InvalidInputError, match="never names them"):
        await history.why("web", not_on="n1")
    with pytest.raises(ConflictError, match="records"):
        async with history.fork():
            pass
    with pytest.raises(ConflictError, match="records"):
        async with Engine(replay.store):
            pass
