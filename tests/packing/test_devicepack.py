"""What the `devicepack` algorithm chooses, and what it learns from."""

from random import Random

import numpy as np
import pytest

from rota import DeviceRequest, Group, Job, Task
from rota.scheduler import BuiltinScheduler, DeviceScores
from rota.scheduler.builtin.columns.device_mix import Tally
from rota.scheduler.builtin.columns.use import ColumnCache
from rota.scheduler.builtin.devicepack import mix
from rota.scheduler.builtin.devicepack.mix import FINE, worth_of_gaps
from tests.packing.gpus import PACKING, cards, job, node, teach
from tests.support import Cluster, Scripted


def test_a_gap_is_worth_what_is_likely_to_fill_it():
    worth = worth_of_gaps([(300, 50), (500, 50)]) / FINE
    assert worth[299] == 0
    # It waits for one of 50 in 100 requests, and gives up at the rate of 1 in 100.
    assert worth[300] == worth[499] == pytest.approx(300 * 50 / 51, abs=0.1)
    assert worth[500] == pytest.approx(500 * 50 / 51, abs=0.1)


def test_a_gap_does_not_hold_out_for_a_rare_request():
    worth = worth_of_gaps([(300, 9_999), (500, 1)]) / FINE
    assert worth[500] == pytest.approx(297, abs=0.5)


@pytest.mark.parametrize(("usual", "index"), [(400, 1), (550, 0)])
async def test_the_mix_decides_which_gap_is_kept(cluster, usual, index):
    await cluster.start(node("n", a=2), config=PACKING)
    await cluster.submit(job("leaves-400", 600), job("leaves-550", 450))
    await cluster.submit(job("usual", usual, count=500, pool="elsewhere"), job("x", 150))
    assert cards(cluster, "x") == [("n", "a", index)]


async def test_equal_shares_fill_one_device_after_another(cluster):
    await cluster.start(node("m", a=2), node("n", a=2), config=PACKING)
    await cluster.submit(*(job(f"j{i}", 250) for i in range(9)))
    found = [card for i in range(9) for card in cards(cluster, f"j{i}")]
    assert found == [("m", "a", 0)] * 4 + [("m", "a", 1)] * 4 + [("n", "a", 0)]


async def test_replicas_share_a_device(cluster):
    await cluster.start(node("m", a=1), node("n", a=1), config=PACKING)
    await cluster.submit(job("x", 250, count=4))
    assert cards(cluster, "x") == [("m", "a", 0)] * 4


async def test_work_without_devices_leaves_the_cpu_that_they_need(cluster):
    await cluster.start(node("gpu", cpu=8000, a=2), node("plain"), config=PACKING)
    await teach(cluster, job("usual", cpu=4000))
    await cluster.submit(job("x", gpus=0, cpu=6000))
    assert cluster.newest("x").node == "plain"


async def test_cores_count_as_cpu(cluster):
    await cluster.start(node("lean", cpu=8000, a=2), node("rich", a=2), config=PACKING)
    await teach(cluster, job("usual", cpu=4000, count=4))
    task = Task("main", cores=7, devices=[DeviceRequest("gpu")])
    await cluster.submit(Job("x", groups=[Group("main", tasks=[task])]))
    assert cluster.newest("x").node == "rich"


@pytest.mark.parametrize(("wanted", "other"), [("a", "b"), ("b", "a")])
async def test_a_model_that_others_need_is_left_to_them(cluster, wanted, other):
    await cluster.start(node("a", a=2), node("b", b=2), config=PACKING)
    await teach(cluster, job("choosy", model=wanted))
    await cluster.submit(job("x"), job("bound", 500, model=wanted))
    assert cards(cluster, "x") == [(other, other, 0)]
    assert cards(cluster, "bound") == [(wanted, wanted, 0)]


async def test_sets_of_devices_are_kept_for_work_that_needs_them(cluster):
    await cluster.start(node("four", a=4), node("odd", a=5), config=PACKING)
    await teach(cluster, job("large", gpus=4))
    await cluster.submit(job("x"))
    assert cluster.newest("x").node == "odd"


async def test_a_share_comes_from_its_own_model_on_a_mixed_node(cluster):
    await cluster.start(node("n", a=2, b=2), config=PACKING)
    await cluster.submit(job("x", 500, model="a"), job("y", 500, model="b", count=3))
    assert cards(cluster, "y") == [("n", "b", 0), ("n", "b", 0), ("n", "b", 1)]


async def test_it_is_binpack_while_no_job_asks_for_a_device(cluster):
    await cluster.start(node("big", a=1), node("small", cpu=1000, a=8), config=PACKING)
    await cluster.submit(job("x", gpus=0, cpu=900))
    assert cluster.newest("x").node == "small"


async def test_the_mix_follows_versions_and_retirement(cluster):
    scheduler, cache = Scripted(), ColumnCache()

    async def mix():
        await cluster.engine.evaluate("z")
        await cluster.engine.settle()
        request = scheduler.requests[-1]
        followed = cache.load(request.state, request.changes).device_mix
        assert followed == ColumnCache().load(request.state).device_mix
        return list(followed.values())

    await cluster.start(node("n", a=8), config=PACKING, schedulers=scheduler)
    await cluster.submit(job("x", cpu=1000), job("y", cpu=1010, count=2), job("z", gpus=0))
    assert await mix() == [Tally(3, 3020, 900)]
    await cluster.engine.scale("y", "main", 3)
    await teach(cluster, job("x", cpu=1000))
    assert await mix() == [Tally(4, 4030, 1200)]
    await cluster.advance(2 * 3600)
    assert await mix() == [Tally(3, 3030, 900)]


async def test_a_users_score_can_replace_the_fit_and_choose_the_device(cluster):
    def last_device(candidates):
        return DeviceScores(terms=[np.nan, 0.75], devices=[-1, 2])

    scheduler = BuiltinScheduler(scores={"fit": last_device})
    await cluster.start(node("m", a=3), node("n", a=3), config=PACKING, schedulers=scheduler)
    await cluster.submit(job("x", 100))
    assert cards(cluster, "x") == [("n", "a", 2)]


class Forgetful:
    """Plans with no caches at all."""

    name, version = "forgetful", "1"

    async def plan(self, request):
        return await BuiltinScheduler().plan(request)


async def test_plans_depend_on_the_state_alone(monkeypatch):
    monkeypatch.setattr(mix, "MOST_SHAPES", 5)  # so that the cut falls among equally common shapes
    random = Random(1)
    nodes = [node(f"n{i}", cpu=9000 + 8000 * (i % 3), **{"ab"[i % 2]: 4}) for i in range(8)]
    jobs = [
        job(
            f"j{i}",
            random.choice([130, 333, 470, 810, 1000]),
            model=random.choice([None, None, "a"]),
            cpu=random.choice([1000, 3100, 5000]),
        )
        for i in range(40)
    ]
    logs = []
    for options in ({"config": PACKING}, {"config": PACKING, "schedulers": Forgetful()}):
        cluster = Cluster()
        await cluster.start(*nodes, **options)
        await cluster.submit(*jobs)
        logs.append([cards(cluster, each.id) for each in jobs])
        await cluster.stop()
    assert logs[0] == logs[1]
    assert all(logs[0][:20])
