"""`rota backup`, and the way back from one."""

import asyncio
import json
import os
from itertools import count

import pytest

from rota import Engine, Job, Node
from rota.cli import main
from tests.postgres import postgres_url  # noqa: F401


async def rota(*arguments):
    return await asyncio.to_thread(main, list(map(str, arguments)))


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
async def test_a_backup_of_a_busy_store_verifies_and_takes_new_work(
    kind, request, tmp_path, capsys
):
    store = request.getfixturevalue("postgres_url") if kind == "postgres" else tmp_path / "a.db"
    (folder := tmp_path / "backups").mkdir()
    copy = folder / "copy.db"

    async def write():
        for number in count():
            await engine.annotate("n", str(number), node="n1")
            await asyncio.sleep(0.001)

    async with Engine(store) as engine:
        await engine.register_node(Node("n1"))
        known = await engine.submit(Job.single("web", payload="secret" * 100_000))
        writing = asyncio.create_task(write())
        assert await rota("backup", store, copy, "--json") == 0
        writing.cancel()
    printed = json.loads(capsys.readouterr().out)
    assert printed["position"] >= known.position
    assert (os.listdir(folder), copy.stat().st_mode & 0o777) == (["copy.db"], 0o600)
    assert await rota("verify", store, "--anchor", printed["anchor"]) == 0

    async with Engine(copy) as restored:
        assert restored.state.position == printed["position"]
        await restored.submit(Job.single("more"))
        await restored.settle()
        assert len(restored.state.allocations()) == 2
        report = await restored.history.verify(strict=True)
    assert report.ok and not report.attachments_missing


@pytest.mark.parametrize(
    ("source", "target", "cause"),
    [
        ("a.db", "a.db", "exists already"),
        ("a.db", "old.db", "old.db-wal exists already"),
        ("a.db", "nowhere/b.db", "cannot be written"),
        ("missing.db", "b.db", "does not exist"),
        ("damaged.db", "b.db", "damaged"),
    ],
)
async def test_a_backup_that_fails_leaves_nothing(tmp_path, capsys, source, target, cause):
    async with Engine(tmp_path / "a.db") as engine:
        await engine.submit(Job.single("web"))
    (tmp_path / "old.db-wal").touch()
    whole = (tmp_path / "a.db").read_bytes()
    page = whole.index(b"JobSubmitted") // 4096 * 4096
    (tmp_path / "damaged.db").write_bytes(whole[:page] + bytes(4096) + whole[page + 4096 :])
    before = sorted(os.listdir(tmp_path))
    assert await rota("backup", tmp_path / source, tmp_path / target) == 2
    assert cause in capsys.readouterr().err
    assert sorted(os.listdir(tmp_path)) == before
