"""How a busy engine shares the loop and the disk. It is counted in events, never in time."""

import asyncio

import pytest

from rota import Config, Job, Node
from rota.eventstore import MemoryStore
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
