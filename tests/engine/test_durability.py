import asyncio
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import anyio
import pytest

from rota import Engine, History, Job, ManualClock, Node, StoreError, events
from rota.eventstore import MemoryStore, SqliteStore, StoreFormatError, chain
from tests.support import Cluster, batch, seconds


class Faulty(MemoryStore):
    """Each of `faults` spoils one append: `before` it is stored, or `after`."""

    def __init__(self):
        super().__init__()
        self.faults, self.appends, self.gate = [], 0, None

    async def append(self, entries, **options):
        self.appends += 1
        if self.gate is not None:
            await self.gate.wait()
        fault = self.faults.pop(0) if self.faults else None
        if fault != "before":
            await super().append(entries, **options)
        if fault:
            raise StoreError("the disk is on fire")


@pytest.fixture
async def cluster():
    cluster = Cluster(Faulty())
    yield cluster
    await cluster.stop()
    assert await cluster.replayed() == cluster.state


async def test_a_failed_write_takes_back_all_that_followed_from_it(cluster):
    engine = await cluster.start(Node("n1", cpu=100))
    cluster.store.faults = ["before"]
    with pytest.raises(StoreError, match="on fire"):
        await engine.submit(batch("lost"))
    await cluster.submit(batch("kept"))
    assert [each.job for each in cluster.state.allocations()] == ["kept"]


async def test_a_plan_that_could_not_be_written_is_made_again(cluster):
    engine = await cluster.start("n1")
    await cluster.submit(batch("etl"))
    await cluster.report("etl", "failed")
    cluster.store.faults = ["before"]
    with pytest.raises(StoreError):
        await cluster.advance(5)
    await engine.settle()
    assert cluster.newest("etl").tracker.total == 1


async def test_an_ambiguous_write_is_settled_by_reading_it_back(cluster):
    engine = await cluster.start("n1")
    cluster.store.faults = ["after"]
    assert (await engine.submit(batch("etl"))).changed
    assert len(await cluster.events(events.JobSubmitted)) == 1


async def test_nothing_is_seen_or_answered_before_it_is_durable(cluster):
    engine = await cluster.start()
    cluster.store.gate = anyio.Event()
    calls = [asyncio.create_task(engine.register_node(Node("n1"))) for _ in range(2)]
    seen = asyncio.ensure_future(anext(engine.subscribe()))
    await anyio.wait_all_tasks_blocked()
    assert not (engine.state.nodes or seen.done() or any(call.done() for call in calls))
    cluster.store.gate.set()
    assert [(await call).changed for call in calls] == [True, False]
    assert (await seen).type == "NodeRegistered"


async def test_concurrent_calls_share_a_write(cluster):
    engine = await cluster.start()
    await asyncio.gather(*(engine.register_node(Node(f"n{n}")) for n in range(100)))
    assert (len(engine.state.nodes), cluster.store.appends) == (100, 1)


async def test_cancelling_a_call_at_any_await_leaves_log_and_state_in_agreement(tmp_path):
    cluster = Cluster(SqliteStore(tmp_path / "s.db"))
    engine = await cluster.start("n1")
    cancelled = 0
    for turns in range(12):
        call = asyncio.create_task(engine.submit(Job.single(f"job{turns}", count=2, cpu=1)))
        for _ in range(turns):
            await asyncio.sleep(0)
        call.cancel()
        await asyncio.wait([call])
        cancelled += call.cancelled()
        await engine.annotate("turns", str(turns), node="n1")
        await engine.settle()
        assert await cluster.replayed() == engine.state
        assert len(engine.state.allocations(f"job{turns}")) in (0, 2)
    await cluster.stop()
    assert cancelled


@pytest.mark.parametrize("turns", [1, 3, 10, 30, 100, 300])
async def test_cancelling_the_host_leaves_no_task_or_thread(tmp_path, turns):
    async def host():
        async with Engine(tmp_path / "s.db") as engine:
            for n in range(10**6):
                await engine.register_node(Node(f"n{n}"))

    before = asyncio.all_tasks(), set(threading.enumerate())
    task = asyncio.create_task(host())
    for _ in range(turns):
        await asyncio.sleep(0.0001)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    for thread in set(threading.enumerate()) - before[1]:
        thread.join(5)
    assert asyncio.all_tasks() == before[0]
    assert set(threading.enumerate()) <= before[1]  # one of an earlier test may have ended
    async with Engine(tmp_path / "s.db") as engine:
        assert engine.is_leader


async def test_a_subscriber_catches_up_and_follows_while_a_stalled_one_holds_nobody_up(cluster):
    engine = await cluster.start("n1")
    stalled = engine.subscribe()
    await anext(stalled)

    async def follow():
        return [record.position async for record in engine.subscribe()]

    follower = asyncio.create_task(follow())
    await cluster.submit(*(batch(f"job{n}", cpu=1, memory_mb=1) for n in range(120)))
    await anyio.wait_all_tasks_blocked()
    assert (await anext(stalled)).position == 2
    await cluster.stop()
    assert await follower == list(range(1, engine.state.position + 1))


async def test_two_engines_on_one_store_agree(cluster):
    leader = await cluster.start("n1")
    async with Engine(cluster.store, clock=cluster.clock) as follower:
        engines = (leader, follower)
        await asyncio.gather(*(engines[n % 2].submit(batch(f"job{n}")) for n in range(10)))
        await follower.refresh()
        await follower.settle()
        assert (leader.is_leader, follower.is_leader) == (True, False)
        assert await leader.refresh() == await follower.refresh()
        assert len(follower.state.allocations()) == 10


async def test_event_times_never_run_backwards(cluster):
    await cluster.start("n1")
    await cluster.advance(100)
    await cluster.submit(batch("first"))
    await cluster.stop()
    cluster.clock = ManualClock(cluster.clock.now() - seconds(3600))
    engine = await cluster.start()
    await cluster.submit(batch("second"))
    times = [record.time async for record in engine.history.records()]
    assert times == sorted(times)


async def test_a_restart_starts_from_a_snapshot_and_drops_a_damaged_one(tmp_path, monkeypatch):
    monkeypatch.setattr("rota.projections.reading.snapshots.SNAPSHOT_EVERY", 20)
    cluster = Cluster(SqliteStore(tmp_path / "s.db"))
    await cluster.start("n1")
    await cluster.submit(*(Job.single(f"job{n}", count=2, cpu=1, memory_mb=1) for n in range(20)))
    newest = (await cluster.store.snapshot_positions())[-1]
    reads, read = [], cluster.store.read
    monkeypatch.setattr(cluster.store, "read", lambda **o: reads.append(o) or read(**o))
    await cluster.restart()
    # A single entry is read to date a snapshot, which the engine that ends may still be doing.
    assert min(o["after"] for o in reads if o.get("until") != o["after"] + 1) >= newest

    newest = (await cluster.store.snapshot_positions())[-1]
    chunks = await cluster.store.load_snapshot(newest)
    await cluster.store.save_snapshot(newest, [*chunks[:-1], chunks[-1][:-9]])
    await cluster.restart()
    assert newest not in await cluster.store.snapshot_positions()
    await cluster.stop()


@pytest.mark.parametrize(
    ("kind", "payload", "cause"),
    [("WarpEngaged", b"{}", "'WarpEngaged'.*newer"), ("LeaderElected", b'{"warp":9}', "warp")],
)
async def test_an_event_that_this_release_does_not_know_is_an_error(kind, payload, cause):
    store = MemoryStore()
    tip = await store.tip()
    await store.append([chain(tip, time_us=0, type=kind, payload=payload)], after=tip)
    with pytest.raises(StoreFormatError, match=cause):
        await Engine(store).__aenter__()


async def test_a_file_that_is_not_a_store_is_refused_untouched(tmp_path):
    path = tmp_path / "other.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("create table notes (text)")
    content = path.read_bytes()
    with pytest.raises(StoreFormatError):
        await Engine(path).__aenter__()
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (content, [path])


async def test_a_script_that_never_closes_its_engine_exits_and_loses_nothing(tmp_path):
    script = (
        "import asyncio, sys, rota\n"
        "async def main():\n"
        "    engine = await rota.Engine(sys.argv[1]).__aenter__()\n"
        "    await engine.register_node(rota.Node('n1'))\n"
        "asyncio.run(main())\n"
    )
    ran = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "s.db"], timeout=60, capture_output=True
    )
    assert (ran.returncode, ran.stderr) == (0, b"")
    async with History(tmp_path / "s.db") as history:
        assert list((await history.state_at()).nodes) == ["n1"]
