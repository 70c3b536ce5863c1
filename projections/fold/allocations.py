"""How events change allocations."""

from msgspec.structs import replace

from rota.projections import events
from rota.projections.fold.jobs import change_progress
from rota.projections.fold.registry import folds
from rota.projections.fold.tables import add_allocation, change_allocation, change_job, change_node
from rota.projections.model.allocations import (
    NO_ATTEMPTS,
    Allocation,
    AllocationStatus,
    DesiredStatus,
    Slot,
)
from rota.projections.model.reasons import Reason
from rota.projections.model.state import State


@folds(events.AllocationPlaced)
def _placed(state: State, event: events.AllocationPlaced) -> State:
    tracker = event.tracker
    if event.replaces is not None:
        if inherited := event.inherited_attempts:
            earlier = state.allocations_by_id[event.replaces].tracker.attempts[-inherited:]
            tracker = replace(tracker, attempts=earlier + tracker.attempts)
        state = change_allocation(
            state, event.replaces, replaced_by=event.allocation, slot=Slot.RELEASED, due_at=None
        )
    if event.deployment is not None:
        state = change_progress(state, event.job, event.deployment, event.group, placed=1)
    allocation = Allocation(
        id=event.allocation,
        job=event.job,
        group=event.group,
        index=event.index,
        node=event.node,
        version=event.version,
        queue=state.jobs[event.job].spec.queue,
        claim=event.claim,
        position=state.position,
        placed_at=state.time,
        score=event.score,
        replaces=event.replaces,
        waits_for=event.waits_for,
        tracker=tracker,
        preemptions=event.preemptions,
        deployment=event.deployment,
        canary=event.canary,
        backfills=event.backfills,
    )
    return add_allocation(state, allocation)


@folds(events.AllocationUpdated)
def _updated(state: State, event: events.AllocationUpdated) -> State:
    old, job = state.allocations_by_id[event.allocation], state.jobs[event.job]
    if event.deployment is not None:
        state = change_progress(state, event.job, event.deployment, old.group, placed=1)
    return change_allocation(
        state,
        old.id,
        version=event.version,
        queue=job.spec.queue,
        deployment=event.deployment,
        healthy=None if event.deployment else old.healthy,
    )


@folds(events.AllocationStarted)
def _started(state: State, event: events.AllocationStarted) -> State:
    return change_allocation(
        _begun(state, _of(state, event)),
        event.allocation,
        status=AllocationStatus.RUNNING,
        started_at=state.time,
    )


def _begun(state: State, allocation: Allocation) -> State:
    id = allocation.job
    if state.jobs[id].expires_at is None or not allocation.is_active:
        return state
    return change_job(state, id, expires_at=None)


@folds(events.AllocationHealthReported)
def _health(state: State, event: events.AllocationHealthReported) -> State:
    old = state.allocations_by_id[event.allocation]
    if old.deployment is not None:
        state = change_progress(
            state,
            event.job,
            old.deployment,
            old.group,
            healthy=int(event.healthy),
            unhealthy=int(not event.healthy),
            deadline=event.progress_deadline,
        )
    return change_allocation(state, old.id, healthy=event.healthy)


@folds(events.AllocationCompleted)
def _completed(state: State, event: events.AllocationCompleted) -> State:
    return _ended(state, event, AllocationStatus.COMPLETE)


@folds(events.AllocationFailed)
def _failed(state: State, event: events.AllocationFailed) -> State:
    return _ended(state, event, AllocationStatus.FAILED)


def _ended(state: State, event: events.AllocationEnded, status: AllocationStatus) -> State:
    old = _of(state, event)
    return change_allocation(
        _begun(state, old),
        event.allocation,
        status=status,
        errors=event.errors,
        ended_at=state.time,
        lost_at=None,
        reason=old.reason or event.reason,
        exit_code=event.exit_code,
        message=event.message,
        result_digest=event.result_digest,
    )


@folds(events.AllocationLost)
def _lost(state: State, event: events.AllocationLost) -> State:
    desired = state.allocations_by_id[event.allocation].desired
    return change_allocation(
        state,
        event.allocation,
        status=AllocationStatus.LOST,
        desired=DesiredStatus.STOP if desired is DesiredStatus.RUN else desired,
        slot=event.slot,
        due_at=event.due_at,
        attempt_delay=(None if desired is DesiredStatus.RUN else _of(state, event).attempt_delay),
        ended_at=state.time,
        lost_at=None,
        reason=_first_reason(state, event, Reason.NODE_LOST),
    )


@folds(events.AllocationDisconnected)
def _disconnected(state: State, event: events.AllocationDisconnected) -> State:
    return change_allocation(
        state, event.allocation, status=AllocationStatus.UNKNOWN, lost_at=event.lost_at
    )


@folds(events.AllocationReconnected)
def _reconnected(state: State, event: events.AllocationReconnected) -> State:
    id = event.allocation
    state = change_allocation(state, id, status=AllocationStatus.RUNNING, lost_at=None)
    state = change_node(state, event.node, opened_position=state.position)  # it can be evicted now
    if not event.kept:
        return state
    return change_allocation(
        state, id, slot=Slot.HELD, replaced_by=None, due_at=None, attempt_delay=None
    )


@folds(events.AllocationStopped)
def _stopped(state: State, event: events.AllocationStopped) -> State:
    reason = _first_reason(state, event, event.reason)
    return change_allocation(
        state, event.allocation, desired=event.desired, slot=event.slot, reason=reason
    )


@folds(events.AllocationReleased)
def _released(state: State, event: events.AllocationReleased) -> State:
    return change_allocation(state, event.allocation, slot=Slot.RELEASED, due_at=None)


@folds(events.AllocationPreempted)
def _preempted(state: State, event: events.AllocationPreempted) -> State:
    return change_allocation(
        state,
        event.allocation,
        desired=DesiredStatus.EVICT,
        reason=Reason.PREEMPTED,
        preempted_by=event.by_job,
    )


@folds(events.RescheduleDecided)
def _reschedule_decided(state: State, event: events.RescheduleDecided) -> State:
    old, retries = _of(state, event), event.verdict.retries
    tracker = old.tracker
    if retries and event.matched and event.matched.rule.limit is not None:
        tracker = tracker.using(event.matched.rule, event.used + 1)
    if retries and event.memory_factor is not None:
        tracker = replace(tracker, memory_factor=event.memory_factor)
    outgrown = event.verdict is events.Verdict.OUTGROWN and event.memory_factor is not None
    return change_allocation(
        state,
        old.id,
        slot=Slot.OWED if retries else Slot.DENIED,
        due_at=event.due_at,
        attempt_delay=event.delay,
        attempt_is_free=event.is_free,
        tracker=tracker,
        reason=Reason.MEMORY_EXCEEDS_NODES if outgrown else old.reason,
    )


@folds(events.AllocationRetried)
def _retried(state: State, event: events.AllocationRetried) -> State:
    return change_allocation(
        state,
        event.allocation,
        slot=Slot.OWED,
        tracker=NO_ATTEMPTS,
        preemptions=0,
        due_at=None,
        attempt_delay=None,
    )


@folds(events.RescheduleAnnotated)
def _reschedule_annotated(state: State, event: events.RescheduleAnnotated) -> State:
    old = _of(state, event)
    tracker = replace(old.tracker, annotation=event.annotation)
    version = old.version if event.version is None else event.version
    return change_allocation(state, old.id, tracker=tracker, version=version)


@folds(events.PreemptionRetryDecided)
def _retry_decided(state: State, event: events.PreemptionRetryDecided) -> State:
    return change_allocation(
        state,
        event.allocation,
        slot=Slot.OWED if event.verdict.retries else Slot.DENIED,
        preemptions=event.count,
        due_at=event.due_at,
        attempt_delay=None,
        reason=event.reason or _of(state, event).reason,
    )


def _of(state: State, event: events.AllocationEvent) -> Allocation:
    return state.allocations_by_id[event.allocation]


def _first_reason(state: State, event: events.AllocationEvent, reason: str) -> str:
    """What ended an allocation is whichever came first: being told to stop, or its own exit."""
    return _of(state, event).reason or reason
