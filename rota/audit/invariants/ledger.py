"""The audit's own account of who holds what."""

from collections import Counter
from collections.abc import Hashable, Iterator

from rota.projections.model.allocations import Allocation, Slot
from rota.projections.model.policies import Concurrency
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
        self._done: dict[tuple[str, str, int], int] = {}
        self._keys: dict[str, str] = {}

    def note_key(self, job: str, concurrency: Concurrency | None) -> None:
        """From now on the job holds this key whenever it holds room."""
        holds = bool(self.live_of(job))
        self._hold_key(job, -holds)
        self._keys.pop(job, None)
        if concurrency is not None:
            self._keys[job] = concurrency.key
        self._hold_key(job, holds)

    def change(self, old: Allocation | None, new: Allocation | None) -> None:
        was_live, is_live = bool(old and old.is_live), bool(new and new.is_live)
        if was_live != is_live and (holder := new or old):
            self._hold(holder, 1 if is_live else -1)
        if _standing(old) != _standing(new):
            for allocation, times in ((old, -1), (new, 1)):
                if allocation is not None and allocation.is_active:
                    self._count(allocation, times)
        for allocation, times in ((old, -1), (new, 1)):
            if allocation is not None and not allocation.is_active:
                self._settle(allocation, times)

    def held(self, node: str, resource: Hashable) -> int:
        """What the node's live allocations hold of a resource that `holdings` names."""
        return self._totals["held", node, resource]

    def live_on(self, node: str) -> int:
        return self._totals["live on", node]

    def live_of(self, job: str) -> int:
        return self._totals["live of", job]

    def live_in(self, job: str, group: str) -> int:
        return self._totals["live in", job, group]

    def denied(self, job: str, group: str, version: int) -> int:
        """How many of the group have failed for good under that version."""
        return self._totals["denied", job, group, version]

    def done_under(self, job: str, group: str, index: int) -> int | None:
        """The version under which the index has succeeded, if that run still has its place."""
        return self._done.get((job, group, index))

    def key_of(self, job: str) -> str | None:
        return self._keys.get(job)

    def key_holders(self, key: str) -> int:
        return self._totals["key", key]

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
        held = bool(self.live_of(allocation.job))
        self._add(("live of", allocation.job), times)
        self._add(("live in", allocation.job, allocation.group), times)
        self._hold_key(allocation.job, bool(self.live_of(allocation.job)) - held)
        for resource, amount in holdings(allocation.claim):
            self._add(("held", allocation.node, resource), times * amount)

    def _hold_key(self, job: str, times: int) -> None:
        if job in self._keys:
            self._add(("key", self._keys[job]), times)

    def _settle(self, last: Allocation, times: int) -> None:
        if last.slot is Slot.DENIED:
            self._add(("denied", last.job, last.group, last.version), times)
        elif last.slot is Slot.HELD and last.has_succeeded:
            if times > 0:
                self._done[last.job, last.group, last.index] = last.version
            else:
                self._done.pop((last.job, last.group, last.index), None)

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
