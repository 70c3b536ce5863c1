"""Blocked jobs that want the same kind of room, in any amounts."""

from bisect import bisect_left
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rota.projections.model.frozen import Value
from rota.projections.model.resources import DIMENSIONS, Resources
from rota.scheduler.rules.demand import Demand
from rota.scheduler.rules.feasibility import Requirements

Waiter = tuple[
    int, str, tuple[int, ...]
]  # a job's queued position and id, and what it lacks room for


class Need(Value, frozen=True):
    """All that a job waits for but its size, which is left out of `demand`.

    `job` is set where the job's own allocations matter, which gives it a line to itself.
    """

    requirements: Requirements
    demand: Demand
    priority: int
    queue: str
    queue_priority: int
    kind: str
    at_queue_limit: bool
    job: str | None
    group: str | None


class Line:
    """The waiters, oldest first, with a column for each thing that is asked about all of them."""

    def __init__(self, need: Need) -> None:
        self.need = need
        self.waiters: list[Waiter] = []
        self._columns = np.empty((len(DIMENSIONS) + 2, 0))

    @property
    def seen(self) -> NDArray[Any]:
        """The position that each was last planned on."""
        return self._columns[-2, :]

    @property
    def checked(self) -> NDArray[Any]:
        """For each, the number of the opening up to which none can help. It may be written to."""
        return self._columns[-1, :]

    def fitting(self, room: Resources) -> NDArray[np.bool_]:
        most = np.array(room.amounts(), dtype=np.float64)
        fits: NDArray[np.bool_] = np.logical_and.reduce(self._columns[:-2] <= most[:, None])
        return fits

    def add(self, waiter: Waiter, *, seen: int, checked: int) -> None:
        at = bisect_left(self.waiters, waiter)
        self.waiters.insert(at, waiter)
        self._columns = np.insert(self._columns, at, (*waiter[2], seen, checked), axis=1)

    def remove(self, waiter: Waiter) -> None:
        at = bisect_left(self.waiters, waiter)
        del self.waiters[at]
        self._columns = np.delete(self._columns, at, axis=1)
