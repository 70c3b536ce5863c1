"""What each queue's jobs wait for: room, and holds. An index of `wanted` and `awaits_hold`."""

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from rota.projections.model.evaluations import Shortfall
from rota.projections.model.job_state import JobState
from rota.projections.model.jobs import runs_on_every_node, with_memory_scaled
from rota.projections.model.paged import PagedRanks
from rota.projections.model.resources import NOTHING, Resources, least_size
from rota.projections.model.state import State

WAITS_NO_MORE: Mapping[str, Any] = {"wanted": NOTHING, "overdue": False, "awaits_hold": False}


def wanted_at_first(job: JobState) -> Resources:
    """Before its first plan. One that may have to wait for a key counts only once it is blocked."""
    wanted = NOTHING
    for group in () if job.spec.concurrency or runs_on_every_node(job.spec) else job.spec.groups:
        wanted = wanted.plus(least_size(group), min(group.count, group.max_running or group.count))
    return wanted


def wanted_for(job: JobState, shortfalls: Iterable[Shortfall]) -> Resources:
    wanted = NOTHING
    for each in shortfalls:
        if (group := job.spec.group(each.group)) is not None and not each.is_at_max_running:
            size = least_size(with_memory_scaled(group, each.memory_factor))
            wanted = wanted.plus(size, each.count)
    return wanted


def index_demand(state: State, old: JobState | None, new: JobState | None) -> State:
    """Follow a change to what a job waits for, or to its queue."""
    waiting, lines = state.queue_waiting, state.hold_lines
    for job, times in ((old, -1), (new, 1)):
        if job is not None and job.wanted != NOTHING:
            rest = waiting.get(queue := job.spec.queue, NOTHING).plus(job.wanted, times)
            waiting = waiting.remove(queue) if rest == NOTHING else waiting.insert(queue, rest)
        if job is not None and job.awaits_hold:
            line = lines.get(queue := job.spec.queue, PagedRanks())
            line = line.plus(job.rank) if times > 0 else line.minus(job.rank)
            lines = lines.insert(queue, line) if line else lines.remove(queue)
    return replace(state, queue_waiting=waiting, hold_lines=lines)
