import asyncio
from pathlib import Path

import pytest

from rota.cli import main
from rota.eventstore import open_store
from rota.simulator.player import play
from rota.simulator.scenario import load_scenario
from tests.support import Cluster

ROOT = Path(__file__).parents[2]


@pytest.fixture
async def cluster():
    cluster = Cluster()
    yield cluster
    await cluster.stop()


@pytest.fixture(scope="session")
def example(tmp_path_factory):
    """The store of the README's example."""
    path = tmp_path_factory.mktemp("example") / "example.db"
    scenario = load_scenario(ROOT / "rota/examples/blocked-replacement.yaml")
    # A loop of its own, so that the one that pytest-asyncio has set stays in place.
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        runner.run(play(scenario, open_store(path)))
    return path


@pytest.fixture
def rota(capsys, tmp_path, monkeypatch):
    """Run the command in a scratch folder, and return its status, output and messages."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        return main([str(each) for each in arguments]), *capsys.readouterr()

    return run
