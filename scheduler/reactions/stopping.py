"""Ending allocations, deployments and whole jobs, with nothing owed."""

from rota.projections import events
from rota.projections.model.allocations import Allocation, DesiredStatus, Slot
from rota.projections.model.deployments import DeploymentReason, DeploymentStatus
from rota.projections.model.job_state import GivenUp
from rota.projections.model.jobs import runs_on_every_node
from rota.projections.model.reasons import Reason
from rota.scheduler.reactions.triggers import cancel_evaluations
from rota.scheduler.transaction import Transaction


def about(allocation: Allocation) -> tuple[str, str, str]:
    """The leading arguments of every event about an allocation."""
    return allocation.job, allocation.node, allocation.id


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


def end_deployment(
    tx: Transaction, job_id: str, status: DeploymentStatus, reason: DeploymentReason
) -> None:
    """End the job's running deployment, if it has one. Unpromoted canaries go with it."""
    job = tx.state.jobs[job_id]
    if job.deployment is None or not job.deployment.is_running:
        return
    ended = tx.emit(events.DeploymentEnded(job_id, job.deployment.id, status=status, reason=reason))
    if not job.stopped:  # stopping a job leaves what has ended alone, until it is submitted again
        abandon_canaries(tx, job_id, ended)


def abandon_canaries(tx: Transaction, job_id: str, cause: int) -> None:
    # A system job's canary is its node's only allocation, so it stays until it is replaced.
    if not runs_on_every_node(tx.state.jobs[job_id].spec):
        for each in tx.state.allocations(job_id):
            if each.canary:
                close(tx, each, Reason.CANARY_ABANDONED, cause)


def give_up(tx: Transaction, job_id: str, why: GivenUp, *causes: int) -> None:
    """Stop what still runs of the job, and owe nothing more. What has ended keeps its verdict."""
    position = tx.emit(events.JobGivenUp(job_id, why=why), *causes)
    for each in tx.state.open_allocations(job_id):
        if each.is_active or each.slot is Slot.OWED:
            dismiss(tx, each, Reason.GIVEN_UP, position)
    end_deployment(tx, job_id, DeploymentStatus.CANCELLED, DeploymentReason.GIVEN_UP)
    cancel_evaluations(tx, job_id)
