import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.simulation.planted import PLANTED, first_catch
from tests.simulation.runs import play
from tests.simulation.script import script_of, usual_script

ROOT = Path(__file__).parents[2]
REPEATED = range(4)


def mostly_slow(seeds, *, quick):
    return [pytest.param(n, marks=() if n in quick else pytest.mark.slow) for n in seeds]


@pytest.mark.parametrize("seed", mostly_slow(range(50), quick=range(1, 8)))
def test_every_guarantee_holds(seed):
    if failure := play(script_of(seed), verify=True).failure:
        raise failure


@pytest.mark.slow
@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(1621, id="a service that exited is retried while its key is taken"),
        pytest.param(1697, id="a start time is set while only a canary runs"),
        pytest.param(1811, id="a time limit ends between a mended retry and its plan"),
    ],
)
def test_a_rare_history_is_found_sound(seed):
    if failure := play(usual_script(seed), verify=True).failure:
        raise failure


@pytest.mark.parametrize("seed", mostly_slow(range(50, 60), quick=(52, 53)))
def test_every_guarantee_holds_while_plans_are_gathered(seed, monkeypatch):
    """A run is too small to fill a burst of the real size."""
    monkeypatch.setattr("rota.scheduler.runtime.journal._BURST", 2)
    monkeypatch.setattr("rota.scheduler.runtime.journal._GROUP", 16)
    if failure := play(script_of(seed), verify=True).failure:
        raise failure


@pytest.mark.parametrize("seed", mostly_slow(range(2, 26, 3), quick=(2, 5)))
def test_every_guarantee_holds_while_the_log_is_cut(seed):
    world = play(script_of(seed, cuts=True), verify=True)
    if world.failure:
        raise world.failure
    assert world.store._trimmed


@pytest.mark.slow
def test_a_seed_gives_the_same_log_and_verifies_in_a_process_that_hashes_differently():
    program = f"""
from tests.simulation.runs import play
from tests.simulation.script import script_of
for seed in {REPEATED}:
    world = play(script_of(seed), verify=True)
    print(world.failure, world.entries[-1].hash.hex())
"""
    other = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
    environment = {**os.environ, "PYTHONHASHSEED": other}
    output = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, env=environment)
    hashes = [play(script_of(seed)).entries[-1].hash.hex() for seed in REPEATED]
    assert output.decode().splitlines() == [f"None {each}" for each in hashes]


@pytest.mark.slow
@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_mistake_is_caught(name):
    first = PLANTED[name].caught_by
    assert first_catch(name, range(first, first + 500)) is not None


def test_the_checker_imports_neither_the_scheduler_nor_the_fold():
    for path in (ROOT / "tests/simulation/checker").glob("*.py"):
        imports = [line.split()[1] for line in path.read_text().splitlines() if "import " in line]
        assert {each for each in imports if each.startswith("rota")} <= {
            "rota.projections.model.config"
        }
