import json
from pathlib import Path

import pytest

from rota.eventstore import MemoryStore
from rota.simulator.player import play
from rota.simulator.scenario import Step, load_scenario
from tests.scenario_files import SCENARIOS, differences, expectation, scenario_id

DELIBERATE = [path for path in SCENARIOS if path.parent.name == "differences"]


@pytest.mark.parametrize("path", SCENARIOS, ids=scenario_id)
async def test_scenario_agrees_even_with_a_restart_after_every_step(path):
    scenario = load_scenario(path)
    observed = await play(scenario, MemoryStore())
    assert list(differences(expectation(path), observed)) == []

    scenario.steps[:] = [
        each for step in scenario.steps for each in (step, Step("restart", "engine", step.place))
    ]
    assert await play(scenario, MemoryStore()) == observed


@pytest.mark.parametrize("path", DELIBERATE, ids=scenario_id)
def test_each_difference_from_nomad_is_real_and_documented(path):
    nomad = json.loads(path.with_suffix(".nomad.json").read_text())
    assert list(differences(nomad, expectation(path)))
    assert (
        f"`{path.stem}`"
        in (Path(__file__).parents[1] / "docs/reference/differences.md").read_text()
    )
