from datetime import timedelta

import pytest

from rota import (
    Config,
    Device,
    DeviceRequest,
    Group,
    InvalidInputError,
    Job,
    Node,
    Preemption,
    PreemptionRetry,
    Reschedule,
    Task,
    events,
)
from tests.support import batch, seconds

ON = Preemption(service=True, batch=True)
SMALL = Node("n1", cpu=1000)
ENABLED = "armadaproject.io/preemptionRetryEnabled"
MAXIMUM = "armadaproject.io/preemptionRetryCountMax"
ARMADA = PreemptionRetry(enabled=False, max_retries=0)
FIVE = PreemptionRetry(enabled=True, max_retries=5)


async def preempt_once(cluster):
    id = f"urgent{cluster.state.position}"
    await cluster.submit(batch(id, cpu=1000, priority=90))
    await cluster.acknowledge()
    await cluster.report(id, "complete")


@pytest.mark.parametrize(
    ("platform", "options", "runs", "source"),
    [
        (FIVE, {}, 6, "platform"),
        (FIVE, {"annotations": {MAXIMUM: "1"}}, 2, "annotation"),
        (FIVE, {"meta": {MAXIMUM: "7"}}, 8, "annotation"),
        (FIVE, {"annotations": {ENABLED: "false"}}, 1, "platform"),
        (ARMADA, {"annotations": {MAXIMUM: "3"}}, 1, "annotation"),
        (ARMADA, {"annotations": {ENABLED: "true"}}, 1, "platform"),
        (ARMADA, {"annotations": {ENABLED: "T", MAXIMUM: "2"}}, 3, "annotation"),
        (
            FIVE,
            {"annotations": {MAXIMUM: "1"}, "preemption_retry": PreemptionRetry(max_retries=2)},
            3,
            "field",
        ),
        (FIVE, {"preemption_retry": PreemptionRetry(max_retries="unlimited")}, None, "field"),
        (PreemptionRetry(), {}, None, "default"),
    ],
)
async def test_a_maximum_of_n_allows_one_more_run(cluster, platform, options, runs, source):
    config = Config(preemption=ON, preemption_retry=platform)
    engine = await cluster.start(SMALL, config=config)
    await cluster.submit(batch("victim", cpu=1000, **options))
    for _ in range(10):
        await preempt_once(cluster)
    await engine.evaluate("victim", force_reschedule=True)
    await cluster.advance(60)

    verdicts = await cluster.events(events.PreemptionRetryDecided)
    assert [each.count for each in verdicts] == list(range(1, (runs or 10) + 1))
    assert {each.limit_source for each in verdicts} == {source}
    assert len(cluster.state.allocations("victim")) == (runs or 11)
    if runs:
        last, outcome = cluster.newest("victim"), await engine.wait("victim")
        assert (last.desired, last.status, outcome.status) == ("evict", "failed", "failed")
        assert outcome.reason == last.reason
        assert last.reason in ("preemption_retries_exhausted", "preemption_retry_disabled")


@pytest.mark.parametrize("annotations", [{MAXIMUM: "0"}, {MAXIMUM: "x"}, {ENABLED: "yes"}])
async def test_bad_annotations_are_refused(cluster, annotations):
    engine = await cluster.start()
    with pytest.raises(InvalidInputError, match=r"armadaproject\.io"):
        await engine.submit(batch("etl", annotations=annotations))


async def test_a_failure_a_preemption_a_block_and_a_restart_keep_both_counts(cluster):
    await cluster.start(SMALL, config=Config(preemption=ON, retire_after=seconds(60)))
    await cluster.submit(
        batch("etl", cpu=1000, reschedule=Reschedule(attempts=2, delay=seconds(5)))
    )
    await cluster.report("etl", "failed")
    await cluster.advance(5)
    await cluster.submit(batch("urgent", cpu=1000, priority=90))
    victim = await cluster.report("etl", "complete", exit_code=0)
    assert (victim.reason, cluster.state.job("etl").status) == ("preempted", "pending")
    await cluster.clock.advance(timedelta(hours=2))
    await cluster.restart()
    await cluster.report("urgent", "complete")
    (third,) = cluster.active("etl")
    assert (third.replaces, third.tracker.total, third.preemptions) == (victim.id, 1, 1)


async def test_the_freed_room_goes_to_the_job_that_it_was_freed_for(cluster):
    await cluster.start(Node("n1", cpu=300), config=Config(preemption=ON))
    await cluster.submit(
        batch("a", count=5, cpu=50, queue="A"),
        batch("b", cpu=50, queue="B"),
        batch("urgent", cpu=50, queue="A", priority=90),
    )
    (preempted,) = await cluster.events(events.AllocationPreempted)
    assert cluster.newest("urgent").waits_for == (preempted.allocation,)
    await cluster.acknowledge()
    for job in ("a", "b", "urgent"):
        await cluster.engine.evaluate(job)
    await cluster.acknowledge()
    assert len(await cluster.events(events.AllocationPreempted)) == 1
    assert cluster.newest("urgent").status == "running"


async def test_one_small_newcomer_has_one_victim(cluster):
    await cluster.start(Node("n1", cpu=11_000), config=Config(preemption=ON))
    await cluster.submit(*(batch(f"low{n}", cpu=1000, priority=10) for n in range(11)))
    await cluster.submit(batch("urgent", cpu=1000))
    assert len(await cluster.events(events.AllocationPreempted)) == 1


async def test_no_victim_could_be_spared(cluster):
    await cluster.start(Node("n1", cpu=1500), config=Config(preemption=ON))
    await cluster.submit(batch("small", cpu=500, priority=10), batch("big", cpu=1000, priority=20))
    await cluster.submit(batch("urgent", cpu=1000))
    assert [each.job for each in await cluster.events(events.AllocationPreempted)] == ["big"]


async def test_room_that_is_being_given_up_is_used_before_a_second_victim(cluster):
    await cluster.start(Node("n1", cpu=3000), config=Config(preemption=ON))
    await cluster.submit(batch("big", cpu=2000, priority=10), batch("small", cpu=1000, priority=20))
    await cluster.submit(batch("first", cpu=1000), batch("second", cpu=1000))
    assert [each.job for each in await cluster.events(events.AllocationPreempted)] == ["big"]
    assert cluster.newest("second").waits_for == (cluster.newest("big").id,)


async def test_of_equal_nodes_that_with_the_lowest_victim_is_taken(cluster):
    await cluster.start(SMALL, Node("n2", cpu=1000), config=Config(preemption=ON))
    await cluster.submit(batch("p12", cpu=1000, priority=12), batch("p11", cpu=1000, priority=11))
    await cluster.submit(batch("urgent", cpu=1000))
    assert [each.job for each in await cluster.events(events.AllocationPreempted)] == ["p11"]


@pytest.mark.parametrize("scarce", ["disk", "device"])
async def test_disk_and_devices_are_preempted_for(cluster, scarce):
    def job(id, priority):
        task = Task("main", devices=[DeviceRequest("gpu")] if scarce == "device" else [])
        group = Group("main", tasks=[task], disk_mb=900 if scarce == "disk" else 1)
        return Job(id, priority=priority, groups=[group])

    node = Node("n1", disk_mb=1300, devices=[Device("a/gpu/b")])
    await cluster.start(node, config=Config(preemption=ON))
    await cluster.submit(batch("bystander", priority=5), job("holder", 20), job("urgent", 90))
    assert [each.job for each in await cluster.events(events.AllocationPreempted)] == ["holder"]


@pytest.mark.parametrize("options", [{"preemptible": False}, {"priority_class": "armada-default"}])
async def test_work_that_is_not_preemptible_stays(cluster, options):
    await cluster.start(SMALL, config=Config(preemption=ON))
    await cluster.submit(
        batch("low", cpu=1000, priority=10, **options), batch("urgent", priority=99)
    )
    assert (len(cluster.active("low")), len(cluster.active("urgent"))) == (1, 0)


async def test_a_victim_keeps_its_place_in_the_queue(cluster):
    await cluster.start(SMALL, config=Config(preemption=ON))
    await cluster.submit(batch("victim", cpu=1000), batch("later", cpu=1000))
    await preempt_once(cluster)
    assert (len(cluster.active("victim")), len(cluster.active("later"))) == (1, 0)


async def test_a_retry_can_have_a_delay(cluster):
    await cluster.start(SMALL, config=Config(preemption=ON))
    await cluster.submit(
        batch("etl", cpu=1000, preemption_retry=PreemptionRetry(delay=seconds(30)))
    )
    await preempt_once(cluster)
    await cluster.advance(29)
    assert not cluster.active("etl")
    await cluster.advance(1)
    assert cluster.active("etl")


@pytest.mark.parametrize(
    ("news", "is_shutdown"),
    [
        ({"reason": "node_shutdown"}, True),
        ({"message": "Pod was terminated in response to imminent node shutdown."}, True),
        ({"message": "Pod Pod was rejected as the node is shutting down."}, True),
        ({"message": "Node is shutting, evicting pods"}, True),
        ({"message": "Node is in progress of shutting down, not admitting any new pods"}, True),
        ({"reason": "oom", "message": "Node is shutting, evicting pods"}, False),
        ({"message": "the database is shutting down"}, False),
    ],
)
async def test_a_node_shutdown_is_charged_to_the_preemption_budget(cluster, news, is_shutdown):
    await cluster.start(Node("best", cpu=100, memory_mb=300), "other")
    await cluster.submit(batch("etl"))
    await cluster.report("etl", "failed", **news)
    assert bool(cluster.active("etl")) == is_shutdown
    await cluster.advance(5)
    (second,) = cluster.active("etl")
    assert (second.node, second.preemptions, second.tracker.total) == (
        "other",
        is_shutdown,
        not is_shutdown,
    )


async def test_shutdowns_can_exhaust_the_preemption_budget(cluster):
    engine = await cluster.start("n1")
    await cluster.submit(batch("etl", preemption_retry=PreemptionRetry(max_retries=1)))
    for _ in range(2):
        await cluster.report("etl", "failed", reason="node_shutdown")
    assert (await engine.wait("etl")).reason == "preemption_retries_exhausted"
