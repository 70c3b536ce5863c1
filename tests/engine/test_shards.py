"""A batch group's indexes are its work, so scaling it down keeps the right ones."""

import pytest

from rota import Node
from rota.scheduler import Placement
from tests.support import Scripted, batch


async def lose(cluster, shard):
    await cluster.engine.mark_down(shard.node)


async def fail(cluster, shard):
    await cluster.engine.report(shard.id, "failed")


async def finish(cluster, shard):
    await cluster.engine.report(shard.id, "complete", result="early")


@pytest.mark.parametrize("mishap", [lose, fail, finish])
@pytest.mark.parametrize("index", [0, 1, 3])
async def test_the_shards_within_the_count_are_what_runs(cluster, mishap, index):
    engine = await cluster.start(*(Node(name, cpu=1000) for name in "abcd"))
    await cluster.submit(batch("etl", count=4, cpu=1000))
    await mishap(cluster, cluster.active("etl")[index])
    await engine.settle()
    await engine.scale("etl", "main", 2)
    await cluster.acknowledge()
    assert sorted(each.index for each in cluster.active("etl")) == [0, 1]
    for each in cluster.active("etl"):
        await engine.report(each.id, "complete", result=each.index)
    outcome = await engine.wait("etl")
    assert (outcome.status, outcome.results) == ("succeeded", {"etl.main[0]": 0, "etl.main[1]": 1})
    assert (await engine.history.verify(strict=True)).fault is None


async def test_a_job_whose_scheduler_ran_the_wrong_shards_has_not_succeeded(cluster):
    def last_only(_):
        return {"placements": (Placement(group="main", index=1, node="n1"),)}

    def keep_it(request):
        return {"updates": (request.state.allocations("etl")[0].id,)}

    engine = await cluster.start("n1", schedulers=Scripted(last_only, keep_it))
    await cluster.submit(batch("etl", count=2), batch("etl", count=1))
    await cluster.report("etl", "complete")
    outcome = await engine.wait("etl")
    assert (outcome.status, outcome.reason) == ("failed", "not_placed")
