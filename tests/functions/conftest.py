import pytest

from rota import App, ManualClock, Node
from rota.functions import seats


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
async def app(clock):
    """It is open, and functions can still be added to it."""
    async with App(":memory:", clock=clock, node=Node("n1", cpu=1000, memory_mb=1000)) as app:
        yield app


@pytest.fixture(autouse=True)
def _own_seats(tmp_path, monkeypatch):
    monkeypatch.setattr(seats, "gettempdir", lambda: str(tmp_path))
