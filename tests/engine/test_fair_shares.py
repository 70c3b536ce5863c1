"""Preemption for a fair share. The examples are those that Armada's own tests assert."""

from collections import Counter

import pytest
from msgspec.structs import replace

from rota import Config, Gang, Job, Node, Preemption, PreemptionRetry, Queue, events
from rota.projections.events import ShareTaken
from rota.scheduler import Placement
from rota.scheduler.rules.shares import queue_shares
from tests.support import Scripted, batch

GB = 1024
NODE = Node("n1", cpu=32_000, memory_mb=256 * GB)


def fair(**weights):
    queues = {name: Queue(weight=weight) for name, weight in weights.items()}
    return Config(preemption=Preemption(fair_share=True), queues=queues)


def work(queue, count, *, id=None, cpu=1000, memory_mb=4 * GB, **options):
    return batch(id or queue, queue=queue, count=count, cpu=cpu, memory_mb=memory_mb, **options)


async def arrive(cluster, *jobs):
    """One after another. It gives how many allocations each queue then has."""
    for job in jobs:
        await cluster.submit(job)
        await cluster.acknowledge()
    return Counter(each.queue for each in cluster.state.allocations() if each.is_active)


async def victims(cluster):
    assert (await cluster.engine.history.verify(strict=True)).fault is None
    preempted = await cluster.events(events.AllocationPreempted)
    return [cluster.state.allocation(each.allocation).name for each in preempted]


@pytest.mark.parametrize(
    ("weights", "demands", "by_weight", "adjusted"),
    [
        ((1, 1, 1), (1, 40, 1000), [1 / 3] * 3, [0.01, 0.4, 0.59]),
        ((1, 3), (1000, 1000), [0.25, 0.75], [0.25, 0.75]),
    ],
)
async def test_example_of_adjusted_shares(cluster, weights, demands, by_weight, adjusted):
    config = replace(fair(**dict(zip("abc", weights, strict=False))), paused=True)
    await cluster.start(Node("n1", cpu=100_000), config=config)
    for queue, count in zip("abc", demands, strict=False):
        await cluster.engine.submit(work(queue, count, memory_mb=10))
    shares = queue_shares(cluster.state).values()
    assert [each.fair for each in shares] == pytest.approx(by_weight)
    assert [each.adjusted for each in shares] == pytest.approx(adjusted)


@pytest.mark.parametrize(
    ("node", "a", "b", "expected"),
    [
        (NODE, (1000, 16), (1000, 4), {"a": 10, "b": 22}),
        (Node("n1", cpu=9000, memory_mb=18 * GB), (1000, 4), (3000, 1), {"a": 3, "b": 2}),
    ],
)
async def test_example_of_dominant_resources(cluster, node, a, b, expected):
    engine = await cluster.start(node, config=fair())
    sizes = {"a": a, "b": b}.items()
    await engine.submit_all([work(q, 32, cpu=cpu, memory_mb=gb * GB) for q, (cpu, gb) in sizes])
    await cluster.acknowledge()
    assert await arrive(cluster) == expected
    assert await victims(cluster) == []


async def test_example_of_rebalancing(cluster):
    await cluster.start(NODE, config=fair())
    assert await arrive(cluster, work("a", 32), work("b", 32)) == {"a": 16, "b": 16}
    assert await victims(cluster) == [f"a.main[{index}]" for index in range(31, 15, -1)]
    assert await arrive(cluster, work("c", 10)) == {"a": 11, "b": 11, "c": 10}
    more = [work(queue, 1, id=f"{queue}2") for queue in "abc"]
    assert await arrive(cluster, *more) == {"a": 11, "b": 11, "c": 10}
    assert len(await victims(cluster)) == 26


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
async def test_example_of_weights_at_any_scale(cluster, scale):
    await cluster.start(NODE, config=fair(a=scale / 2, b=scale))
    assert await arrive(cluster, work("a", 32), work("b", 32)) == {"a": 11, "b": 21}


async def test_example_of_protection(cluster):
    await cluster.start(NODE, config=fair())
    jobs = work("a", 10), work("b", 22, preemptible=False), work("c", 1)
    assert await arrive(cluster, *jobs) == {"a": 10, "b": 22}


async def test_example_of_urgency(cluster):
    config = Config(preemption=Preemption(batch=True, fair_share=True))
    await cluster.start(NODE, replace(NODE, name="n2"), config=config)
    await arrive(cluster, work("c", 32, gang=Gang()), work("a", 16), work("b", 16))
    await arrive(cluster, work("a", 17, id="urgent", priority=60))
    assert len(cluster.active("urgent")) == 17
    assert len(cluster.active("c")) == 32  # Armada takes these, as their queue is furthest over


async def test_example_of_urgency_against_what_is_not_preemptible(cluster):
    await cluster.start(NODE, config=Config(preemption=Preemption(batch=True, fair_share=True)))
    jobs = work("a", 32, preemptible=False), work("b", 1, priority=90)
    assert await arrive(cluster, *jobs) == {"a": 32}


async def test_it_is_off_by_default(cluster):
    await cluster.start(NODE)
    assert await arrive(cluster, work("a", 32), work("b", 32)) == {"a": 32}
    await cluster.engine.configure(fair())
    await cluster.acknowledge()
    assert await arrive(cluster) == {"a": 16, "b": 16}


async def test_a_small_demand_is_met_from_large_allocations_and_nobody_wins_the_room_back(cluster):
    await cluster.start(*(replace(NODE, name=f"n{n}") for n in range(6)), config=fair())
    large = [work(queue, 9, cpu=32_000) for queue in "ab"]
    assert await arrive(cluster, *large) == {"a": 3, "b": 3}
    before = len(await victims(cluster))
    assert sorted((await arrive(cluster, work("c", 1))).values()) == [1, 2, 3]
    await cluster.advance(86_400)
    assert len(await victims(cluster)) == before + 1


async def test_a_queue_claims_more_once_another_stops_asking(cluster):
    await cluster.start(NODE, config=fair())
    jobs = work("a", 32), work("c", 1, cpu=64_000), work("b", 32)
    assert await arrive(cluster, *jobs) == {"a": 21, "b": 11}
    await cluster.engine.stop_job("c")  # which frees no room
    await cluster.acknowledge()
    assert await arrive(cluster) == {"a": 16, "b": 16}


async def test_no_queue_is_pushed_below_its_fair_share(cluster):
    await cluster.start(NODE, config=fair())
    assert await arrive(cluster, work("a", 1, cpu=32_000), work("b", 1)) == {"a": 1}


@pytest.mark.parametrize("guard", [{"preemptible": False}, {"priority": 51}])
async def test_what_is_guarded_is_never_taken(cluster, guard):
    await cluster.start(NODE, config=fair())
    jobs = work("a", 4), work("a", 28, id="guarded", **guard), work("b", 32)
    assert await arrive(cluster, *jobs) == {"a": 28, "b": 4}
    why = await cluster.engine.history.why("b")
    [finding] = [each for each in why.findings if each.code == "below_its_share"]
    assert finding.facts == {"queue": "b", "share": 0.125, "due": 0.5, "above": ["a"]}


async def test_fewer_victims_come_before_younger_ones(cluster):
    await cluster.start(NODE, config=fair())
    large = [work("a", 1, id=id, cpu=8000) for id in ("old", "young")]
    await arrive(cluster, *large, work("a", 16), work("b", 1, cpu=8000))
    assert await victims(cluster) == ["young.main[0]"]


@pytest.mark.parametrize(("members", "left"), [(8, {"a": 24, "b": 1}), (32, {"a": 32})])
async def test_a_gang_goes_whole_or_not_at_all(cluster, members, left):
    await cluster.start(NODE, config=fair())
    others = [work("a", 32 - members, preemptible=False)] if members < 32 else []
    gang = work("a", members, id="gang", gang=Gang())
    assert await arrive(cluster, *others, gang, work("b", 1)) == left


async def test_a_victim_pays_from_the_preemption_budget(cluster):
    await cluster.start(NODE, config=fair())
    once = work("a", 1, id="once", preemption_retry=PreemptionRetry(enabled=False))
    await arrive(cluster, work("a", 31), once, work("b", 1))
    assert (await cluster.engine.wait("once")).reason == "preemption_retry_disabled"


async def test_a_job_that_gives_up_for_its_victim_is_no_fault_in_the_audit(cluster):
    await cluster.start(NODE, config=fair())
    fragile = work("a", 32, max_failures=0, preemption_retry=PreemptionRetry(enabled=False))
    assert await arrive(cluster, fragile, work("b", 4)) == {"b": 4}
    assert await victims(cluster) == ["a.main[31]"]


async def test_why_gives_both_shares_of_that_moment(cluster):
    await cluster.start(NODE, config=fair(b=3))
    await arrive(cluster, work("a", 32), work("b", 32))
    first = (await cluster.events(events.AllocationPreempted))[0]
    assert first.shares == ShareTaken("a", 1, 0.25, "b", 0, 0.75)
    why = await cluster.engine.history.why(first.allocation)
    said = "the queue a had 100.0% of the cluster and was due 25.0%, and b had 0.0% and was due 75"
    assert any(said in each.sentence for each in why.findings)


@pytest.mark.parametrize(
    ("running", "taken", "refusal"),
    [
        ({"a": 17, "c": 15}, 1, None),
        ({"a": 17, "c": 15}, 8, "its queue would be below its share"),
        ({"a": 10, "c": 22}, 1, "its queue is not above its share"),
        ({"a": 16, "b": 16}, 1, "its own queue has its share"),
    ],
)
async def test_the_applier_checks_each_eviction(cluster, running, taken, refusal):
    def greedy(request):
        evicts = tuple(each.id for each in request.state.allocations("a")[:taken])
        return {"placements": (Placement(group="main", index=0, node="n1", evicts=evicts),)}

    await cluster.start(NODE, config=fair(), schedulers={"service": Scripted(greedy)})
    await arrive(cluster, *(work(queue, count) for queue, count in running.items()))
    await cluster.submit(Job.single("greedy", queue="b", cpu=1000 * taken))
    rejected = await cluster.events(events.PlanRejected)
    assert [e.misfit.detail for each in rejected for e in each.refusals] == [refusal] * bool(
        refusal
    )


async def test_whatif_shows_what_fair_shares_and_a_weight_would_have_done(cluster):
    await cluster.start(NODE)
    await arrive(cluster, work("a", 32), work("b", 32))
    await cluster.advance(3600)
    await cluster.engine.stop_job("b")
    found = await cluster.engine.history.whatif(0, config=fair(b=3))
    shares = [
        {q: e.share for q, e in run.queues.items()} for run in (found.baseline, found.changed)
    ]
    assert shares == [{"a": 1, "b": 0}, {"a": 0.25, "b": 0.75}]
    assert found.baseline.queues["b"].wait_median_seconds == 3600
