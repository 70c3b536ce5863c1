"""Every deadline in the state, and what happens when it comes."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from enum import IntEnum

from rota.projections import events
from rota.projections.model.allocations import Slot
from rota.projections.model.deployments import DeploymentReason
from rota.projections.model.evaluations import Evaluation, EvaluationStatus
from rota.projections.model.frozen import Value
from rota.projections.model.job_state import JobState
from rota.projections.model.jobs import runs_to_completion
from rota.projections.model.reasons import Trigger
from rota.projections.model.state import State
from rota.scheduler.commands.launches import launch_periodic
from rota.scheduler.reactions.collisions import review_ports
from rota.scheduler.reactions.deployments import fail_deployment, progress_deadline
from rota.scheduler.reactions.drains import finish_drain
from rota.scheduler.reactions.silence import expire_disconnect
from rota.scheduler.reactions.triggers import evaluate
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
        return evaluation.wait_until
    if kind is Kind.JOB and (job := state.jobs.get(id)):
        return job.next_launch or progress_deadline(job)
    if kind is Kind.ALLOCATION and (allocation := state.allocations_by_id.get(id)):
        return allocation.lost_at
    if kind is Kind.NODE and (node := state.nodes.get(id)):
        return node.drain.deadline if node.drain else None
    return None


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
            _fire_job(tx, tx.state.jobs[self.id])
        elif self.kind is Kind.ALLOCATION:
            allocation = tx.state.allocations_by_id[self.id]
            expire_disconnect(tx, allocation)
            review_ports(tx, allocation.node)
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
            tx.emit(events.JobRetired(id), tx.state.jobs[id].finished_position)


def _wake(tx: Transaction, due: Evaluation) -> None:
    cause = due.changed_position
    if due.status is EvaluationStatus.BLOCKED:
        tx.emit(events.EvaluationWoken(due.job, due.id, trigger=Trigger.GANG_PATIENCE), cause)
    elif tx.state.jobs[due.job].evaluation is None:
        tx.emit(events.EvaluationWoken(due.job, due.id, trigger=due.trigger), cause)
    else:
        tx.emit(events.EvaluationCanceled(due.job, due.id), cause)
        evaluate(tx, due.job, due.trigger)


def _fire_job(tx: Transaction, job: JobState) -> None:
    if job.deployment is None:
        launch_periodic(tx, job)
    else:
        behind = [each.group for each in job.deployment.groups if each.is_behind]
        fail_deployment(tx, job.id, DeploymentReason.PROGRESS_DEADLINE, behind)
