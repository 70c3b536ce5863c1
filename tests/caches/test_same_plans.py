"""What the scheduler keeps between plans may save time, and must change nothing else."""

import random
from collections import Counter
from contextlib import suppress
from datetime import timedelta

import pytest

from rota import (
    Config,
    ConflictError,
    Constraint,
    Device,
    DeviceRequest,
    Disconnect,
    Engine,
    Gang,
    Group,
    Job,
    ManualClock,
    Node,
    Port,
    Preemption,
    Spread,
    Task,
)
from rota.projections.model.reasons import Misfit
from rota.scheduler.builtin.scheduler import BuiltinScheduler
from rota.scheduler.rules.feasibility import requirements_of, unavailable, unsuitable
from rota.scheduler.rules.fit import demand_of, fit


class WarmAndCold:
    name, version = "both", "1"

    def __init__(self):
        self.warm, self.pairs = BuiltinScheduler(), []

    async def plan(self, request):
        plan = await self.warm.plan(request)
        self.pairs.append((request, plan, await BuiltinScheduler().plan(request)))
        return plan


def some_node(chance):
    return Node(
        f"n{chance.randrange(7)}",
        cpu=chance.choice([2000, 3000]),
        memory_mb=chance.choice([2500, 4000]),
        disk_mb=chance.choice([None, 700]),
        meta={"rack": chance.choice("abc")},
        reserved_ports=chance.choice([[], [], [80]]),
        devices=chance.choice([[], [Device("nvidia/gpu/t4", count=chance.randint(1, 2))]]),
    )


def some_job(chance):
    cpu, memory_mb, devices, ports = chance.choice(
        [
            (900, 500, [], []),
            (900, 500, [], []),
            (1800, 2000, [], []),
            (100, 2100, [], [Port("web", static=80)]),
            (100, 100, [DeviceRequest("gpu", share=600)], []),
        ]
    )
    number = chance.randrange(12)
    gang = Gang() if number < 2 else None
    group = Group(
        "app",
        count=chance.randint(1, 3),
        tasks=[Task("main", cpu=cpu, memory_mb=memory_mb, devices=devices)],
        ports=ports,
        spreads=chance.choice([[], [Spread("${meta.rack}")]]),
        constraints=chance.choice([[], [], [Constraint("${meta.rack}", value="a")]]),
        disconnect=None if gang else Disconnect(lost_after=timedelta(hours=1)),
    )
    priority = chance.choice([20, 50, 80])
    return Job(f"job{number}", groups=[group], priority=priority, gang=gang, type="batch")


async def some_step(engine, chance):
    state, roll = engine.state, chance.random()
    live = [each.id for each in state.allocations() if each.is_live]
    if roll < 0.12 or not state.nodes:
        await engine.register_node(some_node(chance))
    elif roll < 0.17:
        act = chance.choice([engine.remove_node, engine.mark_down])
        await act(chance.choice(sorted(state.nodes)))
    elif roll < 0.55 or not live:
        with suppress(ConflictError):
            await engine.submit(some_job(chance))
    elif roll < 0.62:
        await engine.stop_allocation(chance.choice(live))
    else:
        await engine.report(chance.choice(live), chance.choice(["running", "complete"]))


async def planned(seed, preempt):
    chance, scheduler = random.Random(seed), WarmAndCold()
    config = Config(preemption=Preemption(batch=preempt), gang_patience=None)
    async with Engine(":memory:", config=config, clock=ManualClock(), schedulers=scheduler) as rota:
        for _ in range(150):
            await some_step(rota, chance)
            await rota.settle()
    return scheduler.pairs


@pytest.mark.parametrize("seed", range(3))
async def test_a_scheduler_that_has_seen_earlier_states_plans_as_a_new_one_does(seed):
    pairs = await planned(seed, preempt=True)
    assert any(each.evicts for _, plan, _ in pairs for each in plan.placements)
    for _, warm, cold in pairs:
        assert warm == cold


@pytest.mark.parametrize("seed", range(1))
async def test_rejections_counted_from_columns_are_those_of_the_checks_themselves(seed):
    compared = 0
    for request, plan, _ in await planned(seed, preempt=False):
        state, spec = request.state, request.job.spec
        if plan.unplaced and not spec.gang and not (plan.placements or plan.stops):
            needs, demand = requirements_of(spec, spec.groups[0]), demand_of(spec.groups[0])
            verdicts = (
                unavailable(node)
                or unsuitable(needs, node.spec)
                or fit(node, state.use(name), demand)
                for name, node in state.nodes.items()
            )
            wanted = Counter((v.check, v.detail) for v in verdicts if isinstance(v, Misfit))
            assert {(r.check, r.detail): r.nodes for r in plan.unplaced[0].rejections} == wanted
            compared += 1
    assert compared > 10


@pytest.fixture
async def preempting():
    """An engine, and a function that gives the plan for a job without committing it."""
    scheduler = WarmAndCold()
    config = Config(preemption=Preemption(service=True))
    async with Engine(":memory:", config=config, clock=ManualClock(), schedulers=scheduler) as rota:

        async def plan(*groups):
            await rota.settle()
            await rota.plan(Job("high", priority=90, groups=groups))
            _, warm, cold = scheduler.pairs[-1]
            assert warm == cold
            return warm.placements

        yield rota, plan


def group(name, cpu, **options):
    return Group(name, tasks=[Task("main", cpu=cpu)], **options)


async def test_an_allocation_can_be_evicted_again_once_it_is_reachable(preempting):
    engine, plan = preempting
    await engine.register_node(Node("n1", cpu=1000))
    patient = Disconnect(lost_after=timedelta(hours=1))
    await engine.submit(Job("low", groups=[group("app", 1000, disconnect=patient)]))
    await engine.settle()
    [low] = engine.state.allocations("low")
    await engine.report(low.id, "running")
    await engine.mark_down("n1")
    await engine.heartbeat("n1")
    assert await plan(group("app", 1000)) == ()
    await engine.report(low.id, "running")
    assert [each.evicts for each in await plan(group("app", 1000))] == [(low.id,)]


async def test_a_gang_is_cheaper_to_evict_once_members_elsewhere_have_finished(preempting):
    engine, plan = preempting
    await engine.register_node(Node("n1", cpu=1000))
    await engine.register_node(Node("n2", cpu=500))
    members = [group("large", 1000), group("small", 100, count=5)]
    await engine.submit(Job("low", type="batch", gang=Gang(), groups=members))
    [before] = await plan(group("app", 1000))
    for each in engine.state.allocations(node="n2"):
        await engine.report(each.id, "complete")
    [after] = await plan(group("app", 1000))
    assert dict(after.scores[0].terms)["preemption"] > dict(before.scores[0].terms)["preemption"]


async def test_victims_found_for_another_plan_give_way_to_what_this_one_has_evicted(preempting):
    engine, plan = preempting
    await engine.register_node(Node("n1", cpu=900, meta={"rack": "a"}))
    await engine.register_node(Node("n2", cpu=2000, meta={"rack": "b"}))
    on_a, on_b = ({"constraints": [Constraint("${meta.rack}", value=rack)]} for rack in "ab")
    await engine.submit(Job("lone", groups=[group("app", 1100)]))
    await engine.submit(Job("pair", groups=[group("app", 900, count=2)]))
    [alone] = await plan(group("second", 800, **on_b))
    _, second = await plan(group("first", 900, **on_a), group("second", 800, **on_b))
    victims = [engine.state.allocation(each.evicts[0]).job for each in (alone, second)]
    assert victims == ["pair", "lone"]


@pytest.mark.parametrize("seed", range(2))
async def test_nodes_that_are_alike_share_the_victims_that_each_would_have(seed, monkeypatch):
    chance, scheduler = random.Random(seed), WarmAndCold()
    config = Config(preemption=Preemption(service=True))
    async with Engine(":memory:", config=config, clock=ManualClock(), schedulers=scheduler) as rota:
        for number in range(60):
            await rota.register_node(Node(name := f"n{number}", cpu=chance.choice([1000, 1100])))
            there = [Constraint("${node.unique.name}", value=name)]
            for at, cpu in enumerate(chance.sample([400, 600], 2)):
                priority = chance.choice([10, 20, 20])
                own = [group("app", cpu, constraints=there)]
                await rota.submit(Job(f"{name}-{at}", priority=priority, groups=own))
            await rota.settle()
        for cpu in (300, 450, 650, 1050):
            await rota.submit(Job(f"high{cpu}", priority=90, groups=[group("app", cpu, count=9)]))
            await rota.settle()
    monkeypatch.setattr("rota.scheduler.builtin.placement.evictions._outline", lambda *_: None)
    for request, warm, _ in scheduler.pairs[-4:]:
        assert all(each.evicts for each in warm.placements)
        assert warm == await BuiltinScheduler().plan(request)
