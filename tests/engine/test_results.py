"""Paging through a job's results while it runs."""

import asyncio
from datetime import timedelta

import pytest

from rota import (
    ConflictError,
    Engine,
    InvalidInputError,
    Job,
    ManualClock,
    Node,
    NotFoundError,
    Reschedule,
)
from rota.server import create_app
from tests.server.harness import TOKENS, client_for

ONCE_MORE = Reschedule(max_total=1, delay=timedelta(0))


@pytest.fixture
async def engine(tmp_path):
    async with Engine(tmp_path / "work.db", clock=ManualClock()) as engine:
        await engine.register_node(Node("n1"))
        await engine.submit(Job.single("job", type="batch", count=4, reschedule=ONCE_MORE))
        await engine.settle()
        yield engine


@pytest.fixture(params=["engine", "client"])
async def reader(request, engine):
    if request.param == "engine":
        yield engine
    else:
        async with client_for(create_app(engine, tokens=TOKENS), "ops") as client:
            yield client


async def end(engine, index, status="complete", **news):
    [run] = [each for each in engine.state.allocations() if each.index == index and each.is_live]
    await engine.report(run.id, status, **news)
    await engine.settle()


async def everything(reader, after=0):
    found = []
    while (page := await reader.results("job", after=after, limit=1)).results:
        found += [(e.index, e.failure.message if e.failure else e.value) for e in page.results]
        after = page.position
    return found


async def test_results_come_in_order_of_completion_across_retries_and_retirement(engine, reader):
    await end(engine, 2, result="two")
    await end(engine, 1, "failed", message="for now")
    await end(engine, 0)
    await end(engine, 1, "failed", message="for good")
    page = await reader.results("job")
    assert not page.has_ended
    await end(engine, 3, result="three")
    assert await everything(reader, page.position) == [(3, "three")]
    whole = [(2, "two"), (0, None), (1, "for good"), (3, "three")]
    assert await everything(reader) == whole

    await engine.clock.advance(timedelta(hours=2))
    assert "job" not in engine.state.jobs
    assert await everything(reader) == whole
    assert (page := await reader.results("job", timeout=60)).has_ended

    await engine.retry("job")
    await engine.settle()
    assert not (await reader.results("job", after=page.position)).has_ended
    await end(engine, 1, result="mended")
    assert await everything(reader, page.position) == [(1, "mended")]
    await engine.clock.advance(timedelta(hours=2))
    assert await everything(reader) == [(2, "two"), (0, None), (3, "three"), (1, "mended")]


async def test_a_reader_waits_for_the_next_result(engine, reader):
    waiting = asyncio.create_task(reader.results("job", timeout=60))
    await end(engine, 1, "failed")
    assert (await reader.results("job", timeout=0.01)).results == ()
    assert not waiting.done()
    await end(engine, 1, result=1)
    assert [each.name for each in (await waiting).results] == ["job.main[1]"]


async def test_what_is_run_again_by_a_new_version_is_left_out(engine):
    await end(engine, 0, result="old")
    await engine.submit(Job.single("job", type="batch", count=4, payload="new"))
    assert await everything(engine) == []


async def test_an_erased_result_is_told_from_none(engine, reader):
    for index in range(4):
        await end(engine, index, result=index or None)
    await engine.redact("job")
    page = await reader.results("job")
    assert [each.is_erased for each in page.results] == [False, True, True, True]
    assert (await reader.wait("job")).erased == ("job.main[1]", "job.main[2]", "job.main[3]")


async def test_wait_reads_results_together(engine, monkeypatch):
    for index in range(4):
        await end(engine, index, result=[index])
    monkeypatch.delattr(type(engine._store), "attachment")
    assert list((await engine.wait("job")).results.values()) == [[0], [1], [2], [3]]


async def test_bad_questions_are_refused(reader):
    with pytest.raises(NotFoundError, match="no job 'other'"):
        await reader.results("other")
    with pytest.raises(InvalidInputError, match="from 1 to 1,000"):
        await reader.results("job", limit=0)


async def test_once_holds_after_retirement_and_redaction(engine, reader):
    def job(payload, **options):
        return Job.single("once", type="batch", payload=payload, cpu=9999, **options)

    assert (await reader.submit(job("a"), once=True)).changed
    await engine.stop_job("once")
    await engine.redact("once")
    for _ in range(2):
        assert not (await reader.submit(job("a", priority=9), once=True)).changed
        with pytest.raises(ConflictError, match="different work"):
            await reader.submit(job("b"), once=True)
        await engine.clock.advance(timedelta(hours=2))
    assert "once" not in engine.state.jobs
    await reader.submit(job("a"), once=True, key="k")
    with pytest.raises(NotFoundError, match="redacted"):
        await engine.history.unseal(await reader.spec_of("once"))
