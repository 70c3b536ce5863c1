"""Whom one allocation of a group would evict on each node, and at what cost."""

import numpy as np

from rota.projections.model.allocations import Allocation
from rota.scheduler.builtin.columns.specs import Floats, Mask
from rota.scheduler.builtin.columns.use import Memo
from rota.scheduler.builtin.placement.draft import DraftCluster
from rota.scheduler.builtin.placement.terms import preemption_term
from rota.scheduler.rules.fit import Demand
from rota.scheduler.rules.victims import choose_victims, net_priority, removable

_NUMBERS = 5


class Evictions:
    """The columns hold for the nodes that `possible` has named, until `forget` is called.

    Choosing victims is slow, so earlier plans' findings are used where they must come out the
    same: on a node that has not changed, for the same priority and demand.
    """

    def __init__(self, draft: DraftCluster, demand: Demand) -> None:
        self._draft, self._demand = draft, demand
        self._known = np.zeros(len(draft.specs), dtype=bool)
        self._own = Memo(len(draft.specs), _NUMBERS)
        self._count, self.cost, self.term, self.freed_cpu, self.freed_memory_mb = self._own.numbers

    def victims(self, row: int) -> list[Allocation]:
        return [self._draft.state.allocations_by_id[id] for id in self._own.objects[row]]

    def forget(self, row: int) -> None:
        self._known[row] = False

    def possible(self, allowed: Mask) -> Mask:
        """The allowed nodes on which evicting would make room."""
        if (unknown := allowed & ~self._known).any():
            self._find(unknown)
            self._known |= unknown
        possible: Mask = allowed & (self._count > 0)
        return possible

    def _find(self, unknown: Mask) -> None:
        draft, load = self._draft, self._draft.load
        priority, stamps = draft.job.spec.priority, load.stamps
        barren = load.memos.get(priority, stamps, 0)  # nothing there yields to this priority
        self._count[unknown] = 0
        unknown = unknown & (barren.stamps != stamps)
        # What the plan has evicted so far sways the choice, so then it is no other plan's.
        shared = None
        if unknown.any() and not any(draft.evicted.values()):
            shared = load.memos.get((priority, self._demand), stamps, _NUMBERS)
            self._own.copy_from(shared, unknown & (shared.stamps == stamps))
            unknown &= shared.stamps != stamps
        lasting = np.zeros_like(unknown)
        for row in np.flatnonzero(unknown).tolist():
            holders = draft.holders(draft.specs.names[row])
            if candidates := removable(draft.state, draft.job.spec, holders):
                self._choose(row, candidates)
                # A gang's cost changes with its members on other nodes.
                lasting[row] = not any(draft.state.jobs[e.job].spec.gang for e in candidates)
            else:
                barren.stamps[row] = stamps[row]
        if shared is not None:
            shared.copy_from(self._own, lasting)
            shared.stamps[lasting] = stamps[lasting]

    def _choose(self, row: int, candidates: list[Allocation]) -> None:
        draft, state, name = self._draft, self._draft.state, self._draft.specs.names[row]
        node, use = state.nodes[name], draft.use(name)
        if victims := choose_victims(state, node, use, self._demand, candidates, draft.evicted):
            cost = net_priority(state, victims)
            cpu = sum([each.claim.cpu for each in victims])
            memory_mb = sum([each.claim.memory_mb for each in victims])
            self._own.numbers[:, row] = len(victims), cost, preemption_term(cost), cpu, memory_mb
            self._own.objects[row] = tuple([each.id for each in victims])


def lowest_first(rows: Mask, keys: list[Floats], most: int) -> list[int]:
    """The first few of `rows`, by each key in turn and then by row."""
    left, found = np.flatnonzero(rows), list[int]()
    while left.size and len(found) < most:
        tied = left
        for key in keys:
            tied = tied[(values := key[tied]) == values.min()]
        found += tied[: most - len(found)].tolist()
        left = np.delete(left, np.searchsorted(left, tied[:most]))
    return found
