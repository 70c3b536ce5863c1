"""The facts that only a recorded Nomad has. Where Rota's own events mean the same, it has those."""

from datetime import datetime

from rota.projections.events import (
    AllocationEvent,
    AllocationLost,
    EvaluationCompleted,
    EvaluationEvent,
    Event,
    JobEvent,
)
from rota.projections.model.allocations import AllocationStatus, DesiredStatus, Tracker
from rota.projections.model.evaluations import EvaluationStatus, Shortfall
from rota.projections.model.job_state import JobStatus
from rota.projections.model.reasons import Reason
from rota.projections.model.recording import SHORT_ID, GapCause, Search, Sighting, TaskEvent


class RecordingStarted(Event, frozen=True, kw_only=True):
    """The first event of a recording. What Nomad held already follows it."""

    source: str
    """Where the recording comes from."""
    namespace: str
    """Nomad's namespace that is recorded."""
    listed_until: int | None = None
    """What it held already is up to this Raft index."""


class IndexReached(Event, frozen=True, kw_only=True):
    """The events before it are what Nomad reported up to a Raft index."""

    index: int
    """That index."""
    cursor: int | None = None
    """The index of the stream's frame that they came from, if they did."""
    frame: str = ""
    """That frame's digest."""
    seen: tuple[Sighting, ...] = ()
    """The recorder's notes on the objects that it saw."""
    gone: tuple[str, ...] = ()
    """The keys of those that are gone."""


class GapFound(Event, frozen=True, kw_only=True):
    """Frames of Nomad's stream were missed."""

    cause: GapCause
    """Why."""
    after_index: int
    """The gap starts past this Raft index."""
    until_index: int
    """It ends with this one."""
    since: datetime | None = None
    """About when it began."""
    until: datetime | None = None
    """About when it ended."""
    mended: bool = False
    """If set, the events that follow take the state to what Nomad's lists said."""


class NotUnderstood(Event, frozen=True, kw_only=True):
    """Some of what Nomad said about an object was passed over."""

    key: str
    """The object, such as `job:web`."""
    problem: str
    """What was not understood."""

    def subjects(self) -> tuple[str, ...]:
        return (self.key,) if self.key.startswith(("job:", "allocation:")) else ()


class JobStatusReported(JobEvent, frozen=True, kw_only=True):
    """Nomad gave a job another status."""

    status: JobStatus
    """That status."""


class NodesSearched(EvaluationEvent, frozen=True, kw_only=True):
    """Nomad looked for nodes. This is the cause of the placements that it names."""

    searches: tuple[Search, ...]
    """Nomad's counts and scores for each placement, or for a group that found no node."""

    def subjects(self) -> tuple[str, ...]:
        short = {each.allocation[:SHORT_ID] for each in self.searches if each.allocation}
        return ("job:" + self.job, *sorted(f"allocation:{id}" for id in short))


class EvaluationConcluded(EvaluationCompleted, frozen=True, kw_only=True):
    """Nomad is done with an evaluation."""

    status: EvaluationStatus = EvaluationStatus.COMPLETE
    """How it ended."""
    unplaced: tuple[Shortfall, ...] = ()
    """What it left to another evaluation."""
    message: str = ""
    """Nomad's description."""


class TaskEventsReported(AllocationEvent, frozen=True, kw_only=True):
    """Nomad has new task events for an allocation."""

    events: tuple[TaskEvent, ...]
    """Those, oldest first."""


class AllocationVanished(AllocationLost, frozen=True, kw_only=True):
    """Nomad dropped it while it was live, so nobody knows how it ended."""

    reason: Reason = Reason.DELETED
    """Always `deleted`."""


class AllocationRevised(AllocationEvent, frozen=True, kw_only=True):
    """Fields of an allocation moved in a way that no other event names."""

    changed: tuple[str, ...]
    """The names of those that moved."""
    desired: DesiredStatus
    """As in `Allocation`."""
    status: AllocationStatus
    """As in `Allocation`."""
    version: int
    """As in `Allocation`."""
    replaces: str | None
    """As in `Allocation`."""
    replaced_by: str | None
    """As in `Allocation`."""
    tracker: Tracker
    """As in `Allocation`."""
    deployment: str | None
    """As in `Allocation`."""
    canary: bool
    """As in `Allocation`."""
    healthy: bool | None
    """As in `Allocation`."""


__all__ = [
    "AllocationRevised",
    "AllocationVanished",
    "EvaluationConcluded",
    "GapCause",
    "GapFound",
    "IndexReached",
    "JobStatusReported",
    "NodesSearched",
    "NotUnderstood",
    "RecordingStarted",
    "TaskEventsReported",
]
