"""What an open PostgreSQL store owns: its connections, and the tasks that use them."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, TypeVar

from rota.eventstore.checks import check_format
from rota.eventstore.errors import StoreError
from rota.eventstore.postgres import sql
from rota.eventstore.postgres.link import Connection, Job, Link
from rota.eventstore.tasks import to_the_end

T = TypeVar("T")

_CLOSE_GRACE_SECONDS = 1.0


class Session:
    """Reads, writes and the lease each have a connection, made when it is first needed.

    Each job runs in a task of the session's, so cancelling a caller never breaks a connection.
    """

    def __init__(
        self, url: str, name: str, *, timeout: float, read_only: bool, nudge: Callable[[], None]
    ) -> None:
        async def listen(connection: Connection) -> None:
            await connection.execute(sql.READER_SETTINGS)
            await connection.add_listener(sql.CHANNEL, lambda *_: nudge())
            connection.add_termination_listener(lambda _: nudge())
            nudge()  # for what was missed while there was no connection

        self._name = name
        self._read_only = read_only
        self._new_link = partial(Link, url, name, timeout)
        self._reader = Link(url, name, timeout, on_connect=listen)
        self._writer = self._new_link()
        self._lease = self._new_link()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._unsettled_writes = 0
        self._closed = False

    @property
    def lease_token(self) -> int:
        return self._lease.token

    async def open(self, *, create: bool) -> None:
        async def recognise(connection: Connection) -> None:
            [(encoding, tables)] = await connection.fetch(sql.SURVEY)
            if encoding != "UTF8":
                raise StoreError(f"{self._name} has the encoding {encoding}, and Rota needs UTF8")
            if not tables:
                if self._read_only or not create:
                    raise StoreError(f"{self._name} holds no Rota store")
                await connection.execute(sql.CREATE)
            version = await connection.fetchval("SELECT format FROM rota.store")
            check_format(self._name, version or 0)

        # No retries yet: a wrong address should be reported at once.
        await self._owned(self._reader.run_once(recognise))

    async def close(self) -> None:
        self._closed = True
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=_CLOSE_GRACE_SECONDS)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await asyncio.gather(self._reader.close(), self._writer.close(), self._lease.close())

    async def read(self, job: Job[T]) -> T:
        # A write that failed or lost its caller must not land after a read has found it absent.
        if unsettled := self._unsettled_writes:
            await self._owned(self._writer.run(lambda connection: connection.execute("SELECT")))
            if unsettled == self._unsettled_writes:
                self._unsettled_writes = 0
        return await self._owned(self._reader.run(job))

    async def write(self, job: Job[T]) -> T:
        self.check_writable()
        try:
            return await self._owned(self._writer.run(job))
        except BaseException:
            self._unsettled_writes += 1
            raise

    async def lease(self, job: Job[T]) -> T:
        self.check_writable()
        return await self._owned(self._lease.run(job))

    @asynccontextmanager
    async def spare_link(self) -> AsyncIterator[Link]:
        """A connection for long work. Leaving the block rolls back what is uncommitted."""
        link = self._new_link()
        try:
            yield link
        finally:
            await to_the_end(link.close())

    def check_writable(self) -> None:
        if self._read_only:
            raise StoreError(f"{self._name} was opened read-only")

    async def _owned(self, work: Coroutine[Any, Any, T]) -> T:
        if self._closed:
            work.close()
            raise StoreError(f"{self._name} is not open")
        task = asyncio.create_task(work, name="rota-postgres")
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        await asyncio.wait([task])
        if task.cancelled():
            raise StoreError(f"{self._name} was closed during the call")
        return task.result()

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            task.exception()  # its caller may be gone, and asyncio would complain
