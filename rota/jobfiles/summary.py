"""The figures of a job that matter to placement, as JSON data."""

from datetime import timedelta
from typing import Any

from rota.projections.model.jobs import Group, Job, reschedule_policy
from rota.projections.model.policies import PreemptionRetry, Reschedule
from rota.scheduler.rules.preemption_retry import annotated_retry

_SECOND = timedelta(seconds=1)


def summarize(job: Job) -> dict[str, Any]:
    """`cpu`, `cores` and `memory_mb` are plain sums over a group's tasks, whenever they run."""
    return {
        "id": job.id,
        "type": str(job.type),
        "priority": job.priority,
        "datacenters": list(job.datacenters),
        "pool": job.pool,
        "queue": job.queue,
        "queue_priority": job.queue_priority,
        "priority_class": job.priority_class,
        "preemptible": job.preemptible,
        "preemption_retry": _preemption_retry(job),
        "gang": {"uniform_label": job.gang.uniform_label} if job.gang else None,
        "groups": [_group(job, group) for group in sorted(job.groups, key=lambda one: one.name)],
    }


def _preemption_retry(job: Job) -> dict[str, Any]:
    """What the job's field or else its annotations set. None is left to the platform."""
    own, annotated = job.preemption_retry or PreemptionRetry(), annotated_retry(job)
    return {
        "enabled": annotated.enabled if own.enabled is None else own.enabled,
        "max_retries": annotated.max_retries if own.max_retries is None else own.max_retries,
        "delay_s": None if own.delay is None else own.delay.total_seconds(),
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
        "devices": [
            {"name": device.name, "count": device.count, "share": device.share}
            for task in group.tasks
            for device in task.devices
        ],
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
