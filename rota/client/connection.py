"""Requests to a cluster's servers, with every failure turned into one of Rota's errors."""

import warnings
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import aclosing, asynccontextmanager, contextmanager
from typing import Any

import httpx
import msgspec

from rota.client.address import Address, PlainTokenWarning, is_loopback, no_answer
from rota.client.errors import Failure, UnreachableError, from_problem, refusal
from rota.client.resolving import resolve_in_own_threads
from rota.client.wire import END_OF_LINES, HOLD_SECONDS
from rota.eventstore import StoreError
from rota.eventstore.tasks import to_the_end
from rota.projections.errors import ClosedError, InvalidInputError

Query = Mapping[str, Any]

# Held requests must not make others queue. Idle connections are dropped before uvicorn drops
# them at 5 s, or a command could be sent into one that is closing.
_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=3)
_OWN_TYPES = ("application/json", "text/event-stream")


class Connection:
    """It stays with one server until that fails, and then tries each of the others once."""

    def __init__(
        self,
        address: Address,
        timeout: float = 30,
        transport: httpx.AsyncBaseTransport | None = None,
    ) -> None:
        try:
            self._bases = {url: httpx.URL(url) for url in address.urls}
        except httpx.InvalidURL as error:
            raise InvalidInputError(f"a server's URL cannot be used: {error}") from None
        self._address, self._url = address, address.urls[0]
        self._timeout = timeout
        self._transport = transport
        self._opened: httpx.AsyncClient | None = None

    @property
    def is_open(self) -> bool:
        return self._opened is not None

    @property
    def has_spares(self) -> bool:
        return len(self._bases) > 1

    def open(self) -> None:
        if self._opened is not None:
            raise InvalidInputError("this client is open already")
        self._opened = httpx.AsyncClient(
            headers=self._address.headers,
            timeout=self._timeout,
            limits=_LIMITS,
            transport=self._transport,
            verify=self._address.tls(),
            # A proxy's loopback is another machine's, and it would see the token on the way.
            mounts={f"all://{u.netloc.decode()}": None for u in self._on_loopback()},
        )
        if self._transport is None:
            resolve_in_own_threads(self._opened)
            for exposure in self._address.exposures():
                warnings.warn(exposure, PlainTokenWarning, stacklevel=3)

    async def close(self) -> None:
        http, self._opened = self._opened, None
        if http is not None:
            await to_the_end(http.aclose())

    async def post(self, route: str, body: object) -> bytes:
        """With spares it may arrive twice, so a command then needs a key."""
        content, headers = msgspec.json.encode(body), {"Content-Type": "application/json"}
        return (await self._send("POST", route, content=content, headers=headers)).content

    async def get(self, route: str, query: Query, *, held: bool = False) -> bytes:
        """The server may sit on a `held` request, so that gets more time."""
        return (await self._send("GET", route, **self._asking(query, held))).content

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
    async def stream(self, route: str, query: Query) -> AsyncIterator[httpx.Response]:
        response = await self._send("GET", route, stream=True, **self._asking(query, True))
        with self._reaching(self._url):
            async with aclosing(response):
                yield response

    def _asking(self, query: Query, held: bool) -> dict[str, Any]:
        return {
            "params": {name: value for name, value in query.items() if value is not None},
            "timeout": httpx.Timeout(self._timeout, read=self._timeout + HOLD_SECONDS * held),
        }

    async def _send(
        self, method: str, route: str, *, stream: bool = False, **parts: Any
    ) -> httpx.Response:
        failures: list[StoreError] = []
        urls = list(self._bases)
        first = urls.index(self._url)
        for url in urls[first:] + urls[:first]:
            self._url = url
            try:
                with self._reaching(url):
                    request = self._http.build_request(method, f"{url}/{route}", **parts)
                    return await _checked(url, await self._http.send(request, stream=stream))
            except StoreError as error:
                failures.append(error)
        if len(failures) == 1:
            raise failures[0]
        raise UnreachableError("; ".join(map(str, failures))) from failures[-1]

    def _on_loopback(self) -> list[httpx.URL]:
        return [base for url, base in self._bases.items() if is_loopback(url)]

    @property
    def _http(self) -> httpx.AsyncClient:
        if self._opened is None:
            raise ClosedError("the client is not open; use it in `async with`")
        return self._opened

    @contextmanager
    def _reaching(self, url: str) -> Iterator[None]:
        try:
            yield
        except httpx.RequestError as error:
            if not self.is_open:
                raise ClosedError("the client was closed") from error
            raise UnreachableError(no_answer(url, error)) from error


async def _checked(url: str, response: httpx.Response) -> httpx.Response:
    kind = response.headers.get("Content-Type", "").partition(";")[0]
    if response.status_code == 204 or (response.is_success and kind in _OWN_TYPES):
        return response
    async with aclosing(response):
        raise refusal(url, response.status_code, response.reason_phrase, await response.aread())
