"""Every scenario and some random runs pass the audit, and a sample replays as recorded."""

import pytest

from rota import History
from rota.eventstore import MemoryStore
from rota.simulator.player import play
from rota.simulator.scenario import load_scenario
from tests.audit.fresh import faults_in_a_fresh_process
from tests.audit.logs import random_log, verified
from tests.scenario_files import SCENARIOS, scenario_id


@pytest.mark.slow
async def test_every_scenario_verifies_in_a_fresh_process_and_a_sample_replays_alike(tmp_path):
    stores = {scenario_id(path): MemoryStore() for path in SCENARIOS}
    for path in SCENARIOS:
        await play(load_scenario(path), stores[scenario_id(path)])
    stores |= {f"random/{seed}": await random_log(MemoryStore(), seed) for seed in range(2)}
    assert await faults_in_a_fresh_process(stores, tmp_path) == dict.fromkeys(stores)

    # A third of them, counted from the random runs, keeps the suite quick.
    for number, (name, store) in enumerate(list(stores.items())[::-3]):
        async with History(store) as history:
            found = await history.whatif(number % 2 * await history.position_at() // 2)
        assert found.baseline_matches_record, name
        assert (found.baseline.runs_guessed, found.baseline.calls_skipped) == (0, 0), name
        assert found.changed == found.baseline, name


@pytest.mark.parametrize("seed", [2, 3])
async def test_a_changed_replay_is_itself_a_sound_log(seed):
    async with History(await random_log(MemoryStore(), seed, steps=40)) as history:
        found = await history.whatif(50, remove_nodes=["a"], into=(fork := MemoryStore()))
    assert found.baseline_matches_record
    assert found.changed != found.baseline
    assert (await verified(fork, strict=True)).fault is None
