"""Each gives a clear error, loses nothing acknowledged, and is over once its cause is gone."""

import os
import resource
import sqlite3
import tempfile
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest

from rota import Engine, History, Node
from rota.eventstore import SqliteStore, StoreError, StoreFormatError
from tests.crashes.writer import check_store, child, gang, receive

NODE = Node("n1", cpu=10**6, memory_mb=10**7)
NOBODY = 65534


async def submit(engine, id):
    return (await engine.submit(gang(id), actor=id)).position, id


async def fill(path, jobs):
    async with Engine(path) as engine:
        await engine.register_node(NODE)
        acknowledged = [await submit(engine, f"job-{number}") for number in range(jobs)]
        await engine.settle()
    return acknowledged, engine.state


async def outgrow_the_disk(pipe, path):
    """A limit on the size of files stands in for the disk's: either way, writes fail part-way."""
    limits, acknowledged = resource.getrlimit(resource.RLIMIT_FSIZE), []
    async with Engine(path) as engine:
        await engine.register_node(NODE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, limits[1]))
        try:
            for number in count():
                acknowledged.append(await submit(engine, f"job-{number}"))
        except StoreError as error:
            message = str(error)
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        acknowledged.append(await submit(engine, "afterwards"))
        await engine.settle()
    pipe.send((message, acknowledged))


async def test_a_full_disk(tmp_path):
    path = tmp_path / "cluster.db"
    with child(outgrow_the_disk, path) as (_, pipe):
        message, acknowledged = receive(pipe)
    assert message.startswith(f"{path} could not be read or written; the disk may be full")
    assert len(acknowledged) > 1
    state = await check_store(path, acknowledged)
    assert {id: job.active for id, job in state.jobs.items()} == {id: 3 for _, id in acknowledged}


async def open_as_a_plain_user(pipe, path):
    await fill(path.with_name("warm-up.db"), 1)  # load every module while that is still allowed
    if os.getuid() == 0:  # permissions mean nothing to root
        os.setuid(NOBODY)
    engine = Engine(path)
    try:
        async with engine:
            pipe.send("it opened")
    except StoreError as error:
        pipe.send(str(error))
    receive(pipe)
    async with engine:
        acknowledged = await submit(engine, "afterwards")
    pipe.send(acknowledged)


async def test_a_read_only_file():
    with tempfile.TemporaryDirectory() as directory:  # pytest's own is closed to other users
        path = Path(directory, "cluster.db")
        acknowledged, _ = await fill(path, 2)
        path.parent.chmod(0o777)
        path.chmod(0o444)
        with child(open_as_a_plain_user, path) as (_, pipe):
            assert receive(pipe) == f"{path} or its directory is read-only"
            path.chmod(0o666)
            pipe.send("go on")
            acknowledged.append(receive(pipe))
        assert len((await check_store(path, acknowledged)).jobs) == 3


async def hold_the_write_lock(pipe, path):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute("BEGIN IMMEDIATE")
        pipe.send("locked")
        receive(pipe)


async def test_a_file_locked_by_another_process(tmp_path):
    path = tmp_path / "cluster.db"
    acknowledged, before = await fill(path, 2)
    async with Engine(SqliteStore(path, timeout=0.1)) as engine:
        with child(hold_the_write_lock, path) as (_, pipe):
            assert receive(pipe) == "locked"
            with pytest.raises(StoreError, match=r"cluster\.db is locked by another process"):
                await submit(engine, "refused")
            assert engine.state == before
        acknowledged.append(await submit(engine, "afterwards"))
        await engine.settle()
    state = await check_store(path, acknowledged)
    assert {id: job.active for id, job in state.jobs.items()} == {id: 3 for _, id in acknowledged}


@pytest.mark.parametrize("missing", [1, 4096, 40_960])
async def test_a_truncated_database_is_refused_untouched(tmp_path, missing):
    path = tmp_path / "cluster.db"
    acknowledged, before = await fill(path, 10)
    whole = path.read_bytes()
    path.write_bytes(whole[:-missing])
    with pytest.raises(StoreFormatError, match=r"cluster\.db is damaged or truncated"):
        async with Engine(path):
            pass
    assert path.read_bytes() == whole[:-missing]
    path.write_bytes(whole)
    assert await check_store(path, acknowledged) == before


@pytest.mark.parametrize(
    "damage",
    [
        lambda chunks: chunks[:-1],
        lambda chunks: [*chunks[:-1], chunks[-1][:-5]],
        lambda chunks: [*chunks[:-1], bytes(len(chunks[-1]))],
    ],
    ids=["a chunk missing", "cut short", "zeroed"],
)
async def test_a_damaged_snapshot_is_reported_and_replaced_by_a_replay(
    tmp_path, monkeypatch, damage
):
    path = tmp_path / "cluster.db"
    monkeypatch.setattr("rota.projections.reading.snapshots.SNAPSHOT_EVERY", 30)
    acknowledged, before = await fill(path, 10)
    async with SqliteStore(path) as store:
        position = (await store.snapshot_positions())[-1]
        await store.save_snapshot(position, damage(await store.load_snapshot(position)))
    async with History(path) as history:
        fault = (await history.verify()).fault
    assert (fault.position, fault.code) == (position, "snapshot")
    assert await check_store(path, acknowledged) == before
