"""Output, progress and failures, from a driver to a reader."""

import asyncio
import re

import pytest

from rota import (
    Agent,
    Engine,
    InvalidInputError,
    Node,
    NotFoundError,
    OutputUpdate,
    RawExec,
    StoreError,
    Task,
    TaskError,
    TaskProgress,
)
from rota.client import AccessError
from rota.eventstore import EventStore, MemoryStore
from rota.projections.model.output import KEPT_CHARACTERS, PIECE_CHARACTERS
from rota.server import create_app
from tests.agent.helpers import Forever, Wire, advance, agent, batch, of_tasks, outcome
from tests.server.harness import TOKENS, client_for

RUN = "job.main[0]"
CUT = re.compile(r"\[rota: ([0-9,]+) characters cut\]\n")


async def test_all_of_it_is_there_when_the_end_is_seen_and_a_redaction_erases_it(tmp_path):
    async def driver(task):
        task.log("hush one")
        await asyncio.to_thread(task.log, "twö \0\ud800\n")
        task.progress(0.25)
        task.progress(0.5, "hush half")
        try:
            raise KeyError("hush" + " text")
        except KeyError as error:
            task.keep_failure(error)
        raise TaskError("KeyError")

    async with Engine(tmp_path / "s.db") as engine, agent(engine, driver):
        await outcome(engine, batch())
        found = await engine.history.read_output(RUN)
        assert found.text == "hush one\ntwö \0?\n" + found.failure.traceback
        assert (found.failure.error, found.failure.message) == ("KeyError", "'hush text'")
        assert "in driver" in found.failure.traceback and found.has_ended
        assert await engine.history.progress(RUN) == TaskProgress(0.5, "hush half")
        assert (await engine.history.read_output(RUN, after=5)).text.startswith("one\n")
        assert "hush" not in repr([each async for each in engine.history.records()])
        await engine.redact("job")
        found = await engine.history.read_output(RUN)
        assert (found.text, found.progress, found.failure) == ("", None, None)
    assert b"hush" not in (tmp_path / "s.db").read_bytes()


async def test_an_ordinary_exception_keeps_its_traceback(engine):
    async def driver(task):
        raise ValueError("a" + "x" * 200_000 + "z")

    async with agent(engine, driver):
        await outcome(engine, batch())
    failure = (await engine.history.read_output(RUN)).failure
    assert failure.traceback.startswith("Traceback") and CUT.search(failure.message)
    assert (failure.message[0], failure.message[-1]) == ("a", "z")


async def test_a_follower_over_http_gets_each_character_once(engine):
    app, driver = create_app(engine, tokens=TOKENS), Forever()
    async with (
        client_for(app, "n1") as link,
        client_for(app, "ops") as admin,
        client_for(app, "viewer") as viewer,
        agent(link, driver),
    ):
        await engine.submit(batch())
        while not driver.running:
            await asyncio.sleep(0.005)
        [task], seen = driver.running.values(), ""
        task.log("one")
        async for part in admin.follow_output(RUN):
            seen += part.text
            if part.text == "one\n":
                task.log("two")
                await engine.stop_job("job")
        assert seen == await admin.output(RUN) == "one\ntwo\n"
        with pytest.raises(AccessError):
            await viewer.output(RUN)
        with pytest.raises(NotFoundError):
            await admin.output("a1")


async def test_a_flood_keeps_its_tail_and_marks_the_cut(engine):
    line, wire = "0123456789" * 99 + "123456789\n", Wire(engine)

    async def driver(task):
        task.log("first")
        await task.clock.sleep_until(task.clock.now().replace(second=1))
        for _ in range(20_000):
            task.log(line)
        assert sum(map(len, task._outbox._texts)) < KEPT_CHARACTERS + PIECE_CHARACTERS
        task.log("last")

    async with agent(wire, driver):
        await engine.submit(batch())
        await advance(engine)
        assert await engine.history.output(RUN) == "first\n"
        await advance(engine, 1)
        assert (await engine.wait("job")).status == "succeeded"
    _, cut, kept = CUT.split(await engine.history.output(RUN))
    assert kept == ("first\n" + line * 20_000 + "last\n")[int(cut.replace(",", "")) :]
    assert len(kept) == KEPT_CHARACTERS


async def test_output_outlasts_an_outage(engine):
    wire = Wire(engine)

    async def driver(task):
        wire.is_cut = True
        asyncio.get_running_loop().call_later(0.05, setattr, wire, "is_cut", False)
        task.log("said in the dark")

    async with agent(wire, driver):
        await outcome(engine, batch())
    assert await engine.history.output(RUN) == "said in the dark\n"


class FirstRelease(MemoryStore):
    add_output, read_output = EventStore.add_output, EventStore.read_output


class Full(MemoryStore):
    async def add_output(self, pieces):
        raise StoreError("the disk is full")


@pytest.mark.parametrize("kind", [FirstRelease, Full])
async def test_a_store_that_takes_no_output_still_gets_the_result(kind):
    async def driver(task):
        task.log("lost")
        return 7

    async with Engine(kind()) as engine, agent(engine, driver):
        assert (await outcome(engine, batch())).result == 7
        assert await engine.history.output(RUN) == ""


async def test_bad_output_is_refused(engine):
    async with agent(engine, driver := Forever()):
        await engine.submit(batch())
        await advance(engine)
        [(id, task)] = driver.running.items()
        for fraction in (-0.1, 50, float("nan"), "1", True):
            with pytest.raises(InvalidInputError, match="from 0 to 1"):
                task.progress(fraction)
        for update in (OutputUpdate(offset=-1), OutputUpdate(text="x" * (PIECE_CHARACTERS + 1))):
            with pytest.raises(InvalidInputError):
                await engine.send_output(id, update)


async def test_raw_exec_sends_both_streams_and_rotates_its_files(engine, tmp_path):
    script = "yes 1234567 | head -c 3500000; echo; sleep 0.05; printf 'caf\\303\\251 \\377' >&2"
    task = Task(
        "t",
        config={"command": "sh", "args": ["-c", script]},
        extras={"logs": {"max_files": 3, "max_file_size": 1}},
    )
    async with Agent(engine, Node("n1"), drivers={"raw_exec": RawExec(tmp_path)}):
        await outcome(engine, of_tasks(task))
    text = await engine.history.output("job.g[0]")
    assert CUT.match(text) and "café \ufffd" in text
    sizes = {path.name: path.stat().st_size for path in tmp_path.glob("allocations/*/*/stdout*")}
    assert sizes == {"stdout.log": 3_500_001 % 2**20, "stdout.log.1": 2**20, "stdout.log.2": 2**20}
