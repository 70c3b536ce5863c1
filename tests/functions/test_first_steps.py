"""What somebody who comes from another task queue tries first."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from rota import (
    After,
    App,
    ClosedError,
    ConflictError,
    InvalidInputError,
    Job,
    Node,
    Reschedule,
    TaskError,
)
from tests.functions.helpers import advance, failure, result


def add(a: int, b: int) -> int:
    return a + b


def broken() -> int:
    raise ValueError("no good")


def test_a_program_without_a_loop_opens_the_app_with_plain_with(tmp_path):
    app = App(tmp_path / "work.db", node=Node("n1"))
    adder, threads = app.function(add), set(threading.enumerate())
    with app, ThreadPoolExecutor(3) as pool:
        calls = list(pool.map(lambda n: asyncio.run(adder.submit(n, 1)), range(3)))
        with pytest.raises(InvalidInputError, match="open already"), app:
            pass
        assert asyncio.run(calls[0].result()) == 1
    with pytest.raises(ClosedError):
        asyncio.run(calls[0].result())
    with pytest.raises(KeyError), app:
        raise KeyError(asyncio.run(calls[1].result()))
    with app:
        assert [asyncio.run(each.result()) for each in calls] == [1, 2, 3]
    for each in set(threading.enumerate()) - threads:
        each.join(10)
    assert set(threading.enumerate()) <= threads


async def test_a_call_waits_for_others_without_taking_their_results(app):
    adder, breaks = app.function(add), app.function(broken)
    first = await adder.options(delay="1h").submit(1, 1)
    second = await adder.options(after=[first]).map([1, 2], 0)
    both = await adder.options(after=[first.id, second]).submit(first.value, 1)
    await advance(app, 60)
    assert [await second.status(), await both.status()] == ["pending", "pending"]
    await advance(app, 3600)
    assert (await second.results(), await both.result()) == ([1, 2], 3)

    bad = await breaks.submit()
    assert await result(adder.options(after=[After(bad.id, when="failed")]).submit(2, 2)) == 4
    assert "no good" in str(await failure(await adder.options(after=[bad]).submit(2, 2)))
    for wrong in (bad, [adder]):
        with pytest.raises(InvalidInputError, match=r"^after "):
            await adder.options(after=wrong).submit(1, 1)


async def test_a_call_that_has_not_started_in_time_expires(app, clock):
    adder = app.function(add).options(expires_at=clock.now() + timedelta(minutes=1))
    late = await adder.options(cpu=64_000).submit(1, 1)
    assert await result(adder.submit(1, 1)) == 2
    assert (await late.why()).summary.endswith(": not enough free cpu (1 node).")
    await advance(app, 61)
    assert await late.status() == "failed"
    assert (await failure(late)).reason == "expired"


async def test_errors_say_what_to_do(app):
    adder = app.function(add)
    named = adder.options(id="sum")
    await named.submit((await adder.submit(1, 1)).value, 1)
    with pytest.raises(ConflictError, match=r"choose a new id$"):
        await named.submit(2, 1)
    with pytest.raises(ConflictError, match="an id to each call among the arguments"):
        await named.submit((await adder.submit(1, 1)).value, 1)
    with pytest.raises(InvalidInputError, match="each item, whole, to 'a'"):
        await adder.map([(1, 2)])
    with pytest.raises(InvalidInputError, match="did you mean 'devices'"):
        app.function(gpu=1)
    call = await adder.options(id="later", delay="1h").submit(1, 1)
    await call.cancel()
    assert str(await failure(call)) == "call 'later' was cancelled"


async def test_why_leads_from_a_failure_to_its_traceback(app):
    bad = await app.function(broken).options(id="bad").submit()
    await failure(bad)
    [run] = app.engine.state.allocations("bad")
    for why in (await bad.why(), await app.engine.history.why(run.id)):
        summary, *lines = str(why).splitlines()
        assert summary == why.summary
        assert f"- The output of {run.id} has the traceback: `rota logs STORE {run.id}`." in lines
    assert "no good" in (await app.engine.history.read_output(run.id)).text

    await app.engine.redact("bad")
    assert "rota logs" not in str(await bad.why())


async def test_why_leads_from_a_failed_command_to_its_output():
    async def command(task):
        raise TaskError("it failed", exit_code=3)

    async with App(":memory:", node=Node("n1"), drivers={"raw_exec": command}) as app:
        once = Reschedule(max_total=0)
        await app.engine.submit(Job.single("sh", type="batch", driver="raw_exec", reschedule=once))
        await app.engine.wait("sh")
        assert "may say why it failed: `rota logs STORE a" in str(await app.call("sh").why())
