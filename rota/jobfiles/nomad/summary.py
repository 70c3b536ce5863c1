"""The figures of a job that matter to placement, as JSON data."""

from datetime import timedelta
from typing import Any

from rota.projections.jobs import Group, Job, reschedule_policy
from rota.projections.policies import Reschedule

_SECOND = timedelta(seconds=1)


def summarize(job: Job) -> dict[str, Any]:
    """`cpu`, `cores` and `memory_mb` are plain sums over a group's tasks, whenever they run."""
    return {
        "id": job.id,
        "type": str(job.type),
        "priority": job.priority,
        "datacenters": list(job.datacenters),
        "groups": [_group(job, group) for group in sorted(job.groups, key=lambda one: one.name)],
    }


def _group(job: Job, group: Group) -> dict[str, Any]:
    policy = reschedule_policy(job, group)
    cores = sum(task.cores for task in group.tasks)
    return {
        "name": group.name,
        "count": group.count,
        "cpu": sum(task.cpu for task in group.tasks),
        **({"cores": cores} if cores else {}),
        "memory_mb": sum(task.memory_mb for task in group.tasks),
        "static_ports": {port.label: port.static for port in group.ports if port.static},
        "dynamic_ports": sorted(port.label for port in group.ports if not port.static),
        "reschedule": _reschedule(policy) if policy else None,
    }


def _reschedule(policy: Reschedule) -> dict[str, Any]:
    is_unlimited = policy.attempts == "unlimited"
    return {
        "attempts": 0 if is_unlimited else policy.attempts,
        "interval_s": policy.interval // _SECOND,
        "delay_s": policy.delay // _SECOND,
        "delay_function": str(policy.delay_function),
        "max_delay_s": policy.max_delay // _SECOND,
        "unlimited": is_unlimited,
    }
