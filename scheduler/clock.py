"""The one source of time."""

import heapq
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import count

import anyio
from anyio.lowlevel import checkpoint

from rota.projections.errors import InvalidInputError
from rota.projections.reading.records import with_zone

# It returns True if it did something that may have stirred the others.
Settle = Callable[[], Awaitable[bool | None]]

_LONGEST_NAP_SECONDS = 1.0  # so that a jump of the wall clock is noticed
_MANUAL_START = datetime(2025, 1, 1, tzinfo=UTC)
_MANUAL_END = datetime(9000, 1, 1, tzinfo=UTC)  # leaves room for the longest deadlines


class Clock(ABC):
    """Where an engine gets the time. By default it is the system's."""

    @abstractmethod
    def now(self) -> datetime:
        """An aware time. It may jump either way."""

    @abstractmethod
    async def sleep_until(self, when: datetime) -> None:
        """Return once it is `when`."""

    @contextmanager
    def settling(self, settle: Settle) -> Iterator[None]:
        """A clock that moves by hand awaits `settle` before each move, and after the last."""
        yield


class SystemClock(Clock):
    def now(self) -> datetime:
        return datetime.now(UTC)

    async def sleep_until(self, when: datetime) -> None:
        while (left := (when - self.now()).total_seconds()) > 0:
            await anyio.sleep(min(left, _LONGEST_NAP_SECONDS))


class ManualClock(Clock):
    """Time that stands still until `advance` is called."""

    def __init__(self, start: datetime = _MANUAL_START) -> None:
        if with_zone(start) > _MANUAL_END:
            raise InvalidInputError(f"a clock cannot start after the year {_MANUAL_END.year}")
        self._now = start.astimezone(UTC)
        self._sleepers: list[tuple[datetime, int, anyio.Event]] = []
        self._arrivals = count()
        self._settlers: list[Settle] = []

    def now(self) -> datetime:
        return self._now

    async def sleep_until(self, when: datetime) -> None:
        if when <= self._now:
            return
        sleeper = (when, next(self._arrivals), anyio.Event())
        heapq.heappush(self._sleepers, sleeper)
        try:
            await sleeper[2].wait()
        finally:
            if not sleeper[2].is_set():
                self._sleepers.remove(sleeper)
                heapq.heapify(self._sleepers)

    @contextmanager
    def settling(self, settle: Settle) -> Iterator[None]:
        self._settlers.append(settle)
        try:
            yield
        finally:
            self._settlers.remove(settle)

    async def advance(self, by: timedelta) -> None:
        """Fire the deadlines on the way in order, and let every engine settle after each."""
        if not isinstance(by, timedelta) or by < timedelta(0):
            raise InvalidInputError(f"a clock is advanced by a timedelta of 0 or more, not {by!r}")
        if by > _MANUAL_END - self._now:
            raise InvalidInputError(f"a clock cannot be advanced past the year {_MANUAL_END.year}")
        end = self._now + by
        await self._settle()
        while self._sleepers and self._sleepers[0][0] <= end:
            self._now = max(self._now, self._sleepers[0][0])
            while self._sleepers and self._sleepers[0][0] <= self._now:
                heapq.heappop(self._sleepers)[2].set()
            await self._settle()
        self._now = max(self._now, end)

    async def _settle(self) -> None:
        await checkpoint()
        stirred = True
        while stirred:
            stirred = False
            for settle in list(self._settlers):
                stirred |= bool(await settle())
