"""Findings about each node that outlive a plan, for as long as nothing on that node changes."""

from collections.abc import Hashable

import numpy as np
from numpy.typing import NDArray

from rota.scheduler.builtin.columns.spec_answers import Recent
from rota.scheduler.builtin.columns.specs import Floats, Mask

UNSTAMPED = np.nan  # equal to no stamp, not even itself

_KEPT = 32


class Memo:
    """Some numbers and an object for each node, and the stamp that the node had at the time."""

    def __init__(self, size: int, width: int) -> None:
        self.stamps = np.full(size, UNSTAMPED)
        self.numbers: Floats = np.zeros((width, size))
        self.objects: NDArray[np.object_] = np.empty(size, object)

    def copy_from(self, other: "Memo", rows: Mask) -> None:
        np.copyto(self.numbers, other.numbers, where=rows)
        np.copyto(self.objects, other.objects, where=rows)

    def align(self, stamps: Floats) -> None:
        """Nodes have come or gone, so move each finding to the row that has its stamp now."""
        order = np.argsort(self.stamps)
        rows = order[np.searchsorted(self.stamps[order], stamps).clip(max=len(order) - 1)]
        self.stamps, self.objects = self.stamps[rows], self.objects[rows]
        self.numbers = self.numbers[:, rows]


class Memos:
    def __init__(self) -> None:
        self._memos = Recent[Memo](_KEPT)

    def get(self, key: Hashable, stamps: Floats, width: int) -> Memo:
        """A finding holds where the memo's stamp equals that in `stamps`, which is not empty."""
        memo = self._memos.get(key, lambda: Memo(len(stamps), width))
        if len(memo.stamps) != len(stamps):
            memo.align(stamps)
        return memo
