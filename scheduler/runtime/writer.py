"""Keeps the journal and the store in step: writes its batches, and reads what others wrote."""

import logging
from collections.abc import Callable

import anyio
from anyio.lowlevel import checkpoint

from rota.eventstore import (
    AppendConflictError,
    ArchivedError,
    Entry,
    EventStore,
    StoreError,
    StoreFormatError,
    Tip,
)
from rota.eventstore.tasks import Signal
from rota.projections.model.state import State
from rota.projections.reading.records import decode_event, fold_entry
from rota.projections.reading.replay import recover
from rota.scheduler.changes import Touched
from rota.scheduler.runtime.batches import Batch
from rota.scheduler.runtime.journal import Journal
from rota.scheduler.runtime.turns import Turns

_FIRST_REST_SECONDS, _LONGEST_REST_SECONDS = 0.02, 2.0
_REPLACED = "the log was cut short or replaced while the engine had it open; restart the engine"

logger = logging.getLogger("rota")


class Writer:
    def __init__(self, store: EventStore, journal: Journal, turns: Turns) -> None:
        self._store, self._journal, self._turns = store, journal, turns
        self.on_append: Callable[[float], None] = lambda _: None
        self.failed_appends = 0  # in a row
        self._failed = Signal()
        self._rest_seconds = _FIRST_REST_SECONDS

    async def write(self) -> None:
        journal = self._journal
        while True:
            batch = await journal.take_batch()
            try:
                await self._commit(batch)
            except StoreError as error:
                if batch.entries:
                    self.failed_appends += 1
                    if self.failed_appends == 1:  # no caller hears of an election or a plan
                        logger.warning("the log cannot be written: %s", error)
                self._failed.notify()
                journal.fail(error)
            journal.committed.notify()
            journal.changed.notify()
            await checkpoint()  # those who held back go before the next write

    async def follow(self) -> None:
        """Notice what other processes append."""
        journal = self._journal
        while not journal.is_closed:
            seen = journal.durable.position  # not the head's, which may yet fall back
            try:
                await self._store.wait(seen)
            except StoreError:
                await anyio.sleep(_LONGEST_REST_SECONDS)
                continue
            if journal.durable.position > seen or journal.is_closed:
                continue
            journal.look_for_news()
            await journal.committed.wait()
            while journal.is_resting:
                await journal.changed.wait()

    async def rest(self) -> None:
        """After a failed write, wait longer and longer before the engine's own next one."""
        while True:
            while not self._journal.is_resting:
                await self._failed.wait()
            await anyio.sleep(self._rest_seconds)
            self._rest_seconds = min(2 * self._rest_seconds, _LONGEST_REST_SECONDS)
            self._journal.resume()

    async def _commit(self, batch: Batch) -> None:
        journal = self._journal
        state, tip, changes = journal.head, journal.head_tip, journal.changes
        if not batch.entries:
            if (end := await self._store.tip()) != journal.durable_tip:
                await self._catch_up(end, current=len(batch.calls))
                return
        elif await self._append(batch):
            self._rest_seconds, self.failed_appends = _FIRST_REST_SECONDS, 0
            self._turns.won(state.position)
        else:
            await self._turns.lost(journal.durable.position)
            waiting = len(batch.calls) + journal.calls_in_next_batch
            await self._catch_up(await self._store.tip(), current=waiting)
            return
        journal.confirm(batch, state, tip, changes)

    async def _append(self, batch: Batch) -> bool:
        """False if another process wrote first."""
        after = self._journal.durable_tip
        await self._turns.give_way(after.position)
        started = anyio.current_time()
        try:
            await self._store.append(
                batch.entries, after=after, attachments=batch.attachments, erase=batch.erase
            )
        except AppendConflictError:
            return False
        except StoreError as error:
            if not await self._landed(batch.entries[-1], error):
                raise
        self.on_append(anyio.current_time() - started)
        return True

    async def _landed(self, last: Entry, error: StoreError) -> bool:
        try:
            found = await self._store.read(after=last.position - 1, until=last.position)
        except (StoreError, ArchivedError):
            raise StoreError(f"{error} (whether the change was stored is not known)") from error
        return bool(found) and found[0].hash == last.hash

    async def _catch_up(self, end: Tip, *, current: int) -> None:
        try:
            state, touched = await self._read_up_to(end)
        except ArchivedError:  # this process has fallen behind the cut
            state, end, _ = await recover(self._store)
            touched = Touched().add_all_of(self._journal.durable).add_all_of(state)
        self._turns.saw_others(state.position)
        self._journal.adopt(state, end, touched, current=current)

    async def _read_up_to(self, end: Tip) -> tuple[State, Touched]:
        state, known, touched = self._journal.durable, self._journal.durable_tip, Touched()
        if end.position <= known.position and end != known:
            raise StoreFormatError(_REPLACED)
        while state.position < end.position:
            page = await self._store.read(after=state.position, until=end.position)
            if not page or not (state.position > known.position or page[0].follows(known)):
                raise StoreFormatError(_REPLACED)
            for entry in page:
                touched.note(event := decode_event(entry))
                state = fold_entry(state, entry, event)
            await checkpoint()
        return state, touched
