"""How a busy engine shares the store with other processes, and the loop with its host."""

import asyncio
from itertools import pairwise

import pytest

from rota import Config, Engine, Job, ManualClock, Node
from tests.journal.staging import Staged, in_virtual_time, now

JOBS = 120  # each takes four events to place


@in_virtual_time
async def test_a_writer_that_loses_twice_asks_for_a_turn_and_does_not_wait_for_itself():
    async def outrun(call):
        await rival.register_node(Node(f"rival{rival.state.position}"))
        return await call()

    store = Staged()
    async with Engine(store, lead=False) as engine, Engine(store.shared, lead=False) as rival:
        store.stage("append", outrun, outrun)
        for name in ("n1", "n2"):
            await engine.register_node(Node(name))
        assert (await store.turn_asked_at(), now()) == (1, 0)


@in_virtual_time
async def test_a_busy_writer_pauses_once_for_one_who_asks():
    async with Engine(store := Staged(), lead=False) as engine:
        await store.ask_for_turn((await engine.register_node(Node("n1"))).position)
        for name in ("n2", "n3"):
            await engine.register_node(Node(name))
        assert store.times["append"] == [0, 0.25, 0.25]


@pytest.mark.parametrize("shared", [False, True])
@in_virtual_time
async def test_plans_come_in_bursts_that_share_a_write_unless_another_process_writes(shared):
    store, node = Staged(), Node("n1", cpu=10**6, memory_mb=10**6)
    async with (
        Engine(store, clock=ManualClock(), config=Config(paused=True)) as engine,
        Engine(store.shared, clock=ManualClock(), lead=False) as rival,
    ):
        await (rival if shared else engine).register_node(node)
        await asyncio.gather(*(engine.submit(Job.single(f"job{n}")) for n in range(JOBS)))
        await engine.configure(Config())
        store.times.clear()
        heads = []
        while len(engine.state.allocations_by_id) < JOBS:
            heads.append(engine._runtime.journal.head.position)
            await asyncio.sleep(0)
    assert 90 < max(after - before for before, after in pairwise(heads)) < 110
    assert len(store.times["append"]) in (range(4, 7) if shared else range(1, 3))
