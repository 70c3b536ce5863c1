from contextlib import AsyncExitStack

import pytest

from tests.support import Cluster
from tests.ui.viewer import viewing


@pytest.fixture
async def view():
    async with AsyncExitStack() as exits:
        yield lambda source, **options: exits.enter_async_context(viewing(source, **options))


@pytest.fixture
async def cluster():
    cluster = Cluster()
    yield cluster
    await cluster.stop()
