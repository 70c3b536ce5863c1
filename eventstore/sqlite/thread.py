"""A SQLite connection on its own thread, which runs whole functions."""

import asyncio
import sqlite3
from collections.abc import Callable
from typing import TypeVar

import aiosqlite

from rota.eventstore.errors import StoreError
from rota.eventstore.sqlite.file import explained

T = TypeVar("T")


class ConnectionThread(aiosqlite.Connection):
    """aiosqlite with one trip to the thread for each transaction, not for each statement.

    A cancelled caller then cannot leave a transaction open. This needs aiosqlite's protected
    members, which is why its version is pinned.
    """

    def __init__(self, name: str, connect: Callable[[], sqlite3.Connection]) -> None:
        super().__init__(connect, iter_chunk_size=1)
        self._name = name
        self._stopped: asyncio.Future[object] | None = None
        # A script that never closes its store must still exit. What it was told is durable.
        self._thread.daemon = True
        self._thread.name = "rota-sqlite"

    @property
    def is_connected(self) -> bool:
        return self._connection is not None

    async def start(self) -> None:
        with explained(self._name):
            await self

    def stop(self) -> "asyncio.Future[object] | None":
        # aiosqlite calls this when it cannot connect, but does not wait for the thread.
        self._stopped = super().stop()
        return self._stopped

    async def run(self, job: Callable[[sqlite3.Connection], T]) -> T:
        # aiosqlite logs the function and its arguments. A closure shows it no secrets.
        def call() -> T:
            with explained(self._name):
                try:
                    return job(self._conn)
                except sqlite3.DatabaseError:
                    self._conn.execute("PRAGMA shrink_memory")  # forget pages that were damaged
                    raise

        if not self._running:
            raise StoreError(f"{self._name} is not open")
        result: T = await self._execute(call)  # type: ignore[no-untyped-call]
        return result

    async def finish(self) -> None:
        """Complete the jobs already given, roll back what is uncommitted, and end the thread."""
        if stopped := self._stopped or self.stop():
            await stopped
            self._thread.join()
