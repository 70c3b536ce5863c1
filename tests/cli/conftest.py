import pytest

from rota.cli import main


@pytest.fixture
def rota(capsys, tmp_path, monkeypatch):
    """Run the command in a scratch folder, and return its status, output and messages."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main([str(each) for each in arguments])
        return status, *capsys.readouterr()

    return run
