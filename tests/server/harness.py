"""Tokens, and ways to reach an app in process or on a loopback socket."""

import asyncio
from contextlib import asynccontextmanager, nullcontext

import httpx

from rota.client import Client
from rota.server import Token
from rota.server.running import listen, server_for, url_of

ROLES = {"ops": "admin", "viewer": "read", "n1": "agent", "n2": "agent"}
QUEUES = {"ml": ["ml"], "web": ["web"], "both": ["ml", "web"]}
ROLES |= dict.fromkeys(QUEUES, "submit")
SECRETS = {name: f"secret-of-{name}-0123456789" for name in ROLES}
TOKENS = [
    Token(name, SECRETS[name], role=ROLES[name], queues=QUEUES.get(name, ())) for name in ROLES
]


def bearer(name):
    return {"Authorization": f"Bearer {SECRETS[name]}"}


def client_for(app, name, prefix=""):
    return Client(f"http://rota{prefix}", token=SECRETS[name], transport=httpx.ASGITransport(app))


def http_for(app, name=None):
    headers = {"Rota-Release": "2", **(bearer(name) if name else {})}
    transport = httpx.ASGITransport(app)
    return httpx.AsyncClient(base_url="http://rota", headers=headers, transport=transport)


@asynccontextmanager
async def served(app, port=0):
    """The URL of the app, served as `rota serve` does it but with the signals left alone."""
    server = server_for(app)
    server.capture_signals = nullcontext
    with listen("127.0.0.1", port) as listener:
        task = asyncio.create_task(server.serve([listener]))
        try:
            yield url_of(listener)
        finally:
            server.should_exit = True
            await task
