"""Checking and committing the parts of a plan other than its placements."""

from collections.abc import Sequence

from rota.projections import events
from rota.projections.model.allocations import Allocation, AllocationStatus, DesiredStatus, Slot
from rota.projections.model.arrays import is_open
from rota.projections.model.deployments import DeploymentReason, DeploymentStatus
from rota.projections.model.job_state import JobState
from rota.projections.model.jobs import runs_on_every_node, traits
from rota.projections.model.plans import Rollout, Stop
from rota.projections.model.policies import HealthCheck
from rota.projections.model.reasons import Check, Misfit, Reason, Trigger
from rota.projections.model.resources import claimed
from rota.scheduler.applier.placements import watching
from rota.scheduler.applier.slot_table import SlotTable
from rota.scheduler.reactions.deployments import record_health, set_deadline, update_policy
from rota.scheduler.reactions.retries import displace, has_had_its_turn
from rota.scheduler.reactions.stopping import about, close, dismiss, end_deployment
from rota.scheduler.reactions.triggers import evaluate
from rota.scheduler.rules.feasibility import label_target, may_stay, requirements_of
from rota.scheduler.rules.in_place import is_destructive
from rota.scheduler.rules.operators import resolve
from rota.scheduler.rules.queues import over_limit
from rota.scheduler.rules.slots import fills_slot, held_by_deployment
from rota.scheduler.transaction import Transaction


def apply_stop(tx: Transaction, job: JobState, slots: SlotTable, stop: Stop) -> Misfit | None:
    """A slot that the job still needs stays owed, so no stop can lose a line's history."""
    allocation = tx.state.allocations_by_id.get(stop.allocation)
    if allocation is None or allocation.job != job.id:
        return Misfit(Check.UNKNOWN_ALLOCATION)
    released = not _is_needed(tx, job, slots, allocation)
    if stop.reason is Reason.SURPLUS and not released:
        return Misfit(Check.COUNT, "it is no longer surplus")
    group = job.spec.group(allocation.group)
    if not released:
        if allocation.desired is DesiredStatus.RUN:
            slot = Slot.OWED if allocation.is_live else allocation.slot
            tx.emit(events.AllocationStopped(*about(allocation), reason=stop.reason, slot=slot))
    elif not (group and group.count) and not runs_on_every_node(job.spec):
        close(tx, allocation, stop.reason)
    elif has_had_its_turn(job, allocation):
        released = False
        if allocation.is_active:
            displace(tx, allocation, stop.reason)
    else:
        dismiss(tx, allocation, stop.reason)
    slots.note_stopped(allocation, released=released)
    return None


def apply_update(tx: Transaction, job: JobState, id: str) -> Misfit | None:
    allocation = tx.state.allocations_by_id.get(id)
    if allocation is None or allocation.job != job.id:
        return Misfit(Check.UNKNOWN_ALLOCATION)
    group = job.spec.group(allocation.group)
    if (
        group is None
        or allocation.version == job.version
        or not allocation.is_active
        or is_destructive(job, group.name, allocation.version)
        or not may_stay(requirements_of(job.spec, group), tx.state.nodes[allocation.node].spec)
    ):
        return Misfit(Check.NOT_IN_PLACE)
    moves = allocation.queue != job.spec.queue
    if moves and (misfit := over_limit(tx.state, job.spec.queue, claimed(allocation.claim))):
        return misfit
    deployment = watching(tx.state.jobs[job.id], group.name, job.version)
    tx.emit(
        events.AllocationUpdated(*about(allocation), version=job.version, deployment=deployment)
    )
    running_is_enough = update_policy(job, group.name).health_check is HealthCheck.RUNNING
    if deployment and running_is_enough and allocation.status is AllocationStatus.RUNNING:
        record_health(tx, tx.state.allocations_by_id[id], True)
    return None


def start_deployment(tx: Transaction, job: JobState, rollouts: Sequence[Rollout]) -> Misfit | None:
    if job.current_deployment is not None:
        return Misfit(Check.JOB_VERSION, "it has a deployment already")
    for each in rollouts:
        group = job.spec.group(each.group)
        if group is None or group.update is None or each.desired < 1 or each.canaries < 0:
            return Misfit(Check.UNKNOWN_GROUP, each.group)
    id = tx.next_id("d")
    tx.emit(events.DeploymentStarted(job.id, id, version=job.version, rollouts=tuple(rollouts)))
    return None


def review_deployment(tx: Transaction, job_id: str, *, done: bool) -> None:
    """Start the clock of each group that has begun, and end the deployment if it is done."""
    job = tx.state.jobs[job_id]
    if (deployment := job.deployment) is None or not deployment.is_running:
        return
    for progress in deployment.groups:
        if progress.placed and progress.deadline is None:
            set_deadline(tx, job, deployment.id, progress.group)
    # The nodes of a system job come and go, so its first count need not be reached.
    counted = not runs_on_every_node(job.spec)
    if done and not any(e.awaits_promotion or (counted and e.is_behind) for e in deployment.groups):
        held = any(
            each.slot is Slot.OWED and held_by_deployment(job, each)
            for each in tx.state.allocations(job_id)
        )
        end_deployment(tx, job_id, DeploymentStatus.SUCCESSFUL, DeploymentReason.HEALTHY)
        if held:
            evaluate(tx, job_id, Trigger.DEPLOYMENT_WATCHER)
    elif _placed_unwatched(tx):
        evaluate(tx, job_id, Trigger.DEPLOYMENT_WATCHER)


def check_gang(tx: Transaction, job: JobState, *, grew: bool) -> Misfit | None:
    """A plan must leave a gang whole and on one value of its label, or leave none of it running."""
    members = [each for each in tx.state.allocations(job.id) if fills_slot(job, each)]
    running = [each for each in members if each.is_active]
    if job.spec.gang is None or not running:
        return None
    whole = sum(each.slot is Slot.HELD for each in members)
    size = sum(group.count for group in job.spec.groups)
    if whole < len(members) or (grew and whole < size):
        return Misfit(Check.GANG, f"{whole} of {size}")
    if grew and any(is_destructive(job, each.group, each.version) for each in running):
        return Misfit(Check.GANG, "members of two versions")
    if grew and (label := job.spec.gang.uniform_label) is not None:
        target, nodes = label_target(label), tx.state.nodes
        values = {resolve(target, nodes[each.node].spec) for each in running}
        if len(values) > 1 or not values.pop():
            return Misfit(Check.UNIFORM_LABEL, label)
    return None


def _placed_unwatched(tx: Transaction) -> bool:
    """Whether the plan did work that its deployment waits for, but will hear no verdict on."""
    if any(isinstance(event, events.DeploymentStarted) for event in tx.events):
        return False  # the verdicts on its own allocations are still to come
    return any(
        isinstance(event, events.AllocationPlaced | events.AllocationUpdated)
        and event.deployment is None
        for event in tx.events
    )


def _is_needed(tx: Transaction, job: JobState, slots: SlotTable, allocation: Allocation) -> bool:
    group = job.spec.group(allocation.group)
    if allocation.job in tx.state.arrays and not is_open(job, allocation):
        return allocation.slot is not Slot.RELEASED
    if group is None or not group.count or not slots.is_seated(allocation):
        return False
    if runs_on_every_node(job.spec):
        node = tx.state.nodes.get(allocation.node)
        return node is not None and may_stay(requirements_of(job.spec, group), node.spec)
    if traits(job.spec).finishes:
        return allocation.index < group.count
    return allocation.canary or slots.filled(group.name) <= group.count
