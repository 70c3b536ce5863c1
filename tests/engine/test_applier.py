import pytest

from rota import (
    Config,
    Constraint,
    Device,
    DeviceRequest,
    Job,
    Node,
    Port,
    Preemption,
    events,
)
from rota.scheduler import Placement, Rollout, Stop
from tests.support import Gated, Scripted, batch


def on(node, index=0, **options):
    return Placement(**{"group": "main", "index": index, "node": node, **options})


async def refusals(cluster):
    return [r for event in await cluster.events(events.PlanRejected) for r in event.refusals]


@pytest.mark.parametrize(
    ("parts", "check"),
    [
        ({"placements": [on("nowhere")]}, "unknown_node"),
        ({"placements": [on("down")]}, "not_ready"),
        ({"placements": [on("closed")]}, "ineligible"),
        ({"placements": [on("tiny")]}, "cpu"),
        ({"placements": [on("elsewhere")]}, "pool"),
        ({"placements": [on("n1", group="other")]}, "unknown_group"),
        ({"placements": [on("n1", 2)]}, "count"),
        ({"placements": [on("n1", -1)]}, "count"),
        ({"placements": [on("n1", canary=True)]}, "count"),
        ({"placements": [on("n1", version=7)]}, "job_version"),
        ({"placements": [on("n1"), on("n2")]}, "duplicate_name"),
        ({"placements": [on("n1"), on("n1", 1)]}, "distinct_hosts"),
        ({"stops": [Stop("a999")]}, "unknown_allocation"),
        ({"updates": ["a999"]}, "unknown_allocation"),
        ({"rollouts": [Rollout("main", 2)]}, "unknown_group"),
    ],
)
async def test_nonsense_is_refused_with_its_reason(cluster, parts, check):
    nodes = ("n1", "n2", "down", "closed", Node("tiny", cpu=1), Node("elsewhere", pool="gpu"))
    engine = await cluster.start(*nodes, schedulers=Scripted(lambda _: parts))
    await engine.mark_down("down")
    await engine.set_eligible("closed", False)
    await cluster.submit(Job.single("web", count=2, constraints=[Constraint("", "distinct_hosts")]))
    assert [each.misfit.check for each in await refusals(cluster)] == [check]
    assert sorted(each.node for each in cluster.active("web")) == ["n1", "n2"]
    assert sorted(each.index for each in cluster.active("web")) == [0, 1]


async def test_a_plan_cannot_touch_another_job(cluster):
    scheduler = Scripted()
    await cluster.start(Node("n1", cpu=100), schedulers=scheduler)
    await cluster.submit(batch("other", priority=10))
    other = cluster.newest("other").id
    scheduler.script.append(
        lambda _: {"stops": [Stop(other)], "placements": [on("n1", evicts=[other])]}
    )
    await cluster.submit(batch("thief", priority=90))
    assert [r.misfit.check for r in await refusals(cluster)] == ["unknown_allocation", "victim"]
    assert cluster.state.allocation(other).is_active


async def test_a_needless_eviction_is_not_made(cluster):
    scheduler = Scripted()
    await cluster.start(
        "n1", schedulers=scheduler, config=Config(preemption=Preemption(batch=True))
    )
    await cluster.submit(batch("other", priority=10))
    scheduler.script.append(
        lambda _: {"placements": [on("n1", evicts=[cluster.newest("other").id])]}
    )
    await cluster.submit(batch("urgent", priority=90))
    assert len(cluster.active("other")) == len(cluster.active("urgent")) == 1


async def test_a_replacement_is_not_placed_before_its_time_or_past_its_budget(cluster):
    scheduler = Scripted()
    engine = await cluster.start("n1", schedulers=scheduler)
    await cluster.submit(batch("etl"))
    for _ in range(2):
        await cluster.report("etl", "failed")
        scheduler.script.append(lambda _: {"placements": [on("n1")]})
        await engine.evaluate("etl")
        await cluster.advance(5)
    assert [r.misfit.check for r in await refusals(cluster)] == ["not_due", "duplicate_name"]
    assert len(cluster.state.allocations("etl")) == 2


@pytest.mark.parametrize(
    ("options", "check"),
    [
        ({"cpu": 600}, "cpu"),
        ({"memory_mb": 600}, "memory"),
        ({"ports": [Port("http", static=80)]}, "port"),
        ({"ports": [Port("http")]}, "dynamic_ports"),
        ({"devices": [DeviceRequest("gpu", share=600)]}, "devices"),
    ],
)
async def test_concurrent_plans_on_one_stale_state_cannot_share_room(cluster, options, check):
    scheduler = Gated()
    sizes = {"cpu": 1000, "memory_mb": 1000, "dynamic_ports": [9000, 9000]}
    nodes = [Node(name, **sizes, devices=[Device("a/gpu/b")]) for name in ("n1", "n2", "n3")]
    engine = await cluster.start(*nodes, schedulers=scheduler)
    for id in "abcd":
        await engine.submit(batch(id, **options))
    await scheduler.until_planned(4)
    scheduler.gate.set()
    await engine.settle()
    assert sorted(each.node for each in cluster.state.allocations()) == ["n1", "n2", "n3"]
    refused = [(r.node, r.misfit.check) for r in await refusals(cluster)]
    assert refused[:3] == [("n1", check)] * 3


async def test_a_node_that_the_applier_refuses_is_avoided(cluster):
    class BlindToPorts(Scripted):
        async def plan(self, request):
            node = "worse" if "better" in request.evaluation.avoid else "better"
            self.script = [lambda _: {"placements": [on(node)]}]
            return await super().plan(request)

    await cluster.start("better", "worse", schedulers=BlindToPorts())
    await cluster.submit(*(Job.single(id, ports=[Port("p", static=80)]) for id in ("old", "new")))
    (refusal,) = await refusals(cluster)
    holder = cluster.newest("old").id
    assert (refusal.node, refusal.misfit.port, refusal.misfit.holder) == ("better", 80, holder)
    assert cluster.newest("new").node == "worse"


async def test_the_built_in_scheduler_leaves_a_refused_node_for_last(cluster):
    scheduler = Scripted(lambda _: {"placements": [on("n1", 5)]})
    await cluster.start("n1", "n2", schedulers=scheduler)
    await cluster.submit(Job.single("web"))
    assert cluster.newest("web").node == "n2"


@pytest.mark.parametrize("change", ["update", "stop"])
async def test_a_plan_for_an_outdated_job_is_refused(cluster, change):
    scheduler = Gated()
    engine = await cluster.start("n1", schedulers=scheduler)
    await engine.submit(Job.single("web"))
    await scheduler.until_planned(1)
    await (engine.stop_job("web") if change == "stop" else engine.submit(Job.single("web", cpu=7)))
    scheduler.gate.set()
    await engine.settle()
    assert [r.misfit.check for r in await refusals(cluster)] == ["job_version"]
    assert [a.claim.cpu for a in cluster.state.allocations()] == ([] if change == "stop" else [7])


async def test_distinct_property_holds_against_a_plan(cluster):
    nodes = [Node(f"n{n}", meta={"rack": rack}) for n, rack in enumerate("aab")]
    await cluster.start(
        *nodes, schedulers=Scripted(lambda _: {"placements": [on("n0"), on("n1", 1)]})
    )
    rule = Constraint("${meta.rack}", "distinct_property")
    await cluster.submit(Job.single("web", count=2, constraints=[rule]))
    assert [r.misfit.check for r in await refusals(cluster)] == ["distinct_property"]
    assert [each.node for each in cluster.active("web")] == ["n0", "n2"]


async def test_all_at_once_commits_nothing_of_a_plan_with_a_refusal(cluster):
    await cluster.start("n1", schedulers=Scripted(lambda _: {"placements": [on("n1"), on("x", 1)]}))
    await cluster.submit(Job.single("web", count=2, all_at_once=True))
    assert [each.placed for each in await cluster.events(events.PlanApplied)] == [2]
