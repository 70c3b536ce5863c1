"""How each index of an array stands, as one letter, read from the state's bits."""

import re
from collections import Counter

from rota.projections.model.allocations import Allocation, AllocationStatus, Slot
from rota.projections.model.arrays import ArrayIndex
from rota.projections.model.job_state import JobState
from rota.projections.model.jobs import Group
from rota.projections.model.state import State
from rota.scheduler.rules.slots import fills_slot

STANDINGS = {
    "d": "done",
    "r": "running",
    "p": "pending",
    "a": "to be replaced",
    "f": "failed",
    "w": "waiting",
    "n": "not run",
}


def index_map(state: State, job: JobState, group: Group) -> str:
    """A key of `STANDINGS` for each index. The job must be an array."""
    array: ArrayIndex = state.arrays[job.id]
    rest = "n" if job.outcome or job.given_up or job.stopped else "w"
    settled = _bits(array.settled.get(group.name, 0), group.count)
    letters = bytearray(settled.translate(str.maketrans("01", f"{rest}d")), "ascii")
    for failed in re.finditer("1", _bits(array.failed.get(group.name, 0), group.count)):
        letters[failed.start()] = ord("f")
    for each in array.open:
        if each.group == group.name and each.index < group.count and fills_slot(job, each):
            letters[each.index] = ord(_letter(each, rest))
    return letters.decode()


def tally(state: State, job: JobState) -> dict[str, int]:
    """How many indexes of all its groups stand in each way, if any do."""
    counts = Counter[str]()
    for group in job.spec.groups:
        letters = index_map(state, job, group)
        counts.update({word: letters.count(letter) for letter, word in STANDINGS.items()})
    return dict(+counts)


def _bits(mask: int, count: int) -> str:
    return f"{mask:0{count}b}"[::-1][:count]


def _letter(last: Allocation, rest: str) -> str:
    if last.slot is Slot.DENIED:
        return "f"
    if last.slot is Slot.OWED:
        return "a" if rest == "w" else rest
    if last.is_live:
        return "p" if last.status is AllocationStatus.PENDING else "r"
    return "d"
