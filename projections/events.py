"""Every fact that the log can hold. A subject is `job:ID`, `node:NAME` or `allocation:ID`."""

from datetime import datetime, timedelta
from enum import StrEnum

from rota.projections.model.allocations import (
    NO_ATTEMPTS,
    DesiredStatus,
    Failure,
    FinishedRun,
    Slot,
    Tracker,
    TrackerAnnotation,
)
from rota.projections.model.config import Config
from rota.projections.model.deployments import DeploymentReason, DeploymentStatus
from rota.projections.model.evaluations import Shortfall
from rota.projections.model.frozen import Value
from rota.projections.model.job_state import Dependency, GivenUp, OutcomeStatus
from rota.projections.model.jobs import Job
from rota.projections.model.node_state import Drain, NodeStatus, PortHold
from rota.projections.model.nodes import Node
from rota.projections.model.plans import Hold, Plan, Refusal, Rollout
from rota.projections.model.policies import Limit, MatchedRule
from rota.projections.model.reasons import Reason, Trigger
from rota.projections.model.receipts import RememberedKey
from rota.projections.model.resources import Claim


class Event(Value, frozen=True, tag=True, tag_field="type"):
    """A fact, with its whole outcome. The fold applies it and decides nothing."""

    def subjects(self) -> tuple[str, ...]:
        return ()


class JobEvent(Event, frozen=True):
    job: str

    def subjects(self) -> tuple[str, ...]:
        return ("job:" + self.job,)


class NodeEvent(Event, frozen=True):
    node: str

    def subjects(self) -> tuple[str, ...]:
        return ("node:" + self.node,)


class AllocationEvent(JobEvent, frozen=True):
    node: str
    allocation: str

    def subjects(self) -> tuple[str, ...]:
        return ("job:" + self.job, "node:" + self.node, "allocation:" + self.allocation)


class EvaluationEvent(JobEvent, frozen=True):
    evaluation: str


class Origin(StrEnum):
    SUBMIT = "submit"
    SCALE = "scale"
    REVERT = "revert"
    AUTO_REVERT = "auto_revert"
    PERIODIC = "periodic"
    DISPATCH = "dispatch"
    RETRY = "retry"
    REVIVAL = "revival"  # a job that it waits for was retried


class JobSubmitted(JobEvent, frozen=True, kw_only=True):
    """A new version. `forgets` lists old ones that leave the state.

    With `keeps_finished`, what has finished does not run again. `starts_at` and `expires_at` are
    those times of the spec that are still to be kept.
    """

    spec: Job
    version: int
    life: int
    origin: Origin = Origin.SUBMIT
    parent: str | None = None
    next_launch: datetime | None = None
    forgets: tuple[int, ...] = ()
    keeps_finished: bool = False
    dependencies: tuple[Dependency, ...] = ()
    starts_at: datetime | None = None
    expires_at: datetime | None = None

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
    failures: tuple[tuple[str, Failure], ...] = ()


class JobGivenUp(JobEvent, frozen=True, kw_only=True):
    """Nothing more of it runs, until it is retried or gets a new version."""

    why: GivenUp

    def subjects(self) -> tuple[str, ...]:
        return tuple(f"job:{id}" for id in (self.job, self.why.dependency) if id is not None)


class JobRetried(JobEvent, frozen=True):
    """What did not succeed is to run again. The rest of this commit sees to that."""


class ResultsRestored(JobEvent, frozen=True, kw_only=True):
    """A retired job came back, and these runs of it had succeeded. They are oldest first."""

    runs: tuple[FinishedRun, ...]


class DependencyMet(JobEvent, frozen=True, kw_only=True):
    """The job `dependency` ended as this one wanted, at the position `met_at`."""

    dependency: str
    met_at: int


class StartTimeReached(JobEvent, frozen=True):
    """Its `start_at` has come."""


class JobRedacted(JobEvent, frozen=True):
    """Its attachments were erased."""


class AttachmentsExpired(JobEvent, frozen=True, kw_only=True):
    """What the job left when it was retired, at the position `retired`, was erased."""

    retired: int


class JobRetired(JobEvent, frozen=True):
    """It left the state, with all its allocations."""


class LaunchDecided(JobEvent, frozen=True, kw_only=True):
    """A periodic job's time came. There is no `child` if the launch was skipped.

    `erased` says that it was skipped because the job's content is gone, and `requested` that a
    user asked for the launch, outside the schedule. `refused_by` names the setting by which its
    queue turned the child away.
    """

    scheduled_for: datetime
    child: str | None = None
    next_launch: datetime | None = None
    erased: bool = False
    requested: bool = False
    refused_by: str | None = None


class RoomHeld(JobEvent, frozen=True):
    """Later work of no higher priority is held back for this job.

    With no `hold`, that is on every node that it could use.
    """

    hold: Hold | None = None


class RoomReleased(JobEvent, frozen=True):
    """Nothing is held back for this job any more. `nodes` are those that its hold had named."""

    nodes: tuple[str, ...] = ()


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


class NodeRegistered(NodeEvent, frozen=True, kw_only=True):
    """It is ready. A known node keeps its eligibility, its drain and its allocations."""

    spec: Node


class NodeCause(StrEnum):
    REQUESTED = "requested"
    HEARTBEAT = "heartbeat"
    HEARTBEAT_MISSED = "heartbeat_missed"
    DISCONNECT_EXPIRED = "disconnect_expired"
    # Only in a recording of Nomad.
    INITIALIZING = "initializing"
    UNSTATED = "unstated"


class NodeStatusChanged(NodeEvent, frozen=True, kw_only=True):
    status: NodeStatus
    cause: NodeCause


class NodeEligibilityChanged(NodeEvent, frozen=True, kw_only=True):
    eligible: bool


class NodeDrainStarted(NodeEvent, frozen=True, kw_only=True):
    """It also becomes ineligible, and stays so after the drain."""

    drain: Drain


class NodeDrainEnded(NodeEvent, frozen=True, kw_only=True):
    cancelled: bool = False


class NodeRemoved(NodeEvent, frozen=True):
    """It left the cluster."""


class PortCollisionDetected(NodeEvent, frozen=True, kw_only=True):
    """Ports on the node are taken twice, so it gets no new work until that clears.

    `colliding` is all that collides now. Each change to that is another of these events.
    """

    spec: Node
    allocations: tuple[str, ...]
    port_index: tuple[PortHold, ...]
    colliding: tuple[PortHold, ...]


class PortCollisionCleared(NodeEvent, frozen=True):
    """The node is sound again."""


class AllocationPlaced(AllocationEvent, frozen=True, kw_only=True):
    """The allocation takes over the slot of the one it `replaces`. Its cause is its plan.

    A long `tracker` is not written out again: that one's last `inherited_attempts` come first.
    """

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
    inherited_attempts: int = 0
    backfills: tuple[str, ...] = ()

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
    errors: tuple[str, ...] = ()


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


class AllocationRetried(AllocationEvent, frozen=True):
    """It had failed for good, and is owed a replacement with fresh budgets."""


class ShareTaken(Value, frozen=True):
    """The shares of the victim's queue and of the one that claims its room, and what is due."""

    queue: str
    share: float
    due: float
    by_queue: str
    by_share: float
    by_due: float


class AllocationPreempted(AllocationEvent, frozen=True, kw_only=True):
    """It is told to stop, to make room for an allocation of the job `by_job`.

    That is for a fair share if it has `shares`, as backfill if `was_backfill`, else by priority.
    """

    by_job: str
    shares: ShareTaken | None = None
    was_backfill: bool = False

    def subjects(self) -> tuple[str, ...]:
        own = ("job:" + self.job, "node:" + self.node, "allocation:" + self.allocation)
        return (*own, "job:" + self.by_job)


class Verdict(StrEnum):
    RETRY = "retry"
    FORCED = "forced"
    DISABLED = "disabled"
    EXHAUSTED = "exhausted"
    FAIL = "fail"  # a retry rule says so
    OUTGROWN = "outgrown"  # the next run would need more memory than it could ever get

    @property
    def retries(self) -> bool:
        return self in (Verdict.RETRY, Verdict.FORCED)


class RescheduleDecided(AllocationEvent, frozen=True, kw_only=True):
    """The reschedule policy's answer. `used` counts the earlier attempts within its interval.

    With `in_total`, `used` and `limit` are over the whole line. If a retry rule `matched` that has
    a limit, they are the rule's. An attempt that `is_free` leaves the policy unspent.
    `memory_factor`, if given, is how far the line's memory has grown with this.
    """

    verdict: Verdict
    used: int
    limit: Limit
    delay: timedelta | None = None
    due_at: datetime | None = None
    in_total: bool = False
    matched: MatchedRule | None = None
    is_free: bool = False
    memory_factor: float | None = None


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


class EvaluationCreated(EvaluationEvent, frozen=True, kw_only=True):
    """With `wait_until` it is a follow-up, and otherwise the job's current evaluation."""

    trigger: Trigger
    wait_until: datetime | None = None


class EvaluationMerged(EvaluationEvent, frozen=True, kw_only=True):
    """Another trigger joined a pending evaluation. A plan that has not seen it is not the last."""

    trigger: Trigger


class EvaluationWoken(EvaluationEvent, frozen=True, kw_only=True):
    """A blocked evaluation or a follow-up is ready. `node` is where room appeared."""

    trigger: Trigger
    node: str | None = None


class EvaluationBlocked(EvaluationEvent, frozen=True, kw_only=True):
    """It waits for room that appears after `seen_position`, or for `wait_until`.

    With `behind` it was not planned: that job is equal, and nothing has changed since its plan.
    One that is `overdue` was planned after its patience had ended, and may be in line for a hold.
    """

    unplaced: tuple[Shortfall, ...]
    seen_position: int
    wait_until: datetime | None = None
    behind: str | None = None
    overdue: bool = False
    awaits_hold: bool = False


class EvaluationCompleted(EvaluationEvent, frozen=True):
    """Nothing is left to do for now."""


class EvaluationCanceled(EvaluationEvent, frozen=True):
    """Its job was stopped, or it is a follow-up with no work of its own left."""


class EvaluationFailed(EvaluationEvent, frozen=True):
    """It ran out of attempts. A follow-up tries again later."""


class SchedulerFailed(EvaluationEvent, frozen=True, kw_only=True):
    """The scheduler raised, hung, or returned something that is no plan."""

    scheduler: str
    error: str
    attempts: int


class PlanProposed(EvaluationEvent, frozen=True, kw_only=True):
    """A plan, with each input of it that is not in the state at `plan.position`."""

    plan: Plan
    scheduler: str
    scheduler_version: str
    decided_at: datetime
    limit: int | None = None


class PlanApplied(EvaluationEvent, frozen=True, kw_only=True):
    """The valid part of a plan was committed."""

    placed: int = 0
    stopped: int = 0
    updated: int = 0


class PlanRejected(EvaluationEvent, frozen=True, kw_only=True):
    """A plan, or a part of it, was refused. The next one leaves the nodes in `avoid` for last."""

    refusals: tuple[Refusal, ...]
    attempts: int
    avoid: tuple[str, ...] = ()

    def subjects(self) -> tuple[str, ...]:
        nodes = {each.node for each in self.refusals if each.node in self.avoid}
        return ("job:" + self.job, *sorted(f"node:{node}" for node in nodes))


class ConfigChanged(Event, frozen=True, kw_only=True):
    config: Config


class LeaderElected(Event, frozen=True, kw_only=True):
    """Plans, timers and heartbeat lapses from an older epoch are refused from here on.

    `rules` is the version of the planning rules in force from here on.
    """

    epoch: int
    rules: int = 1


class Annotated(Event, frozen=True, kw_only=True):
    """A user's key and value on the allocation if one is named, else on the job or the node.

    A value of None removes the key.
    """

    key: str
    value: str | None
    job: str | None = None
    node: str | None = None
    allocation: str | None = None

    def subjects(self) -> tuple[str, ...]:
        named = (("job", self.job), ("node", self.node), ("allocation", self.allocation))
        return tuple(f"{kind}:{name}" for kind, name in named if name is not None)


class KeyRemembered(Event, frozen=True, kw_only=True):
    """The command that this event ends was made under an idempotency key."""

    remembered: RememberedKey


class Retired(Event, frozen=True, kw_only=True):
    """These left the state. Nothing that still counts is among them."""

    allocations: tuple[str, ...] = ()
    evaluations: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()


__all__ = [
    "AllocationCompleted",
    "AllocationDisconnected",
    "AllocationEnded",
    "AllocationEvent",
    "AllocationFailed",
    "AllocationHealthReported",
    "AllocationLost",
    "AllocationPlaced",
    "AllocationPreempted",
    "AllocationReconnected",
    "AllocationReleased",
    "AllocationRetried",
    "AllocationStarted",
    "AllocationStopped",
    "AllocationUpdated",
    "Annotated",
    "AttachmentsExpired",
    "ConfigChanged",
    "DependencyMet",
    "DeploymentDeadlineSet",
    "DeploymentEnded",
    "DeploymentEvent",
    "DeploymentPromoted",
    "DeploymentStarted",
    "EvaluationBlocked",
    "EvaluationCanceled",
    "EvaluationCompleted",
    "EvaluationCreated",
    "EvaluationEvent",
    "EvaluationFailed",
    "EvaluationMerged",
    "EvaluationWoken",
    "Event",
    "JobEvent",
    "JobFinished",
    "JobGivenUp",
    "JobRedacted",
    "JobRetired",
    "JobRetried",
    "JobStopped",
    "JobSubmitted",
    "KeyRemembered",
    "LaunchDecided",
    "LeaderElected",
    "NodeCause",
    "NodeDrainEnded",
    "NodeDrainStarted",
    "NodeEligibilityChanged",
    "NodeEvent",
    "NodeRegistered",
    "NodeRemoved",
    "NodeStatusChanged",
    "Origin",
    "PlanApplied",
    "PlanProposed",
    "PlanRejected",
    "PolicySource",
    "PortCollisionCleared",
    "PortCollisionDetected",
    "PreemptionRetryDecided",
    "RescheduleAnnotated",
    "RescheduleDecided",
    "ResultsRestored",
    "Retired",
    "RoomHeld",
    "RoomReleased",
    "SchedulerFailed",
    "StartTimeReached",
    "Verdict",
]
