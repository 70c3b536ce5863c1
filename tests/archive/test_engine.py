"""An engine on a store that is cut, by others or by itself."""

import asyncio
from datetime import timedelta
from itertools import pairwise

import pytest

from rota import (
    ArchivedError,
    Engine,
    History,
    InvalidInputError,
    Job,
    ManualClock,
    Node,
    NotFoundError,
    Parameterized,
    Reschedule,
)
from rota.eventstore import EventStore, MemoryStore, StoreError
from rota.projections.reading import snapshots
from tests.archive.logs import CONFIG, HOUR, batch, churn, run, write_past
from tests.eventstore.logs import turns


@pytest.fixture
async def engine():
    async with Engine(MemoryStore(), clock=ManualClock(), config=CONFIG) as engine:
        await engine.register_node(Node("n1"))
        yield engine


async def cut_all(engine, folder):
    await History.archive(engine._store, folder, before="now")


async def test_it_opens_and_schedules_from_the_base(anywhere, folder):
    clock = await write_past(anywhere, jobs=3)
    async with History(anywhere) as history:
        before = await history.state_at()
    await History.archive(anywhere, folder, before="now")
    async with Engine(anywhere, clock=clock) as engine:
        assert engine.state == before
        await run(engine, batch("job-1"), result="again")
        assert (await engine.wait("job-1")).result == "again"
        assert await engine.history.verify(strict=True)


async def test_a_job_in_the_state_needs_no_archive(engine, folder):
    await run(engine, batch("done"), result=7)
    await engine.submit_all([batch("bad"), batch("next", after=["bad"])])
    await run(engine, batch("bad"), "failed")
    receipt = await engine.submit(batch("keyed"), key="k")
    await cut_all(engine, folder)
    await engine.annotate("a", "b", node="n1")
    await cut_all(engine, folder)
    assert (await engine.wait("done")).result == 7
    assert await engine.submit(batch("keyed"), key="k") == receipt
    await run(engine, batch("later", after=["done"]))
    await engine.retry("bad")
    assert engine.state.job("next").outcome is None


@pytest.mark.parametrize("type", ["batch", "sysbatch"])
async def test_the_results_of_a_job_in_the_state_need_no_archive(engine, folder, type):
    for name in ("n2", "n3"):
        await engine.register_node(Node(name))
    options = {"count": 3, "reschedule": Reschedule(attempts=0)} if type == "batch" else {}
    await engine.submit(Job.single("job", type=type, **options))
    await engine.settle()
    first, second, third = (each.id for each in engine.state.allocations("job"))
    await engine.report(first, "complete", result=1)
    await engine.report(second, "failed")
    await engine.settle()
    before = await engine.results("job")
    await cut_all(engine, folder)
    assert len(before.results) == 2 and await engine.results("job") == before
    await engine.report(third, "complete", result=3)
    assert [e.value for e in (await engine.results("job", after=before.position)).results] == [3]


async def test_a_job_that_is_wholly_archived_needs_the_archive(engine, folder):
    await run(engine, batch("old"), "failed")
    await engine.clock.advance(HOUR)
    await engine.annotate("a", "b", node="n1")
    await cut_all(engine, folder)
    dependent = batch("new", after=["old"])
    for call in (engine.wait("old"), engine.retry("old"), engine.submit(dependent)):
        with pytest.raises(ArchivedError, match=str(folder)):
            await call
    with pytest.raises(NotFoundError):
        await engine.wait("never")
    async with Engine(engine._store, clock=engine.clock, archive=folder, lead=False) as other:
        assert (await other.wait("old")).status == "failed"
        await other.retry("old")
        await other.submit(dependent)


async def test_a_redaction_needs_no_archive(engine, folder):
    await engine.submit(Job.single("form", type="batch", parameterized=Parameterized()))
    child = (await engine.dispatch("form", payload="secret")).job
    await engine.submit(batch("form/other", payload="innocent"))
    await engine.stop_job(child)
    await engine.settle()
    for each in engine.state.allocations(child):
        await engine.report(each.id, "complete")
    await engine.clock.advance(HOUR)
    assert child not in engine.state.jobs
    await cut_all(engine, folder)
    await engine.redact("form")
    assert [each.owner async for each in engine._store.attachments()] == ["form/other"]


async def test_a_follower_that_fell_behind_the_cut_catches_up_from_the_base(folder):
    class Frozen(MemoryStore):
        async def wait(self, after):
            await asyncio.Event().wait()

    store, clock = Frozen(), ManualClock()
    async with (
        Engine(store, clock=clock, config=CONFIG) as leader,
        Engine(store, clock=clock, lead=False) as follower,
    ):
        await follower.register_node(Node("n1"))
        await follower.submit(batch("job-0", payload="secret-0"))
        waiting = asyncio.create_task(follower.wait("job-0"))
        await run(leader, batch("job-0", payload="secret-0"), result=5)
        await cut_all(leader, folder)
        await follower.submit(batch("late"))
        assert "late" in follower.state.jobs and follower.state.job("job-0").outcome
        assert (await waiting).result == 5


async def test_an_engine_archives_as_it_runs(folder):
    store, sizes = MemoryStore(), []
    options = {"clock": ManualClock(), "config": CONFIG, "archive": folder}
    async with Engine(store, archive_after="3h", **options) as engine:
        await engine.register_node(Node("n1"))
        for number in range(20):
            await churn(engine, [number])
            sizes.append(len(store._entries))
        assert 3 * sizes[0] // 2 < min(sizes[6:]) and max(sizes) < 7 * sizes[0]
        assert store._entries[1].time_us < (engine.clock.now() - 2 * HOUR).timestamp() * 1e6
        await engine.clock.advance(7 * HOUR)
        assert len(store._entries) == 1
        assert (await engine.wait("job-0")).result == 0
        assert await engine.history.verify(strict=True)
    with pytest.raises(InvalidInputError, match="needs an archive"):
        Engine(store, archive_after=HOUR)


async def test_it_schedules_on_while_the_archive_cannot_be_written(folder, caplog):
    folder.touch()
    options = {"clock": ManualClock(), "archive": folder, "archive_after": 0}
    async with Engine(":memory:", **options) as engine:
        await engine.register_node(Node("n1"))
        await engine.clock.advance(timedelta(seconds=5))
        await run(engine, batch("job"))
        assert "cannot be written" in caplog.text
        folder.unlink()
        await engine.clock.advance(timedelta(minutes=2))
        assert (await engine._store.cut_point()).position == engine.state.position


async def test_a_store_of_the_first_release_is_refused_before_any_file_is_written(folder):
    class FirstRelease(MemoryStore):
        cut, trim = EventStore.cut, EventStore.trim

    await write_past(store := FirstRelease(), jobs=1)
    with pytest.raises(StoreError, match="FirstRelease cannot be cut"):
        await History.archive(store, folder, before="now")
    assert not folder.exists()


async def test_snapshots_are_thinned_with_age(engine, monkeypatch):
    monkeypatch.setattr(snapshots, "SNAPSHOT_EVERY", 1)
    for number in range(120):
        await engine.annotate("n", str(number), node="n1")
        await turns(120)  # nobody waits for a snapshot
        await engine.clock.advance(12 * HOUR)
    kept, end = await engine._store.snapshot_positions(), engine.state.position
    assert kept[-6:] == list(range(end - 5, end + 1))
    assert len(kept) < 25
    assert max(later - earlier for earlier, later in pairwise([0, *kept])) <= 10


async def test_the_heartbeat_of_the_last_node_goes_with_it(engine):
    await engine.register_node(Node("n2", heartbeat_ttl=timedelta(seconds=10)))
    await engine.heartbeat("n2")
    await engine.mark_down("n2")
    await engine.remove_node("n2")
    await engine.clock.advance(HOUR)
    assert await engine._store.heartbeats() == {}
