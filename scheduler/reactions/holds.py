"""Keeping holds true to what runs on their nodes, and passing them on to the jobs next in line."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice

from rota.projections import events
from rota.projections.model.evaluations import EvaluationStatus
from rota.projections.model.job_state import JobState
from rota.projections.model.jobs import traits
from rota.projections.model.plans import Hold
from rota.projections.model.reasons import Trigger
from rota.projections.model.state import State
from rota.scheduler.reactions.triggers import evaluate, release_hold
from rota.scheduler.rules.holds import MOST_HOLDS, ends_by, may_have_hold
from rota.scheduler.rules.queues import lacks_key
from rota.scheduler.transaction import Transaction

_UNKNOWN = datetime.max.replace(tzinfo=UTC)
_ABOUT_ENDS = (
    events.AllocationPlaced,
    events.AllocationStarted,
    events.AllocationUpdated,
    events.AllocationEnded,
    events.AllocationLost,
)


def review_holds(tx: Transaction) -> None:
    news, nodes = list(tx.events), _nodes_of(tx.events)
    reconfigured = tx.state.config is not tx.before.config or _are_reordered(tx)
    for id in tx.state.holds:
        job = tx.state.jobs[id]
        if lacks_key(tx.state, job):  # it asks again once it can have its key
            evaluate(tx, id, Trigger.QUEUED_ALLOCS, release_hold(tx, id))
        elif reconfigured or (job.hold and _is_outdated(tx, job, job.hold, news, nodes)):
            evaluate(tx, id, Trigger.PATIENCE)
    for queue in _queues_concerned(tx) if tx.state.hold_lines else ():
        _call_next(tx, queue)


def _are_reordered(tx: Transaction) -> bool:
    """Whether a job with a hold has got another priority or queue."""
    changed = (id for id in tx.touched.specs if id in tx.before.holds and id in tx.state.jobs)
    specs = ((tx.before.jobs[id].spec, tx.state.jobs[id].spec) for id in changed)
    return any((old.priority, old.queue) != (new.priority, new.queue) for old, new in specs)


def _nodes_of(news: list[events.Event]) -> set[str]:
    nodes = {each.node for each in news if isinstance(each, events.AllocationEvent)}
    return nodes.union(*(each.nodes for each in news if isinstance(each, events.RoomReleased)))


def _is_outdated(
    tx: Transaction, job: JobState, hold: Hold, news: list[events.Event], nodes: set[str]
) -> bool:
    """Whether its start may have moved, or other nodes may now be free sooner."""
    if not (touched := nodes.intersection(hold.nodes)):
        return False
    for event in news:
        if isinstance(event, events.RoomReleased):
            if touched.intersection(event.nodes) and _was_behind(tx, job, hold, event.job):
                return True
        elif isinstance(event, _ABOUT_ENDS) and _moves_start(tx.state, job, hold, event):
            return True
    return False


def _was_behind(tx: Transaction, job: JobState, hold: Hold, releaser: str) -> bool:
    """Whether the job's hold may depend on the one that the other job gave up or changed."""
    before, after = tx.before.jobs.get(releaser), tx.state.jobs.get(releaser)
    if before is None or before.hold is None:
        return True
    if not _may_go_before(before, job):
        return False
    if after is None or after.hold is None or after.hold.nodes != before.hold.nodes:
        return True
    if not _is_blocked(tx.state, job):  # a plan may be under way, with another start
        return True
    # A hold starts no sooner than those before it, so only the latest of them moves it.
    old, new, own = (each.start or _UNKNOWN for each in (before.hold, after.hold, hold))
    return old <= own < new or new < old == own


def _is_blocked(state: State, job: JobState) -> bool:
    evaluation = state.evaluations.get(job.evaluation or "")
    return evaluation is not None and evaluation.status is EvaluationStatus.BLOCKED


def _may_go_before(other: JobState, job: JobState) -> bool:
    """Between queues, at one priority, the order of holds follows shares that change."""
    if other.spec.queue != job.spec.queue and other.spec.priority == job.spec.priority:
        return True
    return other.rank < job.rank


def _moves_start(state: State, job: JobState, hold: Hold, event: events.AllocationEvent) -> bool:
    run = state.allocations_by_id.get(event.allocation)
    if run is None or run.node not in hold.nodes or run.job == job.id or job.id in run.backfills:
        return False
    if isinstance(event, events.AllocationPlaced):
        return True
    end = ends_by(state, run)
    if hold.start is not None:
        return (run.is_live and end is None) or (end is not None and end >= hold.start)
    # An unknown start can become known only once all that finishes there has a limit.
    others = (e for e in state.holders(run.node) if traits(state.jobs[e.job].spec).finishes)
    got_one = isinstance(event, events.AllocationUpdated) or (end is None and not run.is_live)
    return got_one and all(ends_by(state, each) for each in others)


def _queues_concerned(tx: Transaction) -> Iterator[str]:
    jobs = (state.jobs.get(id) for id in tx.touched.jobs for state in (tx.before, tx.state))
    return iter(dict.fromkeys([job.spec.queue for job in jobs if job is not None]))


def _call_next(tx: Transaction, queue: str) -> None:
    """A job stays first in line until its plan is made, so only one is woken for a free hold."""
    for *_, id in islice(tx.state.hold_lines.get(queue, ()), MOST_HOLDS):
        if not lacks_key(tx.state, job := tx.state.jobs[id]):
            if _is_blocked(tx.state, job) and may_have_hold(tx.state, job):
                evaluate(tx, id, Trigger.PATIENCE)
            return
