import sys
from pathlib import Path

import pytest

from rota.eventstore import MemoryStore, SqliteStore, StoreError, open_store
from tests.eventstore.logs import output


def test_each_kind_of_target(path):
    store = MemoryStore(salt=b"fixed")
    assert open_store(store) is store
    assert store.salt == b"fixed"
    assert isinstance(open_store(":memory:"), MemoryStore)
    for name in (path, str(path), Path(":memory:")):
        assert isinstance(open_store(name), SqliteStore)
    assert not path.exists()


@pytest.mark.parametrize("scheme", ["postgres", "postgresql"])
def test_a_url(scheme):
    pytest.importorskip("psycopg")
    store = open_store(f"{scheme}://me:hunter2@[::1]:5432,db/jobs?sslmode=require")
    assert repr(store) == "PostgresStore('postgresql://[::1]:5432,db/jobs')"


@pytest.mark.parametrize("bad", ["", "a\0b", "mysql://me:hunter2@db/jobs"])
def test_what_names_no_store(bad):
    with pytest.raises(StoreError, match="path") as caught:
        open_store(bad)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("pip", "command"), [(pytest, r"\S+ -m pip install"), (None, r"uv pip install --python \S+")]
)
def test_a_missing_extra_gives_the_install_command(monkeypatch, pip, command):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    monkeypatch.setitem(sys.modules, "pip", pip)
    with pytest.raises(StoreError, match=rf"Run: {command} 'psycopg\[binary\]>=[\d.]+'$"):
        open_store("postgresql://db/jobs")


async def test_psycopg_is_not_imported_until_it_is_needed():
    assert await output("", "print('psycopg' in sys.modules)") == ["False"]
