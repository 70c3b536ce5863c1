"""Reconciling one group of a service or batch job, which has `count` slots to fill."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial
from itertools import chain, islice
from itertools import count as naturals
from operator import attrgetter

from msgspec.structs import replace

from rota.projections.model.allocations import Allocation, AllocationStatus, Slot
from rota.projections.model.arrays import clear_bits
from rota.projections.model.evaluations import Rejection, Shortfall
from rota.projections.model.job_state import JobState, is_erased
from rota.projections.model.jobs import Group, traits
from rota.projections.model.plans import Stop
from rota.projections.model.reasons import Check, Reason
from rota.projections.model.rosters import Members
from rota.projections.model.state import State
from rota.scheduler.builtin.reconcile.changes import (
    Changes,
    Gaps,
    Pace,
    Want,
    pace_of,
    rollouts_for,
)
from rota.scheduler.builtin.reconcile.lineup import Unlisted
from rota.scheduler.builtin.reconcile.updates import sort_outdated
from rota.scheduler.rules.slots import wants_replacement
from rota.scheduler.rules.versions import rules_in_force

_by_index = attrgetter("index")
_MOVED = (Reason.DRAINED, Reason.REQUESTED)


def reconcile_counted(
    state: State,
    job: JobState,
    group: Group,
    members: Sequence[Allocation],
    unlisted: Unlisted,
    now: datetime,
) -> Changes:
    """`members` are the allocations that fill the group's slots, canaries included.

    Those of an array's settled indexes are not among them, and nor are the `unlisted`.
    """
    settled = state.settled_indexes(job.id, group.name) | unlisted.indexes
    places = group.count - settled.bit_count()
    canaries = [each for each in members if each.canary]
    # A shard's index is its work, so one beyond the count cannot stand in for one within it.
    by_index = traits(job.spec).finishes and rules_in_force(state).keeps_low_shards
    beyond = [each for each in members if each.index >= group.count] if by_index else []
    within = [each for each in members if each.index < group.count] if beyond else members
    staying, vacant, surplus = _fit_to_count(job, group, places, within, now)
    in_place, destructive = sort_outdated(state, job, group, staying)
    canaries_if_new = group.update.canary if group.update and destructive else 0
    settled_canaries = [each for each in canaries if not wants_replacement(job, each, now)]
    pace = pace_of(
        job, group.name, group.update, staying + settled_canaries, unlisted, canaries_if_new
    )

    missing = max(0, places - len(staying) - len(vacant))
    used = {each.index for each in staying + vacant}
    gaps = Gaps(missing, partial(_unused, job, group, settled, used))
    replacements = [_replacement(job, each, pace) for each in vacant]
    if job.erased and rules_in_force(state).skips_erased_versions:
        replacements = [each for each in replacements if not is_erased(job, each.version)]
    wants: list[Want | Gaps] = [
        *(
            Want(group.name, e.index, job.version, e)
            for e in _rolling(destructive, vacant, missing, pace)
        ),
        *_canaries(job, group, canaries, destructive, pace, now),
        *_among(replacements, state, job, unlisted.due),
        *([gaps] if missing and not pace.halted else []),
    ]
    outstanding = len(in_place) + len(destructive) + len(vacant) + missing + bool(unlisted.due)
    if rules_in_force(state).caps_rollouts:
        outstanding = min(outstanding, group.count)
    changes = Changes(
        wants=wants,
        stops=[Stop(each.id, Reason.SURPLUS) for each in (*surplus, *beyond)],
        updates=[each.id for each in in_place],
        rollouts=rollouts_for(job, group.name, group.update, outstanding, pace),
        rolled_out=not outstanding and pace.healthy and not pace.halted,
        overshoots=bool(vacant) and len(staying) + len(vacant) > places,
    )
    if group.max_running is not None:
        live = state.live_in_group(job.id, group.name)
        _keep_to(changes, group, group.max_running - live)
    return changes


def _unused(job: JobState, group: Group, settled: int, used: set[int]) -> Iterator[Want]:
    free = (index for index in clear_bits(settled) if index not in used)
    return (Want(group.name, index, job.version) for index in free)


def _among(
    replacements: list[Want], state: State, job: JobState, due: Members | None
) -> Iterator[Want | Gaps]:
    """The replacements and those of the `due`, in order of index."""
    if due is None:
        yield from replacements
        return

    def starting_at(index: int) -> Iterator[Want]:
        seats = due.seats.starting_at((index, "", ""))
        return (_replacement(job, state.allocation(seat[1]), Pace()) for seat in seats)

    start, left = 0, due.size
    for each in replacements:
        if lower := left - (due.indexes >> each.index).bit_count():
            yield Gaps(lower, partial(starting_at, start))
        yield each
        start, left = each.index, left - lower
    if left:
        yield Gaps(left, partial(starting_at, start))


def _keep_to(changes: Changes, group: Group, room: int) -> None:
    """Start no more than `room`. A run that is updated must exit before its successor starts."""
    wants, changes.wants, waiting = changes.wants, [], 0
    for each in wants:
        size = each.count if isinstance(each, Gaps) else 1
        old = None if isinstance(each, Gaps) else each.previous
        updated = old is not None and old.is_active and old.slot is Slot.HELD
        if old is not None and updated:
            changes.stops.append(Stop(old.id, Reason.UPDATED))
        starting = 0 if updated else max(0, min(size, room))
        if starting:
            changes.wants.append(replace(each, count=starting) if isinstance(each, Gaps) else each)
        room, waiting = room - starting, waiting + size - starting
    if waiting:
        limit = Rejection(Check.MAX_RUNNING, 0, str(group.max_running))
        changes.deferred.append(Shortfall(group.name, waiting, rejections=(limit,)))


def _fit_to_count(
    job: JobState, group: Group, places: int, members: Sequence[Allocation], now: datetime
) -> tuple[list[Allocation], list[Allocation], list[Allocation]]:
    """Those that stay, those to replace now, and the surplus.

    A vacant slot is given up before a filled one, and then the highest indexes go. But a due
    reschedule of a name within the count is still made, and the highest index stops after it.
    """
    filled, vacant, unreachable = [], [], []
    for each in sorted(members, key=_by_index):
        if each.canary:
            continue
        if wants_replacement(job, each, now):
            vacant.append(each)
        elif each.status is AllocationStatus.UNKNOWN:
            unreachable.append(each)
        else:
            filled.append(each)
    staying = filled[:places] + unreachable
    room = max(0, places - len(staying))
    owed = [
        each
        for at, each in enumerate(vacant)
        if at < room or (each.attempt_delay is not None and each.index < group.count)
    ]
    kept = {each.id for each in owed}
    dropped = [each for each in vacant if each.id not in kept and not each.is_active]
    return staying, owed, filled[places:] + dropped


def _rolling(
    destructive: list[Allocation], vacant: list[Allocation], missing: int, pace: Pace
) -> list[Allocation]:
    """The destructive updates to make now. Placements other than moves use the allowance up."""
    if pace.halted:
        return []
    if pace.allowance is None:
        return destructive
    starting = missing + sum(each.reason not in _MOVED for each in vacant)
    return destructive[: max(0, pace.allowance - starting)]


def _replacement(job: JobState, previous: Allocation, pace: Pace) -> Want:
    """Until canaries are promoted, no other allocation may get the new version."""
    version = previous.version if pace.canaries else job.version
    return Want(
        previous.group,
        previous.index,
        version,
        previous,
        memory_factor=previous.tracker.memory_factor,
    )


def _canaries(
    job: JobState,
    group: Group,
    canaries: list[Allocation],
    destructive: list[Allocation],
    pace: Pace,
    now: datetime,
) -> Iterator[Want]:
    """New canaries take the lowest names that are to be replaced, and then free ones."""
    if pace.failed or not pace.canaries:
        return
    for each in canaries:
        if wants_replacement(job, each, now):
            yield Want(
                group.name,
                each.index,
                job.version,
                each,
                canary=True,
                memory_factor=each.tracker.memory_factor,
            )
    taken = {each.index for each in canaries}
    named = [each for each in destructive if each.index < group.count]
    outdated = [each.index for each in named if each.index not in taken]
    names = chain(outdated, _free_indexes(canaries + named))
    for index in islice(names, max(0, pace.canaries - len(canaries))):
        yield Want(group.name, index, job.version, canary=True)


def _free_indexes(taken: Sequence[Allocation]) -> Iterator[int]:
    used = {each.index for each in taken}
    return (index for index in naturals() if index not in used)
