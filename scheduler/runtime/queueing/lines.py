"""Lines of waiting jobs, as rows of a table, so that one array operation can ask them all."""

import heapq
from collections.abc import Iterable
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rota.projections.model.resources import DIMENSIONS
from rota.scheduler.runtime.queueing.needs import Need

Rows = NDArray[np.intp]
Waiter = tuple[int, int, str]  # a job's queued position, a ticket, and its id

_FIRST_CAPACITY = 16
_EMPTY_KEPT = 256


class Line:
    """`waiters` is a heap. Those `aside` were planned on all the room that there is now."""

    __slots__ = ("aside", "barred", "length", "need", "row", "waiters")

    def __init__(self, need: Need, row: int) -> None:
        self.need, self.row = need, row
        self.waiters: list[Waiter] = []
        self.aside: list[Waiter] = []
        self.length = 0
        self.barred = False  # for want of a concurrency key


class Lines:
    """A waiter counts only while its ticket is its job's latest. A line's row may move.

    A line is `open` if it has a waiter that is not aside, and is not barred. `checked` is the
    number of the opening up to which none can help it. `size` must fit a node, and `charge` its
    queue. `position` and `step` describe its first job, and are outdated for the lines in `stale`
    and `stale_steps`. `stay` is the seconds that it would use a held node for: infinity if it is
    never backfill, and minus that if holds do not bind it.
    """

    _COLUMNS = (
        *("open", "over_limit", "wants_other_nodes", "about_holds", "checked", "reach"),
        *("priority", "queue", "order", "position", "size", "charge", "step", "stay"),
    )

    def __init__(self) -> None:
        self.rows: list[Line] = []
        self.queues: dict[str, int] = {}
        self.stale: set[Line] = set()
        self.stale_steps: set[Line] = set()
        self._by_need: dict[Need, Line] = {}
        self._places: dict[str, tuple[int, list[Line]]] = {}
        self._tickets = count()
        self._filled = 0
        self._unsuited: dict[str, NDArray[np.bool_]] = {}  # by node
        size = _FIRST_CAPACITY
        self.open, self.over_limit, self.wants_other_nodes, self.about_holds = np.zeros(
            (4, size), bool
        )
        self.checked, self.priority, self.queue, self.order, self.position, self.reach = np.zeros(
            (6, size), np.int64
        )
        self.size, self.charge, self.step = np.zeros((3, len(DIMENSIONS), size))
        self.stay = np.zeros(size)

    def lines_of(self, job: str) -> list[Line]:
        return self._places[job][1] if job in self._places else []

    def join(self, job: str, position: int, needs: Iterable[Need]) -> list[Line]:
        if len(self.rows) > 2 * self._filled + _EMPTY_KEPT:
            self._drop_empty_lines()
        lines = [self._by_need.get(need) or self._add(need) for need in needs]
        waiter = (position, next(self._tickets), job)
        self._places[job] = (waiter[1], lines)
        for line in lines:
            heapq.heappush(line.waiters, waiter)
            self._resize(line, 1)
            self.open[line.row] = not line.barred
            if len(line.waiters) > 2 * line.length + 64:
                line.waiters = sorted(filter(self._counts, line.waiters))
        return lines

    def leave(self, job: str) -> None:
        for line in self._places.pop(job, (0, ()))[1]:
            self._resize(line, -1)

    def first(self, line: Line) -> Waiter | None:
        waiters = line.waiters
        while waiters and not self._counts(waiters[0]):
            heapq.heappop(waiters)
        if not waiters:
            self.open[line.row] = False
        return waiters[0] if waiters else None

    def update_positions(self) -> None:
        while self.stale:
            if (waiter := self.first(line := self.stale.pop())) is not None:
                self.position[line.row] = waiter[0]
                self.stale_steps.add(line)

    def oldest(self, line: Line) -> str | None:
        """Its first job, even if that is aside."""
        waiters = [*filter(None, [self.first(line)]), *filter(self._counts, line.aside)]
        return min(waiters)[2] if waiters else None

    def set_first_aside(self, line: Line) -> None:
        line.aside.append(heapq.heappop(line.waiters))
        self.stale.add(line)

    def bring_back(self, line: Line) -> None:
        while line.aside:
            heapq.heappush(line.waiters, line.aside.pop())
        self.bar(line, line.barred)

    def bar(self, line: Line, barred: bool) -> None:
        line.barred = barred
        if self._by_need.get(line.need) is line:
            self.open[line.row] = line.length and not barred
            self.stale.add(line)

    def awake(self, last_opening: int) -> Rows:
        return ((self.open > self.over_limit) & (self.checked < last_opening)).nonzero()[0]

    def unsuited(self, node: str) -> NDArray[np.bool_] | None:
        """The lines that the node is known not to suit, if any are."""
        known = self._unsuited.get(node)
        if known is not None and len(known) < len(self.open):
            known = self._unsuited[node] = _widened(known, len(self.open))
        return known

    def note_unsuited(self, node: str, line: Line) -> None:
        if (known := self.unsuited(node)) is None:
            known = self._unsuited[node] = np.zeros(len(self.open), bool)
        known[line.row] = True

    def forget_node(self, node: str) -> None:
        self._unsuited.pop(node, None)

    def _counts(self, waiter: Waiter) -> bool:
        place = self._places.get(waiter[2])
        return place is not None and place[0] == waiter[1]

    def _resize(self, line: Line, change: int) -> None:
        line.length += change
        self.stale.add(line)
        if line.length == (change > 0):
            self._filled += change
            self.open[line.row] = False

    def _add(self, need: Need) -> Line:
        if (row := len(self.rows)) == len(self.open):
            for name in self._COLUMNS:
                setattr(self, name, _widened(getattr(self, name), 2 * row))
        line = self._by_need[need] = Line(need, row)
        self.rows.append(line)
        self.priority[row], self.order[row] = need.priority, need.queue_priority
        self.queue[row] = self.queues.setdefault(need.queue, len(self.queues))
        if need.lack is not None:
            self.size[:, row] = need.lack.demand.size.amounts()
            self.wants_other_nodes[row] = need.lack.wants_other_nodes
            self.about_holds[row] = need.lack.lacks_hold or need.lack.holder is not None
        return line

    def _drop_empty_lines(self) -> None:
        self.rows = [line for line in self.rows if line.length]
        kept, size = [line.row for line in self.rows], max(_FIRST_CAPACITY, 2 * len(self.rows))
        for name in self._COLUMNS:
            setattr(self, name, _widened(getattr(self, name)[..., kept], size))
        for node, known in self._unsuited.items():
            self._unsuited[node] = _widened(known, max(kept, default=0) + 1)[kept]
        self._by_need, self.queues = {line.need: line for line in self.rows}, {}
        self.stale, self.stale_steps = set(self.rows), set()
        for row, line in enumerate(self.rows):
            line.row = row
            self.queue[row] = self.queues.setdefault(line.need.queue, len(self.queues))


def _widened(column: NDArray[Any], size: int) -> NDArray[Any]:
    """With zeros at the end, up to at least that size."""
    wide = np.zeros((*column.shape[:-1], max(size, column.shape[-1])), column.dtype)
    wide[..., : column.shape[-1]] = column
    return wide
