"""The engine's routines, run beside the host's own tasks."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

import anyio


class Background:
    """A task group inside a task of its own, so that one task can start it and another stop it.

    If a routine raises, the rest are cancelled and `on_crash` gets the error.
    """

    def __init__(
        self,
        routines: Sequence[Callable[[], Awaitable[None]]],
        on_crash: Callable[[BaseException], None],
    ) -> None:
        self._scope = anyio.CancelScope()
        self._task = asyncio.create_task(self._run(routines, on_crash))

    def cancel(self) -> None:
        self._scope.cancel()

    async def stop(self) -> None:
        self.cancel()
        await asyncio.wait([self._task])

    async def _run(
        self,
        routines: Sequence[Callable[[], Awaitable[None]]],
        on_crash: Callable[[BaseException], None],
    ) -> None:
        try:
            with self._scope:
                async with anyio.create_task_group() as group:
                    for routine in routines:
                        group.start_soon(routine)  # type: ignore[arg-type]
        except ExceptionGroup as errors:
            on_crash(errors.exceptions[0])
