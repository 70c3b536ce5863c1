"""A deployment: the watched rollout of one job version."""

from datetime import datetime
from enum import StrEnum

from rota.projections.model.frozen import Value


class DeploymentStatus(StrEnum):
    RUNNING = "running"
    SUCCESSFUL = "successful"
    FAILED = "failed"
    CANCELLED = "cancelled"


class DeploymentReason(StrEnum):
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
    desired: int
    canaries: int = 0
    promoted: bool = False
    placed: int = 0
    healthy: int = 0
    unhealthy: int = 0
    deadline: datetime | None = None

    @property
    def awaits_promotion(self) -> bool:
        return self.canaries > 0 and not self.promoted

    @property
    def is_behind(self) -> bool:
        """Whether it waits for allocations to turn healthy, rather than for a promotion."""
        return self.healthy < (self.canaries if self.awaits_promotion else self.desired)


class Deployment(Value, frozen=True, kw_only=True):
    id: str
    version: int
    groups: tuple[GroupProgress, ...]
    status: DeploymentStatus = DeploymentStatus.RUNNING
    reason: DeploymentReason | None = None

    @property
    def is_running(self) -> bool:
        return self.status is DeploymentStatus.RUNNING

    def progress(self, group: str) -> GroupProgress | None:
        return next((each for each in self.groups if each.group == group), None)
