"""Looking host names up without asyncio's default executor, which the host's own work may fill."""

import socket
from collections.abc import Iterable
from functools import partial

import anyio
import httpcore
import httpx

from rota.eventstore.tasks import in_thread

_HEAD_START_SECONDS = 0.25


def resolve_in_own_threads(http: httpx.AsyncClient) -> None:
    """httpx has no option for it, and a transport made by hand would ignore the proxy variables."""
    for transport in (http._transport, *http._mounts.values()):  # noqa: SLF001
        if isinstance(transport, httpx.AsyncHTTPTransport):
            transport._pool._network_backend = _Backend()  # noqa: SLF001


class _Backend(httpcore.AsyncNetworkBackend):
    def __init__(self) -> None:
        self._plain = httpcore.AnyIOBackend()

    async def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[httpcore.SOCKET_OPTION] | None = None,
    ) -> httpcore.AsyncNetworkStream:
        """The host's addresses race, each with a head start on the next, as in RFC 8305."""
        streams: list[httpcore.AsyncNetworkStream] = []
        errors: list[Exception] = []

        async def connect(address: str, failed: anyio.Event) -> None:
            try:
                streams.append(await self._plain.connect_tcp(address, port, timeout))
                race.cancel_scope.cancel()
            except (httpcore.ConnectError, httpcore.ConnectTimeout) as error:
                errors.append(error)
                failed.set()

        addresses = await _addresses(host, port, timeout)
        async with anyio.create_task_group() as race:
            for address in addresses:
                race.start_soon(connect, address, failed := anyio.Event())
                with anyio.move_on_after(_HEAD_START_SECONDS):
                    await failed.wait()
        if not streams:
            raise errors[-1]
        for late in streams[1:]:
            await late.aclose()
        return streams[0]


async def _addresses(host: str, port: int, timeout: float | None) -> list[str]:
    look_up = partial(socket.getaddrinfo, host, port, type=socket.SOCK_STREAM)
    try:
        with anyio.fail_after(timeout):
            found = await in_thread(look_up, abandon=True)
    except (OSError, UnicodeError) as error:
        raise httpcore.ConnectError(str(error) or "the name's look-up timed out") from error
    return list(dict.fromkeys(str(address[0]) for *_, address in found))
