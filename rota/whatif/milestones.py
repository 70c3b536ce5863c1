"""The milestones in the life of an allocation, from which its node's reports are timed.

The recorded log and each replay of it are read by the same code, so they agree on what counts.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto
from typing import NamedTuple

from rota.projections import events
from rota.projections.model.allocations import Allocation, AllocationStatus
from rota.projections.model.jobs import Job, runs_on_every_node, runs_to_completion
from rota.projections.model.node_state import NodeStatus
from rota.projections.model.reasons import Reason
from rota.projections.model.state import State

_DISPLACEMENTS = (Reason.DRAINED, Reason.GANG_BROKEN)


class Stage(Enum):
    PLACED = auto()
    FREE_TO_START = auto()  # all that it waits for has ended
    STARTED = auto()
    HEALTH_ASKED = auto()  # at its start, and after each update in place
    NODE_BACK = auto()
    TOLD_TO_STOP = auto()
    ENDED = auto()


class Milestone(NamedTuple):
    """`repeat` is how often the run reached the stage before."""

    stage: Stage
    repeat: int = 0


class Place(NamedTuple):
    """What successive runs have in common: an index, or for a system job a node."""

    job: str
    group: str
    seat: int | str


@dataclass(slots=True, eq=False)
class Run:
    """`displaced` says that the cluster took its room away, and its work is still wanted."""

    id: str
    place: Place
    node: str
    finite: bool
    awaited: set[str]
    active: bool = True
    displaced: bool = False
    timed_out: bool = False
    away: bool = False
    reached: dict[Milestone, datetime] = field(default_factory=dict)
    _counts: Counter[Stage] = field(default_factory=Counter)

    def latest(self, *stages: Stage) -> Milestone:
        """The last milestone of the first of `stages` that it has reached, or its placement."""
        stage = next((each for each in stages if self._counts[each]), Stage.PLACED)
        return Milestone(stage, self._counts[stage] - 1)

    def has_reached(self, stage: Stage) -> bool:
        return self._counts[stage] > 0

    def reach(self, stage: Stage, time: datetime) -> "Reached":
        milestone = Milestone(stage, self._counts[stage])
        self._counts[stage] += 1
        self.reached[milestone] = time
        return self, milestone


Reached = tuple[Run, Milestone]


class LiveRuns:
    """The live runs. Give it the state to begin with, and then every event."""

    def __init__(self) -> None:
        self.live: dict[str, Run] = {}
        self._kinds: dict[str, tuple[bool, bool]] = {}
        self._waiters: defaultdict[str, list[Run]] = defaultdict(list)
        self._away: defaultdict[str, list[Run]] = defaultdict(list)

    def begin(self, state: State, now: datetime) -> Iterator[Reached]:
        for job in state.jobs.values():
            self._note_kind(job.spec)
        for allocation in state.allocations():
            if allocation.is_live:
                yield from self._adopt(state, allocation, now)

    def follow(self, event: events.Event, now: datetime) -> Iterator[Reached]:
        if isinstance(event, events.JobSubmitted):
            self._note_kind(event.spec)
        elif isinstance(event, events.AllocationPlaced):
            run = self._add(event.allocation, event)
            yield run.reach(Stage.PLACED, now)
            if not run.awaited:
                yield run.reach(Stage.FREE_TO_START, now)
        elif isinstance(event, events.AllocationEvent) and event.allocation in self.live:
            yield from self._change(self.live[event.allocation], event, now)
        elif isinstance(event, events.NodeRegistered) or (
            isinstance(event, events.NodeStatusChanged) and event.status is NodeStatus.READY
        ):
            for run in self._away.pop(event.node, ()):
                run.away = False
                if run.id in self.live:
                    yield run.reach(Stage.NODE_BACK, now)

    def _change(self, run: Run, event: events.AllocationEvent, now: datetime) -> Iterator[Reached]:
        match event:
            case events.AllocationStarted():
                yield run.reach(Stage.STARTED, now)
                yield run.reach(Stage.HEALTH_ASKED, now)
            case events.AllocationUpdated() if event.deployment and run.has_reached(Stage.STARTED):
                yield run.reach(Stage.HEALTH_ASKED, now)
            case events.AllocationDisconnected():
                self._lose_touch(run)
            case events.AllocationStopped() | events.AllocationPreempted() if run.active:
                run.active = False
                run.timed_out = getattr(event, "reason", None) is Reason.TIME_LIMIT
                run.displaced = (
                    isinstance(event, events.AllocationPreempted) or event.reason in _DISPLACEMENTS
                )
                yield run.reach(Stage.TOLD_TO_STOP, now)
            case events.AllocationEnded() | events.AllocationLost():
                run.displaced |= run.active and isinstance(event, events.AllocationLost)
                del self.live[run.id]
                yield run.reach(Stage.ENDED, now)
                for waiter in self._waiters.pop(run.id, ()):
                    waiter.awaited.remove(run.id)
                    if not waiter.awaited and waiter.id in self.live:
                        yield waiter.reach(Stage.FREE_TO_START, now)

    def _adopt(self, state: State, allocation: Allocation, now: datetime) -> Iterator[Reached]:
        run = self._add(allocation.id, allocation)
        run.active = allocation.is_active
        yield run.reach(Stage.PLACED, allocation.placed_at)
        if allocation.started_at is not None:
            yield run.reach(Stage.STARTED, allocation.started_at)
            if allocation.healthy is None:
                yield run.reach(Stage.HEALTH_ASKED, allocation.started_at)
        elif not run.awaited:
            yield run.reach(Stage.FREE_TO_START, now)
        if allocation.status is AllocationStatus.UNKNOWN:
            if state.nodes[run.node].status is NodeStatus.READY:
                yield run.reach(Stage.NODE_BACK, now)
            else:
                self._lose_touch(run)
        if not run.active:
            yield run.reach(Stage.TOLD_TO_STOP, now)

    def _add(self, id: str, placed: Allocation | events.AllocationPlaced) -> Run:
        per_node, finite = self._kinds[placed.job]
        place = Place(placed.job, placed.group, placed.node if per_node else placed.index)
        awaited = {each for each in placed.waits_for if each in self.live}
        self.live[id] = run = Run(id, place, placed.node, finite, awaited)
        for each in awaited:
            self._waiters[each].append(run)
        return run

    def _lose_touch(self, run: Run) -> None:
        run.away = True
        self._away[run.node].append(run)

    def _note_kind(self, job: Job) -> None:
        self._kinds[job.id] = (runs_on_every_node(job), runs_to_completion(job))
