"""Each queue's share of the cluster, the share that is due to it, and who must give way for that.

A share is the largest fraction that a queue takes of any resource of the ready nodes. The queues
with running or waiting work divide the cluster by weight. What one does not ask for is divided
among the others in the same way.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from math import fsum

from rota.projections.model.allocations import Allocation, AllocationStatus
from rota.projections.model.frozen import Value
from rota.projections.model.jobs import Job, runs_on_every_node
from rota.projections.model.resources import NOTHING, Resources, claimed, total
from rota.projections.model.state import State
from rota.scheduler.rules.queues import limit_of, share_of, weight_of

TOLERANCE = 1e-9  # shares that are closer than this are equal

Due = Mapping[str, float]  # by queue


class QueueShare(Value, frozen=True):
    """Fractions of the cluster. `demand` counts what waits too, within the queue's limits.

    `fair` is by weight alone, and `adjusted` once what is not asked for has been handed on.
    """

    weight: float
    share: float
    demand: float
    fair: float
    adjusted: float

    @property
    def due(self) -> float:
        """Below it the queue may claim room, and above it others may claim room from it."""
        return max(self.fair, self.adjusted)


def queue_shares(state: State) -> dict[str, QueueShare]:
    """For the queues that have running or waiting work, by name."""
    return {
        name: QueueShare(weight_of(state, name), share_of(state, use_of(state, name)), *figures)
        for name, figures in sorted(_divided(state, ()).items())
    }


def due_shares(state: State, *also: str) -> Due:
    """The queues in `also` take part even if the state shows no work of theirs yet."""
    return {name: max(fair, cut) for name, (_, fair, cut) in _divided(state, also).items()}


def fair_shares(state: State, queues: Iterable[str]) -> Due:
    """By weight alone."""
    weights = {name: weight_of(state, name) for name in queues}
    whole = fsum(weights.values())
    return {name: weight / whole for name, weight in weights.items()}


def _divided(state: State, also: Sequence[str]) -> dict[str, tuple[float, float, float]]:
    """Each queue's demand, fair share and adjusted share."""
    wanted = {**dict.fromkeys(also, NOTHING), **dict(state.queue_use.items())}
    for name, waiting in state.queue_waiting.items():
        wanted[name] = wanted.get(name, NOTHING).plus(waiting)
    rows = []
    for name, size in wanted.items():
        demand, weight = share_of(state, size.within(limit_of(state, name))), weight_of(state, name)
        rows.append((demand / weight, name, demand, weight))
    rows.sort()  # those that are satisfied soonest come first
    weights_left = list(accumulate([row[3] for row in reversed(rows)]))[::-1]
    left, divided = 1.0, {}
    for (_, name, demand, weight), weights in zip(rows, weights_left, strict=True):
        adjusted = min(demand, left * (weight / weights))
        divided[name] = (demand, weight / weights_left[0], adjusted)
        left -= adjusted
    return divided


def use_of(state: State, queue: str) -> Resources:
    return state.queue_use.get(queue, NOTHING)


def is_below(state: State, due: Due, queue: str, more: Resources = NOTHING) -> bool:
    """Whether the queue has less than is due to it, even with `more`."""
    return share_of(state, use_of(state, queue).plus(more)) < due.get(queue, 0) - TOLERANCE


def is_above(state: State, due: Due, queue: str, lost: Resources = NOTHING) -> bool:
    """A queue that is not above what is due to it is protected."""
    return share_of(state, use_of(state, queue).minus(lost)) > due.get(queue, 0) + TOLERANCE


def floors_for(state: State, due: Due, claimant: str, more: Resources = NOTHING) -> Due | None:
    """What each queue keeps if this one, having `more`, takes room. None if it may take none.

    That is what is due to them. But room comes in whole allocations, so a small demand would never
    be met that way. Against a queue below its fair share, the others keep only their own fair
    shares. Since no queue is ever pushed below that, none wins the room back.
    """
    if not is_below(state, due, claimant, more):
        return None
    fair = fair_shares(state, due)
    return fair if is_below(state, fair, claimant, more) else due


def can_spare(state: State, floors: Due, queue: str, lost: Resources) -> bool:
    return not is_below(state, floors, queue, NOTHING.minus(lost))


def may_claim(state: State, job: Job) -> bool:
    """Whether it takes room for its queue, whenever that is below its share."""
    return state.config.preemption.fair_share and not runs_on_every_node(job)


def may_reclaim(state: State, job: Job, victim: Allocation) -> bool:
    """Whether the victim is of a kind that gives way to the job's share."""
    other = state.jobs[victim.job].spec
    return (
        other.preemptible
        and other.priority <= job.priority
        and not runs_on_every_node(other)
        and victim.queue != job.queue
        and victim.job != job.id
        and victim.status is not AllocationStatus.UNKNOWN
    )


def lost_with(state: State, victim: Allocation) -> Resources:
    """What its queue loses if it is evicted. A gang goes whole."""
    if state.jobs[victim.job].spec.gang is None:
        return claimed(victim.claim)
    return total(claimed(each.claim) for each in state.allocations(victim.job) if each.is_active)
