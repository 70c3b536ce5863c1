"""The figures by which runs are compared."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from hashlib import sha256
from math import ceil

import msgspec
from msgspec import Struct

from rota.projections import events
from rota.projections.model.allocations import Allocation, AllocationStatus, Slot
from rota.projections.model.job_state import OutcomeStatus
from rota.projections.model.jobs import runs_to_completion
from rota.projections.model.reasons import Reason
from rota.projections.model.resources import DIMENSIONS, NOTHING, total
from rota.projections.model.state import State
from rota.scheduler.rules.queues import share_of

_COURSE = (
    events.AllocationPlaced,
    events.AllocationStarted,
    events.AllocationStopped,
    events.AllocationPreempted,
    events.AllocationEnded,
    events.AllocationLost,
)
_INTERRUPTIONS = (Reason.PREEMPTED, Reason.GANG_BROKEN)


class QueueMeasures(Struct, frozen=True, kw_only=True):
    """One queue's part of the `Measures`."""

    share: float
    """Its share of its dominant resource, averaged over time."""
    placements: int
    """How many of its allocations were placed."""
    unplaced: int
    """How many still wait for a node at the end."""
    wait_median_seconds: float
    """Their median wait."""
    wait_max_seconds: float
    """Their longest wait."""
    preemptions: int
    """How many of them were preempted."""
    lost_cpu_hours: float
    """What its batch runs held until they were preempted, failed or were lost."""


class Measures(Struct, frozen=True, kw_only=True):
    """The figures of one course of events, over the whole stretch.

    A wait lasts until a placement, from when its predecessor was interrupted or else from when it
    first found no node. Retry delays count, and waits for a dependency, a start time or a key do
    not. Work that is stopped while it waits counts with its wait until then.
    """

    placements: int
    """How many allocations were placed."""
    unplaced: int
    """How many still wait for a node at the end. They count with their wait so far."""
    wait_mean_seconds: float
    """The mean wait."""
    wait_p95_seconds: float
    """The 95th percentile of the waits."""
    wait_max_seconds: float
    """The longest wait."""
    blocked_seconds: float
    """The sum of all waiting that was for want of a node."""
    preemptions: int
    """How many allocations were preempted."""
    failures: int
    """How many failed."""
    lost: int
    """How many were lost."""
    jobs_succeeded: int
    """How many jobs succeeded."""
    jobs_failed: int
    """How many jobs failed."""
    cpu_utilisation: float
    """What active allocations claim over what ready nodes offer, averaged over time."""
    memory_utilisation: float
    """The same, of memory."""
    nodes_in_use: float
    """The nodes with a live allocation, averaged over time."""
    wait_median_seconds: float = 0.0
    """The median wait."""
    lost_cpu_hours: float = 0.0
    """What batch runs held until they were preempted, failed or were lost, in hours of 1000 `cpu`.
    """
    queues: dict[str, QueueMeasures] = {}
    """Some of the figures for each queue."""


@dataclass(slots=True)
class _QueueTally:
    waits: Counter[float] = field(default_factory=Counter)
    in_vain: Counter[float] = field(default_factory=Counter)  # waits that ended with the job
    share_seconds: float = 0.0
    preemptions: int = 0
    lost_cpu_hours: float = 0.0


class RunningMeasures:
    """Give it each event after `state`, with the state that follows from it."""

    def __init__(self, state: State, now: datetime) -> None:
        self._state, self._now = state, now
        self._short = {id: n for id in state.jobs if (n := _unplaced(state, id))}
        self._unplaced = sum(self._short.values())
        owed = (each for each in state.allocations() if each.slot is Slot.OWED)
        self._owed_since = {each.id: each.ended_at or now for each in owed}
        self._counts = Counter[object]()
        self._queues = defaultdict[str, _QueueTally](_QueueTally)
        self._sums = [0.0] * len(self._levels())
        self._course = sha256()

    @property
    def course(self) -> bytes:
        """Equal for two runs if the same allocations did the same, where and when they did."""
        return self._course.digest()

    def add(self, event: events.Event, after: State) -> None:
        self._pass_time(after.time)
        before, self._state = self._state, after
        self._counts[event.outcome if isinstance(event, events.JobFinished) else type(event)] += 1
        if isinstance(event, events.AllocationPlaced):
            since = self._owed_since.pop(event.replaces or "", None)
            waits = self._queues[after.jobs[event.job].spec.queue].waits
            waits[self._seconds_since(since or _blocked_since(before, event.job))] += 1
        elif isinstance(event, events.AllocationEvent):
            self._note_debt(run := after.allocations_by_id[event.allocation])
            self._note_loss(run, event)
        if isinstance(event, _COURSE):
            name = after.allocations_by_id[event.allocation].name
            self._course.update(
                msgspec.json.encode((after.time, type(event).__name__, name, event.node))
            )
        elif isinstance(event, events.JobEvent):
            self._note_abandoned(before, event)
            self._unplaced -= self._short.pop(event.job, 0)
            if short := _unplaced(after, event.job):
                self._short[event.job] = short
                self._unplaced += short

    def close(self, end: datetime) -> Measures:
        self._pass_time(end)
        blocked = self._sums[2]
        # A stretch without length has no average, so its last state stands for it.
        seconds, nodes, _, *sizes = self._sums if self._sums[0] else self._levels()
        shares = map(_ratio, sizes[: len(DIMENSIONS)], sizes[len(DIMENSIONS) :])
        named = zip((f"{each.word}_utilisation" for each in DIMENSIONS), shares, strict=True)
        unfinished = self._unfinished_waits()
        names = sorted({*self._queues, *unfinished, *self._state.queue_use})
        queues = {name: self._close_queue(name, unfinished[name]) for name in names}
        counts, waits = self._counts, Counter[float]()
        for name in names:
            waits += self._queues[name].waits + self._queues[name].in_vain + unfinished[name]
        return Measures(
            placements=sum(each.placements for each in queues.values()),
            unplaced=sum(each.unplaced for each in queues.values()),
            wait_median_seconds=_percentile(waits, 0.5),
            lost_cpu_hours=round(sum(self._queues[name].lost_cpu_hours for name in names), 6),
            queues=queues,
            wait_mean_seconds=_ratio(sum(w * n for w, n in waits.items()), waits.total()),
            wait_p95_seconds=_percentile(waits, 0.95),
            wait_max_seconds=max(waits, default=0.0),
            blocked_seconds=round(blocked, 6),
            preemptions=counts[events.AllocationPreempted],
            failures=counts[events.AllocationFailed],
            lost=counts[events.AllocationLost],
            jobs_succeeded=counts[OutcomeStatus.SUCCEEDED],
            jobs_failed=counts[OutcomeStatus.FAILED],
            nodes_in_use=_ratio(nodes, seconds),
            **{name: share for name, share in named if name in Measures.__struct_fields__},
        )

    def _close_queue(self, name: str, unfinished: Counter[float]) -> QueueMeasures:
        tally, seconds = self._queues[name], self._sums[0]
        waits = tally.waits + tally.in_vain + unfinished
        last = self._state.queue_use.get(name, NOTHING)
        share = tally.share_seconds / seconds if seconds else share_of(self._state, last)
        return QueueMeasures(
            share=round(share, 6),
            placements=tally.waits.total(),
            unplaced=unfinished.total(),
            wait_median_seconds=_percentile(waits, 0.5),
            wait_max_seconds=max(waits, default=0.0),
            preemptions=tally.preemptions,
            lost_cpu_hours=round(tally.lost_cpu_hours, 6),
        )

    def _note_abandoned(self, before: State, event: events.JobEvent) -> None:
        """Else a queue that starved until it gave up would seem not to have waited."""
        if isinstance(event, events.JobStopped | events.JobGivenUp) and event.job in self._short:
            waited = self._seconds_since(_blocked_since(before, event.job))
            self._queues[before.jobs[event.job].spec.queue].in_vain[waited] += self._short[
                event.job
            ]

    def _note_loss(self, run: Allocation, event: events.AllocationEvent) -> None:
        if isinstance(event, events.AllocationPreempted):
            self._queues[run.queue].preemptions += 1
        elif isinstance(event, events.AllocationEnded | events.AllocationLost):
            in_vain = run.status is not AllocationStatus.COMPLETE or run.reason in _INTERRUPTIONS
            if in_vain and runs_to_completion(self._state.jobs[run.job].spec):
                hours = self._seconds_since(run.placed_at) / 3600
                self._queues[run.queue].lost_cpu_hours += hours * run.claim.cpu / 1000

    def _note_debt(self, allocation: Allocation) -> None:
        """One that gives way to an update ran until its successor was placed."""
        if allocation.slot is Slot.OWED and allocation.reason != Reason.UPDATED:
            self._owed_since.setdefault(allocation.id, self._now)
        else:
            self._owed_since.pop(allocation.id, None)

    def _unfinished_waits(self) -> defaultdict[str, Counter[float]]:
        state, short = self._state, Counter(self._short)
        waits = defaultdict[str, Counter[float]](Counter)
        for id, since in self._owed_since.items():
            owed = state.allocations_by_id.get(id)
            if owed and ((job := state.jobs[owed.job]).evaluation or job.follow_ups):
                waits[job.spec.queue][self._seconds_since(since)] += 1
                short[job.id] -= owed.due_at is None or owed.due_at <= self._now
        for id, count in (+short).items():
            waits[state.jobs[id].spec.queue][self._seconds_since(_blocked_since(state, id))] += (
                count
            )
        return waits

    def _seconds_since(self, time: datetime | None) -> float:
        return 0.0 if time is None else (self._now - time).total_seconds()

    def _pass_time(self, until: datetime) -> None:
        if (seconds := (until - self._now).total_seconds()) > 0:
            levels = zip(self._sums, self._levels(), strict=True)
            self._sums = [total + seconds * level for total, level in levels]
            for name, use in self._state.queue_use.items():
                self._queues[name].share_seconds += seconds * share_of(self._state, use)
            self._now = until

    def _levels(self) -> list[float]:
        state, used = self._state, total([NOTHING, *self._state.queue_use.values()])
        return [1, len(state.node_use), self._unplaced, *used.amounts(), *state.capacity.amounts()]


def _unplaced(state: State, id: str) -> int:
    job = state.jobs.get(id)
    return sum(e.count for e in job.shortfalls if not e.is_at_max_running) if job else 0


def _blocked_since(state: State, job: str) -> datetime | None:
    evaluation = state.evaluations.get(state.jobs[job].evaluation or "")
    return evaluation.blocked_since if evaluation else None


def _percentile(tally: Counter[float], share: float) -> float:
    left = ceil(share * tally.total())
    for value in sorted(tally):
        if (left := left - tally[value]) <= 0:
            return value
    return 0.0


def _ratio(part: float, whole: float) -> float:
    return round(part / whole, 6) if whole else 0.0
