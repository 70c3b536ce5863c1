"""A group's policies. Nomad takes each field from the group, else the job, else its defaults."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from msgspec.structs import asdict

from rota.jobfiles.nomad.sections import Section
from rota.projections.model.durations import format_duration
from rota.projections.model.jobs import JobType
from rota.projections.model.policies import (
    BATCH_RESCHEDULE,
    SERVICE_RESCHEDULE,
    DelayFunction,
    Disconnect,
    HealthCheck,
    Migrate,
    Reconcile,
    Reschedule,
    Update,
)

_MIN_DELAY = timedelta(seconds=5)
_MIN_INTERVAL = timedelta(seconds=15)


def _refuse_block(name: str, settings: Section, job_type: JobType) -> None:
    # Nomad's JSON replies hold such blocks with every field at zero, which says nothing.
    is_json = isinstance(settings.place, tuple)
    if any(settings.values.values()) if is_json else settings.values:
        raise settings.error(name, f"a {job_type} job cannot have the {name} block")


def reschedule(settings: Section, job_type: JobType) -> Reschedule | None:
    if job_type in (JobType.SYSTEM, JobType.SYSBATCH):
        _refuse_block("reschedule", settings, job_type)
        return None
    default = BATCH_RESCHEDULE if job_type == JobType.BATCH else SERVICE_RESCHEDULE
    fields = asdict(default) | settings.values
    fields["delay_function"] = DelayFunction(fields["delay_function"])
    if fields.pop("unlimited", default.attempts == "unlimited"):
        attempts = settings.get("attempts", 0 if default.attempts == "unlimited" else 1)
        if attempts:
            fix = "unlimited = false" if "attempts" in settings else "attempts = 0"
            message = f"reschedule cannot be unlimited and have attempts; also set {fix}"
            raise settings.error("attempts", message)
        fields["attempts"] = "unlimited"
    elif fields["attempts"] == "unlimited":
        fields["attempts"] = 0
    policy = Reschedule(**fields)
    if policy.attempts != 0:
        _check_reschedule(policy, settings)
    return policy


def _check_reschedule(policy: Reschedule, settings: Section) -> None:
    if policy.delay < _MIN_DELAY:
        raise settings.error("delay", "the reschedule delay must be at least 5s")
    if policy.delay_function != DelayFunction.CONSTANT and policy.max_delay < policy.delay:
        key = "max_delay" if "max_delay" in settings else "delay"
        longest = format_duration(policy.max_delay)
        raise settings.error(key, f"max_delay, which is {longest}, must be at least the delay")
    if policy.attempts == "unlimited":
        return
    if policy.interval < _MIN_INTERVAL:
        raise settings.error("interval", "the reschedule interval must be at least 15s")
    if (fitting := _attempts_that_fit(policy)) < policy.attempts:
        interval = format_duration(policy.interval)
        message = f"with these delays, an interval of {interval} has room for {fitting} attempts"
        raise settings.error("attempts", f"{message}, not {policy.attempts}")


def _attempts_that_fit(policy: Reschedule) -> int:
    """By Nomad's reckoning: the delay grows until it passes `max_delay`, and then adds that."""
    if policy.delay_function == DelayFunction.CONSTANT:
        return policy.interval // policy.delay
    is_fibonacci = policy.delay_function == DelayFunction.FIBONACCI
    room = policy.interval if is_fibonacci else policy.interval - timedelta.resolution
    fitting, last = 0, timedelta(0)
    for delay in _growing(policy.delay, is_fibonacci):
        if delay > policy.max_delay:
            break
        if delay > room:
            return fitting
        fitting, last = fitting + 1, delay
    return fitting + (room if is_fibonacci else room - last) // policy.max_delay


def _growing(delay: timedelta, is_fibonacci: bool) -> Iterator[timedelta]:
    previous = timedelta(0)
    while True:
        yield delay
        previous, delay = delay, delay + (previous if is_fibonacci else delay)


def _with_health_check(settings: Section) -> dict[str, Any]:
    return settings.values | {"health_check": HealthCheck(settings.get("health_check", "checks"))}


def update(settings: Section, job_type: JobType) -> Update | None:
    if job_type in (JobType.BATCH, JobType.SYSBATCH):
        _refuse_block("update", settings, job_type)
        return None
    if settings.get("max_parallel") == 0:
        return None
    fields = _with_health_check(settings)
    fields.pop("stagger", None)
    return Update(**fields)


def migrate(settings: Section, job_type: JobType) -> Migrate:
    if job_type != JobType.SERVICE:
        _refuse_block("migrate", settings, job_type)
        return Migrate()
    return Migrate(**_with_health_check(settings))


def disconnect(group: Section) -> Disconnect | None:
    """The `disconnect` block, completed from the three keys that it replaced."""
    block = group.one("disconnect")
    policy = Disconnect(
        lost_after=block.get("lost_after") or group.get("max_client_disconnect") or None,
        replace=block.get("replace", not group.get("prevent_reschedule_on_lost")),
        reconcile=Reconcile(block.get("reconcile", "best_score")),
        stop_on_client_after=(
            block.get("stop_on_client_after") or group.get("stop_after_client_disconnect") or None
        ),
    )
    return None if policy == Disconnect() else policy
