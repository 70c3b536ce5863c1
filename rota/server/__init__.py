"""Rota over HTTP: an ASGI app to mount in a service, or to run with `rota serve`."""

from rota.client.extra import require

require("litestar", "prometheus_client", "uvicorn")

from rota.server.app import create_app  # noqa: E402
from rota.server.tokens import Caller, Role, Token  # noqa: E402

__all__ = ["Caller", "Role", "Token", "create_app"]
