"""Emptying draining nodes: services a few at a time, batch at the deadline, system jobs last."""

from heapq import nsmallest
from itertools import compress
from operator import attrgetter, itemgetter

from rota.projections import events
from rota.projections.model.allocations import Allocation, AllocationStatus, Failure, Slot
from rota.projections.model.job_state import JobState
from rota.projections.model.jobs import Group, Traits, traits
from rota.projections.model.policies import HealthCheck
from rota.projections.model.reasons import Reason, Trigger
from rota.projections.model.rosters import NO_ROSTER, Cohort, Condition
from rota.projections.model.state import State
from rota.scheduler.reactions.retries import displace, interrupt, rule_for
from rota.scheduler.reactions.triggers import evaluate
from rota.scheduler.transaction import Transaction

_by_index = attrgetter("index", "position")
# Only these can put a service's allocation on a draining node, or let it spare one more.
_NEWS = (
    events.AllocationStarted,
    events.AllocationHealthReported,
    events.AllocationReconnected,
    events.AllocationUpdated,
    events.JobSubmitted,
)


def advance_drains(tx: Transaction) -> None:
    """Move what the jobs can spare now, and end the drains that have nothing left to wait for."""
    for job_id in _jobs_concerned(tx):
        job = tx.state.jobs.get(job_id)
        for group in job.spec.groups if job and job.active and traits(job.spec).migrates else ():
            if spare := _spare(tx.state, job_id, group):
                for each in nsmallest(spare, _movable(tx.state, job_id, group), key=_by_index):
                    _move(tx, each.id)
    for name in list(tx.touched.nodes):
        if (node := tx.state.nodes.get(name)) is not None and node.drain is not None:
            _wind_up(tx, name)


def _jobs_concerned(tx: Transaction) -> dict[str, None]:
    jobs = dict.fromkeys(event.job for event in tx.events if isinstance(event, _NEWS))
    if isinstance(first := tx.events[0], events.NodeDrainStarted):
        jobs.update((each.job, None) for each in tx.state.holders(first.node))
    return jobs


def _movable(state: State, job_id: str, group: Group) -> list[Allocation]:
    draining = set(state.draining)
    found = [each for each in state.irregular_allocations(job_id) if each.node in draining]
    for cohort, members in state.rosters.get(job_id, NO_ROSTER).cohorts.items():
        if cohort.group == group.name and cohort.condition is Condition.RUNS:
            there = map(draining.__contains__, map(itemgetter(2), members.seats))
            found += [state.allocation(seat[1]) for seat in compress(members.seats, there)]
    return [each for each in found if each.group == group.name and each.is_active]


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
    job = state.jobs[job_id]
    if job.spec.gang:
        return 1
    cohorts = state.rosters.get(job_id, NO_ROSTER).cohorts.items()
    available = sum(
        members.size * _is_available(job, cohort, cohort.has_started)
        for cohort, members in cohorts
        if cohort.group == group.name and cohort.condition is Condition.RUNS
    ) + sum(
        _is_available(job, each, each.status is AllocationStatus.RUNNING)
        for each in state.irregular_allocations(job_id)
        if each.group == group.name and each.is_active
    )
    return max(0, available - (group.count - group.migrate.max_parallel))


def _is_available(job: JobState, work: Allocation | Cohort, is_running: bool) -> bool:
    """Its own version says whether its node will report on its health."""
    group = job.spec_of(work.version).group(work.group)
    running_is_enough = group is not None and group.migrate.health_check is HealthCheck.RUNNING
    return work.healthy is not None or (running_is_enough and is_running)


def _traits(state: State, allocation: Allocation) -> Traits:
    return traits(state.jobs[allocation.job].spec)
