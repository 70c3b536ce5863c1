"""A SQLite connection on aiosqlite's thread, which runs whole functions."""

import sqlite3
import threading
from collections.abc import Callable
from typing import TypeVar

import aiosqlite

from rota.eventstore.errors import StoreError
from rota.eventstore.sqlite.file import CALL, explained

T = TypeVar("T")


class ConnectionThread:
    """One trip to the thread for each transaction, not for each statement.

    Neither a cancelled caller nor a busy loop can then leave a transaction open.
    """

    def __init__(self, name: str, connect: Callable[[], sqlite3.Connection]) -> None:
        self._name, self._connect = name, connect
        self._db: aiosqlite.Connection | None = None
        self._thread: threading.Thread | None = None

    async def start(self) -> None:
        def connect() -> sqlite3.Connection:
            self._thread = threading.current_thread()
            self._thread.name = "rota-sqlite"
            return self._connect()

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
