from datetime import timedelta

import pytest

from rota import Config, ConflictError, Job, Node, Reschedule, Update, events
from rota.projections import Slot
from rota.scheduler import Placement, Stop
from tests.support import Scripted, batch, seconds

SMALL = Node("n1", cpu=1000)
ONCE = Reschedule(attempts=1, delay=seconds(5))
EVERY_5S = Reschedule(delay=seconds(5), delay_function="constant")


async def fail_and_lose_the_room(cluster, job, delay):
    failed = await cluster.report(job, "failed")
    await cluster.submit(batch(f"squatter-{failed.id}", cpu=900))
    await cluster.advance(delay)
    return cluster.state.allocation(failed.id)


@pytest.mark.parametrize("interruption", ["none", "restart", "snapshot", "retirement"])
async def test_a_blocked_replacement_keeps_its_history(cluster, interruption, monkeypatch):
    if interruption == "snapshot":
        monkeypatch.setattr("rota.projections.reading.snapshots.SNAPSHOT_EVERY", 1)
    await cluster.start(SMALL)
    await cluster.submit(batch("etl", cpu=800, reschedule=ONCE))
    failed = await fail_and_lose_the_room(cluster, "etl", 6)
    assert (failed.desired, failed.status) == ("run", "failed")
    assert failed.tracker.annotation == "no placement"
    assert [e.allocation for e in await cluster.events(events.RescheduleAnnotated)] == [failed.id]

    if interruption == "retirement":
        await cluster.clock.advance(timedelta(hours=3))
        assert await cluster.events(events.Retired)
    if interruption != "none":
        await cluster.restart()
    assert bool(await cluster.store.snapshot_positions()) == (interruption == "snapshot")

    await cluster.report(f"squatter-{failed.id}", "complete")
    second = cluster.newest("etl")
    assert (second.replaces, second.tracker.total, second.tracker.annotation) == (
        failed.id,
        1,
        "ok",
    )
    await cluster.report("etl", "failed")
    await cluster.advance(600)
    assert len(await cluster.events(events.AllocationPlaced)) == 3  # with the squatter's
    assert (await cluster.engine.wait("etl")).status == "failed"


async def test_backoff_goes_on_across_a_block(cluster):
    await cluster.start(SMALL)
    await cluster.submit(Job.single("web", cpu=800, reschedule=Reschedule(delay=seconds(15))))
    failed = await fail_and_lose_the_room(cluster, "web", 100)
    await cluster.report(f"squatter-{failed.id}", "complete")
    await cluster.report("web", "failed")
    await cluster.advance(28)
    assert not cluster.active("web")
    await cluster.advance(2)
    assert [a.delay for a in cluster.active("web")[0].tracker.attempts] == [
        seconds(15),
        seconds(30),
    ]


async def test_total_outlasts_trimming_and_retirement(cluster):
    await cluster.start("n1", config=Config(retire_after=seconds(1)))
    await cluster.submit(Job.single("web", reschedule=EVERY_5S))
    for _ in range(9):
        await cluster.report("web", "failed")
        await cluster.advance(10)
    (only,) = cluster.state.allocations("web")
    assert (len(only.tracker.attempts), only.tracker.total) == (6, 9)


async def test_a_plan_that_stops_the_failure_and_places_nothing_loses_no_history(cluster):
    scheduler = Scripted()
    await cluster.start("n1", schedulers=scheduler)
    await cluster.submit(batch("etl", reschedule=ONCE))
    failed = await cluster.report("etl", "failed")
    scheduler.script.append(lambda _: {"stops": [Stop(failed.id)]})
    await cluster.advance(6)
    stopped = cluster.state.allocation(failed.id)
    assert (stopped.desired, stopped.tracker.annotation) == ("stop", "no placement")

    await cluster.engine.register_node(Node("n2"))
    await cluster.engine.settle()
    assert (cluster.newest("etl").replaces, cluster.newest("etl").tracker.total) == (failed.id, 1)


async def test_a_refused_replacement_is_annotated_and_keeps_its_history(cluster):
    scheduler = Scripted()
    await cluster.start("n1", schedulers=scheduler)
    await cluster.submit(batch("etl", reschedule=ONCE))
    failed = await cluster.report("etl", "failed")
    nowhere = {"placements": [Placement(group="main", index=0, node="nowhere")]}
    scheduler.script += [lambda _: nowhere] * 7
    await cluster.advance(6)
    assert cluster.state.allocation(failed.id).tracker.annotation == "no placement"
    assert len(await cluster.events(events.EvaluationFailed)) == 1
    await cluster.advance(60)
    assert (cluster.newest("etl").replaces, cluster.newest("etl").tracker.total) == (failed.id, 1)


@pytest.mark.parametrize("how", ["lost", "stopped", "drained"])
async def test_a_move_hands_the_tracker_on_unchanged(cluster, how):
    engine = await cluster.start("n1", "n2")
    await cluster.submit(Job.single("web", reschedule=EVERY_5S))
    await cluster.report("web", "failed")
    await cluster.advance(5)
    moved = await cluster.report("web", "running")
    await {
        "lost": lambda: engine.mark_down(moved.node),
        "stopped": lambda: engine.stop_allocation(moved.id),
        "drained": lambda: engine.drain(moved.node),
    }[how]()
    await engine.settle()
    assert (cluster.newest("web").replaces, cluster.newest("web").tracker) == (
        moved.id,
        moved.tracker,
    )


async def test_a_destructive_update_starts_afresh(cluster):
    await cluster.start("n1")
    await cluster.submit(Job.single("web", reschedule=EVERY_5S))
    await cluster.report("web", "failed")
    await cluster.advance(5)
    await cluster.submit(Job.single("web", reschedule=EVERY_5S, env={"A": "1"}))
    assert (cluster.newest("web").version, cluster.newest("web").tracker.total) == (1, 0)


async def test_failures_of_one_incident_share_a_follow_up(cluster):
    await cluster.start("n1")
    await cluster.submit(Job.single("web", count=3))
    for pause in (0.5, 3, 0):
        await cluster.report("web", "failed")
        await cluster.advance(pause)
    first, second, third = (each.due_at for each in cluster.state.allocations("web"))
    assert (first, third - first) == (second, seconds(3.5))
    assert len(cluster.state.job("web").follow_ups) == 2


async def test_completions_survive_retirement(cluster):
    await cluster.start(SMALL, config=Config(retire_after=seconds(60)))
    await cluster.submit(batch("etl", count=2, cpu=800))
    await cluster.engine.set_eligible("n1", False)
    done = await cluster.report("etl", "complete")
    await cluster.advance(7200)
    await cluster.restart()
    await cluster.engine.set_eligible("n1", True)
    await cluster.engine.settle()
    assert [each.index for each in cluster.active("etl")] == [1]
    assert cluster.state.allocation(done.id).slot is Slot.HELD


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"reschedule": Reschedule(attempts=0)}, "0 attempts"),
        ({"type": "sysbatch"}, "once on each node"),
        ({"update": Update(progress_deadline=timedelta(0))}, "deployment has failed"),
    ],
)
async def test_a_forced_reschedule_that_cannot_act_is_refused(cluster, options, cause):
    engine = await cluster.start("n1")
    await cluster.submit(Job.single("j", **options))
    await engine.evaluate("j", force_reschedule=True)  # nothing has failed yet
    await cluster.report("j", "failed")
    with pytest.raises(ConflictError, match=cause):
        await engine.evaluate("j", force_reschedule=True)
