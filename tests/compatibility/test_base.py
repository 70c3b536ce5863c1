"""Bases and archives that releases wrote. A base cannot be made again, so each must be read."""

import json
import shutil
from pathlib import Path

import pytest

from rota import Engine, History, Job, ManualClock
from rota.explain.views import state_json
from tests.compatibility.write_base import form
from tests.scenario_files import differences

HERE = Path(__file__).parent
FOLDERS = sorted(HERE.glob("base-*"))
EXPECTED = json.loads((HERE / "format-1/expected.json").read_text())


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
async def test_it_equals_the_replay_and_the_log_goes_on(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    store, archive = copy / "store.db", copy / "archive"
    async with Engine(store, clock=ManualClock()) as engine:
        last = EXPECTED["states"][-1]
        replayed = state_json(await engine.history.state_at(last["position"]))
        assert list(differences(last, replayed)) == []
        await engine.submit(Job.single("later"))
        await engine.settle()
    await History.archive(store, archive, before="now")
    for where in (folder, copy):
        kept = shutil.copy(where / "store.db", tmp_path / f"{where.name}.db")
        async with History(kept, archive=where / "archive") as history:
            found = await history.verify(anchors=[EXPECTED["anchor"]])
            assert found.ok, found.fault
            assert (await history.runs("etl"))[0].status


def test_a_base_only_gains_fields_and_each_has_a_default():
    pinned, now = set((FOLDERS[-1] / "form.txt").read_text().splitlines()), form()
    assert pinned - now == set()
    structs = {line.partition(".")[0] for line in pinned}
    new = (line for line in now - pinned if line.partition(".")[0] in structs)
    assert [line for line in new if line.endswith("is required")] == []
