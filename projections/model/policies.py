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
    CONSTANT = "constant"
    EXPONENTIAL = "exponential"
    FIBONACCI = "fibonacci"


class Reschedule(Spec, frozen=True, kw_only=True):
    """Replace a failed allocation up to `attempts` times in any `interval`. 0 means never.

    `max_total` bounds the replacements of one index however long they take: 3 allows 4 runs.
    """

    attempts: Limit = "unlimited"
    interval: timedelta = timedelta(hours=24)
    delay: timedelta = timedelta(seconds=30)
    delay_function: DelayFunction = DelayFunction.EXPONENTIAL
    max_delay: timedelta = timedelta(hours=1)
    max_total: int | None = None


SERVICE_RESCHEDULE = Reschedule(interval=timedelta(0))
BATCH_RESCHEDULE = Reschedule(
    attempts=1,
    delay=timedelta(seconds=5),
    delay_function=DelayFunction.CONSTANT,
    max_delay=timedelta(0),
)


class RetryAction(StrEnum):
    RETRY = "retry"
    IGNORE = "ignore"  # run it again, and do not count the failure
    FAIL = "fail"  # this index has failed for good
    FAIL_JOB = "fail_job"  # so has the job, whose other work is given up


class _Acting(Spec, frozen=True):
    action: RetryAction


class RetryRule(_Acting, frozen=True, kw_only=True):
    """What to do about a failure that meets all the conditions stated here.

    It has one of the `exit_codes`, `errors` (names of an exception's class or of its bases) and
    `reasons`, and contains `message`. With a `limit` the rule allows that many runs again by
    itself, and leaves `reschedule` unspent. `memory_factor` scales the next run's memory.
    """

    exit_codes: Sequence[int] = ()
    errors: Sequence[str] = ()
    reasons: Sequence[str] = ()
    message: str = ""
    limit: int | None = None
    delay: Duration | None = None
    memory_factor: float = SAME_MEMORY

    def __post_init__(self) -> None:
        super().__post_init__()
        force_setattr(self, "delay", as_timedelta(self.delay))


class RuleSource(StrEnum):
    GROUP = "group"
    QUEUE = "queue"
    PLATFORM = "platform"


class MatchedRule(Value, frozen=True):
    """A retry rule, and its place in the list that it came from."""

    rule: RetryRule
    source: RuleSource
    index: int


class Ending(StrEnum):
    """How a job must end for one that waits for it to start."""

    SUCCEEDED = "succeeded"
    FAILED = "failed"
    ENDED = "ended"


class After(Spec, frozen=True):
    """Start only once `job` has ended as `when` says."""

    job: str
    when: Ending = Ending.SUCCEEDED


class Concurrency(Spec, frozen=True):
    """Start only while fewer than `limit` jobs with the same `key` hold room."""

    key: str
    limit: int = 1


class PreemptionRetry(Spec, frozen=True):
    """Whether preempted work runs again. A maximum of N allows N + 1 runs.

    A field left at None is taken from the job's annotations, then from the platform's default,
    and is otherwise: enabled, unlimited, no delay.
    """

    enabled: bool | None = None
    max_retries: Limit | None = None
    delay: timedelta | None = None


class HealthCheck(StrEnum):
    """What makes an allocation healthy. All but `running` wait for a report of its health."""

    RUNNING = "running"
    TASK_STATES = "task_states"
    CHECKS = "checks"
    MANUAL = "manual"


class Update(Spec, frozen=True, kw_only=True):
    """Roll a new version out as a deployment. For a system job, `canary` is a percentage."""

    max_parallel: int = 1
    canary: int = 0
    auto_promote: bool = False
    auto_revert: bool = False
    health_check: HealthCheck = HealthCheck.TASK_STATES
    min_healthy_time: timedelta = timedelta(seconds=10)
    healthy_deadline: timedelta = timedelta(minutes=5)
    progress_deadline: timedelta = timedelta(minutes=10)


class Migrate(Spec, frozen=True, kw_only=True):
    """How many of a service's allocations a drain may have unavailable at once."""

    max_parallel: int = 1
    health_check: HealthCheck = HealthCheck.RUNNING
    min_healthy_time: timedelta = timedelta(seconds=10)
    healthy_deadline: timedelta = timedelta(minutes=5)


class Reconcile(StrEnum):
    BEST_SCORE = "best_score"
    KEEP_ORIGINAL = "keep_original"
    KEEP_REPLACEMENT = "keep_replacement"
    LONGEST_RUNNING = "longest_running"


class Disconnect(Spec, frozen=True, kw_only=True):
    """What becomes of a running allocation when its node falls silent."""

    lost_after: timedelta | None = None
    replace: bool = True
    reconcile: Reconcile = Reconcile.BEST_SCORE
    stop_on_client_after: timedelta | None = None


class Gang(Spec, frozen=True, kw_only=True):
    """Place all of a job or none of it, optionally on nodes that agree on one label."""

    uniform_label: str | None = None


class Periodic(Spec, frozen=True, kw_only=True):
    """Launch a child of this job whenever one of the cron expressions matches."""

    crons: Sequence[str]
    time_zone: str = "UTC"
    prohibit_overlap: bool = False
    enabled: bool = True


class PayloadRule(StrEnum):
    OPTIONAL = "optional"
    REQUIRED = "required"
    FORBIDDEN = "forbidden"


class Parameterized(Spec, frozen=True, kw_only=True):
    """Launch a child of this job at each `dispatch`."""

    payload: PayloadRule = PayloadRule.OPTIONAL
    meta_required: Sequence[str] = ()
    meta_optional: Sequence[str] = ()
