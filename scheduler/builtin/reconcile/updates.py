"""Sorting allocations of older versions into those updated in place and those replaced."""

from collections import Counter
from collections.abc import Sequence

from rota.projections.model.allocations import Allocation
from rota.projections.model.job_state import JobState
from rota.projections.model.jobs import Group
from rota.projections.model.resources import NOTHING, claimed
from rota.projections.model.state import State
from rota.scheduler.rules.feasibility import DistinctRule, distinct_rules, may_stay, requirements_of
from rota.scheduler.rules.in_place import is_destructive
from rota.scheduler.rules.operators import resolve
from rota.scheduler.rules.queues import over_limit


def sort_outdated(
    state: State, job: JobState, group: Group, members: Sequence[Allocation]
) -> tuple[list[Allocation], list[Allocation]]:
    """Those to update in place, and those to replace. Both keep the order of `members`."""
    outdated = [each for each in members if each.version != job.version]
    if not outdated:
        return [], []
    changed = {v: is_destructive(job, group.name, v) for v in {each.version for each in outdated}}
    needs = requirements_of(job.spec, group)
    crowding = _Crowding(state, job, group)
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
                and crowding.admit(each)
            )
            (in_place if stays else destructive).append(each)
    return in_place[::-1], destructive[::-1]


def _queue_takes_all(state: State, job: JobState) -> bool:
    """Whether all that the job runs in other queues could move to its own, within the limits."""
    if job.spec.queue not in state.config.queues:
        return True
    moving = NOTHING
    for each in state.allocations(job.id):
        if each.is_active and each.queue != job.spec.queue:
            moving = moving.plus(claimed(each.claim))
    return over_limit(state, job.spec.queue, moving) is None


class _Crowding:
    """Applies the distinct rules of a new version to allocations that were placed before it."""

    def __init__(self, state: State, job: JobState, group: Group) -> None:
        self._state = state
        self._counts = {rule: Counter[str | None]() for rule in distinct_rules(job.spec, group)}
        if not self._counts:
            return
        order = [each.name for each in job.spec.groups]
        earlier = order[: order.index(group.name)]
        for other in state.allocations(job.id):
            if other.is_active and (other.version == job.version or other.group in earlier):
                for rule, counts in self._counts.items():
                    if rule.group in (None, other.group):
                        counts[self._value(rule, other)] += 1

    def admit(self, allocation: Allocation) -> bool:
        values = {rule: self._value(rule, allocation) for rule in self._counts}
        if any(v is None or self._counts[rule][v] >= rule.limit for rule, v in values.items()):
            return False
        for rule, value in values.items():
            self._counts[rule][value] += 1
        return True

    def _value(self, rule: DistinctRule, allocation: Allocation) -> str | None:
        if rule.attribute is None:
            return allocation.node
        return resolve(rule.attribute, self._state.nodes[allocation.node].spec)
