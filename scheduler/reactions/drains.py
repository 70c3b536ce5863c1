"""Emptying draining nodes: services a few at a time, batch at the deadline, system jobs last."""

from collections import defaultdict
from collections.abc import Collection

from rota.projections import events
from rota.projections.allocations import Allocation, AllocationStatus
from rota.projections.jobs import Group, JobType
from rota.projections.policies import HealthCheck
from rota.projections.reasons import Reason, Trigger
from rota.projections.state import State
from rota.scheduler.reactions.retries import displace
from rota.scheduler.reactions.triggers import evaluate
from rota.scheduler.transaction import Transaction


def advance_drains(tx: Transaction, job_ids: Collection[str]) -> None:
    """Move what these jobs can spare now, and end the drains that have nothing left to wait for."""
    movable: defaultdict[tuple[str, str], list[Allocation]] = defaultdict(list)
    for node in tx.state.draining:
        for each in _remaining(tx.state, node):
            if each.job in job_ids and _type(tx.state, each) is JobType.SERVICE:
                movable[each.job, each.group].append(each)
    for (job_id, name), allocations in movable.items():
        if group := tx.state.jobs[job_id].spec.group(name):
            allocations.sort(key=lambda each: (each.index, each.position))
            for each in allocations[: _spare(tx.state, job_id, group)]:
                _move(tx, each.id)
    for node in tx.state.draining:
        if all(_type(tx.state, each) is JobType.SYSTEM for each in _remaining(tx.state, node)):
            finish_drain(tx, node)


def finish_drain(tx: Transaction, node: str) -> None:
    """Stop all that is left on the node."""
    drain = tx.state.nodes[node].drain
    spares_system = drain is not None and drain.ignore_system_jobs
    for each in _remaining(tx.state, node):
        if not (spares_system and _type(tx.state, each) is JobType.SYSTEM):
            _move(tx, each.id)
    tx.emit(events.NodeDrainEnded(node))


def _move(tx: Transaction, id: str) -> None:
    allocation = tx.state.allocations_by_id[id]
    if not allocation.is_active:  # its gang has gone already
        return
    kind = _type(tx.state, allocation)
    displace(tx, allocation, Reason.DRAINED)
    if kind is JobType.SERVICE or tx.state.jobs[allocation.job].spec.gang:
        evaluate(tx, allocation.job, Trigger.NODE_DRAIN)


def _spare(state: State, job_id: str, group: Group) -> int:
    """How many more of the group may be unavailable."""
    if state.jobs[job_id].spec.gang:
        return 1
    running_is_enough = group.migrate.health_check is HealthCheck.RUNNING
    available = sum(
        each.healthy is not None or (running_is_enough and each.status is AllocationStatus.RUNNING)
        for each in state.allocations(job_id)
        if each.group == group.name and each.is_active
    )
    return max(0, available - (group.count - group.migrate.max_parallel))


def _remaining(state: State, node: str) -> list[Allocation]:
    return [each for each in state.holders(node) if each.is_active]


def _type(state: State, allocation: Allocation) -> JobType:
    return state.jobs[allocation.job].spec.type
