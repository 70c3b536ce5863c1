"""Moving a deployment on as health comes in: promotion, failure and reverting."""

from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace

from rota.projections import events
from rota.projections.events import Origin
from rota.projections.model.allocations import Allocation, Slot
from rota.projections.model.deployments import Deployment, DeploymentReason, DeploymentStatus
from rota.projections.model.job_state import JobState, is_erased
from rota.projections.model.jobs import runs_on_every_node
from rota.projections.model.policies import Update
from rota.projections.model.reasons import Reason, Trigger
from rota.projections.model.state import State
from rota.scheduler.reactions.retries import policy_of
from rota.scheduler.reactions.stopping import about, close, dismiss, end_deployment
from rota.scheduler.reactions.triggers import evaluate
from rota.scheduler.reactions.versions import add_version
from rota.scheduler.rules.rescheduling import decide_reschedule
from rota.scheduler.rules.slots import fills_slot
from rota.scheduler.transaction import Transaction


def running_deployment(state: State, allocation: Allocation) -> Deployment | None:
    """The deployment that waits for this allocation's health."""
    deployment = state.jobs[allocation.job].deployment
    if deployment and deployment.is_running and deployment.id == allocation.deployment:
        return deployment
    return None


def update_policy(job: JobState, group_name: str) -> Update:
    group = job.spec.group(group_name)
    return (group and group.update) or Update()


def progress_deadline(job: JobState) -> datetime | None:
    """When the job's deployment fails unless something turns healthy first."""
    if job.deployment is None or not job.deployment.is_running:
        return None
    behind = (each.deadline for each in job.deployment.groups if each.is_behind)
    return min(filter(None, behind), default=None)


def record_health(
    tx: Transaction, allocation: Allocation, healthy: bool, message: str = ""
) -> None:
    job = tx.state.jobs[allocation.job]
    deployment = running_deployment(tx.state, allocation)
    patience = update_policy(job, allocation.group).progress_deadline
    renewed = tx.now + patience if deployment and healthy and patience else None
    position = tx.emit(
        events.AllocationHealthReported(
            *about(allocation), healthy=healthy, progress_deadline=renewed, message=message
        )
    )
    if deployment is None:
        return
    if healthy:
        _advance(tx, allocation, position)
    elif not patience or not _has_attempt_left(tx, allocation):
        fail_deployment(tx, job.id, DeploymentReason.UNHEALTHY, [allocation.group])


def note_failure(tx: Transaction, failed: Allocation) -> None:
    """One that fails before its deployment has had a verdict on it is unhealthy."""
    if failed.healthy is None and running_deployment(tx.state, failed):
        record_health(tx, failed, False)


def fail_deployment(
    tx: Transaction, job_id: str, reason: DeploymentReason, groups: Sequence[str]
) -> None:
    """Fail it on account of `groups`, and go back to the last stable version if they ask for it."""
    job = tx.state.jobs[job_id]
    end_deployment(tx, job_id, DeploymentStatus.FAILED, reason)
    usable = (each for each in reversed(job.versions) if not is_erased(job, each.version))
    stable = next((each.spec for each in usable if each.stable), job.spec)
    # It has started, so what it waited for is past.
    gates = ("after", "start_at", "expires_at", "concurrency")
    stable = replace(stable, **{name: getattr(job.spec, name) for name in gates})
    if stable != job.spec and any(update_policy(job, group).auto_revert for group in groups):
        add_version(tx, stable, Origin.AUTO_REVERT)
    else:
        evaluate(tx, job_id, Trigger.DEPLOYMENT_WATCHER)


def groups_short_of_canaries(state: State, job_id: str, deployment: Deployment) -> list[str]:
    healthy = [
        each.group
        for each in state.irregular_allocations(job_id)
        if each.canary and each.deployment == deployment.id and each.is_active and each.healthy
    ]
    return [
        each.group
        for each in deployment.groups
        if each.awaits_promotion and healthy.count(each.group) < each.canaries
    ]


def promote_groups(
    tx: Transaction, job_id: str, deployment: Deployment, groups: Sequence[str], *, automatic: bool
) -> None:
    """Each canary takes the slot of the old allocation that has its name."""
    job = tx.state.jobs[job_id]
    members = [each for each in tx.state.allocations(job_id) if each.group in groups]
    canaries = [e for e in members if e.canary and e.deployment == deployment.id and e.is_active]
    position = tx.emit(
        events.DeploymentPromoted(
            job_id,
            deployment.id,
            groups=tuple(groups),
            canaries=tuple(each.id for each in canaries),
            automatic=automatic,
        )
    )
    if not runs_on_every_node(job.spec):
        heirs = {each.name: each.id for each in canaries}
        for each in members:
            if heirs.get(each.name, each.id) != each.id:
                end = close if fills_slot(job, each) else dismiss
                end(tx, each, Reason.CANARY_PROMOTED, position)
    for group in groups:
        set_deadline(tx, job, deployment.id, group)
    evaluate(tx, job_id, Trigger.DEPLOYMENT_WATCHER, position)


def set_deadline(tx: Transaction, job: JobState, deployment_id: str, group: str) -> None:
    if patience := update_policy(job, group).progress_deadline:
        deadline = tx.now + patience
        tx.emit(events.DeploymentDeadlineSet(job.id, deployment_id, group=group, deadline=deadline))


def _advance(tx: Transaction, healthy: Allocation, cause: int) -> None:
    job = tx.state.jobs[healthy.job]
    if (deployment := job.deployment) is None:
        return
    waiting = [each.group for each in deployment.groups if each.awaits_promotion]
    if (
        waiting
        and all(update_policy(job, group).auto_promote for group in waiting)
        and not groups_short_of_canaries(tx.state, job.id, deployment)
    ):
        promote_groups(tx, job.id, deployment, waiting, automatic=True)
    elif (
        job.version
        or runs_on_every_node(job.spec)
        or not any(each.is_behind for each in deployment.groups)
        or (job.evaluation is None and job.active < sum(each.count for each in job.spec.groups))
    ):
        # A first version has nothing to roll, so only a gap or its last verdict needs a plan.
        evaluate(tx, job.id, Trigger.DEPLOYMENT_WATCHER, cause)


def _has_attempt_left(tx: Transaction, allocation: Allocation) -> bool:
    judged = tx.state.allocations_by_id[allocation.id]
    if not judged.is_live and judged.slot in (Slot.OWED, Slot.DENIED):
        return judged.slot is Slot.OWED
    policy = policy_of(tx.state, allocation)
    return bool(policy and decide_reschedule(policy, allocation.tracker, tx.now).verdict.retries)
