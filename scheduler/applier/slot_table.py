"""Who fills each of a job's slots, kept current while a plan is applied."""

from collections import Counter
from operator import itemgetter

from rota.projections.model.allocations import Allocation, Slot
from rota.projections.model.jobs import runs_on_every_node
from rota.projections.model.plans import Placement
from rota.projections.model.rosters import NO_ROSTER, Condition
from rota.scheduler.rules.distinct import Neighbours
from rota.scheduler.rules.slots import fills_slot
from rota.scheduler.transaction import Transaction

SlotKey = tuple[str, int | str, bool]

_kind = itemgetter(0, 2)  # of a slot: its group, and whether it is a canary's


class SlotTable:
    def __init__(self, tx: Transaction, job_id: str) -> None:
        self._tx = tx
        job = tx.state.jobs[job_id]
        self._per_node = runs_on_every_node(job.spec)
        self._roster = tx.state.rosters.get(job_id, NO_ROSTER)
        self._slots: dict[SlotKey, str | None] = {}  # these overrule the roster
        self._last: dict[tuple[str, str], str] = {}
        self._leftovers: dict[SlotKey, str] = {}
        self.neighbours = Neighbours(
            tx.state, lambda: [each for each in tx.state.open_allocations(job_id) if each.is_active]
        )
        self._job_id, self._live = job_id, Counter[str]()
        for each in tx.state.irregular_allocations(job_id):
            self._live[each.group] += each.is_live
            if fills_slot(job, each):
                self._slots[self._key_of(each)] = each.id
            elif self._per_node and not each.is_active and each.replaced_by is None:
                self._last[each.group, each.node] = each.id
            elif each.slot is not Slot.RELEASED:
                self._leftovers[self._key_of(each)] = each.id
        self._filled = Counter[tuple[str, bool]](map(_kind, self._slots))
        for cohort, members in self._roster.cohorts.items():
            self._filled[cohort.group, False] += members.size
            self._live[cohort.group] += members.size * (cohort.condition is Condition.RUNS)

    def key(self, group: str, index: int, node: str, canary: bool) -> SlotKey:
        return (group, node, False) if self._per_node else (group, index, canary)

    def occupant(self, key: SlotKey) -> Allocation | None:
        id = self._id_in(key)
        return None if id is None else self._tx.state.allocations_by_id[id]

    def last_on(self, placement: Placement) -> str | None:
        """What a system job last ran on the node, if that gave its slot up."""
        return self._last.get((placement.group, placement.node))

    def take_leftover(self, key: SlotKey) -> Allocation | None:
        """One that has ended and no longer fills the slot, but has not been released from it."""
        id = self._leftovers.pop(key, None)
        return None if id is None else self._tx.state.allocations_by_id[id]

    def filled(self, group: str, *, canary: bool = False) -> int:
        settled = 0 if canary else self._tx.state.settled_indexes(self._job_id, group)
        return self._filled[group, canary] + settled.bit_count()

    def live(self, group: str) -> int:
        return self._live[group]

    def is_settled(self, group: str, index: int) -> bool:
        """Whether an array's index has run for the last time. Its slot then has no `occupant`."""
        return index >= 0 and bool(self._tx.state.settled_indexes(self._job_id, group) >> index & 1)

    def is_seated(self, allocation: Allocation) -> bool:
        return self._id_in(self._key_of(allocation)) == allocation.id

    def note_placed(self, new: Allocation, previous: Allocation | None) -> None:
        """`previous` is as it was before it was replaced."""
        if previous is not None and not self._tx.state.allocations_by_id[previous.id].is_active:
            self.note_stopped(previous, released=False)
        self._seat(new)
        self._live[new.group] += 1
        self.neighbours.count(new)

    def note_stopped(self, before: Allocation, *, released: bool) -> None:
        if before.is_active:
            self.neighbours.count(before, -1)
        if released and self.is_seated(before):
            key = self._key_of(before)
            self._slots[key] = None
            self._filled[key[0], key[2]] -= 1

    def _id_in(self, key: SlotKey) -> str | None:
        if key in self._slots:
            return self._slots[key]
        return None if key[2] else self._roster.seated(key[0], key[1])

    def _seat(self, allocation: Allocation) -> None:
        key = self._key_of(allocation)
        self._filled[key[0], key[2]] += self._id_in(key) is None
        self._slots[key] = allocation.id

    def _key_of(self, allocation: Allocation) -> SlotKey:
        return self.key(allocation.group, allocation.index, allocation.node, allocation.canary)
