"""What drivers get, and what becomes of what they return or raise."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from rota import Device, DeviceRequest, InvalidInputError, Job, Node, Port, Task
from rota.agent import Agent, TaskError
from tests.agent.helpers import NEVER, Forever, advance, agent, batch, of_tasks, outcome


async def test_a_driver_gets_its_task_and_its_result_comes_back(engine):
    async def driver(task):
        [grant] = task.devices
        assert "hunter2" not in repr(task)
        assert task.payload == {"sizes": [1, 2]}
        return [task.config, task.env, dict(task.ports), grant.share, task.fencing_token]

    job = batch(
        config={"depth": [3]},
        env={"KEY": "hunter2"},
        payload={"sizes": [1, 2]},
        ports=[Port("http", static=8080)],
        devices=[DeviceRequest("gpu", share=250)],
    )
    async with agent(engine, driver, devices=[Device("nvidia/gpu/t4")]):
        ended = await outcome(engine, job)
    [allocation] = engine.state.allocations("job")
    assert (ended.status, allocation.reason) == ("succeeded", "completed")
    token = allocation.position
    assert ended.result == [{"depth": [3]}, {"KEY": "hunter2"}, {"http": 8080}, 250, token]


class BareTaskError(TaskError):
    def __init__(self):
        pass


class Exiting(dict):
    def __iter__(self):
        raise SystemExit

    items = values = __iter__


@pytest.mark.parametrize(
    ("error", "message", "exit_code"),
    [
        (ValueError("no such page"), "ValueError: no such page", None),
        (TaskError("out of memory", exit_code=137), "out of memory", 137),
        (ExceptionGroup("all", [KeyError("k")]), "KeyError: 'k'", None),
        (SystemExit(3), "SystemExit: 3", None),
        (KeyboardInterrupt(), "KeyboardInterrupt", None),
        (GeneratorExit(), "GeneratorExit", None),
        (BaseExceptionGroup("all", [BaseException("deep")]), "BaseException: deep", None),
        (BareTaskError(), "", None),
        (asyncio.CancelledError(), "it was cancelled, and not by its agent", None),
        (OSError("bad \udcff name"), "OSError: bad \\udcff name", None),
        (OSError("x" * 10**6), "OSError: " + "x" * 2000, None),
    ],
    ids=range(11),
)
async def test_raising_is_a_failure_on_record(engine, error, message, exit_code):
    async def driver(task):
        raise error

    async with agent(engine, driver):
        ended = await outcome(engine, batch())
    assert (ended.status, ended.reason, ended.message) == ("failed", "task_failed", message)
    assert engine.state.allocations("job")[0].exit_code == exit_code


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        ({1, 2}, "a value of type set"),
        (float("nan"), "nan"),
        ("x" * 2**20, "larger than"),
        (Exiting(a=1), "SystemExit"),
    ],
    ids=range(4),
)
async def test_a_result_that_cannot_be_stored_is_a_failure(engine, result, cause):
    async def driver(task):
        return result

    async with agent(engine, driver):
        ended = await outcome(engine, batch())
    assert ended.status == "failed"
    assert ended.message.startswith("its result") and cause in ended.message


async def test_a_driver_that_exits_as_it_is_entered_fails_only_the_agent(engine):
    class Driver(Forever, AsyncExitStack):
        async def __aenter__(self):
            raise SystemExit(3)

    with pytest.raises(RuntimeError, match="SystemExit: 3"):
        await agent(engine, Driver()).__aenter__()


async def test_a_plain_function_is_no_driver(engine):
    async with agent(engine, lambda task: 1):
        assert (await outcome(engine, batch())).message == "its driver is not an async function"


async def test_a_service_that_returns_has_failed_and_is_replaced(engine):
    async with agent(engine, lambda task: asyncio.sleep(0)):
        await engine.submit(Job.single("web"))
        await advance(engine, 31)
    first, second = engine.state.allocations("web")
    assert (first.status, second.replaces) == ("failed", first.id)
    assert first.message == "it ended by itself, but a service job must keep running"


async def test_several_main_tasks_give_their_results_by_name(engine):
    async def driver(task):
        return task.config.get("value")

    tasks = Task("a", config={"value": 0}), Task("b", config={"value": "x"}), Task("c")
    async with agent(engine, driver):
        assert (await outcome(engine, of_tasks(*tasks))).result == {"a": 0, "b": "x"}


async def test_a_task_without_a_driver_gets_the_default(engine):
    def says(word):
        return lambda task: asyncio.sleep(0, word)

    async with Agent(engine, Node("n1"), drivers={"a": says("a"), "default": says("default")}):
        assert (await outcome(engine, batch("one"))).result == "default"
        assert (await outcome(engine, batch("two", driver="a"))).result == "a"
    async with Agent(engine, Node("n1"), drivers={"a": says("a"), "b": says("b")}):
        assert "needs a driver" in (await outcome(engine, batch("three"))).message


async def test_work_for_other_drivers_is_not_placed_on_the_node(engine):
    async with agent(engine, Forever()):
        await engine.submit(batch(driver="docker"))
        await advance(engine)
        assert engine.state.job("job").unplaced == {"main": 1}


async def test_a_redacted_job_fails_instead_of_running_without_its_secrets(engine):
    await engine.register_node(Node("n1"))
    await engine.submit(Job.single("web", env={"KEY": "x"}, reschedule=NEVER))
    await engine.settle()
    await engine.redact("web")
    async with agent(engine, driver := Forever()):
        await advance(engine)
    assert "redacted" in engine.state.allocations("web")[0].message
    assert driver.started == []


@pytest.mark.parametrize(
    ("node", "drivers", "cause"),
    [
        (Node("n"), {}, "at least one"),
        (Node("n"), {"": Forever()}, "needs a name"),
        (Node("n"), {"a": 1}, "not an async function"),
        (Node("n", drivers=["b"]), {"a": Forever()}, "were not given"),
        (Node("n", cpu=-1), {"a": Forever()}, "cpu"),
    ],
)
async def test_bad_arguments_are_refused(engine, node, drivers, cause):
    with pytest.raises(InvalidInputError, match=cause):
        Agent(engine, node, drivers=drivers)


def test_a_url_is_not_a_cluster():
    with pytest.raises(InvalidInputError, match="a Client"):
        agent("http://127.0.0.1:1", Forever())
