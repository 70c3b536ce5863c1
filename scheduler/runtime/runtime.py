"""An open engine: its parts, wired together, and their lifetime."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import timedelta

from rota.eventstore import ArchivedError, RotaError, StoreError, Tip
from rota.projections import events
from rota.projections.errors import ClosedError, ConflictError, NotSettledError
from rota.projections.events import Event
from rota.projections.model.jobs import JobType
from rota.projections.model.state import State
from rota.projections.reading.records import to_microseconds
from rota.projections.reading.snapshots import is_snapshot_due, save_snapshot, thin_snapshots
from rota.projections.reading.whole_log import WholeLog
from rota.scheduler.builtin.scheduler import is_plain
from rota.scheduler.changes import Touched
from rota.scheduler.clock import Clock
from rota.scheduler.contract import Scheduler
from rota.scheduler.runtime.alarms import Alarms
from rota.scheduler.runtime.background import Background
from rota.scheduler.runtime.chores import Archiving, Chore
from rota.scheduler.runtime.expiry import Expiry
from rota.scheduler.runtime.heartbeats import HeartbeatWriter
from rota.scheduler.runtime.journal import Journal
from rota.scheduler.runtime.leadership import Leadership
from rota.scheduler.runtime.queueing.broker import Broker
from rota.scheduler.runtime.recent import TipReader
from rota.scheduler.runtime.turns import Turns
from rota.scheduler.runtime.waiters import Waiters
from rota.scheduler.runtime.workers import Workers
from rota.scheduler.runtime.writer import Writer

logger = logging.getLogger("rota")


class Runtime:
    def __init__(
        self,
        log: WholeLog,
        clock: Clock,
        schedulers: Mapping[JobType, Scheduler],
        recovered: tuple[State, Tip, int],
        archive_after: timedelta | None = None,
    ) -> None:
        store = log.store
        state, tip, self._snapshot_position = recovered
        if state.recording is not None:
            raise ConflictError(
                "this store records a Nomad cluster, so Rota schedules nothing on it"
            )
        self._store, self._clock, self._heartbeats = store, clock, HeartbeatWriter(store)
        turns = Turns(store, tip.position)
        self.journal = journal = Journal(store, clock, turns, state, tip)
        self.writer, self.waiters = Writer(store, journal, turns), Waiters()
        self.leadership = Leadership(store, journal, self._on_leading)
        self._broker = Broker(state, lambda job: is_plain(schedulers[job.type]))
        self._workers = Workers(journal, self.leadership, self._broker, clock, schedulers)
        self._alarms = Alarms(store, journal, self.leadership, clock)
        self._chores: list[Chore] = [Expiry(log, journal, self.leadership, clock)]
        if log.archive is not None and archive_after is not None:
            where = (store, log.archive.folder.path, archive_after)
            self._chores.append(Archiving(*where, journal, self.leadership, clock))
        self._probing, self._probes_begun, self._last_good_probe = asyncio.Lock(), 0, 0
        self._tips = TipReader(store)
        self._keeping: Background | None = None
        self._leading: Background | None = None
        journal.on_head, journal.on_durable = self._on_head, self._on_durable

    def start_writing(self) -> None:
        writer = self.writer
        self._keeping = Background([writer.write, writer.follow, writer.rest], self._crash)

    async def start_leading(self) -> None:
        await self.leadership.renew()
        routines = [self.leadership.run, self._alarms.run, self._keep_snapshots]
        routines += [each.run for each in self._chores]
        self._leading = Background(routines + [self._workers.run] * self._workers.size, self._crash)

    async def stop(self) -> None:
        if self._leading is not None:
            await self._leading.stop()
        await self.journal.drain()
        if self._keeping is not None:
            await self._keeping.stop()
        self._abandon(ClosedError("the engine was closed"))
        if self._leading is not None:
            await self.leadership.resign()

    async def settle(self) -> None:
        journal, earlier_failure = self.journal, self.journal.failure
        while True:
            journal.check_open()
            if journal.failure is not None and journal.failure is not earlier_failure:
                raise journal.failure
            is_idle = journal.is_idle and self._alarms.is_idle and self._workers.is_idle
            if is_idle and all(each.is_idle for each in self._chores):
                return
            if (job := self._workers.restless_job) is not None:
                raise NotSettledError(
                    f"job {job!r} is planned over and over without coming to rest"
                )
            await journal.changed.wait()

    async def is_current(self, job: str) -> bool:
        """Whether the durable state has all that was committed, or is about to be, of the job.

        It is a quicker question than a refresh, which waits its turn behind the writes.
        """
        journal = self.journal
        journal.check_open()
        before = journal.durable
        if journal.is_stranded or journal.head.jobs.get(job) is not before.jobs.get(job):
            return False
        end = await self._tips.position()
        return end is not None and before.position <= end <= journal.durable.position

    async def heartbeat(self, node: str) -> None:
        self._alarms.silences.hear(node, now := self._clock.now())
        await self._heartbeats.note(node, to_microseconds(now))

    async def check_writing(self) -> None:
        """Raise if a write would fail now. Calls that come together share one probe."""
        if self.writer.failed_appends > 1 and self.journal.is_resting and self.journal.failure:
            raise self.journal.failure
        begun = self._probes_begun
        async with self._probing:
            if self._last_good_probe <= begun:
                self._probes_begun += 1
                await self._store.probe_write()
                self._last_good_probe = self._probes_begun

    def _on_head(self, touched: Touched) -> None:
        if touched.rewound_to is not None:
            self.leadership.forget_lost_election(touched.rewound_to)
        self._broker.observe(self.journal.head, touched)
        self._workers.observe(touched)
        self._alarms.observe(touched)
        for chore in self._chores:
            chore.observe(touched)
        self.journal.changed.notify()

    def _on_durable(self, commits: Sequence[Touched], own: Sequence[Event]) -> None:
        self.waiters.observe(commits, self.journal.durable)
        for event in own:
            if type(event) is events.PortCollisionDetected:
                ports = sorted({hold.port for hold in event.colliding})
                logger.warning("node %r gets no work while its ports %s collide", event.node, ports)

    def _on_leading(self) -> None:
        self._alarms.take_charge()
        self._broker.mistrust(self.journal.head)
        for chore in self._chores:
            chore.take_charge()
        self.journal.changed.notify()

    async def _keep_snapshots(self) -> None:
        journal, saved_at = self.journal, self._clock.now()
        while True:
            await journal.committed.wait()
            state = journal.durable
            if is_snapshot_due(state, self._snapshot_position, saved_at) and self.leadership.leads:
                self._snapshot_position, saved_at = state.position, state.time
                with suppress(StoreError, ArchivedError):  # it is only a cache
                    await save_snapshot(self._store, state, journal.durable_tip)
                    await thin_snapshots(self._store, state)

    def _crash(self, error: BaseException) -> None:
        if isinstance(error, asyncio.CancelledError):
            closed = ClosedError("the engine stopped, because its tasks were cancelled")
        else:
            logger.error("the engine stopped on an internal error", exc_info=error)
            closed = ClosedError(f"the engine stopped on an internal error: {error!r}")
            closed.__cause__ = error
        for background in (self._leading, self._keeping):
            if background is not None:
                background.cancel()
        self._abandon(closed)

    def _abandon(self, error: RotaError) -> None:
        self.journal.abandon(error)
        self.waiters.wake_all()
