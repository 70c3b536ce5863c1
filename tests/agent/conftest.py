import pytest

from rota import Config, Engine, ManualClock, Preemption


@pytest.fixture
async def engine():
    config = Config(preemption=Preemption(service=True, batch=True))
    async with Engine(":memory:", clock=ManualClock(), config=config) as engine:
        yield engine
