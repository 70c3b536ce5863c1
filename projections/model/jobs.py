"""A job as its author describes it.

`config`, `env`, `setup`, `extras`, `items` and `payload` are only carried. On submission each moves
to an attachment, and `sealed` maps the field's name to its digest. A change to `setup` replaces
allocations, and a change to `extras` updates them in place.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from enum import StrEnum
from math import ceil
from operator import is_
from typing import Any, NamedTuple, Self, cast

from msgspec.structs import force_setattr, replace

from rota.projections.model.durations import Duration, as_timedelta
from rota.projections.model.frozen import EMPTY, Named, Spec
from rota.projections.model.policies import (
    BATCH_RESCHEDULE,
    SERVICE_RESCHEDULE,
    After,
    Concurrency,
    Disconnect,
    Gang,
    Migrate,
    Parameterized,
    Periodic,
    PreemptionRetry,
    Reschedule,
    RetryRule,
    Update,
)
from rota.projections.model.preferences import Affinity, Constraint, Spread, Toleration

WHOLE_DEVICE = 1000


class JobType(StrEnum):
    SERVICE = "service"
    BATCH = "batch"
    SYSTEM = "system"
    SYSBATCH = "sysbatch"


class Traits(NamedTuple):
    """How the job types differ. Code asks for a trait, and not for a type."""

    reschedule: Reschedule | None = None  # the default; with None it is never rescheduled
    per_node: bool = False  # it has a slot on each suitable node, and no count
    finishes: bool = False  # its work can be done, so that a clean exit is a success
    migrates: bool = False  # a drain moves it a few at a time, and its exit leaves a gap to fill
    reruns: bool = False  # a new version runs finished and failed work again, in a new line
    is_daemon: bool = False  # it lasts as long as its nodes: never held back, and drained last
    runs_once: bool = False  # it keeps its node's slot however it is stopped


TRAITS = {
    JobType.SERVICE: Traits(SERVICE_RESCHEDULE, migrates=True),
    JobType.BATCH: Traits(BATCH_RESCHEDULE, finishes=True, reruns=True),
    JobType.SYSTEM: Traits(per_node=True, is_daemon=True),
    JobType.SYSBATCH: Traits(per_node=True, finishes=True, runs_once=True),
}


class Lifecycle(StrEnum):
    """When a task runs. A `sidecar` starts before the main tasks and runs beside them."""

    PRESTART = "prestart"
    SIDECAR = "sidecar"
    MAIN = "main"
    POSTSTART = "poststart"
    POSTSTOP = "poststop"


class _Labelled(Spec, frozen=True):
    label: str


class Port(_Labelled, frozen=True, kw_only=True):
    """A host port: `static` if given, else one from the node's dynamic range."""

    static: int | None = None
    to: int | None = None
    host_network: str = "default"
    ignore_collision: bool = False


class DeviceRequest(Named, frozen=True, kw_only=True):
    """Devices by `type`, `vendor/type` or `vendor/type/model`, or thousandths of one."""

    count: int = 1
    share: int = WHOLE_DEVICE
    constraints: Sequence[Constraint] = ()
    affinities: Sequence[Affinity] = ()


class Task(Named, frozen=True, kw_only=True):
    """One thing for a driver to run. `cores` adds that many of the node's cores to `cpu`."""

    driver: str = ""
    config: Mapping[str, Any] = EMPTY
    env: Mapping[str, str] = EMPTY
    cpu: int = 100
    cores: int = 0
    memory_mb: int = 300
    memory_max_mb: int | None = None
    devices: Sequence[DeviceRequest] = ()
    constraints: Sequence[Constraint] = ()
    affinities: Sequence[Affinity] = ()
    lifecycle: Lifecycle = Lifecycle.MAIN
    kill_timeout: timedelta = timedelta(seconds=5)
    meta: Mapping[str, str] = EMPTY
    setup: Mapping[str, Any] = EMPTY
    extras: Mapping[str, Any] = EMPTY
    sealed: Mapping[str, str] = EMPTY


class Group(Named, frozen=True, kw_only=True):
    """Tasks that share a node, `count` times over.

    Without `reschedule`, the job type's default applies. Without `update`, a new version replaces
    every allocation at once. With `sticky`, a replacement tries its predecessor's node first.

    `items` gives each index of a batch group an input, and sets the count. At most `max_running`
    indexes run at a time. Once more than `max_failures` have failed for good, the job is given
    up. A run fails at its `time_limit`. The first of `retry_rules` that matches a failure decides
    it, and with none `reschedule` does.
    """

    tasks: Sequence[Task]
    count: int = 1
    ports: Sequence[Port] = ()
    disk_mb: int = 300
    sticky: bool = False
    constraints: Sequence[Constraint] = ()
    affinities: Sequence[Affinity] = ()
    spreads: Sequence[Spread] = ()
    any_of: Sequence[Sequence[Constraint]] = ()
    tolerations: Sequence[Toleration] = ()
    reschedule: Reschedule | None = None
    update: Update | None = None
    migrate: Migrate = Migrate()
    disconnect: Disconnect | None = None
    meta: Mapping[str, str] = EMPTY
    setup: Mapping[str, Any] = EMPTY
    extras: Mapping[str, Any] = EMPTY
    sealed: Mapping[str, str] = EMPTY
    items: Sequence[Any] | None = None
    max_running: int | None = None
    max_failures: int | None = None
    time_limit: Duration | None = None
    retry_rules: Sequence[RetryRule] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.time_limit is not None:
            force_setattr(self, "time_limit", as_timedelta(self.time_limit))


class _Identified(Spec, frozen=True):
    id: str


class Job(_Identified, frozen=True, kw_only=True):
    """Groups that are submitted, versioned and stopped together.

    A `priority_class` overrides `priority` and `preemptible` with the platform's values for it.
    `queue_priority` orders a queue's own jobs of equal priority, lowest first.

    It waits for the jobs in `after`, where a bare id asks for success, for `start_at`, and for its
    turn at the `concurrency` key. If it has not started by `expires_at`, it fails.
    """

    groups: Sequence[Group]
    type: JobType = JobType.SERVICE
    priority: int = 50
    datacenters: Sequence[str] = ("*",)
    pool: str = "default"
    constraints: Sequence[Constraint] = ()
    affinities: Sequence[Affinity] = ()
    spreads: Sequence[Spread] = ()
    all_at_once: bool = False
    queue: str = "default"
    queue_priority: int = 0
    priority_class: str | None = None
    preemptible: bool = True
    preemption_retry: PreemptionRetry | None = None
    gang: Gang | None = None
    periodic: Periodic | None = None
    parameterized: Parameterized | None = None
    annotations: Mapping[str, str] = EMPTY
    meta: Mapping[str, str] = EMPTY
    payload: Any = None
    extras: Mapping[str, Any] = EMPTY
    sealed: Mapping[str, str] = EMPTY
    after: Sequence[After | str] = ()
    start_at: datetime | None = None
    expires_at: datetime | None = None
    concurrency: Concurrency | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.after and isinstance(self.after, tuple):
            spelt = [After(each) if isinstance(each, str) else each for each in self.after]
            force_setattr(self, "after", tuple(spelt))

    @classmethod
    def single(
        cls,
        id: str,
        *,
        driver: str = "",
        config: Mapping[str, Any] = EMPTY,
        env: Mapping[str, str] = EMPTY,
        cpu: int = 100,
        memory_mb: int = 300,
        devices: Sequence[DeviceRequest] = (),
        count: int = 1,
        ports: Sequence[Port] = (),
        reschedule: Reschedule | None = None,
        update: Update | None = None,
        items: Sequence[Any] | None = None,
        max_running: int | None = None,
        max_failures: int | None = None,
        time_limit: Duration | None = None,
        retry_rules: Sequence[RetryRule] = (),
        **options: Any,
    ) -> Self:
        """A job of one task in one group, both named `main`. `options` are fields of the job."""
        task = Task(
            "main",
            driver=driver,
            config=config,
            env=env,
            cpu=cpu,
            memory_mb=memory_mb,
            devices=devices,
        )
        group = Group(
            "main",
            tasks=[task],
            count=count,
            ports=ports,
            reschedule=reschedule,
            update=update,
            items=items,
            max_running=max_running,
            max_failures=max_failures,
            time_limit=time_limit,
            retry_rules=retry_rules,
        )
        return cls(id, groups=[group], **options)

    def group(self, name: str) -> Group | None:
        for group in self.groups:
            if group.name == name:
                return group
        return None


def traits(job: Job) -> Traits:
    return TRAITS[job.type]


def runs_on_every_node(job: Job) -> bool:
    return TRAITS[job.type].per_node


def runs_to_completion(job: Job) -> bool:
    return TRAITS[job.type].finishes


def is_template(job: Job) -> bool:
    """Whether the job only launches children, and never runs itself."""
    return job.periodic is not None or job.parameterized is not None


def is_array(job: Job) -> bool:
    """Whether it has several indexes that finish each by itself."""
    several = len(job.groups) > 1 or any(group.count > 1 for group in job.groups)
    return several and TRAITS[job.type].reruns and job.gang is None


def has_items(group: Group) -> bool:
    return group.items is not None or "items" in group.sealed


def awaited(job: Job) -> Sequence[After]:
    """Its `after`, with the type that it has once the job is built."""
    return cast(Sequence[After], job.after)


def with_memory_scaled(group: Group, factor: float) -> Group:
    """The group as a line runs it whose memory has grown."""
    if factor == 1:
        return group
    tasks = [
        replace(
            task,
            memory_mb=_scaled(task.memory_mb, factor),
            memory_max_mb=task.memory_max_mb and _scaled(task.memory_max_mb, factor),
        )
        for task in group.tasks
    ]
    return replace(group, tasks=tasks)


def _scaled(megabytes: int, factor: float) -> int:
    return ceil(round(megabytes * factor, 6))  # 100 * 1.1 is a hair over 110


def reschedule_policy(job: Job, group: Group) -> Reschedule | None:
    default = TRAITS[job.type].reschedule
    return default and (group.reschedule or default)


def carriers(job: Job) -> Iterator[Job | Group | Task]:
    """Each part of the job that can have sealed content."""
    yield job
    for group in job.groups:
        yield group
        yield from group.tasks


def map_carriers(job: Job, change: Callable[[Any], Any]) -> Job:
    """The job with each of its `carriers` changed. Most stay as they are, and are not copied."""

    def holding(carrier: Any, field: str, parts: list[Any]) -> Any:
        same = all(map(is_, parts, getattr(carrier, field)))
        return change(carrier if same else replace(carrier, **{field: tuple(parts)}))

    groups = [holding(each, "tasks", list(map(change, each.tasks))) for each in job.groups]
    return cast(Job, holding(job, "groups", groups))


def digests_of(job: Job) -> set[str]:
    return {digest for each in carriers(job) for digest in each.sealed.values()}
