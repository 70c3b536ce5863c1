"""Charging an interruption to the right budget."""

from datetime import datetime

from msgspec.structs import replace

from rota.projections import events
from rota.projections.events import Verdict
from rota.projections.model.allocations import Allocation, DesiredStatus, Failure, Slot
from rota.projections.model.job_state import GivenUp, JobState
from rota.projections.model.jobs import reschedule_policy, runs_on_every_node, traits
from rota.projections.model.policies import MatchedRule, Reschedule, RetryAction
from rota.projections.model.reasons import Reason, Trigger
from rota.projections.model.state import State
from rota.scheduler.reactions.stopping import about, give_up
from rota.scheduler.reactions.triggers import batched, evaluate, evaluate_at
from rota.scheduler.rules.preemption_retry import retry_policy
from rota.scheduler.rules.rescheduling import Decision, decide_reschedule
from rota.scheduler.rules.retry_rules import could_ever_hold, decide_by_rule, matching_rule
from rota.scheduler.rules.slots import fills_slot
from rota.scheduler.transaction import Transaction

_DENIALS = {
    Verdict.DISABLED: Reason.PREEMPTION_RETRY_DISABLED,
    Verdict.EXHAUSTED: Reason.PREEMPTION_RETRIES_EXHAUSTED,
}


def policy_of(state: State, allocation: Allocation) -> Reschedule | None:
    """The reschedule policy of the version that the allocation runs."""
    spec = state.jobs[allocation.job].spec_of(allocation.version)
    group = spec.group(allocation.group)
    return reschedule_policy(spec, group) if group else None


def displace(tx: Transaction, allocation: Allocation, reason: Reason) -> None:
    """Stop it, and its gang with it, to be replaced at no cost to either budget."""
    runs_once = traits(tx.state.jobs[allocation.job].spec).runs_once
    slot = allocation.slot if runs_once or allocation.slot is Slot.RELEASED else Slot.OWED
    position = tx.emit(events.AllocationStopped(*about(allocation), reason=reason, slot=slot))
    _break_gang(tx, allocation, position)


def interrupt(tx: Transaction, allocation: Allocation, reason: Reason, *causes: int) -> None:
    """Stop it, and judge that as a failure now, since a task that hangs may never exit."""
    slot = allocation.slot
    if slot is Slot.HELD and policy_of(tx.state, allocation) is None:
        slot = Slot.DENIED
    position = tx.emit(
        events.AllocationStopped(*about(allocation), reason=reason, slot=slot), *causes
    )
    if slot is Slot.HELD:  # else it was judged when its node fell silent
        charge_failure(tx, allocation, position, rule_for(tx.state, allocation, Failure(reason)))


def has_had_its_turn(job: JobState, allocation: Allocation) -> bool:
    """Sysbatch work keeps its node's slot however it is stopped, so that it runs there once."""
    return traits(job.spec).runs_once and allocation.slot is Slot.HELD


def check_max_failures(tx: Transaction, job_id: str, *causes: int) -> None:
    job, array = tx.state.jobs[job_id], tx.state.arrays.get(job_id)
    if array is None or job.given_up:
        return
    for group in job.spec.groups:
        if group.max_failures is not None:
            unsettled = tx.state.irregular_allocations(job_id)
            denied = (e for e in unsettled if e.slot is Slot.DENIED and fills_slot(job, e))
            failed = sum(each.group == group.name for each in denied)
            if failed + array.failed.get(group.name, 0).bit_count() > group.max_failures:
                give_up(tx, job_id, GivenUp(Reason.MAX_FAILURES), *causes)
                return


def rule_for(state: State, allocation: Allocation, failure: Failure) -> MatchedRule | None:
    """The rule that decides the failure, by the version that the allocation runs."""
    spec = state.jobs[allocation.job].spec_of(allocation.version)
    group = spec.group(allocation.group)
    if group is None or runs_on_every_node(spec):
        return None
    return matching_rule(state.config, spec, group, failure)


def charge_failure(
    tx: Transaction,
    failed: Allocation,
    cause: int,
    matched: MatchedRule | None = None,
    *,
    not_before: datetime | None = None,
) -> None:
    """Ask the rule, or else the reschedule policy. In a gang, one verdict goes for every member."""
    if (policy := policy_of(tx.state, failed)) is None:
        return
    members = [failed, *_break_gang(tx, failed, cause)]
    decision, grown = _decide(tx, policy, members, matched)
    retries = decision.verdict.retries
    due_at = batched(tx, failed.job, decision.delay) if retries and decision.delay else None
    due_at = max(filter(None, (due_at, not_before)), default=None) if retries else None
    for member in members:
        verdict = events.RescheduleDecided(
            *about(member),
            verdict=decision.verdict,
            used=decision.used,
            limit=decision.limit,
            delay=decision.delay if retries else None,
            due_at=due_at,
            in_total=decision.in_total,
            matched=matched,
            is_free=decision.is_free,
            memory_factor=grown if member is failed else None,
        )
        position = tx.emit(verdict, cause)
    if retries:
        evaluate_at(tx, failed.job, due_at, Trigger.ALLOC_FAILURE, position)
    elif matched is not None and matched.rule.action is RetryAction.FAIL_JOB:
        reason = tx.state.allocations_by_id[failed.id].reason or Reason.TASK_FAILED
        give_up(tx, failed.job, GivenUp(reason, allocation=failed.id), position)
    else:
        _after_denial(tx, failed.job, position)


def _decide(
    tx: Transaction, policy: Reschedule, members: list[Allocation], matched: MatchedRule | None
) -> tuple[Decision, float | None]:
    """The verdict, and how far the memory of the first member grows with it, if it does."""
    line, failed = [each.tracker for each in members], members[0]
    if matched is None:
        return decide_reschedule(policy, max(line, key=lambda each: each.total), tx.now), None
    decision = decide_by_rule(matched.rule, policy, line, tx.now)
    spec = tx.state.jobs[failed.job].spec
    group = spec.group(failed.group)
    if matched.rule.memory_factor == 1 or not decision.verdict.retries or group is None:
        return decision, None
    grown = failed.tracker.memory_factor * matched.rule.memory_factor
    if could_ever_hold(tx.state, spec, group, grown):
        return decision, grown
    return replace(decision, verdict=Verdict.OUTGROWN), grown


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
        _after_denial(tx, victim.job, position)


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


def _after_denial(tx: Transaction, job_id: str, cause: int) -> None:
    """A gang that is over must not go on waiting for room for more members."""
    check_max_failures(tx, job_id, cause)
    job = tx.state.jobs[job_id]
    if job.spec.gang and job.evaluation:
        evaluate(tx, job_id, Trigger.ALLOC_FAILURE, cause)
