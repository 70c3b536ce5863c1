import pytest

from rota.eventstore import MemoryStore, open_store
from tests.postgres import own_postgres, postgres, postgres_url, replicated  # noqa: F401


@pytest.fixture
def path(tmp_path):
    return tmp_path / "cluster.db"


@pytest.fixture(params=["path", "postgres_url"], ids=["sqlite", "postgres"])
def target(request):
    """A place for a store that several processes can share."""
    return request.getfixturevalue(request.param)


@pytest.fixture(params=[None, "path", "postgres_url"], ids=["memory", "sqlite", "postgres"])
def anywhere(request):
    return request.getfixturevalue(request.param) if request.param else MemoryStore()


@pytest.fixture
async def store(anywhere):
    async with open_store(anywhere) as opened:
        yield opened


@pytest.fixture
async def other(anywhere, store):
    """The same log as `store`, as a second engine would open it."""
    async with open_store(anywhere) as opened:
        yield opened
