"""Small tools for the engine's tasks."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

import anyio


class Signal:
    """Wakes all who wait. They check their own condition, before waiting and after."""

    def __init__(self) -> None:
        self._event: anyio.Event | None = None

    def notify(self) -> None:
        if self._event is not None:
            self._event.set()
            self._event = None

    async def wait(self) -> None:
        self._event = self._event or anyio.Event()
        await self._event.wait()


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


async def to_the_end(work: Awaitable[None]) -> None:
    """Finish `work` even if the caller is cancelled, and pass the cancellation on afterwards."""
    task = asyncio.ensure_future(work)
    cancellation: asyncio.CancelledError | None = None
    with anyio.CancelScope(shield=True):
        while not task.done():
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError as error:
                cancellation = error
    task.result()
    if cancellation is not None:
        raise cancellation
