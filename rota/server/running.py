"""Running the app as a process of its own, on uvicorn."""

import asyncio
import os
import socket
import ssl
from types import FrameType

import uvicorn

from rota.projections.errors import InvalidInputError
from rota.server.app import App

_GRACE_SECONDS = 3


class _Server(uvicorn.Server):
    def __init__(self, app: App, config: uvicorn.Config) -> None:
        super().__init__(config)
        self._app = app

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Uvicorn would raise the signal again, and so die before the engine is closed."""
        self.force_exit, self.should_exit = self.should_exit, True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._app.end_streams()
        cutoff = asyncio.get_running_loop().call_later(_GRACE_SECONDS, self._hang_up)
        try:
            await super().shutdown(sockets)
        finally:
            cutoff.cancel()

    def _hang_up(self) -> None:
        """A stalled peer's request then ends as any whose peer left does, with no traceback."""
        for connection in list(self.server_state.connections):
            connection.transport.abort()


def listen(host: str, port: int) -> socket.socket:
    """A listening socket. Port 0 takes any free one."""
    if not 0 <= port < 2**16:
        raise InvalidInputError(f"a port is a number from 0 to 65535, not {port}")
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number) if number > 0 else "the host is not known"
        raise InvalidInputError(f"cannot listen on {host} port {port}: {cause}") from error
    # Connections inherit this. asyncio would not set it for them, and each answer would lag 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket, scheme: str = "http") -> str:
    host, port, *_ = listener.getsockname()
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"


def server_for(app: App, tls: ssl.SSLContext | None = None) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=2 * _GRACE_SECONDS,
    )
    config.load()
    config.ssl = tls  # its own would be read from files, once
    return _Server(app, config)


async def serve(app: App, listener: socket.socket, tls: ssl.SSLContext | None = None) -> None:
    """Serve until SIGINT or SIGTERM. Requests under way get a few seconds to finish."""
    await server_for(app, tls).serve([listener])
