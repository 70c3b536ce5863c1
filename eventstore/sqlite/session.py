"""What an open SQLite store owns: a thread that reads, one that writes, and the lease's lock."""

import asyncio
import logging
import sqlite3
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing
from functools import partial
from typing import TypeVar

from rota.eventstore.errors import StoreError
from rota.eventstore.sqlite.file import Connection, StoreFile
from rota.eventstore.sqlite.lease import Lease
from rota.eventstore.sqlite.log import prepare_appends
from rota.eventstore.sqlite.thread import ConnectionThread
from rota.eventstore.tasks import to_the_end

T = TypeVar("T")

_logger = logging.getLogger("rota.eventstore")


class Session:
    """Reads have their own connection, so they never queue behind a wait for the write lock."""

    def __init__(self, file: StoreFile) -> None:
        self.file = file
        self.lease = Lease(file.path)
        self._reader: ConnectionThread | None = None
        self._writer: ConnectionThread | None = None
        self._sealed_as: object = None
        self._abandoned_writes = 0
        # A process that died just after an erasure may have left the old pages behind.
        self._wal_may_hold_erased = True

    async def open(self, *, read_only: bool, create: bool) -> None:
        if not read_only:
            self._writer = ConnectionThread(
                self.file.name, lambda: self.file.connect_writer(create=create), self.lease.unlock
            )
            await self._writer.start()
            await self._writer.run(prepare_appends)
        self._reader = self._thread(self._connect_reader)
        await self._reader.start()

    async def close(self) -> None:
        # The writer goes last, since the last connection folds the WAL into the file.
        reader, writer = self._reader, self._writer
        self._reader = self._writer = None
        async with AsyncExitStack() as exits:  # each step runs, even if the host cancels all tasks
            if writer is not None:
                exits.callback(self.lease.close)
                exits.push_async_callback(writer.finish)
            if reader is not None:
                await reader.finish()

    def _thread(self, connect: Callable[[], Connection]) -> ConnectionThread:
        return ConnectionThread(self.file.name, connect)

    def _connect_reader(self) -> Connection:
        self._sealed_as = self.file.stamp() if self.file.is_sealed() else None
        return self.file.connect_reader()

    async def read(self, job: Callable[[sqlite3.Connection], T]) -> T:
        # A write whose caller was cancelled must not land after a read has found it absent.
        if abandoned := self._abandoned_writes:
            await self._open_writer().run(lambda _: None)
            if abandoned == self._abandoned_writes:
                self._abandoned_writes = 0
        if self._reader is None:
            raise StoreError(f"{self.file.name} is not open")
        return await self._reader.run(partial(self._read_sealed, job) if self._sealed_as else job)

    async def long_read(self, job: Callable[[sqlite3.Connection], T]) -> T:
        """A read that holds up no other, and stops when its caller is cancelled."""
        thread = self._thread(self.file.connect_reader)
        try:
            await to_the_end(thread.start())
            return await thread.run(job)
        finally:
            await to_the_end(thread.finish(interrupt=True))

    def _read_sealed(self, job: Callable[[sqlite3.Connection], T], db: sqlite3.Connection) -> T:
        if self.file.stamp() == self._sealed_as:
            return job(db)
        # A connection to a sealed file would never notice a writer that came later.
        with closing(self.file.connect_reader()) as fresh:
            return job(fresh)

    async def write(self, job: Callable[[sqlite3.Connection], T], *, erases: bool = False) -> T:
        def write_and_scrub(db: sqlite3.Connection) -> T:
            result = job(db)
            if erases or self._wal_may_hold_erased:
                self._scrub(db, just_erased=erases)
            return result

        try:
            return await self._open_writer().run(write_and_scrub)
        except asyncio.CancelledError:
            self._abandoned_writes += 1
            raise

    def _scrub(self, db: sqlite3.Connection, *, just_erased: bool) -> None:
        self._wal_may_hold_erased = not self.file.empty_wal(db, wait=just_erased)
        if just_erased and self._wal_may_hold_erased:
            _logger.warning(
                "%s is in use, so erased attachments stay on disk until a later write",
                self.file.name,
            )

    @asynccontextmanager
    async def long_transaction(self) -> AsyncIterator[ConnectionThread]:
        """A transaction that may span awaits, on a connection that no other task can reach."""
        self._open_writer()
        thread = self._thread(lambda: self.file.connect_writer(create=False))
        try:
            await to_the_end(thread.start())
            await thread.run(prepare_appends)
            await thread.run(lambda db: db.execute("BEGIN IMMEDIATE").close())
            yield thread
            await thread.run(lambda db: db.commit())
        finally:
            await to_the_end(thread.finish())

    def _open_writer(self) -> ConnectionThread:
        if self._writer is None:
            state = "is not open" if self._reader is None else "was opened read-only"
            raise StoreError(f"{self.file.name} {state}")
        return self._writer
