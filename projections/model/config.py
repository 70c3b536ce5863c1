"""The platform's settings. They are in the log, because decisions depend on them."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from enum import StrEnum

from msgspec.structs import force_setattr

from rota.projections.model.durations import Duration, as_timedelta
from rota.projections.model.frozen import EMPTY, FrozenDict, Spec
from rota.projections.model.policies import PreemptionRetry, RetryRule


class Algorithm(StrEnum):
    """How well work fits a node."""

    BINPACK = "binpack"
    """Fill nodes up, by cpu and memory."""
    SPREAD = "spread"
    """Prefer the emptiest node."""
    DEVICEPACK = "devicepack"
    """Keep free devices usable. Where none are at stake, it is `binpack`."""


class Preemption(Spec, frozen=True, kw_only=True):
    """Which work may push other work out, when no node has room for it.

    By priority, a victim is preemptible and at least 10 lower.
    """

    service: bool = False
    """Services may, by priority."""
    batch: bool = False
    """Batch jobs may, by priority."""
    system: bool = True
    """System jobs may, by priority."""
    sysbatch: bool = False
    """Sysbatch jobs may, by priority."""
    fair_share: bool = False
    """A service or batch job may take room for a queue that is below its share, whatever `service`
    and `batch` say.
    """


class Queue(Spec, frozen=True, kw_only=True):
    """A queue's weight in fair sharing, and its limits. A job waits at a limit, however urgent."""

    weight: float = 1.0
    """Its share of the cluster, relative to the other queues'."""
    max_cpu: int | None = None
    """The most cpu that its jobs may hold together."""
    max_memory_mb: int | None = None
    """The same, of memory."""
    max_disk_mb: int | None = None
    """The same, of disk."""
    max_devices: int | None = None
    """The same, of devices."""
    retry_rules: Sequence[RetryRule] = ()
    """Asked after a group's own, and before those of `Config`."""
    max_priority: int | None = None
    """It refuses a job of higher priority, whether by `priority` or by `priority_class`."""
    max_waiting: int | None = None
    """It refuses one more job, with a `ConflictError`, once this many have neither ended nor hold
    room. A `submit_all` must fit whole. A periodic or parameterized job does not count, but its
    children do.
    """


class PriorityClass(Spec, frozen=True, kw_only=True):
    """Settings that a job takes by naming them in `priority_class`, when it is submitted."""

    priority: int = 50
    """From 1 to 100."""
    preemptible: bool = True
    """Whether other work may push the job out."""


ARMADA_CLASSES = FrozenDict(
    {
        "armada-default": PriorityClass(preemptible=False),
        "armada-preemptible": PriorityClass(),
    }
)


class Config(Spec, frozen=True, kw_only=True):
    """Settings for a whole store. They are in the log, because decisions depend on them."""

    algorithm: Algorithm = Algorithm.BINPACK
    """How the fit of work on a node is scored."""
    preemption: Preemption = Preemption()
    """Which work may push other work out."""
    preemption_retry: PreemptionRetry = PreemptionRetry()
    """The policy for jobs that have none of their own."""
    queues: Mapping[str, Queue] = EMPTY
    """Weights and limits by name. A queue that is not listed has weight 1 and no limits."""
    priority_classes: Mapping[str, PriorityClass] = EMPTY
    """Adds to or overrides the two that are always there: `armada-default` (50, not preemptible)
    and `armada-preemptible` (50).
    """
    gang_patience: timedelta | None = timedelta(minutes=10)
    """How long a gang waits before nodes are held for it. With None, they never are."""
    system_deployments: bool = True
    """Whether system jobs' updates roll out as deployments, or all at once."""
    paused: bool = False
    """While it is set, commands and timers go on, but no evaluation runs."""
    retire_after: timedelta | None = timedelta(hours=1)
    """When finished batch jobs, stopped jobs, ended evaluations and superseded allocations leave
    the state, up to a sixtieth later. None keeps them. The log keeps everything.
    """
    remember_keys_for: timedelta = timedelta(hours=24)
    """How long a command's `key` is remembered."""
    scheduler_timeout: timedelta = timedelta(seconds=30)
    """How long, in real time, your own scheduler may take over a plan."""
    leader_lease: timedelta = timedelta(seconds=5)
    """How long a frozen leader keeps the lead. It is above 0, and under 0.1 s counts as 0.1 s."""
    retry_rules: Sequence[RetryRule] = ()
    """Asked after a group's and its queue's."""
    keep_attachments_for: Duration | None = None
    """How long after a job's retirement its attachments and output are erased. None keeps them."""
    strict_queues: bool = False
    """Refuse a job whose queue is not in `queues`, even `default`."""
    patience: Duration | None = None
    """How long any other job waits before nodes are held for it. With None, they never are."""

    def __post_init__(self) -> None:
        super().__post_init__()
        force_setattr(self, "keep_attachments_for", as_timedelta(self.keep_attachments_for))
        force_setattr(self, "patience", as_timedelta(self.patience))
