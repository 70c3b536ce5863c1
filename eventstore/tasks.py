"""Small tools for tasks, which every layer uses."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio

T = TypeVar("T")


class Signal:
    """Wakes all who wait, in order of arrival. They check their own condition, before and after.

    It is tied to no event loop.
    """

    def __init__(self) -> None:
        self._waiters: dict[asyncio.Future[None], None] = {}

    def notify(self) -> None:
        if waiters := self._waiters:
            self._waiters = {}
            for waiter in waiters:
                if not waiter.done():
                    waiter.set_result(None)

    async def wait(self, *, first: bool = False) -> None:
        """With `first`, go to the front of the line."""
        waiter = asyncio.get_running_loop().create_future()
        if first:
            self._waiters = {waiter: None, **self._waiters}
        else:
            self._waiters[waiter] = None
        try:
            await waiter
        finally:
            self._waiters.pop(waiter, None)


async def in_thread(call: Callable[..., T], *arguments: object, abandon: bool = False) -> T:
    """Run a blocking call with no wait for the host's pools, which its own work may have filled.

    With `abandon`, a cancelled scope does not wait for the call to end.
    """
    return await anyio.to_thread.run_sync(
        call, *arguments, abandon_on_cancel=abandon, limiter=anyio.CapacityLimiter(1)
    )


async def to_the_end(work: Awaitable[object]) -> None:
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
