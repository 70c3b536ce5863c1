"""`keep_attachments_for` erases what retired jobs left, and nothing that is needed."""

import json

import pytest
from msgspec.structs import replace

from rota import (
    ConflictError,
    Engine,
    History,
    Job,
    ManualClock,
    Node,
    OutputUpdate,
    Parameterized,
)
from rota.engine import EngineHistory
from rota.eventstore import EventStore, MemoryStore
from rota.projections.reading.archiving import archive_log
from rota.projections.reading.whole_log import WholeLog
from tests.archive.logs import CONFIG, HOUR, batch, run

KEEP = replace(CONFIG, keep_attachments_for=10 * HOUR)


async def opened(store):
    async with Engine(store, clock=ManualClock(), config=KEEP) as engine:
        await engine.register_node(Node("n1"))
        yield engine


@pytest.fixture
async def engine():
    async for each in opened(MemoryStore()):
        yield each


@pytest.fixture
async def any_engine(anywhere):
    async for each in opened(anywhere):
        yield each


async def stored(engine):
    contents = [json.loads(each.content) async for each in engine._store.attachments()]
    return sorted(each for each in contents if isinstance(each, str))


async def talk(engine, job, result):
    id = await run(engine, job, result=result)
    await engine.send_output(id, OutputUpdate(text="said"))
    return id


async def test_payload_result_and_output_go_on_record_even_if_the_job_is_archived(
    any_engine, folder
):
    engine = any_engine
    first = await talk(engine, batch("a", payload="pa"), "ra")
    await run(engine, batch("bare"))
    await engine.clock.advance(5 * HOUR)
    await talk(engine, batch("b", payload="pb"), "rb")
    await engine.submit(Job.single("web", payload="live"))
    await engine.clock.advance(HOUR)
    await archive_log(engine._store, folder, engine.state.position, engine.state)
    cut = engine.state.position
    await engine.clock.advance(4 * HOUR)
    assert await stored(engine) == ["live", "pa", "pb", "ra", "rb"]
    await engine.clock.advance(HOUR)
    assert await stored(engine) == ["live", "pb", "rb"]
    assert await engine._store.read_output(int(first[1:]), "text") == []
    await engine.clock.advance(5 * HOUR)
    assert await stored(engine) == ["live"]
    assert [each.event.job async for each in engine.history.records(after=cut)] == ["a", "b"]
    assert await engine._store.leftovers(after=0, limit=9) == []
    whole = EngineHistory(WholeLog(engine._store, folder), lambda: True, [])
    found = await whole.verify(strict=True)
    assert (found.ok, found.attachments_missing) == (True, 0)


async def test_a_later_life_keeps_what_it_shares_and_the_rest_goes(any_engine):
    engine = any_engine
    first = await talk(engine, batch("job", payload="same", items=["piece"]), "old")
    await engine.clock.advance(HOUR)
    second = await talk(engine, batch("job", payload="same", items=["piece"]), "new")
    await engine.clock.advance(HOUR)
    await engine.submit(batch("job", payload="third", items=["piece"]))
    await engine.clock.advance(8.5 * HOUR)
    assert await stored(engine) == ["new", "same", "third"]
    assert [await engine.history.output(id) for id in (first, second)] == ["", "said"]
    await engine.clock.advance(HOUR)
    assert await stored(engine) == ["third"]
    spec = await engine.history.unseal(engine.state.job("job").spec)
    assert list(spec.groups[0].items) == ["piece"]


async def test_a_later_life_is_safe_when_the_archive_is_not_at_hand(engine, folder):
    for payload in ("one", "two"):
        await run(engine, batch("job", payload=payload))
        await engine.clock.advance(4 * HOUR)
    await History.archive(engine._store, folder, before="now")
    await engine.clock.advance(4 * HOUR)
    assert "two" in await stored(engine)
    await engine.clock.advance(4 * HOUR)
    assert await stored(engine) == []


async def test_a_dependent_and_a_child_keep_what_they_need_until_they_leave(engine):
    await run(engine, batch("first"), result="input")
    await engine.submit(batch("second", after=["first"], cpu=10**6))
    await engine.submit(batch("form", parameterized=Parameterized(), env={}, config={"a": 1}))
    child = (await engine.dispatch("form")).job
    await engine.stop_job("form")
    await engine.clock.advance(30 * HOUR)
    assert "form" not in engine.state.jobs
    assert {each.owner async for each in engine._store.attachments()} == {"first", "form"}
    await engine.stop_job("second")
    await engine.report(engine.state.allocations(child)[0].id, "complete")
    await engine.clock.advance(HOUR)
    assert [each async for each in engine._store.attachments()] == []


async def test_a_retry_keeps_the_content_and_after_expiry_needs_a_spec(engine):
    await engine.submit(job := batch("job", payload="needed", count=2))
    await engine.settle()
    for each, status in zip(engine.state.allocations("job"), ("complete", "failed"), strict=True):
        await engine.report(each.id, status, result="done" if status == "complete" else None)
    await engine.send_output(each.id, OutputUpdate(text="why it failed"))
    await engine.clock.advance(9 * HOUR)
    await engine.retry("job")
    await engine.clock.advance(2 * HOUR)
    await engine.report(engine.state.allocations("job")[-1].id, "failed")
    await engine.clock.advance(9 * HOUR)
    assert await stored(engine) == ["done", "needed"]
    assert await engine.history.output(each.id) == "why it failed"
    await engine.clock.advance(2 * HOUR)
    with pytest.raises(ConflictError):
        await engine.retry("job")
    await engine.retry("job", spec=job)
    assert await stored(engine) == ["needed"]


@pytest.mark.parametrize("job", [batch("job", payload="same"), batch("new", after=["job"])])
async def test_what_is_submitted_during_the_search_is_seen(job):
    class Racing(MemoryStore):
        async def holdings(self, owners):
            found = await super().holdings(owners)
            if engine.clock.now() > start + 10 * HOUR and job.id not in engine.state.jobs:
                await engine.submit(job)
            return found

    async for engine in opened(Racing()):
        start = engine.clock.now()
        await run(engine, batch("job", payload="same"))
        await engine.clock.advance(12 * HOUR)
        assert job.id in engine.state.jobs and await stored(engine) == ["same"]


async def test_setting_it_later_reaches_old_jobs_in_a_store_of_the_first_release():
    class FirstRelease(MemoryStore):
        holdings = EventStore.holdings

    async with Engine(FirstRelease(), clock=ManualClock(), config=CONFIG) as engine:
        await engine.register_node(Node("n1"))
        await run(engine, batch("job", payload="old"))
        await engine.clock.advance(100 * HOUR)
        assert await stored(engine) == ["old"]
        await engine.configure(replace(CONFIG, keep_attachments_for="1h"))
        await engine.settle()
        assert await stored(engine) == []
