"""Which allocations count for their group, and which of those wait for a replacement."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from rota.projections.model.allocations import Allocation, Slot
from rota.projections.model.deployments import DeploymentStatus
from rota.projections.model.job_state import JobState
from rota.projections.model.jobs import traits
from rota.scheduler.rules.in_place import is_destructive

EARLIEST = timedelta(seconds=1)  # before it is due, that a replacement may be placed


def fills_slot(job: JobState, allocation: Allocation) -> bool:
    if allocation.slot is Slot.RELEASED:
        return False
    if allocation.is_active:
        return True
    if traits(job.spec).migrates:
        return allocation.slot is not Slot.HELD  # one that exited by itself leaves a gap
    if traits(job.spec).reruns and allocation.version < job.results_since:
        # A new version runs finished and failed work again. Interrupted work keeps its line.
        return allocation.slot is Slot.OWED and allocation.attempt_delay is None
    return True


def is_kept(job: JobState, allocation: Allocation) -> bool:
    """Whether its work is over, and stands although the job may have changed since."""
    over = not allocation.is_live and allocation.slot is not Slot.OWED
    return over and traits(job.spec).finishes and allocation.version >= job.results_since


def wants_replacement(job: JobState, allocation: Allocation, now: datetime) -> bool:
    """Whether its replacement should be placed now."""
    if traits(job.spec).is_daemon and allocation.slot is Slot.HELD:
        return not allocation.is_live
    return (
        allocation.slot is Slot.OWED
        and _is_due(allocation, now)
        and not held_by_deployment(job, allocation)
    )


def held_by_deployment(job: JobState, allocation: Allocation) -> bool:
    """A running deployment holds a reschedule until it counts as unhealthy; a failed one always."""
    deployment = job.current_deployment
    if deployment is None or allocation.deployment != deployment.id:
        return False
    if allocation.attempt_delay is None:
        return False
    if deployment.is_running:
        return allocation.healthy is not False
    return deployment.status is DeploymentStatus.FAILED


def gang_is_waiting(job: JobState, allocations: Iterable[Allocation], now: datetime) -> bool:
    """Whether a member may not be replaced yet, or ever, so that no other may start either."""
    return any(
        each.slot in (Slot.OWED, Slot.DENIED)
        and fills_slot(job, each)
        and not wants_replacement(job, each, now)
        and not is_destructive(job, each.group, each.version)
        for each in allocations
    )


def _is_due(allocation: Allocation, now: datetime) -> bool:
    if allocation.due_at is None:
        return True
    early = min(EARLIEST, (allocation.attempt_delay or timedelta(0)) / 5)
    return allocation.due_at <= now + early
