"""What an open PostgreSQL store owns: its connections, and the tasks that use them."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, TypeVar

from psycopg import errors

from rota.eventstore.checks import check_format
from rota.eventstore.errors import StoreError
from rota.eventstore.postgres import sql, standby
from rota.eventstore.postgres.connection import Connection
from rota.eventstore.postgres.hosts import Hosts
from rota.eventstore.postgres.link import Job, Link
from rota.eventstore.tasks import to_the_end
from rota.eventstore.tip_watch import TipWatch

T = TypeVar("T")

_logger = logging.getLogger("rota.eventstore")

_CLOSE_GRACE_SECONDS = 1.0
_ORPHANED_SECONDS = 1.0
# Notifications do the waking, and the poll only finds a connection that died in silence. A standby
# passes no notifications on.
_POLL_SECONDS, _STANDBY_POLL_SECONDS = 2.0, 0.1


class Session:
    """Reads, writes and the lease each have a connection, made when it is first needed.

    Each job runs in a task of the session's, so cancelling a caller never breaks a connection.
    """

    def __init__(
        self, url: str, name: str, *, timeout: float, read_only: bool, watch: TipWatch
    ) -> None:
        async def listen(connection: Connection) -> None:
            await connection.rows(sql.READER_SETTINGS)
            if await connection.value("SELECT pg_is_in_recovery()"):
                watch.poll_seconds = _STANDBY_POLL_SECONDS
            else:
                watch.poll_seconds = _POLL_SECONDS
                await connection.listen(sql.CHANNEL, watch.nudge)
            watch.nudge()  # for what was missed while there was no connection

        self.shown = 0  # the last position that is known to be durable
        self._name = name
        self._read_only = read_only
        hosts = Hosts(url, name, timeout=timeout, read_only=read_only)
        self._new_link = partial(Link, hosts, name, timeout)
        self._reader = self._new_link(on_connect=listen)
        self._writer = self._new_link()
        self._lease = self._new_link()
        self._tasks: dict[asyncio.Task[Any], Link] = {}
        self._unsettled_appends = 0
        self._mark: tuple[int | None, float] = None, 0  # and when it was first seen
        self._closed = False

    @property
    def lease_token(self) -> int:
        return self._lease.token

    async def open(self, *, create: bool) -> None:
        async def recognise(connection: Connection) -> None:
            [(encoding, tables)] = await connection.rows(sql.SURVEY)
            if encoding != "UTF8":
                raise StoreError(f"{self._name} has the encoding {encoding}, and Rota needs UTF8")
            if not tables:
                if self._read_only or not create:
                    raise StoreError(f"{self._name} holds no Rota store")
                await connection.rows(sql.CREATE)
            version = await connection.value(sql.FORMAT)
            check_format(self._name, version or 0)
            if version == 1 and not self._read_only:
                try:
                    await connection.rows(sql.MIGRATE)
                except errors.InsufficientPrivilege:
                    _logger.warning("%s keeps no output until its owner has opened it", self._name)

        # No retries yet: a wrong address should be reported at once.
        await self._owned(self._reader, self._reader.run_once(recognise))

    async def close(self) -> None:
        self._closed = True
        try:
            if self._tasks:
                await asyncio.wait(self._tasks, timeout=_CLOSE_GRACE_SECONDS)
        finally:
            await self._end(*self._tasks.values(), self._reader, self._writer, self._lease)

    async def read(self, job: Job[T], *, until: int | None = None) -> T:
        # An append that failed or lost its caller must not land after a read has found it absent.
        if (unsettled := self._unsettled_appends) and (until is None or until > self.shown):
            await self.write(standby.confirm)
            if unsettled == self._unsettled_appends:
                self._unsettled_appends = 0
        return await self._owned(self._reader, self._reader.run(job))

    async def append(self, job: Job[T]) -> T:
        self.check_writable()
        try:
            return await self.write(job)
        except BaseException:
            self._unsettled_appends += 1
            raise

    async def write(self, job: Job[T]) -> T:
        self.check_writable()
        return await self._owned(self._writer, self._writer.run(job))

    async def lease(self, statement: str, *values: object) -> list[Any]:
        self.check_writable()
        job = self.update("lease", statement, *values)
        return await self._owned(self._lease, self._lease.run(job))

    def update(self, table: str, statement: str, *values: object) -> Job[list[Any]]:
        """For a table with no key. The first release left it unfit to be in a publication."""

        async def job(db: Connection) -> list[Any]:
            mend = f"ALTER TABLE rota.{table} REPLICA IDENTITY FULL"
            try:
                return await db.rows(statement, *values)
            except errors.ObjectNotInPrerequisiteState:
                try:
                    await db.rows(mend)
                except errors.InsufficientPrivilege:
                    cause = f"is published, so its owner must run: {mend}"
                    raise StoreError(f"{self._name} {cause}") from None
            return await db.rows(statement, *values)

        return job

    def saw_mark(self, mark: int | None) -> None:
        """A mark that stays has lost its writer, so confirm in its place. Nobody waits for that."""
        now = asyncio.get_running_loop().time()
        may_write = not (self._read_only or self._closed or self._writer in self._tasks.values())
        if mark is None or mark != self._mark[0]:
            self._mark = mark, now
        elif now - self._mark[1] > _ORPHANED_SECONDS and may_write:
            self._start(self._writer, self._writer.run(standby.confirm))

    @asynccontextmanager
    async def spare_link(self) -> AsyncIterator[Callable[[Job[Any]], Awaitable[Any]]]:
        """Runs long jobs on a connection of its own. Leaving rolls back what is uncommitted."""
        link = self._new_link()
        try:
            yield lambda job: self._owned(link, link.run_once(job))
        finally:
            await to_the_end(self._end(link))

    def check_writable(self) -> None:
        if self._read_only:
            raise StoreError(f"{self._name} was opened read-only")

    async def _owned(self, link: Link, work: Coroutine[Any, Any, T]) -> T:
        if self._closed:
            work.close()
            raise StoreError(f"{self._name} is not open")
        await asyncio.wait([task := self._start(link, work)])
        if task.cancelled():
            raise StoreError(f"{self._name} was closed during the call")
        return task.result()

    def _start(self, link: Link, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work, name="rota-postgres")
        self._tasks[task] = link
        task.add_done_callback(self._forget)
        return task

    async def _end(self, *links: Link) -> None:
        busy = {task: link for task, link in self._tasks.items() if link in links}
        for link in busy.values():
            link.cut()
        while busy := {task: link for task, link in busy.items() if not task.done()}:
            # A query that was cut fails by itself, and cancelling it would call the server.
            await asyncio.wait(busy, timeout=0.01)
            for task in busy:
                task.cancel()
        for link in links:
            await link.close()

    def _forget(self, task: asyncio.Task[Any]) -> None:
        del self._tasks[task]
        if not task.cancelled():
            task.exception()  # its caller may be gone, and asyncio would complain
