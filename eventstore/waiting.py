"""Waiting for a log to grow, and for work that must not be left half done."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

import anyio
from anyio.lowlevel import checkpoint

from rota.eventstore.entry import Tip


class Signal:
    """Wakes whoever is waiting, in order of arrival. It is tied to no event loop."""

    def __init__(self) -> None:
        self._waiters: dict[asyncio.Event, None] = {}

    def fire(self) -> None:
        for waiter in self._waiters:
            waiter.set()

    async def wait(self) -> None:
        waiter = asyncio.Event()
        self._waiters[waiter] = None
        try:
            await waiter.wait()
        finally:
            del self._waiters[waiter]


class TipWatch:
    """Lets any number of tasks wait for a position, while only one of them asks the database."""

    def __init__(self, tip: Callable[[], Awaitable[Tip]], poll_seconds: float) -> None:
        self._tip = tip
        self._poll_seconds = poll_seconds
        self._position = 0
        self._polling = False
        self._nudged = False
        self._changed = Signal()

    def reached(self, position: int) -> None:
        if position > self._position:
            self._position = position
            self._changed.fire()

    def nudge(self) -> None:
        """Have the database asked now, not at the next poll."""
        self._nudged = True
        self._changed.fire()

    def reset(self) -> None:
        self._position = 0
        self.nudge()

    async def wait(self, after: int) -> None:
        await checkpoint()
        while self._position <= after:
            if self._polling:
                await self._changed.wait()
            else:
                await self._poll_until_past(after)

    async def _poll_until_past(self, after: int) -> None:
        self._polling = True
        try:
            while self._position <= after:
                self._nudged = False
                self.reached((await self._tip()).position)
                if self._position <= after and not self._nudged:
                    with anyio.move_on_after(self._poll_seconds):
                        await self._changed.wait()
        finally:
            self._polling = False
            self._changed.fire()  # another waiter takes over


async def run_to_end(work: Coroutine[Any, Any, object]) -> None:
    """Finish `work` even if the caller is cancelled, and only then pass the cancellation on."""
    task = asyncio.create_task(work)
    try:
        await asyncio.wait([task])
    except asyncio.CancelledError:
        with anyio.CancelScope(shield=True):
            await asyncio.wait([task])
        if not task.cancelled():
            task.exception()  # the cancellation matters more
        raise
    task.result()
