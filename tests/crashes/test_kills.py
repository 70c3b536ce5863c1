import sqlite3
from contextlib import closing
from random import Random

import pytest

from rota import Engine
from tests.crashes.kills import kill_repeatedly
from tests.crashes.writer import check_store, gang

pytestmark = pytest.mark.slow


def test_a_killed_writer_loses_nothing_that_it_acknowledged(tmp_path):
    assert kill_repeatedly(tmp_path, 4, Random(1)) >= 3


async def test_the_check_notices_a_lost_commit(tmp_path):
    path = tmp_path / "cluster.db"
    async with Engine(path, lead=False) as engine:
        kept = await engine.submit(gang("kept"), actor="first")
        lost = await engine.submit(gang("lost"), actor="second")
    with closing(sqlite3.connect(path)) as db, db:
        for table in ("entries", "subjects"):
            db.execute(f"DELETE FROM {table} WHERE position > ?", [kept.position])
    with pytest.raises(AssertionError, match="second is lost"):
        await check_store(path, [(kept.position, "first"), (lost.position, "second")])
