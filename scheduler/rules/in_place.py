"""Whether a new version of a job can take its allocations over in place."""

from msgspec.structs import replace

from rota.projections.model.job_state import JobState
from rota.projections.model.jobs import Group, Job, Task
from rota.projections.model.resources import asked_by_group, asked_by_task

_SEALED_IN_PLACE = "extras"


def is_destructive(job: JobState, group: str, version: int) -> bool:
    """Whether an allocation of `group` at `version` must be replaced to run the current one."""
    if version == job.version:
        return False
    old, new = job.spec_of(version), job.spec
    if old.gang != new.gang:
        return True
    # A gang restarts as a unit, whichever of its groups changed.
    names = [each.name for each in new.groups] if new.gang else [group]
    return any(_footprint(old, old.group(n)) != _footprint(new, new.group(n)) for n in names)


def changes_only_limits(old: Job, new: Job) -> bool:
    """Whether the work itself is the same, and only when and how often it may run has changed."""
    return _without_limits(old) == _without_limits(new)


def _without_limits(job: Job) -> Job:
    groups = [
        replace(each, max_running=None, max_failures=None, time_limit=None, retry_rules=())
        for each in job.groups
    ]
    return replace(job, groups=groups, after=(), start_at=None, expires_at=None, concurrency=None)


def _footprint(job: Job, group: Group | None) -> object:
    """All that a running allocation was started with."""
    if group is None:
        return None
    return (
        job.sealed.get("payload"),
        asked_by_group(group),
        group.sticky,
        {port.label: port for port in group.ports},
        _sealed(group),
        {task.name: _task_footprint(job, group, task) for task in group.tasks},
    )


def _task_footprint(job: Job, group: Group, task: Task) -> object:
    sizes = (asked_by_task(task), task.cores, task.memory_max_mb, task.devices)
    meta = {**job.meta, **group.meta, **task.meta}
    return (task.driver, task.lifecycle, sizes, meta, _sealed(task))


def _sealed(owner: Group | Task) -> dict[str, str]:
    return {field: digest for field, digest in owner.sealed.items() if field != _SEALED_IN_PLACE}
