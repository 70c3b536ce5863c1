"""Facts about allocations."""

from datetime import datetime, timedelta
from enum import StrEnum

from rota.projections.allocations import (
    NO_ATTEMPTS,
    Claim,
    DesiredStatus,
    Slot,
    Tracker,
    TrackerAnnotation,
)
from rota.projections.events.base import AllocationEvent
from rota.projections.policies import Limit
from rota.projections.reasons import Reason


class AllocationPlaced(AllocationEvent, frozen=True, kw_only=True):
    """The allocation takes over the slot of the one it `replaces`. Its cause is its plan."""

    group: str
    index: int
    version: int
    claim: Claim
    score: float = 0.0
    replaces: str | None = None
    waits_for: tuple[str, ...] = ()
    tracker: Tracker = NO_ATTEMPTS
    preemptions: int = 0
    deployment: str | None = None
    canary: bool = False

    def subjects(self) -> tuple[str, ...]:
        own = ("job:" + self.job, "node:" + self.node, "allocation:" + self.allocation)
        return own if self.replaces is None else (*own, "allocation:" + self.replaces)


class AllocationUpdated(AllocationEvent, frozen=True, kw_only=True):
    """It runs a new version in place. In a deployment, its health is open again."""

    version: int
    deployment: str | None = None


class AllocationStarted(AllocationEvent, frozen=True):
    """Its node reported it running."""


class AllocationHealthReported(AllocationEvent, frozen=True, kw_only=True):
    """`progress_deadline`, if given, renews that of its group's deployment."""

    healthy: bool
    message: str = ""
    progress_deadline: datetime | None = None


class AllocationEnded(AllocationEvent, frozen=True, kw_only=True):
    reason: str
    exit_code: int | None = None
    message: str = ""
    result_digest: str | None = None


class AllocationCompleted(AllocationEnded, frozen=True, kw_only=True):
    """Its node reported that it exited cleanly."""


class AllocationFailed(AllocationEnded, frozen=True, kw_only=True):
    """Its node reported a failure, or it exited after being stopped with no retry left."""


class AllocationLost(AllocationEvent, frozen=True, kw_only=True):
    """Its node is gone, so it is taken to have ended."""

    slot: Slot
    due_at: datetime | None = None


class AllocationDisconnected(AllocationEvent, frozen=True, kw_only=True):
    """Its node fell silent. It is lost at `lost_at` unless the node returns."""

    lost_at: datetime


class AllocationReconnected(AllocationEvent, frozen=True, kw_only=True):
    """Its node returned with it still running. If it is `kept`, it has its slot back."""

    kept: bool


class AllocationStopped(AllocationEvent, frozen=True, kw_only=True):
    """It is told to stop. `slot` says whether a replacement is owed."""

    reason: Reason
    slot: Slot
    desired: DesiredStatus = DesiredStatus.STOP


class AllocationReleased(AllocationEvent, frozen=True, kw_only=True):
    """It had already ended or been stopped, and now no longer counts for its group."""

    reason: Reason


class AllocationPreempted(AllocationEvent, frozen=True, kw_only=True):
    """It is told to stop, to make room for an allocation of the job `by_job`."""

    by_job: str

    def subjects(self) -> tuple[str, ...]:
        own = ("job:" + self.job, "node:" + self.node, "allocation:" + self.allocation)
        return (*own, "job:" + self.by_job)


class Verdict(StrEnum):
    RETRY = "retry"
    FORCED = "forced"
    DISABLED = "disabled"
    EXHAUSTED = "exhausted"

    @property
    def retries(self) -> bool:
        return self in (Verdict.RETRY, Verdict.FORCED)


class RescheduleDecided(AllocationEvent, frozen=True, kw_only=True):
    """The reschedule policy's answer. `used` counts the earlier attempts within its interval."""

    verdict: Verdict
    used: int
    limit: Limit
    delay: timedelta | None = None
    due_at: datetime | None = None


class RescheduleAnnotated(AllocationEvent, frozen=True, kw_only=True):
    """Its replacement was due and could not be placed. That costs no attempt.

    It takes `version`, if given: the newer one that its replacement is to run.
    """

    annotation: TrackerAnnotation
    version: int | None = None


class PolicySource(StrEnum):
    FIELD = "field"
    ANNOTATION = "annotation"
    PLATFORM = "platform"
    DEFAULT = "default"


class PreemptionRetryDecided(AllocationEvent, frozen=True, kw_only=True):
    """The preemption policy's answer. `count` includes this preemption; a denial has a `reason`."""

    verdict: Verdict
    count: int
    limit: Limit
    limit_source: PolicySource
    enabled_source: PolicySource
    due_at: datetime | None = None
    reason: Reason | None = None
