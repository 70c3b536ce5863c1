"""Rota's own scheduler: reconcile the job, and then place what it lacks."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from rota.projections.allocations import Allocation
from rota.projections.frozen import EMPTY
from rota.projections.jobs import Group
from rota.projections.plans import Plan
from rota.projections.reasons import Check
from rota.scheduler.contract import PlanRequest
from rota.scheduler.feasibility import requirements_of
from rota.scheduler.placement.board import Board
from rota.scheduler.placement.columns import Columns, Load
from rota.scheduler.placement.extensions import Extensions, Filter, Score
from rota.scheduler.placement.gangs import emptied, place_gang
from rota.scheduler.placement.placer import Placed, Placer
from rota.scheduler.reconcile.changes import Changes, Want
from rota.scheduler.reconcile.job import reconcile
from rota.scheduler.victims import may_preempt

NAME = "rota"
VERSION = "1"

# A plan is cut so that the host's loop stays free. Reconciling costs time for each allocation,
# so a very large job gets larger plans, which keeps the whole job's cost linear.
PLAN_SIZE = 100
_GROWTH = 8


class BuiltinScheduler:
    """Schedules every job type. `filters` and `scores` add to it, under names that plans record.

    They must be pure functions for `verify` to reach the same plans again.
    """

    def __init__(
        self, *, filters: Mapping[str, Filter] = EMPTY, scores: Mapping[str, Score] = EMPTY
    ) -> None:
        self.name = "+".join([NAME, *filters, *scores])
        self.version = VERSION
        self._extensions = Extensions(dict(filters), dict(scores))
        self._columns = Columns()

    async def plan(self, request: PlanRequest) -> Plan:
        state, job = request.state, request.job
        load = self._columns.load(state)
        allocations = state.allocations(job.id)
        changes = reconcile(
            state, job, allocations, request.now, partial(_open_nodes, request, load)
        )
        new_board = partial(_board, request, allocations, load, changes)
        placed, hold = Placed(), False
        if changes.wants and job.spec.gang:
            placed = self._place_gang(request, new_board, changes.wants)
            hold = self._deserves_hold(request, new_board, changes.wants, placed)
        elif changes.wants:
            placed = self._place_each(request, new_board(), changes.wants, len(allocations))
        deployment = job.current_deployment
        return Plan(
            position=state.position,
            placements=tuple(placed.placements),
            stops=tuple(changes.stops),
            updates=tuple(changes.updates),
            unplaced=tuple(placed.unplaced),
            rollouts=tuple(changes.rollouts),
            deployment_done=bool(deployment and deployment.is_running and changes.rolled_out),
            more=placed.cut or changes.overshoots,
            hold=hold,
        )

    def _place_each(
        self, request: PlanRequest, board: Board, wants: Sequence[Want], size: int
    ) -> Placed:
        spec = request.job.spec
        limit = max(PLAN_SIZE, size // _GROWTH)
        placer = Placer(
            board,
            self._extensions,
            preempt=may_preempt(request.state, spec),
            avoid=request.evaluation.avoid,
        )
        return placer.place(wants, None if spec.all_at_once else min(limit, request.limit or limit))

    def _place_gang(
        self, request: PlanRequest, new_board: Callable[[], Board], wants: Sequence[Want]
    ) -> Placed:
        preempt = may_preempt(request.state, request.job.spec)
        avoid = request.evaluation.avoid
        return place_gang(new_board, wants, self._extensions, preempt=preempt, avoid=avoid)

    def _deserves_hold(
        self,
        request: PlanRequest,
        new_board: Callable[[], Board],
        wants: Sequence[Want],
        placed: Placed,
    ) -> bool:
        """Whether the gang has waited long enough, for room that the cluster could ever have."""
        patience, since = request.state.config.gang_patience, request.evaluation.blocked_since
        if (
            not placed.unplaced
            or patience is None
            or request.now - (since or request.now) < patience
        ):
            return False
        if any(r.check is Check.QUEUE_LIMIT for each in placed.unplaced for r in each.rejections):
            return False
        trial = place_gang(lambda: emptied(new_board()), wants, self._extensions, preempt=False)
        return not trial.unplaced


def _board(
    request: PlanRequest, allocations: Sequence[Allocation], load: Load, changes: Changes
) -> Board:
    """A plan may use the room of what it stops. A gang may use that of its own last run."""
    board = Board(request.state, request.job, allocations, load)
    for stop in changes.stops:
        if (allocation := request.state.allocations_by_id[stop.allocation]).is_active:
            board.vacate(allocation)
    if request.job.spec.gang:
        for each in allocations:
            if not each.is_active:
                board.vacate(each)
    return board


def _open_nodes(request: PlanRequest, load: Load, group: Group) -> list[str]:
    suits = load.fleet.suitability(requirements_of(request.job.spec, group)).mask
    return [load.fleet.names[row] for row in np.flatnonzero(suits & load.takes_work).tolist()]
