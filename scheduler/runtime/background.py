"""The engine's routines, run beside the host's own tasks."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

import anyio

from rota.scheduler.user_code import first_error


class Background:
    """A task group inside a task of its own, so that one task can start it and another stop it.

    If a routine raises, the rest are cancelled and `on_crash` gets the error. It gets a
    `CancelledError` if the host cancels them, as `asyncio.run` does with all tasks at its end.
    """

    def __init__(
        self,
        routines: Sequence[Callable[[], Awaitable[None]]],
        on_crash: Callable[[BaseException], None],
    ) -> None:
        self._scope, self._on_crash = anyio.CancelScope(), on_crash
        self._task = asyncio.create_task(self._run(routines))
        self._task.add_done_callback(self._on_end)  # it may be cancelled before it has begun

    def cancel(self) -> None:
        self._scope.cancel()

    async def stop(self) -> None:
        self.cancel()
        await asyncio.wait([self._task])

    async def _run(self, routines: Sequence[Callable[[], Awaitable[None]]]) -> None:
        with self._scope:
            async with anyio.create_task_group() as group:
                for routine in routines:
                    group.start_soon(routine)  # type: ignore[arg-type]
            if group.cancel_scope.cancel_called and not self._scope.cancel_called:
                raise asyncio.CancelledError  # one routine was, which the group keeps quiet

    def _on_end(self, task: "asyncio.Task[None]") -> None:
        if task.cancelled():
            self._on_crash(asyncio.CancelledError())
        elif (error := task.exception()) is not None:
            self._on_crash(first_error(error))
