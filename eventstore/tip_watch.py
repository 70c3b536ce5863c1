"""Waiting for a log to grow."""

from collections.abc import Awaitable, Callable

import anyio
from anyio.lowlevel import checkpoint

from rota.eventstore.entry import Tip
from rota.eventstore.tasks import Signal


class TipWatch:
    """Lets any number of tasks wait for a position, while only one of them asks the database."""

    def __init__(self, tip: Callable[[], Awaitable[Tip]], poll_seconds: float) -> None:
        self._tip = tip
        self.poll_seconds = poll_seconds
        self._position = 0
        self._polling = False
        self._nudged = False
        self._just_seen = False
        self._changed = Signal()

    def appended(self, position: int) -> None:
        """This store has just written the log's end, so the next poll can wait its turn."""
        self._just_seen = True
        self.reached(position)

    def reached(self, position: int) -> None:
        if position > self._position:
            self._position = position
            self._changed.notify()

    def nudge(self) -> None:
        """Have the database asked now, not at the next poll."""
        self._nudged = True
        self._changed.notify()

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
                stale = self._nudged or not self._just_seen
                self._nudged = self._just_seen = False
                if stale:
                    self.reached((await self._tip()).position)
                if self._position <= after and not self._nudged:
                    with anyio.move_on_after(self.poll_seconds):
                        await self._changed.wait()
        finally:
            self._polling = False
            self._changed.notify()  # another waiter takes over
