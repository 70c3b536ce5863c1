"""Codes for why things happened. Sentences are made from them, and are never stored."""

from enum import StrEnum

from rota.projections.model.frozen import Value


class Reason(StrEnum):
    """Why an allocation or a job was stopped or ended. Nodes may report other words too."""

    COMPLETED = "completed"
    TASK_FAILED = "task_failed"
    NODE_SHUTDOWN = "node_shutdown"
    NODE_LOST = "node_lost"
    PREEMPTED = "preempted"
    PREEMPTION_RETRIES_EXHAUSTED = "preemption_retries_exhausted"
    PREEMPTION_RETRY_DISABLED = "preemption_retry_disabled"
    GANG_BROKEN = "gang_broken"
    JOB_STOPPED = "job_stopped"
    GROUP_REMOVED = "group_removed"
    SURPLUS = "surplus"
    UPDATED = "updated"
    RESCHEDULED = "rescheduled"
    CANARY_ABANDONED = "canary_abandoned"
    CANARY_PROMOTED = "canary_promoted"
    DRAINED = "drained"
    NODE_UNSUITABLE = "node_unsuitable"
    RECONNECTED = "reconnected"
    REQUESTED = "requested"
    NOT_PLACED = "not_placed"
    TIME_LIMIT = "time_limit"
    OUT_OF_MEMORY = "out_of_memory"
    MEMORY_EXCEEDS_NODES = "memory_exceeds_nodes"
    MAX_FAILURES = "max_failures"
    DEPENDENCY_FAILED = "dependency_failed"
    EXPIRED = "expired"
    GIVEN_UP = "given_up"
    RETRIED = "retried"
    # Only in a recording of Nomad.
    NOT_NEEDED = "not_needed"
    MIGRATED = "migrated"
    DELETED = "deleted"
    UNSTATED = "unstated"


class Check(StrEnum):
    """A test that turned a node, a placement or a plan away."""

    NOT_READY = "not_ready"
    INELIGIBLE = "ineligible"
    POOL = "pool"
    DATACENTER = "datacenter"
    CONSTRAINT = "constraint"
    DRIVER = "driver"
    TAINT = "taint"
    MISSING_DEVICE = "missing_device"
    HOST_NETWORK = "host_network"
    FILTER = "filter"
    HELD_FOR_GANG = "held_for_gang"
    HELD_FOR_JOB = "held_for_job"
    UNIFORM_LABEL = "uniform_label"
    DISTINCT_HOSTS = "distinct_hosts"
    DISTINCT_PROPERTY = "distinct_property"
    PORT_COLLISION = "port_collision"
    CPU = "cpu"
    MEMORY = "memory"
    DISK = "disk"
    PORT = "port"
    DYNAMIC_PORTS = "dynamic_ports"
    DEVICES = "devices"
    QUEUE_LIMIT = "queue_limit"
    GANG = "gang"
    ALL_AT_ONCE = "all_at_once"
    UNKNOWN_NODE = "unknown_node"
    UNKNOWN_GROUP = "unknown_group"
    UNKNOWN_ALLOCATION = "unknown_allocation"
    JOB_VERSION = "job_version"
    DUPLICATE_NAME = "duplicate_name"
    COUNT = "count"
    NOT_DUE = "not_due"
    VICTIM = "victim"
    NOT_IN_PLACE = "not_in_place"
    MAX_RUNNING = "max_running"
    CONCURRENCY = "concurrency"
    OLD_AGENT = "old_agent"
    REPORTED = "reported"  # one of Nomad's, in its own words


class Misfit(Value, frozen=True):
    """A failed check."""

    check: Check
    """The check."""
    detail: str = ""
    """The rule or the resource concerned."""
    port: int | None = None
    """The port concerned, if any."""
    holder: str | None = None
    """The id of the allocation that is in the way, if any."""


class Trigger(StrEnum):
    """Why a job is evaluated."""

    JOB_REGISTER = "job-register"
    JOB_SCALING = "job-scaling"
    PERIODIC_JOB = "periodic-job"
    NODE_UPDATE = "node-update"
    NODE_DRAIN = "node-drain"
    ALLOC_STOP = "alloc-stop"
    ALLOC_FAILURE = "alloc-failure"
    ALLOC_RESCHEDULE = "alloc-reschedule"
    QUEUED_ALLOCS = "queued-allocs"
    FAILED_FOLLOW_UP = "failed-follow-up"
    DEPLOYMENT_WATCHER = "deployment-watcher"
    PREEMPTION = "preemption"
    RECONNECT = "reconnect"
    MAX_DISCONNECT_TIMEOUT = "max-disconnect-timeout"
    GANG_PATIENCE = "gang-patience"
    PATIENCE = "patience"
    FAIR_SHARE = "fair-share"
    DEPENDENCIES_MET = "dependencies-met"
    START_TIME = "start-time"
    RETRY = "retry"
    # Only in a recording of Nomad.
    JOB_DEREGISTER = "job-deregister"
    MAX_PLAN_ATTEMPTS = "max-plan-attempts"
    UNSTATED = "unstated"
    REQUESTED = "requested"
