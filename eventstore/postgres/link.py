"""One connection to PostgreSQL that mends itself."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import psycopg
from psycopg import errors

from rota.eventstore.errors import StoreError, StoreFormatError
from rota.eventstore.postgres.connection import Connection
from rota.eventstore.postgres.hosts import Hosts

T = TypeVar("T")
Job = Callable[[Connection], Awaitable[T]]

_FIRST_DELAY_SECONDS = 0.02
_LONGEST_DELAY_SECONDS = 0.5
_OR_STANDBY = "or a commit waits for a synchronous standby"

_WORTH_RECONNECTING = (
    errors.ReadOnlySqlTransaction,  # a failover is under way
    errors.SerializationFailure,  # on a standby, the read was in the way of replication
)
_NOT_OURS = (
    errors.UndefinedTable,
    errors.UndefinedColumn,
    errors.UndefinedFunction,
    errors.InvalidSchemaName,
)

# Set after connecting, since a pooler refuses them as parameters. `remote_apply` is stricter than
# `on`, and stays. A plan made for a young table must not be kept.
_SETTINGS = """
SELECT set_config(name, value, false) FROM (VALUES
    ('default_transaction_isolation', 'read committed'),
    ('synchronous_commit', CASE current_setting('synchronous_commit')
                           WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END),
    ('client_min_messages', 'warning'),
    ('lock_timeout', $1::text),
    ('idle_in_transaction_session_timeout', $1::text),
    ('jit', 'off'),
    ('plan_cache_mode', 'force_custom_plan')
) AS wanted (name, value)
"""

_END_EARLIER_SESSION = """
SELECT pg_terminate_backend(pid) FROM pg_locks
WHERE locktype = 'advisory' AND mode = 'ExclusiveLock' AND objsubid = 1
  AND (classid::bigint << 32 | objid::bigint) = $1
"""


class Link:
    """Runs jobs one at a time, and runs a job again if the connection is lost under it.

    Its session holds the advisory lock on `token`. A new session takes that lock before anything
    else, so whatever the old one was doing has by then committed, or never will.
    """

    def __init__(
        self, hosts: Hosts, name: str, timeout: float, on_connect: Job[None] | None = None
    ) -> None:
        self.token = secrets.randbits(63)
        self._hosts = hosts
        self._name = name
        self._timeout = timeout
        self._silence = 3 * timeout  # longer than any wait for a lock
        self._on_connect = on_connect
        self._host = 0
        self._connection: Connection | None = None
        self._turn = asyncio.Lock()

    async def run(self, job: Job[T]) -> T:
        """Run a job that is safe to repeat, reconnecting with backoff until the timeout."""
        now = asyncio.get_running_loop().time
        deadline, delay = now() + self._timeout, _FIRST_DELAY_SECONDS
        with _explained(self._name):
            async with asyncio.timeout(self._silence):
                await self._turn.acquire()
            try:
                while True:
                    try:
                        return await self._unless_silent(await self._connected(), job)
                    except psycopg.Error as error:
                        if not await self._drop_if_lost(error) or now() + delay > deadline:
                            raise
                    await asyncio.sleep(delay)
                    delay = min(2 * delay, _LONGEST_DELAY_SECONDS)
            finally:
                self._turn.release()

    async def run_once(self, job: Job[T]) -> T:
        """Run a job for as long as it takes. This never reconnects, so it suits a transaction."""
        async with self._turn:
            with _explained(self._name):
                return await job(self._connection or await self._connected())

    def cut(self) -> None:
        if self._connection is not None:
            self._connection.cut()

    async def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            await connection.close()

    async def _unless_silent(self, connection: Connection, job: Job[T]) -> T:
        timer = asyncio.get_running_loop().call_later(self._silence, connection.cut)
        try:
            return await job(connection)
        except psycopg.Error:
            if connection.was_cut:
                self._hosts.pass_over(self._host)
                await self.close()
                raise TimeoutError from None
            raise
        finally:
            timer.cancel()

    async def _drop_if_lost(self, error: psycopg.Error) -> bool:
        if self._connection is None:
            return isinstance(error, psycopg.OperationalError)
        if lost := self._connection.is_closed or isinstance(error, _WORTH_RECONNECTING):
            await self.close()
        return lost

    async def _connected(self) -> Connection:
        connection = self._connection
        if connection is None or connection.is_closed or self._host != self._hosts.current:
            await self.close()
            self._host, connection = await self._hosts.connect()
            self._connection = connection
            try:
                await self._unless_silent(connection, self._prepare)
            except BaseException:
                await self.close()
                raise
        return connection

    async def _prepare(self, connection: Connection) -> None:
        if await _backend(connection) != connection.announced_pid:
            await self._check_pooler(connection)
        await connection.rows(_SETTINGS, str(max(1, int(self._timeout * 1000))))
        await connection.rows(_END_EARLIER_SESSION, self.token)
        await connection.rows("SELECT pg_advisory_lock($1)", self.token)
        if self._on_connect is not None:
            await self._on_connect(connection)

    async def _check_pooler(self, connection: Connection) -> None:
        """Refuse one that lends a session to many clients, before leaving anything in it."""
        if self._hosts.keep_sessions:
            return
        _, other = await self._hosts.connect()

        async def keep_apart(_: Connection) -> bool:
            seen = [await _backend(each) for each in (connection, connection, other, other) * 3]
            return seen[0] != seen[2] and seen == [seen[0], seen[0], seen[2], seen[2]] * 3

        try:
            self._hosts.keep_sessions = await self._unless_silent(other, keep_apart)
        finally:
            await other.close()
        if not self._hosts.keep_sessions:
            raise StoreError(
                f"{self._name} is a pooler that shares sessions between clients; "
                "use pool_mode = session, or connect to the server itself"
            )


async def _backend(connection: Connection) -> int:
    return int(await connection.value("SELECT pg_backend_pid()", prepare=False))


@contextmanager
def _explained(name: str) -> Iterator[None]:
    # The cause is cut off, because the details of a server's error can quote stored values.
    try:
        yield
    except _NOT_OURS as error:
        cause = f"does not have the tables of a Rota store ({error.diag.message_primary})"
        raise StoreFormatError(f"{name} {cause}") from None
    except errors.LockNotAvailable:
        raise StoreError(f"{name} is locked by another process, {_OR_STANDBY}") from None
    except TimeoutError:
        raise StoreError(f"{name} does not answer, {_OR_STANDBY}") from None
    except psycopg.Error as error:
        if type(error) is psycopg.OperationalError:
            raise StoreError(f"{name} cannot be reached: {' '.join(str(error).split())}") from None
        raise StoreError(f"{name}: {error.diag.message_primary or error}") from None
