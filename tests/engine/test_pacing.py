"""How a busy engine shares the loop and the disk. It is counted in events, never in time."""

import asyncio
from datetime import timedelta

import pytest

from rota import Config, Device, DeviceRequest, Engine, Job, Node, Preemption
from rota.eventstore import MemoryStore
from rota.scheduler.runtime import workers
from tests.support import Cluster

JOBS = 300


class Counting(MemoryStore):
    def __init__(self):
        super().__init__()
        self.sizes = []

    async def append(self, entries, **options):
        self.sizes.append(len(entries))
        await super().append(entries, **options)


@pytest.fixture
async def backlog():
    """Each of its jobs will take four events to place."""
    cluster = Cluster(Counting())
    engine = await cluster.start(Node("n1", cpu=10**6, memory_mb=10**6), config=Config(paused=True))
    await asyncio.gather(*(engine.submit(Job.single(f"job{n}")) for n in range(JOBS)))
    await engine.configure(Config())
    cluster.store.sizes.clear()
    yield cluster
    await cluster.stop()


async def test_plans_share_a_write_while_nobody_waits(backlog):
    await backlog.engine.settle()
    assert len(backlog.state.allocations()) == JOBS
    assert len(backlog.store.sizes) <= 5
    assert max(backlog.store.sizes) < 500


async def test_a_caller_does_not_wait_for_the_backlog(backlog):
    before = backlog.state.position
    await backlog.engine.annotate("ticket", "7", node="n1")
    assert backlog.state.position - before < 200


async def test_a_timer_does_not_wait_for_the_backlog():
    async with Engine(":memory:") as engine:
        await engine.register_node(Node("n1", cpu=10**6, memory_mb=10**6))
        await engine.register_node(Node("n2", pool="other"))
        await engine.submit(Job.single("slow", type="batch", pool="other"))
        await engine.settle()
        jobs = (engine.submit(Job.single(f"job{n}")) for n in range(JOBS))
        await asyncio.gather(*jobs, engine.drain("n2", deadline=timedelta(microseconds=1)))
        await engine.settle()
        types = ["NodeDrainEnded", "AllocationPlaced"]
        order = [record.type async for record in engine.history.records(types=types)]
    assert order.index("NodeDrainEnded") < JOBS // 2


@pytest.fixture
async def turns(monkeypatch):
    """The plans that were made in each turn of the loop."""
    plans, ask = [[]], workers.ask

    async def noting(scheduler, request):
        plans[-1].append(plan := await ask(scheduler, request))
        return plan

    async def tick():
        while True:
            await asyncio.sleep(0)
            plans.append([])

    monkeypatch.setattr(workers, "ask", noting)
    ticker = asyncio.create_task(tick())
    yield plans
    ticker.cancel()


@pytest.mark.parametrize("priority", [90, 10], ids=["preempting", "finding no room"])
async def test_few_slow_searches_share_a_turn(cluster, turns, priority):
    engine = await cluster.start(Node("n1", cpu=3000, memory_mb=10**6))
    await cluster.submit(Job.single("low", count=20, cpu=150, priority=10))
    await engine.configure(Config(paused=True))
    await engine.submit_all(
        [Job.single(f"j{n}", cpu=130 + n, priority=priority) for n in range(20)]
    )
    turns[:] = [[]]
    await engine.configure(Config(preemption=Preemption(service=True)))
    await engine.settle()
    assert sum(map(len, turns)) >= 20
    assert max(map(len, turns)) <= 4


async def test_devicepack_places_a_few_in_each_turn(cluster, turns):
    node = Node("n1", cpu=10**6, memory_mb=10**6, devices=[Device("nvidia/gpu/a100", count=8)])
    engine = await cluster.start(node, config=Config(algorithm="devicepack"))
    await cluster.submit(Job.single("many", count=60, devices=[DeviceRequest("gpu", share=100)]))
    assert len(cluster.state.allocations("many")) == 60
    assert max(sum(len(plan.placements) for plan in plans) for plans in turns) <= 12
    assert (await engine.history.verify(strict=True)).ok


class Contested(MemoryStore):
    """A rival gets in first whenever much was decided, as it would if that took long."""

    rival = None

    async def append(self, entries, **options):
        if self.rival is not None and len(entries) > 20:
            await self.rival.annotate("turn", str(options["after"].position), node="n1")
        await super().append(entries, **options)


async def test_a_leader_that_keeps_losing_to_another_writer_makes_smaller_plans():
    store = Contested()
    async with Engine(store) as leader, Engine(store, lead=False) as store.rival:
        await leader.register_node(Node("n1", cpu=10**6, memory_mb=10**6))
        await leader.submit(Job.single("wide", count=60))
        await leader.settle(timeout=30)
        assert len(leader.state.allocations("wide")) == 60
        assert (await leader.history.verify(strict=True)).ok
