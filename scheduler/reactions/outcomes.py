"""How a job ended."""

from rota.projections import events
from rota.projections.model.allocations import (
    Allocation,
    AllocationStatus,
    Failure,
    Slot,
)
from rota.projections.model.job_state import GivenUp, JobState, JobStatus, OutcomeStatus
from rota.projections.model.jobs import has_items, traits
from rota.projections.model.reasons import Reason
from rota.scheduler.reactions.retries import has_had_its_turn
from rota.scheduler.transaction import Transaction

_CALLED_OFF = (Reason.NODE_UNSUITABLE, Reason.SURPLUS, Reason.GROUP_REMOVED)
_LONGEST_MESSAGE = 1000  # of each failure in an outcome; the allocation has all of it


def finish_if_dead(tx: Transaction, job_id: str) -> None:
    job = tx.state.jobs.get(job_id)
    if job is None or job.active or job.evaluation or job.outcome is not None:
        return
    if job.status is not JobStatus.DEAD:
        return
    if job.deployment is not None and job.deployment.is_running:
        return
    allocations = tx.state.allocations(job_id)
    last = [each for each in allocations if _counts(job, each)]
    outcome, reason, message = _judge(job, last)
    failures = tuple(
        (result_name(job, e), failure_of(e)) for e in last if not e.has_succeeded and _failed(e)
    )
    results = tuple(
        (result_name(job, each), each.result_digest) for each in last if each.result_digest
    )
    tx.emit(
        events.JobFinished(
            job_id,
            outcome=outcome,
            reason=reason,
            message=message,
            results=results,
            failures=failures,
        )
    )


def _counts(job: JobState, allocation: Allocation) -> bool:
    """Sysbatch work that a new version called off keeps its slot, but is not work left undone."""
    if job.given_up and traits(job.spec).reruns and allocation.version < job.results_since:
        return False  # no plan came to release it
    if not has_had_its_turn(job, allocation):
        return allocation.slot is not Slot.RELEASED
    group = job.spec.group(allocation.group)
    return bool(group and group.count) and allocation.reason not in _CALLED_OFF


def _judge(job: JobState, last: list[Allocation]) -> tuple[OutcomeStatus, str, str]:
    if job.stopped:
        return OutcomeStatus.STOPPED, Reason.JOB_STOPPED, ""
    if job.given_up is not None:
        return _given_up(job, job.given_up, last)
    unfinished = [each for each in last if not each.has_succeeded]
    if unfinished:
        # The member that broke a gang says more than those that it took along.
        culprit = min(unfinished, key=lambda e: (not _failed(e), e.reason == Reason.GANG_BROKEN))
        outcome = OutcomeStatus.FAILED if _failed(culprit) else OutcomeStatus.STOPPED
        return outcome, culprit.reason or Reason.TASK_FAILED, culprit.message
    wanted = sum(group.count for group in job.spec.groups)
    if not wanted and not any(map(has_items, job.spec.groups)):  # no items is work that is done
        return OutcomeStatus.STOPPED, Reason.SURPLUS, ""
    counts = {group.name: group.count for group in job.spec.groups}
    done = sum(
        each.index < counts.get(each.group, 0) for each in last
    )  # no shard stands for another
    if done < (1 if traits(job.spec).per_node else wanted):
        return OutcomeStatus.FAILED, Reason.NOT_PLACED, ""
    if not traits(job.spec).finishes:  # it has no work that could be done
        return OutcomeStatus.STOPPED, Reason.COMPLETED, ""
    return OutcomeStatus.SUCCEEDED, Reason.COMPLETED, ""


def _failed(allocation: Allocation) -> bool:
    ended_badly = allocation.status in (AllocationStatus.FAILED, AllocationStatus.LOST)
    return ended_badly or allocation.slot is Slot.DENIED


def failure_of(last: Allocation) -> Failure:
    reason, message = last.reason or Reason.TASK_FAILED, last.message[:_LONGEST_MESSAGE]
    return Failure(reason, message, last.id, last.exit_code, last.errors)


def _given_up(
    job: JobState, why: GivenUp, last: list[Allocation]
) -> tuple[OutcomeStatus, str, str]:
    if why.dependency is not None:
        wanted = job.dependency_on(why.dependency)[1].when
        return why.outcome, why.reason, f"job {why.dependency!r} had to have {wanted}"
    culprits = (e for e in reversed(last) if _failed(e) and why.allocation in (None, e.id))
    return why.outcome, why.reason, next((each.message for each in culprits), "")


def result_name(job: JobState, allocation: Allocation) -> str:
    on_each_node = traits(job.spec).per_node
    return f"{allocation.name}@{allocation.node}" if on_each_node else allocation.name
