from contextlib import AsyncExitStack

import pytest

from rota import History
from rota.eventstore import MemoryStore
from rota.recorder.record import record
from tests.recorder.fake_nomad import FakeNomad


@pytest.fixture
def nomad():
    return FakeNomad()


@pytest.fixture
async def replay(nomad, tmp_path):
    """Record the fake's frames, or these bytes, from a file. It gives the history."""
    store = MemoryStore()
    async with AsyncExitStack() as exits:

        async def replay(content=None, **options):
            await exits.aclose()
            (file := tmp_path / "stream").write_bytes(
                nomad.stream() if content is None else content
            )
            await record(file, store, **options)
            return await exits.enter_async_context(History(store))

        replay.store = store
        yield replay
