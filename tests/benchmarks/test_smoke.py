"""The benchmarks at a tiny size. No time is asserted."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.bench import Bench
from benchmarks.instruments import here, percentile
from benchmarks.parts import PARTS
from benchmarks.table import Row, Target, markdown

ROOT = Path(__file__).parents[2]


def run(*arguments):
    command = [sys.executable, "-m", "benchmarks", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


@pytest.mark.slow
@pytest.mark.parametrize("part", [name for name in PARTS if name not in ("postgres", "host")])
def test_each_part_does_its_work_and_leaves_nothing_behind(part, tmp_path):
    rows = list(PARTS[part](Bench(tmp_path, scale=0.001, run=here)))
    assert rows
    assert all(row.value > 0 for row in rows)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_the_command_prints_the_figures_that_it_saves(tmp_path):
    done = run("latency", "--scale", 0.003, "--repeats", 1, "--json", tmp_path / "runs.json")
    [figures] = json.loads((tmp_path / "runs.json").read_text())["latency"]
    row = Row("Submit to durable placement: median", figures["median_ms"], " ms")
    assert markdown([row]).splitlines()[-1] in done.stdout.splitlines()


def test_a_target_is_judged_by_the_figure_or_by_its_ratio_to_the_peer():
    twenty_times, quick = Target(20, of_ratio=True), Target(25, at_most=True)
    rows = [
        Row("a", 6000, "/s", twenty_times, "Nomad", 300),
        Row("b", 5999, "/s", twenty_times, "Nomad", 300),
        Row("c", 6000, "/s", twenty_times, "Nomad", None),
        Row("d", 25.5, " ms", quick),
    ]
    assert markdown(rows).splitlines()[2:] == [
        "| a | 6,000/s | Nomad: 300/s | 20.0x | at least 20x | yes |",
        "| b | 5,999/s | Nomad: 300/s | 20.0x | at least 20x | **no** |",
        "| c | 6,000/s | Nomad: not run |  | at least 20x |  |",
        "| d | 25.5 ms |  |  | at most 25 ms | **no** |",
    ]


def test_percentiles_are_by_nearest_rank():
    assert [percentile(range(1, 201), each) for each in (50, 99, 100)] == [100, 198, 200]
