from collections import Counter

import pytest
from msgspec.structs import replace

from rota import Config, InvalidInputError, Node, PriorityClass, Queue, events
from tests.support import batch

GI = 1024


async def served(cluster, node, jobs, **settings):
    """How many allocations each queue gets once a node comes for the waiting jobs."""
    engine = await cluster.start(config=Config(**settings))
    await cluster.submit(*jobs)
    await engine.register_node(node)
    await engine.settle()
    return Counter(each.queue for each in cluster.state.allocations())


@pytest.mark.parametrize("count", [1, 32], ids=["many jobs", "one job"])
async def test_queues_share_by_their_dominant_resource(cluster, count):
    jobs = [
        batch(f"{queue}{n}", queue=queue, count=count, cpu=1000, memory_mb=memory)
        for queue, memory in (("A", 16 * GI), ("B", 4 * GI))
        for n in range(32 // count)
    ]
    assert await served(cluster, Node("n", cpu=32_000, memory_mb=256 * GI), jobs) == {
        "A": 10,
        "B": 22,
    }


async def test_the_example_of_the_drf_paper(cluster):
    jobs = [
        batch("a", queue="A", count=9, cpu=1000, memory_mb=4000),
        batch("b", queue="B", count=9, cpu=3000, memory_mb=1000),
    ]
    assert await served(cluster, Node("n", cpu=9000, memory_mb=18_000), jobs) == {"A": 3, "B": 2}


async def test_weights_divide_and_priority_comes_first(cluster):
    jobs = [batch(q, queue=q, count=50, memory_mb=1) for q in "AB"]
    jobs.append(batch("urgent", queue="C", count=20, memory_mb=1, priority=51))
    shares = await served(cluster, Node("n"), jobs, queues={"B": Queue(weight=3)})
    assert shares == {"A": 5, "B": 15, "C": 20}


async def test_queue_priority_orders_a_queues_own_jobs_lowest_first(cluster):
    jobs = [batch(f"p{n}", queue_priority=n) for n in (5, 1, 3)]
    await served(cluster, Node("n", cpu=200), jobs)
    assert [each.job for each in cluster.state.allocations()] == ["p1", "p3"]


async def test_a_queue_waits_at_its_limit_and_goes_on_below_it(cluster):
    config = Config(queues={"q": Queue(max_cpu=200)})
    engine = await cluster.start("n1", config=config)
    await cluster.submit(*(batch(f"job{n}", queue="q") for n in range(6)), batch("free"))
    assert cluster.state.job("job2").shortfalls[0].rejections[0].check == "queue_limit"
    before = cluster.state.position
    await cluster.report("job0", "complete")
    assert [e.job for e in await cluster.events(events.PlanProposed, after=before)] == ["job2"]
    await engine.configure(replace(config, queues={}))
    await engine.settle()
    assert len(cluster.state.allocations()) == 7


async def test_a_priority_class_is_resolved_by_the_platform(cluster):
    classes = {"rush": PriorityClass(priority=80, preemptible=False)}
    engine = await cluster.start(config=Config(priority_classes=classes))
    await engine.submit(batch("etl", priority_class="rush"))
    spec = cluster.state.job("etl").spec
    assert (spec.priority, spec.preemptible) == (80, False)
    with pytest.raises(
        InvalidInputError, match=r"'slow'.*armada-default, armada-preemptible, rush"
    ):
        await engine.submit(batch("etl", priority_class="slow"))
