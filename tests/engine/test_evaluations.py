import anyio
import pytest

from rota import Config, Constraint, Job, Node, NotSettledError, Queue, events
from rota.scheduler import Placement, Stop
from tests.support import Gated, Scripted, batch, seconds


async def plans_since(cluster, position):
    return [e.job for e in await cluster.events(events.PlanProposed, after=position)]


async def test_a_stopped_allocation_is_replaced_once(cluster):
    engine = await cluster.start("n1")
    await cluster.submit(Job.single("web"))
    await engine.stop_allocation(cluster.newest("web").id)
    for _ in range(2):
        await engine.evaluate("web")
        await engine.settle()
    assert [each.desired for each in cluster.state.allocations("web")] == ["stop", "run"]


async def test_an_update_that_also_scales_fills_each_index_once(cluster):
    await cluster.start("n1")
    await cluster.submit(Job.single("web"), Job.single("web", count=3, env={"A": "1"}))
    assert sorted((a.index, a.version) for a in cluster.active("web")) == [(0, 1), (1, 1), (2, 1)]


async def test_highest_priority_first_and_then_oldest(cluster):
    engine = await cluster.start("n1", config=Config(paused=True))
    for id, priority in [("c", 50), ("a", 50), ("urgent", 90), ("low", 10)]:
        await engine.submit(batch(id, priority=priority))
    await engine.configure(Config())
    await engine.settle()
    assert await plans_since(cluster, 0) == ["urgent", "c", "a", "low"]


async def test_a_flapping_node_costs_one_run_for_each_job(cluster):
    engine = await cluster.start("n1")
    jobs = [f"job{n}" for n in range(10)]
    await cluster.submit(*(Job.single(id, count=2) for id in jobs))
    paused = await engine.configure(Config(paused=True))
    for _ in range(100):
        await engine.mark_down("n1")
        await engine.heartbeat("n1")
    await engine.configure(Config())
    await engine.settle()
    assert await plans_since(cluster, paused.position) == jobs
    assert [len(cluster.active(id)) for id in jobs] == [2] * 10


@pytest.mark.parametrize("sizes", [1, 200], ids=["alike", "all different"])
async def test_one_freed_slot_wakes_one_job(cluster, sizes):
    await cluster.start(Node("n1", cpu=1000))
    await cluster.submit(*(batch(f"job{n}", cpu=1000 - n % sizes) for n in range(200)))
    before = cluster.state.position
    await cluster.report("job0", "complete")
    assert await plans_since(cluster, before) == ["job1"]


async def test_room_that_cannot_help_wakes_nobody(cluster):
    engine = await cluster.start()
    await cluster.submit(
        Job.single("big", cpu=9000),
        Job.single("picky", constraints=[Constraint("${meta.gpu}", "is_set")]),
    )
    before = cluster.state.position
    await engine.register_node(Node("plain"))
    await engine.settle()
    assert await plans_since(cluster, before) == []


async def test_a_queue_limit_far_away_does_not_suppress_the_wake_up(cluster):
    await cluster.start(Node("n1", cpu=1000), config=Config(queues={"q": Queue(max_cpu=99_000)}))
    await cluster.submit(batch("first", cpu=800), batch("second", cpu=800, queue="q"))
    await cluster.report("first", "complete")
    assert len(cluster.active("second")) == 1


async def test_room_that_appears_during_planning_is_not_missed(cluster):
    scheduler = Gated()
    engine = await cluster.start(schedulers=scheduler)
    await engine.submit(Job.single("web"))
    await scheduler.until_planned(1)
    await engine.register_node(Node("n1"))
    scheduler.gate.set()
    await engine.settle()
    assert len(cluster.active("web")) == 1


async def test_a_job_has_one_evaluation_in_flight_and_one_blocked(cluster):
    scheduler = Gated()
    engine = await cluster.start(schedulers=scheduler)
    await engine.submit(Job.single("web"))
    await scheduler.until_planned(1)
    for _ in range(20):
        await engine.evaluate("web")
    assert scheduler.planned == ["web"]
    scheduler.gate.set()
    await engine.settle()
    assert scheduler.planned == ["web", "web"]
    assert [each.status for each in cluster.state.evaluations.values()] == ["blocked"]


async def test_a_blocked_update_wakes_when_its_own_room_would_be_enough(cluster):
    await cluster.start(Node("n1", cpu=1000))
    await cluster.submit(Job.single("web", cpu=600), batch("other", cpu=300))
    await cluster.submit(Job.single("web", cpu=800))
    assert [each.version for each in cluster.active("web")] == [0]
    await cluster.report("other", "complete")
    assert [each.version for each in cluster.active("web")] == [1]


async def test_a_large_job_is_placed_by_several_plans(cluster):
    await cluster.start(Node("n1", cpu=10**6, memory_mb=10**6))
    await cluster.submit(Job.single("web", count=450))
    assert sorted(each.index for each in cluster.active("web")) == list(range(450))
    assert len(await plans_since(cluster, 0)) > 1


def raises(_):
    raise RuntimeError("no idea")


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        (raises, "RuntimeError: no idea"),
        (lambda _: None, "TypeError: it returned NoneType, not a Plan"),
        (lambda _: {"placements": [Placement(group="main", index="0", node="n1")]}, "index"),
    ],
)
async def test_a_failing_scheduler_is_on_record_and_retried_within_bounds(cluster, answer, error):
    await cluster.start("n1", schedulers={"batch": Scripted(*[answer] * 6)})
    await cluster.submit(batch("etl"), Job.single("web"))
    failures = await cluster.events(events.SchedulerFailed)
    assert [each.attempts for each in failures] == [1, 2, 3, 4, 5]
    assert error in failures[0].error
    assert (len(cluster.active("etl")), len(cluster.active("web"))) == (0, 1)
    await cluster.advance(60)
    assert len(cluster.active("etl")) == 1


async def test_a_hanging_scheduler_times_out(cluster):
    class Hanging(Scripted):
        async def plan(self, request):
            await anyio.sleep_forever()

    await cluster.start("n1", schedulers=Hanging(), config=Config(scheduler_timeout=seconds(0.01)))
    await cluster.submit(batch("etl"))
    assert "no plan within 0.01 s" in (await cluster.events(events.SchedulerFailed))[0].error
    assert len(await cluster.events(events.EvaluationFailed)) == 1


async def test_settle_raises_if_a_job_never_comes_to_rest(cluster):
    def churn(request):
        stops = [Stop(each.id) for each in request.state.allocations("web") if each.is_active]
        placement = Placement(group="main", index=0, node="n1")
        return {"stops": stops, "placements": [placement], "more": True}

    engine = await cluster.start("n1", schedulers=Scripted(*[churn] * 1000))
    await engine.submit(Job.single("web", cpu=1, memory_mb=1))
    with pytest.raises(NotSettledError, match="'web' is planned over and over"):
        await engine.settle()
