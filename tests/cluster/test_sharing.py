"""Several engines on one store, with the races staged in one process."""

import asyncio
import sqlite3
from contextlib import asynccontextmanager, closing
from datetime import timedelta
from itertools import count

import pytest

from rota import Config, Engine, Job, ManualClock, Node, NotFoundError, StoreError
from rota.eventstore import EventStore, MemoryStore, SqliteStore, StoreFormatError
from tests.cluster.processes import eventually

SHORT_LEASE = Config(leader_lease=timedelta(seconds=0.3))
WATCHED = (
    *("tip", "append", "read", "hold_lease", "release_lease", "beat", "heartbeats"),
    *("probe_write", "ask_for_turn", "turn_asked_at"),
)


@EventStore.register
class View:
    """One process's way to a shared store. `before` is awaited ahead of each call."""

    def __init__(self, shared, before=None):
        self.shared, self.before = shared, before
        for name in WATCHED:
            setattr(self, name, self._call(name))

    def __getattr__(self, name):
        return getattr(self.shared, name)

    def _call(self, name):
        async def call(*arguments, **options):
            if self.before is not None:
                await self.before(name)
            return await getattr(self.shared, name)(*arguments, **options)

        return call


async def far_away(name):
    await asyncio.sleep(0.003)


@asynccontextmanager
async def kept_busy(engine):
    async def write():
        for number in count():
            await engine.annotate("n", str(number), node="n1")

    await engine.register_node(Node("n1"))
    writing = asyncio.create_task(write())
    try:
        async with asyncio.timeout(60):
            yield
    finally:
        writing.cancel()
        await asyncio.wait([writing])


async def test_a_follower_reads_and_writes_beside_a_leader_that_never_pauses():
    store = MemoryStore()
    async with (
        Engine(store) as leader,
        Engine(View(store, far_away)) as follower,
        kept_busy(leader),
    ):
        for number in range(3):
            known = leader.state.position
            assert (await follower.refresh()).position >= known
            assert (await follower.submit(Job.single(f"j{number}"))).changed


async def test_a_leader_schedules_beside_a_follower_that_never_pauses():
    store = MemoryStore()
    async with (
        Engine(View(store, far_away)) as leader,
        Engine(store, lead=False) as follower,
        kept_busy(follower),
    ):
        await follower.submit(Job.single("web"))
        await eventually(lambda: leader.state.allocations("web"), every=0.01)


async def test_a_follower_goes_on_following_after_its_write_failed():
    async def full_disk(name):
        if name == "append":
            await asyncio.sleep(0.01)
            raise StoreError("the disk is full")

    store = MemoryStore()
    async with Engine(store) as leader, Engine(View(store, full_disk)) as follower:
        with pytest.raises(StoreError, match="full"):
            await follower.submit(Job.single("lost"))
        await leader.register_node(Node("n1"))
        await eventually(lambda: "n1" in follower.state.nodes, every=0.01)


async def test_a_thawed_leader_commits_none_of_its_stale_plan():
    frozen, thaw, armed = asyncio.Event(), asyncio.Event(), False

    async def freeze_at_the_next_append(name):
        if armed and name == "append":
            frozen.set()
        if frozen.is_set():
            await thaw.wait()

    store = MemoryStore()
    old = Engine(View(store, freeze_at_the_next_append), config=SHORT_LEASE)
    async with old, Engine(store, lead=False) as user:
        await old.register_node(Node("n1"))
        armed = True
        await user.submit(Job.single("web", count=2))
        await frozen.wait()
        async with Engine(store) as new:
            await eventually(lambda: new.state.allocations("web"), every=0.01)
            position = new.state.position
            thaw.set()
            await eventually(lambda: old.state.position >= position, every=0.01)
            await old.settle()
            placed = [r.position async for r in new.history.records(types=["AllocationPlaced"])]
            assert len(placed) == 2 and max(placed) <= position


async def test_heartbeats_through_a_follower_count():
    store, clock = MemoryStore(), ManualClock()
    async with Engine(store, clock=clock) as leader, Engine(store, clock=clock) as follower:
        await follower.register_node(Node("n1", heartbeat_ttl=timedelta(seconds=10)))
        await leader.refresh()
        for _ in range(10):
            await clock.advance(timedelta(seconds=3))
            await follower.heartbeat("n1")
        assert [r async for r in leader.history.records(types=["NodeStatusChanged"])] == []
        await clock.advance(timedelta(seconds=10))
        assert (await follower.refresh()).node("n1").status == "down"


async def test_a_lapse_that_loses_its_race_is_written_again_at_once():
    store, clock, rivals = MemoryStore(), ManualClock(), []

    async def overtake(name):
        if name == "append" and rivals:
            await rivals.pop().register_node(Node("other"))

    async with (
        Engine(View(store, overtake), clock=clock) as leader,
        Engine(store, clock=clock, lead=False) as follower,
    ):
        await leader.register_node(Node("n1", heartbeat_ttl=timedelta(seconds=10)))
        rivals.append(follower)
        await clock.advance(timedelta(seconds=10))
        assert (rivals, leader.state.node("n1").status) == ([], "down")


async def test_a_locked_file_stops_all_writes_and_costs_no_node(tmp_path):
    """This is what the others see while a process is frozen in the middle of a write."""
    path, clock = tmp_path / "cluster.db", ManualClock()
    async with Engine(SqliteStore(path, timeout=0.01), clock=clock) as engine:
        await engine.register_node(Node("n1", heartbeat_ttl=timedelta(seconds=10)))
        with closing(sqlite3.connect(path)) as frozen:
            frozen.execute("BEGIN IMMEDIATE")
            with pytest.raises(StoreError, match="locked"):
                await engine.heartbeat("n1")
            await clock.advance(timedelta(seconds=30))
            with pytest.raises(StoreError, match="locked"):
                await engine.submit(Job.single("web"))
            assert (await engine.refresh()).jobs.get("web") is None
        await engine.submit(Job.single("web"))
        await clock.advance(timedelta(seconds=1))
        assert [each.node for each in engine.state.allocations("web")] == ["n1"]
        assert [r async for r in engine.history.records(types=["NodeStatusChanged"])] == []


async def test_an_engine_whose_log_was_replaced_refuses_calls_and_stops_leading():
    view, other = View(MemoryStore()), MemoryStore()
    async with Engine(other) as elsewhere:
        for name in "abc":
            await elsewhere.register_node(Node(name))
    async with other, Engine(view, config=SHORT_LEASE) as engine:
        await engine.register_node(Node("own"))
        view.shared = other
        with pytest.raises(StoreFormatError, match="replaced"):
            await engine.register_node(Node("n1"))
        await eventually(lambda: not engine.is_leader, every=0.01)
        with pytest.raises(StoreFormatError, match="replaced"):
            await engine.heartbeat("own")
        assert list(engine.state.nodes) == ["own"]


async def test_heartbeats_that_come_together_share_a_write():
    calls = []

    async def note(name):
        calls.append(name)

    async with Engine(view := View(MemoryStore(), note)) as engine:
        names = [f"n{number}" for number in range(50)]
        await asyncio.gather(*(engine.register_node(Node(name)) for name in names))
        await asyncio.gather(*map(engine.heartbeat, names))
        assert set(await view.heartbeats()) == set(names)
    assert calls.count("beat") <= 2


async def test_the_heartbeats_of_removed_nodes_are_forgotten():
    store, clock = MemoryStore(), ManualClock()
    async with Engine(store, clock=clock) as engine:
        for name in ("kept", "removed"):
            await engine.register_node(Node(name, heartbeat_ttl=timedelta(seconds=10)))
            await engine.heartbeat(name)
        await engine.remove_node("removed")
        await clock.advance(timedelta(seconds=5))
        assert list(await store.heartbeats()) == ["kept"]


async def test_a_subscriber_may_resume_from_what_another_process_showed_it():
    store = MemoryStore()
    async with Engine(store) as leader, Engine(View(store, far_away)) as follower:
        position = (await leader.register_node(Node("a"))).position
        following = asyncio.ensure_future(anext(follower.subscribe(after=position)))
        await leader.register_node(Node("b"))
        assert (await following).event.node == "b"
        with pytest.raises(NotFoundError, match="the log ends at"):
            await anext(follower.subscribe(after=position + 100))
