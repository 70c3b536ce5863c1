"""Finding the attachments and output that have expired, and that nothing needs any more."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from anyio.lowlevel import checkpoint

from rota.eventstore.entry import Holding, Leftover
from rota.projections.model.durations import kept
from rota.projections.model.job_state import JobState
from rota.projections.model.receipts import Receipt
from rota.projections.reading.leftovers import note_leftovers, used_since
from rota.projections.reading.records import from_microseconds
from rota.projections.reading.whole_log import WholeLog
from rota.scheduler.changes import Touched
from rota.scheduler.clock import Clock
from rota.scheduler.commands.decide import decide
from rota.scheduler.commands.expiry import Expire
from rota.scheduler.runtime.alarms import ACTOR
from rota.scheduler.runtime.chores import Chore
from rota.scheduler.runtime.journal import Journal
from rota.scheduler.runtime.leadership import Leadership
from rota.scheduler.transaction import Transaction

_BATCH = 250


class Expiry(Chore):
    """A leftover that is still needed stays listed, and is looked at again when a job leaves."""

    def __init__(
        self, log: WholeLog, journal: Journal, leadership: Leadership, clock: Clock
    ) -> None:
        super().__init__("the expiry of attachments", journal, leadership, clock)
        self._log, self._store, self._period = log, log.store, self.period
        # These two are kept during a round only. What is read from the store may be stale by the
        # time that it is decided on, and they say whether.
        self._needed: dict[str, int] | None = None  # by job, the earliest position that is needed
        self._changed: set[str] = set()

    @property
    def period(self) -> timedelta | None:
        return kept(self._journal.head.config.keep_attachments_for)

    def _notice(self, touched: Touched) -> None:
        jobs, period = self._journal.head.jobs, self.period
        if self._needed is not None:
            self._changed.update(touched.specs)
            self._note_needs(filter(None, map(jobs.get, touched.specs)))
        if period != self._period:
            self._period, self._rested_at = period, self._clock.now()
            self.ask()
        elif period is not None and any(id not in jobs for id in touched.specs):
            self.ask()

    async def _work(self, horizon: datetime) -> datetime | None:
        await note_leftovers(self._store, await self._durable_position())
        after = 0
        try:
            while rows := await self._store.leftovers(after=after, limit=_BATCH):
                if due := [each for each in rows if from_microseconds(each.time_us) <= horizon]:
                    await self._expire(due)
                if len(due) < len(rows):
                    return from_microseconds(rows[len(due)].time_us)
                after = rows[-1].position
            return None
        finally:
            self._needed = None
            self._changed.clear()

    async def _durable_position(self) -> int:
        """One that covers all that has been decided so far."""
        await self._journal.call(lambda tx: decide(tx, Expire(()).decide), ACTOR)
        return self._journal.durable.position

    async def _expire(self, rows: Sequence[Leftover]) -> None:
        if self._needed is None:
            await self._find_needs()
        self._changed.clear()
        if not (rows := [each for each in rows if not self._is_needed(each)]):
            return
        await note_leftovers(self._store, until := await self._durable_position())
        found, period = await self._what_to_erase(rows, until), self.period
        settled: dict[int, None] = {}

        def expire(tx: Transaction) -> Receipt:
            settled.clear()  # it is decided again if another process writes first
            if self.period == period and self._leadership.is_elected:
                quiet = (each for each in rows if each.owner not in self._changed)
                settled.update((e.position, None) for e in quiet if not self._is_needed(e))
            return decide(
                tx, Expire([each for each in found if each[0].position in settled]).decide
            )

        self._leadership.claim_epoch()
        await self._journal.call(expire, ACTOR)
        await self._store.change_leftovers((), settled)
        if len(settled) < len(rows):
            self.ask()

    async def _what_to_erase(
        self, rows: Sequence[Leftover], until: int
    ) -> list[tuple[Leftover, Holding | None]]:
        """What a later life of an id may need is left for that life's own expiry."""
        last = {each.owner: each for each in rows}
        holdings = await self._store.holdings(last)
        found: list[tuple[Leftover, Holding | None]] = []
        for owner, left in last.items():
            if (held := holdings.get(owner)) is None:
                continue
            if owner not in self._journal.head.jobs and held.left_at <= left.position:
                found.append((left, None))
            elif (used := await used_since(self._log, left, until)) is not None:
                digests = [each for each in held.digests if each not in used]
                found.append((left, Holding(digests, [r for r in held.runs if r < left.position])))
        return found

    async def _find_needs(self) -> None:
        self._needed = {}
        for number, job in enumerate(self._journal.head.jobs.values()):
            self._note_needs([job])
            if number % _BATCH == 0:
                await checkpoint()

    def _note_needs(self, jobs: Iterable[JobState]) -> None:
        """A job needs its dependencies' results, and a child what it shares with its parent."""
        if (needed := self._needed) is None:
            return
        for job in jobs:
            parent = [] if job.parent is None else [(job.parent, job.life)]
            for id, position in (*parent, *((each.job, each.life) for each in job.dependencies)):
                needed[id] = min(needed.get(id, position), position)

    def _is_needed(self, left: Leftover) -> bool:
        return (self._needed or {}).get(left.owner, left.position) < left.position
