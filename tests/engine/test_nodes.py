from datetime import timedelta

import pytest

from rota import (
    ConflictError,
    Disconnect,
    Engine,
    Group,
    Job,
    ManualClock,
    Node,
    NotFoundError,
    Reschedule,
    Task,
    events,
)
from tests.support import batch, seconds

BEATING = [Node(name, heartbeat_ttl=seconds(10)) for name in ("n1", "n2", "n3")]


def statuses(cluster):
    return [cluster.state.node(name).status for name in sorted(cluster.state.nodes)]


async def test_a_silent_node_goes_down_and_one_without_heartbeats_never_does(cluster):
    engine = await cluster.start(BEATING[0])
    await cluster.submit(Job.single("web"))
    await engine.register_node(Node("quiet"))
    before = cluster.state.position
    for _ in range(5):
        await cluster.advance(9)
        await engine.heartbeat("n1")
    await cluster.advance(9.9)
    assert cluster.state.position == before
    await cluster.advance(0.1)
    assert [(a.node, a.status) for a in cluster.state.allocations("web")] == [
        ("n1", "lost"),
        ("quiet", "pending"),
    ]
    await cluster.advance(10**6)
    await engine.heartbeat("n1")
    assert statuses(cluster) == ["ready", "ready"]


async def test_every_node_gets_a_fresh_grace_period_after_a_restart(cluster):
    await cluster.start(*BEATING)
    await cluster.submit(Job.single("web", count=3))
    await cluster.engine.heartbeat("n3")
    await cluster.stop()
    await cluster.advance(60)
    engine = await cluster.start()
    await cluster.advance(9)
    await engine.heartbeat("n1")
    await engine.heartbeat("n2")
    assert statuses(cluster) == ["ready"] * 3
    await cluster.advance(1)
    assert statuses(cluster) == ["ready", "ready", "down"]
    assert [each.node for each in await cluster.events(events.AllocationLost)] == ["n3"]


class StallingClock(ManualClock):
    async def stall(self, by):
        """Time passes, and nobody gets to run until afterwards."""
        self._now += by
        await self.advance(timedelta(0))


async def test_a_stall_of_the_loop_kills_no_node():
    clock = StallingClock()
    async with Engine(":memory:", clock=clock) as engine:
        await engine.register_node(BEATING[0])
        await clock.advance(seconds(5))
        for _, _, event in clock._sleepers:
            event.set()
        clock._sleepers.clear()
        await clock.stall(seconds(60))
        await clock.advance(seconds(9))
        assert engine.state.node("n1").status == "ready"
        await clock.advance(seconds(1))
        assert engine.state.node("n1").status == "down"


async def test_a_drain_moves_services_in_turn_and_system_jobs_last(cluster):
    engine = await cluster.start("n1")
    await cluster.submit(
        Job.single("web", count=2), Job.single("logs", type="system"), batch("etl")
    )
    await cluster.acknowledge(healthy=False)
    await engine.register_node(Node("n2"))
    await engine.drain("n1", deadline=seconds(60))
    await engine.settle()
    assert sorted(each.node for each in cluster.active("web")) == ["n1", "n2"]
    await cluster.acknowledge(healthy=False)
    assert [each.job for each in cluster.state.holders("n1")] == ["logs", "etl"]
    await cluster.restart()
    await cluster.advance(60)
    await cluster.acknowledge()
    node = cluster.state.node("n1")
    assert (cluster.state.holders("n1"), node.drain, node.eligible) == ([], None, False)
    outcome = await cluster.engine.wait("etl")
    assert (outcome.status, outcome.reason) == ("stopped", "drained")


async def test_a_drain_can_spare_system_jobs_and_be_cancelled(cluster):
    engine = await cluster.start("n1", "n2")
    await cluster.submit(Job.single("logs", type="system"), batch("etl"))
    await engine.drain("n2", ignore_system_jobs=True)
    await engine.drain("n1", deadline=None)
    with pytest.raises(ConflictError, match="draining"):
        await engine.set_eligible("n1", True)
    await engine.cancel_drain("n1")
    await cluster.advance(10**5)
    assert (len(cluster.active("logs")), len(cluster.active("etl"))) == (2, 1)
    assert cluster.state.node("n1").eligible


async def test_removing_a_node_replaces_its_work(cluster):
    engine = await cluster.start("n1", "n2")
    await cluster.submit(Job.single("web"), Job.single("logs", type="system"))
    await engine.remove_node("n1")
    await cluster.advance(7200)
    assert [each.node for each in cluster.state.allocations()] == ["n2", "n2"]
    with pytest.raises(NotFoundError):
        await engine.heartbeat("n1")


async def test_batch_work_that_finished_while_cut_off_is_not_run_to_the_end_again(cluster):
    group = Group(
        "app",
        tasks=[Task("main")],
        reschedule=Reschedule(delay=seconds(5)),
        disconnect=Disconnect(lost_after=seconds(600), reconcile="keep_replacement"),
    )
    engine = await cluster.start("n1", "n2")
    await cluster.submit(Job("etl", type="batch", groups=[group]))
    await cluster.report("etl", "running")
    await engine.mark_down("n1")
    await cluster.advance(5)
    await cluster.report("etl", "complete", result=42)
    assert [(a.desired, a.status) for a in cluster.state.allocations("etl")] == [
        ("run", "complete"),
        ("stop", "pending"),
    ]
    assert (await engine.wait("etl")).result == 42


@pytest.mark.parametrize(("news", "runs"), [("running", 1), ("failed", 2), (None, 2)])
async def test_a_node_that_returns_gets_no_copy_of_work_that_it_may_still_run(cluster, news, runs):
    engine = await cluster.start("n1")
    patient = Group("app", tasks=[Task("main")], disconnect=Disconnect(lost_after=seconds(3600)))
    await cluster.submit(Job("gauge", groups=[patient]))
    await cluster.report("gauge", "running")
    await engine.mark_down("n1")
    await cluster.advance(300)
    await engine.heartbeat("n1")
    await engine.settle()
    assert len(cluster.state.allocations("gauge")) == 1
    if news is not None:
        await cluster.report("gauge", news)
    await cluster.advance(3400)
    assert (len(cluster.state.allocations("gauge")), len(cluster.active("gauge"))) == (runs, 1)
