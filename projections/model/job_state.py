"""What the log has made of a job."""

from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum

from rota.projections.model.allocations import NO_NOTES, Notes
from rota.projections.model.deployments import Deployment
from rota.projections.model.evaluations import Shortfall
from rota.projections.model.frozen import FrozenDict, Value
from rota.projections.model.jobs import Job, digests_of, is_template, traits


class JobStatus(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    DEAD = "dead"


class OutcomeStatus(StrEnum):
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    STOPPED = "stopped"


class JobVersion(Value, frozen=True):
    """`stable` marks a version whose deployment succeeded."""

    version: int
    spec: Job
    stable: bool = False


class JobState(Value, frozen=True, kw_only=True):
    """`life` is the position of its first submission, which tells a reused id from the old job."""

    spec: Job
    version: int
    versions: tuple[JobVersion, ...]
    life: int
    queued_position: int
    changed_position: int
    stopped: bool = False
    redacted: bool = False
    erased: tuple[str, ...] = ()  # the digests in `versions` whose content is gone
    parent: str | None = None
    deployment: Deployment | None = None
    evaluation: str | None = None
    follow_ups: tuple[str, ...] = ()
    shortfalls: tuple[Shortfall, ...] = ()
    live: int = 0
    active: int = 0
    next_launch: datetime | None = None
    last_child: str | None = None
    outcome: OutcomeStatus | None = None
    finished_at: datetime | None = None
    finished_position: int = 0
    notes: Notes = NO_NOTES

    @property
    def id(self) -> str:
        return self.spec.id

    @property
    def status(self) -> JobStatus:
        if traits(self.spec).is_daemon or is_template(self.spec):
            return JobStatus.DEAD if self.stopped else JobStatus.RUNNING
        if self.active:
            return JobStatus.RUNNING
        return JobStatus.PENDING if self.evaluation or self.follow_ups else JobStatus.DEAD

    @property
    def unplaced(self) -> Mapping[str, int]:
        """For each group, the placements that its latest evaluation found no node for."""
        counts = {group.name: 0 for group in self.spec.groups}
        for shortfall in self.shortfalls:
            if shortfall.group in counts:
                counts[shortfall.group] += shortfall.count
        return FrozenDict(counts)

    @property
    def annotations(self) -> Mapping[str, str]:
        return self.notes.values

    @property
    def current_deployment(self) -> Deployment | None:
        """The deployment of the current version, whatever its status."""
        deployment = self.deployment
        return deployment if deployment and deployment.version == self.version else None

    def spec_of(self, version: int) -> Job:
        """The spec of a version that an allocation runs, or of another that is still kept."""
        for each in reversed(self.versions):
            if each.version == version:
                return each.spec
        raise KeyError(version)


def is_erased(job: JobState, version: int | None = None) -> bool:
    """Whether a version, by default the current one, has lost content and so can never start."""
    if not job.erased:
        return False
    spec = job.spec if version is None else job.spec_of(version)
    return not digests_of(spec).isdisjoint(job.erased)


def is_under_way(job: JobState) -> bool:
    """Whether it has no outcome yet, or has tasks that have not exited."""
    return job.outcome is None or job.live > 0
