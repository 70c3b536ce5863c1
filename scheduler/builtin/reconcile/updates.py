"""Sorting allocations of older versions into those updated in place and those replaced."""

from collections.abc import Sequence
from functools import partial

from rota.projections.model.allocations import Allocation
from rota.projections.model.job_state import JobState
from rota.projections.model.jobs import Group
from rota.projections.model.resources import claimed, total
from rota.projections.model.state import State
from rota.scheduler.rules.distinct import Neighbours, distinct_rules
from rota.scheduler.rules.feasibility import may_stay, requirements_of
from rota.scheduler.rules.in_place import is_destructive
from rota.scheduler.rules.queues import over_limit
from rota.scheduler.rules.slots import is_kept


def sort_outdated(
    state: State, job: JobState, group: Group, members: Sequence[Allocation]
) -> tuple[list[Allocation], list[Allocation]]:
    """Those to update in place, and those to replace. Both keep the order of `members`."""
    outdated = [each for each in members if each.version != job.version and not is_kept(job, each)]
    if not outdated:
        return [], []
    changed = {v: is_destructive(job, group.name, v) for v in {each.version for each in outdated}}
    needs = requirements_of(job.spec, group)
    rules = distinct_rules(job.spec, group)
    neighbours = Neighbours(state, partial(_settled_before, state, job, group))
    admitted = _queue_takes_all(state, job)
    in_place: list[Allocation] = []
    destructive: list[Allocation] = []
    for each in reversed(outdated):  # where too many share a node, the lowest indexes move
        if changed[each.version]:
            destructive.append(each)
        elif each.is_active:
            stays = (
                (admitted or each.queue == job.spec.queue)
                and may_stay(needs, state.nodes[each.node].spec)
                and neighbours.misfit(rules, each.node) is None
            )
            if stays:
                neighbours.count(each)
            (in_place if stays else destructive).append(each)
    return in_place[::-1], destructive[::-1]


def _queue_takes_all(state: State, job: JobState) -> bool:
    """Whether all that the job runs in other queues could move to its own, within the limits."""
    if job.spec.queue not in state.config.queues:
        return True
    moving = [
        e for e in state.open_allocations(job.id) if e.is_active and e.queue != job.spec.queue
    ]
    return over_limit(state, job.spec.queue, total(claimed(each.claim) for each in moving)) is None


def _settled_before(state: State, job: JobState, group: Group) -> list[Allocation]:
    """Those that a new version's distinct rules count before they come to this group."""
    order = [each.name for each in job.spec.groups]
    earlier = order[: order.index(group.name)]
    return [
        each
        for each in state.open_allocations(job.id)
        if each.is_active and (each.version == job.version or each.group in earlier)
    ]
