"""What the stores that outlive a process do."""

import asyncio
import signal
import threading
from contextlib import AsyncExitStack

import anyio
import pytest

from rota.eventstore import StoreError, StoreFormatError, open_store
from tests.eventstore.logs import add, everything, line, output, process, sql, stream, turns, until


async def test_processes_create_and_append_at_once(target):
    body = """
        print("ready"), input()
        async with open_store(target) as store:
            print(store.salt.hex(), *[await add(store, 2) for _ in range(10)])
    """
    async with AsyncExitStack() as stack:
        children = [await stack.enter_async_context(process(target, body)) for _ in range(3)]
        assert [await line(child) for child in children] == ["ready"] * 3
        printed = await asyncio.gather(*(child.communicate(b"\n") for child in children))
    async with open_store(target) as store:
        log = await everything(store)
    assert [entry.position for entry in log] == list(range(1, 61))
    for child, (text, _) in zip(children, printed, strict=True):
        ends = [str(e.position) for e in log if e.ends_commit and e.actor == str(child.pid)]
        assert text.decode().split() == [store.salt.hex(), *ends]


async def test_many_stores_create_at_once(target):
    stores = [open_store(target) for _ in range(6)]
    await asyncio.gather(*(store.open() for store in stores))
    await asyncio.gather(*(store.close() for store in stores))
    assert len({store.salt for store in stores}) == 1


async def test_a_killed_writer_loses_nothing_acknowledged_and_frees_the_lease(target):
    body = """
        async with open_store(target) as store:
            print(await store.hold_lease("child", 600))
            while True:
                print(await add(store, 5))
    """
    async with open_store(target) as store, process(target, body) as child:
        assert await line(child) == "True"
        await store.wait(20)
        assert not await store.hold_lease("parent", 600)
        child.kill()
        printed, _ = await child.communicate()
        await until(lambda: store.hold_lease("parent", 600))
        log = await everything(store)
        assert len(log) % 5 == 0
        assert len(log) >= int(printed.split()[-1])
        assert await store.first_index_fault() is None


async def test_a_frozen_holder_loses_the_lease(target):
    body = """
        async with open_store(target) as store:
            print(await store.hold_lease("child", 0.1)), input()
            print(await store.hold_lease("child", 0.1))
    """
    async with open_store(target) as store, process(target, body) as child:
        assert await line(child) == "True"
        child.send_signal(signal.SIGSTOP)
        await until(lambda: store.hold_lease("parent", 600))
        child.send_signal(signal.SIGCONT)
        assert (await child.communicate(b"\n"))[0] == b"False\n"


async def test_a_script_that_never_closes_its_store_exits(target):
    body = """
        global store
        store = open_store(target)
        await store.open()
        print(await add(store))
    """
    assert await output(target, body) == ["1"]
    async with open_store(target) as store:
        assert (await store.tip()).position == 1


async def test_read_only_follows_a_writer_and_cannot_write(target):
    for options in ({"read_only": True}, {"create": False}):
        with pytest.raises(StoreError, match=r"does not exist|holds no Rota store"):
            await open_store(target, **options).open()
    async with open_store(target) as writer, open_store(target, read_only=True) as reader:
        waiting = asyncio.create_task(reader.wait(0))
        log = await add(writer)
        await waiting
        for write in (
            lambda: add(reader),
            lambda: reader.beat({"n1": 1}),
            lambda: reader.hold_lease("a", 1),
            lambda: reader.save_snapshot(1, [b"x"]),
            lambda: reader.restore(stream(), salt=b"x"),
        ):
            with pytest.raises(StoreError, match="read-only"):
                await write()
        assert await reader.read() == log


async def test_closing_ends_waits_and_leaves_nothing_running(target):
    tasks, threads = asyncio.all_tasks(), set(threading.enumerate())
    store = open_store(target)
    for delay in (1, 2, 4, 8, 30):
        opening = asyncio.create_task(store.open())
        await turns(delay)
        opening.cancel()
        await asyncio.wait([opening])
        await store.close()
    with anyio.CancelScope() as scope:
        async with store:
            await add(store)
            waits = asyncio.gather(store.wait(1), store.wait(1), return_exceptions=True)
            await store.hold_lease("a", 600)
            scope.cancel()
    assert [type(outcome) for outcome in await waits] == [StoreError] * 2
    with pytest.raises(StoreError, match="not open"):
        await store.tip()
    assert asyncio.all_tasks() == tasks
    assert {t for t in threading.enumerate() if not t.name.startswith("asyncio")} <= threads


async def test_an_edited_index_is_found(target):
    block = "" if isinstance(target, str) else ", 0"
    async with open_store(target) as store:
        await add(store, 9, subjects=("job", "node"))
        assert await store.first_index_fault() is None
        for statement, position in [
            (f"INSERT INTO {{}}subjects VALUES ('job', 99{block})", 99),
            (f"INSERT INTO {{}}subjects VALUES ('other', 8{block})", 8),
            ("DELETE FROM {}subjects WHERE position = 7 AND subject = 'job'", 7),
            ("UPDATE {}subjects SET subject = 'Job' WHERE position = 6 AND subject = 'job'", 6),
            ("UPDATE {}subjects SET position = 50 WHERE position = 5", 5),
            ("UPDATE {}entries SET subjects = '4' WHERE position = 4", 4),
            ("DELETE FROM {}entries WHERE position = 3", 3),
        ]:
            await sql(target, statement)
            assert await store.first_index_fault() == position


async def test_a_damaged_row_is_named(target):
    changes = [
        "subjects = '{\"a\":1}'",
        "causes = '[\"x\"]'",
        "hash = 'short'",
        "payload = 'a\x1eb'",
        r"type = '\004eoted'",
    ]
    if not isinstance(target, str):  # PostgreSQL's column types refuse these
        changes += ["time_us = 'noon'", "time_us = '1,2'", "ends_commit = 2", "actor = x'ff'"]
    async with open_store(target) as store:
        log = await add(store, 12)
        for position, change in zip(range(11, 0, -1), changes, strict=False):
            await sql(target, f"UPDATE {{}}entries SET {change} WHERE position = {position}")
            with pytest.raises(StoreFormatError, match=f"position {position} is damaged"):
                await store.read()
            assert await store.read(until=position - 1) == log[: position - 1]


async def test_a_newer_format_is_refused(target):
    async with open_store(target):
        pass
    is_url = isinstance(target, str)
    await sql(target, "UPDATE rota.store SET format = 3" if is_url else "PRAGMA user_version = 3")
    with pytest.raises(StoreFormatError, match=r"format 3.*upgrade Rota"):
        await open_store(target).open()
