"""The live allocations of all nodes as columns, so that one array operation can ask them all."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from math import ceil, inf

import numpy as np

from rota.projections.model.allocations import Allocation, AllocationStatus
from rota.projections.model.jobs import traits
from rota.projections.model.resources import DIMENSIONS, NOTHING, claimed
from rota.projections.model.state import State
from rota.scheduler.builtin.columns.specs import Floats, SpecColumns
from rota.scheduler.rules.holds import ends_by

Entry = Sequence[float]


class HolderTable:
    """An entry for each thing that `describe` says of a node, with the node's row before it.

    Only nodes whose stamp has changed are described again. Their old entries stay for a while,
    with infinity in all but the row.
    """

    def __init__(self, describe: Callable[[State, str], Iterable[Entry]], width: int) -> None:
        self._describe, self._numbers = describe, np.empty((1 + width, 0))
        self._specs, self._stamps = SpecColumns.of([]), np.empty(0)
        self._spans: dict[str, slice] = {}
        self._length = self._outdated = 0

    def at(self, state: State, specs: SpecColumns, stamps: Floats) -> Floats:
        if specs is not self._specs:
            self._move_to(specs)
        entries: list[Entry] = []
        for row in np.flatnonzero(self._stamps != stamps).tolist():
            self._drop(name := specs.names[row])
            first = self._length + len(entries)
            entries += [(row, *each) for each in self._describe(state, name)]
            self._spans[name] = slice(first, self._length + len(entries))
        self._stamps = stamps.copy()
        if entries:
            self._append(np.array(entries, dtype=np.float64).T)
        if self._outdated > self._length // 4:
            self._compact()
        return self._numbers[:, : self._length]

    def _drop(self, name: str) -> None:
        if (span := self._spans.pop(name, None)) is not None:
            self._numbers[1:, span] = inf
            self._outdated += span.stop - span.start

    def _append(self, entries: Floats) -> None:
        if (end := self._length + entries.shape[1]) > self._numbers.shape[1]:
            self._numbers = np.pad(self._numbers, ((0, 0), (0, end)))
        self._numbers[:, self._length : end], self._length = entries, end

    def _compact(self) -> None:
        kept = np.zeros(self._length, bool)
        self._length = self._outdated = 0
        for name, span in self._spans.items():  # they are in order
            kept[span], end = True, self._length + span.stop - span.start
            self._spans[name], self._length = slice(self._length, end), end
        self._numbers[:, : self._length] = self._numbers[:, np.flatnonzero(kept)]

    def _move_to(self, specs: SpecColumns) -> None:
        """Nodes have come or gone, so the others have new rows."""
        rows = np.array([specs.rows.get(name, -1) for name in self._specs.names], dtype=np.intp)
        for name in [name for name in self._spans if name not in specs.rows]:
            self._drop(name)
        self._compact()
        self._numbers[0, : self._length] = rows[self._numbers[0, : self._length].astype(np.intp)]
        stamps = np.full(len(specs), np.nan)
        stamps[rows[rows >= 0]] = self._stamps[rows >= 0]
        self._specs, self._stamps = specs, stamps


_LEAVING = -1  # in place of a priority


class VictimTable(HolderTable):
    """What could ever give way: its priority, its queue's number, its position and its size."""

    def __init__(self) -> None:
        super().__init__(self._victims, 3 + len(DIMENSIONS))
        self.queues: dict[str, int] = {}

    def _victims(self, state: State, node: str) -> Iterable[Entry]:
        for each in state.holders(node):
            spec = state.jobs[each.job].spec
            if not each.is_active or (spec.preemptible and each.lost_at is None):
                queue = self.queues.setdefault(each.queue, len(self.queues))
                priority = spec.priority if each.is_active else _LEAVING
                yield priority, queue, each.position, *claimed(each.claim).amounts()


class Lendable:
    """For each node, bounds on what could be taken there. They are never too low.

    A queue gives up an allocation if that is within what it has to `spare` of some resource.
    Priorities up to `outranked` give way whatever their queue has.
    """

    def __init__(
        self,
        table: VictimTable,
        entries: Floats,
        nodes: int,
        spare: Mapping[str, Sequence[float]],
        priority: int,
        outranked: int,
    ) -> None:
        self._nodes, priorities = nodes, entries[1]
        self._leaving = entries[:, np.flatnonzero(priorities == _LEAVING)]
        spares = np.full((len(DIMENSIONS), len(table.queues) + 1), -1.0)
        for name, amounts in spare.items():
            if name in table.queues:
                spares[:, table.queues[name]] = amounts
        queues = np.minimum(entries[2], len(table.queues)).astype(np.intp)
        affordable = np.zeros(len(queues), bool)
        for at in np.flatnonzero((spares >= 0).any(axis=1)):
            affordable |= entries[4 + at] <= spares[at].take(queues)
        taken = (affordable & (priorities <= priority)) | (priorities <= outranked)
        self._at = np.flatnonzero(taken & (priorities != _LEAVING))
        self._entries, self._spares, self._is_bounded = entries, spares, outranked <= 0
        self._rows = entries[0].take(self._at).astype(np.intp)
        self._sums: dict[int, tuple[Floats, Floats]] = {}

    @cached_property
    def youngest(self) -> Floats:
        return self._highest(self._entries[3].take(self._at))

    @cached_property
    def most_victims(self) -> float:
        """How many the queues can spare in all."""
        if not (self._is_bounded and len(self._at)):
            return len(self._at)
        counts = [np.zeros(1)]
        for at in np.flatnonzero((self._spares >= 0).any(axis=1)):
            if (least := self._entries[4 + at].take(self._at).min()) == 0:
                return len(self._at)
            counts.append(self._spares[at] // least)
        return float(np.max(np.broadcast_arrays(*counts), axis=0).sum())

    def leaving(self, dimension: int) -> Floats:
        rows = self._leaving[0].astype(np.intp)
        return np.bincount(rows, self._leaving[4 + dimension], self._nodes).astype(np.float64)

    def sums(self, dimension: int) -> tuple[Floats, Floats]:
        """What all of a node's victims hold of it, and what the largest does."""
        if dimension not in self._sums:
            sizes = self._entries[4 + dimension].take(self._at)
            whole = np.bincount(self._rows, sizes, self._nodes).astype(np.float64)
            self._sums[dimension] = whole, self._highest(sizes)
        return self._sums[dimension]

    def fewest_victims(self, lacking: Floats) -> Floats:
        """For what each node is `lacking` of each resource. Infinity where none would do."""
        fewest = np.zeros(self._nodes)
        for at in np.flatnonzero((lacking > 0).any(axis=1)).tolist():
            short, (whole, largest) = lacking[at] - self.leaving(at), self.sums(at)
            needed = np.ceil(short / np.maximum(largest, 1))
            fewest = np.maximum(fewest, np.where(short > whole, inf, needed))
        if fewest[np.isfinite(fewest)].max(initial=0) > 1:
            fewest[fewest > self.most_victims] = inf
        return fewest

    def _highest(self, values: Floats) -> Floats:
        highest = np.zeros(self._nodes)
        np.maximum.at(highest, self._rows, values)
        return highest


# How soon room is free is a number: the second at which the last time limit is up, or more than
# any such where some work has none, and far more for work that does not end by itself.
UNKNOWN_END, _NO_END = 1e12, 1e5


def in_order_of_ending(
    state: State, holders: Iterable[Allocation]
) -> list[tuple[float, Allocation]]:
    """All but system jobs, which stay. Of those with no known end, the largest come first."""
    ends = []
    for each in holders:
        kind = traits(state.jobs[each.job].spec)
        if not each.is_active:
            ends.append((1.0, each))
        elif (end := ends_by(state, each)) and each.status is not AllocationStatus.UNKNOWN:
            ends.append((float(ceil(end.timestamp())), each))
        elif not kind.is_daemon:
            ends.append((UNKNOWN_END + (1 if kind.finishes else _NO_END), each))
    return sorted(ends, key=lambda e: (e[0], -e[1].claim.cpu, -e[1].claim.memory_mb, e[1].position))


def both_ended(first: float, second: float) -> float:
    """Each further run with no known end makes the wait longer."""
    return first + second - UNKNOWN_END if min(first, second) > UNKNOWN_END else max(first, second)


def releases(state: State, node: str) -> Iterable[Entry]:
    """How soon each allocation and those before it have ended, and what they free together."""
    when, freed = 0.0, NOTHING
    for end, each in in_order_of_ending(state, state.holders(node)):
        when, freed = both_ended(when, end), freed.plus(claimed(each.claim))
        yield when, *freed.amounts()
