"""A SQLite connection on aiosqlite's thread, which runs whole functions."""

import os
import sqlite3
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import aiosqlite

from rota.eventstore.errors import StoreError
from rota.eventstore.forks import ForkAware
from rota.eventstore.sqlite.file import CALL, Connection, explained

T = TypeVar("T")

_FORK_WAIT_SECONDS = 2.0

# Those that a fork caught at work, with the parent's pid. The child can neither use nor close them.
_caught_at_work: list[tuple[int, "ConnectionThread"]] = []


class ConnectionThread(ForkAware):
    """One trip to the thread for each transaction, not for each statement.

    Neither a cancelled caller nor a busy loop can then leave a transaction open.
    """

    def __init__(
        self, name: str, connect: Callable[[], Connection], unlock: Callable[[], None] | None = None
    ) -> None:
        """`unlock` gives up, in a forked child, any other locks that the jobs have taken."""
        self._name, self._connect, self._unlock = name, connect, unlock
        self._busy, self._is_paused = threading.Lock(), False
        self._connection: Connection | None = None
        self._db: aiosqlite.Connection | None = None
        self._thread: threading.Thread | None = None
        super().__init__()

    async def start(self) -> None:
        if any(pid != os.getpid() for pid, _ in _caught_at_work):
            raise StoreError(
                f"{self._name} cannot be opened: this process was forked in the middle of long "
                "work on a SQLite store; start it with `spawn` or `forkserver` instead"
            )

        def connect() -> sqlite3.Connection:
            self._thread = threading.current_thread()
            self._thread.name = "rota-sqlite"
            with self._busy:
                self._connection = connection = self._connect()
                connection.busy = self._busy
            return connection

        # A script that never closes its store must still exit, and a thread is a daemon if the
        # one that made it is.
        made: list[aiosqlite.Connection] = []
        maker = threading.Thread(
            target=lambda: made.append(aiosqlite.Connection(connect, 1)), daemon=True
        )
        maker.start()
        maker.join()
        with explained(self._name):
            self._db = await made[0]

    async def run(self, job: Callable[[sqlite3.Connection], T]) -> T:
        results: list[T] = []

        # aiosqlite logs a statement's parameters. A closure shows it no secrets.
        def call(db: sqlite3.Connection) -> None:
            with explained(self._name):
                try:
                    results.append(job(db))
                except sqlite3.DatabaseError:
                    db.execute("PRAGMA shrink_memory")  # forget pages that were damaged
                    raise

        if self._db is None:
            raise StoreError(f"{self._name} is not open")
        await self._db.execute_fetchall(CALL, [call])
        return results[0]

    async def finish(self, *, interrupt: bool = False) -> None:
        """Complete the jobs already given, roll back what is uncommitted, and end the thread."""
        db, self._db = self._db, None
        if db is not None:
            if interrupt:
                await db.interrupt()
            await db.close()
        if self._thread is not None:
            self._thread.join()

    def before_fork(self) -> None:
        self._is_paused = self._busy.acquire(timeout=_FORK_WAIT_SECONDS)
        with suppress(sqlite3.ProgrammingError):  # it is closed
            if not self._is_paused or (self._connection and self._connection.in_transaction):
                _caught_at_work.append((os.getpid(), self))

    def in_parent(self) -> None:
        _caught_at_work[:] = [each for each in _caught_at_work if each[1] is not self]
        if self._is_paused:
            self._busy.release()

    def in_child(self) -> None:
        # SQLite shares locks between a process's connections to a file, and a fork passes on only
        # its belief in them. A new connection would take none, and have its WAL deleted under it.
        if not _caught_at_work and self._connection is not None:
            self._busy.release()
            self._connection.close()
            if self._unlock is not None:
                self._unlock()
