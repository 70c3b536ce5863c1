"""The one task that sleeps until the next deadline, retirement or look at the heartbeats."""

import asyncio
import heapq
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta
from itertools import islice

import anyio
from anyio.lowlevel import checkpoint

from rota.eventstore import EventStore, StoreError
from rota.projections.model.state import State
from rota.scheduler.changes import Touched
from rota.scheduler.clock import Clock
from rota.scheduler.commands import timers
from rota.scheduler.commands.nodes import TakeDown
from rota.scheduler.commands.timers import Kind, Subject
from rota.scheduler.runtime.heartbeats import Silences
from rota.scheduler.runtime.journal import Journal
from rota.scheduler.runtime.leadership import Leadership
from rota.scheduler.transaction import Command


class Agenda:
    """`when` reads a subject's time from the state. Entries that it has outdated are skipped."""

    def __init__(self, when: Callable[[State, Kind, str], datetime | None]) -> None:
        self._when = when
        self._times: dict[Subject, datetime] = {}
        self._heap: list[tuple[datetime, Subject]] = []

    def review(self, state: State, subjects: Iterable[Subject]) -> None:
        for subject in subjects:
            if (time := self._when(state, *subject)) is None:
                self._times.pop(subject, None)
            elif self._times.get(subject) != time:
                self._times[subject] = time
                heapq.heappush(self._heap, (time, subject))
        if len(self._heap) > 2 * len(self._times) + 64:
            self._heap = list(zip(self._times.values(), self._times, strict=True))
            heapq.heapify(self._heap)

    def next_time(self) -> datetime | None:
        while self._heap and self._times.get(self._heap[0][1]) != self._heap[0][0]:
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else None

    def take_due(self, now: datetime) -> Subject | None:
        if (time := self.next_time()) is None or time > now:
            return None
        del self._times[subject := heapq.heappop(self._heap)[1]]
        return subject


ACTOR = "timer"
_KINDS = tuple(Kind)  # an enum is slow to iterate
_CLOCK_CHECK_SECONDS = 1.0
_UNREAD_SECONDS = 0.02  # a deadline that is nearer than this when it is set may be that late
_SWEEP_SIZE = 250  # subjects, counting each allocation that goes with its job
_REVIEW_SIZE = 1000
_SWEEPS_IN_A_RETENTION = 60  # so that retirement comes in batches, at most this much late


class Alarms:
    def __init__(
        self, store: EventStore, journal: Journal, leadership: Leadership, clock: Clock
    ) -> None:
        self._store, self._journal, self._leadership, self._clock = (
            store,
            journal,
            leadership,
            clock,
        )
        self._deadlines, self._retirements = Agenda(timers.deadline), Agenda(timers.retirement)
        self.silences = Silences()
        self._no_sweep_before: datetime | None = None
        self._nap: anyio.CancelScope | None = None
        self._nap_until: datetime | None = None
        self._periods = _periods(journal.head)
        self._unreviewed: Iterator[Subject] | None = None  # since `_periods` changed
        self._review(timers.all_subjects(journal.head))
        self._unread = [Touched(nodes=dict.fromkeys(journal.head.nodes))]
        self._reading: asyncio.TimerHandle | None = None
        self._read()

    @property
    def is_idle(self) -> bool:
        self._read()
        if not self._leadership.leads:
            return (deadline := self._deadlines.next_time()) is None or deadline > self._now()
        asleep = self._nap is not None and not self._nap.cancel_called
        overslept = self._nap_until is not None and self._nap_until <= self._clock.now()
        return asleep and not overslept and not self._is_due()

    def observe(self, touched: Touched) -> None:
        """A small job's commits come close together, and are cheaper to read as one."""
        self._unread.append(touched)
        if touched.rewound_to is not None:
            self._read()
            self.silences.recall_lapses(touched.rewound_to, self._clock.now())
            self._wake_if_sooner()
        elif self._reading is None:
            self._reading = asyncio.get_running_loop().call_later(_UNREAD_SECONDS, self._read)

    def _read(self) -> None:
        if self._reading is not None:
            self._reading.cancel()
        unread, self._unread, self._reading = self._unread, [], None
        if not unread:
            return
        state, touched = self._journal.head, Touched.joined(unread)
        if _periods(state) != self._periods:
            self._periods = _periods(state)
            self._unreviewed = timers.all_subjects(state)
        self._review(_subjects(touched))
        if touched.nodes:
            self.silences.review(state, touched.nodes, self._clock.now())
        self._wake_if_sooner()

    def _wake_if_sooner(self) -> None:
        state = self._journal.head
        if self._nap is not None and (due := self._next_time()) is not None:
            sooner = self._nap_until is None or due < self._nap_until or due <= state.time
            if sooner and self._leadership.leads:
                self._nap.cancel()

    def _review(self, subjects: Iterable[Subject]) -> None:
        state, listed = self._journal.head, list(subjects)
        self._deadlines.review(state, listed)
        self._retirements.review(state, listed)

    def take_charge(self) -> None:
        """A new leader has heard from nobody yet, and holds that against nobody."""
        self.silences.review(self._journal.head, self._journal.head.nodes, self._clock.now())
        self.silences.forgive(self._clock.now())
        self._read()
        self._wake_if_sooner()

    async def run(self) -> None:
        while True:
            self._read()
            if not self._leadership.leads:
                await self._sleep(None)
            elif not self._is_due():
                await self._sleep(self._next_time())
            elif self._journal.takes_proposals:
                await self._ring()
            else:  # behind the workers, it would get no turn until their backlog ends
                await self._journal.changed.wait(first=True)

    async def _sleep(self, until: datetime | None) -> None:
        watching = until is not None and self.silences.next_look is not None
        with anyio.move_on_after(_CLOCK_CHECK_SECONDS if watching else None) as self._nap:
            self._nap_until = until
            self._journal.changed.notify()
            await (anyio.sleep_forever() if until is None else self._clock.sleep_until(until))
        self._nap = None
        if watching:
            self.silences.notice_step_back(self._clock.now())

    async def _ring(self) -> None:
        now, look = self._now(), self.silences.next_look
        self._journal.prompts += 1
        if look is not None and look <= self._clock.now():
            await self._look_at_heartbeats()
        elif self.silences.has_overdue:
            self._propose(TakeDown(self.silences.take_overdue(self._journal.head.position)).decide)
        elif due := self._deadlines.take_due(now):
            self._propose(timers.Fire(*due).decide)
            self._deadlines.review(self._journal.head, [due])
        else:
            self._sweep(now)
            await checkpoint()  # its few events do not show how much work it was

    async def _look_at_heartbeats(self) -> None:
        try:
            if self.silences.suspects_any(self._clock.now()):
                # A store that is locked or full can be read, but notes no heartbeat. This write
                # then fails or makes the look late, and either way nobody is blamed.
                await self._store.probe_write()
            beats = await self._store.heartbeats()
            if removed := [name for name in beats if name not in self._journal.head.nodes]:
                await self._store.forget_heartbeats(removed)
        except StoreError:  # nodes could not have been heard either
            self.silences.forgive(self._clock.now())
            return
        self._read()
        self.silences.look(beats, self._clock.now())

    def _sweep(self, now: datetime) -> None:
        state, due, size = self._journal.head, [], 0
        if self._unreviewed is not None:
            self._review(some := list(islice(self._unreviewed, _REVIEW_SIZE)))
            self._unreviewed = self._unreviewed if len(some) == _REVIEW_SIZE else None
            return
        while size < _SWEEP_SIZE and (subject := self._retirements.take_due(now)):
            due.append(subject)
            owned = state.allocations_by_job.get(subject[1]) if subject[0] is Kind.JOB else None
            size += 1 + (sum(map(len, owned.pages)) if owned else 0)
        self._propose(timers.Retire(due).decide)
        retention = self._journal.head.config.retire_after or timedelta(hours=1)
        more = size >= _SWEEP_SIZE
        self._no_sweep_before = None if more else now + retention / _SWEEPS_IN_A_RETENTION

    def _propose(self, command: Command) -> None:
        self._leadership.propose(command, ACTOR)

    def _now(self) -> datetime:
        return max(self._clock.now(), self._journal.head.time)

    def _is_due(self) -> bool:
        """Deadlines go by the log's time, which never runs back. Silence goes by the clock's."""
        timer, look = self._next_timer(), self.silences.next_look
        return bool((timer and timer <= self._now()) or (look and look <= self._clock.now()))

    def _next_time(self) -> datetime | None:
        return min(filter(None, (self._next_timer(), self.silences.next_look)), default=None)

    def _next_timer(self) -> datetime | None:
        if self._unreviewed is not None or self.silences.has_overdue:
            return self._journal.head.time
        sweep = self._retirements.next_time()
        if sweep is not None and self._no_sweep_before is not None:
            sweep = max(sweep, self._no_sweep_before)
        return min(filter(None, (self._deadlines.next_time(), sweep)), default=None)


def _periods(state: State) -> object:
    """The settings that move times which the state has already."""
    return state.config.retire_after, state.config.patience


def _subjects(touched: Touched) -> Iterator[Subject]:
    tables = (touched.nodes, touched.allocations, touched.jobs, touched.evaluations, touched.keys)
    for kind, ids in zip(_KINDS, tables, strict=True):
        for id in ids:
            yield kind, id
