"""What a function and a call can be told, and the job that this makes of a call."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from difflib import get_close_matches
from typing import Any, TypedDict

from rota.projections.errors import InvalidInputError
from rota.projections.model.durations import Duration
from rota.projections.model.functions import ON_A_WORKER, driver_of
from rota.projections.model.jobs import DeviceRequest, Group, Job, JobType, Task
from rota.projections.model.policies import (
    Concurrency,
    DelayFunction,
    PreemptionRetry,
    Reschedule,
    RetryAction,
    RetryRule,
)
from rota.projections.model.preferences import Constraint
from rota.projections.model.reasons import Reason
from rota.scheduler.validation import arguments as check

INTERRUPTIONS = 10  # of each of the two kinds, before a call fails
_CPU, _CPU_OF_A_PROCESS, _MEMORY_MB = 100, 500, 50
_RETRY_DELAY, _LONGEST_BACKOFF = timedelta(seconds=1), timedelta(hours=1)
_PLACE = 100  # in its queue, which leaves room ahead for the calls that it makes
_WHEN_STOPPED = PreemptionRetry(enabled=True, max_retries=INTERRUPTIONS)


class Options(TypedDict, total=False):
    """What both the decorator and `options` take."""

    name: str
    cpu: int
    memory_mb: int
    devices: Sequence[DeviceRequest]
    constraints: Sequence[Constraint]
    priority: int
    queue: str
    retries: int
    retry_delay: Duration
    backoff: bool
    retry_rules: Sequence[RetryRule]
    time_limit: Duration | None
    concurrency: Concurrency | int | None
    max_running: int | None
    max_failures: int | None


class CallOptions(Options, total=False):
    """What `options` takes."""

    id: str | None
    delay: Duration | None
    start_at: datetime | None


def check_names(given: Mapping[str, Any], known: Collection[str]) -> None:
    for name in given:
        if name in known:
            continue
        if name in CallOptions.__optional_keys__:
            hint = "; it is for one call, so give it to `options`"
        elif name in ("process", "cron", "time_zone"):
            hint = "; only the decorator takes it"
        else:
            near = get_close_matches(name, known, 1)
            hint = f"; did you mean {near[0]!r}?" if near else ""
        raise InvalidInputError(f"there is no option {name!r} here{hint}")


def template(options: CallOptions, *, process: bool) -> Job:
    """The job of a call, but for its id, its arguments and its time."""
    name, concurrency = options["name"], options.get("concurrency")
    task = Task(
        "main",
        driver=driver_of(name),
        cpu=options.get("cpu", _CPU_OF_A_PROCESS if process else _CPU),
        memory_mb=options.get("memory_mb", _MEMORY_MB),
        memory_max_mb=options.get("memory_mb"),  # only a size that was asked for is a limit
        devices=options.get("devices", ()),
    )
    group = Group(
        "main",
        tasks=(task,),
        constraints=options.get("constraints", ()),
        max_running=options.get("max_running"),
        max_failures=options.get("max_failures"),
        time_limit=options.get("time_limit"),
        reschedule=_reschedule(options),
        retry_rules=_with_interruptions(options.get("retry_rules", ())),
    )
    return Job(
        name,
        type=JobType.BATCH,
        groups=(group,),
        constraints=(ON_A_WORKER,),
        priority=options.get("priority", 50),
        queue=options.get("queue", "default"),
        queue_priority=_PLACE,
        preemption_retry=_WHEN_STOPPED,
        concurrency=Concurrency(name, concurrency) if isinstance(concurrency, int) else concurrency,
    )


def _reschedule(options: Options) -> Reschedule:
    retries = options.get("retries", 0)
    if type(retries) is not int or retries < 0:
        raise InvalidInputError("retries must be a whole number, from 0")
    delay = check.duration(options.get("retry_delay", _RETRY_DELAY), "retry_delay")
    if options.get("backoff"):
        return Reschedule(max_total=retries, delay=delay, max_delay=max(delay, _LONGEST_BACKOFF))
    return Reschedule(max_total=retries, delay=delay, delay_function=DelayFunction.CONSTANT)


def _with_interruptions(rules: Sequence[RetryRule]) -> Sequence[RetryRule]:
    """Without a rule, work on a lost node would run again without end, and drained work never."""
    if not isinstance(rules, list | tuple) or not all(isinstance(e, RetryRule) for e in rules):
        raise InvalidInputError("retry_rules must be a list of RetryRule")
    covered = {reason for each in rules for reason in each.reasons}
    left = [each.value for each in (Reason.NODE_LOST, Reason.DRAINED) if each not in covered]
    last = RetryRule(RetryAction.RETRY, reasons=left, limit=INTERRUPTIONS, delay=timedelta(0))
    return (*rules, last) if left else rules
