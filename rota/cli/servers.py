"""How the command line reaches a server: its URLs, and the token for them."""

import os
from typing import Any

TOKEN = "ROTA_TOKEN"


def is_url(store: str) -> bool:
    return store.lower().startswith(("http://", "https://"))


def server_settings(store: str) -> dict[str, Any]:
    """The arguments of a `Client`."""
    return {"url": store, "token": os.environ.get(TOKEN, "").strip() or None}
