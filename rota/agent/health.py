"""When an allocation is healthy."""

from functools import partial

from rota.agent.group_run import GroupRun
from rota.agent.waiting import first_of, until
from rota.projections.model.allocations import Allocation
from rota.projections.model.jobs import Job, JobType
from rota.projections.model.policies import HealthCheck, Migrate, Update
from rota.scheduler.clock import Clock


def health_policy(job: Job, allocation: Allocation) -> Update | Migrate | None:
    """The rules by which the agent owes a verdict: a deployment's, or else those for drains."""
    if (group := job.group(allocation.group)) is None:
        return None
    if allocation.deployment is not None:
        update = group.update or Update()
        return None if update.health_check is HealthCheck.MANUAL else update
    judged = group.migrate.health_check in (HealthCheck.TASK_STATES, HealthCheck.CHECKS)
    return group.migrate if judged and job.type is JobType.SERVICE else None


async def judge(tasks: GroupRun, policy: Update | Migrate, clock: Clock) -> bool:
    """Whether the tasks stay up for `min_healthy_time` on end, before `healthy_deadline`."""
    if policy.health_check is HealthCheck.RUNNING:
        return True
    healthy, checked = False, policy.health_check is HealthCheck.CHECKS
    is_up = partial(tasks.is_up, checked=checked)

    async def stay_up() -> None:
        nonlocal healthy
        while not healthy:
            await until(is_up, tasks.changed)
            due = clock.now() + policy.min_healthy_time
            await first_of(clock.sleep_until(due), *([tasks.relapsed.wait()] if checked else []))
            healthy = clock.now() >= due and is_up()

    if policy.healthy_deadline:
        await first_of(stay_up(), clock.sleep_until(clock.now() + policy.healthy_deadline))
    else:
        await stay_up()
    return healthy
