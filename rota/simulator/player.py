"""Carrying a scenario's steps out."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import timedelta
from functools import partial
from typing import Any

from msgspec.structs import asdict

from rota.engine import Engine
from rota.eventstore import EventStore, StoreError
from rota.projections.errors import ConflictError, InvalidInputError, NotFoundError
from rota.projections.model.allocations import Allocation, AllocationStatus
from rota.projections.model.jobs import Job
from rota.scheduler.clock import ManualClock
from rota.simulator.nodes import SimulatedNodes, report_together
from rota.simulator.observation import Json, Observation, observe
from rota.simulator.scenario import (
    Failure,
    Names,
    Scenario,
)


# The steps that are one call of the engine's. Any other step `verb` is the method `_do_verb`.
async def _force_reschedule(engine: Engine, job: str) -> None:
    """Where force cannot act the engine refuses, and Nomad only evaluates."""
    try:
        await engine.evaluate(job, force_reschedule=True)
    except ConflictError:
        await engine.evaluate(job)


_CALLS: Mapping[str, Callable[[Engine, Any], Awaitable[object]]] = {
    "stop_job": Engine.stop_job,
    "scale": lambda engine, call: engine.scale(call.job, call.group, call.count),
    "revert": lambda engine, call: engine.revert(call.job, call.version),
    "promote": Engine.promote,
    "force_reschedule": _force_reschedule,
    "dispatch": lambda engine, call: engine.dispatch(
        call.job, payload=call.payload, meta=call.meta
    ),
    "add_node": Engine.register_node,
    "remove_node": Engine.remove_node,
    "node_down": Engine.mark_down,
    "ineligible": partial(Engine.set_eligible, eligible=False),
    "eligible": partial(Engine.set_eligible, eligible=True),
    "drain": lambda engine, call: engine.drain(**asdict(call)),
}


async def play(scenario: Scenario, store: EventStore) -> Json:
    """Play it into an empty store, and return what it observed under each label."""
    return {each.label: each.jobs for each in await play_and_observe(scenario, store)}


async def play_and_observe(scenario: Scenario, store: EventStore) -> list[Observation]:
    async with store:
        if (await store.tip()).position:
            raise StoreError("the store is not empty: a scenario needs a new one, so name another")
    return await _Player(scenario, store).play()


class _Player:
    def __init__(self, scenario: Scenario, store: EventStore) -> None:
        self._scenario = scenario
        self._clock = ManualClock()
        self._engine = Engine(store, config=scenario.config, clock=self._clock)
        self._nodes = SimulatedNodes(auto_health=scenario.auto_health)
        self._observations: list[Observation] = []

    async def play(self) -> list[Observation]:
        async with self._engine:
            with self._clock.settling(self._settle):
                for step in self._scenario.steps:
                    try:
                        await self._do(step.verb, step.argument)
                    except (ConflictError, InvalidInputError, NotFoundError) as error:
                        raise step.place.error(f"{step.verb}: {error}") from error
                    await self._settle()
        return self._observations

    async def _do(self, verb: str, argument: Any) -> None:
        if verb in _CALLS:
            await _CALLS[verb](self._engine, argument)
        else:
            await getattr(self, f"_do_{verb}")(argument)

    async def _settle(self) -> None:
        await self._nodes.settle(self._engine)

    async def _do_observe(self, label: str) -> None:
        self._observations.append(observe(label, self._engine.state))

    async def _do_advance(self, by: timedelta) -> None:
        await self._clock.advance(by)

    async def _do_restart(self, _: str) -> None:
        await self._engine.__aexit__()
        await self._engine.__aenter__()

    async def _do_submit(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            await self._engine.submit(job)
            await self._engine.settle()  # or the next would land between this one's plans

    async def _do_stop_alloc(self, name: str) -> None:
        await self._engine.stop_allocation(self._find(name).id)

    async def _do_complete(self, names: Names) -> None:
        await self._report(names, status="complete")

    async def _do_fail(self, failure: Failure) -> None:
        news = asdict(failure)
        await self._report(news.pop("allocations"), status="failed", **news)

    async def _do_healthy(self, names: Names) -> None:
        await self._report(names, status="running", healthy=True)

    async def _do_unhealthy(self, names: Names) -> None:
        await self._report(names, status="running", healthy=False)

    async def _report(self, names: Names, **news: Any) -> None:
        found = [self._find(name) for name in ([names] if isinstance(names, str) else names)]
        await report_together(self._engine, [(each, news) for each in found])

    def _find(self, name: str) -> Allocation:
        """The newest allocation called `name`, or `name@node`. It must be live."""
        state = self._engine.state
        jobs = (id for id in state.jobs if name.startswith(f"{id}."))
        named = [
            each
            for id in jobs
            for each in state.allocations(id)
            if name in (each.name, f"{each.name}@{each.node}")
        ]
        if (newest := max(named, key=lambda each: each.position, default=None)) is None:
            raise NotFoundError(f"there is no allocation {name!r}")
        if not newest.is_live:
            raise ConflictError(f"the newest allocation {name!r} is {newest.status}, not live")
        return newest

    async def _do_node_up(self, name: str) -> None:
        holders = self._engine.state.holders(name)
        survivors = [each for each in holders if each.status is AllocationStatus.UNKNOWN]
        await report_together(self._engine, [(each, {"status": "running"}) for each in survivors])
        await self._engine.heartbeat(name)

    async def _do_pause(self, name: str) -> None:
        self._nodes.paused.add(self._engine.state.node(name).name)

    async def _do_resume(self, name: str) -> None:
        if name not in self._nodes.paused:
            raise ConflictError(f"node {name!r} is not paused")
        self._nodes.paused.remove(name)
