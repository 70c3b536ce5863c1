"""A large job's allocations, sorted so that a plan need look only at the few that it concerns.

Most allocations of such a job are in one of three plain conditions, and differ from their fellows
only in their seat: their index or, in a system job, their node. Those form cohorts, which can be
counted without being listed. All others that still matter are listed.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from enum import IntEnum
from typing import Any, NamedTuple

from msgspec import Struct

from rota.projections.model.allocations import Allocation, Slot, TrackerAnnotation
from rota.projections.model.arrays import bits_of, is_open
from rota.projections.model.frozen import EMPTY, FrozenDict
from rota.projections.model.job_state import JobState
from rota.projections.model.jobs import TRAITS, Job
from rota.projections.model.paged import NO_ALLOCATIONS, Paged, PagedAllocations

LEAST_COUNT = 32  # of a group, below which listing is as quick

Seat = tuple[Any, str, str]  # an index or a node, and then the allocation's id and its node


class Condition(IntEnum):
    RUNS = 1  # it holds its slot, and its node can be reached
    DELAYED = 2  # it has ended, and its replacement waits for a time
    DUE = 3  # it has ended, and its replacement waits only for room


class Cohort(NamedTuple):
    """`is_attempt` says that a replacement is a reschedule. `has_started` is kept for services."""

    group: str
    version: int
    condition: Condition
    deployment: str | None
    healthy: bool | None
    has_started: bool = False
    is_attempt: bool = False
    memory_factor: float = 1


class Seats(Paged[Seat], frozen=True, gc=False, eq=False):
    key = tuple


class DueTimes(Paged[tuple[datetime, str]], frozen=True, gc=False, eq=False):
    key = tuple


class Members(Struct, frozen=True, gc=False):
    """Each member flips its index's bit in `indexes`, so two may share one for a moment."""

    seats: Seats = Seats()
    size: int = 0
    indexes: int = 0


_NOBODY = Members()


class Roster(Struct, frozen=True, gc=False):
    """`delayed` has the members of all delayed cohorts, soonest first. No cohort is empty."""

    others: PagedAllocations = NO_ALLOCATIONS
    cohorts: Mapping[Cohort, Members] = EMPTY
    delayed: DueTimes = DueTimes()

    @classmethod
    def of(cls, job: JobState, allocations: Iterable[Allocation]) -> "Roster":
        others, members = [], defaultdict[Cohort, list[Allocation]](list)
        for each in allocations:
            if cohort := _cohort_of(job, each):
                members[cohort].append(each)
            elif _matters(job, each):
                others.append(each)
        cohorts = {
            cohort: Members(
                Seats.of(sorted([_seat(job, each) for each in own])),
                len(own),
                bits_of(each.index for each in own),
            )
            for cohort, own in members.items()
        }
        late = (own for cohort, own in members.items() if cohort.condition is Condition.DELAYED)
        delayed = DueTimes.of(sorted([_due(each) for own in late for each in own]))
        return cls(PagedAllocations.of(others), FrozenDict(cohorts), delayed)

    def after(self, job: JobState, old: Allocation | None, new: Allocation | None) -> "Roster":
        """Once `old` has become `new`. None stands for not being in the state."""
        others, cohorts, delayed = self.others, self.cohorts, self.delayed
        left, joined = old and _cohort_of(job, old), new and _cohort_of(job, new)
        if old and new and left and left == joined and old.due_at == new.due_at:
            return self
        if old and left:
            cohorts = _moved(cohorts, left, _seat(job, old), old.index, -1)
            delayed = delayed.minus(_due(old)) if left.condition is Condition.DELAYED else delayed
        elif old and _matters(job, old):
            others = others.minus(old)
        if new and joined:
            cohorts = _moved(cohorts, joined, _seat(job, new), new.index, 1)
            delayed = delayed.plus(_due(new)) if joined.condition is Condition.DELAYED else delayed
        elif new and _matters(job, new):
            others = others.plus(new)
        return Roster(others, cohorts, delayed)

    def seated(self, group: str, place: int | str) -> str | None:
        """The id of the cohort member that has this index or node, if one has."""
        for cohort, members in self.cohorts.items():
            if cohort.group == group:
                seat = next(members.seats.starting_at((place, "", "")), None)
                if seat is not None and seat[0] == place:
                    return seat[1]
        return None

    def due_by(self, time: datetime) -> Iterator[str]:
        for due_at, id in self.delayed:
            if due_at > time:
                return
            yield id


NO_ROSTER = Roster()


def has_roster(job: Job) -> bool:
    if TRAITS[job.type].per_node:
        return True
    return job.gang is None and max([e.count for e in job.groups], default=0) >= LEAST_COUNT


def _cohort_of(job: JobState, each: Allocation) -> Cohort | None:
    traits = TRAITS[job.spec.type]
    if each.canary:
        return None
    if each.slot is Slot.HELD and each.is_active and each.lost_at is None:
        started = traits.migrates and each.started_at is not None
        return Cohort(
            each.group, each.version, Condition.RUNS, each.deployment, each.healthy, started
        )
    is_attempt = each.attempt_delay is not None
    if each.slot is not Slot.OWED or each.is_live or traits.per_node:
        return None
    if is_attempt and each.version < job.results_since:
        return None
    was_missed = each.tracker.annotation is TrackerAnnotation.NO_PLACEMENT
    if was_missed or not (is_attempt or each.due_at):
        condition = Condition.DUE
    elif each.due_at is not None:
        condition = Condition.DELAYED
    else:
        return None
    more = (False, is_attempt, each.tracker.memory_factor)
    return Cohort(each.group, each.version, condition, each.deployment, each.healthy, *more)


def _matters(job: JobState, allocation: Allocation) -> bool:
    """A system job's last run on a node is named by the next, and so matters until then."""
    traits = TRAITS[job.spec.type]
    if traits.per_node:
        return allocation.is_live or allocation.replaced_by is None
    return is_open(job, allocation) or not (traits.reruns or allocation.slot is Slot.RELEASED)


def _seat(job: JobState, allocation: Allocation) -> Seat:
    place = allocation.node if TRAITS[job.spec.type].per_node else allocation.index
    return place, allocation.id, allocation.node


def _due(allocation: Allocation) -> tuple[Any, str]:
    return allocation.due_at, allocation.id


def _moved(
    cohorts: Mapping[Cohort, Members], cohort: Cohort, seat: Seat, index: int, step: int
) -> Mapping[Cohort, Members]:
    changed = dict(cohorts)
    old = changed.pop(cohort, _NOBODY)
    if size := old.size + step:
        seats = old.seats.plus(seat) if step > 0 else old.seats.minus(seat)
        changed[cohort] = Members(seats, size, old.indexes ^ 1 << index)
    return FrozenDict(changed)
