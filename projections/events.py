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
        """What it can be looked up by, such as `job:web`."""
        return ()


class JobEvent(Event, frozen=True):
    """An event about a job."""

    job: str
    """The job's id."""

    def subjects(self) -> tuple[str, ...]:
        return ("job:" + self.job,)


class NodeEvent(Event, frozen=True):
    """An event about a node."""

    node: str
    """The node's name."""

    def subjects(self) -> tuple[str, ...]:
        return ("node:" + self.node,)


class AllocationEvent(JobEvent, frozen=True):
    """An event about an allocation."""

    node: str
    """The name of its node."""
    allocation: str
    """Its id."""

    def subjects(self) -> tuple[str, ...]:
        return ("job:" + self.job, "node:" + self.node, "allocation:" + self.allocation)


class EvaluationEvent(JobEvent, frozen=True):
    """An event about an evaluation, which is a request that the scheduler look at a job."""

    evaluation: str
    """Its id."""


class Origin(StrEnum):
    """Where a job's new version came from."""

    SUBMIT = "submit"
    """It was submitted."""
    SCALE = "scale"
    """A group's count was changed."""
    REVERT = "revert"
    """Somebody went back to an earlier spec."""
    AUTO_REVERT = "auto_revert"
    """A failed deployment went back to the last stable spec."""
    PERIODIC = "periodic"
    """A periodic job launched it."""
    DISPATCH = "dispatch"
    """It was dispatched."""
    RETRY = "retry"
    """It was retried."""
    REVIVAL = "revival"
    """A job that it waits for was retried."""


class JobSubmitted(JobEvent, frozen=True, kw_only=True):
    """A job was registered, or got a new version."""

    spec: Job
    """The job, with digests for its attachments."""
    version: int
    """The version's number."""
    life: int
    """The position of the job's first submission, which tells a reused id from the earlier job."""
    origin: Origin = Origin.SUBMIT
    """Where the version came from."""
    parent: str | None = None
    """The id of the job that launched it."""
    next_launch: datetime | None = None
    """When a periodic job launches next."""
    forgets: tuple[int, ...] = ()
    """The old versions that leave the state."""
    keeps_finished: bool = False
    """If set, what has finished does not run again."""
    dependencies: tuple[Dependency, ...] = ()
    """What it waits for."""
    starts_at: datetime | None = None
    """Its start time, if that is still to come."""
    expires_at: datetime | None = None
    """When it expires, if it has yet to start."""

    def subjects(self) -> tuple[str, ...]:
        return tuple(f"job:{id}" for id in (self.job, self.parent) if id is not None)


class JobStopped(JobEvent, frozen=True, kw_only=True):
    """It was stopped, which is a new version too."""

    version: int
    """That version's number."""


class JobFinished(JobEvent, frozen=True, kw_only=True):
    """Nothing of it runs, or is on its way."""

    outcome: OutcomeStatus
    """How it ended."""
    reason: str
    """Why."""
    message: str = ""
    """That of the failure which ended it, if any."""
    results: tuple[tuple[str, str], ...] = ()
    """Allocations' names, each with the digest of its result."""
    failures: tuple[tuple[str, Failure], ...] = ()
    """The names of those that failed for good, each with why."""


class JobGivenUp(JobEvent, frozen=True, kw_only=True):
    """Nothing more of it runs, until it is retried or gets a new version."""

    why: GivenUp
    """A dependency, its expiry, `max_failures` or a retry rule."""

    def subjects(self) -> tuple[str, ...]:
        return tuple(f"job:{id}" for id in (self.job, self.why.dependency) if id is not None)


class JobRetried(JobEvent, frozen=True):
    """What did not succeed is to run again. The rest of this commit sees to that."""


class ResultsRestored(JobEvent, frozen=True, kw_only=True):
    """A retired job came back, with the work that it had finished."""

    runs: tuple[FinishedRun, ...]
    """Those that had succeeded, oldest first."""


class DependencyMet(JobEvent, frozen=True, kw_only=True):
    """A job that it waits for has ended as it wanted."""

    dependency: str
    """That job's id."""
    met_at: int
    """The position at which that job ended."""


class StartTimeReached(JobEvent, frozen=True):
    """Its `start_at` has come."""


class JobRedacted(JobEvent, frozen=True):
    """Its attachments were erased."""


class AttachmentsExpired(JobEvent, frozen=True, kw_only=True):
    """What a retired job had left was erased, after `keep_attachments_for`."""

    retired: int
    """The position at which the job was retired."""


class JobRetired(JobEvent, frozen=True):
    """It left the state, with all its allocations."""


class LaunchDecided(JobEvent, frozen=True, kw_only=True):
    """A periodic job's time came."""

    scheduled_for: datetime
    """That time."""
    child: str | None = None
    """The id of the child, or None if the launch was skipped."""
    next_launch: datetime | None = None
    """When it launches next."""
    erased: bool = False
    """It was skipped because the job's content is gone."""
    requested: bool = False
    """A user asked for the launch, outside the schedule."""
    refused_by: str | None = None
    """The setting by which its queue turned the child away."""


class RoomHeld(JobEvent, frozen=True):
    """Later work of no higher priority is held back for this job.

    With no `hold`, that is on every node that it could use.
    """

    hold: Hold | None = None
    """The nodes that are held."""


class RoomReleased(JobEvent, frozen=True):
    """Nothing is held back for this job any more."""

    nodes: tuple[str, ...] = ()
    """Those that its hold had named."""


class DeploymentEvent(JobEvent, frozen=True):
    """An event about a deployment, which is the rollout of one version of a job."""

    deployment: str
    """Its id."""


class DeploymentStarted(DeploymentEvent, frozen=True, kw_only=True):
    """A version began to roll out."""

    version: int
    """That version."""
    rollouts: tuple[Rollout, ...]
    """What each group must reach."""


class DeploymentDeadlineSet(DeploymentEvent, frozen=True, kw_only=True):
    """The deployment fails unless an allocation of the group turns healthy by then."""

    group: str
    """The group's name."""
    deadline: datetime
    """The time."""


class DeploymentPromoted(DeploymentEvent, frozen=True, kw_only=True):
    """The listed canaries are ordinary allocations now."""

    groups: tuple[str, ...]
    """The groups that were promoted."""
    canaries: tuple[str, ...]
    """The ids of their canaries."""
    automatic: bool = False
    """Whether `auto_promote` did it."""


class DeploymentEnded(DeploymentEvent, frozen=True, kw_only=True):
    """A rollout ended. Success marks its version stable."""

    status: DeploymentStatus
    """How."""
    reason: DeploymentReason
    """Why."""


class NodeRegistered(NodeEvent, frozen=True, kw_only=True):
    """A node joined or changed, and is ready. It keeps its eligibility, drain and allocations."""

    spec: Node
    """What it offers."""


class NodeCause(StrEnum):
    """Why a node's status changed."""

    REQUESTED = "requested"
    HEARTBEAT = "heartbeat"
    HEARTBEAT_MISSED = "heartbeat_missed"
    DISCONNECT_EXPIRED = "disconnect_expired"
    # Only in a recording of Nomad.
    INITIALIZING = "initializing"
    UNSTATED = "unstated"


class NodeStatusChanged(NodeEvent, frozen=True, kw_only=True):
    """A node became ready, down or disconnected."""

    status: NodeStatus
    """Which."""
    cause: NodeCause
    """Why."""


class NodeEligibilityChanged(NodeEvent, frozen=True, kw_only=True):
    """A node was cordoned, or takes work again."""

    eligible: bool
    """Whether it takes work."""


class NodeDrainStarted(NodeEvent, frozen=True, kw_only=True):
    """A node began to be emptied. It also becomes ineligible, and stays so after the drain."""

    drain: Drain
    """The deadline, and what is spared."""


class NodeDrainEnded(NodeEvent, frozen=True, kw_only=True):
    """A node's drain is over."""

    cancelled: bool = False
    """Whether it was called off."""


class NodeRemoved(NodeEvent, frozen=True):
    """It left the cluster."""


class PortCollisionDetected(NodeEvent, frozen=True, kw_only=True):
    """Ports on the node are taken twice, so it gets no new work until that clears.

    `colliding` is all that collides now. Each change to that is another of these events.
    """

    spec: Node
    """The node as it was registered."""
    allocations: tuple[str, ...]
    """The ids of its live allocations."""
    port_index: tuple[PortHold, ...]
    """Every port that is taken on it."""
    colliding: tuple[PortHold, ...]
    """Those that are taken twice."""


class PortCollisionCleared(NodeEvent, frozen=True):
    """The node is sound again."""


class AllocationPlaced(AllocationEvent, frozen=True, kw_only=True):
    """Work was given a node. Its cause is its plan."""

    group: str
    """The group's name."""
    index: int
    """Which copy of the group it is."""
    version: int
    """The version of the job that it runs."""
    claim: Claim
    """What it holds on the node."""
    score: float = 0.0
    """The node's score."""
    replaces: str | None = None
    """The id of the allocation whose place it takes over."""
    waits_for: tuple[str, ...] = ()
    """The allocations that must end before it starts."""
    tracker: Tracker = NO_ATTEMPTS
    """The reschedule attempts that its line has used."""
    preemptions: int = 0
    """How often its line has been preempted."""
    deployment: str | None = None
    """The id of the deployment that it is part of."""
    canary: bool = False
    """Whether it is a canary."""
    inherited_attempts: int = 0
    """Past 16 attempts, `tracker` lists only the new one, and this many of its predecessor's last
    ones come first.
    """
    backfills: tuple[str, ...] = ()
    """The jobs for which the node is held, and to which it yields."""

    def subjects(self) -> tuple[str, ...]:
        own = ("job:" + self.job, "node:" + self.node, "allocation:" + self.allocation)
        return own if self.replaces is None else (*own, "allocation:" + self.replaces)


class AllocationUpdated(AllocationEvent, frozen=True, kw_only=True):
    """It runs a new version in place. In a deployment, its health is open again."""

    version: int
    """The new version."""
    deployment: str | None = None
    """The id of the deployment that it is now part of."""


class AllocationStarted(AllocationEvent, frozen=True):
    """Its node reported it running."""


class AllocationHealthReported(AllocationEvent, frozen=True, kw_only=True):
    """Its node gave a verdict on its health."""

    healthy: bool
    """The verdict."""
    message: str = ""
    """As it was reported."""
    progress_deadline: datetime | None = None
    """If given, it renews the deadline of its group's deployment."""


class AllocationEnded(AllocationEvent, frozen=True, kw_only=True):
    """An allocation's tasks have exited."""

    reason: str
    """A `Reason`, or a word that its node reported."""
    exit_code: int | None = None
    """As it was reported."""
    message: str = ""
    """As it was reported."""
    result_digest: str | None = None
    """Stands for its result."""
    errors: tuple[str, ...] = ()
    """The names of its exception's class and of that one's bases."""


class AllocationCompleted(AllocationEnded, frozen=True, kw_only=True):
    """Its node reported that it exited cleanly."""


class AllocationFailed(AllocationEnded, frozen=True, kw_only=True):
    """Its node reported a failure, or it exited after being stopped with no retry left."""


class AllocationLost(AllocationEvent, frozen=True, kw_only=True):
    """Its node is gone, so it is taken to have ended."""

    slot: Slot
    """Whether a replacement is owed."""
    due_at: datetime | None = None
    """When that is due, if not at once."""


class AllocationDisconnected(AllocationEvent, frozen=True, kw_only=True):
    """Its node fell silent. It is lost at `lost_at` unless the node returns."""

    lost_at: datetime
    """When it is lost."""


class AllocationReconnected(AllocationEvent, frozen=True, kw_only=True):
    """Its node returned with it still running. If it is `kept`, it has its slot back."""

    kept: bool
    """Whether it is kept, and not its replacement."""


class AllocationStopped(AllocationEvent, frozen=True, kw_only=True):
    """It is told to stop."""

    reason: Reason
    """Why."""
    slot: Slot
    """Whether a replacement is owed."""
    desired: DesiredStatus = DesiredStatus.STOP
    """What is now wanted of it."""


class AllocationReleased(AllocationEvent, frozen=True, kw_only=True):
    """It had already ended or been stopped, and now no longer counts for its group."""

    reason: Reason
    """Why."""


class AllocationRetried(AllocationEvent, frozen=True):
    """It had failed for good, and is owed a replacement with fresh budgets."""


class ShareTaken(Value, frozen=True):
    """The shares of the victim's queue and of the one that claims its room, and what is due."""

    queue: str
    """The victim's queue."""
    share: float
    """Its share of the cluster, from 0 to 1."""
    due: float
    """The share that it is due."""
    by_queue: str
    """The queue that claims the room."""
    by_share: float
    """Its share."""
    by_due: float
    """The share that it is due."""


class AllocationPreempted(AllocationEvent, frozen=True, kw_only=True):
    """It is told to stop, to make room for an allocation of the job `by_job`.

    That is for a fair share if it has `shares`, as backfill if `was_backfill`, else by priority.
    """

    by_job: str
    """The id of the job that gets its room."""
    shares: ShareTaken | None = None
    """The two queues' shares, if it is for a fair share."""
    was_backfill: bool = False
    """Whether it had used a node that was held for that job."""

    def subjects(self) -> tuple[str, ...]:
        own = ("job:" + self.job, "node:" + self.node, "allocation:" + self.allocation)
        return (*own, "job:" + self.by_job)


class Verdict(StrEnum):
    """A policy's answer to whether work runs again."""

    RETRY = "retry"
    """It does."""
    FORCED = "forced"
    """It does, because a user forced that."""
    DISABLED = "disabled"
    """It does not, as the policy allows no retry."""
    EXHAUSTED = "exhausted"
    """It does not, as its retries are spent."""
    FAIL = "fail"
    """It does not, as a retry rule says so."""
    OUTGROWN = "outgrown"
    """It does not, as the next run would need more memory than it could ever get."""

    @property
    def retries(self) -> bool:
        """Whether it runs again."""
        return self in (Verdict.RETRY, Verdict.FORCED)


class RescheduleDecided(AllocationEvent, frozen=True, kw_only=True):
    """The reschedule policy or a retry rule has answered a failure."""

    verdict: Verdict
    """The answer."""
    used: int
    """The earlier attempts within the policy's interval, or under the rule's own limit."""
    limit: Limit
    """The most that there may be."""
    delay: timedelta | None = None
    """How long the replacement waits."""
    due_at: datetime | None = None
    """When it is due."""
    in_total: bool = False
    """If set, `used` and `limit` are over the whole line."""
    matched: MatchedRule | None = None
    """The retry rule that decided, if one did."""
    is_free: bool = False
    """If set, the attempt leaves the policy unspent."""
    memory_factor: float | None = None
    """How far the line's memory has grown with this, if it has."""


class RescheduleAnnotated(AllocationEvent, frozen=True, kw_only=True):
    """Its replacement was due and could not be placed. That costs no attempt."""

    annotation: TrackerAnnotation
    """What its tracker is marked with."""
    version: int | None = None
    """The newer version that its replacement is to run, if there is one."""


class PolicySource(StrEnum):
    """Where a value of a preemption retry policy came from."""

    FIELD = "field"
    """`Job.preemption_retry`."""
    ANNOTATION = "annotation"
    """One of Armada's annotations on the job."""
    PLATFORM = "platform"
    """`Config.preemption_retry`."""
    DEFAULT = "default"
    """Nobody set it."""


class PreemptionRetryDecided(AllocationEvent, frozen=True, kw_only=True):
    """The preemption retry policy has answered."""

    verdict: Verdict
    """The answer."""
    count: int
    """How often the line has been preempted, this time included."""
    limit: Limit
    """The most retries that it may have."""
    limit_source: PolicySource
    """Where that limit came from."""
    enabled_source: PolicySource
    """Where it came from that retries are on or off."""
    due_at: datetime | None = None
    """When the replacement is due, if not at once."""
    reason: Reason | None = None
    """Why it is denied, if it is."""


class EvaluationCreated(EvaluationEvent, frozen=True, kw_only=True):
    """The scheduler is asked to look at a job."""

    trigger: Trigger
    """Why."""
    wait_until: datetime | None = None
    """With this it is a follow-up, which waits until then."""


class EvaluationMerged(EvaluationEvent, frozen=True, kw_only=True):
    """Another trigger joined a pending evaluation. A plan that has not seen it is not the last."""

    trigger: Trigger
    """The new trigger."""


class EvaluationWoken(EvaluationEvent, frozen=True, kw_only=True):
    """A blocked evaluation or a follow-up is ready."""

    trigger: Trigger
    """Why."""
    node: str | None = None
    """Where room appeared."""


class EvaluationBlocked(EvaluationEvent, frozen=True, kw_only=True):
    """Some of the job's work found no node, and waits for room."""

    unplaced: tuple[Shortfall, ...]
    """That work, and how many nodes each check turned away."""
    seen_position: int
    """Room that appears after this position wakes it."""
    wait_until: datetime | None = None
    """So does this time."""
    behind: str | None = None
    """If set, it was not planned: that job is equal, and nothing has changed since its plan."""
    overdue: bool = False
    """It was planned after its patience had ended."""
    awaits_hold: bool = False
    """It has no hold only because too many of its queue's jobs do."""


class EvaluationCompleted(EvaluationEvent, frozen=True):
    """Nothing is left to do for now."""


class EvaluationCanceled(EvaluationEvent, frozen=True):
    """Its job was stopped, or it is a follow-up with no work of its own left."""


class EvaluationFailed(EvaluationEvent, frozen=True):
    """It ran out of attempts. A follow-up tries again later."""


class SchedulerFailed(EvaluationEvent, frozen=True, kw_only=True):
    """The scheduler raised, hung, or returned something that is no plan."""

    scheduler: str
    """Its name."""
    error: str
    """What went wrong."""
    attempts: int
    """How many of the evaluation's attempts have failed."""


class PlanProposed(EvaluationEvent, frozen=True, kw_only=True):
    """A plan, with each input of it that is not in the state at `plan.position`."""

    plan: Plan
    """The whole plan, with its scores."""
    scheduler: str
    """The name of the scheduler that made it."""
    scheduler_version: str
    """Its version."""
    decided_at: datetime
    """The time that it was told."""
    limit: int | None = None
    """The most placements that it was allowed."""


class PlanApplied(EvaluationEvent, frozen=True, kw_only=True):
    """The valid part of a plan was committed."""

    placed: int = 0
    """How many allocations it placed."""
    stopped: int = 0
    """How many it stopped."""
    updated: int = 0
    """How many it updated in place."""


class PlanRejected(EvaluationEvent, frozen=True, kw_only=True):
    """A plan, or a part of it, was refused."""

    refusals: tuple[Refusal, ...]
    """What was refused, and why."""
    attempts: int
    """How many of the evaluation's attempts have failed."""
    avoid: tuple[str, ...] = ()
    """The nodes that the next plan leaves for last."""

    def subjects(self) -> tuple[str, ...]:
        nodes = {each.node for each in self.refusals if each.node in self.avoid}
        return ("job:" + self.job, *sorted(f"node:{node}" for node in nodes))


class ConfigChanged(Event, frozen=True, kw_only=True):
    """The store has new settings."""

    config: Config
    """All of them."""


class LeaderElected(Event, frozen=True, kw_only=True):
    """A process took the lead, with its first decision."""

    epoch: int
    """Plans, timers and heartbeat lapses from an older epoch are refused from here on."""
    rules: int = 1
    """The version of the planning rules in force from here on."""


class Annotated(Event, frozen=True, kw_only=True):
    """A user noted a value on the allocation if one is named, and else on the job or the node."""

    key: str
    """What it is noted under."""
    value: str | None
    """The value, or None to remove it."""
    job: str | None = None
    """The job's id."""
    node: str | None = None
    """The node's name."""
    allocation: str | None = None
    """The allocation's id."""

    def subjects(self) -> tuple[str, ...]:
        named = (("job", self.job), ("node", self.node), ("allocation", self.allocation))
        return tuple(f"{kind}:{name}" for kind, name in named if name is not None)


class KeyRemembered(Event, frozen=True, kw_only=True):
    """The command that this event ends was made under an idempotency key."""

    remembered: RememberedKey
    """The key, the command's fingerprint and receipt, and when they are forgotten."""


class Retired(Event, frozen=True, kw_only=True):
    """These left the state. Nothing that still counts is among them."""

    allocations: tuple[str, ...] = ()
    """Their ids."""
    evaluations: tuple[str, ...] = ()
    """Their ids."""
    keys: tuple[str, ...] = ()
    """Idempotency keys."""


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
    "ShareTaken",
    "StartTimeReached",
    "Verdict",
]
