"""Asking for a job to be evaluated, now or later."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import takewhile
from operator import attrgetter

from rota.projections import events
from rota.projections.model.allocations import Slot
from rota.projections.model.evaluations import Evaluation, EvaluationStatus
from rota.projections.model.job_state import JobState, is_erased
from rota.projections.model.jobs import Job, is_template
from rota.projections.model.reasons import Check, Trigger
from rota.projections.model.rosters import NO_ROSTER
from rota.scheduler.rules.distinct import distinct_rules
from rota.scheduler.transaction import Transaction

_BATCH_WINDOW = timedelta(seconds=5)
_SAME_INCIDENT = timedelta(seconds=1)
_ABOUT_OWN_ALLOCATIONS = (Check.DISTINCT_PROPERTY, Check.UNIFORM_LABEL, Check.MAX_RUNNING)


def evaluate(tx: Transaction, job_id: str, trigger: Trigger, *causes: int) -> None:
    """Create the job's current evaluation, or wake it, or merge into it."""
    job = tx.state.jobs[job_id]
    if job.stopped or is_template(job.spec) or _may_place_nothing(job):
        return
    if job.evaluation is None:
        tx.emit(events.EvaluationCreated(job_id, tx.next_id("e"), trigger=trigger), *causes)
        return
    current = tx.state.evaluations[job.evaluation]
    if current.status is EvaluationStatus.BLOCKED:
        causes = causes or (tx.before.position + 1,) * bool(tx.events)
        woken = events.EvaluationWoken(job_id, current.id, trigger=trigger)
        tx.emit(woken, *causes, current.changed_position)
    elif current.requested_position <= tx.before.position:
        tx.emit(events.EvaluationMerged(job_id, current.id, trigger=trigger), *causes)


def _may_place_nothing(job: JobState) -> bool:
    return job.given_up is not None or job.is_gated or is_erased(job)


def resume(tx: Transaction, job_id: str, trigger: Trigger, *causes: int) -> None:
    """Evaluate a job that could have no evaluation for a while, and give it its follow-ups back."""
    evaluate(tx, job_id, trigger, *causes)
    for each in tx.state.open_allocations(job_id):
        if each.slot is Slot.OWED and each.due_at is not None and each.due_at > tx.now:
            evaluate_at(tx, job_id, each.due_at, Trigger.ALLOC_RESCHEDULE, *causes)


def batched(tx: Transaction, job_id: str, delay: timedelta) -> datetime:
    """When `delay` is over. Failures of one incident share a follow-up that is slightly earlier."""
    due, since = tx.now + delay, tx.now - min(_SAME_INCIDENT, delay / 5)
    recent = takewhile(lambda each: each.created_at >= since, _follow_ups(tx, job_id))
    times = filter(None, (each.wait_until for each in recent))
    window = min(_BATCH_WINDOW, delay)
    return min((each for each in times if timedelta(0) <= due - each < window), default=due)


def _follow_ups(tx: Transaction, job_id: str) -> Iterator[Evaluation]:
    """Newest first."""
    return map(tx.state.evaluations.__getitem__, reversed(tx.state.jobs[job_id].follow_ups))


def evaluate_at(
    tx: Transaction, job_id: str, when: datetime | None, trigger: Trigger, *causes: int
) -> None:
    """Make sure of a follow-up at `when`. None means now."""
    if when is None or _may_place_nothing(tx.state.jobs[job_id]):
        evaluate(tx, job_id, trigger, *causes)
        return
    if when not in map(attrgetter("wait_until"), _follow_ups(tx, job_id)):
        created = events.EvaluationCreated(
            job_id, tx.next_id("e"), trigger=trigger, wait_until=when
        )
        tx.emit(created, *causes)


def cancel_idle_follow_ups(tx: Transaction, job_id: str) -> None:
    """A large job may have very many, so its idle ones are left while it still needs any."""
    follow_ups = tx.state.jobs[job_id].follow_ups
    if not follow_ups or tx.state.rosters.get(job_id, NO_ROSTER).delayed:
        return
    awaited = {
        each.due_at for each in tx.state.irregular_allocations(job_id) if each.slot is Slot.OWED
    }
    for id in follow_ups:
        if tx.state.evaluations[id].wait_until not in awaited:
            tx.emit(events.EvaluationCanceled(job_id, id))


def cancel_evaluations(tx: Transaction, job_id: str) -> None:
    """Nothing more of the job is to be placed, so no room is held for it either."""
    job = tx.state.jobs[job_id]
    for id in filter(None, (job.evaluation, *job.follow_ups)):
        tx.emit(events.EvaluationCanceled(job_id, id))
    if job_id in tx.state.holds:
        release_hold(tx, job_id)


def release_hold(tx: Transaction, job_id: str) -> int:
    hold = tx.state.jobs[job_id].hold
    return tx.emit(events.RoomReleased(job_id, hold.nodes if hold else ()))


def review_neighbours(tx: Transaction, job_id: str, *causes: int) -> None:
    """One of the job's allocations ended, or its node changed.

    Where the job's rules count its own allocations, that can open nodes on which no room appeared.
    """
    job = tx.state.jobs[job_id]
    if job.evaluation is None:
        return
    if tx.state.evaluations[job.evaluation].status is EvaluationStatus.BLOCKED:
        checks = {each.check for shortfall in job.shortfalls for each in shortfall.rejections}
        matters = not checks.isdisjoint(_ABOUT_OWN_ALLOCATIONS)
    else:  # a plan may be under way
        matters = _has_rules_across_nodes(job.spec)
    if matters:
        evaluate(tx, job_id, Trigger.QUEUED_ALLOCS, *causes)


def _has_rules_across_nodes(job: Job) -> bool:
    return bool(job.gang and job.gang.uniform_label) or any(
        rule.attribute for group in job.groups for rule in distinct_rules(job, group)
    )


def evaluate_for_node(tx: Transaction, *, gained: bool) -> None:
    """System jobs follow the nodes. A hold must be reviewed when the cluster shrinks."""
    for job_id in tx.state.system_jobs if gained else (*tx.state.system_jobs, *tx.state.holds):
        evaluate(tx, job_id, Trigger.NODE_UPDATE)
