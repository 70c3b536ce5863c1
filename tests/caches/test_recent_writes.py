"""What an engine remembers of its own writes saves reads, and never outlives the truth."""

import asyncio

import pytest

from rota import ConflictError, Engine, ManualClock, Node
from rota.eventstore import MemoryStore, SqliteStore
from tests.support import batch


async def placed(engine, id, **options):
    await engine.submit(batch(id, **options))
    await engine.settle()
    return engine.state.allocations(id)[-1].id


@pytest.fixture
async def two(tmp_path):
    """The first does not notice the second's writes by itself."""

    class Deaf(SqliteStore):
        async def wait(self, after):
            await asyncio.Event().wait()

    path, clock = tmp_path / "store.db", ManualClock()
    async with (
        Engine(Deaf(path), clock=clock) as engine,
        Engine(path, clock=clock, lead=False) as other,
    ):
        await engine.register_node(Node("n1"))
        yield engine, other


async def test_small_jobs_need_no_reading_back_and_share_one_look_at_the_end():
    class Counting(MemoryStore):
        calls = ()

        def __getattribute__(self, name):
            if name in ("tip", "read", "attachment", "read_attachments"):
                self.calls += (name,)
            return super().__getattribute__(name)

    async with Engine(store := Counting(), clock=ManualClock()) as engine:
        await engine.register_node(Node("n1"))
        ids = [await placed(engine, f"j{n}", payload=n) for n in range(5)]
        store.calls = ()
        assert [e.payload for e in await asyncio.gather(*map(engine.job_of, ids))] == [*range(5)]
        await engine.report(ids[0], "complete", result=7)
        assert (await engine.wait("j0")).result == 7
        assert store.calls == ("tip", "tip")


@pytest.mark.parametrize("by_another", [False, True])
async def test_a_redaction_reaches_what_is_remembered(two, by_another):
    engine, other = two
    done, running = await placed(engine, "done"), await placed(engine, "running", payload="secret")
    await engine.report(done, "complete", result="secret")
    await (other if by_another else engine).redact("running")
    with pytest.raises(ConflictError, match="redacted"):
        await engine.job_of(running)
    assert (await engine.wait("done")).result == "secret"
    await (other if by_another else engine).redact("done")
    assert (await engine.wait("done")).results == {}


@pytest.mark.parametrize("by_another", [False, True])
async def test_wait_does_not_answer_with_the_ending_of_an_older_version(two, by_another):
    engine, other = two
    await engine.report(await placed(engine, "j"), "complete", result="old")
    again = asyncio.create_task((other if by_another else engine).submit(batch("j", cpu=7)))
    await (again if by_another else asyncio.sleep(0))
    waiting = asyncio.create_task(engine.wait("j"))
    await again
    while len(engine.state.allocations("j")) < 2 and not waiting.done():
        await asyncio.sleep(0.001)
    await engine.report(engine.state.allocations("j")[-1].id, "complete", result="new")
    assert (await waiting).result == "new"
