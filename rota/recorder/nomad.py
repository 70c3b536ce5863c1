"""Nomad's objects, as far as the recorder reads them. Other fields are passed over.

Evidence that the state does not depend on stays `Raw` until it is wanted, so that a surprise in it
costs only that evidence.
"""

from collections.abc import Callable
from datetime import datetime, timedelta
from enum import StrEnum
from hashlib import sha256
from typing import ClassVar

import msgspec
from msgspec import Raw, Struct

from rota.explain.wording.words import printable
from rota.projections.model.state import BEGINNING

DEFAULT_NAMESPACE = "default"
Clock = Callable[[], datetime | None]  # Nomad's own, if it is known
NULL = Raw(b"null")
_ACRONYMS = {"id": "ID", "ids": "IDs", "mb": "MB", "ip": "IP", "tg": "TG", "oom": "OOM"}


def _go_name(name: str) -> str:
    return "".join(_ACRONYMS.get(word, word.title()) for word in name.split("_"))


def time_of(nanoseconds: int) -> datetime:
    return BEGINNING + timedelta(microseconds=nanoseconds // 1000)


def if_set(time: datetime | None) -> datetime | None:
    """Go writes a time that was never set as the year 1."""
    return time if time is not None and time.year > BEGINNING.year else None


class Topic(StrEnum):
    """In an order in which each refers only to those before it."""

    NODE = "Node"
    JOB = "Job"
    DEPLOYMENT = "Deployment"
    EVALUATION = "Evaluation"
    ALLOCATION = "Allocation"

    def key(self, id: str) -> str:
        return f"{self.lower()}:{id}"

    @classmethod
    def of(cls, key: str) -> "Topic":
        return cls(key.partition(":")[0].title())


def qualified(namespace: str, job: str) -> str:
    return printable(job if namespace in (DEFAULT_NAMESPACE, "") else f"{namespace}/{job}")


class Data(Struct, frozen=True, gc=False, rename=_go_name):
    pass


class Object(Data, frozen=True):
    topic: ClassVar[Topic]

    id: str
    namespace: str = DEFAULT_NAMESPACE
    create_index: int = 0
    modify_index: int = 0
    create_time: int = 0
    modify_time: int = 0

    @property
    def key(self) -> str:
        return self.topic.key(self.id)

    @property
    def time(self) -> int:
        """Of its last change that bears one, in nanoseconds."""
        return self.modify_time


class OfJob(Object, frozen=True):
    job_id: str = ""

    @property
    def job(self) -> str:
        return qualified(self.namespace, self.job_id)


class Job(Object, frozen=True):
    """Its spec is read from `whole`, and only when the version is new."""

    topic = Topic.JOB

    version: int = 0
    status: str = "pending"
    stop: bool = False
    parent_id: str = ""
    dispatched: bool = False
    submit_time: int = 0
    whole: Raw = NULL

    @property
    def job(self) -> str:
        return qualified(self.namespace, self.id)

    @property
    def key(self) -> str:
        return self.topic.key(self.job)

    @property
    def time(self) -> int:
        return self.submit_time


# Nodes


class Cpu(Data, frozen=True):
    cpu_shares: int = 0
    total_cpu_cores: int = 0


class Memory(Data, frozen=True):
    memory_mb: int = 0


class Disk(Data, frozen=True):
    disk_mb: int = 0


class Address(Data, frozen=True):
    alias: str = "default"
    address: str = ""


class NodeNetwork(Data, frozen=True):
    addresses: list[Address] | None = None


class Instance(Data, frozen=True):
    id: str = ""


class Device(Data, frozen=True):
    """A node has `instances`, and an allocation `device_ids`."""

    vendor: str = ""
    type: str = ""
    name: str = ""
    instances: list[Instance] | None = None
    device_ids: list[str] | None = None

    @property
    def model(self) -> str:
        return f"{self.vendor}/{self.type}/{self.name}"


class Sizes(Data, frozen=True):
    cpu: Cpu = Cpu()
    memory: Memory = Memory()
    disk: Disk = Disk()


class NodeResources(Sizes, frozen=True):
    node_networks: list[NodeNetwork] | None = None
    devices: list[Device] | None = None
    min_dynamic_port: int = 0
    max_dynamic_port: int = 0


class ReservedPorts(Data, frozen=True):
    reserved_host_ports: str = ""


class Reserved(Sizes, frozen=True):
    networks: ReservedPorts = ReservedPorts()


class Driver(Data, frozen=True):
    detected: bool = False
    healthy: bool = False


class DrainStrategy(Data, frozen=True):
    force_deadline: datetime | None = None
    ignore_system_jobs: bool = False


class LastDrain(Data, frozen=True):
    status: str = ""


class NodeEvent(Data, frozen=True):
    message: str = ""
    timestamp: datetime | None = None
    create_index: int = 0


class Node(Object, frozen=True):
    topic = Topic.NODE

    name: str = ""
    status: str = "ready"
    status_updated_at: int = 0
    scheduling_eligibility: str = "eligible"
    datacenter: str = ""
    node_pool: str = ""
    node_class: str = ""
    attributes: dict[str, str] | None = None
    meta: dict[str, str] | None = None
    drivers: dict[str, Driver] | None = None
    node_resources: NodeResources | None = None
    reserved_resources: Reserved | None = None
    drain_strategy: DrainStrategy | None = None
    last_drain: LastDrain | None = None
    events: list[NodeEvent] | None = None

    @property
    def time(self) -> int:
        stamps = [stamp for each in self.events or () if (stamp := if_set(each.timestamp))]
        since = max(stamps, default=BEGINNING) - BEGINNING
        return max(self.status_updated_at * 10**9, since // timedelta(microseconds=1) * 1000)


# Deployments and evaluations


class GroupRollout(Data, frozen=True):
    desired_total: int = 0
    desired_canaries: int = 0
    promoted: bool = False
    placed_canaries: list[str] | None = None


class Deployment(OfJob, frozen=True):
    topic = Topic.DEPLOYMENT

    job_version: int = 0
    status: str = "running"
    status_description: str = ""
    task_groups: dict[str, GroupRollout] | None = None


class Score(Data, frozen=True):
    node_id: str = ""
    norm_score: float = 0.0
    scores: dict[str, float] | None = None


class Metrics(Data, frozen=True):
    nodes_in_pool: int = 0
    nodes_evaluated: int = 0
    nodes_filtered: int = 0
    nodes_exhausted: int = 0
    constraint_filtered: dict[str, int] | None = None
    dimension_exhausted: dict[str, int] | None = None
    quota_exhausted: list[str] | None = None
    score_meta_data: list[Score] | None = None
    coalesced_failures: int = 0


class Evaluation(OfJob, frozen=True):
    topic = Topic.EVALUATION

    status: str = "pending"
    status_description: str = ""
    triggered_by: str = ""
    previous_eval: str = ""
    blocked_eval: str = ""
    wait_until: datetime | None = None
    queued_allocations: dict[str, int] | None = None
    failed_tg_allocs: Raw = NULL


# Allocations


class Port(Data, frozen=True):
    label: str = ""
    value: int = 0
    host_ip: str = ""
    ignore_collision: bool = False


class TaskNetwork(Data, frozen=True):
    ip: str = ""
    reserved_ports: list[Port] | None = None
    dynamic_ports: list[Port] | None = None


class TaskResources(Sizes, frozen=True):
    networks: list[TaskNetwork] | None = None
    devices: list[Device] | None = None


class Lifecycle(Data, frozen=True):
    hook: str = ""
    sidecar: bool = False


class Shared(Data, frozen=True):
    disk_mb: int = 0
    ports: list[Port] | None = None


class Allocated(Data, frozen=True):
    tasks: dict[str, TaskResources] | None = None
    task_lifecycles: dict[str, Lifecycle | None] | None = None
    shared: Shared = Shared()


class Reschedule(Data, frozen=True):
    reschedule_time: int = 0
    prev_alloc_id: str = ""
    prev_node_id: str = ""
    delay: int = 0


class Tracker(Data, frozen=True):
    events: list[Reschedule] | None = None
    last_reschedule: str = ""


class Health(Data, frozen=True):
    healthy: bool | None = None
    canary: bool = False


class TaskEvent(Data, frozen=True):
    type: str = ""
    time: int = 0
    display_message: str = ""
    message: str = ""
    exit_code: int = 0
    fails_task: bool = False


class TaskState(Data, frozen=True):
    failed: bool = False
    started_at: datetime | None = None
    finished_at: datetime | None = None
    events: list[TaskEvent] | None = None


class Allocation(OfJob, frozen=True):
    """Only one that was fetched has a `job_version`, and its job as `spec`."""

    topic = Topic.ALLOCATION

    name: str = ""
    task_group: str = ""
    node_id: str = ""
    node_name: str = ""
    eval_id: str = ""
    deployment_id: str = ""
    desired_status: str = "run"
    desired_description: str = ""
    client_status: str = "pending"
    previous_allocation: str = ""
    next_allocation: str = ""
    preempted_by_allocation: str = ""
    followup_eval_id: str = ""
    reschedule_tracker: Tracker | None = None
    deployment_status: Health | None = None
    allocated_resources: Allocated | None = None
    metrics: Raw = NULL
    task_states: Raw = NULL
    job_version: int | None = None
    spec: Raw = msgspec.field(default=NULL, name="Job")


# The stream

KINDS: dict[str, type[Object]] = {
    kind.topic: kind for kind in (Node, Job, Deployment, Evaluation, Allocation)
}
_DECODERS = {topic: msgspec.json.Decoder(kind) for topic, kind in KINDS.items()}


def decode(topic: str, data: Raw) -> Object:
    found = _DECODERS[topic].decode(data)
    return msgspec.structs.replace(found, whole=data) if isinstance(found, Job) else found


class StreamEvent(Data, frozen=True):
    topic: str = ""
    type: str = ""
    key: str = ""
    namespace: str = ""
    payload: Raw = NULL


class Frame(Data, frozen=True):
    """A line of the stream. A heartbeat has no `index`."""

    index: int = 0
    events: list[Raw] | None = None


def digest_of(events: list[StreamEvent]) -> str:
    """The same for a frame whenever it is sent, and whichever other topics were asked for."""
    names = sorted(f"{each.topic} {each.type} {each.key}" for each in events)
    return sha256("\n".join(names).encode()).hexdigest()[:8]
