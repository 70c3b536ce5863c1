"""Carrying a scenario's steps out. The step `verb` is the method `_do_verb`."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from rota.engine import Engine
from rota.eventstore import EventStore, StoreError
from rota.projections.errors import ConflictError, InvalidInputError, NotFoundError
from rota.projections.model.allocations import Allocation, AllocationStatus
from rota.projections.model.jobs import Job
from rota.projections.model.nodes import Node
from rota.scheduler.clock import ManualClock
from rota.simulator.nodes import SimulatedNodes, report_together
from rota.simulator.observation import Json, Observation, observe
from rota.simulator.scenario import (
    Dispatch,
    DrainNode,
    Failure,
    Names,
    Revert,
    Scale,
    Scenario,
)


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
                        await getattr(self, f"_do_{step.verb}")(step.argument)
                    except (ConflictError, InvalidInputError, NotFoundError) as error:
                        raise step.place.error(f"{step.verb}: {error}") from error
                    await self._settle()
        return self._observations

    async def _settle(self) -> None:
        await self._nodes.settle(self._engine)

    async def _do_observe(self, label: str) -> None:
        self._observations.append(observe(label, self._engine.state))

    async def _do_advance(self, by: timedelta) -> None:
        await self._clock.advance(by)

    async def _do_restart(self, _: str) -> None:
        await self._engine.__aexit__()
        await self._engine.__aenter__()

    # Jobs

    async def _do_submit(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            await self._engine.submit(job)
            await self._engine.settle()  # or the next would land between this one's plans

    async def _do_stop_job(self, job: str) -> None:
        await self._engine.stop_job(job)

    async def _do_scale(self, scale: Scale) -> None:
        await self._engine.scale(scale.job, scale.group, scale.count)

    async def _do_revert(self, revert: Revert) -> None:
        await self._engine.revert(revert.job, revert.version)

    async def _do_promote(self, job: str) -> None:
        await self._engine.promote(job)

    async def _do_force_reschedule(self, job: str) -> None:
        await self._engine.evaluate(job, force_reschedule=True)

    async def _do_dispatch(self, given: str | Dispatch) -> None:
        call = Dispatch(given) if isinstance(given, str) else given
        await self._engine.dispatch(call.job, payload=call.payload, meta=call.meta)

    # Allocations

    async def _do_stop_alloc(self, name: str) -> None:
        await self._engine.stop_allocation(self._find(name).id)

    async def _do_complete(self, names: Names) -> None:
        await self._report(names, status="complete")

    async def _do_fail(self, given: Names | Failure) -> None:
        failure = given if isinstance(given, Failure) else Failure(given)
        await self._report(
            failure.allocations,
            status="failed",
            reason=failure.reason,
            exit_code=failure.exit_code,
            message=failure.message,
        )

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

    # Nodes

    async def _do_add_node(self, node: Node) -> None:
        await self._engine.register_node(node)

    async def _do_remove_node(self, name: str) -> None:
        await self._engine.remove_node(name)

    async def _do_node_down(self, name: str) -> None:
        await self._engine.mark_down(name)

    async def _do_node_up(self, name: str) -> None:
        holders = self._engine.state.holders(name)
        survivors = [each for each in holders if each.status is AllocationStatus.UNKNOWN]
        await report_together(self._engine, [(each, {"status": "running"}) for each in survivors])
        await self._engine.heartbeat(name)

    async def _do_ineligible(self, name: str) -> None:
        await self._engine.set_eligible(name, False)

    async def _do_eligible(self, name: str) -> None:
        await self._engine.set_eligible(name, True)

    async def _do_drain(self, given: str | DrainNode) -> None:
        drain = DrainNode(given) if isinstance(given, str) else given
        await self._engine.drain(
            drain.node, deadline=drain.deadline, ignore_system_jobs=drain.ignore_system_jobs
        )

    async def _do_pause(self, name: str) -> None:
        self._nodes.paused.add(self._engine.state.node(name).name)

    async def _do_resume(self, name: str) -> None:
        if name not in self._nodes.paused:
            raise ConflictError(f"node {name!r} is not paused")
        self._nodes.paused.remove(name)
