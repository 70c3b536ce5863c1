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
    """The first event of a recording. What Nomad held already follows, up to `listed_until`."""

    source: str
    namespace: str
    listed_until: int | None = None


class IndexReached(Event, frozen=True, kw_only=True):
    """The events before it are what Nomad reported up to this Raft index.

    If they came from a frame of the stream, `cursor` is its own index and `frame` its digest.
    """

    index: int
    cursor: int | None = None
    frame: str = ""
    seen: tuple[Sighting, ...] = ()
    gone: tuple[str, ...] = ()


class GapFound(Event, frozen=True, kw_only=True):
    """Frames past `after_index` and up to `until_index` were missed, from about `since`.

    If it is `mended`, the events that follow take the state to what Nomad's lists said.
    """

    cause: GapCause
    after_index: int
    until_index: int
    since: datetime | None = None
    until: datetime | None = None
    mended: bool = False


class NotUnderstood(Event, frozen=True, kw_only=True):
    """Some of what Nomad said about the object `key` was passed over."""

    key: str
    problem: str

    def subjects(self) -> tuple[str, ...]:
        return (self.key,) if self.key.startswith(("job:", "allocation:")) else ()


class JobStatusReported(JobEvent, frozen=True, kw_only=True):
    status: JobStatus


class NodesSearched(EvaluationEvent, frozen=True, kw_only=True):
    """The cause of the placements that it names. Its subjects let a short id find them."""

    searches: tuple[Search, ...]

    def subjects(self) -> tuple[str, ...]:
        short = {each.allocation[:SHORT_ID] for each in self.searches if each.allocation}
        return ("job:" + self.job, *sorted(f"allocation:{id}" for id in short))


class EvaluationConcluded(EvaluationCompleted, frozen=True, kw_only=True):
    """Nomad is done with it. Unlike Rota's, it may leave work `unplaced`, to another evaluation."""

    status: EvaluationStatus = EvaluationStatus.COMPLETE
    unplaced: tuple[Shortfall, ...] = ()
    message: str = ""


class TaskEventsReported(AllocationEvent, frozen=True, kw_only=True):
    """Those that are new, oldest first."""

    events: tuple[TaskEvent, ...]


class AllocationVanished(AllocationLost, frozen=True, kw_only=True):
    """Nomad dropped it while it was live, so nobody knows how it ended."""

    reason: Reason = Reason.DELETED


class AllocationRevised(AllocationEvent, frozen=True, kw_only=True):
    """The fields in `changed` moved in a way that no other event names."""

    changed: tuple[str, ...]
    desired: DesiredStatus
    status: AllocationStatus
    version: int
    replaces: str | None
    replaced_by: str | None
    tracker: Tracker
    deployment: str | None
    canary: bool
    healthy: bool | None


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
