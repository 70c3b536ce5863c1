"""What simulated nodes do unasked."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

from rota.engine import Engine
from rota.projections.errors import NotSettledError
from rota.projections.model.allocations import Allocation, AllocationStatus
from rota.projections.model.jobs import runs_to_completion
from rota.projections.model.node_state import NodeStatus
from rota.projections.model.state import State

_MOST_ROUNDS = 100_000


class SimulatedNodes:
    """They stop what is told to stop, start what is placed, and if `auto_health` vouch for it."""

    def __init__(self, *, auto_health: bool) -> None:
        self.paused: set[str] = set()
        self._auto_health = auto_health

    async def settle(self, engine: Engine) -> None:
        """Let the engine and the nodes act until neither has anything left to do."""
        for _ in range(_MOST_ROUNDS):
            await engine.settle()
            if not (reports := self._reports(engine.state)):
                return
            await report_together(engine, reports)
        raise NotSettledError("the simulated cluster does not come to rest")

    def _reports(self, state: State) -> list[tuple[Allocation, dict[str, Any]]]:
        awake = (
            name
            for name in sorted(state.node_use)
            if name not in self.paused and state.nodes[name].status is NodeStatus.READY
        )
        stops: list[tuple[Allocation, dict[str, Any]]] = []
        starts: list[tuple[Allocation, dict[str, Any]]] = []
        for each in (holder for name in awake for holder in state.holders(name)):
            if not each.is_active:
                stops.append((each, {"status": "complete"}))
            elif not state.may_start(each):
                continue
            elif self._auto_health and awaits_health(state, each):
                starts.append((each, {"status": "running", "healthy": True}))
            elif each.status is AllocationStatus.PENDING:
                starts.append((each, {"status": "running"}))
        return stops + starts


def awaits_health(state: State, allocation: Allocation) -> bool:
    return allocation.healthy is None and not runs_to_completion(state.jobs[allocation.job].spec)


async def report_together(
    engine: Engine, reports: Sequence[tuple[Allocation, Mapping[str, Any]]]
) -> None:
    """The engine hears them all before it plans again."""
    await asyncio.gather(
        *(engine.report(each.id, **news, actor=each.node) for each, news in reports)
    )
