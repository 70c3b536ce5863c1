"""One run of a function, wherever that is: from its stored arguments to how it ended."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from rota.agent.drivers import CausedError, TaskContext, TaskError, error_names
from rota.agent.output import failure_of
from rota.functions import values
from rota.functions.calls import in_order
from rota.functions.signature import Signature
from rota.projections.errors import ConflictError
from rota.projections.model.jobs import Job
from rota.projections.model.output import TaskFailure
from rota.scheduler.user_code import first_error


@dataclass(frozen=True, slots=True)
class Definition:
    """A function as its worker knows it. `schedule` is its periodic job, if it has one."""

    code: Callable[..., Any]
    signature: Signature
    template: Job
    is_async: bool
    is_process: bool
    schedule: Job | None


@dataclass(frozen=True, slots=True)
class Given:
    """Encoded arguments, and the results of the calls among them."""

    arguments: Mapping[str, Any]
    results: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Raised:
    failure: TaskFailure
    errors: list[str]
    exit_code: int | None


def payload_of(arguments: Mapping[str, Any], *, each: str | None = None) -> dict[str, Any]:
    """`each` is the parameter that takes the item."""
    return {"arguments": arguments} if each is None else {"arguments": arguments, "each": each}


async def given_to(task: TaskContext) -> Given:
    payload = task.payload or payload_of({})
    arguments, results = payload["arguments"], dict[str, Any]()
    if "each" in payload:
        arguments[payload["each"]] = task.item
    for id, count in dict(values.references(arguments) if task.inputs else ()).items():
        try:
            found = in_order(id, 1 if count is None else count, await task.inputs[id].results())
        except ConflictError as error:
            raise CausedError(str(error)) from None
        results[id] = found[0] if count is None else found
    return Given(arguments, results)


def run(code: Callable[..., Any], signature: Signature, given: Given) -> Any:
    """The encoded result or a `Raised`, or a coroutine that gives one of those.

    Only calling it tells which: a decorator may have wrapped an `async def` in a plain one.
    """
    try:
        args, kwargs = signature.decode(given.arguments, given.results)
        if inspect.iscoroutine(result := code(*args, **kwargs)):
            return _awaited(result, signature)
        return signature.encode_result(result)
    except BaseException as error:
        return raised(error)


async def _awaited(work: Awaitable[Any], signature: Signature) -> Any:
    try:
        return signature.encode_result(await work)
    except (asyncio.CancelledError, GeneratorExit):
        raise
    except BaseException as error:
        return raised(error)


def raised(error: BaseException) -> Raised:
    trace = error.__traceback__  # it starts in Rota's own code, which is of no interest
    while trace and trace.tb_frame.f_globals.get("__package__") == __package__:
        trace = trace.tb_next
    cause = first_error(error)
    exit_code = getattr(cause, "exit_code", None) if isinstance(cause, TaskError) else None
    return Raised(failure_of(error.with_traceback(trace)), error_names(cause), exit_code)


def concluded(task: TaskContext, ending: Any) -> Any:
    """The result, or raise the failure. Its text may quote arguments, so that stays out of the log.

    The parts of it that the job's retry rules ask for are in the log already, and are repeated.
    """
    if not isinstance(ending, Raised):
        return ending
    task.keep_failure(failure := ending.failure)
    whole = f"{failure.error}: {failure.message}"
    quoted = [e.message for e in task.group.retry_rules if e.message and e.message in whole]
    message = f"{failure.error}: ... {' ... '.join(quoted)} ..." if quoted else failure.error
    raise CausedError(message, exit_code=ending.exit_code, errors=ending.errors)
