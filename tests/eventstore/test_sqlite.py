"""What is particular to a file."""

import asyncio
import logging
import os
import random
import re
import shutil
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

import pytest

from rota.eventstore import Attachment, SqliteStore, StoreError, StoreFormatError
from tests.eventstore.logs import add, everything, line, output, process, sql, turns


def files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def another_connection(path):
    return closing(sqlite3.connect(path, isolation_level=None))


async def test_sql_tools_can_read_the_log(path):
    async with SqliteStore(path) as store:
        await add(store, subjects=("job:wéb",), actor="bot")
    query = "SELECT type, subject, actor, json_extract(payload, '$.n') FROM entries JOIN subjects"
    assert await sql(path, query) == [("Noted", "job:wéb", "bot", 1)]
    assert await sql(path, "PRAGMA journal_mode") == [("wal",)]


@pytest.mark.parametrize("content", [b"\n", b"job = 1\n" * 900, "DELETE", "WAL"], ids=len)
@pytest.mark.parametrize("read_only", [False, True])
async def test_another_kind_of_file_is_refused_untouched(path, content, read_only):
    if isinstance(content, bytes):
        path.write_bytes(content)
    else:
        with another_connection(path) as db:
            db.executescript(f"PRAGMA journal_mode = {content}; CREATE TABLE entries (x)")
    before, changed = files(path.parent), path.parent.stat().st_mtime_ns
    with pytest.raises(StoreFormatError, match=r"cluster\.db is not a Rota store"):
        await SqliteStore(path, read_only=read_only).open()
    assert (files(path.parent), path.parent.stat().st_mtime_ns) == (before, changed)


async def test_an_empty_file_becomes_a_store_and_a_directory_does_not(path):
    with pytest.raises(StoreFormatError, match="not a regular file"):
        await SqliteStore(path.parent).open()
    path.touch()
    with pytest.raises(StoreFormatError, match="empty"):
        await SqliteStore(path, read_only=True).open()
    async with SqliteStore(path) as store:
        assert await add(store) == await store.read()


@pytest.mark.parametrize("name", ["a?mode=ro", "a#b", "100%41", "a b é😀", "file:x", "[a]*"])
async def test_odd_names(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    async with SqliteStore(name) as store, SqliteStore(name) as other:
        assert await add(store) == await other.read()
        assert await store.hold_lease("a", 600)
        assert not await other.hold_lease("b", 600)
    assert list(files(tmp_path)) == [name]


async def test_a_link_is_the_same_store(path):
    link = path.with_name("link.db")
    link.symlink_to(path)
    async with SqliteStore(link) as linked, SqliteStore(path) as store:
        assert await add(linked) == await store.read()
        assert await linked.hold_lease("a", 600)
        assert not await store.hold_lease("b", 600)


async def test_reading_leaves_the_directory_as_it_was(path):
    async with SqliteStore(path) as store:
        log = await add(store, 3)
    before = files(path.parent)
    async with SqliteStore(path, read_only=True) as reader:
        assert await reader.read() == log
        assert await reader.first_index_fault() is None
    assert files(path.parent) == before


async def test_an_index_row_hidden_in_another_block_is_found(path):
    async with SqliteStore(path) as store:
        await add(store, 3, subjects=("job",))
        await sql(path, "INSERT INTO subjects VALUES ('job', 3, 7)")
        assert await store.first_index_fault() == 3
        await sql(path, "UPDATE subjects SET block = 7 WHERE position = 2")
        assert await store.first_index_fault() == 2


async def test_a_missing_directory(tmp_path):
    store = SqliteStore(tmp_path / "missing" / "cluster.db")
    with pytest.raises(StoreError, match=r"directory .*missing does not exist"):
        await store.open()
    (tmp_path / "missing").mkdir()
    async with store:
        assert await add(store) == await store.read()


@pytest.mark.parametrize("cut", [lambda n: 50, lambda n: 4096, lambda n: n - 4096, lambda n: n - 9])
async def test_a_truncated_file(path, cut):
    async with SqliteStore(path) as store:
        log = await add(store, 300)
    whole = path.read_bytes()
    path.write_bytes(rest := whole[: cut(len(whole))])
    with pytest.raises(StoreFormatError, match=r"truncated|not a Rota store"):
        await store.open()
    assert files(path.parent) == {path.name: rest}
    path.write_bytes(whole)
    async with store:
        assert await store.read() == log


async def test_a_held_lock_stops_only_writes(path):
    async with SqliteStore(path) as leader:
        log = await add(leader)
        await leader.hold_lease("leader", 600)
        with another_connection(path) as db:
            db.execute("BEGIN IMMEDIATE")
            db.execute("DELETE FROM entries")
            async with SqliteStore(path, timeout=0.02) as store:
                with pytest.raises(StoreError, match="locked by another process"):
                    await add(store)
                assert await store.read() == log
                assert not await store.hold_lease("follower", 600)
                db.rollback()
                assert log + await add(store) == await store.read()


async def test_a_cancelled_append_cannot_land_after_a_read_missed_it(path):
    async with SqliteStore(path) as store:
        with another_connection(path) as db:
            db.execute("BEGIN IMMEDIATE")
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(add(store), 0.05)
            reading = asyncio.create_task(store.tip())
            await turns(50)
        seen = await reading
    async with store:
        assert await store.tip() == seen


async def test_a_full_disk(path):
    body = """
        import resource
        unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
        async with open_store(target) as store:
            resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, unlimited[1]))
            try:
                while True:
                    last = await add(store, 4, b"1" * 5000)
            except StoreError as error:
                print(error)
            print((await store.tip()).position - last)
            resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
            print(await add(store) - last)
    """
    error, *growth = await output(path, body)
    assert "disk may be full" in error
    assert growth == ["0", "1"]


@pytest.mark.parametrize(("file_mode", "directory_mode"), [(0o444, 0o777), (0o666, 0o555)])
async def test_a_read_only_file_or_directory(file_mode, directory_mode):
    body = """
        async with open_store(target, read_only=True):  # load every module while we may
            pass
        if os.getuid() == 0:  # permissions mean nothing to root
            os.setuid(65534)
        print("ready"), input()
        writer = open_store(target)
        try:
            await writer.open()
        except StoreError as error:
            print(error)
        async with open_store(target, read_only=True) as reader:
            print(len(await reader.read()), *os.listdir(os.path.dirname(target))), input()
            print(len(await reader.read()))
        async with writer:
            print(await add(writer))
    """
    with tempfile.TemporaryDirectory() as directory:  # pytest's own is closed to other users
        path = Path(directory, "cluster.db")
        async with SqliteStore(path) as store:
            await add(store)
        async with process(path, body) as child:
            assert await line(child) == "ready"
            path.chmod(file_mode), os.chmod(directory, directory_mode)
            child.stdin.write(b"\n")
            assert await line(child) == f"{path} or its directory is read-only"
            assert await line(child) == "1 cluster.db"
            path.chmod(0o666), os.chmod(directory, 0o777)
            async with store:
                await add(store)
                assert (await child.communicate(b"\n"))[0].split() == [b"2", b"3"]


def on_disk(path):
    # Closing these files drops this process's locks, which is harmless with no other process.
    return b"".join(files(path.parent).values())


async def test_erased_content_is_nowhere_on_disk(path):
    # With rows of mixed sizes coming and going, plain deletion leaves copies behind.
    choose, marks = random.Random(0), {}
    async with SqliteStore(path) as store:
        for turn in range(30):
            attachments = []
            for number in range(40):
                owner, mark = f"job{choose.randrange(30)}", b"<secret %d.%d>" % (turn, number)
                marks.setdefault(owner, []).append(mark)
                content = mark * choose.choice([1, 3, 10, 30, 100, 400])
                attachments.append(Attachment(str(choose.random()), owner, content))
            await add(store, attachments=attachments)
            owners = choose.sample(sorted(marks), 4)
            await add(store, erase=owners)
            for owner in owners:
                del marks[owner]
            found = set(re.findall(rb"<secret [\d.]+>", on_disk(path)))
            assert found == {mark for kept in marks.values() for mark in kept}


async def test_an_erasure_held_up_by_a_reader_is_finished_later(path, caplog):
    caplog.set_level(logging.DEBUG)
    async with SqliteStore(path, timeout=0.05) as store:
        await add(store, attachments=[Attachment("d", "job", b"hunter2")])
        assert await store.attachment("d") == b"hunter2"
        with another_connection(path) as db:
            db.execute("BEGIN")
            db.execute("SELECT * FROM entries").fetchall()
            await add(store, erase=["job"])
        assert "stay on disk until a later write" in caplog.text
        await add(store)
        assert b"hunter2" not in on_disk(path)
        assert len(await everything(store)) == 3
    assert "hunter2" not in caplog.text


async def test_a_follower_notices_another_process_just_after_its_own_append(path):
    async with SqliteStore(path) as store, SqliteStore(path) as other:
        await add(store)
        await add(other)
        await asyncio.wait_for(store.wait(1), 10)
        assert (await store.tip()).position == 2


async def test_a_crashed_store_on_a_read_only_disk_is_read_with_its_wal(path):
    crash = """
        async with open_store(target) as store:
            await add(store, 3)
            os._exit(0)
    """
    read = f"""
        async with open_store({str(path)!r}):  # load every module while we may
            pass
        if os.getuid() == 0:  # permissions mean nothing to root
            os.setuid(65534)
        async with open_store(target, read_only=True) as reader:
            print(len(await reader.read()), await reader.first_index_fault())
    """
    await output(path, crash)
    with tempfile.TemporaryDirectory() as directory:  # pytest's own is closed to other users
        for name in (path.name, f"{path.name}-wal"):
            Path(shutil.copy(path.with_name(name), directory)).chmod(0o444)
        os.chmod(directory, 0o555)
        before = files(Path(directory))
        assert await output(Path(directory, path.name), read) == ["3 None"]
        assert files(Path(directory)) == before


@pytest.mark.parametrize("step", [3600, -3600])
async def test_the_lease_ignores_a_step_of_the_wall_clock(path, monkeypatch, step):
    async with SqliteStore(path) as store, SqliteStore(path) as other:
        assert await store.hold_lease("a", 600 if step > 0 else 0.01)
        monkeypatch.setattr(time, "time", lambda real=time.time: real() + step)
        await asyncio.sleep(0.02)
        assert await other.hold_lease("b", 600) == (step < 0)
