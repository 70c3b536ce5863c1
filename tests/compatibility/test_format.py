"""Stores that releases wrote. Every later release must pass this without touching them."""

import gzip
import json
import shutil
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from rota import Engine, History, Job, ManualClock
from rota.eventstore import MemoryStore
from rota.explain.views import state_json
from rota.projections.fold import EVENT_TYPES
from tests.scenario_files import differences

FOLDERS = sorted(Path(__file__).parent.glob("format-*"))
RECORDING = Path(__file__).parent / "recording-1"


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def kept(request, tmp_path):
    expected = json.loads((request.param / "expected.json").read_text())
    return shutil.copy(request.param / "store.db", tmp_path), expected


async def test_it_replays_to_the_same_states_and_verifies(kept):
    store, expected = kept
    async with History(store) as history:
        for state in expected["states"]:
            replayed = state_json(await history.state_at(state["position"]))
            assert list(differences(state, replayed)) == []
        verification = await history.verify(anchors=[expected["anchor"]])
        assert verification.ok, verification.fault


async def test_an_engine_opens_it_whole_and_goes_on(kept):
    store, expected = kept
    async with Engine(store, clock=ManualClock()) as engine:
        assert list(differences(expected["states"][-1], state_json(engine.state))) == []
        assert (await engine.wait("etl")).result == {"rows": 9}
        spec = await engine.history.unseal(engine.state.job("web").spec)
        assert spec.groups[0].tasks[0].env == {"RELEASE": "2"}
        await engine.submit(Job.single("later"))
        await engine.settle()
        assert len(engine.state.allocations("later")) == 1
        assert (await engine.history.verify()).ok


@asynccontextmanager
async def recording():
    with gzip.open(RECORDING / "store.jsonl.gz") as file:
        await History.restore(store := MemoryStore(), file)
    async with History(store) as history:
        yield history


async def test_a_recording_of_nomad_replays_to_the_same_state():
    expected = json.loads((RECORDING / "expected.json").read_text())
    async with recording() as history:
        assert list(differences(expected["state"], state_json(await history.state_at()))) == []
        assert (await history.verify(anchors=[expected["anchor"]])).ok


async def test_the_kept_stores_hold_every_event_type(tmp_path):
    held = set()
    for folder in (*FOLDERS, *Path(__file__).parent.glob("base-*")):
        store = shutil.copy(folder / "store.db", tmp_path / folder.name)
        async with History(store, archive=folder / "archive") as history:
            held |= {record.type async for record in history.records()}
    async with recording() as history:
        held |= {record.type async for record in history.records()}
    assert {kind.__name__ for kind in EVENT_TYPES} - held == set()
