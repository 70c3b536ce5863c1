"""Rota closes however its host ends."""

import asyncio
import sys
from concurrent.futures import Future
from functools import partial
from threading import Thread

import psutil
import pytest

from rota import Agent, ClosedError, Engine, Job, Node, RawExec, Task
from tests.agent.helpers import Forever, agent, eventually, is_alive, of_tasks, seconds


def exit_status(main):
    """Of `asyncio.run(main())`, in a thread that may hang without holding the tests up."""
    status = Future()

    def host():
        try:
            status.set_result(asyncio.run(main()))
        except SystemExit as exit:
            status.set_result(exit.code)
        except BaseException as error:
            status.set_exception(error)

    Thread(target=host, daemon=True).start()
    return status.result(60)


async def exit_after(turns):
    for _ in range(turns):
        await asyncio.sleep(0)
    sys.exit(3)


def test_a_task_may_exit_at_any_turn_of_the_loop():
    async def main(turns):
        exiting = asyncio.create_task(exit_after(turns))
        async with Engine(":memory:") as engine, agent(engine, driver):
            await engine.submit(Job.single("web"))
            await eventually(lambda: driver.running)
        await exiting

    for turns in range(0, 400, 3):
        driver = Forever()
        assert (exit_status(partial(main, turns)), driver.running) == (3, {})


@pytest.mark.parametrize("turns", range(6))
def test_an_exit_while_a_process_starts_leaves_no_process(tmp_path, turns):
    class Exiting(RawExec):
        async def __call__(self, task):
            self.exiting = asyncio.create_task(exit_after(turns))
            await super().__call__(task)

    async def main():
        drivers = {"raw_exec": Exiting(tmp_path)}
        async with Engine(":memory:") as engine, Agent(engine, Node("n1"), drivers=drivers):
            await engine.submit(Job.single("web", config={"command": "sleep", "args": [600]}))
            await asyncio.Event().wait()

    before = set(psutil.Process().children())
    assert exit_status(main) == 3
    assert not any(is_alive(each.pid) for each in set(psutil.Process().children()) - before)


def test_a_driver_may_clean_up_and_is_then_made_to_end_when_the_host_exits():
    steps = []

    async def stubborn(task):
        exiting = asyncio.create_task(exit_after(5))
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.wait([exiting])
            await asyncio.sleep(0.01)
            steps.append("cleaned up")
            await asyncio.Event().wait()

    async def main():
        async with Engine(":memory:") as engine, agent(engine, stubborn):
            await engine.submit(of_tasks(Task("t", kill_timeout=seconds(1))))
            await asyncio.Event().wait()

    assert (exit_status(main), steps) == (3, ["cleaned up"])


def test_calls_are_refused_once_the_host_has_cancelled_all_other_tasks(tmp_path):
    async def main():
        async with Engine(tmp_path / "db") as engine, agent(engine, Forever()) as running:
            await engine.submit(Job.single("web"))
            for task in asyncio.all_tasks() - {asyncio.current_task()}:
                task.cancel()
            for call in (lambda: engine.submit(Job.single("late")), running.wait):
                with pytest.raises(ClosedError, match="tasks were cancelled"):
                    await call()
        async with Engine(tmp_path / "db") as engine:
            return list(engine.state.jobs)

    assert exit_status(main) == ["web"]
