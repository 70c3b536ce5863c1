import pytest

from rota import Config, Gang, Node, Preemption, PreemptionRetry, Reschedule, events
from rota.scheduler import Placement, Stop
from tests.support import Gated, Scripted, batch, seconds

ON = Preemption(batch=True)


def slots(count, **options):
    return [Node(f"n{n}", cpu=1000, **options) for n in range(count)]


def gang(id, count, label=None, **options):
    return batch(id, count=count, cpu=1000, gang=Gang(uniform_label=label), **options)


async def finish(cluster, job):
    while cluster.active(job):
        await cluster.report(job, "complete")


async def test_two_gangs_planned_on_one_state(cluster):
    scheduler = Gated()
    engine = await cluster.start(*slots(4), schedulers=scheduler)
    await engine.submit(gang("a", 3))
    await engine.submit(gang("b", 3))
    await scheduler.until_planned(2)
    scheduler.gate.set()
    await engine.settle()
    assert (len(cluster.active("a")), cluster.state.allocations("b")) == (3, [])
    (shortfall,) = cluster.state.job("b").shortfalls
    assert shortfall.count == 3
    assert [(r.check, r.detail) for r in shortfall.rejections] == [("cpu", ""), ("gang", "1 of 3")]
    await finish(cluster, "a")
    assert len(cluster.active("b")) == 3


@pytest.mark.parametrize("nodes", [["n0", "n1"], ["n0", "n1", "n1"]], ids=["partial", "refused"])
async def test_the_applier_commits_a_gang_whole_or_not_at_all(cluster, nodes):
    placements = [Placement(group="main", index=i, node=n) for i, n in enumerate(nodes)]
    await cluster.start(*slots(3), schedulers=Scripted(lambda _: {"placements": placements}))
    await cluster.submit(gang("g", 3))
    (rejected,) = await cluster.events(events.PlanRejected)
    assert rejected.refusals[-1].misfit.check == "gang"
    assert [each.placed for each in await cluster.events(events.PlanApplied)] == [3]


async def test_a_plan_cannot_stop_one_member(cluster):
    scheduler = Scripted()
    engine = await cluster.start(*slots(2), schedulers=scheduler)
    await cluster.submit(gang("g", 2))
    scheduler.script.append(lambda _: {"stops": [Stop(cluster.newest("g").id)]})
    await engine.evaluate("g")
    await engine.settle()
    assert [each.desired for each in cluster.state.allocations("g")] == ["run", "run"]


async def test_a_gang_larger_than_a_plan_commits_whole(cluster):
    await cluster.start(Node("n1", cpu=10**6, memory_mb=10**6))
    await cluster.submit(gang("g", 350))
    assert [each.placed for each in await cluster.events(events.PlanApplied)] == [350]


async def test_members_share_a_labels_value(cluster):
    racks = [Node(f"n{n}", cpu=1000, meta={"rack": rack}) for n, rack in enumerate("aabbb")]
    await cluster.start(*racks, Node("unlabelled", cpu=9000))
    await cluster.submit(gang("three", 3, "rack"), gang("again", 3, "rack"))
    assert sorted(each.node for each in cluster.active("three")) == ["n2", "n3", "n4"]
    assert not cluster.active("again")


async def test_a_waiting_gang_has_room_held_for_it(cluster):
    await cluster.start(*slots(4), config=Config(gang_patience=seconds(60)))
    await cluster.submit(*(batch(f"job{n}", cpu=1000) for n in range(4)), gang("g", 4))
    for n in range(12):
        await cluster.submit(batch(f"job{n + 4}", cpu=1000))
        await cluster.advance(25)
        await cluster.report(f"job{n}", "complete")
        if cluster.active("g"):
            break
    assert n == 5  # two jobs passed it within its patience, and then four had to end
    assert [each.job for each in await cluster.events(events.RoomHeld)] == ["g"]
    assert cluster.state.job("job9").shortfalls[0].rejections[0].check == "held_for_gang"
    await finish(cluster, "g")
    assert [len(cluster.active(f"job{n}")) for n in range(6, 10)] == [1] * 4


async def test_a_hold_spares_higher_priorities_and_ends_if_the_gang_can_no_longer_fit(cluster):
    engine = await cluster.start(*slots(3), config=Config(gang_patience=seconds(60)))
    await cluster.submit(batch("first", cpu=1000), gang("g", 3), gang("too-big", 4))
    await cluster.advance(60)
    await cluster.submit(batch("equal", cpu=500), batch("higher", cpu=500, priority=51))
    assert cluster.state.holds == ("g",)
    assert (len(cluster.active("equal")), len(cluster.active("higher"))) == (0, 1)
    await engine.mark_down("n2")
    await engine.settle()
    assert (cluster.state.holds, len(cluster.active("equal"))) == ((), 1)


@pytest.mark.parametrize("blow", ["preemption", "loss", "shutdown"])
async def test_a_gang_retries_as_a_unit_for_one_retry(cluster, blow):
    engine = await cluster.start(*slots(3), config=Config(preemption=ON))
    await cluster.submit(gang("g", 3, preemption_retry=PreemptionRetry(max_retries=1)))

    async def strike(round):
        if blow == "preemption":
            await cluster.submit(batch(f"urgent{round}", cpu=1000, priority=90))
        elif blow == "loss":
            await engine.mark_down("n0")
        else:
            await cluster.report("g", "failed", reason="node_shutdown")
        await cluster.acknowledge()
        await finish(cluster, f"urgent{round}")
        await engine.heartbeat("n0")
        await cluster.acknowledge()

    await strike(1)
    assert [(each.preemptions, each.tracker.total) for each in cluster.active("g")] == [(1, 0)] * 3
    await strike(2)
    assert (cluster.active("g"), len(cluster.state.allocations("g"))) == ([], 6)
    assert (await engine.wait("g")).reason == "preemption_retries_exhausted"


async def test_a_members_failure_costs_the_gang_one_attempt(cluster):
    engine = await cluster.start(*slots(3))
    await cluster.submit(gang("g", 3, reschedule=Reschedule(attempts=1, delay=seconds(5))))
    await cluster.report("g", "failed")
    await cluster.report("g", "failed")  # a member that dies of being stopped is no second failure
    await cluster.acknowledge()
    assert not cluster.active("g")
    await cluster.advance(5)
    assert [(each.preemptions, each.tracker.total) for each in cluster.active("g")] == [(0, 1)] * 3
    await cluster.report("g", "failed", message="rank 0 diverged")
    outcome = await engine.wait("g")
    assert (outcome.status, outcome.message, cluster.active("g")) == (
        "failed",
        "rank 0 diverged",
        [],
    )


async def test_a_member_handed_back_and_then_a_preemption(cluster):
    await cluster.start(*slots(3), config=Config(preemption=ON))
    await cluster.submit(gang("g", 3))
    await cluster.report("g", "failed", reason="node_shutdown")
    await cluster.submit(batch("urgent", cpu=1000, priority=90))
    await cluster.acknowledge()
    assert not cluster.active("g")
    await finish(cluster, "urgent")
    assert sorted(each.index for each in cluster.active("g")) == [0, 1, 2]


async def test_a_finished_member_is_left_out_of_a_retry(cluster):
    await cluster.start(*slots(3))
    await cluster.submit(gang("g", 3))
    await cluster.report("g", "complete")
    await cluster.report("g", "failed")
    await cluster.acknowledge()
    await cluster.advance(5)
    assert sorted(each.index for each in cluster.active("g")) == [1, 2]


async def test_a_drain_moves_a_whole_gang_at_no_cost(cluster):
    engine = await cluster.start(*slots(3))
    await cluster.submit(gang("g", 2))
    await engine.drain("n0", deadline=seconds(0))
    await cluster.acknowledge()
    assert sorted((a.node, a.preemptions) for a in cluster.active("g")) == [("n1", 0), ("n2", 0)]
    assert len(cluster.state.allocations("g")) == 4


async def test_a_partly_placed_job_that_becomes_a_gang_waits_without_a_refusal(cluster):
    await cluster.start(Node("n1", cpu=1500))
    await cluster.submit(batch("work", count=4, cpu=500))
    await cluster.engine.configure(Config(paused=True))
    await cluster.report("work", "complete")
    await cluster.engine.stop_allocation(cluster.active("work")[0].id)
    await cluster.submit(batch("work", count=4, cpu=500, gang=Gang()))
    await cluster.engine.configure(Config())
    await cluster.engine.settle()
    assert await cluster.events(events.PlanRejected) == []
    assert cluster.state.job("work").unplaced == {"main": 4}
