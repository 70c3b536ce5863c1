"""Whatever the host's own code raises is a failure of that code, and stops nothing else."""

import asyncio

import pytest

from rota import Engine, Job, ManualClock, Node
from rota.scheduler import BuiltinScheduler
from rota.server import create_app
from tests.server.harness import http_for


class Abort(BaseException):
    pass


class UnspeakableError(Exception):
    def __str__(self):
        raise SystemExit(1)


ERRORS = {
    "Abort": Abort,
    "SystemExit": SystemExit,
    "KeyboardInterrupt": KeyboardInterrupt,
    "GeneratorExit": GeneratorExit,
    "CancelledError": asyncio.CancelledError,
    "Abort: inner": lambda: BaseExceptionGroup("outer", [Abort("inner")]),
    "UnspeakableError": UnspeakableError,
}
every_error = pytest.mark.parametrize("described", ERRORS)


def raising(described):
    def call(*_):
        raise ERRORS[described]()

    return call


class Scheduler:
    name, version = "own", "1"

    def __init__(self, act):
        self._act = act

    async def plan(self, request):
        self._act()
        await asyncio.sleep(0)


async def failures_of(scheduler):
    """What the log says of a batch job's scheduler. A service must still be placed after that."""
    async with Engine(":memory:", clock=ManualClock(), schedulers={"batch": scheduler}) as engine:
        await engine.register_node(Node("n1"))
        await engine.submit(Job.single("etl", type="batch"))
        await engine.settle()
        await engine.submit(Job.single("web"))
        await engine.settle()
        assert [each.job for each in engine.state.allocations()] == ["web"]
        events = [record.event async for record in engine.history.records()]
        return {event.error for event in events if getattr(event, "error", None)}


@every_error
@pytest.mark.parametrize(
    "scheduler",
    [
        Scheduler,
        lambda call: BuiltinScheduler(filters={"own": call}),
        lambda call: BuiltinScheduler(scores={"own": call}),
    ],
    ids=["scheduler", "filter", "score"],
)
async def test_planning_that_raises_fails_only_its_evaluation(scheduler, described):
    assert await failures_of(scheduler(raising(described))) == {described}


async def test_a_scheduler_that_cancels_its_own_task_fails_only_its_evaluation():
    assert await failures_of(Scheduler(lambda: asyncio.current_task().cancel())) == {
        "CancelledError"
    }


@every_error
async def test_a_fold_that_raises_stops_only_its_projection(described):
    async with Engine(":memory:") as engine:
        with pytest.raises(Exception) as caught:
            async with engine.history.project(raising(described), None) as projection:
                await engine.register_node(Node("n1"))
                await projection.reach()
        assert caught.value.__notes__[0].startswith("while folding")
        await engine.register_node(Node("n2"))


@every_error
async def test_a_guard_that_raises_admits_nobody(described):
    async def guard(scope):
        raising(described)()

    async with Engine(":memory:") as engine, http_for(create_app(engine, guard=guard)) as http:
        assert (await http.get("/v1/state")).status_code == 500
