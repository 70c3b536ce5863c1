import pytest

from rota.cli import main
from tests.server.harness import SECRETS


@pytest.fixture
def rota(capsys, tmp_path, monkeypatch):
    """Run the command in a scratch folder, and return its status, output and messages."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ROTA_TOKEN", SECRETS["ops"])
    for name in ("ROTA_ADDR", "ROTA_CA_CERT"):
        monkeypatch.delenv(name, raising=False)

    def run(*arguments):
        status = main([str(each) for each in arguments])
        return status, *capsys.readouterr()

    return run
