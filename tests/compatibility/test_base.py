"""Bases and archives that releases wrote. A base cannot be made again, so each must be read."""

import json
import lzma
import shutil
from pathlib import Path

import pytest

from rota import Engine, History, Job, ManualClock
from rota.explain.views import state_json
from rota.projections.reading.base import decode_base, differing
from tests.compatibility.write_base import form, replay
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


@pytest.mark.parametrize("file", sorted(HERE.glob("*/bases.xz")), ids=lambda file: file.parent.name)
async def test_a_base_at_any_commit_equals_the_replay(file, tmp_path):
    """A default is not enough for a new field that the fold fills from old events."""
    states = await replay(shutil.copy(file.with_name("store.db"), tmp_path))
    texts = lzma.decompress(file.read_bytes()).split(b"\0")
    for text, (state, tip) in zip(texts, states, strict=True):
        kept, kept_tip = await decode_base(lzma.compress(text, preset=0))
        assert (kept_tip, differing(kept, state)) == (tip, [])


def test_a_base_only_gains_fields_and_each_has_a_default():
    pinned, now = set((FOLDERS[-1] / "form.txt").read_text().splitlines()), form()
    assert pinned - now == set()
    structs = {line.partition(".")[0] for line in pinned}
    new = (line for line in now - pinned if line.partition(".")[0] in structs)
    assert [line for line in new if line.endswith("is required")] == []
