import pytest

from tests.eventstore.conftest import anywhere, path, postgres, postgres_url, target  # noqa: F401


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "archive"


@pytest.fixture(autouse=True)
def small_segments(monkeypatch):
    """So that a few hundred entries make many segments, and indexes of both levels."""
    monkeypatch.setattr("rota.projections.reading.archiving.SEGMENT_ENTRIES", 20)
    monkeypatch.setattr("rota.scheduler.runtime.chores.SEGMENT_ENTRIES", 20)
    monkeypatch.setattr("rota.eventstore.archive.catalogue.FANOUT", 3)
