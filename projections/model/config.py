"""The platform's settings. They are in the log, because decisions depend on them."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from enum import StrEnum

from msgspec.structs import force_setattr

from rota.projections.model.durations import Duration, as_timedelta
from rota.projections.model.frozen import EMPTY, FrozenDict, Spec
from rota.projections.model.policies import PreemptionRetry, RetryRule


class Algorithm(StrEnum):
    """`devicepack` keeps free devices usable, and is `binpack` where none are at stake."""

    BINPACK = "binpack"
    SPREAD = "spread"
    DEVICEPACK = "devicepack"


class Preemption(Spec, frozen=True, kw_only=True):
    """Which job types may push lower priorities out.

    With `fair_share`, a service or batch job also takes room for a queue that is below its share.
    """

    service: bool = False
    batch: bool = False
    system: bool = True
    sysbatch: bool = False
    fair_share: bool = False


class Queue(Spec, frozen=True, kw_only=True):
    """A queue's weight in fair sharing, and the most that its jobs may hold together.

    Its `retry_rules` are asked after a group's own, and before the platform's. It refuses a job
    above `max_priority`, and one more once `max_waiting` of its jobs hold no room yet.
    """

    weight: float = 1.0
    max_cpu: int | None = None
    max_memory_mb: int | None = None
    max_disk_mb: int | None = None
    max_devices: int | None = None
    retry_rules: Sequence[RetryRule] = ()
    max_priority: int | None = None
    max_waiting: int | None = None


class PriorityClass(Spec, frozen=True, kw_only=True):
    priority: int = 50
    preemptible: bool = True


ARMADA_CLASSES = FrozenDict(
    {
        "armada-default": PriorityClass(preemptible=False),
        "armada-preemptible": PriorityClass(),
    }
)


class Config(Spec, frozen=True, kw_only=True):
    """Settings for a whole store.

    A queue that is not listed has weight 1 and no limits, or with `strict_queues` takes no job.
    `priority_classes` adds to Armada's two shipped classes, or overrides them. While `paused`,
    commands and timers go on but no evaluation runs. None for `retire_after` or `gang_patience`
    means never.
    After `patience`, nodes are held for any blocked job, as for a gang after `gang_patience`.
    `keep_attachments_for` counts from a job's retirement, and None means for ever.
    """

    algorithm: Algorithm = Algorithm.BINPACK
    preemption: Preemption = Preemption()
    preemption_retry: PreemptionRetry = PreemptionRetry()
    queues: Mapping[str, Queue] = EMPTY
    priority_classes: Mapping[str, PriorityClass] = EMPTY
    gang_patience: timedelta | None = timedelta(minutes=10)
    system_deployments: bool = True
    paused: bool = False
    retire_after: timedelta | None = timedelta(hours=1)
    remember_keys_for: timedelta = timedelta(hours=24)
    scheduler_timeout: timedelta = timedelta(seconds=30)
    leader_lease: timedelta = timedelta(seconds=5)
    retry_rules: Sequence[RetryRule] = ()
    keep_attachments_for: Duration | None = None
    strict_queues: bool = False
    patience: Duration | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        force_setattr(self, "keep_attachments_for", as_timedelta(self.keep_attachments_for))
        force_setattr(self, "patience", as_timedelta(self.patience))
