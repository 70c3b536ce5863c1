"""A deployment: the watched rollout of one job version."""

from datetime import datetime
from enum import StrEnum

from rota.projections.model.frozen import Value


class DeploymentStatus(StrEnum):
    """How a deployment stands."""

    RUNNING = "running"
    """It is under way."""
    SUCCESSFUL = "successful"
    """All its allocations turned healthy."""
    FAILED = "failed"
    """It met an unhealthy allocation, or its deadline."""
    CANCELLED = "cancelled"
    """It was called off, as by a newer version or a stop."""


class DeploymentReason(StrEnum):
    """Why a deployment ended."""

    HEALTHY = "healthy"
    UNHEALTHY = "unhealthy"
    PROGRESS_DEADLINE = "progress_deadline"
    SUPERSEDED = "superseded"
    JOB_STOPPED = "job_stopped"
    REDACTED = "redacted"
    UNSTATED = "unstated"
    GIVEN_UP = "given_up"


class GroupProgress(Value, frozen=True, kw_only=True):
    """Counts of placements and of health verdicts, which only ever grow."""

    group: str
    """The group's name."""
    desired: int
    """How many allocations must turn healthy."""
    canaries: int = 0
    """How many canaries it wants."""
    promoted: bool = False
    """Whether they have been promoted."""
    placed: int = 0
    """How many allocations were placed."""
    healthy: int = 0
    """How many were found healthy."""
    unhealthy: int = 0
    """How many were found unhealthy."""
    deadline: datetime | None = None
    """The deployment fails unless another turns healthy by then."""

    @property
    def awaits_promotion(self) -> bool:
        """Whether it has canaries that are not promoted."""
        return self.canaries > 0 and not self.promoted

    @property
    def is_behind(self) -> bool:
        """Whether it waits for allocations to turn healthy, rather than for a promotion."""
        return self.healthy < (self.canaries if self.awaits_promotion else self.desired)


class Deployment(Value, frozen=True, kw_only=True):
    """The rollout of one version of a job."""

    id: str
    """Such as `d9`."""
    version: int
    """The version that it rolls out."""
    groups: tuple[GroupProgress, ...]
    """How far each group has come."""
    status: DeploymentStatus = DeploymentStatus.RUNNING
    """How it stands."""
    reason: DeploymentReason | None = None
    """Why it ended."""

    @property
    def is_running(self) -> bool:
        """Whether it has not ended."""
        return self.status is DeploymentStatus.RUNNING

    def progress(self, group: str) -> GroupProgress | None:
        """That of one group, if the group is part of it."""
        return next((each for each in self.groups if each.group == group), None)
