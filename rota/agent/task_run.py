"""One call of a driver, and how it is stopped."""

import asyncio
import logging
from collections.abc import Callable
from datetime import timedelta
from inspect import isawaitable
from typing import Any

from rota.agent.drivers import CausedError, Driver, TaskContext, TaskError, error_names
from rota.agent.waiting import first_of, nap, steady
from rota.scheduler.user_code import describe_error, error_text, first_error, force_to_end

_LONGEST_MESSAGE = 2000

logger = logging.getLogger("rota.agent")


class TaskRun:
    """Stopping cancels the driver once, and after the task's `kill_timeout` over and over."""

    def __init__(self, driver: Driver, context: TaskContext, on_end: Callable[[], None]) -> None:
        self.context = context
        self.result: Any = None
        self.was_stopped = False
        self._error: CausedError | None = None
        self._has_returned = self._abandoned = False
        self._call = asyncio.create_task(self._run(driver), name=f"rota:{context.allocation.id}")
        self._call.add_done_callback(lambda _: on_end())

    @property
    def has_ended(self) -> bool:
        return self._call.done() or self._abandoned

    @property
    def error(self) -> CausedError | None:
        """Only a driver that has returned has succeeded. It may be cancelled before it begins."""
        if self._error is None and self.has_ended and not (self._has_returned or self.was_stopped):
            return CausedError("it was cancelled, and not by its agent")
        return self._error

    async def stop(
        self, *, timeout: timedelta | None = None, unless_cancelled: bool = False
    ) -> None:
        """With `unless_cancelled`, a cancellation that is under way counts as the first."""
        if self.has_ended:
            return
        self.was_stopped = True
        if not (unless_cancelled and self._call.cancelling()):
            self._call.cancel()
        timeout = self.context.task.kill_timeout if timeout is None else timeout
        await first_of(self.ended(), nap(steady(self.context.clock), timeout))
        await force_to_end(self._call)
        if not self._call.done():
            logger.error("%r ignores cancellation, and is left running", self.context)
            self._abandoned = True
            self._error = CausedError("its driver ignored cancellation, and may still be running")

    async def ended(self) -> None:
        await asyncio.wait([self._call])

    async def _run(self, driver: Driver) -> None:
        try:
            if not isawaitable(work := driver(self.context)):
                raise TaskError("its driver is not an async function")
            self.result = await work
            self._has_returned = True
        except asyncio.CancelledError:
            pass
        except BaseException as error:  # none may end the host
            self._error = _as_task_error(error)
            if not isinstance(first_error(error), TaskError):
                self.context.keep_failure(error)
            logger.info("%r failed", self.context, exc_info=True)


def _as_task_error(error: BaseException) -> CausedError:
    names = error_names(error := first_error(error))
    if not isinstance(error, TaskError):
        return CausedError(describe_error(error, longest=_LONGEST_MESSAGE), errors=names)
    message = error_text(error)[:_LONGEST_MESSAGE]
    if isinstance(error, CausedError):
        return error.worded(message)
    exit_code = getattr(error, "exit_code", None)  # a subclass may not set it
    return CausedError(message, exit_code=exit_code, errors=names)
