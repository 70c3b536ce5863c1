"""How far a deployment lets a group move on."""

from collections.abc import Sequence
from dataclasses import dataclass

from rota.projections.model.allocations import Allocation
from rota.projections.model.deployments import DeploymentStatus, GroupProgress
from rota.projections.model.job_state import JobState
from rota.projections.model.plans import Rollout
from rota.projections.model.policies import Update


@dataclass(frozen=True, slots=True)
class Pace:
    """`allowance` bounds destructive updates, and is None where nothing does."""

    allowance: int | None = None
    canaries: int = 0  # how many are wanted; 0 once they are promoted
    failed: bool = False
    healthy: bool = True

    @property
    def halted(self) -> bool:
        return self.failed or self.canaries > 0


def pace_of(
    job: JobState,
    group: str,
    update: Update | None,
    members: Sequence[Allocation],
    canaries_if_new: int,
) -> Pace:
    """`members` are the allocations that fill the group's slots and stay in them."""
    deployment = job.current_deployment
    if deployment is None:
        return Pace(update.max_parallel, canaries_if_new) if update else Pace()
    if deployment.status is DeploymentStatus.SUCCESSFUL:
        return Pace()
    progress = deployment.progress(group) or GroupProgress(group=group, desired=0)
    verdicts = [each.healthy for each in members if each.deployment == deployment.id]
    allowance = None
    if update is not None:
        allowance = 0 if False in verdicts else update.max_parallel - verdicts.count(None)
    return Pace(
        allowance,
        progress.canaries if progress.awaits_promotion else 0,
        failed=not deployment.is_running,
        healthy=not progress.is_behind,
    )


def rollouts_for(
    job: JobState, group: str, update: Update | None, desired: int, pace: Pace
) -> list[Rollout]:
    """A version gets one deployment, with its first plan that places or updates anything."""
    if update is None or not desired or job.current_deployment is not None:
        return []
    return [Rollout(group, desired, pace.canaries)]
