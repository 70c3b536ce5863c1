"""Checks on the plain arguments of the engine's calls."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from rota.projections.allocations import AllocationStatus
from rota.projections.errors import InvalidInputError
from rota.projections.jobs import JobType
from rota.scheduler.builtin import BuiltinScheduler
from rota.scheduler.commands.reports import Report
from rota.scheduler.contract import Scheduler
from rota.scheduler.limits import (
    MAX_DURATION,
    MAX_INTEGER,
    MAX_MESSAGE_LENGTH,
    MAX_NAME_LENGTH,
    MAX_RESULT_BYTES,
)
from rota.scheduler.plain_data import validate_data, validate_text

_REPORTABLE = (AllocationStatus.RUNNING, AllocationStatus.COMPLETE, AllocationStatus.FAILED)
_LONGEST_ID = 4 * MAX_NAME_LENGTH  # a child's id is longer than its parent's


def name(value: object, what: str) -> str:
    return validate_text(value, what=what, limit=_LONGEST_ID)


def optional_name(value: object, what: str) -> str | None:
    return None if value is None else name(value, what)


def flag(value: object, what: str) -> bool:
    if not isinstance(value, bool):
        raise InvalidInputError(f"{what} must be True or False, not {type(value).__name__}")
    return value


def whole_number(value: object, what: str) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or abs(value) > MAX_INTEGER:
        raise InvalidInputError(f"{what} must be a whole number within 64 bits")
    return int(value)


def optional_number(value: object, what: str) -> int | None:
    return None if value is None else whole_number(value, what)


def after(value: object) -> int:
    if (position := whole_number(value, "after")) < 0:
        raise InvalidInputError("after must not be negative")
    return position


def timeout(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not value >= 0:
        raise InvalidInputError("timeout must be a number of seconds, and not negative")
    return value


def optional_duration(value: object, what: str) -> timedelta | None:
    if value is None or (isinstance(value, timedelta) and timedelta(0) <= value <= MAX_DURATION):
        return value
    raise InvalidInputError(
        f"{what} must be None or a timedelta from 0 to {MAX_DURATION.days} days"
    )


def report(
    status: str,
    healthy: bool | None,
    reason: str | None,
    exit_code: int | None,
    message: str,
    result: Any,
) -> Report:
    if status not in _REPORTABLE:
        raise InvalidInputError(f"a node reports {', '.join(_REPORTABLE)}, and not {status!r}")
    content = None
    if result is not None:
        if status == AllocationStatus.RUNNING:
            raise InvalidInputError("only a report of complete or failed can carry a result")
        content = validate_data(result, what="the result", limit=MAX_RESULT_BYTES)
    return Report(
        status=AllocationStatus(status),
        healthy=None if healthy is None else flag(healthy, "healthy"),
        reason=optional_name(reason, "the reason") or None,
        exit_code=optional_number(exit_code, "the exit code"),
        message=validate_text(message, what="the message", limit=MAX_MESSAGE_LENGTH),
        result=content,
    )


def schedulers(given: Scheduler | Mapping[str, Scheduler] | None) -> dict[JobType, Scheduler]:
    """One scheduler for each job type. The built-in one serves those that are not given."""
    if given is not None and not isinstance(given, Mapping):
        given = dict.fromkeys(JobType, given)
    chosen: dict[JobType, Scheduler] = dict.fromkeys(JobType, BuiltinScheduler())
    for kind, scheduler in (given or {}).items():
        if kind not in chosen:
            raise InvalidInputError(f"schedulers are for {', '.join(JobType)}, and not {kind!r}")
        for field in ("name", "version"):
            name(getattr(scheduler, field, None), f"a scheduler's {field}")
        if not callable(getattr(scheduler, "plan", None)):
            raise InvalidInputError(f"the scheduler {scheduler.name!r} has no `plan` method")
        chosen[JobType(kind)] = scheduler
    return chosen
