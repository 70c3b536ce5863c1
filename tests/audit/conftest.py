import pytest

from rota.cli import main
from rota.eventstore import MemoryStore
from tests.audit.logs import small_log


@pytest.fixture
async def log():
    return await small_log(MemoryStore())


@pytest.fixture
async def db(tmp_path):
    return await small_log(tmp_path / "cluster.db")


@pytest.fixture
def rota(capsys):
    """Runs a command, and gives its status, output and errors."""

    def run(*arguments):
        status = main([str(each) for each in arguments])
        return status, *capsys.readouterr()

    return run
