"""Archiving that is killed, runs out of disk, has rivals, or meets the first release.

ROTA_KILLS=200 makes the long run.
"""

import asyncio
import errno
import json
import os
import random
import resource
import signal
from collections import Counter
from contextlib import contextmanager

import pytest

from rota import Engine, History, StoreError
from rota.eventstore import open_store
from tests.archive.logs import churn, write_past
from tests.compatibility.releases import old_release  # noqa: F401
from tests.compatibility.test_migration import OPENER, WRITER
from tests.eventstore.logs import line, process, sql

KILLS = int(os.environ.get("ROTA_KILLS", 6))

# Each line that it is sent forks one archiver, which is killed at that call or return in the code
# that touches files or the database. A timer would always fire at the start on a busy machine.
ARCHIVERS = """
import itertools, threading, traceback
from rota import History
from rota.eventstore.archive import catalogue
from rota.projections.reading import archiving
archiving.SEGMENT_ENTRIES, catalogue.FANOUT = 5, 3
TOUCHING = ("archive/folder.py", "eventstore/sqlite/", "eventstore/postgres/")
def serve():
    for order in sys.stdin:
        folder, before, last = order.split()
        if (child := os.fork()) == 0:
            begun, moments = [], itertools.count()
            def watch(frame, *_):
                if frame.f_code is archiving._Archiver._step.__code__:
                    begun.append(True)
                if begun and any(part in frame.f_code.co_filename for part in TOUCHING):
                    if next(moments) == int(last):
                        os.kill(os.getpid(), 9)
            threading.setprofile(watch)
            sys.setprofile(watch)
            try:
                asyncio.run(History.archive(target, folder, before=before))
            except BaseException:
                traceback.print_exc()
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
thread = threading.Thread(target=serve)
thread.start()
thread.join()
"""


async def records(store, folder=None, after=0):
    async with History(store, archive=folder) as history:
        return [each.hash async for each in history.records(after=after)]


async def check_whole(store, folder, expected):
    assert (await records(store, folder))[: len(expected)] == expected
    async with History(store, archive=folder) as history:
        found = await history.verify(strict=True)
        assert found.ok, found.fault


async def left_by_kill(target, folder, store):
    cut = (await store.cut_point()).position
    if await sql(target, f"SELECT 1 FROM {{}}entries WHERE position < {cut}"):
        return "entries to delete"
    if any(int(each.name.split("-")[2][:13]) > cut for each in folder.glob(".draft-*")):
        return "a draft"
    return "files" if any(int(each.name[:13]) > cut for each in folder.glob("0*")) else "nothing"


@pytest.mark.slow
async def test_a_kill_at_any_point_loses_nothing(target, folder):
    draw, number, moments, left = random.Random(7), 100, 2500, Counter()
    clock = await write_past(target, jobs=4)
    async with Engine(target, clock=clock) as engine, process(target, ARCHIVERS, 3000) as child:
        expected = await records(target)
        while left.total() < KILLS:
            cut = (await engine._store.cut_point()).position
            if engine.state.position - cut < 40:
                await churn(engine, range(number, number := number + 3))
                new = engine.history.records(after=len(expected))
                expected += [each.hash async for each in new]
            before = engine.state.position - draw.randrange(10)
            child.stdin.write(f"{folder} {before} {draw.randrange(moments)}\n".encode())
            status = await line(child)
            assert status in ("0", "-9")
            if status == "-9":
                left[await left_by_kill(target, folder, engine._store)] += 1
            # Stores differ in a step's length, so aim at half of the runs getting past a cut.
            moments += moments // (10 if (await engine._store.cut_point()).position == cut else -10)
            start = max(0, cut - 50)  # the rest is read at the end
            assert await records(target, folder, start) == expected[start:]
    print(left)
    assert len(left) == 4 or KILLS < 200, "the kills missed a phase"
    done = await History.archive(target, folder, before="now")
    await check_whole(target, folder, expected)
    assert await sql(target, "SELECT position FROM {}entries") == [(done.position,)]
    assert not list(folder.glob(".draft-*"))


async def test_two_archivers_and_a_writer_share_a_store(target, folder):
    clock = await write_past(target, jobs=8)
    expected = await records(target)
    async with Engine(target, clock=clock) as engine:
        rivals = (History.archive(target, folder, before=at) for at in (77, "now"))
        *runs, _ = await asyncio.gather(*rivals, churn(engine, range(100, 103)))
    assert sum(each.entries for each in runs) >= max(each.position for each in runs)
    await check_whole(target, folder, expected)


@contextmanager
def room_for(size):
    """No file can grow past this size."""
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
        signal.signal(signal.SIGXFSZ, handler)


async def test_a_store_whose_disk_fills_at_any_point_loses_nothing(path, folder):
    await write_past(path, jobs=6)
    expected, failures = await records(path), 0
    for size in range(40_000, 400_000, 17_000):
        try:
            with room_for(size):
                await History.archive(path, folder, before="now")
        except StoreError as error:
            assert "the disk may be full" in str(error) or "the disk is full" in str(error)
            failures += 1
        assert await records(path, folder) == expected
    assert failures > 3
    await History.archive(path, folder, before="now")
    await check_whole(path, folder, expected)


@pytest.mark.parametrize("call", ["fsync", "link"])
async def test_an_archive_whose_disk_fills_at_any_point_loses_nothing(folder, monkeypatch, call):
    await write_past(store := open_store(":memory:"), jobs=8)
    expected, usual, left = await records(store), getattr(os, call), 0

    def until_full(*arguments):
        nonlocal left
        if (left := left - 1) < 0:
            raise OSError(errno.ENOSPC, "No space left on device")
        return usual(*arguments)

    monkeypatch.setattr(os, call, until_full)
    for room in range(100):
        left = room
        try:
            await History.archive(store, folder, before="now")
            break
        except StoreError as error:
            assert "No space left" in str(error)
        assert await records(store, folder) == expected
        assert not list(folder.glob(".draft-*"))
    assert room > 3
    await check_whole(store, folder, expected)


async def test_nothing_leaves_the_store_if_a_segment_reads_back_wrong(folder, monkeypatch):
    await write_past(store := open_store(":memory:"), jobs=2)
    usual = os.link
    monkeypatch.setattr(os, "link", lambda draft, name: (usual(draft, name), os.truncate(name, 99)))
    with pytest.raises(StoreError, match="is damaged"):
        await History.archive(store, folder, before="now")
    assert (await store.cut_point()).position == 0


@pytest.mark.slow
async def test_a_store_of_the_first_release_keeps_its_anchors(old_release, target, folder):  # noqa: F811
    await old_release.run("-c", WRITER, target)
    anchor = json.loads(await old_release.run("-m", "rota", "verify", target, "--json"))["anchor"]
    assert (await History.archive(target, folder, before="now")).entries
    for archive in (folder, None):
        async with History(target, archive=archive) as history:
            assert await history.verify(anchors=[anchor], strict=True)
    assert "upgrade Rota" in await old_release.run("-c", OPENER, target)
