"""Every deadline in the state, and what happens when it comes."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from enum import IntEnum

from rota.projections import events
from rota.projections.model.allocations import Allocation, Slot
from rota.projections.model.deployments import DeploymentReason
from rota.projections.model.durations import kept
from rota.projections.model.evaluations import Evaluation, EvaluationStatus
from rota.projections.model.frozen import Value
from rota.projections.model.job_state import JobState
from rota.projections.model.jobs import runs_to_completion
from rota.projections.model.reasons import Reason, Trigger
from rota.projections.model.state import State
from rota.scheduler.commands.launches import launch_periodic
from rota.scheduler.reactions.collisions import review_ports
from rota.scheduler.reactions.deployments import fail_deployment, progress_deadline
from rota.scheduler.reactions.drains import finish_drain
from rota.scheduler.reactions.gates import expire_if_due, start_on_time, tell_dependents
from rota.scheduler.reactions.retries import interrupt
from rota.scheduler.reactions.silence import expire_disconnect
from rota.scheduler.reactions.triggers import evaluate
from rota.scheduler.rules.holds import patience_ends
from rota.scheduler.transaction import Transaction


class Kind(IntEnum):
    """Deadlines that fall together fire in this order."""

    NODE = 0
    ALLOCATION = 1
    JOB = 2
    EVALUATION = 3
    KEY = 4


Subject = tuple[Kind, str]


def all_subjects(state: State) -> Iterator[Subject]:
    tables = (state.nodes, state.allocations_by_id, state.jobs, state.evaluations, state.keys)
    for kind, table in zip(Kind, tables, strict=True):
        for id in table:
            yield kind, id


def deadline(state: State, kind: Kind, id: str) -> datetime | None:
    """When something must be done about the subject."""
    if kind is Kind.EVALUATION and (evaluation := state.evaluations.get(id)):
        return _earliest(evaluation.wait_until, patience_ends(state, evaluation))
    if kind is Kind.JOB and (job := state.jobs.get(id)):
        return _job_deadline(state, job)
    if kind is Kind.ALLOCATION and (allocation := state.allocations_by_id.get(id)):
        return _earliest(allocation.lost_at, time_is_up(state, allocation))
    if kind is Kind.NODE and (node := state.nodes.get(id)):
        return node.drain.deadline if node.drain else None
    return None


def _job_deadline(state: State, job: JobState) -> datetime | None:
    if job.outcome is not None:
        return job.finished_at if job.id in state.dependents else None
    return job.next_launch or _earliest(job.starts_at, job.expires_at, progress_deadline(job))


def time_is_up(state: State, allocation: Allocation) -> datetime | None:
    """When it reaches the time limit of the version that it runs."""
    if allocation.started_at is None or not allocation.is_active:
        return None
    group = state.jobs[allocation.job].spec_of(allocation.version).group(allocation.group)
    limit = kept(group.time_limit) if group else None
    return None if limit is None else allocation.started_at + limit


def _earliest(*times: datetime | None) -> datetime | None:
    return min(filter(None, times), default=None)


class Fire(Value, frozen=True):
    kind: Kind
    id: str

    def decide(self, tx: Transaction) -> None:
        due = deadline(tx.state, self.kind, self.id)
        if due is None or due > tx.now:
            return
        if self.kind is Kind.EVALUATION:
            _wake(tx, tx.state.evaluations[self.id])
        elif self.kind is Kind.JOB:
            _fire_job(tx, tx.state.jobs[self.id], due)
        elif self.kind is Kind.ALLOCATION:
            allocation = tx.state.allocations_by_id[self.id]
            if due == allocation.lost_at:
                expire_disconnect(tx, allocation)
                review_ports(tx, allocation.node)
            else:
                interrupt(tx, allocation, Reason.TIME_LIMIT, allocation.position)
        else:
            finish_drain(tx, self.id)


def retirement(state: State, kind: Kind, id: str) -> datetime | None:
    """When the subject may leave the state. What still counts for a job never does."""
    if kind is Kind.KEY:
        return key.expires_at if (key := state.keys.get(id)) else None
    ended_at = None
    if kind is Kind.EVALUATION and (evaluation := state.evaluations.get(id)):
        ended_at = evaluation.ended_at
    elif kind is Kind.ALLOCATION and (allocation := state.allocations_by_id.get(id)):
        ended_at = allocation.ended_at if allocation.slot is Slot.RELEASED else None
    elif kind is Kind.JOB and (job := state.jobs.get(id)):
        over = job.stopped or runs_to_completion(job.spec)
        ended_at = job.finished_at if over and not job.live else None
    after = state.config.retire_after
    return None if ended_at is None or after is None else ended_at + after


class Retire(Value, frozen=True):
    subjects: Sequence[Subject]

    def decide(self, tx: Transaction) -> None:
        due: dict[Kind, list[str]] = {kind: [] for kind in Kind}
        for kind, id in self.subjects:
            if (when := retirement(tx.state, kind, id)) is not None and when <= tx.now:
                due[kind].append(id)
        retired = events.Retired(
            allocations=tuple(due[Kind.ALLOCATION]),
            evaluations=tuple(due[Kind.EVALUATION]),
            keys=tuple(due[Kind.KEY]),
        )
        if retired != events.Retired():
            tx.emit(retired)
        for id in due[Kind.JOB]:
            tell_dependents(tx, id, None)
            tx.emit(events.JobRetired(id), tx.state.jobs[id].finished_position)


def _wake(tx: Transaction, due: Evaluation) -> None:
    cause = due.changed_position
    if due.status is EvaluationStatus.BLOCKED:
        trigger = Trigger.GANG_PATIENCE if tx.state.jobs[due.job].spec.gang else Trigger.PATIENCE
        tx.emit(events.EvaluationWoken(due.job, due.id, trigger=trigger), cause)
    elif tx.state.jobs[due.job].evaluation is None:
        tx.emit(events.EvaluationWoken(due.job, due.id, trigger=due.trigger), cause)
    else:
        tx.emit(events.EvaluationCanceled(due.job, due.id), cause)
        evaluate(tx, due.job, due.trigger)


def _fire_job(tx: Transaction, job: JobState, due: datetime) -> None:
    if job.outcome is not None:
        tell_dependents(tx, job.id, 1)  # what follows from any change tells more
    elif due == job.expires_at:
        expire_if_due(tx, job.id)
    elif due == job.starts_at:
        start_on_time(tx, job.id)
    elif job.deployment is None:
        launch_periodic(tx, job)
    else:
        behind = [each.group for each in job.deployment.groups if each.is_behind]
        fail_deployment(tx, job.id, DeploymentReason.PROGRESS_DEADLINE, behind)
