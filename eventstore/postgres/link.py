"""One connection to PostgreSQL that mends itself. Only this module imports asyncpg."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeAlias, TypeVar

import asyncpg

from rota.eventstore.errors import StoreError, StoreFormatError

T = TypeVar("T")
Connection: TypeAlias = Any  # asyncpg ships no type hints
Job = Callable[[Connection], Awaitable[T]]

_FIRST_DELAY_SECONDS = 0.02
_LONGEST_DELAY_SECONDS = 0.5
_GOODBYE_SECONDS = 1.0

_LOST = (
    OSError,  # which includes TimeoutError
    asyncpg.PostgresConnectionError,
    asyncpg.AdminShutdownError,
    asyncpg.CrashShutdownError,
    asyncpg.CannotConnectNowError,
    asyncpg.TooManyConnectionsError,
    asyncpg.TargetServerAttributeNotMatched,  # a failover is under way
)
_FAILURES = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)
_NOT_OURS = (
    asyncpg.UndefinedTableError,
    asyncpg.UndefinedColumnError,
    asyncpg.UndefinedFunctionError,
    asyncpg.InvalidSchemaNameError,
)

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
        self, url: str, name: str, timeout: float, on_connect: Job[None] | None = None
    ) -> None:
        self.token = secrets.randbits(63)
        self._url = url
        self._name = name
        self._timeout = timeout
        self._on_connect = on_connect
        self._connection: Connection | None = None
        self._turn = asyncio.Lock()

    async def run(self, job: Job[T]) -> T:
        """Run a job that is safe to repeat, reconnecting with backoff until the timeout."""
        now = asyncio.get_running_loop().time
        deadline, delay = now() + self._timeout, _FIRST_DELAY_SECONDS
        async with self._turn:
            with self._explained():
                while True:
                    try:
                        # Longer than any wait for a lock, so only a silent server trips it.
                        async with asyncio.timeout(3 * self._timeout):
                            return await job(await self._connected())
                    except _FAILURES as error:
                        if not self._drop_if_lost(error) or now() + delay > deadline:
                            raise
                    await asyncio.sleep(delay)
                    delay = min(2 * delay, _LONGEST_DELAY_SECONDS)

    async def run_once(self, job: Job[T]) -> T:
        """Run a job for as long as it takes. This never reconnects, so it suits a transaction."""
        async with self._turn:
            with self._explained():
                return await job(self._connection or await self._connected())

    async def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            with suppress(*_FAILURES):
                async with asyncio.timeout(_GOODBYE_SECONDS):
                    await connection.close()
            connection.terminate()

    def _drop_if_lost(self, error: Exception) -> bool:
        connection = self._connection
        if connection is None:
            return isinstance(error, _LOST)
        if not isinstance(error, _LOST) and not connection.is_closed():
            return False
        connection.terminate()
        self._connection = None
        return True

    async def _connected(self) -> Connection:
        if self._connection is None or self._connection.is_closed():
            self._connection = None
            self._connection = connection = await self._connect()
            try:
                await connection.execute(_END_EARLIER_SESSION, self.token)
                await connection.execute("SELECT pg_advisory_lock($1)", self.token)
                if self._on_connect is not None:
                    await self._on_connect(connection)
            except BaseException:
                connection.terminate()
                raise
        return self._connection

    async def _connect(self) -> Connection:
        milliseconds = str(max(1, int(self._timeout * 1000)))
        settings = {
            "default_transaction_isolation": "read committed",
            "synchronous_commit": "on",
            "lock_timeout": milliseconds,
            "idle_in_transaction_session_timeout": milliseconds,
            "jit": "off",
            "plan_cache_mode": "force_custom_plan",  # filters differ too much for one plan
        }
        try:
            return await asyncpg.connect(self._url, timeout=self._timeout, server_settings=settings)
        except (OSError, asyncpg.ClientConfigurationError):
            raise
        except (ValueError, OverflowError, IndexError):
            # The parser's own message may quote a piece of the password.
            cause = "the URL has a malformed part; percent-encode any special characters"
            raise StoreError(f"{self._name}: {cause}") from None

    @contextmanager
    def _explained(self) -> Iterator[None]:
        # The cause is cut off, because the details of a server's error can quote stored values.
        try:
            yield
        except _NOT_OURS as error:
            cause = f"does not have the tables of a Rota store ({error.args[0]})"
            raise StoreFormatError(f"{self._name} {cause}") from None
        except asyncpg.LockNotAvailableError:
            raise StoreError(f"{self._name} is locked by another process") from None
        except TimeoutError:
            raise StoreError(f"{self._name} does not answer") from None
        except OSError as error:
            raise StoreError(f"{self._name} cannot be reached: {error}") from None
        except _FAILURES as error:
            raise StoreError(f"{self._name}: {error.args[0]}") from None
