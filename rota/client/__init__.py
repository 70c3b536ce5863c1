"""The engine's calls, made over HTTP."""

from typing import TYPE_CHECKING

from rota.client.extra import require
from rota.eventstore.lazy import lazy_names

require("httpx")

if TYPE_CHECKING:
    from rota.client.address import PlainTokenWarning
    from rota.client.client import Client
    from rota.client.errors import AccessError, UnreachableError
    from rota.client.wire import Submission
else:
    __getattr__, __dir__ = lazy_names(__name__)

__all__ = ["AccessError", "Client", "PlainTokenWarning", "Submission", "UnreachableError"]
