"""A primary with a synchronous standby: nothing is shown that a failover could take back."""

import asyncio
from contextlib import suppress

import pytest

from rota import Engine, Job, StoreError
from rota.eventstore import PostgresStore
from tests.eventstore.logs import add, commit, stream, until
from tests.postgres import query

pytestmark = pytest.mark.slow

WAITING = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep'"


@pytest.fixture
def url(replicated):
    with replicated.primary.database() as url:
        yield url


def on_standby(pair, url):
    return url.replace(f":{pair.primary.port}/", f":{pair.standby.port}/")


async def unconfirmed(pair, work, how="terminate"):
    """With the standby stopped, run `work`, and end each wait of its commits until it fails."""
    await asyncio.to_thread(pair.standby.stop, crash=True)
    task = asyncio.ensure_future(work)
    await until(lambda: query(pair.primary.url, WAITING))
    if how == "restart":
        await asyncio.to_thread(pair.primary.restart, crash=True)
    while not task.done():
        if how != "timeout":
            await pair.end_waits("cancel" if how == "cancel" else "terminate")
        await asyncio.wait([task], timeout=0.02)
    with pytest.raises(StoreError):
        await task
    await pair.end_waits()


@pytest.mark.parametrize("how", ["cancel", "terminate", "timeout", "restart"])
async def test_a_commit_is_hidden_until_it_is_confirmed_however_its_wait_ended(
    replicated, url, how
):
    async with PostgresStore(url, timeout=0.3) as store:
        first = await add(store, subjects=("job",))
        hidden = commit(first[-1].tip, 2, subjects=("job",))
        await unconfirmed(replicated, store.append(hidden, after=first[-1].tip), how)
        assert await query(url, "SELECT count(*) FROM rota.entries") == [(3,)]

        async with PostgresStore(url, read_only=True) as reader:
            assert await reader.tip() == first[-1].tip
            assert await reader.position_at(2**60) == 1
            for filters in ({}, {"subject": "job"}, {"types": ["Noted"]}, {"newest_first": True}):
                assert await reader.read(**filters) == first
            assert await store.read(until=1) == first
            await unconfirmed(replicated, store.tip(), "cancel")

            waiting = asyncio.create_task(reader.wait(1))
            await asyncio.to_thread(replicated.standby.start)
            await until(lambda: works(store.tip()))
            await waiting
            assert await reader.read() == first + hidden


async def works(call):
    with suppress(StoreError):
        await call
        return True


async def test_no_repeat_is_acknowledged_and_a_failover_takes_back_nothing_shown(replicated, url):
    both, payroll = replicated.with_both(url), Job.single("payroll")
    async with Engine(both, lead=False) as engine, Engine(both, lead=False) as other:
        await engine.submit(Job.single("confirmed"))
        for each, key in [(engine, "k"), (engine, "k"), (other, "k"), (other, None)]:
            await unconfirmed(replicated, each.submit(payroll, key=key), "cancel")
        assert set(engine.state.jobs) == set(other.state.jobs) == {"confirmed"}

        await asyncio.to_thread(replicated.fail_over)
        assert set((await other.refresh()).jobs) == {"confirmed"}
        assert (await engine.submit(payroll, key="k")).changed


async def test_a_commit_whose_writer_is_gone_is_confirmed_by_another(replicated, url, monkeypatch):
    monkeypatch.setattr("rota.eventstore.postgres.session._ORPHANED_SECONDS", 0)
    monkeypatch.setattr("rota.eventstore.postgres.session._POLL_SECONDS", 0.02)
    async with PostgresStore(url) as gone:
        await unconfirmed(replicated, gone.restore(stream(*commit()), salt=b"new"))
    async with PostgresStore(url) as store:
        assert await store.read() == []
        await asyncio.to_thread(replicated.standby.start)
        await asyncio.wait_for(store.wait(0), 30)
        assert await store.read() == commit()


async def test_a_standby_can_be_read_and_followed_but_not_written(replicated, url):
    async with PostgresStore(f"{url}?synchronous_commit=remote_apply") as store:
        log = await add(store)
        async with PostgresStore(on_standby(replicated, url), read_only=True) as reader:
            assert await reader.read() == log
            waiting = asyncio.create_task(reader.wait(1))
            await add(store)
            await asyncio.wait_for(waiting, 30)
            assert await reader.first_index_fault() is None
    with pytest.raises(StoreError, match="read-only"):
        await PostgresStore(on_standby(replicated, url)).open()


async def test_a_reader_prefers_the_primary_and_a_writer_waits_for_it(replicated, url):
    both = replicated.with_both(url)
    async with PostgresStore(both) as store, PostgresStore(both, read_only=True) as reader:
        readers = "SELECT 1 FROM pg_stat_activity WHERE application_name = 'rota'"
        assert await query(replicated.standby.url, readers) == []
        log = await add(store)
        await asyncio.to_thread(replicated.primary.stop, crash=True)
        appending = asyncio.create_task(add(store))

        async def is_read():
            return await reader.read() == log

        await until(is_read)
        await asyncio.to_thread(replicated.primary.start)
        assert log + await appending == await store.read()
