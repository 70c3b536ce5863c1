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
    """How a job stands."""

    PENDING = "pending"
    """It waits, and has nothing placed."""
    RUNNING = "running"
    """It has work placed. A service, system, periodic or parameterized job is running until it is
    stopped.
    """
    DEAD = "dead"
    """It has ended, or was stopped."""


class OutcomeStatus(StrEnum):
    """How a job ended."""

    SUCCEEDED = "succeeded"
    """All its work completed."""
    FAILED = "failed"
    """Some of its work failed for good, or it was given up."""
    STOPPED = "stopped"
    """It was stopped, or is not needed because of how a dependency ended."""


class JobVersion(Value, frozen=True):
    """One version of a job."""

    version: int
    """Its number."""
    spec: Job
    """The job as it was then."""
    stable: bool = False
    """Whether its deployment succeeded."""


class Dependency(Value, frozen=True):
    """One life of a job that another waits for. `met_at` is the position where it ended so."""

    job: str
    """The id of the job that is waited for."""
    life: int
    """The position of that one's first submission."""
    when: Ending = Ending.SUCCEEDED
    """How it must end."""
    met_at: int | None = None
    """The position at which it ended so, once it has."""


class GivenUp(Value, frozen=True):
    """Why the rest of a job will not run, and the allocation or the dependency that is to blame."""

    reason: str
    """Why."""
    outcome: OutcomeStatus = OutcomeStatus.FAILED
    """How the job ends."""
    allocation: str | None = None
    """The id of the allocation that is to blame, if one is."""
    dependency: str | None = None
    """The id of the job that is to blame, if one is."""


class JobState(Value, frozen=True, kw_only=True):
    """A job as it stands."""

    spec: Job
    """Its current version, with digests for its attachments."""
    version: int
    """The number of that version, from 0."""
    versions: tuple[JobVersion, ...]
    """Those that are still kept, for `revert` and for allocations that run them."""
    life: int
    """The position of its first submission, which tells a reused id from the earlier job."""
    queued_position: int
    """The position that gives it its place in its queue."""
    changed_position: int
    """The position at which it last got a new version, or was given up."""
    stopped: bool = False
    """Whether it was stopped."""
    redacted: bool = False
    """Whether its attachments were erased."""
    erased: tuple[str, ...] = ()
    """Internal: the digests in `versions` whose content is gone."""
    parent: str | None = None
    """The id of the periodic or parameterized job that launched it."""
    deployment: Deployment | None = None
    """Its latest deployment."""
    evaluation: str | None = None
    """The id of its current evaluation, if it has one."""
    follow_ups: tuple[str, ...] = ()
    """The ids of its evaluations that wait for a time."""
    shortfalls: tuple[Shortfall, ...] = ()
    """What its latest evaluation found no node for, and why."""
    live: int = 0
    """How many of its allocations may still be running."""
    active: int = 0
    """How many of those are meant to be."""
    next_launch: datetime | None = None
    """When a periodic job launches next."""
    last_child: str | None = None
    """The id of the child that it launched last."""
    outcome: OutcomeStatus | None = None
    """How it ended, once it has."""
    finished_at: datetime | None = None
    """When it ended."""
    finished_position: int = 0
    """The position at which it ended."""
    notes: Notes = NO_NOTES
    """Where `annotations` are kept."""
    results_since: int = 0
    """Internal: work that finished under a version before this one runs again."""
    dependencies: tuple[Dependency, ...] = ()
    """What it waits for or has waited for, in order of id."""
    unmet: int = 0
    """How many of those are not met."""
    starts_at: datetime | None = None
    """Its start time, until that comes."""
    expires_at: datetime | None = None
    """When it expires, until it starts."""
    given_up: GivenUp | None = None
    """Why the rest of it will not run, if that is so."""
    wanted: Resources = NOTHING
    """Internal: what it waits to be given room for."""
    hold: Hold | None = None
    """Internal: the nodes that are held for it. None too for a hold on all that it could use."""
    overdue: bool = False
    """Internal: it was last blocked after its patience had ended."""
    awaits_hold: bool = False
    """Internal: it has no hold only because too many of its queue's jobs do."""
    reported_status: JobStatus | None = None
    """In a recording, its status as Nomad gives it."""

    @property
    def id(self) -> str:
        """Its id."""
        return self.spec.id

    @property
    def status(self) -> JobStatus:
        """How it stands."""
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
        """Internal: lower goes first for a hold."""
        return -self.spec.priority, self.queued_position, self.spec.id

    @property
    def is_gated(self) -> bool:
        """Whether it waits for a dependency or its start time, and so has no evaluation."""
        return bool(self.unmet or self.starts_at) and not (self.stopped or self.given_up)

    def dependency_on(self, job: str) -> tuple[int, Dependency]:
        """Internal: a dependency's place in `dependencies`, and itself."""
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
        """What `annotate` has noted on it."""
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
