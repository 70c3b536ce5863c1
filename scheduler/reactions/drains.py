"""Emptying draining nodes: services a few at a time, batch at the deadline, system jobs last."""

from collections import defaultdict
from collections.abc import Collection

from rota.projections import events
from rota.projections.model.allocations import Allocation, AllocationStatus, Failure, Slot
from rota.projections.model.jobs import Group, Traits, traits
from rota.projections.model.policies import HealthCheck
from rota.projections.model.reasons import Reason, Trigger
from rota.projections.model.state import State
from rota.scheduler.reactions.retries import displace, interrupt, rule_for
from rota.scheduler.reactions.triggers import evaluate
from rota.scheduler.transaction import Transaction


def advance_drains(tx: Transaction, job_ids: Collection[str]) -> None:
    """Move what these jobs can spare now, and end the drains that have nothing left to wait for."""
    movable: defaultdict[tuple[str, str], list[Allocation]] = defaultdict(list)
    for node in tx.state.draining:
        for each in _remaining(tx.state, node):
            if each.job in job_ids and _traits(tx.state, each).migrates:
                movable[each.job, each.group].append(each)
    for (job_id, name), allocations in movable.items():
        if group := tx.state.jobs[job_id].spec.group(name):
            allocations.sort(key=lambda each: (each.index, each.position))
            for each in allocations[: _spare(tx.state, job_id, group)]:
                _move(tx, each.id)
    for node in tx.state.draining:
        _wind_up(tx, node)


def finish_drain(tx: Transaction, node: str) -> None:
    """The deadline has come: stop all that is left on the node."""
    for each in _to_clear(tx.state, node):
        _move(tx, each.id)
    tx.emit(events.NodeDrainEnded(node))


def _wind_up(tx: Transaction, node: str) -> None:
    """System jobs serve the rest until that has exited. The drain ends once they have too."""
    left = _to_clear(tx.state, node)
    if not left:
        tx.emit(events.NodeDrainEnded(node))
    elif all(_traits(tx.state, each).is_daemon for each in left):
        for each in left:
            _move(tx, each.id)


def _to_clear(state: State, node: str) -> list[Allocation]:
    """The live allocations that the node's drain does not spare."""
    drain = state.nodes[node].drain
    spares_system = drain is not None and drain.ignore_system_jobs
    return [
        each
        for each in state.holders(node)
        if not (spares_system and _traits(state, each).is_daemon)
    ]


def _move(tx: Transaction, id: str) -> None:
    allocation = tx.state.allocations_by_id[id]
    if not allocation.is_active:  # it was stopped already, perhaps with its gang
        return
    migrates = _traits(tx.state, allocation).migrates  # which is no failure
    judged = not migrates and rule_for(tx.state, allocation, Failure(Reason.DRAINED))
    if judged and allocation.slot is Slot.HELD:
        interrupt(tx, allocation, Reason.DRAINED)
        return
    displace(tx, allocation, Reason.DRAINED)
    if migrates or tx.state.jobs[allocation.job].spec.gang:
        evaluate(tx, allocation.job, Trigger.NODE_DRAIN)


def _spare(state: State, job_id: str, group: Group) -> int:
    """How many more of the group may be unavailable."""
    if state.jobs[job_id].spec.gang:
        return 1
    available = sum(
        _is_available(state, each)
        for each in state.allocations(job_id)
        if each.group == group.name and each.is_active
    )
    return max(0, available - (group.count - group.migrate.max_parallel))


def _is_available(state: State, allocation: Allocation) -> bool:
    """Its own version says whether its node will report on its health."""
    group = state.jobs[allocation.job].spec_of(allocation.version).group(allocation.group)
    running_is_enough = group is not None and group.migrate.health_check is HealthCheck.RUNNING
    running = allocation.status is AllocationStatus.RUNNING
    return allocation.healthy is not None or (running_is_enough and running)


def _remaining(state: State, node: str) -> list[Allocation]:
    return [each for each in state.holders(node) if each.is_active]


def _traits(state: State, allocation: Allocation) -> Traits:
    return traits(state.jobs[allocation.job].spec)
