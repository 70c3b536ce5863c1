"""Calling the host's own code, which may raise anything and may ignore being cancelled."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import anyio

T = TypeVar("T")

_CANCELS, _SECONDS_BETWEEN_CANCELS = 20, 0.1


class UserCodeError(RuntimeError):
    """Stands for its cause, which is no `Exception` and so would end a task or the loop."""


@contextmanager
def only_exceptions() -> Iterator[None]:
    """Turn `SystemExit`, a stray `CancelledError` and the like into `UserCodeError`."""
    task = _current_task()
    try:
        yield
    except Exception:
        raise
    except BaseException as error:
        is_cancelled = isinstance(error, asyncio.CancelledError) and task and task.cancelling()
        is_being_collected = _current_task() is not task
        if is_cancelled or is_being_collected:
            raise
        raise UserCodeError(describe_error(error)) from error


async def in_own_task(call: Callable[[], Awaitable[T]]) -> T:
    """Whatever the call does to the task that it runs in, the caller sees only an `Exception`."""

    async def run() -> T:
        with only_exceptions():
            return await call()

    task = asyncio.create_task(run())
    try:
        await asyncio.wait([task])
    finally:
        await force_to_end(task)
        if task.done() and not task.cancelled():
            task.exception()  # a caller that was cancelled has no use for it
    if task.cancelled():
        raise UserCodeError("CancelledError") from asyncio.CancelledError()
    return task.result()


async def force_to_end(task: "asyncio.Task[Any]") -> None:
    """Cancel the task again and again, and give up on it after 2 s."""
    with anyio.CancelScope(shield=True):
        for _ in range(_CANCELS):
            if not task.cancel():
                return
            await asyncio.wait([task], timeout=_SECONDS_BETWEEN_CANCELS)


def first_error(error: BaseException) -> BaseException:
    """What was raised to begin with, out of any groups."""
    if isinstance(error, BaseExceptionGroup):
        return first_error(error.exceptions[0])
    if isinstance(error, UserCodeError) and error.__cause__ is not None:
        return first_error(error.__cause__)
    return error


def error_text(error: BaseException) -> str:
    """Its message, as text that can be stored."""
    with suppress(BaseException):  # its `__str__` is the user's code too
        return str(error).encode(errors="backslashreplace").decode()
    return ""


def describe_error(error: BaseException, *, longest: int = 2000) -> str:
    error = first_error(error)
    name, text = type(error).__name__, error_text(error)[:longest]
    return f"{name}: {text}" if text else name


def _current_task() -> "asyncio.Task[Any] | None":
    with suppress(RuntimeError):  # no loop is running
        return asyncio.current_task()
    return None
