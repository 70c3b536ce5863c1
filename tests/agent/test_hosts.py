"""Processes under a host that forks, is killed, adopts orphans, or has its clock set."""

import asyncio
import ctypes
import fcntl
import multiprocessing
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from rota import Agent, ConflictError, Disconnect, Engine, Node, RawExec, Task, Update
from rota.agent import orphans, processes
from rota.scheduler.clock import SystemClock
from tests.agent.helpers import agent, batch, eventually, is_alive, of_tasks, outcome, seconds

linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux")
_SET_CHILD_SUBREAPER = 36


def with_raw_exec(engine, directory):
    return Agent(engine, Node("n1"), drivers={"raw_exec": RawExec(directory)})


def sh(script):
    return {"command": "sh", "args": ["-c", script]}


def host_that_forks(directory):
    async def main():
        async with Engine(":memory:") as engine, with_raw_exec(engine, directory):
            if (fork := os.fork()) == 0:
                time.sleep(120)
                os._exit(0)
            await engine.submit(batch(config=sh(f"echo {fork} $$ > {directory}/pids; sleep 120")))
            await asyncio.sleep(120)

    asyncio.run(main())


async def test_a_killed_hosts_fork_keeps_neither_its_tasks_nor_its_directory(tmp_path):
    host = multiprocessing.get_context("spawn").Process(target=host_that_forks, args=[tmp_path])
    host.start()
    try:
        pids = tmp_path / "pids"
        fork, task = await eventually(lambda: pids.exists() and pids.read_text().split())
    finally:
        host.kill()
    try:
        await eventually(lambda: not is_alive(task))
        async with RawExec(tmp_path):
            assert is_alive(fork)
    finally:
        os.kill(int(fork), signal.SIGKILL)
        host.join()


async def test_a_directory_that_an_agent_of_the_first_release_holds_is_refused(tmp_path):
    with (tmp_path / "lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(ConflictError, match="another agent is using"):
            await RawExec(tmp_path).__aenter__()


@linux
def test_a_process_is_known_after_the_clock_was_set(tmp_path, monkeypatch):
    with subprocess.Popen(["sleep", "600"], start_new_session=True) as task:
        processes.write_record(tmp_path / "0", task.pid)
        before = psutil.Process.create_time
        monkeypatch.setattr(psutil.Process, "create_time", lambda self: before(self) + 3600)
        processes.clear(tmp_path)
        was_killed = not is_alive(task.pid)
        task.kill()
    assert was_killed


class SetClock(SystemClock):
    ahead = seconds(0)

    def now(self):
        return super().now() + self.ahead


async def test_a_clock_that_is_set_ahead_ends_none_of_the_agents_waits():
    clock, steps = SetClock(), []

    async def driver(task):
        steps.append("started")
        try:
            await asyncio.Event().wait()
        finally:
            steps.append("stopping")
            await set_ahead()
            steps.append("cleaned up")

    async def set_ahead():
        clock.ahead += seconds(200)
        await asyncio.sleep(1.1)  # sleepers look at the clock each second

    job = of_tasks(
        Task("t", kill_timeout=seconds(100)),
        type="service",
        disconnect=Disconnect(stop_on_client_after=seconds(1)),
        update=Update(health_check="task_states", min_healthy_time=seconds(100)),
    )
    async with Engine(":memory:", clock=clock) as engine, agent(engine, driver):
        await engine.submit(job)
        await eventually(lambda: steps)
        await set_ahead()
        assert (steps, engine.state.allocations("job")[0].healthy) == (["started"], None)
    assert steps == ["started", "stopping", "cleaned up"]


@pytest.fixture
def subreaper(monkeypatch):
    monkeypatch.setattr(orphans, "_SWEEP_SECONDS", 0.01)
    prctl = ctypes.CDLL(None).prctl
    assert prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    yield
    prctl(_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


@linux
@pytest.mark.parametrize(
    "script",
    [
        "sleep 600 & echo $! > PID",
        "setsid sh -c 'echo $$ > PID; exec sleep 600' & until [ -s PID ]; do sleep 0.01; done",
        "(sleep 0.05 & echo $! > PID); sleep 600",
    ],
    ids=["left behind", "in a session of its own", "while the task runs"],
)
async def test_orphans_are_reaped_and_the_hosts_children_are_not(
    subreaper, engine, tmp_path, script
):
    own = [subprocess.Popen(["false"], start_new_session=each) for each in (False, True)]
    pid = tmp_path / "pid"
    async with with_raw_exec(engine, tmp_path):
        await engine.submit(batch(config=sh(script.replace("PID", str(pid)))))
        orphan = int(await eventually(lambda: pid.exists() and pid.read_text()))
        await eventually(lambda: not psutil.pid_exists(orphan))
    assert [each.wait() for each in own] == [1, 1]


async def test_an_exit_status_that_the_host_took_is_no_success(engine, tmp_path):
    async with with_raw_exec(engine, tmp_path):
        before = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        try:
            ended = await outcome(engine, batch(config={"command": "false"}))
        finally:
            signal.signal(signal.SIGCHLD, before)
    assert (ended.status, "is not known" in ended.message) == ("failed", True)
