"""How events change evaluations."""

from typing import Any

from msgspec.structs import replace

from rota.projections import events
from rota.projections.fold.demand import WAITS_NO_MORE, wanted_at_first, wanted_for
from rota.projections.fold.registry import folds
from rota.projections.fold.tables import change_job
from rota.projections.model.evaluations import NEXT_STATUSES, Evaluation, EvaluationStatus
from rota.projections.model.resources import NOTHING
from rota.projections.model.state import State


@folds(events.EvaluationCreated)
def _created(state: State, event: events.EvaluationCreated) -> State:
    id, job = event.evaluation, state.jobs[event.job]
    evaluation = Evaluation(
        id=id,
        job=event.job,
        trigger=event.trigger,
        created_at=state.time,
        requested_position=state.position,
        changed_position=state.position,
        wait_until=event.wait_until,
    )
    state = replace(state, evaluations=state.evaluations.insert(id, evaluation))
    if event.wait_until is None:
        wanted = NOTHING if job.id in state.allocations_by_job else wanted_at_first(job)
        return change_job(
            state, job.id, evaluation=id, outcome=None, finished_at=None, wanted=wanted
        )
    follow_ups = (*job.follow_ups, id)
    return change_job(state, event.job, follow_ups=follow_ups, outcome=None, finished_at=None)


@folds(events.EvaluationMerged)
def _merged(state: State, event: events.EvaluationMerged) -> State:
    return _change(state, event, requested_position=state.position)


@folds(events.EvaluationWoken)
def _woken(state: State, event: events.EvaluationWoken) -> State:
    state = _change(
        state,
        event,
        status=EvaluationStatus.PENDING,
        wait_until=None,
        requested_position=state.position,
    )
    follow_ups = _other_follow_ups(state, event)
    return change_job(state, event.job, evaluation=event.evaluation, follow_ups=follow_ups)


@folds(events.EvaluationBlocked)
def _blocked(state: State, event: events.EvaluationBlocked) -> State:
    state = _change(
        state,
        event,
        status=EvaluationStatus.BLOCKED,
        unplaced=event.unplaced,
        seen_position=event.seen_position,
        wait_until=event.wait_until,
        blocked_since=state.evaluations[event.evaluation].blocked_since or state.time,
        attempts=0,
        avoid=(),
    )
    return change_job(
        state,
        event.job,
        shortfalls=event.unplaced,
        wanted=wanted_for(state.jobs[event.job], event.unplaced),
        overdue=event.overdue,
        awaits_hold=event.awaits_hold,
    )


@folds(events.EvaluationCompleted)
def _completed(state: State, event: events.EvaluationCompleted) -> State:
    state = _end(state, event, EvaluationStatus.COMPLETE)
    return change_job(state, event.job, evaluation=None, shortfalls=(), **WAITS_NO_MORE)


@folds(events.EvaluationFailed)
def _failed(state: State, event: events.EvaluationFailed) -> State:
    state = _end(state, event, EvaluationStatus.FAILED)
    return change_job(state, event.job, evaluation=None, **WAITS_NO_MORE)


@folds(events.EvaluationCanceled)
def _canceled(state: State, event: events.EvaluationCanceled) -> State:
    state = _end(state, event, EvaluationStatus.CANCELED)
    if state.jobs[event.job].evaluation == event.evaluation:
        return change_job(state, event.job, evaluation=None, **WAITS_NO_MORE)
    return change_job(state, event.job, follow_ups=_other_follow_ups(state, event))


@folds(events.SchedulerFailed)
def _scheduler_failed(state: State, event: events.SchedulerFailed) -> State:
    return _change(state, event, attempts=event.attempts)


@folds(events.PlanProposed)
def _proposed(state: State, event: events.PlanProposed) -> State:
    return state


@folds(events.PlanApplied)
def _applied(state: State, event: events.PlanApplied) -> State:
    return state


@folds(events.PlanRejected)
def _rejected(state: State, event: events.PlanRejected) -> State:
    if state.evaluations[event.evaluation].ended_at is not None:
        return state
    return _change(state, event, attempts=event.attempts, avoid=event.avoid)


def _change(state: State, event: events.EvaluationEvent, **changes: Any) -> State:
    old = state.evaluations[event.evaluation]
    new = replace(old, changed_position=state.position, **changes)
    if new.status not in NEXT_STATUSES[old.status]:
        raise ValueError(f"evaluation {old.id} cannot go from {old.status} to {new.status}")
    return replace(state, evaluations=state.evaluations.insert(old.id, new))


def _end(state: State, event: events.EvaluationEvent, status: EvaluationStatus) -> State:
    return _change(state, event, status=status, ended_at=state.time, wait_until=None, unplaced=())


def _other_follow_ups(state: State, event: events.EvaluationEvent) -> tuple[str, ...]:
    return tuple(filter(event.evaluation.__ne__, state.jobs[event.job].follow_ups))
