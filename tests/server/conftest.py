from contextlib import AsyncExitStack

import pytest

from rota import Engine, ManualClock
from rota.server import create_app
from tests.server.harness import TOKENS, client_for, http_for


@pytest.fixture
async def engine():
    async with Engine(":memory:", clock=ManualClock()) as engine:
        yield engine


@pytest.fixture
def app(engine):
    return create_app(engine, tokens=TOKENS, stream_seconds=0.05)


@pytest.fixture
async def connect(app):
    """Opens a client with the token of that name."""
    async with AsyncExitStack() as exits:
        yield lambda name: exits.enter_async_context(client_for(app, name))


@pytest.fixture
async def admin(connect):
    return await connect("ops")


@pytest.fixture
async def http(app):
    async with http_for(app, "ops") as http:
        yield http
