"""Reconciling a whole job."""

from collections.abc import Callable, Sequence
from datetime import datetime

from rota.projections.model.allocations import Allocation, DesiredStatus, Slot
from rota.projections.model.job_state import JobState
from rota.projections.model.jobs import Group, runs_on_every_node, traits
from rota.projections.model.plans import Stop
from rota.projections.model.reasons import Reason
from rota.projections.model.state import State
from rota.scheduler.builtin.reconcile.changes import Changes
from rota.scheduler.builtin.reconcile.counted import reconcile_counted
from rota.scheduler.builtin.reconcile.lineup import Lineup, Unlisted
from rota.scheduler.builtin.reconcile.per_node import reconcile_per_node
from rota.scheduler.builtin.reconcile.updates import sort_outdated
from rota.scheduler.rules.slots import fills_slot, gang_is_waiting


def reconcile(
    state: State,
    job: JobState,
    lineup: Lineup,
    now: datetime,
    open_nodes: Callable[[Group], Sequence[str]],
) -> Changes:
    changes, allocations = Changes(), lineup.listed
    members: dict[str, list[Allocation]] = {g.name: [] for g in job.spec.groups if g.count}
    for each in allocations:
        if each.group in members and fills_slot(job, each):
            members[each.group].append(each)
        elif each.group in members and each.is_active:
            changes.add(_replaced_but_running(state, job, each))
        elif (reason := _leftover(job, each, each.group in members)) is not None:
            changes.stops.append(Stop(each.id, reason))
    for group in job.spec.groups:
        if not group.count:
            continue
        own, rest = members[group.name], lineup.unlisted.get(group.name) or Unlisted()
        if runs_on_every_node(job.spec):
            changes.add(reconcile_per_node(state, job, group, own, rest, now, open_nodes(group)))
        else:
            changes.add(reconcile_counted(state, job, group, own, rest, now))
    if job.spec.gang and gang_is_waiting(job, allocations, now):
        changes.wants.clear()
    if changes.wants and _moves_into_limits(state, job, changes.updates):
        # What its queue has left for placements is known only once the move is made.
        changes.wants.clear()
        changes.deferred.clear()
        changes.overshoots = True
    return changes


def _moves_into_limits(state: State, job: JobState, updates: Sequence[str]) -> bool:
    queue = job.spec.queue
    matters = queue in state.config.queues or state.config.preemption.fair_share
    return matters and any(state.allocations_by_id[id].queue != queue for id in updates)


def _replaced_but_running(state: State, job: JobState, original: Allocation) -> Changes:
    """One that was replaced while unreachable keeps up with the job, or is no longer wanted."""
    group = job.spec.group(original.group)
    if group is None or original.index >= group.count:
        return Changes()
    in_place, destructive = sort_outdated(state, job, group, [original])
    return Changes(
        updates=[each.id for each in in_place],
        stops=[Stop(each.id, Reason.UPDATED) for each in destructive],
    )


def _leftover(job: JobState, allocation: Allocation, group_runs: bool) -> Reason | None:
    """Why an allocation that fills no slot must still be stopped or released, if it must."""
    if group_runs:
        if allocation.slot is Slot.RELEASED:
            return None
        return Reason.COMPLETED if allocation.version == job.version else Reason.UPDATED
    if _is_settled(job, allocation):
        return None
    return Reason.SURPLUS if job.spec.group(allocation.group) else Reason.GROUP_REMOVED


def _is_settled(job: JobState, allocation: Allocation) -> bool:
    """Whether nothing is left to do about an allocation whose group no longer runs."""
    if not runs_on_every_node(job.spec):  # even one that has ended is marked stopped
        return allocation.slot is Slot.RELEASED and allocation.desired is not DesiredStatus.RUN
    ran_once = traits(job.spec).runs_once and allocation.slot is Slot.HELD
    return not allocation.is_active and (ran_once or allocation.slot is Slot.RELEASED)
