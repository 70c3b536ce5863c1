"""Counting the nodes that each check was the first to turn away."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from rota.projections.evaluations import Rejection
from rota.projections.reasons import Check, Misfit
from rota.scheduler.demand import Demand
from rota.scheduler.placement.columns import Load
from rota.scheduler.placement.fleet import Mask


class Sieve:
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


def sift_by_room(sieve: Sieve, load: Load, demand: Demand, fit: Callable[[int], object]) -> None:
    """Count as `fit` would answer, but ask it only where the columns cannot tell."""
    fleet = load.fleet
    sieve.judge(load.colliding, fit)
    cpu = load.cpu + demand.cpu + demand.cores * fleet.core_cpu
    sieve.keep(cpu <= fleet.cpu, Misfit(Check.CPU))
    sieve.keep(load.memory_mb + demand.memory_mb <= fleet.memory_mb, Misfit(Check.MEMORY))
    sieve.keep(load.disk_mb + demand.disk_mb <= fleet.disk_mb, Misfit(Check.DISK))
    if len(demand.devices) == 1 and not demand.ports:
        [(_, request)] = demand.devices
        sieve.keep(load.may_serve(request), Misfit(Check.DEVICES, request.name))
    if demand.ports or demand.devices:
        sieve.judge(sieve.left, fit)
