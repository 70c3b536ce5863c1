"""Queues' limits and weights, and concurrency keys."""

from functools import lru_cache

from rota.projections.model.config import Queue
from rota.projections.model.job_state import JobState
from rota.projections.model.reasons import Check, Misfit
from rota.projections.model.resources import NO_LIMIT, NOTHING, Resources, queue_limit
from rota.projections.model.state import State

_UNLISTED = Queue()
_limit = lru_cache(256)(queue_limit)


def limit_of(state: State, queue: str) -> Resources:
    limits = state.config.queues.get(queue)
    return NO_LIMIT if limits is None else _limit(limits)


def queue_room(state: State, queue: str) -> Resources:
    """What the queue may still take."""
    if (limits := state.config.queues.get(queue)) is None:
        return NO_LIMIT
    return _limit(limits).minus(state.queue_use.get(queue, NOTHING))


def over_limit(state: State, queue: str, more: Resources) -> Misfit | None:
    """The limit that the queue would pass by taking `more`."""
    passed = more.beyond(queue_room(state, queue))
    return passed and Misfit(Check.QUEUE_LIMIT, passed.word)


def share_of(state: State, size: Resources) -> float:
    """The largest fraction that it is of any resource of the ready nodes."""
    pairs = zip(size.amounts(), state.capacity.amounts(), strict=True)
    return max([part / whole for part, whole in pairs if whole], default=0.0)


def weight_of(state: State, queue: str) -> float:
    return state.config.queues.get(queue, _UNLISTED).weight


def weighted_share(state: State, queue: str, more: Resources) -> float:
    """The queue's share after taking `more`, over its weight.

    It is rounded to significant digits, so that only the ratio of two weights decides a tie.
    """
    share = share_of(state, state.queue_use.get(queue, NOTHING).plus(more))
    return float(f"{share / weight_of(state, queue):.12g}")


def lacks_key(state: State, job: JobState) -> bool:
    """Whether others hold all of its concurrency key. A job holds it while it holds room."""
    wanted = job.spec.concurrency
    if wanted is None or job.live:
        return False
    return len(state.key_holders.get(wanted.key, ())) >= wanted.limit
