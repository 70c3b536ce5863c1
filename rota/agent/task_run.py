"""One call of a driver, and how it is stopped."""

import asyncio
import logging
from collections.abc import Callable
from inspect import isawaitable
from typing import Any

from rota.agent.drivers import Driver, TaskContext, TaskError
from rota.agent.waiting import first_of, nap

_LAST_CANCELS, _LAST_CANCEL_SECONDS = 20, 0.1
_LONGEST_MESSAGE = 2000

logger = logging.getLogger("rota.agent")


class TaskRun:
    """Stopping cancels the driver once, and after the task's `kill_timeout` over and over."""

    def __init__(self, driver: Driver, context: TaskContext, on_end: Callable[[], None]) -> None:
        self.context = context
        self.result: Any = None
        self.error: TaskError | None = None
        self.was_stopped = False
        self._abandoned = False
        self._call = asyncio.create_task(self._run(driver), name=f"rota:{context.allocation.id}")
        self._call.add_done_callback(lambda _: on_end())

    @property
    def has_ended(self) -> bool:
        return self._call.done() or self._abandoned

    async def stop(self) -> None:
        if self.has_ended:
            return
        self.was_stopped = True
        self._call.cancel()
        await first_of(self.ended(), nap(self.context.clock, self.context.task.kill_timeout))
        for _ in range(_LAST_CANCELS):
            if not self._call.cancel():
                return
            await asyncio.wait([self._call], timeout=_LAST_CANCEL_SECONDS)
        if not self._call.done():
            logger.error("%r ignores cancellation, and is left running", self.context)
            self._abandoned = True
            self.error = TaskError("its driver ignored cancellation, and may still be running")

    def kill(self) -> None:
        self._call.cancel()

    async def ended(self) -> None:
        await asyncio.wait([self._call])

    async def _run(self, driver: Driver) -> None:
        try:
            if not isawaitable(work := driver(self.context)):
                raise TaskError("its driver is not an async function")
            self.result = await work
        except asyncio.CancelledError:
            if not self.was_stopped:
                self.error = TaskError("it was cancelled, and not by its agent")
        except (Exception, SystemExit, BaseExceptionGroup) as error:  # none may end the host
            logger.info("%r failed", self.context, exc_info=True)
            self.error = _as_task_error(error)


def _as_task_error(error: BaseException) -> TaskError:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    try:
        text = str(error)[:_LONGEST_MESSAGE].encode(errors="backslashreplace").decode()
    except Exception:  # its `__str__` is the user's code too
        text = ""
    if isinstance(error, TaskError):
        return TaskError(text, exit_code=error.exit_code)
    return TaskError(f"{type(error).__name__}: {text}" if text else type(error).__name__)
