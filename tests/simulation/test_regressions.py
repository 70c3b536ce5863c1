"""The smallest case of each fault that the simulation has found."""

from contextlib import asynccontextmanager

import anyio
import pytest
from msgspec.structs import replace

from rota import Concurrency, Config, Engine, Job, Node, RetryRule
from rota.projections import events
from rota.projections.model.config import Preemption, Queue
from rota.projections.model.plans import Placement, Stop
from rota.projections.model.policies import Disconnect, Gang, Migrate, Reschedule, Update
from rota.projections.model.preferences import Constraint
from rota.scheduler import BuiltinScheduler, PlanRequest
from rota.scheduler.applier.plans import apply_plan, record_failure
from rota.scheduler.transaction import Transaction
from tests.handmade import with_side_group
from tests.support import Cluster, Gated, Scripted, batch, seconds

PREEMPTING = Config(preemption=Preemption(service=True, batch=True))


@pytest.fixture
async def cluster():
    cluster = Cluster()
    yield cluster
    await cluster.stop()


def with_group(job, **fields):
    return replace(job, groups=[replace(job.groups[0], **fields)])


def patient(job):
    return with_group(job, disconnect=Disconnect(lost_after=seconds(600), replace=False))


@asynccontextmanager
async def planning(engine, scheduler):
    """Plans that are made in the block reach the applier only after it."""
    scheduler.gate, scheduler.planned = anyio.Event(), []
    yield
    scheduler.gate.set()
    await engine.settle()


async def test_a_plan_is_dropped_if_another_leader_has_blocked_its_evaluation(cluster):
    async with Engine(cluster.store, clock=cluster.clock, lead=False) as engine:
        await engine.submit(Job.single("web"))
    [pending], scheduler = engine.state.evaluations.values(), BuiltinScheduler()
    request = PlanRequest(state=engine.state, evaluation=pending, now=cluster.clock.now())
    plan = await scheduler.plan(request)
    await (await cluster.start()).settle()
    tx = Transaction(cluster.state, cluster.clock.now())
    apply_plan(tx, request, plan, scheduler)
    record_failure(tx, request, scheduler, "it raised")
    assert (tx.events, tx.state.evaluations[pending.id].status) == ([], "blocked")


async def test_a_system_job_is_updated_once_its_unreachable_allocation_is_back(cluster):
    engine = await cluster.start("n1")
    await cluster.submit(patient(Job.single("logs", type="system")))
    await cluster.acknowledge()
    await engine.mark_down("n1")
    await cluster.submit(patient(Job.single("logs", type="system", cpu=200)))
    await engine.heartbeat("n1")
    await engine.settle()
    await cluster.report("logs", "running")
    assert [each.version for each in cluster.active("logs")] == [1]
    assert await cluster.events(events.PlanRejected) == []


async def test_a_failure_of_the_old_version_during_planning_does_not_spoil_the_outcome(cluster):
    scheduler, never = Gated(), Reschedule(attempts=0)
    engine = await cluster.start("n1", schedulers=scheduler)
    scheduler.gate.set()
    await cluster.submit(batch("sum", reschedule=never))
    async with planning(engine, scheduler):
        await engine.submit(batch("sum", cpu=200, reschedule=never))
        await scheduler.until_planned(1)
        await engine.report(cluster.newest("sum").id, "failed")
    await cluster.report("sum", "complete")
    assert (await engine.wait("sum")).status == "succeeded"


async def test_a_deployment_that_fails_during_planning_replaces_nothing_more(cluster):
    scheduler = Gated()
    engine = await cluster.start("n1", schedulers=scheduler)
    scheduler.gate.set()
    update = Update(max_parallel=2, progress_deadline=seconds(0))
    await cluster.submit(Job.single("web", count=3, update=update))
    await cluster.acknowledge()
    await cluster.submit(Job.single("web", count=3, cpu=200, update=update))
    old, good, bad = cluster.active("web")
    async with planning(engine, scheduler):
        await engine.report(good.id, "running", healthy=True)
        await scheduler.until_planned(1)
        await engine.report(bad.id, "running", healthy=False)
    assert [each.id for each in cluster.active("web")] == [old.id, good.id, bad.id]


async def test_a_deployment_ends_when_a_group_that_it_does_not_watch_is_placed_last(cluster):
    engine = await cluster.start(Node("n1", cpu=100))
    job = Job.single("web", update=Update())
    [watched] = job.groups
    await cluster.submit(replace(job, groups=[watched, replace(watched, name="aide", update=None)]))
    await cluster.acknowledge()
    await engine.register_node(Node("n2"))
    await cluster.acknowledge()
    assert cluster.state.job("web").deployment.status == "successful"


async def test_a_system_jobs_only_canary_is_replaced_by_a_canary(cluster):
    engine = await cluster.start("n1")
    for cpu in (100, 200):
        await cluster.submit(Job.single("logs", type="system", cpu=cpu, update=Update(canary=50)))
        await cluster.acknowledge()
    await engine.mark_down("n1")
    await engine.heartbeat("n1")
    await cluster.acknowledge()
    await engine.promote("logs")
    await cluster.acknowledge()
    assert cluster.state.job("logs").deployment.status == "successful"


async def test_a_surplus_allocation_stays_if_another_exits_during_planning(cluster):
    scheduler = Gated()
    engine = await cluster.start("n1", schedulers=scheduler)
    scheduler.gate.set()
    await cluster.submit(Job.single("web", count=2))
    first, second = cluster.active("web")
    async with planning(engine, scheduler):
        await engine.scale("web", "main", 1)
        await scheduler.until_planned(1)
        await engine.report(first.id, "complete")
    assert [each.id for each in cluster.active("web")] == [second.id]


async def test_a_plan_cannot_leave_a_gang_on_two_versions(cluster):
    scheduler = Scripted()
    await cluster.start("n1", schedulers=scheduler)
    await cluster.submit(Job.single("ring", count=2, gang=Gang()))
    scheduler.script = [lambda _: {"placements": (Placement(group="main", index=0, node="n1"),)}]
    await cluster.submit(Job.single("ring", count=2, cpu=200, gang=Gang()))
    assert [each.version for each in cluster.active("ring")] == [1, 1]
    [rejected] = await cluster.events(events.PlanRejected)
    assert rejected.refusals[0].misfit.detail == "members of two versions"


async def test_one_replacement_may_have_the_room_that_anothers_predecessor_leaves(cluster):
    engine = await cluster.start(Node("n1", cpu=1000))
    await cluster.submit(Job.single("web", count=2, cpu=500))
    await cluster.acknowledge()
    await engine.configure(Config(paused=True))
    first, second = cluster.active("web")
    await engine.stop_allocation(first.id)
    await engine.stop_allocation(second.id)
    await engine.register_node(Node("n1", cpu=1000, meta={"new": "yes"}))
    await engine.submit(Job.single("web", count=3, cpu=300))
    await engine.configure(Config())
    await engine.settle()
    assert [each.claim.cpu for each in cluster.active("web")] == [300, 300, 300]
    assert await cluster.events(events.PlanRejected) == []


async def test_a_victim_that_one_placement_spared_can_be_evicted_by_the_next(cluster):
    scheduler = Scripted()
    await cluster.start(Node("n1", cpu=1000), schedulers=scheduler, config=PREEMPTING)
    await cluster.submit(batch("low", count=2, cpu=500, priority=10))
    victims = tuple(each.id for each in cluster.active("low"))
    placements = (
        Placement(group="main", index=0, node="n1", evicts=victims),
        Placement(group="main", index=1, node="n1"),
    )
    scheduler.script = [lambda _: {"placements": placements}]
    await cluster.submit(batch("high", count=2, cpu=500, priority=90, gang=Gang()))
    assert (len(cluster.active("high")), cluster.active("low")) == (2, [])
    assert await cluster.events(events.PlanRejected) == []


@pytest.mark.parametrize(
    ("count", "gang", "limit", "moved", "restarted"),
    [
        (2, None, 200, 2, 0),
        (2, None, 100, 1, 1),
        (3, None, 200, 2, 0),
        (2, Gang(), 100, 0, 0),
        (3, Gang(), 300, 3, 1),
    ],
)
async def test_moving_a_job_to_another_queue_keeps_to_its_limits(
    cluster, count, gang, limit, moved, restarted
):
    await cluster.start("n1", config=Config(queues={"small": Queue(max_cpu=limit)}))
    await cluster.submit(Job.single("web", count=2, gang=gang))
    await cluster.submit(Job.single("web", count=count, gang=gang, queue="small"))
    assert sum(each.queue == "small" for each in cluster.active("web")) == moved
    assert len(cluster.state.allocations("web")) == 2 + restarted
    assert await cluster.events(events.PlanRejected) == []


async def test_an_allocation_that_comes_back_can_be_preempted_unprompted(cluster):
    engine = await cluster.start(Node("n1", cpu=1000), config=PREEMPTING)
    await cluster.submit(patient(Job.single("low", cpu=1000, priority=10)))
    await cluster.acknowledge()
    await engine.mark_down("n1")
    await engine.heartbeat("n1")
    await cluster.submit(Job.single("high", cpu=1000, priority=90))
    await cluster.report("low", "running")
    assert len(cluster.active("high")) == 1


async def test_lowering_a_priority_wakes_a_preemptor_even_if_the_update_is_blocked(cluster):
    await cluster.start(Node("n1", cpu=1000), config=PREEMPTING)
    await cluster.submit(Job.single("first", cpu=1000), Job.single("second", cpu=1000))
    await cluster.submit(Job.single("first", cpu=2000, priority=10))
    assert len(cluster.active("second")) == 1


async def test_moving_a_gangs_hold_wakes_what_it_held_back(cluster):
    await cluster.start(Node("n1", cpu=1000), Node("n2", cpu=1000))
    await cluster.submit(Job.single("old", count=2, cpu=600))
    gang = Job.single("ring", cpu=1000, gang=Gang())
    await cluster.submit(gang)
    await cluster.advance(601)
    on_n1, on_n2 = ([Constraint("${node.unique.name}", "=", name)] for name in ("n1", "n2"))
    await cluster.submit(Job.single("late", constraints=on_n1))
    assert cluster.active("late") == []
    await cluster.submit(replace(gang, constraints=on_n2))
    assert [each.node for each in cluster.active("late")] == ["n1"]


async def test_a_drain_expects_no_health_report_from_a_version_that_sends_none(cluster):
    engine = await cluster.start("n1")
    await cluster.submit(Job.single("web", count=2))
    await cluster.acknowledge(healthy=False)
    too_large = Job.single("web", count=2, cpu=9000)
    await cluster.submit(with_group(too_large, migrate=Migrate(health_check="checks")))
    await engine.drain("n1", deadline=None)
    assert len(cluster.active("web")) == 1


def racked(name, rack, **fields):
    return Node(name, meta={"rack": rack}, **fields)


ONE_IN_A_RACK = [Constraint("${meta.rack}", "distinct_property", "1")]


async def test_losing_a_replaced_allocation_frees_its_rack(cluster):
    engine = await cluster.start(racked("n1", "a"))
    job = Job.single("web", count=2, constraints=ONE_IN_A_RACK)
    await cluster.submit(with_group(job, disconnect=Disconnect(lost_after=seconds(600))))
    await cluster.acknowledge()
    await engine.mark_down("n1")
    await cluster.advance(60)
    await engine.register_node(racked("n2", "a"))
    await engine.register_node(racked("n3", "b"))
    await cluster.advance(600)
    assert [each.node for each in cluster.active("web")] == ["n3", "n2"]


async def test_a_full_node_that_moves_to_another_rack_frees_its_old_one(cluster):
    engine = await cluster.start(racked("n1", "a", cpu=100, memory_mb=300), racked("n2", "a"))
    await cluster.submit(Job.single("web", count=2, constraints=ONE_IN_A_RACK))
    await engine.register_node(racked("n1", "b", cpu=100, memory_mb=300))
    await engine.settle()
    assert [each.node for each in cluster.active("web")] == ["n1", "n2"]


async def test_no_reschedule_is_forced_on_a_stopped_job(cluster):
    engine = await cluster.start("n1")
    await cluster.submit(Job.single("web"))
    await cluster.report("web", "failed")
    await engine.stop_job("web")
    assert not (await engine.evaluate("web", force_reschedule=True)).changed


async def test_a_canary_takes_no_name_beyond_a_lowered_count(cluster):
    engine = await cluster.start("n1")
    options = {"update": Update(canary=1), "reschedule": Reschedule(attempts=0)}
    await cluster.submit(with_group(Job.single("web", count=3), **options))
    await cluster.acknowledge()
    await engine.report(cluster.newest("web").id, "failed")
    await engine.stop_job("web")
    await cluster.submit(with_group(Job.single("web", cpu=200), **options))
    assert [each.name for each in cluster.active("web")] == ["web.main[0]"]
    assert await cluster.events(events.PlanRejected) == []


async def test_a_service_that_exited_while_cut_off_is_replaced_during_its_deployment(cluster):
    engine = await cluster.start("n1")
    options = {"update": Update(), "disconnect": Disconnect(lost_after=seconds(600))}
    await cluster.submit(with_group(Job.single("web", count=2), **options))
    first = cluster.active("web")[0]
    await engine.report(first.id, "running", healthy=True)
    await engine.mark_down("n1")
    await engine.report(first.id, "complete")
    await cluster.advance(60)
    assert first.name in [each.name for each in cluster.active("web")]


async def test_a_job_with_nothing_left_to_run_ends_without_its_key(cluster):
    engine, key = await cluster.start("n1"), Concurrency("k")
    await cluster.submit(batch("done", concurrency=key))
    await cluster.report("done", "complete")
    await cluster.submit(Job.single("holder", concurrency=key))
    await engine.evaluate("done")
    await cluster.submit(batch("empty", count=0, concurrency=key))
    assert [cluster.state.job(id).outcome for id in ("done", "empty")] == ["succeeded", "stopped"]


async def test_no_room_is_held_for_a_gang_that_lacks_its_key(cluster):
    config, key = Config(gang_patience=seconds(0)), Concurrency("k")
    await cluster.start(Node("n1", cpu=1000), config=config)
    await cluster.submit(
        batch("old", cpu=500), batch("gang", cpu=800, gang=Gang(), concurrency=key)
    )
    assert cluster.state.holds == ("gang",)
    await cluster.submit(batch("holder", priority=60, concurrency=key), batch("small"))
    assert (cluster.state.holds, len(cluster.active("small"))) == ((), 1)
    await cluster.report("holder", "complete")
    assert cluster.state.holds == ("gang",)


@pytest.mark.parametrize("action", ["fail", "retry"])
async def test_a_lost_run_makes_way_under_max_running(cluster, action):
    engine, rule = await cluster.start("n1", "n2"), RetryRule(action, reasons=["node_lost"])
    await cluster.submit(batch("array", count=2, max_running=1, retry_rules=[rule]))
    await engine.mark_down(cluster.newest("array").node)
    await engine.settle()
    assert [each.index for each in cluster.active("array")] == [1]


async def test_a_lost_run_that_a_rule_retries_is_not_held_by_its_deployment(cluster):
    engine, rule = await cluster.start("n1", "n2"), RetryRule("retry", reasons=["node_lost"])
    await cluster.submit(Job.single("web", update=Update(), retry_rules=[rule]))
    await engine.mark_down(cluster.newest("web").node)
    await cluster.advance(31)
    assert len(cluster.active("web")) == 1


async def test_a_job_that_a_lost_run_fails_is_owed_nothing_for_a_silent_one(cluster):
    engine = await cluster.start("n1")
    job = with_side_group(batch("job", retry_rules=[RetryRule("fail_job", reasons=["node_lost"])]))
    side = replace(job.groups[1], disconnect=Disconnect(lost_after=seconds(600)))
    await cluster.submit(replace(job, groups=[job.groups[0], side]))
    await cluster.acknowledge()
    await engine.mark_down("n1")
    assert [each.slot for each in cluster.state.allocations("job")] == ["denied", "released"]
    assert (await engine.history.verify()).fault is None


async def test_no_plan_trades_a_finished_index_for_a_surplus_one(cluster):
    scheduler = Scripted()
    engine = await cluster.start("n1", schedulers=scheduler)
    await cluster.submit(batch("job", count=2))
    first, _ = cluster.active("job")
    scheduler.script = [lambda _: {"updates": (first.id,)}, lambda _: {"stops": (Stop(first.id),)}]
    await engine.scale("job", "main", 1)
    await engine.settle()
    await cluster.report("job", "complete")
    await engine.evaluate("job")
    await engine.settle()
    assert cluster.state.allocation(first.id).slot == "held"


async def test_a_forced_reschedule_may_wait_for_its_jobs_start_time(cluster):
    engine = await cluster.start("n1")
    job = Job.single("web", reschedule=Reschedule(attempts=0))
    await cluster.submit(job)
    await cluster.report("web", "failed")
    await cluster.submit(Job.single("web", start_at=cluster.clock.now() + seconds(60)))
    await engine.evaluate("web", force_reschedule=True)
    await cluster.advance(60)
    assert len(cluster.active("web")) == 1
    assert (await engine.history.verify()).fault is None


@pytest.mark.parametrize("waiting", [1, 8])
async def test_a_node_that_comes_to_suit_a_job_while_it_is_full_is_not_forgotten(cluster, waiting):
    engine = await cluster.start(Node("n1", cpu=1000))
    await cluster.submit(batch("filler", cpu=1000))
    in_r1 = [Constraint("${meta.rack}", "=", "r1")]
    await cluster.submit(*(batch(f"j{n}", cpu=100 + n, constraints=in_r1) for n in range(waiting)))
    await engine.register_node(Node("n1", cpu=1000, meta={"rack": "r1"}))
    await engine.settle()
    await cluster.report("filler", "complete")
    assert len(cluster.state.holders("n1")) == waiting


async def test_a_node_that_comes_to_suit_a_job_is_remembered_past_its_later_openings(cluster):
    engine = await cluster.start("n1", Node("n2", pool="other"))
    await cluster.submit(batch("first"))
    key = Concurrency("k")
    await cluster.submit(
        batch("keyed", constraints=[Constraint("${meta.rack}", "=", "r1")], concurrency=key),
        batch("holder", concurrency=key),
    )
    await engine.register_node(Node("n1", meta={"rack": "r1"}))
    await engine.settle()
    await engine.register_node(Node("n2", pool="another"))
    await cluster.report("first", "complete")
    await cluster.report("holder", "complete")
    assert cluster.active("keyed")
