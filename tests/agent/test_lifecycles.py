"""The order of an allocation's tasks, their stopping, and their health."""

import asyncio

import pytest
from msgspec.structs import replace

from rota import Job, Migrate, Task, Update
from rota.scheduler import user_code
from tests.agent.helpers import (
    Forever,
    advance,
    agent,
    batch,
    eventually,
    of_tasks,
    outcome,
    seconds,
)


class Script:
    """Each task takes `config["for"]` seconds, and then fails if its config says so."""

    def __init__(self, engine):
        self.story, self._began = [], engine.clock.now()

    async def __call__(self, task):
        def note(what):
            self.story.append(((task.clock.now() - self._began).seconds, what, task.task.name))

        note("start")
        try:
            await task.clock.sleep_until(task.clock.now() + seconds(task.config["for"]))
        except asyncio.CancelledError:
            note("stop")
            raise
        if task.config["fails"]:
            raise ValueError("no")


def step(name, duration, fails=False, **fields):
    config = {"for": duration, "fails": fails}
    return Task(name, config=config, **{"lifecycle": name} | fields)


async def play(engine, *tasks):
    async with agent(engine, script := Script(engine)):
        await engine.submit(of_tasks(*tasks))
        await advance(engine, 20)
    return script.story, await engine.wait("job")


async def test_tasks_run_in_the_order_of_their_lifecycles(engine):
    durations = {"poststop": 1, "poststart": 1, "main": 5, "sidecar": 99, "prestart": 2}
    story, ended = await play(engine, *(step(*each) for each in durations.items()))
    assert story == [
        (0, "start", "sidecar"),
        (0, "start", "prestart"),
        (2, "start", "main"),
        (2, "start", "poststart"),
        (7, "stop", "sidecar"),
        (7, "start", "poststop"),
    ]
    assert ended.status == "succeeded"


async def test_a_failed_prestart_keeps_the_main_task_from_starting(engine):
    story, ended = await play(
        engine, step("prestart", 1, fails=True), step("main", 1), step("poststop", 1)
    )
    assert story == [(0, "start", "prestart"), (1, "start", "poststop")]
    assert ended.message == "task 'prestart': ValueError: no"


@pytest.mark.parametrize("culprit", ["sidecar", "poststart", "main"])
async def test_one_failure_stops_the_other_tasks(engine, culprit):
    story, ended = await play(engine, step("x", 1, True, lifecycle=culprit), step("main", 9))
    assert story[-1] == (1, "stop", "main")
    assert (ended.status, ended.message) == ("failed", "task 'x': ValueError: no")


async def test_a_failed_poststop_fails_the_allocation(engine):
    _, ended = await play(engine, step("main", 1), step("poststop", 1, fails=True))
    assert ended.message == "task 'poststop': ValueError: no"


async def test_a_leader_task_ends_its_group(engine):
    story, ended = await play(
        engine, step("main", 1, extras={"leader": True}), step("logs", 99, lifecycle="main")
    )
    assert (story[-1], ended.status) == ((1, "stop", "logs"), "succeeded")


async def test_after_a_stop_a_poststop_has_only_its_kill_timeout(engine):
    async with agent(engine, script := Script(engine)):
        await engine.submit(of_tasks(step("main", 99), step("poststop", 99)))
        await advance(engine, 1)
        await engine.stop_job("job")
        await advance(engine, 10)
    assert script.story[-2:] == [(1, "start", "poststop"), (6, "stop", "poststop")]


@pytest.mark.parametrize(("linger", "ends_after"), [(3, 3), (99, 5)])
async def test_a_preemptor_starts_only_once_its_victim_has_stopped(engine, linger, ends_after):
    async with agent(engine, driver := Forever(linger), cpu=100):
        await engine.submit(Job.single("low", priority=10))
        await advance(engine)
        await engine.submit(Job.single("high", priority=90))
        await advance(engine, ends_after - 0.1)
        [low], [high] = engine.state.allocations("low"), engine.state.allocations("high")
        assert (high.waits_for, list(driver.running)) == ((low.id,), [low.id])
        await advance(engine, 0.1)
        assert list(driver.running) == [high.id]
        low = engine.state.allocation(low.id)
        assert (low.status, low.reason) == ("complete", "preempted")
        await engine.stop_job("low")
        await engine.stop_job("high")
        await advance(engine, 5)


async def test_a_driver_that_ignores_cancellation_is_given_up(engine, monkeypatch):
    monkeypatch.setattr(user_code, "_SECONDS_BETWEEN_CANCELS", 0.001)
    release = asyncio.Event()

    async def swallowing(task):
        while not release.is_set():
            try:
                await release.wait()
            except asyncio.CancelledError:
                continue

    async with agent(engine, swallowing):
        await engine.submit(batch())
        await advance(engine)
        await engine.stop_job("job")
        await advance(engine, 5)
        await eventually(lambda: not engine.state.job("job").live)
    release.set()
    assert "ignored cancellation" in engine.state.allocations("job")[0].message


def health(engine):
    return [each.healthy for each in engine.state.allocations("web")]


async def test_health_comes_after_min_healthy_time_and_again_after_an_update(engine):
    async with agent(engine, driver := Forever()):
        await engine.submit(Job.single("web", update=Update()))
        await advance(engine, 9)
        assert health(engine) == [None]
        await advance(engine, 1)
        assert health(engine) == [True]
        await engine.submit(Job.single("web", update=Update(min_healthy_time=seconds(3))))
        await advance(engine, 2)
        assert health(engine) == [None]
        await advance(engine, 1)
        assert (health(engine), len(driver.started)) == ([True], 1)
        assert engine.state.job("web").deployment.status == "successful"


async def test_checks_must_pass_on_end(engine):
    async with agent(engine, driver := Forever()):
        await engine.submit(Job.single("web", update=Update(health_check="checks")))
        await advance(engine, 20)
        [task] = driver.running.values()
        task.set_healthy(True)
        await advance(engine, 9)
        task.set_healthy(False)
        task.set_healthy(True)
        await advance(engine, 9)
        assert health(engine) == [None]
        await advance(engine, 1)
        assert health(engine) == [True]


@pytest.mark.parametrize(
    ("check", "at_once", "in_the_end"),
    [("checks", None, False), ("manual", None, None), ("running", True, True)],
)
async def test_each_kind_of_health_check(engine, check, at_once, in_the_end):
    update = Update(health_check=check, healthy_deadline=seconds(20))
    async with agent(engine, Forever()):
        await engine.submit(Job.single("web", update=update))
        await advance(engine)
        assert health(engine) == [at_once]
        await advance(engine, 20)
        assert health(engine)[0] == in_the_end


async def test_a_drain_waits_for_the_health_of_each_replacement(engine):
    job = Job.single("web", count=2)
    job = replace(job, groups=[replace(job.groups[0], migrate=Migrate(health_check="task_states"))])
    async with agent(engine, old := Forever()):
        await engine.submit(job)
        await advance(engine, 10)
        async with agent(engine, new := Forever(), "n2"):
            await engine.drain("n1")
            await advance(engine, 9)
            assert (len(old.running), len(new.running)) == (1, 1)
            await advance(engine, 1)
            assert (len(old.running), len(new.running)) == (0, 2)


async def test_many_allocations_each_run_once(engine):
    ran = []

    async def driver(task):
        ran.append(task.allocation.index)
        return task.allocation.index

    async with agent(engine, driver), agent(engine, driver, "n2"):
        ended = await outcome(engine, batch(count=100))
    assert sorted(ran) == sorted(ended.results.values()) == list(range(100))
