"""Requests to one server, with every failure turned into one of Rota's errors."""

from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import httpx
import msgspec

from rota.client.errors import Failure, UnreachableError, from_problem
from rota.client.resolving import resolve_in_own_threads
from rota.client.wire import END_OF_LINES, HOLD_SECONDS, RELEASE, RELEASE_HEADER, check_secret
from rota.eventstore import RotaError
from rota.eventstore.tasks import to_the_end
from rota.projections.errors import ClosedError, InvalidInputError

Query = Mapping[str, Any]

# Held requests must not make others queue. Idle connections are dropped before uvicorn drops
# them at 5 s, or a command could be sent into one that is closing.
_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=3)
_OWN_TYPES = ("application/json", "text/event-stream")


class Connection:
    def __init__(
        self,
        url: str,
        token: str | None,
        timeout: float,
        transport: httpx.AsyncBaseTransport | None,
    ) -> None:
        self._url = _checked_url(url)
        self._headers = {RELEASE_HEADER: RELEASE}
        if token is not None:
            self._headers["Authorization"] = f"Bearer {check_secret(token, 'the token')}"
        self._timeout = timeout
        self._transport = transport
        self._opened: httpx.AsyncClient | None = None

    @property
    def is_open(self) -> bool:
        return self._opened is not None

    def open(self) -> None:
        if self._opened is not None:
            raise InvalidInputError("this client is open already")
        self._opened = httpx.AsyncClient(
            base_url=self._url,
            headers=self._headers,
            timeout=self._timeout,
            limits=_LIMITS,
            transport=self._transport,
        )
        if self._transport is None:
            resolve_in_own_threads(self._opened)

    async def close(self) -> None:
        http, self._opened = self._opened, None
        if http is not None:
            await to_the_end(http.aclose())

    async def post(self, route: str, body: object) -> bytes:
        content, headers = msgspec.json.encode(body), {"Content-Type": "application/json"}
        with self._reaching():
            response = await self._http.post(route, content=content, headers=headers)
            await self._check(response)
        return response.content

    async def get(self, route: str, query: Query, *, held: bool = False) -> bytes:
        """The server may sit on a `held` request, so that gets more time."""
        async with self.stream(route, query, held=held) as response:
            return await response.aread()

    async def lines(self, route: str, **query: Any) -> AsyncIterator[bytes]:
        """Each line of a long answer, which must be whole."""
        pending: list[bytes] = []
        async with self.stream(route, query) as response:
            async for chunk in response.aiter_bytes():
                *ends, rest = chunk.split(b"\n")
                for end in ends:
                    yield b"".join([*pending, end])
                    pending.clear()
                pending.append(rest)
        if not (last := b"".join(pending)).startswith(END_OF_LINES):
            raise UnreachableError(f"the answer from {self._url} was cut short")
        if failure := last.removeprefix(END_OF_LINES):
            raise from_problem(msgspec.json.decode(failure, type=Failure).error)

    @asynccontextmanager
    async def stream(
        self, route: str, query: Query, *, held: bool = True
    ) -> AsyncIterator[httpx.Response]:
        given = {name: value for name, value in query.items() if value is not None}
        timeout = httpx.Timeout(self._timeout, read=self._timeout + HOLD_SECONDS * held)
        with self._reaching():
            async with self._http.stream("GET", route, params=given, timeout=timeout) as response:
                await self._check(response)
                yield response

    @property
    def _http(self) -> httpx.AsyncClient:
        if self._opened is None:
            raise ClosedError("the client is not open; use it in `async with`")
        return self._opened

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except httpx.RequestError as error:
            if not self.is_open:
                raise ClosedError("the client was closed") from error
            cause = str(error) or type(error).__name__
            raise UnreachableError(f"no answer from {self._url}: {cause}") from error

    async def _check(self, response: httpx.Response) -> None:
        kind = response.headers.get("Content-Type", "").partition(";")[0]
        if response.status_code == 204 or (response.is_success and kind in _OWN_TYPES):
            return
        try:
            problem = msgspec.json.decode(await response.aread(), type=Failure).error
        except msgspec.DecodeError:  # a proxy or the host answered, and not Rota
            error = UnreachableError if response.is_server_error else RotaError
            status = f"{response.status_code} {response.reason_phrase}"
            raise error(f"{self._url} answered {status}, and not as a Rota server does") from None
        raise from_problem(problem)


def _checked_url(text: str) -> httpx.URL:
    """A refused URL is not quoted, since it may hold a password."""
    try:
        url = httpx.URL(text)
    except (httpx.InvalidURL, TypeError):
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or not 0 <= (url.port or 0) < 2**16:
        raise InvalidInputError("a server's URL looks like http://HOST:PORT or https://HOST/PREFIX")
    if url.userinfo or url.query or url.fragment:
        raise InvalidInputError("a server's URL takes no user, password, query or fragment")
    return url
