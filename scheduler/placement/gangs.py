"""Placing a gang: all of it or none, optionally on nodes that agree on a label."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence

import numpy as np

from rota.projections.evaluations import Rejection, Shortfall
from rota.projections.jobs import JobType
from rota.projections.reasons import Check, Misfit
from rota.scheduler.demand import demand_of
from rota.scheduler.feasibility import label_target
from rota.scheduler.placement.board import Board
from rota.scheduler.placement.extensions import Extensions
from rota.scheduler.placement.gates import Gate
from rota.scheduler.placement.placer import Placed, Placer
from rota.scheduler.reconcile.changes import Want
from rota.scheduler.victims import net_priority


def place_gang(
    new_board: Callable[[], Board],
    wants: Sequence[Want],
    extensions: Extensions,
    *,
    preempt: bool,
    avoid: Collection[str] = (),
) -> Placed:
    """The first label value that needs no preemption wins, and else that with the cheapest."""
    board = new_board()
    sizes = {group.name: demand_of(group).amounts for group in board.job.spec.groups}
    ordered = sorted(wants, key=lambda w: (-(s := sizes[w.group]).devices, -s.cpu, -s.memory_mb))
    domains = _domains(board, wants)
    attempts: list[Placed] = []
    for preempting in (False, True)[: 1 + preempt]:
        attempts = []
        for within in domains:
            placer = Placer(new_board(), extensions, preempt=preempting, avoid=avoid, within=within)
            attempts.append(placer.place(ordered))
            if not attempts[-1].unplaced and not attempts[-1].victims:
                return attempts[-1]
    if whole := [each for each in attempts if not each.unplaced]:
        return min(whole, key=lambda each: net_priority(board.state, each.victims))
    return Placed(unplaced=_shortfalls(wants, max(attempts, key=lambda e: len(e.placements))))


def emptied(board: Board) -> Board:
    """The board once all has ended that ever could: everything but system jobs."""
    for name in board.fleet.names:
        for each in board.holders(name):
            if (
                board.state.jobs[each.job].spec.type is not JobType.SYSTEM
                and each.job != board.job.id
            ):
                board.vacate(each)
    return board


def _domains(board: Board, wants: Sequence[Want]) -> list[Gate | None]:
    """The sets of nodes that the gang could go to. Members that stay decide it."""
    gang = board.job.spec.gang
    if gang is None or gang.uniform_label is None:
        return [None]
    values = board.fleet.values(label_target(gang.uniform_label))
    staying = board.active(None).copy()
    for want in wants:
        if want.previous is not None and want.previous.is_active:
            staying[board.fleet.rows[want.previous.node]] -= 1
    settled = np.flatnonzero(values.totals(staying)[:-1]).tolist()
    misfit = Misfit(Check.UNIFORM_LABEL, gang.uniform_label)
    codes = settled[:1] or range(len(values.names)) or [-1]
    return [(misfit, values.codes == code) for code in codes]


def _shortfalls(wants: Sequence[Want], closest: Placed) -> list[Shortfall]:
    """Every member is unplaced. The attempt that got furthest says why."""
    reasons = {each.group: each.rejections for each in closest.unplaced}
    whole = Rejection(Check.GANG, 0, f"{len(closest.placements)} of {len(wants)}")
    counts = Counter(want.group for want in wants)
    return [Shortfall(g, count, None, (*reasons.get(g, ()), whole)) for g, count in counts.items()]
