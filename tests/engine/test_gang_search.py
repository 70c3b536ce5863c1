"""A gang of mixed members is placed wherever some arrangement of them fits."""

import random
from itertools import product

import pytest

from rota import (
    Config,
    Constraint,
    Device,
    Engine,
    Gang,
    Job,
    ManualClock,
    Node,
    Port,
    Preemption,
    Queue,
)
from rota.scheduler.builtin.placement import arranging
from tests.compatibility.write_plans import group, obey

MIXED = [2, 2, 2, 3, 3, 4]


def node(name, gpus=8, **options):
    return Node(name, devices=[Device("nvidia/gpu/a100", count=gpus)], **options)


def gang(members, label=None, **options):
    groups = [group(f"m{n}", **member) for n, member in enumerate(members)]
    return Job("gang", type="batch", gang=Gang(uniform_label=label), groups=groups, **options)


def of_gpus(sizes, **options):
    return gang([{"gpus": size} for size in sizes], **options)


async def nodes_used(nodes, *jobs, config=None):
    async with Engine(":memory:", clock=ManualClock(), config=config) as engine:
        for each in nodes:
            await engine.register_node(each)
        for job in jobs:
            await engine.submit(job)
            await obey(engine)
        assert (await engine.history.verify(strict=True)).fault is None
        assert not [each async for each in engine.history.records(types=["PlanRejected"])]
        active = [each for each in engine.state.allocations("gang") if each.is_active]
        assert {each.version for each in active} <= {engine.state.job("gang").version}
        return [each.node for each in sorted(active, key=lambda each: each.group)]


@pytest.mark.parametrize("algorithm", ["binpack", "spread", "devicepack"])
async def test_two_nodes_are_filled_exactly(algorithm):
    config = Config(algorithm=algorithm)
    used = await nodes_used([node("a"), node("b")], of_gpus(MIXED), config=config)
    assert sum(size for size, name in zip(MIXED, used, strict=True) if name == "a") == 8


@pytest.mark.parametrize("algorithm", ["binpack", "devicepack"])
async def test_shares_are_arranged_over_the_devices_of_one_node(algorithm):
    shares = gang([{"gpus": 1, "share": 400, "count": 2}, {"gpus": 1, "share": 300, "count": 4}])
    assert len(await nodes_used([node("a", 2)], shares, config=Config(algorithm=algorithm))) == 6


async def test_a_member_that_can_go_anywhere_leaves_the_only_node_of_another():
    picky = {"cpu": 600, "constraints": [Constraint("${node.unique.name}", value="a")]}
    nodes = [Node("a", cpu=1000), Node("b", cpu=1200)]
    assert await nodes_used(nodes, gang([{"cpu": 700}, picky])) == ["b", "a"]


async def test_ports_and_distinct_rules_hold_in_the_arrangement():
    http = {"ports": [Port("http", static=80)]}
    nodes = [Node("a", cpu=1000), Node("b", cpu=1000, reserved_ports=[80])]
    assert await nodes_used(nodes, gang([{"cpu": 700}, {"cpu": 600, **http}])) == ["b", "a"]
    racks = [
        Node(n, cpu=cpu, meta={"rack": n[0]}) for n, cpu in [("x1", 900), ("x2", 900), ("y", 1000)]
    ]
    only_y = {"cpu": 100, "constraints": [Constraint("${meta.rack}", value="x")]}
    apart = [Constraint("${meta.rack}", "distinct_property")]
    used = await nodes_used(racks, gang([{"cpu": 800}, only_y], constraints=apart))
    assert used == ["y", "x1"]


async def test_it_keeps_to_one_value_of_its_label():
    nodes = [
        node(n, gpus, meta={"rack": n[0]})
        for n, gpus in [("x1", 9), ("x2", 6), ("y1", 8), ("y2", 8)]
    ]
    assert set(await nodes_used(nodes, of_gpus(MIXED, label="rack"))) == {"y1", "y2"}


async def test_it_prefers_an_arrangement_to_preemption_and_preempts_for_one_if_it_must():
    config = Config(preemption=Preemption(batch=True))
    on_a = [Constraint("${node.unique.name}", value="a")]
    low = Job("low", priority=10, groups=[group(gpus=8, constraints=on_a)])
    nodes = [node("a"), node("b"), node("c")]
    assert set(await nodes_used(nodes, low, of_gpus(MIXED), config=config)) == {"b", "c"}
    assert set(await nodes_used(nodes[:2], low, of_gpus(MIXED), config=config)) == {"a", "b"}


@pytest.mark.parametrize("before", [[1, 3, 1, 2, 1, 2], [3, 3, 1, 2, 2, 3], MIXED[::-1]])
async def test_an_update_can_use_the_room_of_all_the_old_members(before):
    nodes, config = [node("a"), node("b")], Config(queues={"default": Queue(max_devices=16)})
    after = gang([{"gpus": size, "release": "2"} for size in MIXED])
    used = await nodes_used(nodes, of_gpus(before), after, config=config)
    assert sum(size for size, name in zip(MIXED, used, strict=True) if name == "a") == 8


async def test_many_members_and_many_nodes():
    members = [{"gpus": 4, "count": 11}, {"gpus": 3, "count": 22}, {"gpus": 2, "count": 33}]
    assert len(await nodes_used([node(f"n{n}") for n in range(22)], gang(members))) == 66


def fits_somehow(sizes, limits):
    return any(
        all(
            sum(size[axis] for size, at in zip(sizes, places, strict=True) if at == n)
            <= limit[axis]
            for n, limit in enumerate(limits)
            for axis in (0, 1)
        )
        for places in product(range(len(limits)), repeat=len(sizes))
    )


async def test_it_agrees_with_trying_every_arrangement():
    chance, answers = random.Random(1), []
    for _ in range(40):
        sizes = [(chance.randint(1, 5), chance.randint(1, 5)) for _ in range(6)]
        limits = [(chance.randint(6, 9), chance.randint(6, 9)) for _ in range(3)]
        nodes = [Node(f"n{n}", cpu=cpu, memory_mb=mb) for n, (cpu, mb) in enumerate(limits)]
        used = await nodes_used(nodes, gang([{"cpu": cpu, "memory_mb": mb} for cpu, mb in sizes]))
        answers.append(bool(used))
        assert bool(used) == fits_somehow(sizes, limits), (sizes, limits)
    assert 5 < sum(answers) < 35


async def test_a_hopeless_search_ends_at_its_bound(monkeypatch):
    checks, real = [], arranging.fit
    monkeypatch.setattr(arranging, "MOST_TRIES", 50)
    monkeypatch.setattr(arranging, "fit", lambda *a, **k: checks.append(1) or real(*a, **k))
    # No node takes four, and there is one member more than three a node.
    members = [{"cpu": 260 + n} for n in range(19)]
    nodes = [Node(f"n{n}", cpu=1000 + n) for n in range(6)]
    config = Config(gang_patience=None)
    assert await nodes_used(nodes, gang(members), config=config) == []
    each_plan = len(members) * len(nodes) + 50 + len(members) + len(nodes)
    assert 50 < len(checks) <= 2 * each_plan  # the plan, and the audit's
