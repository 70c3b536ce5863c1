"""Nodes that are held for a job that has waited long, and the work that may use them meanwhile."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from rota.projections.model.allocations import Allocation, AllocationStatus
from rota.projections.model.config import Config
from rota.projections.model.durations import kept
from rota.projections.model.evaluations import Evaluation, EvaluationStatus
from rota.projections.model.job_state import JobState
from rota.projections.model.jobs import Group, Job, runs_on_every_node, traits
from rota.projections.model.nodes import Node
from rota.projections.model.reasons import Check, Misfit
from rota.projections.model.state import State
from rota.scheduler.rules.feasibility import requirements_of, unsuitable
from rota.scheduler.rules.shares import due_shares, is_above

# For one queue. Its other jobs wait in line for a hold, so that no step pays for a long backlog.
MOST_HOLDS = 8


def patience_of(config: Config, job: Job) -> timedelta | None:
    """How long the job is blocked before it gets a hold. None means that it never does."""
    if runs_on_every_node(job):
        return None
    stated = (kept(config.patience), config.gang_patience if job.gang else None)
    return min((each for each in stated if each is not None), default=None)


def is_overdue(config: Config, job: Job, evaluation: Evaluation, now: datetime) -> bool:
    patience = patience_of(config, job)
    return patience is not None and now - (evaluation.blocked_since or now) >= patience


def patience_ends(state: State, evaluation: Evaluation) -> datetime | None:
    """When a blocked job must be planned again, to get a hold. It follows the settings."""
    if evaluation.status is not EvaluationStatus.BLOCKED or evaluation.blocked_since is None:
        return None
    if state.config.patience is None:  # a gang's own is in its `wait_until`
        return None
    job = state.jobs[evaluation.job]
    patience = None if job.overdue else patience_of(state.config, job.spec)
    return None if patience is None else evaluation.blocked_since + patience


def may_have_hold(state: State, job: JobState) -> bool:
    """Whether it has one, or few enough of its queue's jobs with one go before it."""
    if len(state.holds) < MOST_HOLDS or job.id in state.holds:
        return True
    own = (each for id in state.holds if (each := state.jobs[id]).spec.queue == job.spec.queue)
    return sum(each.rank < job.rank for each in own) < MOST_HOLDS


def holds_against(state: State, job: JobState) -> list[JobState]:
    """The jobs whose holds go before this one. System jobs are never held back.

    A higher priority goes first, then a queue that is not above its share, then the older job.
    """
    if not state.holds or traits(job.spec).is_daemon:
        return []
    priority, queue = job.spec.priority, job.spec.queue
    holders = [each for id in state.holds if (each := state.jobs[id]).spec.priority >= priority]
    rivals = {e.spec.queue for e in holders if e.hold is not None and e.spec.priority == priority}
    due = due_shares(state, queue) if rivals - {queue} else {}
    above = {name for name in (*rivals, queue) if due and is_above(state, due, name)}

    def order(each: JobState) -> tuple[int, bool, int]:
        return -each.spec.priority, each.spec.queue in above, each.queued_position

    return [
        each
        for each in holders
        if (order(each) < order(job) if each.hold else each.queued_position < job.queued_position)
    ]


def covers(holder: JobState, node: Node) -> bool:
    """A hold that names no nodes covers all that its job could use."""
    if holder.hold is not None:
        return node.name in holder.hold.nodes
    spec = holder.spec
    return any(unsuitable(requirements_of(spec, group), node) is None for group in spec.groups)


def held_for(holder: JobState) -> Misfit:
    return Misfit(Check.HELD_FOR_GANG if holder.spec.gang else Check.HELD_FOR_JOB, holder.id)


def longest_stay(job: Job, group: Group) -> timedelta | None:
    """How long a run takes at most, with its time to exit. None if it cannot be backfill."""
    if (limit := kept(group.time_limit)) is None or not job.preemptible:
        return None
    return limit + max(task.kill_timeout for task in group.tasks)


def may_backfill(holder: JobState, stay: timedelta | None, now: datetime) -> bool:
    start = holder.hold.start if holder.hold else None
    return stay is not None and start is not None and stay <= start - now


def held_back(
    holders: Iterable[JobState], node: Node, stay: timedelta | None, now: datetime
) -> Misfit | None:
    """The first of the holds that keeps a run of that longest `stay` off the node."""
    for each in holders:
        if covers(each, node) and not may_backfill(each, stay, now):
            return held_for(each)
    return None


def gives_way_to(state: State, holder: JobState, allocation: Allocation) -> bool:
    """Whether it is backfill on a node that is still held for the job."""
    if holder.id not in allocation.backfills or holder.hold is None:
        return False
    other = state.jobs[allocation.job].spec
    return (
        allocation.node in holder.hold.nodes
        and other.preemptible
        and other.priority <= holder.spec.priority
        and allocation.status is not AllocationStatus.UNKNOWN
    )


def backfill_of(state: State, holder: JobState) -> list[Allocation]:
    """What gives way to the job on the nodes that are held for it."""
    there = (
        each for node in (holder.hold.nodes if holder.hold else ()) for each in state.holders(node)
    )
    return [each for each in there if gives_way_to(state, holder, each)]


def ends_by(state: State, allocation: Allocation) -> datetime | None:
    """When its time limit is up. One that has not started is taken to have done so at once."""
    group = state.jobs[allocation.job].spec_of(allocation.version).group(allocation.group)
    limit = kept(group.time_limit) if group else None
    return None if limit is None else (allocation.started_at or allocation.placed_at) + limit
