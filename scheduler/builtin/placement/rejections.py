"""Counting the nodes that each check was the first to turn away."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from rota.projections.model.evaluations import Rejection
from rota.projections.model.reasons import Check, Misfit
from rota.scheduler.builtin.columns.specs import Mask
from rota.scheduler.builtin.columns.use import UseColumns
from rota.scheduler.rules.demand import Demand


class RejectionCount:
    """`left` marks the nodes that have passed every check so far."""

    def __init__(self, left: Mask) -> None:
        self.left = left
        self._counts = Counter[tuple[Check, str]]()

    def keep(self, passing: Mask, misfit: Misfit) -> None:
        """Turn away all other nodes, for one reason."""
        self._counts[misfit.check, misfit.detail] += int(np.count_nonzero(self.left & ~passing))
        self.left = self.left & passing

    def judge(self, suspects: Mask, verdict: Callable[[int], object]) -> None:
        """Look at these nodes one by one, and turn away those whose verdict is a misfit."""
        for row in np.flatnonzero(self.left & suspects).tolist():
            if isinstance(misfit := verdict(row), Misfit):
                self._counts[misfit.check, misfit.detail] += 1
                self.left[row] = False

    def rejections(self) -> tuple[Rejection, ...]:
        """Most first."""
        ordered = sorted(self._counts.items(), key=lambda item: (-item[1], item[0]))
        return tuple(Rejection(check, nodes, detail) for (check, detail), nodes in ordered if nodes)


def count_full_nodes(
    rejected: RejectionCount, load: UseColumns, demand: Demand, fit: Callable[[int], object]
) -> None:
    """Count as `fit` would answer, but ask it only where the columns cannot tell."""
    rejected.judge(load.colliding, fit)
    for misfit, enough in load.has_room(demand):
        rejected.keep(enough, misfit)
    if len(demand.devices) == 1 and not demand.ports:
        [(_, request)] = demand.devices
        rejected.keep(load.may_serve(request), Misfit(Check.DEVICES, request.name))
    if demand.ports or demand.devices:
        rejected.judge(rejected.left, fit)
