import pytest

from rota import Config, ConflictError, Job, Node, NotFoundError, Preemption, Update
from tests.support import batch


def web(release, **options):
    return Job.single("web", env={"RELEASE": str(release)}, **{"count": 2, **options})


def versions(cluster):
    return sorted(each.version for each in cluster.active("web"))


async def test_unhealthy_canaries_cannot_be_promoted(cluster):
    engine = await cluster.start("n1")
    await cluster.submit(web(1, update=Update(canary=1)))
    await cluster.acknowledge()
    with pytest.raises(ConflictError, match="no running deployment"):
        await engine.promote("web")
    await cluster.submit(web(2, update=Update(canary=1)))
    before = cluster.state
    with pytest.raises(ConflictError, match="not all canaries of group 'main'"):
        await engine.promote("web")
    assert cluster.state is before
    await cluster.acknowledge()
    await engine.promote("web", groups=["main"])
    await cluster.acknowledge()
    assert (versions(cluster), cluster.state.job("web").deployment.status) == ([1, 1], "successful")


async def test_running_can_be_all_the_health_that_an_update_needs(cluster):
    await cluster.start("n1")
    for release, priority in ((1, 50), (2, 50), (2, 60)):
        await cluster.submit(web(release, priority=priority, update=Update(health_check="running")))
        await cluster.acknowledge(healthy=False)
        assert cluster.state.job("web").deployment.status == "successful"
    assert versions(cluster) == [2, 2]


async def test_revert_submits_an_earlier_spec_with_all_that_it_carried(cluster):
    engine = await cluster.start("n1")
    for release in range(9):
        await cluster.submit(web(release))
    await cluster.acknowledge()
    await cluster.advance(7200)
    await cluster.submit(web(9))
    assert (await engine.revert("web", 5)).version == 10
    spec = await engine.history.unseal(cluster.state.job("web").spec)
    assert spec == web(5)
    with pytest.raises(NotFoundError, match=r"no version 1 to revert to; it has \[5, 6"):
        await engine.revert("web", 1)


async def test_a_system_job_rolls_node_by_node_behind_a_canary(cluster):
    engine = await cluster.start("n1", "n2", "n3", "n4")
    options = {"type": "system", "count": 1, "update": Update(max_parallel=2, canary=25)}
    await cluster.submit(web(1, **options))
    await cluster.acknowledge()
    await cluster.submit(web(2, **options))
    await cluster.acknowledge()
    assert versions(cluster) == [0, 0, 0, 1]
    await engine.promote("web")
    await cluster.acknowledge(healthy=False)
    assert versions(cluster) == [0, 1, 1, 1]
    await cluster.acknowledge()
    assert (versions(cluster), cluster.state.job("web").deployment.status) == (
        [1] * 4,
        "successful",
    )


async def test_a_dry_run_shows_the_effect_and_appends_nothing(cluster):
    config = Config(preemption=Preemption(service=True))
    engine = await cluster.start(Node("n1", cpu=1000), config=config)
    await cluster.submit(web(1, count=1, cpu=400), batch("low", cpu=500, priority=10))
    tip = await cluster.store.tip()
    preview = await engine.plan(web(2, count=3, cpu=400))
    assert await cluster.store.tip() == tip
    assert [each.name for each in preview.placed] == ["web.main[0]", "web.main[1]"]
    assert [each.name for each in preview.stopped] == ["web.main[0]"]
    assert [each.job for each in preview.preempted] == ["low"]
    assert (preview.version, preview.unplaced[0].count) == (1, 1)
    assert not (await engine.plan(web(1, count=1, cpu=400))).changed
