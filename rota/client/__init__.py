"""The engine's calls, made over HTTP."""

from rota.client.extra import require

require("httpx")

from rota.client.client import Client  # noqa: E402
from rota.client.errors import AccessError, UnreachableError  # noqa: E402
from rota.client.wire import Submission  # noqa: E402

__all__ = ["AccessError", "Client", "Submission", "UnreachableError"]
