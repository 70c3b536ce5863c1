"""What a function and a call can be told, and the job that this makes of a call."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from difflib import get_close_matches
from typing import Any, TypedDict

from rota.functions.calls import Call
from rota.projections.errors import InvalidInputError
from rota.projections.model.durations import Duration
from rota.projections.model.functions import ON_A_WORKER, driver_of
from rota.projections.model.jobs import DeviceRequest, Group, Job, JobType, Task
from rota.projections.model.policies import (
    After,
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
_KNOWN_AS = {  # in other task queues
    "gpu": "devices",
    "gpus": "devices",
    "num_gpus": "devices",
    "timeout": "time_limit",
    "eta": "start_at",
    "countdown": "delay",
    "expires": "expires_at",
    "lock": "concurrency",
    "task_id": "id",
}


class Options(TypedDict, total=False):
    """What both the decorator and `options` take."""

    name: str
    """What workers know it by. The default is its `__name__`."""
    cpu: int
    """The cpu that a call holds: by default 100, or 500 in a process. A core is 1000."""
    memory_mb: int
    """The memory that a call holds: by default 50. If it is given, it also limits a call in a
    process.
    """
    devices: Sequence[DeviceRequest]
    """The GPUs or other devices that a call needs."""
    constraints: Sequence[Constraint]
    """Tests that a worker's node must pass."""
    priority: int
    """From 1 to 100, and by default 50. Higher is more urgent."""
    queue: str
    """The queue whose share and limits it uses."""
    retries: int
    """How many more runs a call gets if it fails: by default 0."""
    retry_delay: Duration
    """The wait before each of those: by default 1 s."""
    backoff: bool
    """Double that wait each time, up to an hour."""
    retry_rules: Sequence[RetryRule]
    """The first that matches a failure decides it, and with none `retries` does."""
    time_limit: Duration | None
    """How long one run may take."""
    concurrency: Concurrency | int | None
    """How many calls of it run at a time, or a key that it shares with others."""
    max_running: int | None
    """How many items of a map run at a time."""
    max_failures: int | None
    """Once more items of a map than this have failed for good, the rest are given up."""


class CallOptions(Options, total=False):
    """The settings of a function, as `App.function` and `Function.options` take them.

    `id`, `delay`, `start_at`, `expires_at` and `after` are for one call, so only `options` takes
    those.
    """

    id: str | None
    """The same call under this id returns the first, and another is a `ConflictError`."""
    delay: Duration | None
    """The call starts no sooner than this long after it is submitted."""
    start_at: datetime | None
    """The call starts no sooner than this. The time needs a zone."""
    expires_at: datetime | None
    """If the call has not started by this time, it fails."""
    after: Sequence[Call[Any] | After | str]
    """Calls, or ids of jobs, that must succeed first. An `After` can wait for a failure instead."""


def check_names(given: Mapping[str, Any], known: Collection[str]) -> None:
    for name in given:
        if name in known:
            continue
        if name in CallOptions.__optional_keys__:
            hint = "; it is for one call, so give it to `options`"
        elif name in ("process", "cron", "time_zone"):
            hint = "; only the decorator takes it"
        else:
            near = [_KNOWN_AS[name]] if name in _KNOWN_AS else get_close_matches(name, known, 1)
            hint = f"; did you mean {near[0]!r}?" if near else ""
        raise InvalidInputError(f"there is no option {name!r} here{hint}")


def dependencies(options: CallOptions, arguments: Sequence[str]) -> Sequence[After]:
    """`arguments` are the ids of the calls whose results it takes."""
    if not isinstance(given := options.get("after", ()), list | tuple):
        raise InvalidInputError("after must be a list, as in after=[call]")
    named = [*arguments, *(each.id if isinstance(each, Call) else each for each in given)]
    if not all(isinstance(each, After | str) for each in named):
        raise InvalidInputError("after takes calls that were submitted, their ids, or `After`s")
    return tuple(dict.fromkeys(After(each) if isinstance(each, str) else each for each in named))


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
