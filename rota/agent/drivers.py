"""What a driver is given, and how it says that its task failed."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from rota.agent.jobs import Input
from rota.agent.output import Outbox, failure_of
from rota.eventstore import RotaError
from rota.projections.errors import InvalidInputError
from rota.projections.model.allocations import Allocation
from rota.projections.model.frozen import EMPTY
from rota.projections.model.jobs import Group, Job, Task
from rota.projections.model.nodes import Node
from rota.projections.model.output import TaskFailure
from rota.projections.model.reasons import Reason
from rota.projections.model.resources import DeviceGrant
from rota.scheduler.clock import Clock
from rota.scheduler.rules.limits import MAX_ERROR_NAMES
from rota.scheduler.runtime.output import checked_fraction
from rota.scheduler.validation.arguments import flag, optional_number

DEFAULT = "default"


class TaskError(RotaError):
    """A task's failure, recorded with just this message, and with `exit_code` if there is one."""

    def __init__(self, message: str, *, exit_code: int | None = None) -> None:
        super().__init__(message)
        self.exit_code = optional_number(exit_code, "the exit code")
        """What retry rules' `exit_codes` are matched with."""


class CausedError(TaskError):
    """A failure with all that retry rules can match. Rota's own drivers raise it."""

    def __init__(
        self,
        message: str,
        *,
        exit_code: int | None = None,
        reason: str = Reason.TASK_FAILED,
        errors: Sequence[str] = (),
    ) -> None:
        super().__init__(message, exit_code=exit_code)
        self.reason, self.errors = reason, errors

    def worded(self, message: str) -> "CausedError":
        return CausedError(
            message, exit_code=self.exit_code, reason=self.reason, errors=self.errors
        )


def error_names(error: BaseException) -> list[str]:
    """Its class and then the bases, nearest first."""
    kinds = [each for each in type(error).__mro__ if each is not object]
    return list(dict.fromkeys(each.__name__ for each in kinds))[:MAX_ERROR_NAMES]


@dataclass(slots=True)
class Leash:
    """Between a run and work of it that cannot be cancelled, such as a thread."""

    is_pulled: bool = False
    holds: "list[asyncio.Future[Any]]" = field(default_factory=list)


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class TaskContext:
    """One run of one task, as its driver sees it."""

    job: Job
    """The job, as it was when the allocation started."""
    group: Group
    """The task's group."""
    task: Task
    """The task."""
    allocation: Allocation
    """The allocation, as it was when it started."""
    node: Node
    """The node that it runs on."""
    clock: Clock
    """The agent's. Wait with its `sleep_until` to follow a `ManualClock` too."""
    _on_health: Callable[[bool], None] = field(default=lambda _: None)
    _outbox: Outbox | None = None
    inputs: Mapping[str, Input] = EMPTY
    """How each job ended that this one waited for, by id."""
    _item: Any = None
    _leash: Leash = field(default_factory=Leash)

    def __repr__(self) -> str:  # the job holds secrets
        return f"<TaskContext {self.task.name!r} of {self.allocation.name!r}>"

    @property
    def config(self) -> dict[str, Any]:
        """A copy of the task's config."""
        return dict(_thawed(self.task.config))

    @property
    def env(self) -> dict[str, str]:
        """A copy of the task's environment variables."""
        return dict(self.task.env)

    @property
    def payload(self) -> Any:
        """A copy of the job's payload."""
        return _thawed(self.job.payload)

    @property
    def item(self) -> Any:
        """The one of its group's `items` that belongs to its index."""
        return _thawed(self._item)

    @property
    def meta(self) -> dict[str, str]:
        """The job's, overridden by the group's and then by the task's."""
        return {**self.job.meta, **self.group.meta, **self.task.meta}

    @property
    def ports(self) -> Mapping[str, int]:
        """By the group's labels, or by this task's own where its job file gives it some."""
        ports = self.allocation.ports
        own = own_ports(self.task).items()
        return {**ports, **{name: ports[label] for name, label in own if label in ports}}

    @property
    def devices(self) -> tuple[DeviceGrant, ...]:
        """The devices that this task was granted."""
        return tuple(grant for grant in self.allocation.devices if grant.task == self.task.name)

    @property
    def fencing_token(self) -> int:
        """Greater than that of every run that was placed before this one."""
        return self.allocation.position

    @property
    def is_stopping(self) -> bool:
        """Whether the run has been told to stop. A thread gets no cancellation, and can ask."""
        return self._leash.is_pulled

    def hold_room(self, until: "asyncio.Future[Any]") -> None:
        """Keep the run's room taken until then, even after a stop, for as long as the agent stays.

        It is for work that cannot be cancelled, such as a thread.
        """
        self._leash.holds.append(until)

    def set_healthy(self, healthy: bool) -> None:
        """Say whether the task passes its own checks. Only `health_check="checks"` asks."""
        self._on_health(flag(healthy, "healthy"))

    def log(self, text: str, *, end: str = "\n") -> None:
        """Add `text` to the run's output, and then `end` unless it ends so already.

        Like `progress` and `keep_failure`, it never waits, and any thread may call it.
        """
        if not isinstance(text, str):
            raise InvalidInputError(f"log takes text, not {type(text).__name__}")
        if self._outbox is not None:
            self._outbox.write(text if text.endswith(end) else text + end)

    def progress(self, fraction: float, message: str = "") -> None:
        """Say how far the run has come, from 0 to 1. Only the last is kept."""
        fraction = checked_fraction(fraction)
        if not isinstance(message, str):
            raise InvalidInputError(f"the message must be text, not {type(message).__name__}")
        if self._outbox is not None:
            self._outbox.set_progress(fraction, message)

    def keep_failure(self, error: BaseException | TaskFailure) -> None:
        """Keep an error's text and traceback with the output, where they can be erased.

        Raise a `TaskError` after it, whose message is all that goes into the log.
        """
        if self._outbox is not None:
            self._outbox.keep_failure(
                error if isinstance(error, TaskFailure) else failure_of(error)
            )


Driver = Callable[[TaskContext], Awaitable[Any]]


def own_ports(task: Task) -> Mapping[str, str]:
    """The labels that a job file gave to ports of this task, with the group's label for each."""
    labels: Mapping[str, str] = task.extras.get("own_ports", {})
    return labels


def check_drivers(drivers: Mapping[str, Driver], node: Node) -> dict[str, Driver]:
    if not isinstance(drivers, Mapping) or not drivers:
        raise InvalidInputError("drivers must map at least one name to an async function")
    for name, driver in drivers.items():
        if not isinstance(name, str) or not name:
            raise InvalidInputError(
                f"a driver needs a name; {DEFAULT!r} runs the tasks that name none"
            )
        if not callable(driver):
            raise InvalidInputError(f"the driver {name!r} is not an async function")
    if missing := [name for name in node.drivers if name not in drivers]:
        raise InvalidInputError(f"node {node.name!r} lists drivers that were not given: {missing}")
    return dict(drivers)


def driver_for(task: Task, drivers: Mapping[str, Driver]) -> Driver:
    """A task that names no driver gets the agent's only one, or else its default."""
    name = task.driver or (next(iter(drivers)) if len(drivers) == 1 else DEFAULT)
    if name not in drivers:
        wanted = f"the driver {name!r}" if task.driver else f"a driver, or one named {DEFAULT!r}"
        raise TaskError(f"task {task.name!r} needs {wanted}; this agent has {sorted(drivers)}")
    return drivers[name]


def _thawed(value: object) -> Any:
    return msgspec.json.decode(msgspec.json.encode(value))
