"""Facts about jobs and their deployments."""

from datetime import datetime
from enum import StrEnum

from rota.projections.deployments import DeploymentReason, DeploymentStatus
from rota.projections.events.base import JobEvent
from rota.projections.job_state import OutcomeStatus
from rota.projections.jobs import Job
from rota.projections.plans import Rollout


class Origin(StrEnum):
    SUBMIT = "submit"
    SCALE = "scale"
    REVERT = "revert"
    AUTO_REVERT = "auto_revert"
    PERIODIC = "periodic"
    DISPATCH = "dispatch"


class JobSubmitted(JobEvent, frozen=True, kw_only=True):
    """A new version. `forgets` lists old ones that leave the state."""

    spec: Job
    version: int
    life: int
    origin: Origin = Origin.SUBMIT
    parent: str | None = None
    next_launch: datetime | None = None
    forgets: tuple[int, ...] = ()

    def subjects(self) -> tuple[str, ...]:
        return tuple(f"job:{id}" for id in (self.job, self.parent) if id is not None)


class JobStopped(JobEvent, frozen=True, kw_only=True):
    version: int


class JobFinished(JobEvent, frozen=True, kw_only=True):
    """Nothing of it runs or is owed. `results` pairs allocation names with attachments' digests."""

    outcome: OutcomeStatus
    reason: str
    message: str = ""
    results: tuple[tuple[str, str], ...] = ()


class JobRedacted(JobEvent, frozen=True):
    """Its attachments were erased."""


class JobRetired(JobEvent, frozen=True):
    """It left the state, with all its allocations."""


class LaunchDecided(JobEvent, frozen=True, kw_only=True):
    """A periodic job's time came. There is no `child` if the launch was skipped."""

    scheduled_for: datetime
    child: str | None = None
    next_launch: datetime | None = None


class RoomHeld(JobEvent, frozen=True):
    """Later work of no higher priority is held back for this gang."""


class RoomReleased(JobEvent, frozen=True):
    """Nothing is held back for this gang any more."""


class DeploymentEvent(JobEvent, frozen=True):
    deployment: str


class DeploymentStarted(DeploymentEvent, frozen=True, kw_only=True):
    version: int
    rollouts: tuple[Rollout, ...]


class DeploymentDeadlineSet(DeploymentEvent, frozen=True, kw_only=True):
    """The deployment fails unless an allocation of the group turns healthy by then."""

    group: str
    deadline: datetime


class DeploymentPromoted(DeploymentEvent, frozen=True, kw_only=True):
    """The listed canaries are ordinary allocations now."""

    groups: tuple[str, ...]
    canaries: tuple[str, ...]
    automatic: bool = False


class DeploymentEnded(DeploymentEvent, frozen=True, kw_only=True):
    """Success marks its version stable."""

    status: DeploymentStatus
    reason: DeploymentReason
