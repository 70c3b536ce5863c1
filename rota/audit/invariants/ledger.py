"""The audit's own account of who holds what."""

from collections import Counter
from collections.abc import Hashable, Iterator

from rota.projections.model.allocations import Allocation, Slot
from rota.projections.model.resources import POOLED, Claim


def holdings(claim: Claim) -> Iterator[tuple[Hashable, int]]:
    """Each resource that a claim takes, and how much of it."""
    for each in POOLED:
        yield each.word, getattr(claim, each.field)
    for binding in claim.ports:
        yield ("port", binding.port, binding.address), 1
    for grant in claim.devices:
        yield ("device", grant.name, grant.index), grant.share


class Ledger:
    """Totals under keys that say what is counted. A total of 0 takes no memory."""

    def __init__(self) -> None:
        self._totals = Counter[Hashable]()

    def change(self, old: Allocation | None, new: Allocation | None) -> None:
        was_live, is_live = bool(old and old.is_live), bool(new and new.is_live)
        if was_live != is_live and (holder := new or old):
            self._hold(holder, 1 if is_live else -1)
        if _standing(old) != _standing(new):
            for allocation, times in ((old, -1), (new, 1)):
                if allocation is not None and allocation.is_active:
                    self._count(allocation, times)

    def held(self, node: str, resource: Hashable) -> int:
        """What the node's live allocations hold of a resource that `holdings` names."""
        return self._totals["held", node, resource]

    def live_on(self, node: str) -> int:
        return self._totals["live on", node]

    def live_of(self, job: str) -> int:
        return self._totals["live of", job]

    def active_of(self, job: str) -> int:
        return self._totals["active of", job]

    def seated(self, job: str, group: str) -> int:
        """The group's active allocations that count for it, canaries aside."""
        return self._totals["seated", job, group]

    def namesakes(self, allocation: Allocation, *, per_node: bool) -> int:
        """The active allocations that count for the same place as this one, itself included."""
        return self._totals[_place_on_node(allocation) if per_node else _place(allocation)]

    def _hold(self, allocation: Allocation, times: int) -> None:
        self._add(("live on", allocation.node), times)
        self._add(("live of", allocation.job), times)
        for resource, amount in holdings(allocation.claim):
            self._add(("held", allocation.node, resource), times * amount)

    def _count(self, allocation: Allocation, times: int) -> None:
        self._add(("active of", allocation.job), times)
        if allocation.slot is not Slot.RELEASED:
            self._add(_place(allocation), times)
            self._add(_place_on_node(allocation), times)
            if not allocation.canary:
                self._add(("seated", allocation.job, allocation.group), times)

    def _add(self, key: Hashable, amount: int) -> None:
        if total := self._totals.get(key, 0) + amount:
            self._totals[key] = total
        else:
            self._totals.pop(key, None)


def _standing(allocation: Allocation | None) -> tuple[bool, bool] | None:
    if allocation is None or not allocation.is_active:
        return None
    return allocation.slot is Slot.RELEASED, allocation.canary


def _place(allocation: Allocation) -> Hashable:
    return "place", allocation.job, allocation.group, allocation.index, allocation.canary


def _place_on_node(allocation: Allocation) -> Hashable:
    return "place on", allocation.job, allocation.group, allocation.node
