"""Making a new version of a job."""

from datetime import datetime

from rota.projections import events
from rota.projections.events import Origin
from rota.projections.model.allocations import Slot
from rota.projections.model.deployments import DeploymentReason, DeploymentStatus
from rota.projections.model.job_state import JobState, is_erased
from rota.projections.model.jobs import Job, runs_on_every_node
from rota.projections.model.reasons import Reason, Trigger
from rota.projections.model.state import State
from rota.scheduler.reactions.retries import close
from rota.scheduler.reactions.triggers import evaluate, evaluate_at
from rota.scheduler.rules.cron import next_launch
from rota.scheduler.transaction import Transaction

KEPT_VERSIONS = 6
_TRIGGERS = {Origin.SCALE: Trigger.JOB_SCALING, Origin.PERIODIC: Trigger.PERIODIC_JOB}


def add_version(tx: Transaction, spec: Job, origin: Origin, parent: str | None = None) -> None:
    old = tx.state.jobs.get(spec.id)
    position = tx.emit(
        events.JobSubmitted(
            spec.id,
            spec=spec,
            version=old.version + 1 if old else 0,
            life=old.life if old else tx.state.position + 1,
            origin=origin,
            parent=parent,
            next_launch=_next_launch(spec, old, tx.now),
            forgets=_unneeded_versions(tx.state, old) if old else (),
        )
    )
    end_deployment(tx, spec.id, DeploymentStatus.CANCELLED, DeploymentReason.SUPERSEDED)
    evaluate(tx, spec.id, _TRIGGERS.get(origin, Trigger.JOB_REGISTER), position)
    if old is not None and (old.stopped or is_erased(old)):
        _abandon_canaries(tx, spec.id, position)
        for each in tx.state.allocations(spec.id):  # its follow-ups were cancelled
            if each.slot is Slot.OWED and each.due_at is not None and each.due_at > tx.now:
                evaluate_at(tx, spec.id, each.due_at, Trigger.ALLOC_RESCHEDULE, position)


def _next_launch(spec: Job, old: JobState | None, now: datetime) -> datetime | None:
    """A launch that is due stays due. Of a parameterized job, only the children launch."""
    if spec.periodic is None or not spec.periodic.enabled or spec.parameterized:
        return None
    if old is not None and old.next_launch is not None and old.next_launch <= now:
        return old.next_launch
    return next_launch(spec.periodic, now)


def end_deployment(
    tx: Transaction, job_id: str, status: DeploymentStatus, reason: DeploymentReason
) -> None:
    """End the job's running deployment, if it has one. Unpromoted canaries go with it."""
    job = tx.state.jobs[job_id]
    if job.deployment is None or not job.deployment.is_running:
        return
    ended = tx.emit(events.DeploymentEnded(job_id, job.deployment.id, status=status, reason=reason))
    if not job.stopped:  # stopping a job leaves what has ended alone, until it is submitted again
        _abandon_canaries(tx, job_id, ended)


def _abandon_canaries(tx: Transaction, job_id: str, cause: int) -> None:
    # A system job's canary is its node's only allocation, so it stays until it is replaced.
    if not runs_on_every_node(tx.state.jobs[job_id].spec):
        for each in tx.state.allocations(job_id):
            if each.canary:
                close(tx, each, Reason.CANARY_ABANDONED, cause)


def _unneeded_versions(state: State, job: JobState) -> tuple[int, ...]:
    """All but the newest few, the latest stable one, and those that allocations run."""
    if not (older := job.versions[: 1 - KEPT_VERSIONS]):
        return ()
    needed = {each.version for each in state.allocations(job.id)}
    needed.add(max((each.version for each in job.versions if each.stable), default=-1))
    return tuple(each.version for each in older if each.version not in needed)
