"""Queues' limits and shares, concurrency keys, and the room that is held back for waiting gangs."""

from functools import lru_cache

from rota.projections.model.config import Queue
from rota.projections.model.job_state import JobState
from rota.projections.model.jobs import traits
from rota.projections.model.nodes import Node
from rota.projections.model.reasons import Check, Misfit
from rota.projections.model.resources import NO_LIMIT, NOTHING, Resources, queue_limit
from rota.projections.model.state import State
from rota.scheduler.rules.feasibility import requirements_of, unsuitable

_UNLISTED = Queue()
_limit = lru_cache(256)(queue_limit)


def queue_room(state: State, queue: str) -> Resources:
    """What the queue may still take."""
    if (limits := state.config.queues.get(queue)) is None:
        return NO_LIMIT
    return _limit(limits).minus(state.queue_use.get(queue, NOTHING))


def over_limit(state: State, queue: str, more: Resources) -> Misfit | None:
    """The limit that the queue would pass by taking `more`."""
    passed = more.beyond(queue_room(state, queue))
    return passed and Misfit(Check.QUEUE_LIMIT, passed.word)


def weighted_share(state: State, queue: str, more: Resources) -> float:
    """The queue's share of its dominant resource after taking `more`, over its weight."""
    used = state.queue_use.get(queue, NOTHING).plus(more)
    pairs = zip(used.amounts(), state.capacity.amounts(), strict=True)
    share = max((part / whole for part, whole in pairs if whole), default=0.0)
    return share / state.config.queues.get(queue, _UNLISTED).weight


def lacks_key(state: State, job: JobState) -> bool:
    """Whether others hold all of its concurrency key. A job holds it while it holds room."""
    wanted = job.spec.concurrency
    if wanted is None or job.live:
        return False
    return len(state.key_holders.get(wanted.key, ())) >= wanted.limit


def gangs_ahead_of(state: State, job: JobState) -> list[JobState]:
    """The gangs that hold room which `job` may not take. System jobs are never held back."""
    if not state.holds or traits(job.spec).is_daemon:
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
