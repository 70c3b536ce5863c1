"""How a job wants failures, updates, drains and launches to be handled."""

from collections.abc import Sequence
from datetime import timedelta
from enum import StrEnum
from typing import Literal

from msgspec.structs import force_setattr

from rota.projections.model.durations import Duration, as_timedelta
from rota.projections.model.frozen import Spec, Value

Limit = int | Literal["unlimited"]
SAME_MEMORY = 1.0  # one object, since only a default that is the very same is left out of events


class DelayFunction(StrEnum):
    """How the delay grows from one reschedule to the next."""

    CONSTANT = "constant"
    """It stays the same."""
    EXPONENTIAL = "exponential"
    """It doubles."""
    FIBONACCI = "fibonacci"
    """It is the sum of the last two."""


class Reschedule(Spec, frozen=True, kw_only=True):
    """When a failed allocation of a service or a batch job is replaced.

    A service's default is `Reschedule()`, and a batch job's is one attempt in 24 h, after 5 s. Your
    own replaces that whole, so give `max_total` for a batch job that is to give up.

    With no attempt left, the failed allocation keeps its place until `retry`. A replacement that
    finds no node costs no attempt while it waits. Nodes on which the work has failed get a lower
    score. Failures within a second of each other are replaced together if they are due less than 5
    s apart, so a replacement can be that much early.
    """

    attempts: Limit = "unlimited"
    """The most replacements in the `interval` that ends at a failure, or `"unlimited"`. With 0
    there are none. A failure is judged once, so time that passes later does not help it.
    """
    interval: timedelta = timedelta(hours=24)
    """The time over which `attempts` are counted."""
    delay: timedelta = timedelta(seconds=30)
    """The wait before the first replacement. It is above 0 unless there is a `max_total`, and with
    limited attempts it is below the interval.
    """
    delay_function: DelayFunction = DelayFunction.EXPONENTIAL
    """How the wait grows."""
    max_delay: timedelta = timedelta(hours=1)
    """A longer wait is cut to this, or starts again from `delay` if the last run lasted longer than
    this.
    """
    max_total: int | None = None
    """The most replacements of one index, however long they take: 3 allows 4 runs."""


SERVICE_RESCHEDULE = Reschedule(interval=timedelta(0))
BATCH_RESCHEDULE = Reschedule(
    attempts=1,
    delay=timedelta(seconds=5),
    delay_function=DelayFunction.CONSTANT,
    max_delay=timedelta(0),
)


class RetryAction(StrEnum):
    """What a retry rule does with the index that failed."""

    RETRY = "retry"
    """It runs again: under the rule's own `limit` if it has one, and else under `reschedule`."""
    IGNORE = "ignore"
    """It runs again, and the failure is not counted. It waits at least 1 s, unless the rule has a
    `delay`.
    """
    FAIL = "fail"
    """It has failed for good."""
    FAIL_JOB = "fail_job"
    """It has failed for good, and the whole job is given up."""


class _Acting(Spec, frozen=True):
    action: RetryAction
    """What to do."""


class RetryRule(_Acting, frozen=True, kw_only=True):
    """What to do about a failure that meets all the conditions stated here.

    A group's rules are asked first, then its queue's, and then those of `Config`. The first that
    matches decides. A rule that can match nothing is refused.
    """

    exit_codes: Sequence[int] = ()
    """The failure has one of these."""
    errors: Sequence[str] = ()
    """One of these names the exception's class, or a base of it."""
    reasons: Sequence[str] = ()
    """The failure has one of these: `task_failed`, `time_limit`, `out_of_memory`, `node_lost`,
    `drained`, or a word that your own agent reports.
    """
    message: str = ""
    """The failure's message contains this."""
    limit: int | None = None
    """How many times the rule runs an index again. These leave `reschedule` unspent."""
    delay: Duration | None = None
    """The wait before the next run, in place of the policy's."""
    memory_factor: float = SAME_MEMORY
    """Scales `memory_mb` and `memory_max_mb` for the next run, and again at each match. Once no
    node or queue limit could hold them, the index fails with `memory_exceeds_nodes`.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        force_setattr(self, "delay", as_timedelta(self.delay))


class RuleSource(StrEnum):
    """Whose retry rule decided."""

    GROUP = "group"
    """The group's."""
    QUEUE = "queue"
    """The queue's."""
    PLATFORM = "platform"
    """One in `Config.retry_rules`."""


class MatchedRule(Value, frozen=True):
    """A retry rule, and its place in the list that it came from."""

    rule: RetryRule
    """The rule."""
    source: RuleSource
    """Whose list it is in."""
    index: int
    """Its place there, from 0."""


class Ending(StrEnum):
    """How a job must end for one that waits for it to start."""

    SUCCEEDED = "succeeded"
    """It must succeed."""
    FAILED = "failed"
    """It must fail."""
    ENDED = "ended"
    """It may end in any way."""


class After(Spec, frozen=True):
    """Start only once another job has ended in a certain way.

    If it ends otherwise, this job ends with the reason `dependency_failed`: as `failed` if it
    wanted success, and else as `stopped`. It stays bound to that job if the id is later used again.
    """

    job: str
    """A job in the store, even a retired one, or in the same `submit_all`."""
    when: Ending = Ending.SUCCEEDED
    """How that job must end."""


class Concurrency(Spec, frozen=True):
    """Start only while fewer than `limit` jobs with the same `key` hold room.

    Jobs take turns in queue order. One holds the key only while it holds room, so not while it
    waits for a dependency, a node or a retry's delay.
    """

    key: str
    """Any name. That of a job which a team's token submits gets its queue in front, as in `ml/db`.
    """
    limit: int = 1
    """Each job is admitted by its own limit."""


class PreemptionRetry(Spec, frozen=True):
    """Whether work runs again after it was preempted, or its node shut down.

    Each field is resolved on its own, from the first of these that has it:

    1. `Job.preemption_retry`.
    2. `armadaproject.io/preemptionRetryEnabled` and `armadaproject.io/preemptionRetryCountMax`, in
    the job's `annotations` or `meta`. The count must be at least 1.
    3. `Config.preemption_retry`.
    4. Enabled, unlimited, with no delay.

    A victim that is retried keeps its job's place in the queue. One that is not ends as `failed`,
    with the reason `preemption_retries_exhausted` or `preemption_retry_disabled`.
    """

    enabled: bool | None = None
    """Whether it runs again at all."""
    max_retries: Limit | None = None
    """N allows N + 1 runs. `"unlimited"` lifts a platform's limit."""
    delay: timedelta | None = None
    """How long the next run waits."""


class HealthCheck(StrEnum):
    """What makes an allocation healthy. All but `running` wait for a report of its health."""

    RUNNING = "running"
    """It has started."""
    TASK_STATES = "task_states"
    """Its main tasks have run for `min_healthy_time`."""
    CHECKS = "checks"
    """Each main task has called `set_healthy(True)`, and no task has said False for
    `min_healthy_time`.
    """
    MANUAL = "manual"
    """Somebody calls `report(id, "running", healthy=True)`. The agent gives no verdict."""


class Update(Spec, frozen=True, kw_only=True):
    """Roll each new version of a service or a system job out in steps, as a deployment.

    A newer version or a stop cancels the deployment. If it fails, its own failures are not
    replaced, and its canaries are stopped.
    """

    max_parallel: int = 1
    """How many replacements may be waiting to turn healthy. An unhealthy one halts the rest."""
    canary: int = 0
    """How many new allocations run beside the old ones until `promote`. For a system job it is a
    percentage of the nodes, and they replace the old ones.
    """
    auto_promote: bool = False
    """Promote once all canaries are healthy, if every group with canaries has this."""
    auto_revert: bool = False
    """On failure, submit the last version whose deployment succeeded."""
    health_check: HealthCheck = HealthCheck.TASK_STATES
    """What makes an allocation healthy."""
    min_healthy_time: timedelta = timedelta(seconds=10)
    """How long it must pass that check."""
    healthy_deadline: timedelta = timedelta(minutes=5)
    """The agent reports it unhealthy if it is not healthy by then."""
    progress_deadline: timedelta = timedelta(minutes=10)
    """The deployment fails if nothing turns healthy for this long. With 0 it fails at the first
    unhealthy allocation, as it also does when that has no reschedule attempt left.
    """


class Migrate(Spec, frozen=True, kw_only=True):
    """How many of a service's allocations a drain may have unavailable at once."""

    max_parallel: int = 1
    """How many of the group may be unavailable."""
    health_check: HealthCheck = HealthCheck.RUNNING
    """What makes a replacement available."""
    min_healthy_time: timedelta = timedelta(seconds=10)
    """How long it must pass that check."""
    healthy_deadline: timedelta = timedelta(minutes=5)
    """The agent reports it unhealthy if it is not healthy by then."""


class Reconcile(StrEnum):
    """Which is kept when a node returns: its allocation, or the replacement.

    An original of an older version is never kept. Batch work that completed while it was cut off
    always is.
    """

    BEST_SCORE = "best_score"
    """The replacement, only if its node scored higher."""
    KEEP_ORIGINAL = "keep_original"
    """The original."""
    KEEP_REPLACEMENT = "keep_replacement"
    """The replacement. Work that relies on its fencing token needs this."""
    LONGEST_RUNNING = "longest_running"
    """The one that has run for longer."""


class Disconnect(Spec, frozen=True, kw_only=True):
    """What becomes of a running allocation when its node falls silent.

    With `lost_after`, it is `unknown` instead of lost. A node that returns gets no more of the
    group until it has reported on what is unknown there.
    """

    lost_after: timedelta | None = None
    """How long it stays `unknown` before it is lost."""
    replace: bool = True
    """Whether it is replaced meanwhile, under the reschedule policy. It is not stopped, so both may
    run.
    """
    reconcile: Reconcile = Reconcile.BEST_SCORE
    """Which of the two is kept when the node returns."""
    stop_on_client_after: timedelta | None = None
    """Instead of `lost_after`: the agent stops it after this much silence, and the replacement
    waits that long plus the longest `kill_timeout`.
    """


class Gang(Spec, frozen=True, kw_only=True):
    """Place all of a job or none of it, optionally on nodes that agree on one label.

    It is for service and batch jobs, with no `update` or `disconnect`. If a member is preempted,
    lost or fails, all are stopped and placed again, but for those that have completed.
    """

    uniform_label: str | None = None
    """All its nodes must have the same value for this label."""


class Periodic(Spec, frozen=True, kw_only=True):
    """Launch a child of this job whenever one of the cron expressions matches.

    It is for batch and sysbatch jobs. A child is called `ID/periodic-UNIXTIME`, and runs on if this
    job is stopped. Of the launches that were missed while no engine ran, only the latest is made
    up.

    An expression has 5 fields, 6 with a year at the end, or 7 with seconds in front as well.
    `@hourly`, `@daily`, `@weekly`, `@monthly` and `@yearly` work, and so do `L`, `LW`, `5L` and
    `5#2`. `15W` does not. A step from a weekday, as in `MON/2`, ends at Saturday.

    When the clocks change, a fixed hour and minute launches once: a skipped time as the gap ends,
    and a repeated time the first time round. An expression whose hour or minute starts with `*`, or
    whose second is not 0, launches whenever the wall clock shows a match.
    """

    crons: Sequence[str]
    """Up to 100 expressions."""
    time_zone: str = "UTC"
    """The zone that they are read in, such as `Europe/Paris`."""
    prohibit_overlap: bool = False
    """Skip a launch, on record, while any child has not ended or has a task that has not exited.
    Children of an earlier job of this id count too.
    """
    enabled: bool = True
    """With False, the schedule launches nothing."""


class PayloadRule(StrEnum):
    """Whether a dispatch brings a payload."""

    OPTIONAL = "optional"
    """It may."""
    REQUIRED = "required"
    """It must."""
    FORBIDDEN = "forbidden"
    """It must not."""


class Parameterized(Spec, frozen=True, kw_only=True):
    """Launch a child of this job at each `dispatch`.

    It is for batch and sysbatch jobs. A child is called `ID/dispatch-UNIXTIME-SERIAL`, and runs on
    if this job is stopped. If the job is periodic too, each dispatch makes a periodic child.
    """

    payload: PayloadRule = PayloadRule.OPTIONAL
    """Whether a dispatch brings a payload."""
    meta_required: Sequence[str] = ()
    """The keys of `meta` that a dispatch must give."""
    meta_optional: Sequence[str] = ()
    """The other keys that it may give."""
