"""Stopping allocations, and charging an interruption to the right budget."""

from rota.projections import events
from rota.projections.events import Verdict
from rota.projections.model.allocations import Allocation, DesiredStatus, Slot
from rota.projections.model.job_state import JobState
from rota.projections.model.jobs import reschedule_policy, traits
from rota.projections.model.policies import Reschedule
from rota.projections.model.reasons import Reason, Trigger
from rota.projections.model.state import State
from rota.scheduler.reactions.triggers import batched, evaluate, evaluate_at
from rota.scheduler.rules.preemption_retry import retry_policy
from rota.scheduler.rules.rescheduling import decide_reschedule
from rota.scheduler.transaction import Transaction

_DENIALS = {
    Verdict.DISABLED: Reason.PREEMPTION_RETRY_DISABLED,
    Verdict.EXHAUSTED: Reason.PREEMPTION_RETRIES_EXHAUSTED,
}


def about(allocation: Allocation) -> tuple[str, str, str]:
    """The leading arguments of every event about an allocation."""
    return allocation.job, allocation.node, allocation.id


def policy_of(state: State, allocation: Allocation) -> Reschedule | None:
    """The reschedule policy of the version that the allocation runs."""
    spec = state.jobs[allocation.job].spec_of(allocation.version)
    group = spec.group(allocation.group)
    return reschedule_policy(spec, group) if group else None


def dismiss(tx: Transaction, allocation: Allocation, reason: Reason, *causes: int) -> None:
    """Stop it if it runs, and owe it nothing."""
    if allocation.is_active:
        stop = events.AllocationStopped(*about(allocation), reason=reason, slot=Slot.RELEASED)
        tx.emit(stop, *causes)
    elif allocation.slot is not Slot.RELEASED:
        tx.emit(events.AllocationReleased(*about(allocation), reason=reason), *causes)


def close(tx: Transaction, allocation: Allocation, reason: Reason, *causes: int) -> None:
    """Dismiss it, and mark it stopped even if it has ended by itself."""
    if allocation.desired is DesiredStatus.RUN and not allocation.is_live:
        stop = events.AllocationStopped(*about(allocation), reason=reason, slot=allocation.slot)
        tx.emit(stop, *causes)
    dismiss(tx, allocation, reason, *causes)


def displace(tx: Transaction, allocation: Allocation, reason: Reason) -> None:
    """Stop it, and its gang with it, to be replaced at no cost to either budget."""
    runs_once = traits(tx.state.jobs[allocation.job].spec).runs_once
    slot = allocation.slot if runs_once or allocation.slot is Slot.RELEASED else Slot.OWED
    position = tx.emit(events.AllocationStopped(*about(allocation), reason=reason, slot=slot))
    _break_gang(tx, allocation, position)


def has_had_its_turn(job: JobState, allocation: Allocation) -> bool:
    """Sysbatch work keeps its node's slot however it is stopped, so that it runs there once."""
    return traits(job.spec).runs_once and allocation.slot is Slot.HELD


def charge_failure(tx: Transaction, failed: Allocation, cause: int) -> None:
    """Ask the reschedule policy. In a gang, its one verdict goes for every member."""
    if (policy := policy_of(tx.state, failed)) is None:
        return
    members = [failed, *_break_gang(tx, failed, cause)]
    tracker = max((each.tracker for each in members), key=lambda each: each.total)
    decision = decide_reschedule(policy, tracker, tx.now)
    retries = decision.verdict.retries
    due_at = batched(tx, failed.job, decision.delay) if retries else None
    for member in members:
        verdict = events.RescheduleDecided(
            *about(member),
            verdict=decision.verdict,
            used=decision.used,
            limit=policy.attempts,
            delay=decision.delay if retries else None,
            due_at=due_at,
        )
        position = tx.emit(verdict, cause)
    if retries:
        evaluate_at(tx, failed.job, due_at, Trigger.ALLOC_FAILURE, position)
    else:
        _review_waiting(tx, failed.job, position)


def charge_preemption(tx: Transaction, victim: Allocation, cause: int) -> None:
    """Ask the preemption retry policy. A gang pays one retry for all its members."""
    members = [victim, *_break_gang(tx, victim, cause, victim.desired)]
    policy = retry_policy(tx.state.jobs[victim.job].spec, tx.state.config)
    count = 1 + max(each.preemptions for each in members)
    verdict = policy.verdict(count)
    due_at = tx.now + policy.delay if verdict.retries and policy.delay else None
    for member in members:
        decided = events.PreemptionRetryDecided(
            *about(member),
            verdict=verdict,
            count=count,
            limit=policy.limit,
            limit_source=policy.limit_source,
            enabled_source=policy.enabled_source,
            due_at=due_at,
            reason=_DENIALS.get(verdict),
        )
        position = tx.emit(decided, cause)
    if verdict.retries:
        evaluate_at(tx, victim.job, due_at, Trigger.PREEMPTION, position)
    else:
        _review_waiting(tx, victim.job, position)


def _break_gang(
    tx: Transaction, member: Allocation, cause: int, desired: DesiredStatus = DesiredStatus.STOP
) -> list[Allocation]:
    """Stop the other running members, if it is in a gang, and return them."""
    if tx.state.jobs[member.job].spec.gang is None:
        return []
    others = [each for each in tx.state.allocations(member.job) if each.is_active]
    desired = DesiredStatus.EVICT if desired is DesiredStatus.EVICT else DesiredStatus.STOP
    for other in others:
        stop = events.AllocationStopped(
            *about(other), reason=Reason.GANG_BROKEN, slot=Slot.OWED, desired=desired
        )
        tx.emit(stop, cause)
    return others


def _review_waiting(tx: Transaction, job_id: str, cause: int) -> None:
    """A gang that is over must not go on waiting for room for more members."""
    job = tx.state.jobs[job_id]
    if job.spec.gang and job.evaluation:
        evaluate(tx, job_id, Trigger.ALLOC_FAILURE, cause)
