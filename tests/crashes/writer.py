"""A busy engine in a process of its own, which tells its parent of each acknowledged call."""

import asyncio
import multiprocessing
from contextlib import contextmanager
from itertools import count
from unittest.mock import patch

from rota import Engine, History, Job, Node, Port
from rota.projections.model.policies import Gang

_CLIENTS = 4
_PATIENCE_SECONDS = 60
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload([__name__])


@contextmanager
def child(routine, *arguments):
    """Run `routine(pipe, *arguments)` in another process. Yields that, and this end of the pipe."""
    ours, theirs = _processes.Pipe()
    process = _processes.Process(target=_run, args=(routine, theirs, *arguments))
    process.start()
    theirs.close()
    try:
        yield process, ours
    finally:
        process.kill()
        process.join()
        ours.close()


def receive(pipe):
    if not pipe.poll(_PATIENCE_SECONDS):
        raise TimeoutError("the other process says nothing")
    return pipe.recv()


def _run(routine, *arguments):
    asyncio.run(routine(*arguments))


def gang(id):
    """Its commits have many events, and an attachment."""
    return Job.single(id, type="batch", count=3, gang=Gang(), ports=[Port("rpc")], payload=id * 50)


async def write_for_ever(pipe, path, prefix):
    with patch("rota.projections.reading.snapshots.SNAPSHOT_EVERY", 150):
        pipe.send("opening")
        async with Engine(path) as engine, asyncio.TaskGroup() as clients:
            await engine.register_node(Node("n1", cpu=10**6, memory_mb=10**7))
            for number in range(_CLIENTS):
                clients.create_task(_client(engine, pipe, f"{prefix}-{number}"))


async def _client(engine, pipe, name):
    async def call(command, *arguments, **options):
        actor = f"{name}-call-{next(calls)}"
        receipt = await command(*arguments, actor=actor, key=actor, **options)
        pipe.send((receipt.position, actor))

    calls = count()
    for number in count():
        id = f"{name}-{number}"
        await call(engine.submit, gang(id))
        while not (allocations := engine.state.allocations(id)):
            await engine.refresh()
        for each in allocations:
            await call(engine.report, each.id, "complete", result={"of": each.name})
        if number % 3 == 0:
            await call(engine.redact, id)


async def check_store(path, acknowledged):
    """An engine takes the store over, and nothing that was acknowledged is missing."""
    async with Engine(path, lead=False) as engine:
        state = engine.state
    async with History(path) as history:
        verification = await history.verify()
        records = {record.position: record async for record in history.records()}
    assert verification.ok, verification.fault
    assert sorted(records) == list(range(1, state.position + 1))
    assert not records or records[state.position].ends_commit, "the last commit is partial"
    for position, actor in acknowledged:
        found = records.get(position)
        assert found and (found.actor, found.ends_commit) == (actor, True), f"{actor} is lost"
    for id in state.jobs:
        assert len(state.allocations(id)) in (0, 3), f"the gang {id} is partial"
    return state
