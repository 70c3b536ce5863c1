"""Asking for a job to be evaluated, now or later."""

from datetime import datetime, timedelta

from rota.projections import events
from rota.projections.model.allocations import Slot
from rota.projections.model.evaluations import EvaluationStatus
from rota.projections.model.job_state import JobState, is_erased
from rota.projections.model.jobs import Job, is_template
from rota.projections.model.reasons import Check, Trigger
from rota.scheduler.rules.distinct import distinct_rules
from rota.scheduler.rules.queues import lacks_key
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
    due = tx.now + delay
    for id in tx.state.jobs[job_id].follow_ups:
        other = tx.state.evaluations[id]
        if (
            other.wait_until is not None
            and tx.now - other.created_at <= min(_SAME_INCIDENT, delay / 5)
            and timedelta(0) <= due - other.wait_until < min(_BATCH_WINDOW, delay)
        ):
            return other.wait_until
    return due


def evaluate_at(
    tx: Transaction, job_id: str, when: datetime | None, trigger: Trigger, *causes: int
) -> None:
    """Make sure of a follow-up at `when`. None means now."""
    if when is None or _may_place_nothing(tx.state.jobs[job_id]):
        evaluate(tx, job_id, trigger, *causes)
        return
    waiting = (tx.state.evaluations[id] for id in tx.state.jobs[job_id].follow_ups)
    if all(other.wait_until != when for other in waiting):
        created = events.EvaluationCreated(
            job_id, tx.next_id("e"), trigger=trigger, wait_until=when
        )
        tx.emit(created, *causes)


def cancel_idle_follow_ups(tx: Transaction, job_id: str) -> None:
    if not (follow_ups := tx.state.jobs[job_id].follow_ups):
        return
    awaited = {each.due_at for each in tx.state.open_allocations(job_id) if each.slot is Slot.OWED}
    for id in follow_ups:
        if tx.state.evaluations[id].wait_until not in awaited:
            tx.emit(events.EvaluationCanceled(job_id, id))


def cancel_evaluations(tx: Transaction, job_id: str) -> None:
    """Nothing more of the job is to be placed, so no room is held for it either."""
    job = tx.state.jobs[job_id]
    for id in filter(None, (job.evaluation, *job.follow_ups)):
        tx.emit(events.EvaluationCanceled(job_id, id))
    if job_id in tx.state.holds:
        tx.emit(events.RoomReleased(job_id))


def review_holds(tx: Transaction) -> None:
    """No room is held for a job whose concurrency key others have taken. It asks again later."""
    for job_id in tx.state.holds:
        if lacks_key(tx.state, tx.state.jobs[job_id]):
            evaluate(tx, job_id, Trigger.QUEUED_ALLOCS, tx.emit(events.RoomReleased(job_id)))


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
    """System jobs follow the nodes. A gang's hold must be reviewed when the cluster shrinks."""
    for job_id in tx.state.system_jobs if gained else (*tx.state.system_jobs, *tx.state.holds):
        evaluate(tx, job_id, Trigger.NODE_UPDATE)
