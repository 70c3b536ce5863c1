"""Stores of the real first release, on SQLite and PostgreSQL, on their way to format 2."""

import asyncio
import secrets

import pytest

from rota import Engine, History, ManualClock, OutputUpdate
from rota.eventstore import open_store
from tests.eventstore.conftest import path, postgres, postgres_url, target  # noqa: F401
from tests.eventstore.logs import process, sql, until

pytestmark = pytest.mark.slow

WRITER = """
import asyncio, os, sys
from rota import *
async def main():
    async with Engine(sys.argv[1]) as engine:
        await engine.register_node(Node("n1"))
        await engine.submit(Job.single("job", type="batch"))
        await engine.submit(Job.single("kept", type="batch", payload="precious"))
        await engine.settle()
        for gate in sys.argv[2:]:
            open(gate + ".ready", "w").close()
            while not os.path.exists(gate):
                await asyncio.sleep(0.01)
            await engine.redact("job")
            await engine.submit(Job.single("late", payload="more"))
asyncio.run(main())
"""
OPENER = """
import asyncio, sys
from rota import *
try:
    asyncio.run(History(sys.argv[1]).__aenter__())
except StoreError as error:
    print(error)
"""
KILLED_ON_SQLITE = """
from rota.eventstore.sqlite import file
def connect(*arguments, usual=file.connect):
    db = usual(*arguments)
    db.set_trace_callback(lambda text: "TRIGGER redacted" in text and os.kill(os.getpid(), 9))
    return db
file.connect = connect
await open_store(target).open()
"""


@pytest.fixture
async def old(old_release, target):  # noqa: F811
    await old_release.run("-c", WRITER, target)
    return target


async def shape(store):
    """The format, and whether there is a table for output."""
    if isinstance(store, str):
        query = "SELECT format, to_regclass('rota.output') IS NOT NULL FROM rota.store"
    else:
        query = "SELECT *, 'output' IN (SELECT name FROM sqlite_master) FROM pragma_user_version"
    return (await sql(store, query))[0]


async def kill_in_the_middle(store):
    if not isinstance(store, str):
        async with process(store, KILLED_ON_SQLITE) as child:
            assert await child.wait() == -9
        return
    import asyncpg

    waiting = (
        "FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
    )
    holder = await asyncpg.connect(store)
    await holder.execute("BEGIN; SELECT FROM rota.store FOR UPDATE")  # the last step needs this
    async with process(store, "await open_store(target).open()"):
        await until(lambda: sql(store, f"SELECT pid {waiting}"))
    await sql(store, f"SELECT pg_terminate_backend(pid, 5000) {waiting}")
    await holder.close()


async def test_it_is_migrated_whole_or_not_at_all_and_never_by_a_reader(old, old_release):
    async with History(old) as reader:
        anchor = (await reader.verify(strict=True)).anchor
        assert await reader.output("job.main[0]") == ""
        assert await shape(old) == (1, False)
        await kill_in_the_middle(old)
        assert await shape(old) == (1, False)

        stores = [open_store(old) for _ in range(3)]
        await asyncio.gather(*(each.open() for each in stores))
        await asyncio.gather(*(each.close() for each in stores))
        assert await shape(old) == (2, True)
        async with Engine(old, clock=ManualClock()) as engine:
            [run] = engine.state.allocations("job")
            await engine.send_output(run.id, OutputUpdate(text="hello"))
            assert (
                await engine.history.unseal(engine.state.job("kept").spec)
            ).payload == "precious"
        assert await reader.output(run.id) == "hello"
        assert await reader.verify(strict=True, anchors=[anchor])
    assert "has format 2" in await old_release.run("-c", OPENER, old)


async def test_a_running_old_process_goes_on_and_its_redaction_erases_output(
    old_release,
    target,  # noqa: F811
    tmp_path,
):
    running = asyncio.create_task(old_release.run("-c", WRITER, target, tmp_path / "gate"))
    await until(lambda: asyncio.to_thread((tmp_path / "gate.ready").exists))
    async with Engine(target, lead=False) as engine:
        [run] = engine.state.allocations("job")
        await engine.send_output(run.id, OutputUpdate(text="secret"))
        assert await engine.history.output(run.id) == "secret"
        (tmp_path / "gate").touch()
        await running
        assert await sql(target, "SELECT count(*) FROM {}output") == [(0,)]
        late = (await engine.refresh()).job("late")
        assert (await engine.history.unseal(late.spec)).payload == "more"


async def test_a_role_that_owns_nothing_works_before_and_after(old_release, postgres_url):  # noqa: F811
    await old_release.run("-c", WRITER, postgres_url)
    role = f"rota_test_{secrets.token_hex(4)}"
    await sql(postgres_url, f"CREATE ROLE {role}")
    try:
        for grant in ("USAGE ON SCHEMA", "ALL ON ALL TABLES IN SCHEMA"):
            await sql(postgres_url, f"GRANT {grant} rota TO {role}")
        url = f"{postgres_url}{'&' if '?' in postgres_url else '?'}options=-crole%3D{role}"
        async with Engine(url, lead=False) as engine:
            [run] = engine.state.allocations("job")
            await engine.send_output(run.id, OutputUpdate(text="dropped"))
            assert await shape(postgres_url) == (1, False)
            async with open_store(postgres_url):
                await engine.send_output(run.id, OutputUpdate(text="kept"))
            assert await engine.history.output(run.id) == "kept"
            await engine.redact("job")
    finally:
        await sql(postgres_url, f"DROP OWNED BY {role}")
        await sql(postgres_url, f"DROP ROLE {role}")
