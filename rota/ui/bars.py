"""The lives of one job's or one node's allocations, as positions in the log.

They hold the future of every point too, so the page can step along them without asking again.
"""

from collections import OrderedDict
from dataclasses import dataclass, field
from datetime import datetime

import anyio

from rota.explain.explainer import Explainer
from rota.explain.lookup.records import type_names
from rota.explain.why.allocations import was_cut_short
from rota.explain.why.waiting import Wait, roomless, wait_of
from rota.projections import events as ev
from rota.projections.model.allocations import Allocation, Slot, TrackerAnnotation
from rota.projections.model.allocations import AllocationStatus as Status
from rota.projections.model.job_state import JobState
from rota.projections.model.state import State
from rota.projections.observations import AllocationRevised
from rota.projections.reading.records import Record

# Each holds from its position until the next. None is a time of nothing.
Phases = list[tuple[int, str | None]]

_TYPES = type_names(
    *(ev.AllocationEvent, ev.JobSubmitted, ev.JobFinished, ev.JobRetired),
    *(ev.RoomHeld, ev.RoomReleased),
    *(ev.EvaluationCreated, ev.EvaluationWoken, ev.EvaluationBlocked),
    *(ev.EvaluationCompleted, ev.EvaluationCanceled, ev.EvaluationFailed),
)
_NOTHING = State()
_OUTCOMES = {Status.COMPLETE: "completed", Status.FAILED: "failed", Status.LOST: "lost"}
_DRAWN_WAITS: dict[Wait | None, str] = {
    **dict.fromkeys((Wait.BLOCKED, Wait.KEY), "blocked"),
    **dict.fromkeys((Wait.DEPENDENCY, Wait.TIME), "gated"),
    Wait.TURN: "turn",
}
_MOST_SUBJECTS, _MOST_BARS = 1024, 200_000


@dataclass(slots=True)
class Bar:
    """One allocation. `waits` tells how its replacement waited: backoff, due or blocked."""

    id: str
    job: str
    group: str
    index: int
    node: str
    replaces: str | None
    start: int
    phases: Phases
    waits: Phases = field(default_factory=list)
    end: int | None = None
    outcome: str | None = None
    due_at: datetime | None = None
    replaced_by: str | None = None
    replaced_at: int | None = None

    @property
    def name(self) -> str:
        return f"{self.job}.{self.group}[{self.index}]"

    @property
    def last(self) -> float:
        """Where both it and the wait for its replacement are over."""
        if self.end is None or _current(self.waits):
            return float("inf")
        return max(self.end, self.waits[-1][0]) if self.waits else self.end


class SubjectBars:
    """A node's do not show how waits end, as replacements go elsewhere. A job's do."""

    def __init__(self, job: str | None) -> None:
        self._job, self._owed = job, dict[str, Bar]()
        self._blocked_evaluation: str | None = None
        self._roomless = "blocked"  # or "held", while nodes are kept for the job
        self.position = 0
        self.bars: dict[str, Bar] = {}
        self.blocked: Phases = []

    def adopt(self, allocation: Allocation, at: int) -> None:
        """One that was placed before the log was cut begins at the cut, as it stood there."""
        e, phase = allocation, standing(allocation)
        bar = Bar(e.id, e.job, e.group, e.index, e.node, e.replaces, at, [(at, phase)])
        self.bars[e.id] = bar
        if not e.is_live:
            bar.start = bar.end = at - 1
            bar.outcome = phase
        self._owe(bar, e.slot is Slot.OWED, e.due_at, e.ended_at or e.placed_at)

    def adopt_wait(self, base: State, job: JobState) -> None:
        self._blocked_evaluation = job.evaluation
        _enter(self.blocked, base.position, _DRAWN_WAITS.get(wait_of(base, job)))
        self._follow_hold(job.id in base.holds)

    def take(self, record: Record) -> None:
        event, self.position = record.event, record.position
        if not isinstance(event, ev.JobEvent) or self._job not in (None, event.job):
            return  # a preemption by this job
        if isinstance(event, ev.AllocationPlaced):
            self._place(event)
        elif isinstance(event, ev.AllocationEvent):
            if bar := self.bars.get(event.allocation):  # a retry may bring back an archived one
                self._follow_run(bar, event)
                self._follow_slot(bar, event, record.time)
        elif isinstance(event, ev.RoomHeld | ev.RoomReleased):
            self._follow_hold(isinstance(event, ev.RoomHeld))
        else:
            self._follow_job(event, record.time)

    def _follow_hold(self, is_held: bool) -> None:
        was, self._roomless = self._roomless, "held" if is_held else "blocked"
        if _current(self.blocked) == was:
            _enter(self.blocked, self.position, self._roomless)

    def _place(self, e: ev.AllocationPlaced) -> None:
        at = self.position
        self.bars[e.allocation] = Bar(
            e.allocation, e.job, e.group, e.index, e.node, e.replaces, at, [(at, "pending")]
        )
        if (previous := self.bars.get(e.replaces or "")) is not None:
            previous.replaced_by, previous.replaced_at = e.allocation, at
            self._wait(previous, None)

    def _follow_run(self, bar: Bar, event: ev.AllocationEvent) -> None:
        if bar.end is not None:
            return
        told = next((phase for _, phase in bar.phases if phase in ("stopping", "evicting")), None)
        match event:
            case ev.AllocationStarted() | ev.AllocationReconnected():
                _enter(bar.phases, self.position, told or "running")
            case ev.AllocationDisconnected():
                _enter(bar.phases, self.position, "unknown")
            case ev.AllocationPreempted():
                _enter(bar.phases, self.position, "evicting")
            case ev.AllocationStopped():
                _enter(bar.phases, self.position, told or "stopping")
            case ev.AllocationEnded() | ev.AllocationLost():
                bar.end, bar.outcome = self.position, _outcome(event, told)
            case AllocationRevised() if event.status in _OUTCOMES:
                bar.end, bar.outcome = self.position, _OUTCOMES[event.status]

    def _follow_slot(self, bar: Bar, event: ev.AllocationEvent, now: datetime) -> None:
        match event:
            case ev.RescheduleDecided() | ev.PreemptionRetryDecided():
                self._owe(bar, event.verdict.retries, event.due_at, now)
            case ev.AllocationLost():
                self._owe(bar, event.slot is Slot.OWED, event.due_at, now)
            case ev.AllocationStopped():
                self._owe(bar, event.slot is Slot.OWED, bar.due_at, now)
            case ev.AllocationRetried():
                self._owe(bar, True, None, now)
            case ev.AllocationReleased() | ev.AllocationReconnected(kept=True):
                self._owe(bar, False, None, now)
            case ev.RescheduleAnnotated(annotation=TrackerAnnotation.NO_PLACEMENT):
                self._wait(bar, "blocked")

    def _follow_job(self, event: ev.JobEvent, now: datetime) -> None:
        due = [bar for bar in self._owed.values() if bar.due_at is None or bar.due_at <= now]
        match event:
            case ev.EvaluationWoken():
                for bar in due:
                    if _current(bar.waits) == "backoff":
                        self._wait(bar, "due")
            case ev.EvaluationBlocked():
                self._blocked_evaluation = event.evaluation
                groups = {each.group for each in roomless(event.unplaced)}
                is_turn = bool(event.unplaced) and not groups
                _enter(self.blocked, self.position, "turn" if is_turn else self._roomless)
                for bar in due:
                    self._wait(bar, "blocked" if bar.group in groups else "due")
            case ev.JobFinished():
                # What is owed stays so, but nothing waits unless the job is taken up again.
                for phases in (self.blocked, *(bar.waits for bar in self._owed.values())):
                    _enter(phases, self.position, None)
            case ev.JobSubmitted() if event.starts_at or any(
                e.met_at is None for e in event.dependencies
            ):
                _enter(self.blocked, self.position, "gated")
            case ev.EvaluationCreated():
                if _current(self.blocked) == "gated":
                    _enter(self.blocked, self.position, None)
                for bar in [bar for bar in self._owed.values() if not _current(bar.waits)]:
                    self._owe(bar, True, bar.due_at, now)
            case ev.JobRetired():
                self._owed.clear()
            case ev.EvaluationEvent() if event.evaluation == self._blocked_evaluation:
                _enter(self.blocked, self.position, None)

    def _owe(self, bar: Bar, owed: bool, due_at: datetime | None, now: datetime) -> None:
        bar.due_at = due_at
        if not owed:
            self._wait(bar, None)
        elif due_at is not None and due_at > now:
            self._wait(bar, "backoff")
        elif _current(bar.waits) != "blocked":
            self._wait(bar, "due")

    def _wait(self, bar: Bar, kind: str | None) -> None:
        _enter(bar.waits, self.position, kind)
        if kind is None:
            self._owed.pop(bar.id, None)
        else:
            self._owed[bar.id] = bar


class BarCache:
    """The subjects asked for lately. The log only grows, so one that is kept reads the rest."""

    def __init__(self, history: Explainer) -> None:
        self._history, self._reading = history, anyio.Lock()
        self._kept: OrderedDict[tuple[str, str], SubjectBars] = OrderedDict()

    async def of(
        self, kind: str, name: str, start: int, end: int, base: State = _NOTHING
    ) -> SubjectBars:
        """It reaches at least to `end`. Before `start`, the subject has only what is in `base`."""
        job, node = (name, None) if kind == "job" else (None, name)
        async with self._reading:
            if (found := self._kept.pop((kind, name), None)) is None:
                found = SubjectBars(job)
                found.position = base.position
                for each in base.allocations(job, node=node):
                    found.adopt(each, base.position)
                if job in base.jobs:
                    found.adopt_wait(base, base.jobs[name])
            if found.position < end:
                async for record in self._history.records(
                    after=max(found.position, start - 1),
                    until=end,
                    job=job,
                    node=node,
                    types=_TYPES,
                ):
                    found.take(record)
                found.position = end
            self._make_room()
            self._kept[kind, name] = found
            return found

    def _make_room(self) -> None:
        bars = sum(len(each.bars) for each in self._kept.values())
        while len(self._kept) >= _MOST_SUBJECTS or bars > _MOST_BARS:
            bars -= len(self._kept.popitem(last=False)[1].bars)


def standing(allocation: Allocation) -> str:
    """The timeline's word for it. Its status alone would call preempted work complete."""
    status, is_live = allocation.status, allocation.is_live
    if allocation.preempted_by is not None:
        return "evicting" if is_live else "preempted"
    if status is Status.COMPLETE:
        return "stopped" if was_cut_short(allocation) else "completed"
    return "stopping" if is_live and not allocation.is_active else status.value


def _outcome(event: ev.AllocationEvent, told: str | None) -> str:
    if told == "evicting":
        return "preempted"
    if isinstance(event, ev.AllocationCompleted):
        return "stopped" if told else "completed"
    return "lost" if isinstance(event, ev.AllocationLost) else "failed"


def _current(phases: Phases) -> str | None:
    return phases[-1][1] if phases else None


def _enter(phases: Phases, position: int, phase: str | None) -> None:
    if _current(phases) != phase:
        phases.append((position, phase))
