"""The leader's housekeeping, which reads and writes the store for longer than a timer may."""

import logging
from abc import ABC, abstractmethod
from datetime import datetime, timedelta
from pathlib import Path

import anyio

from rota.eventstore import EventStore, RotaError
from rota.eventstore.checks import LARGEST_INTEGER
from rota.projections.reading.archiving import SEGMENT_ENTRIES, archive_log
from rota.projections.reading.records import from_microseconds, to_microseconds
from rota.scheduler.changes import Touched
from rota.scheduler.clock import Clock
from rota.scheduler.runtime.journal import Journal
from rota.scheduler.runtime.leadership import Leadership

_AFTER_FAILURE = timedelta(minutes=1)
_SHORTEST_REST, _LONGEST_REST = timedelta(seconds=1), timedelta(minutes=1)

logger = logging.getLogger("rota")


class Chore(ABC):
    """It runs when it is asked to, and rests after each round for a small part of its `period`."""

    def __init__(self, what: str, journal: Journal, leadership: Leadership, clock: Clock) -> None:
        self._what, self._journal, self._leadership, self._clock = what, journal, leadership, clock
        self._due: datetime | None = None
        self._rested_at = clock.now()
        self._is_busy = False
        self._nap = anyio.CancelScope()
        self._nap_until: datetime | None = None

    @property
    @abstractmethod
    def period(self) -> timedelta | None:
        """The age at which things are due, or None if they never are."""

    @abstractmethod
    def _notice(self, touched: Touched) -> None: ...

    @abstractmethod
    async def _work(self, horizon: datetime) -> datetime | None:
        """See to all up to that time. Return the time of the oldest thing that is left, if any."""

    @property
    def is_idle(self) -> bool:
        if self._is_busy or self._due is None or not self._leadership.leads:
            return not self._is_busy
        return self._nap_until == self._due > self._clock.now() and not self._nap.cancel_called

    def observe(self, touched: Touched) -> None:
        self._notice(touched)
        if self._nap_until != self._due and self._leadership.leads:
            self._nap.cancel()

    def ask(self, when: datetime | None = None) -> None:
        """Have a round by then, or by default as soon as it has rested."""
        when = max(when or self._rested_at, self._rested_at)
        if self.period is not None and (self._due is None or when < self._due):
            self._due = when
            self._nap.cancel()

    def take_charge(self) -> None:
        self._due = None
        self.ask()

    async def run(self) -> None:
        while True:
            due = self._due if self._leadership.leads else None
            if due is not None and due <= self._clock.now():
                await self._round()
                continue
            with anyio.CancelScope() as self._nap:
                self._nap_until = due
                self._journal.changed.notify()
                await (anyio.sleep_forever() if due is None else self._clock.sleep_until(due))

    async def _round(self) -> None:
        self._due, now = None, self._clock.now()
        if (period := self.period) is None:
            return
        self._is_busy = True
        self._rested_at = now + min(max(period / 60, _SHORTEST_REST), _LONGEST_REST)
        try:
            if oldest := await self._work(now - period):
                self.ask(oldest + period)
        except RotaError as error:
            if not self._journal.is_closed:
                logger.warning("%s failed, and is tried again in a minute: %s", self._what, error)
            self._due, self._rested_at = None, self._clock.now() + _AFTER_FAILURE
            self.ask()
        finally:
            self._is_busy = False


class Archiving(Chore):
    """It waits for enough old entries, or until the oldest is twice as old."""

    def __init__(
        self,
        store: EventStore,
        folder: Path,
        after: timedelta,
        journal: Journal,
        leadership: Leadership,
        clock: Clock,
    ) -> None:
        super().__init__(f"archiving into {folder}", journal, leadership, clock)
        self._store, self._folder, self._after = store, folder, after
        self._look_at = 0  # the position at which the next cut may have come nearer

    @property
    def period(self) -> timedelta:
        return self._after

    @property
    def _step(self) -> int:
        """Each cut reads and writes a whole state, so a larger one waits for more."""
        state = self._journal.head
        return max(SEGMENT_ENTRIES, len(state.allocations_by_id) + len(state.jobs))

    def _notice(self, touched: Touched) -> None:
        if (position := self._journal.head.position) >= self._look_at:
            self._look_at = position + self._step
            self.ask()

    async def _work(self, horizon: datetime) -> datetime | None:
        store, state = self._store, self._journal.durable
        while await store.trim():  # a run that was killed may have left some
            pass
        if (ready := await self._ready_since()) is not None and ready <= horizon:
            until = await store.position_at(to_microseconds(horizon))
            await archive_log(store, self._folder, min(until, state.position), state)
            ready = await self._ready_since()
        return ready

    async def _ready_since(self) -> datetime | None:
        """The horizon at which the next cut is due. It also says when to look again."""
        cut = (await self._store.cut_point()).position
        first, full = [
            [from_microseconds(e.time_us) for e in await self._store.read(after=at, limit=1)]
            for at in (cut, cut + self._step)
        ]
        self._look_at = LARGEST_INTEGER if full else cut + 1 + self._step * len(first)
        self._notice(Touched())
        return min([first[0] + self._after, *full]) if first else None
