"""A psycopg connection, with the few things that the store asks of one."""

import asyncio
import os
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psycopg
from psycopg.types.array import ListBinaryDumper

from rota.eventstore.forks import ForkAware


class UnconfirmedError(psycopg.Error):
    """The server has committed, but gave up its wait for a synchronous standby."""


class Connection(ForkAware):
    def __init__(self, driver: psycopg.AsyncConnection[Any]) -> None:
        super().__init__()
        self._driver = driver
        self._warning: str | None = None
        self._on_news: Callable[[], None] | None = None
        self._watched: int | None = None
        self.was_cut = False
        driver.adapters.register_dumper(list, ListBinaryDumper)  # as text, bytes would double
        driver.add_notice_handler(self._notice)

    @property
    def is_closed(self) -> bool:
        return self.was_cut or self._driver.closed

    @property
    def announced_pid(self) -> int:
        """The server's process, or a number that a pooler has made up."""
        return self._driver.info.backend_pid

    async def rows(self, query: str, *values: object, prepare: bool | None = None) -> list[Any]:
        self._unwatch()
        self._warning = None
        try:
            async with psycopg.AsyncRawCursor(self._driver) as cursor:
                await cursor.execute(query, values, prepare=prepare, binary=True)
                if self._warning is not None:
                    raise UnconfirmedError(self._warning)
                return await cursor.fetchall() if cursor.rownumber is not None else []
        finally:
            self._watch()

    async def value(self, query: str, *values: object, prepare: bool | None = None) -> Any:
        """The first column of the first row, or None."""
        rows = await self.rows(query, *values, prepare=prepare)
        return rows[0][0] if rows else None

    async def listen(self, channel: str, on_news: Callable[[], None]) -> None:
        """Have `on_news` called at each notification, and when the server hangs up."""
        self._driver.add_notify_handler(lambda _: on_news())  # for those met during a query
        self._on_news = on_news
        await self.rows(f"LISTEN {channel}")

    def cut(self) -> None:
        """Fail the query under way. Cancelling it would wait for a server that may be silent."""
        self.was_cut = True
        with (
            suppress(OSError, psycopg.Error),
            socket.socket(fileno=socket.dup(self._driver.fileno())) as copy,
        ):
            copy.shutdown(socket.SHUT_RDWR)

    async def close(self) -> None:
        self._unwatch()
        await self._driver.close()

    def in_child(self) -> None:
        # While a copy of the socket is open, the server keeps a dead parent's session and lease.
        with suppress(psycopg.Error), open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), self._driver.fileno(), inheritable=False)

    def _notice(self, notice: psycopg.errors.Diagnostic) -> None:
        # Such a commit reports success. The warning has no code, and its text may be translated.
        if notice.source_file == "syncrep.c":
            self._warning = f"no synchronous standby confirmed the write ({notice.message_primary})"

    def _watch(self) -> None:
        if self._on_news is not None and not self.is_closed:
            self._watched = self._driver.fileno()
            asyncio.get_running_loop().add_reader(self._watched, self._take_news, self._on_news)

    def _unwatch(self) -> None:
        if self._watched is not None:
            asyncio.get_running_loop().remove_reader(self._watched)
            self._watched = None

    def _take_news(self, on_news: Callable[[], None]) -> None:
        self._unwatch()  # first, since libpq closes a socket that it finds dead
        with suppress(psycopg.Error):
            self._driver.pgconn.consume_input()
            while self._driver.pgconn.notifies():
                pass
        self._watch()
        on_news()
