"""Queues' limits and shares, and the room that is held back for waiting gangs."""

from rota.projections.model.config import Queue
from rota.projections.model.job_state import JobState
from rota.projections.model.jobs import WHOLE_DEVICE, JobType
from rota.projections.model.nodes import Node
from rota.projections.model.reasons import Check, Misfit
from rota.projections.model.resources import NOTHING, Amounts
from rota.projections.model.state import State
from rota.scheduler.rules.feasibility import requirements_of, unsuitable

_UNLISTED = Queue()


def over_limit(state: State, queue: str, more: Amounts) -> Misfit | None:
    """The limit that the queue would pass by taking `more`."""
    if (limits := state.config.queues.get(queue)) is None:
        return None
    total = state.queue_use.get(queue, NOTHING).plus(more)
    for name, used, limit in (
        ("cpu", total.cpu, limits.max_cpu),
        ("memory", total.memory_mb, limits.max_memory_mb),
        ("disk", total.disk_mb, limits.max_disk_mb),
        ("devices", total.devices / WHOLE_DEVICE, limits.max_devices),
    ):
        if limit is not None and used > limit:
            return Misfit(Check.QUEUE_LIMIT, name)
    return None


def weighted_share(state: State, queue: str, more: Amounts) -> float:
    """The queue's share of its dominant resource after taking `more`, over its weight."""
    used, total = state.queue_use.get(queue, NOTHING).plus(more), state.capacity
    pairs = (
        (used.cpu, total.cpu),
        (used.memory_mb, total.memory_mb),
        (used.disk_mb, total.disk_mb),
        (used.devices, total.devices),
    )
    share = max((part / whole for part, whole in pairs if whole), default=0.0)
    return share / state.config.queues.get(queue, _UNLISTED).weight


def gangs_ahead_of(state: State, job: JobState) -> list[JobState]:
    """The gangs that hold room which `job` may not take. System jobs are never held back."""
    if not state.holds or job.spec.type is JobType.SYSTEM:
        return []
    gangs = (state.jobs[id] for id in state.holds)
    return [
        gang
        for gang in gangs
        if gang.queued_position < job.queued_position and gang.spec.priority >= job.spec.priority
    ]


def held_back(state: State, job: JobState, node: Node) -> Misfit | None:
    """A hold covers every node that its gang could use."""
    for gang in gangs_ahead_of(state, job):
        for group in gang.spec.groups:
            if unsuitable(requirements_of(gang.spec, group), node) is None:
                return Misfit(Check.HELD_FOR_GANG, gang.id)
    return None
