"""Time that costs nothing to wait for, and wall clocks that can be wrong."""

import asyncio
import selectors
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from rota import Clock

START = datetime(2025, 1, 1, tzinfo=UTC)
# Wall seconds in one second of the loop. Leases are polled in the loop's time, so a faster wall
# clock lets a run cover many minutes with few polls.
PACE = 10
_MOST_TURNS_IN_AN_INSTANT = 100_000


class StuckError(Exception):
    """The loop spins or sleeps for ever."""


class _Skipper(selectors.SelectSelector):
    """Where a real selector would wait, this one moves the time on."""

    now = 0.0
    _turns = 0

    def select(self, timeout=None):
        self._turns = 0 if timeout else self._turns + 1
        if timeout is None or self._turns > _MOST_TURNS_IN_AN_INSTANT:
            self._turns = 0
            raise StuckError("every task waits for ever" if timeout is None else "the loop spins")
        self.now += timeout
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._skipper = _Skipper()
        super().__init__(self._skipper)

    def time(self):
        return self._skipper.now


def elapsed():
    """True wall seconds since the run began."""
    return asyncio.get_running_loop().time() * PACE


async def pause(seconds):
    await asyncio.sleep(seconds / PACE)


class WallClock(Clock):
    """One machine's idea of the time."""

    def __init__(self):
        self._error = timedelta(0)
        self._jumped = asyncio.Event()

    def now(self):
        return START + timedelta(seconds=elapsed()) + self._error

    def jump(self, by):
        self._error += by
        self._jumped.set()
        self._jumped = asyncio.Event()

    async def sleep_until(self, when):
        while (left := (when - self.now()).total_seconds()) > 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(left / PACE):
                    await self._jumped.wait()
