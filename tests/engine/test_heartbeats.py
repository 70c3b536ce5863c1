"""Heartbeats on a host that is busy, or whose clock or store misbehaves."""

import asyncio
from datetime import UTC, datetime, timedelta

import anyio
import pytest

from rota import Clock, Engine, ManualClock, Node, StoreError
from rota.eventstore import MemoryStore
from rota.scheduler.runtime import alarms
from tests.support import seconds


class SlowBeats(MemoryStore):
    def __init__(self):
        super().__init__()
        self.gate, self.writes, self.error = asyncio.Event(), [], None

    async def beat(self, beats):
        if any(name.startswith("n") for name in beats):
            self.writes.append(set(beats))
            await self.gate.wait()
            if self.error:
                raise self.error
        await super().beat(beats)


async def turns_until(done):
    turns = 0
    while not done():
        await asyncio.sleep(0)
        turns += 1
    return turns


async def add_nodes(engine, count, ttl=15):
    nodes = [Node(f"n{n}", heartbeat_ttl=seconds(ttl)) for n in range(count)]
    await asyncio.gather(*map(engine.register_node, nodes))
    return [node.name for node in nodes]


@pytest.mark.parametrize("error", [None, StoreError("the disk is full")])
async def test_heartbeats_that_arrive_together_share_a_write_and_its_answer(error):
    store = SlowBeats()
    store.gate.set()
    async with Engine(store, clock=ManualClock()) as engine:
        names, store.error = await add_nodes(engine, 300), error
        beats = asyncio.gather(*map(engine.heartbeat, names), return_exceptions=True)
        assert await turns_until(beats.done) < 15
        assert (store.writes, set(await beats)) == ([set(names)], {error})


async def test_a_cancelled_heartbeat_takes_no_other_with_it():
    store = SlowBeats()
    async with Engine(store, clock=ManualClock()) as engine:
        first, second = (
            asyncio.create_task(engine.heartbeat(n)) for n in await add_nodes(engine, 2)
        )
        await turns_until(lambda: store.writes)
        first.cancel()
        await asyncio.wait([first])
        store.gate.set()
        await second
        assert "n1" in await store.heartbeats()


async def test_a_heartbeat_counts_while_the_store_has_yet_to_note_it():
    store = SlowBeats()
    async with Engine(store, clock=ManualClock()) as engine:
        await add_nodes(engine, 2, ttl=10)
        await engine.clock.advance(seconds(8))
        beat = asyncio.create_task(engine.heartbeat("n0"))
        await engine.clock.advance(seconds(8))
        store.gate.set()
        await beat
        assert [engine.state.node(name).status for name in ("n0", "n1")] == ["ready", "down"]


class Unsteady(Clock):
    """Each sleep passes at once, and lasts `lag` longer than it should. Long ones never end."""

    def __init__(self, lag=timedelta(0)):
        self.time, self.lag, self.running = datetime(2025, 1, 1, tzinfo=UTC), lag, asyncio.Event()

    def now(self):
        return self.time

    async def sleep_until(self, when):
        await self.running.wait()
        await asyncio.sleep(0)
        if when - self.time > seconds(60):
            await anyio.sleep_forever()
        self.time = max(self.time, when) + self.lag


async def goes_down(engine, name):
    with anyio.fail_after(20):
        async for record in engine.subscribe():
            if record.type == "NodeStatusChanged" and record.event.node == name:
                break
    return engine.clock.now()


async def test_a_short_limit_on_one_node_keeps_no_other_from_lapsing():
    clock = Unsteady(lag=seconds(0.05))
    async with Engine(":memory:", clock=clock) as engine:
        await engine.register_node(Node("dead", heartbeat_ttl=seconds(1)))
        await engine.register_node(Node("slip", heartbeat_ttl=timedelta(microseconds=1)))
        start = clock.now()
        clock.running.set()
        assert seconds(1) <= await goes_down(engine, "dead") - start < seconds(2)
        assert engine.state.node("slip").status == "ready"  # it could not have been heard in time


async def test_a_dead_node_lapses_after_the_clock_is_set_back(monkeypatch):
    monkeypatch.setattr(alarms, "_CLOCK_CHECK_SECONDS", 0.01)
    clock = Unsteady()
    async with Engine(":memory:", clock=clock) as engine:
        await engine.register_node(Node("dead", heartbeat_ttl=seconds(10)))
        start = clock.time = clock.time - timedelta(hours=1)
        clock.running.set()
        assert seconds(10) <= await goes_down(engine, "dead") - start < seconds(20)
