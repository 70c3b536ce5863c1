"""The figures by which runs are compared."""

from collections import Counter
from datetime import datetime
from hashlib import sha256
from math import ceil

import msgspec
from msgspec import Struct

from rota.projections import events
from rota.projections.model.allocations import Allocation, Slot
from rota.projections.model.job_state import OutcomeStatus
from rota.projections.model.reasons import Reason
from rota.projections.model.resources import DIMENSIONS, NOTHING, total
from rota.projections.model.state import State

_COURSE = (
    events.AllocationPlaced,
    events.AllocationStarted,
    events.AllocationStopped,
    events.AllocationPreempted,
    events.AllocationEnded,
    events.AllocationLost,
)


class Measures(Struct, frozen=True, kw_only=True):
    """One run, over the whole stretch.

    A wait lasts until a placement, from when its predecessor was interrupted or else from when
    it first found no node. What is still `unplaced` counts with its wait until the end.
    `blocked_seconds` sums the waiting that was for want of a node, and not for a retry's delay.
    Utilisation is what the wanted allocations claim over what the ready nodes offer, from 0 to 1.
    It and `nodes_in_use` are averages over time.
    """

    placements: int
    unplaced: int
    wait_mean_seconds: float
    wait_p95_seconds: float
    wait_max_seconds: float
    blocked_seconds: float
    preemptions: int
    failures: int
    lost: int
    jobs_succeeded: int
    jobs_failed: int
    cpu_utilisation: float
    memory_utilisation: float
    nodes_in_use: float


class RunningMeasures:
    """Give it each event after `state`, with the state that follows from it."""

    def __init__(self, state: State, now: datetime) -> None:
        self._state, self._now = state, now
        self._short = {id: n for id in state.jobs if (n := _unplaced(state, id))}
        self._unplaced = sum(self._short.values())
        owed = (each for each in state.allocations() if each.slot is Slot.OWED)
        self._owed_since = {each.id: each.ended_at or now for each in owed}
        self._counts = Counter[object]()
        self._waits = Counter[float]()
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
            self._waits[self._seconds_since(since or _blocked_since(before, event.job))] += 1
        elif isinstance(event, events.AllocationEvent):
            self._note_debt(after.allocations_by_id[event.allocation])
        if isinstance(event, _COURSE):
            name = after.allocations_by_id[event.allocation].name
            self._course.update(
                msgspec.json.encode((after.time, type(event).__name__, name, event.node))
            )
        elif isinstance(event, events.JobEvent):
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
        unplaced = self._unfinished_waits()
        counts, waits = self._counts, self._waits + unplaced
        return Measures(
            placements=self._waits.total(),
            unplaced=unplaced.total(),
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
            **{field: share for field, share in named if field in Measures.__struct_fields__},
        )

    def _note_debt(self, allocation: Allocation) -> None:
        """One that gives way to an update ran until its successor was placed."""
        if allocation.slot is Slot.OWED and allocation.reason != Reason.UPDATED:
            self._owed_since.setdefault(allocation.id, self._now)
        else:
            self._owed_since.pop(allocation.id, None)

    def _unfinished_waits(self) -> Counter[float]:
        state, short, waits = self._state, Counter(self._short), Counter[float]()
        for id, since in self._owed_since.items():
            owed = state.allocations_by_id.get(id)
            if owed and ((job := state.jobs[owed.job]).evaluation or job.follow_ups):
                waits[self._seconds_since(since)] += 1
                short[job.id] -= owed.due_at is None or owed.due_at <= self._now
        for id, count in (+short).items():
            waits[self._seconds_since(_blocked_since(state, id))] += count
        return waits

    def _seconds_since(self, time: datetime | None) -> float:
        return 0.0 if time is None else (self._now - time).total_seconds()

    def _pass_time(self, until: datetime) -> None:
        if (seconds := (until - self._now).total_seconds()) > 0:
            levels = zip(self._sums, self._levels(), strict=True)
            self._sums = [total + seconds * level for total, level in levels]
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
