"""What becomes of an evaluation once its plan has been decided."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta
from operator import attrgetter

from rota.projections import events
from rota.projections.model.allocations import Allocation, AllocationStatus, TrackerAnnotation
from rota.projections.model.evaluations import Evaluation, Shortfall
from rota.projections.model.job_state import JobState
from rota.projections.model.plans import Hold, Plan
from rota.projections.model.reasons import Trigger
from rota.projections.model.rosters import NO_ROSTER, Condition
from rota.scheduler.contract import PlanRequest
from rota.scheduler.reactions.stopping import about
from rota.scheduler.reactions.triggers import cancel_idle_follow_ups, evaluate_at, release_hold
from rota.scheduler.rules.holds import is_overdue, may_have_hold
from rota.scheduler.rules.slots import EARLIEST, fills_slot, gang_is_waiting, wants_replacement
from rota.scheduler.transaction import Transaction

MAX_ATTEMPTS = 5
RETRY_AFTER_FAILURE = timedelta(minutes=1)


def missed_replacements(tx: Transaction, request: PlanRequest, plan: Plan) -> list[Allocation]:
    """The reschedules that the scheduler saw to be due, and that are still not placed."""
    job, seen = tx.state.jobs[request.job.id], request.state.allocations_by_id
    admitted = {each.group for each in _unplaced(job, plan, ())}
    occupants = [each for each in _perhaps_due(tx, job, admitted) if fills_slot(job, each)]
    missed = [
        each
        for each in occupants
        if each.attempt_delay is not None
        and each.status is not AllocationStatus.UNKNOWN
        and wants_replacement(job, each, tx.now)
        and each.id in seen
        and wants_replacement(request.job, seen[each.id], request.now)
    ]
    return (
        [] if missed and job.spec.gang and gang_is_waiting(job, occupants, request.now) else missed
    )


def _perhaps_due(tx: Transaction, job: JobState, admitted: set[str]) -> list[Allocation]:
    """Those that were marked as missed before matter only if the plan is silent on their group."""
    roster = tx.state.rosters.get(job.id, NO_ROSTER)
    ids = list(roster.due_by(tx.now + EARLIEST))
    for cohort, members in roster.cohorts.items():
        is_known = cohort.group in admitted and cohort.version == job.version
        if cohort.condition is Condition.DUE and cohort.is_attempt and not is_known:
            ids += [seat[1] for seat in members.seats]
    found = [*tx.state.irregular_allocations(job.id), *map(tx.state.allocation, ids)]
    return sorted(found, key=attrgetter("position"))


def annotate(tx: Transaction, missed: Sequence[Allocation]) -> None:
    mark = TrackerAnnotation.NO_PLACEMENT
    for each in missed:
        version = _newer_version(tx.state.jobs[each.job], each)
        if each.tracker.annotation is not mark or version is not None:
            tx.emit(events.RescheduleAnnotated(*about(each), annotation=mark, version=version))


def conclude(
    tx: Transaction, request: PlanRequest, plan: Plan, missed: Sequence[Allocation]
) -> None:
    """Block or complete the evaluation, unless it was triggered again while it was planned."""
    evaluation = tx.state.evaluations[request.evaluation.id]
    if evaluation.requested_position > request.state.position:
        return
    job = tx.state.jobs[evaluation.job]
    unplaced = _unplaced(job, plan, missed)
    exited = tx.before.jobs[job.id].live < request.job.live
    if exited and any(each.is_at_max_running for each in unplaced):
        return
    cancel_idle_follow_ups(tx, job.id)
    configs = (request.state.config, tx.state.config)  # a plan that saw no patience is made again
    overdue = bool(unplaced) and all(
        is_overdue(e, job.spec, evaluation, request.now) for e in configs
    )
    # A scheduler that saw no hold to spare has not asked for one.
    in_line = overdue and not (
        may_have_hold(tx.state, job) and may_have_hold(request.state, request.job)
    )
    # The first release left it to the scheduler when a gang gets a hold that names no nodes.
    on_request = bool(unplaced and job.spec.gang) and plan.held is None
    _set_hold(tx, job.id, plan.hold and (overdue or on_request) and not in_line, plan.held)
    if not unplaced:
        tx.emit(events.EvaluationCompleted(job.id, evaluation.id))
        return
    block(tx, request, unplaced, overdue=overdue, awaits_hold=in_line)


def block(
    tx: Transaction,
    request: PlanRequest,
    unplaced: tuple[Shortfall, ...],
    behind: str | None = None,
    *,
    overdue: bool = False,
    awaits_hold: bool = False,
) -> None:
    evaluation = tx.state.evaluations[request.evaluation.id]
    blocked = events.EvaluationBlocked(
        evaluation.job,
        evaluation.id,
        unplaced=unplaced,
        seen_position=request.state.position,
        wait_until=_patience_ends(tx, tx.state.jobs[evaluation.job], evaluation, request.now),
        behind=behind,
        overdue=overdue,
        awaits_hold=awaits_hold,
    )
    tx.emit(blocked, *([evaluation.requested_position] if behind else []))


def give_up_if_spent(tx: Transaction, evaluation_id: str) -> None:
    evaluation = tx.state.evaluations[evaluation_id]
    if evaluation.attempts >= MAX_ATTEMPTS:
        position = tx.emit(events.EvaluationFailed(evaluation.job, evaluation.id))
        _set_hold(tx, evaluation.job, False)
        when = tx.now + RETRY_AFTER_FAILURE
        evaluate_at(tx, evaluation.job, when, Trigger.FAILED_FOLLOW_UP, position)


def _newer_version(job: JobState, failed: Allocation) -> int | None:
    """While canaries wait for promotion, a replacement keeps to the old version."""
    deployment = job.current_deployment
    progress = deployment.progress(failed.group) if deployment else None
    stays = (
        failed.version == job.version or failed.is_live or (progress and progress.awaits_promotion)
    )
    return None if stays else job.version


def _set_hold(tx: Transaction, job_id: str, holds: bool, hold: Hold | None = None) -> None:
    if hold is not None:
        hold = Hold(
            tuple(sorted({name for name in hold.nodes if name in tx.state.nodes})), hold.start
        )
        holds = holds and bool(hold.nodes)
    if job_id in tx.state.holds and not (holds and hold == tx.state.jobs[job_id].hold):
        release_hold(tx, job_id)
    if holds and job_id not in tx.state.holds:
        tx.emit(events.RoomHeld(job_id, hold))


def _unplaced(job: JobState, plan: Plan, missed: Sequence[Allocation]) -> tuple[Shortfall, ...]:
    """What the plan admits to, and any due replacement that it passed over in silence."""
    versions = {None, *(each.version for each in job.versions)}
    admitted = [
        each
        for each in plan.unplaced
        if each.count > 0 and each.version in versions and job.spec.group(each.group)
    ]
    groups = {each.group for each in admitted}
    silent = Counter(each.group for each in missed if each.group not in groups)
    return (*admitted, *(Shortfall(group, count) for group, count in silent.items()))


def _patience_ends(
    tx: Transaction, job: JobState, evaluation: Evaluation, decided_at: datetime
) -> datetime | None:
    """When a waiting gang must be looked at again, to have room held for it."""
    patience = tx.state.config.gang_patience
    if job.spec.gang is None or not patience:
        return None
    ends = (evaluation.blocked_since or tx.now) + patience
    return ends if ends > decided_at else None
