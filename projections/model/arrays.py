"""An array's finished indexes as bits, so that planning it need not look at finished work."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import count

from msgspec import Struct

from rota.projections.model.allocations import Allocation, DesiredStatus, Slot
from rota.projections.model.frozen import EMPTY, FrozenDict
from rota.projections.model.job_state import JobState
from rota.projections.model.paged import NO_ALLOCATIONS, PagedAllocations

_Masks = Mapping[str, int]


class ArrayIndex(Struct, frozen=True, gc=False):
    """`open` has the allocations that a plan may still have to do something about.

    By group, `settled` has a bit for each index that will not run again, and `failed` for those of
    them that failed for good. A group with no bit has no entry.
    """

    open: PagedAllocations = NO_ALLOCATIONS
    settled: _Masks = EMPTY
    failed: _Masks = EMPTY

    @classmethod
    def of(cls, job: JobState, allocations: Iterable[Allocation]) -> "ArrayIndex":
        opened, closed = list[Allocation](), list[Allocation]()
        for each in allocations:
            (opened if is_open(job, each) else closed).append(each)
        settled = _masks(each for each in closed if each.slot is not Slot.RELEASED)
        failed = _masks(each for each in closed if each.slot is Slot.DENIED)
        return cls(PagedAllocations.of(opened), settled, failed)

    def after(self, job: JobState, old: Allocation | None, new: Allocation | None) -> "ArrayIndex":
        """Once `old` has become `new`. None stands for not being in the state."""
        opened, masks = self.open, (self.settled, self.failed)
        if old is not None and not is_open(job, old):
            masks = _marked(*masks, old, False)
        elif old is not None:
            if new is not None and is_open(job, new):
                return ArrayIndex(opened.changed(new), *masks)
            opened = opened.minus(old)
        if new is not None and is_open(job, new):
            opened = opened.plus(new)
        elif new is not None:
            masks = _marked(*masks, new, True)
        return ArrayIndex(opened, *masks)


def is_open(job: JobState, allocation: Allocation) -> bool:
    if allocation.is_live or allocation.slot is Slot.OWED:
        return True
    group = job.spec.group(allocation.group)
    places = group.count if group else 0
    if allocation.slot is Slot.RELEASED:  # one of a group that is gone is yet to be marked stopped
        return not places and allocation.desired is DesiredStatus.RUN
    return allocation.version < job.results_since or allocation.index >= places


def bits_of(numbers: Iterable[int]) -> int:
    """Each of the numbers flips its bit."""
    listed = list(numbers)
    table = bytearray(max(listed, default=0) // 8 + 1)
    for number in listed:
        table[number // 8] ^= 1 << number % 8
    return int.from_bytes(table, "little")


def clear_bits(mask: int) -> Iterator[int]:
    """The numbers of the bits that are not set, lowest first and without end."""
    at = 0
    while mask:
        run = (~mask & (mask + 1)).bit_length()
        at, mask = at + run, mask >> run
        yield at - 1
    yield from count(at)


def _marked(settled: _Masks, failed: _Masks, closed: Allocation, on: bool) -> tuple[_Masks, _Masks]:
    if closed.slot is Slot.RELEASED:
        return settled, failed
    is_denied = closed.slot is Slot.DENIED
    return _set(settled, closed, on), _set(failed, closed, on) if is_denied else failed


def _set(masks: _Masks, closed: Allocation, on: bool) -> _Masks:
    mask, bit = masks.get(closed.group, 0), 1 << closed.index
    changed = {**masks, closed.group: mask | bit if on else mask & ~bit}
    return FrozenDict({group: mask for group, mask in changed.items() if mask})


def _masks(allocations: Iterable[Allocation]) -> _Masks:
    indexes: dict[str, list[int]] = {}
    for each in allocations:
        indexes.setdefault(each.group, []).append(each.index)
    return FrozenDict({group: bits_of(set(own)) for group, own in indexes.items()})
