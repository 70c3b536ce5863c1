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
    """How a job runs."""

    SERVICE = "service"
    """`count` copies of each group run until the job is stopped."""
    BATCH = "batch"
    """`count` copies run, each until it completes. A new version runs finished work again."""
    SYSTEM = "system"
    """One copy runs on each suitable node, following nodes as they come and go."""
    SYSBATCH = "sysbatch"
    """One copy runs to completion on each node that suits it when it is evaluated."""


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
    """When a task runs, among those of its group.

    An allocation is done when its main and poststart tasks have ended, or a task that its Nomad job
    file marks `leader` has. With several main tasks, the result maps their names to the values that
    are not None.
    """

    PRESTART = "prestart"
    """It starts beside the sidecars. If it fails, the main tasks never start."""
    SIDECAR = "sidecar"
    """It starts first and is stopped last. If it fails, all is stopped and fails."""
    MAIN = "main"
    """It starts once every prestart task has succeeded. If it fails, all is stopped and fails."""
    POSTSTART = "poststart"
    """It starts just after the main tasks. If it fails, all is stopped and fails."""
    POSTSTOP = "poststop"
    """It starts after all others have ended, however they did. If it fails, the allocation does.
    After a stop, it gets its `kill_timeout` to finish.
    """


class _Labelled(Spec, frozen=True):
    label: str
    """What tasks know it by. It is unique in the group."""


class Port(_Labelled, frozen=True, kw_only=True):
    """A host port: `static` if given, else one from the node's dynamic range."""

    static: int | None = None
    """The port's number, or None for a dynamic one."""
    to: int | None = None
    """The port inside the task, for a driver that maps ports."""
    host_network: str = "default"
    """The node's network that it is on."""
    ignore_collision: bool = False
    """Take the static port even if something else on the node has it."""


class DeviceRequest(Named, frozen=True, kw_only=True):
    """Whole devices or a share of one, named `type`, `vendor/type` or `vendor/type/model`.

    A share comes from one device, and a whole device is one that nobody has a share of. A share is
    only bookkeeping: Rota does not limit a process's use of the card.

    A group's requests are served in turn: that with the fewest models to choose from first, and
    then the largest. Rota tries no other order, so it can miss a very tight fit.
    """

    count: int = 1
    """How many. They are all of one model."""
    share: int = WHOLE_DEVICE
    """Thousandths of the device. Below 1000, `count` must be 1."""
    constraints: Sequence[Constraint] = ()
    """Which models will do, by targets such as `${device.model}`."""
    affinities: Sequence[Affinity] = ()
    """Which models are liked best."""


class Task(Named, frozen=True, kw_only=True):
    """One thing for a driver to run."""

    driver: str = ""
    """What runs it. The node must accept this driver, and any node accepts the empty name."""
    config: Mapping[str, Any] = EMPTY
    """Free data for the driver. It is an attachment."""
    env: Mapping[str, str] = EMPTY
    """Its environment variables. They are an attachment."""
    cpu: int = 100
    """In the unit that the nodes use. At least 1, unless `cores` is set."""
    cores: int = 0
    """Adds this many of the node's cores to `cpu`."""
    memory_mb: int = 300
    """The memory that it holds. At least 1."""
    memory_max_mb: int | None = None
    """The most that it may use, if that is more. Placement does not count it."""
    devices: Sequence[DeviceRequest] = ()
    """The GPUs or other devices that it needs."""
    constraints: Sequence[Constraint] = ()
    """Tests that a node must pass."""
    affinities: Sequence[Affinity] = ()
    """Which nodes it prefers."""
    lifecycle: Lifecycle = Lifecycle.MAIN
    """When it runs, beside the group's other tasks."""
    kill_timeout: timedelta = timedelta(seconds=5)
    """How long it has to end once it is told to stop."""
    meta: Mapping[str, str] = EMPTY
    """Text for it, which is in the log for good."""
    setup: Mapping[str, Any] = EMPTY
    """Free data, kept as an attachment. A change replaces allocations."""
    extras: Mapping[str, Any] = EMPTY
    """Free data, kept as an attachment. A change updates allocations in place."""
    sealed: Mapping[str, str] = EMPTY
    """In a job from the state, the digests of its attachments."""


class Group(Named, frozen=True, kw_only=True):
    """Tasks that share a node, `count` times over. Each copy has an index, from 0."""

    tasks: Sequence[Task]
    """At least one."""
    count: int = 1
    """How many copies run. In a system or sysbatch job it is 0 or 1."""
    ports: Sequence[Port] = ()
    """The host ports that each copy needs."""
    disk_mb: int = 300
    """The disk that each copy holds."""
    sticky: bool = False
    """A replacement tries its predecessor's node first."""
    constraints: Sequence[Constraint] = ()
    """Tests that a node must pass."""
    affinities: Sequence[Affinity] = ()
    """Which nodes it prefers."""
    spreads: Sequence[Spread] = ()
    """How to spread its copies over the nodes."""
    any_of: Sequence[Sequence[Constraint]] = ()
    """Lists of constraints. A node must pass all of one list."""
    tolerations: Sequence[Toleration] = ()
    """The taints that it accepts on a node."""
    reschedule: Reschedule | None = None
    """What follows a failure. With None, the job type's default applies."""
    update: Update | None = None
    """How a new version rolls out. With None, it replaces every allocation at once."""
    migrate: Migrate = Migrate()
    """How fast a drain moves it."""
    disconnect: Disconnect | None = None
    """What becomes of it when its node falls silent. With None, it is lost."""
    meta: Mapping[str, str] = EMPTY
    """Text for its tasks, which is in the log for good."""
    setup: Mapping[str, Any] = EMPTY
    """Free data, kept as an attachment. A change replaces allocations."""
    extras: Mapping[str, Any] = EMPTY
    """Free data, kept as an attachment. A change updates allocations in place."""
    sealed: Mapping[str, str] = EMPTY
    """In a job from the state, the digests of its attachments."""
    items: Sequence[Any] | None = None
    """JSON data for each index of a batch group, which sets the count. They are attachments, of up
    to 1 MiB each and 64 MiB in a job.
    """
    max_running: int | None = None
    """How many indexes run at a time, lowest first."""
    max_failures: int | None = None
    """Once more indexes than this have failed for good, the whole job is given up. With None, every
    index runs.
    """
    time_limit: Duration | None = None
    """How long a run may take, from the report that it is running. It is then stopped, and has
    failed with the reason `time_limit`, even if it exits with 0.
    """
    retry_rules: Sequence[RetryRule] = ()
    """The first that matches a failure decides it. With none, `reschedule` does."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.time_limit is not None:
            force_setattr(self, "time_limit", as_timedelta(self.time_limit))


class _Identified(Spec, frozen=True):
    id: str
    """Its name in the store: printable text on one line."""


class Job(_Identified, frozen=True, kw_only=True):
    """Groups of tasks that are submitted, versioned and stopped together.

    `Job.single` makes the common kind, which has one task.
    """

    groups: Sequence[Group]
    """At least one."""
    type: JobType = JobType.SERVICE
    """How it runs. It cannot change from one version to the next."""
    priority: int = 50
    """From 1 to 100. Higher is more urgent."""
    datacenters: Sequence[str] = ("*",)
    """Where it may run. In a name, `*` matches anything."""
    pool: str = "default"
    """The pool of nodes that it may use. `all` spans every pool."""
    constraints: Sequence[Constraint] = ()
    """Tests that a node must pass, for every group."""
    affinities: Sequence[Affinity] = ()
    """Which nodes it prefers, for every group. Not in a system or sysbatch job."""
    spreads: Sequence[Spread] = ()
    """How to spread every group over the nodes. Not in a system or sysbatch job."""
    all_at_once: bool = False
    """If a part of a plan is refused, none of it commits."""
    queue: str = "default"
    """The queue whose share and limits it uses."""
    queue_priority: int = 0
    """Orders a queue's own jobs of equal priority, lowest first."""
    priority_class: str | None = None
    """Take `priority` and `preemptible` from the platform's class of this name."""
    preemptible: bool = True
    """Whether other work may push it out."""
    preemption_retry: PreemptionRetry | None = None
    """Whether it runs again after being pushed out."""
    gang: Gang | None = None
    """Place all of it or none."""
    periodic: Periodic | None = None
    """Launch children on a schedule, and run nothing itself."""
    parameterized: Parameterized | None = None
    """Launch a child at each `dispatch`, and run nothing itself."""
    annotations: Mapping[str, str] = EMPTY
    """Text that is in the log for good. Armada's two retry annotations work here."""
    meta: Mapping[str, str] = EMPTY
    """Text for its tasks, which is in the log for good. Armada's retry annotations work here too.
    """
    payload: Any = None
    """JSON data for its tasks, up to 1 MiB. It is an attachment."""
    extras: Mapping[str, Any] = EMPTY
    """Free data, kept as an attachment. A change updates allocations in place."""
    sealed: Mapping[str, str] = EMPTY
    """In a job from the state, the digests of its attachments. Such a job can be changed and
    submitted again. To change what it carries, or to copy it to another id or store, call
    `History.unseal` first.
    """
    after: Sequence[After | str] = ()
    """The jobs that it waits for. A bare id asks for success."""
    start_at: datetime | None = None
    """It waits until then. The time needs a zone."""
    expires_at: datetime | None = None
    """If it has not started by then, it fails as `expired`."""
    concurrency: Concurrency | None = None
    """It waits for its turn among the jobs with the same key."""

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
        """The group of this name, if there is one."""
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
