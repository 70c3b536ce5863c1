"""What does not change about the nodes, as columns in order of name.

Answers about their specs are kept, so that a node which joins is the only one to be asked.
"""

from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from rota.projections.model.nodes import Node
from rota.projections.model.reasons import Misfit
from rota.projections.model.resources import CPU, MEMORY, POOLED, Dimension, node_limit
from rota.scheduler.rules.feasibility import Requirements, unsuitable
from rota.scheduler.rules.fit import Demand, core_cpu
from rota.scheduler.rules.operators import resolve

Indexes = NDArray[np.intp]
T = TypeVar("T")

_KEPT = 256


class Recent(Generic[T]):
    """Values under the keys that were asked for most lately."""

    def __init__(self, most: int = _KEPT) -> None:
        self._most = most
        self._values: OrderedDict[Hashable, T] = OrderedDict()

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        if key in self._values:
            self._values.move_to_end(key)
            return self._values[key]
        value = self._values[key] = compute()
        if len(self._values) > self._most:
            self._values.popitem(last=False)
        return value


@dataclass(slots=True)
class _Answers:
    """A code for each distinct answer, and that of each spec which has been asked."""

    distinct: dict[Any, int] = field(default_factory=dict)
    codes: Indexes = field(default_factory=lambda: np.empty(0, np.intp))


class SpecAnswers:
    """Specs are only ever added, so a spec's ticket and its answers stay valid."""

    def __init__(self) -> None:
        self._specs: list[Node] = []
        self._questions = Recent[_Answers]()

    def __len__(self) -> int:
        return len(self._specs)

    def enter(self, specs: Sequence[Node]) -> Indexes:
        """A ticket for each."""
        self._specs += specs
        return np.arange(len(self) - len(specs), len(self))

    def ask(
        self, key: Hashable, question: Callable[[Node], T], tickets: Indexes
    ) -> tuple[list[T], Indexes]:
        """The distinct answers, and for each ticket the index of its own among them."""
        answers = self._questions.get(key, _Answers)
        distinct, unasked = answers.distinct, self._specs[len(answers.codes) :]
        if unasked:
            codes = [distinct.setdefault(question(spec), len(distinct)) for spec in unasked]
            answers.codes = np.append(answers.codes, codes)
        return list(distinct), answers.codes[tickets]


Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

_name = attrgetter("name")


@dataclass(frozen=True, slots=True)
class Suitability:
    """`codes` has each node's verdict as an index into `verdicts`, where None is a pass."""

    mask: Mask
    verdicts: Sequence[Misfit | None]
    codes: Indexes


@dataclass(frozen=True, slots=True)
class Values:
    """Each node's value of an attribute, as an index into `names`; one past it for none."""

    names: list[str]
    codes: Indexes

    def totals(self, weights: Floats) -> Floats:
        """`weights` summed for each value."""
        sums = np.bincount(self.codes, weights, minlength=len(self.names) + 1)
        return sums.astype(np.float64, copy=False)


class SpecColumns:
    """`tickets` are the nodes' numbers in `known`, which is handed on as nodes come and go."""

    def __init__(self, nodes: list[Node], known: SpecAnswers, tickets: Indexes) -> None:
        self.nodes, self._known, self._tickets = nodes, known, tickets
        self._answers = Recent[Any]()
        self.names: list[str] = list(map(_name, nodes))
        self.rows = dict(zip(self.names, range(len(nodes)), strict=True))
        self.limits = np.array([self._column(each, partial(_limit, each)) for each in POOLED])
        self.limits.flags.writeable = False
        self.cpu, self.memory_mb = (self.limits[POOLED.index(each)] for each in (CPU, MEMORY))
        self.core_cpu = self._column("core_cpu", core_cpu)
        self.device_slots = int(self._column("devices", _device_count).max(initial=0))
        self.tainted = bool(self._column("taints", lambda node: len(node.taints)).any())

    @classmethod
    def of(cls, nodes: Sequence[Node]) -> "SpecColumns":
        ordered, known = sorted(nodes, key=_name), SpecAnswers()
        return cls(ordered, known, known.enter(ordered))

    def changed(self, specs: Mapping[str, Node | None]) -> tuple["SpecColumns", Indexes]:
        """With these nodes added, replaced or (None) gone, and for each row its row here.

        That is -1 for the nodes in `specs`, and only they will be measured afresh.
        """
        gone = sorted(self.rows[name] for name in specs if name in self.rows)
        fresh = sorted(filter(None, specs.values()), key=_name)
        nodes = self.nodes.copy()
        for row in reversed(gone):
            del nodes[row]
        places = [bisect_left(nodes, node.name, key=_name) for node in fresh]
        for place, node in zip(reversed(places), reversed(fresh), strict=True):
            nodes.insert(place, node)
        sources = np.insert(np.delete(np.arange(len(self)), gone), places, -1)
        if len(self._known) > 2 * len(nodes) + 64:  # it is mostly about nodes that are gone
            return SpecColumns.of(nodes), sources
        tickets = np.insert(np.delete(self._tickets, gone), places, self._known.enter(fresh))
        return SpecColumns(nodes, self._known, tickets), sources

    def __len__(self) -> int:
        return len(self.nodes)

    def names_of(self, rows: Mask) -> list[str]:
        return list(map(self.names.__getitem__, np.flatnonzero(rows).tolist()))

    def count(self, names: Sequence[str]) -> Indexes:
        """How often each node is named."""
        rows = np.fromiter(map(self.rows.__getitem__, names), np.intp, len(names))
        return np.bincount(rows, minlength=len(self))

    def cpu_needed(self, demand: Demand) -> Floats:
        return demand.size.cpu + demand.cores * self.core_cpu

    def remembered(self, key: Hashable, compute: Callable[[], T]) -> T:
        """An answer that depends only on `key` and the nodes' specs."""
        answer: T = self._answers.get(key, compute)
        return answer

    def suitability(self, needs: Requirements) -> Suitability:
        def compute() -> Suitability:
            verdicts, codes = self._known.ask(needs, lambda n: unsuitable(needs, n), self._tickets)
            passes = np.array([each is None for each in verdicts], dtype=bool)
            return Suitability(passes[codes], verdicts, codes)

        return self.remembered(needs, compute)

    def values(self, target: str) -> Values:
        def compute() -> Values:
            key = (Values, target)
            found, codes = self._known.ask(key, lambda n: resolve(target, n), self._tickets)
            present = (found[code] for code in set(codes.tolist()))
            names = sorted(value for value in present if value is not None)
            ranks: dict[str | None, int] = {name: rank for rank, name in enumerate(names)}
            ranked = np.array([ranks.get(value, len(names)) for value in found], np.intp)
            return Values(names, ranked[codes])

        return self.remembered(target, compute)

    def column(self, key: Hashable, measure: Callable[[Node], float]) -> Floats:
        return self.remembered(key, lambda: self._column(key, measure))

    def _column(self, key: Hashable, measure: Callable[[Node], float]) -> Floats:
        numbers, codes = self._known.ask(key, measure, self._tickets)
        column = np.array(numbers, dtype=np.float64)[codes]
        column.flags.writeable = False
        return column


def _limit(dimension: Dimension, node: Node) -> int:
    return node_limit(node).of(dimension)


def _device_count(node: Node) -> int:
    return sum(device.count for device in node.devices)
