"""What the log has made of a job."""

from bisect import bisect_left
from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum
from operator import attrgetter

from rota.projections.model.allocations import NO_NOTES, Notes
from rota.projections.model.deployments import Deployment
from rota.projections.model.evaluations import Shortfall
from rota.projections.model.frozen import FrozenDict, Value
from rota.projections.model.jobs import Job, digests_of, is_template, traits
from rota.projections.model.plans import Hold
from rota.projections.model.policies import Ending
from rota.projections.model.resources import NOTHING, Resources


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


class Dependency(Value, frozen=True):
    """One life of a job that another waits for. `met_at` is the position where it ended so."""

    job: str
    life: int
    when: Ending = Ending.SUCCEEDED
    met_at: int | None = None


class GivenUp(Value, frozen=True):
    """Why the rest of a job will not run, and the allocation or the dependency that is to blame."""

    reason: str
    outcome: OutcomeStatus = OutcomeStatus.FAILED
    allocation: str | None = None
    dependency: str | None = None


class JobState(Value, frozen=True, kw_only=True):
    """`life` is the position of its first submission, which tells a reused id from the old job.

    Work that finished under a version before `results_since` runs again. `dependencies` are in
    order of id. `starts_at` is cleared when it comes, and `expires_at` when the job starts.
    """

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
    results_since: int = 0
    dependencies: tuple[Dependency, ...] = ()
    unmet: int = 0
    starts_at: datetime | None = None
    expires_at: datetime | None = None
    given_up: GivenUp | None = None
    wanted: Resources = NOTHING  # what it waits to be given room for
    hold: Hold | None = None  # None too for a hold on every node that it could use
    overdue: bool = False  # it was last blocked after its patience had ended
    awaits_hold: bool = False  # it has none only because too many of its queue's jobs do
    reported_status: JobStatus | None = None  # by a Nomad that is recorded

    @property
    def id(self) -> str:
        return self.spec.id

    @property
    def status(self) -> JobStatus:
        if self.reported_status is not None:
            return self.reported_status
        if traits(self.spec).is_daemon or is_template(self.spec):
            return JobStatus.DEAD if self.stopped else JobStatus.RUNNING
        if self.active:
            return JobStatus.RUNNING
        waits = self.evaluation or self.follow_ups or self.is_gated
        return JobStatus.PENDING if waits else JobStatus.DEAD

    @property
    def rank(self) -> tuple[int, int, str]:
        """Lower goes first for a hold."""
        return -self.spec.priority, self.queued_position, self.spec.id

    @property
    def is_gated(self) -> bool:
        """Whether it waits for a dependency or its start time, and so has no evaluation."""
        return bool(self.unmet or self.starts_at) and not (self.stopped or self.given_up)

    def dependency_on(self, job: str) -> tuple[int, Dependency]:
        """Its place in `dependencies`, and itself."""
        at = bisect_left(self.dependencies, job, key=attrgetter("job"))
        return at, self.dependencies[at]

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


def waits_in(job: JobState | None) -> str | None:
    """Its queue, if it has work to do and holds no room."""
    if job is None or job.live or job.outcome is not None or is_template(job.spec):
        return None
    return job.spec.queue
