"""Reconciling one group of a system or sysbatch job, which has a slot on each suitable node."""

from collections.abc import Sequence
from datetime import datetime
from math import ceil
from operator import attrgetter

from msgspec.structs import replace

from rota.projections.model.allocations import Allocation, AllocationStatus
from rota.projections.model.job_state import JobState
from rota.projections.model.jobs import Group, traits
from rota.projections.model.plans import Stop
from rota.projections.model.reasons import Reason
from rota.projections.model.state import State
from rota.scheduler.builtin.reconcile.changes import Changes, Pace, Want, pace_of, rollouts_for
from rota.scheduler.builtin.reconcile.lineup import Unlisted
from rota.scheduler.builtin.reconcile.updates import sort_outdated
from rota.scheduler.rules.feasibility import may_stay, requirements_of
from rota.scheduler.rules.slots import wants_replacement


def reconcile_per_node(
    state: State,
    job: JobState,
    group: Group,
    members: Sequence[Allocation],
    unlisted: Unlisted,
    now: datetime,
    open_nodes: Sequence[str],
) -> Changes:
    """`open_nodes` are those that suit the group, take new work and run none of `unlisted`."""
    takes_work = set(open_nodes)
    staying, vacant, misplaced = _sort_by_node(state, job, group, members, now)
    in_place, destructive = sort_outdated(state, job, group, staying)
    # One that is still unreachable cannot be told to go, and a node never runs two.
    destructive = [
        each
        for each in destructive
        if each.node in takes_work and each.status is not AllocationStatus.UNKNOWN
    ]
    occupied = {each.node for each in members}
    starts = [
        *(_want(job, group, each.node, each) for each in vacant if each.node in takes_work),
        *(_want(job, group, node) for node in open_nodes if node not in occupied),
    ]
    update = group.update if state.config.system_deployments else None
    canaries = ceil(len(destructive) * update.canary / 100) if update else 0
    pace = pace_of(
        job,
        group.name,
        update,
        staying,
        unlisted,
        min(canaries, update.max_parallel) if update else 0,
    )
    outstanding = len(in_place) + len(destructive) + len(starts)
    proven = all(each.healthy for each in staying if each.is_active and each.deployment)
    proven &= all(healthy for deployment, healthy in +unlisted.verdicts if deployment)
    return Changes(
        wants=[] if pace.failed else [*_paced(job, group, destructive, staying, starts, pace)],
        stops=[Stop(each.id, Reason.NODE_UNSUITABLE) for each in misplaced],
        updates=[each.id for each in in_place],
        rollouts=rollouts_for(job, group.name, update, outstanding, pace),
        rolled_out=not outstanding and proven and not pace.halted,
    )


def _sort_by_node(
    state: State, job: JobState, group: Group, members: Sequence[Allocation], now: datetime
) -> tuple[list[Allocation], list[Allocation], list[Allocation]]:
    """Those that stay, those to replace now, and those whose node no longer suits."""
    needs = requirements_of(job.spec, group)
    staying: list[Allocation] = []
    vacant: list[Allocation] = []
    misplaced: list[Allocation] = []
    for each in sorted(members, key=attrgetter("node")):
        node = state.nodes.get(each.node)
        suits = node is not None and group.count > 0 and may_stay(needs, node.spec)
        is_record = traits(job.spec).runs_once and not each.is_active
        if wants_replacement(job, each, now):
            (vacant if suits else misplaced).append(each)
        elif each.is_active and each.version != job.version and node and not node.eligible:
            misplaced.append(each)  # an ineligible node keeps it only until the job changes
        else:
            (staying if suits or is_record else misplaced).append(each)
    return staying, vacant, misplaced


def _paced(
    job: JobState,
    group: Group,
    destructive: list[Allocation],
    staying: list[Allocation],
    starts: list[Want],
    pace: Pace,
) -> list[Want]:
    """A system job's canary replaces the old allocation, since a node runs only one."""
    allowance = pace.allowance
    if pace.canaries:
        placed = sum(each.canary and each.version == job.version for each in staying)
        allowance = pace.canaries - placed
    chosen = destructive if allowance is None else destructive[: max(0, allowance)]
    updates = [_want(job, group, each.node, each, canary=pace.canaries > 0) for each in chosen]
    # With nothing old left to replace, the canaries that a promotion needs are new starts.
    lacking = max(0, allowance or 0) - len(chosen) if pace.canaries else 0
    trials = [replace(each, canary=True) for each in starts[:lacking]]
    return [*updates, *trials, *starts[lacking:]]


def _want(
    job: JobState, group: Group, node: str, previous: Allocation | None = None, canary: bool = False
) -> Want:
    return Want(group.name, 0, job.version, previous, canary, node)
