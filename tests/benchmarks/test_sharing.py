"""The benchmarks of shares at a small size. No time is asserted."""

import pytest

from benchmarks import sharing


def test_lost_work_counts_as_neither_use_nor_wait():
    work = sharing.Work("job", sharing.TEAMS[1], arrives=10, takes=40, limit=50)
    figures = sharing._figures([(work, 20, 30, False), (work, 80, 120, True)], minutes=100)
    assert (figures["utilisation"], figures["lost"]) == (0.2 / 8, 0.25)
    assert figures["training longest"] == 10 + 50


@pytest.mark.slow
async def test_the_mixed_workload_runs_to_its_end():
    figures = await sharing.mixed(sharing.SETTINGS["both"], seed=0, minutes=40)
    assert 0 < figures["utilisation"] <= 1


async def test_each_decision_takes_its_victim():
    assert (await sharing.decision(queues=3, running=80, rounds=2))["median_ms"] > 0
