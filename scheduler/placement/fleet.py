"""What does not change about the nodes, as columns in order of name."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from rota.projections.nodes import Node
from rota.projections.reasons import Misfit
from rota.scheduler.demand import core_cpu
from rota.scheduler.feasibility import Requirements, unsuitable
from rota.scheduler.operators import resolve

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
T = TypeVar("T")

_REMEMBERED_ANSWERS = 256


@dataclass(frozen=True, slots=True)
class Suitability:
    mask: Mask
    misfits: list[Misfit | None]


@dataclass(frozen=True, slots=True)
class Values:
    """Each node's value of an attribute, as an index into `names`; one past it for none."""

    names: list[str]
    codes: NDArray[np.intp]

    def totals(self, weights: Floats) -> Floats:
        """`weights` summed for each value."""
        sums = np.bincount(self.codes, weights, minlength=len(self.names) + 1)
        return sums.astype(np.float64, copy=False)


class Fleet:
    def __init__(self, nodes: Sequence[Node]) -> None:
        self.nodes = sorted(nodes, key=lambda node: node.name)
        self.names = [node.name for node in self.nodes]
        self.rows = {name: row for row, name in enumerate(self.names)}
        self.cpu = self._column(lambda node: node.cpu)
        self.core_cpu = self._column(core_cpu)
        self.memory_mb = self._column(lambda node: node.memory_mb)
        self.disk_mb = self._column(lambda node: np.inf if node.disk_mb is None else node.disk_mb)
        self.device_slots = max((sum(d.count for d in node.devices) for node in nodes), default=0)
        self.tainted = any(node.taints for node in nodes)
        self._answers: dict[Hashable, Any] = {}

    def __len__(self) -> int:
        return len(self.nodes)

    def remembered(self, key: Hashable, compute: Callable[[], T]) -> T:
        """An answer that depends only on `key` and the nodes' specs."""
        if key not in self._answers:
            if len(self._answers) >= _REMEMBERED_ANSWERS:
                del self._answers[next(iter(self._answers))]
            self._answers[key] = compute()
        answer: T = self._answers[key]
        return answer

    def suitability(self, needs: Requirements) -> Suitability:
        def compute() -> Suitability:
            misfits = [unsuitable(needs, node) for node in self.nodes]
            return Suitability(np.array([each is None for each in misfits], dtype=bool), misfits)

        return self.remembered(needs, compute)

    def values(self, target: str) -> Values:
        def compute() -> Values:
            found = [resolve(target, node) for node in self.nodes]
            names = sorted({value for value in found if value is not None})
            codes: dict[str | None, int] = {name: code for code, name in enumerate(names)}
            return Values(names, np.array([codes.get(v, len(names)) for v in found], np.intp))

        return self.remembered(target, compute)

    def column(self, key: Hashable, measure: Callable[[Node], float]) -> Floats:
        return self.remembered(key, lambda: self._column(measure))

    def _column(self, measure: Callable[[Node], float]) -> Floats:
        column = np.array([measure(node) for node in self.nodes], dtype=np.float64)
        column.flags.writeable = False
        return column
