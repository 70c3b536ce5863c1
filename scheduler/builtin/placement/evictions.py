"""Whom one allocation of a group would evict on each node, and at what cost."""

from collections.abc import Hashable

import numpy as np

from rota.projections.model.allocations import Allocation
from rota.projections.model.resources import node_limit
from rota.scheduler.builtin.columns.specs import Floats, Mask
from rota.scheduler.builtin.columns.use import UNSTAMPED, Memo
from rota.scheduler.builtin.placement.draft import DraftCluster
from rota.scheduler.builtin.placement.terms import preemption_term
from rota.scheduler.rules.fit import Demand, core_cpu
from rota.scheduler.rules.victims import (
    choose_victims,
    net_priority,
    removable,
    standing,
    yields_at,
)

_NUMBERS = 5
_BARREN, _UNIQUE = -1, -2  # in place of a node's kind: nothing there yields, or none is like it
_PLENTY_OF_PORTS = 1000


class Evictions:
    """The columns hold for the nodes that `possible` has named, until `forget` is called.

    Choosing victims is slow, so earlier plans' findings are used where they must come out the
    same: on a node that has not changed, for the same priority and demand. And nodes of one kind,
    which differ in nothing that the choice reads, share one. Victims are kept as their places among
    the node's holders.
    """

    def __init__(self, draft: DraftCluster, demand: Demand) -> None:
        self._draft, self._demand = draft, demand
        self._known = np.zeros(len(draft.specs), dtype=bool)
        self._own = Memo(len(draft.specs), _NUMBERS)
        self._count, self.cost, self.term, self.freed_cpu, self.freed_memory_mb = self._own.numbers

    def victims(self, row: int) -> list[Allocation]:
        holders = self._draft.holders(self._draft.specs.names[row])
        return [holders[at] for at in self._own.objects[row]]

    def forget(self, row: int) -> None:
        self._known[row] = False

    def possible(self, allowed: Mask) -> Mask:
        """The allowed nodes on which evicting would make room."""
        if (unknown := allowed & ~self._known).any():
            self._find(unknown)
            self._known |= unknown
        possible: Mask = allowed & (self._count > 0)
        return possible

    def barren(self, rows: Mask) -> Mask:
        """Those on which nothing would yield."""
        barren: Mask = rows & (self._kinds(rows)[0] == _BARREN)
        return barren

    def _find(self, unknown: Mask) -> None:
        draft, load = self._draft, self._draft.load
        priority, stamps = draft.job.spec.priority, load.stamps
        kinds, lasting = self._kinds(unknown)
        self._count[unknown] = 0
        unknown = unknown & (kinds != _BARREN)
        # What the plan has evicted so far sways the choice, so then it is not shared.
        if not unknown.any() or any(draft.evicted.values()):
            self._choose_on_each(unknown)
            return
        shared = load.memos.get((priority, self._demand), stamps, _NUMBERS)
        self._own.copy_from(shared, unknown & (shared.stamps == stamps))
        unknown &= shared.stamps != stamps
        alike = unknown & (kinds >= 0) & _goes_by_size(self._demand)
        self._choose_on_each(unknown & ~alike)
        rows = np.flatnonzero(alike)
        _, firsts, own_first = np.unique(kinds[rows], return_index=True, return_inverse=True)
        for row in rows[firsts].tolist():
            self._choose(row)
        models = rows[firsts][own_first]
        self._own.numbers[:, rows] = self._own.numbers[:, models]
        self._own.objects[rows] = self._own.objects[models]
        shared.copy_from(self._own, kept := unknown & lasting)
        shared.stamps[kept] = stamps[kept]

    def _kinds(self, wanted: Mask) -> tuple[Floats, Mask]:
        """Each node's kind, and whether a choice there holds for as long as the node stays so."""
        draft, load = self._draft, self._draft.load
        state, memo = draft.state, load.memos.get(Evictions, load.stamps, 3)
        if len(memo.codes) > 4 * len(load.stamps):
            memo.codes.clear()
            memo.stamps[:] = UNSTAMPED
        for row in np.flatnonzero(wanted & (memo.stamps != load.stamps)).tolist():
            holders = draft.holders(name := draft.specs.names[row])
            outline = _outline(draft, name, holders)
            kind = _UNIQUE if outline is None else memo.codes.setdefault(outline, len(memo.codes))
            in_gangs = [each for each in holders if state.jobs[each.job].spec.gang]
            memo.numbers[:, row] = kind, yields_at(state, holders), yields_at(state, in_gangs)
            memo.stamps[row] = load.stamps[row]
        (kinds, any_yields, a_gang_yields), priority = memo.numbers, draft.job.spec.priority
        lasting = priority < a_gang_yields  # a gang's cost follows its members elsewhere
        return np.where(priority < any_yields, _BARREN, np.where(lasting, kinds, _UNIQUE)), lasting

    def _choose_on_each(self, rows: Mask) -> None:
        for row in np.flatnonzero(rows).tolist():
            self._choose(row)

    def _choose(self, row: int) -> None:
        draft, state, name = self._draft, self._draft.state, self._draft.specs.names[row]
        node, use, holders = state.nodes[name], draft.use(name), draft.holders(name)
        candidates = removable(state, draft.job.spec, holders)
        if victims := choose_victims(state, node, use, self._demand, candidates, draft.evicted):
            cost = net_priority(state, victims)
            cpu = sum([each.claim.cpu for each in victims])
            memory_mb = sum([each.claim.memory_mb for each in victims])
            self._own.numbers[:, row] = len(victims), cost, preemption_term(cost), cpu, memory_mb
            places = {each.id: at for at, each in enumerate(holders)}
            self._own.objects[row] = tuple([places[each.id] for each in victims])


def _goes_by_size(demand: Demand) -> bool:
    """Whether it fits wherever the pooled resources do, on a node that has an outline."""
    easy = all(port.static is None and port.host_network == "default" for port in demand.ports)
    return easy and len(demand.ports) <= _PLENTY_OF_PORTS and not demand.devices


def _outline(draft: DraftCluster, name: str, holders: list[Allocation]) -> Hashable:
    """All that the choice of victims reads of the node, or None if its ports could matter."""
    state, use = draft.state, draft.use(name)
    node = state.nodes[name]
    low, high = node.spec.dynamic_ports
    spare_ports = high - low - len(use.ports) - len(node.spec.reserved_ports)
    if node.colliding_ports or node.spec.host_networks or spare_ports < _PLENTY_OF_PORTS:
        return None
    held = [standing(state, each) for each in holders]
    return node_limit(node.spec), core_cpu(node.spec), use.held, *held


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
