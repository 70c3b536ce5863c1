import pytest

from tests.support import Cluster


@pytest.fixture
async def cluster():
    """Entered in the test's task and left in the fixture's. Its log must replay to its state."""
    cluster = Cluster()
    yield cluster
    await cluster.stop()
    assert await cluster.replayed() == cluster.state
