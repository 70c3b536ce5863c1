"""Patience, the nodes that are held after it, and backfill."""

from itertools import cycle
from unittest.mock import Mock

import pytest

from rota import Config, Constraint, Gang, Node, events
from rota.scheduler.rules.holds import MOST_HOLDS
from rota.scheduler.runtime.queueing import needs
from tests.support import Scripted, batch, seconds

PATIENT = Config(patience=60)
NODES = [Node(name, cpu=4000) for name in ("n1", "n2", "n3")]
LARGE = batch("large", cpu=4000)


def on(node, id, **options):
    return batch(id, constraints=[Constraint("${node.unique.name}", "=", node)], **options)


@pytest.fixture
async def held(cluster):
    """Each node is three quarters full, and n2 is free soonest: 1000 s after the start."""
    await cluster.start(*NODES, config=PATIENT)
    limits = {"n1": 3000, "n2": 1000, "n3": 2000}
    await cluster.submit(*(on(n, f"on-{n}", cpu=3000, time_limit=s) for n, s in limits.items()))
    await cluster.acknowledge()
    start = cluster.clock.now()
    await cluster.submit(LARGE)
    await cluster.advance(59)
    assert cluster.state.holds == ()
    await cluster.advance(1)
    yield start
    assert (await cluster.engine.history.verify(strict=True)).fault is None


async def finding(cluster, name, code):
    [found] = [e for e in (await cluster.engine.history.why(name)).findings if e.code == code]
    return found


async def test_only_the_node_that_is_free_soonest_is_held(cluster, held):
    await cluster.submit(batch("later", cpu=1000, count=3))
    assert {each.node for each in cluster.active("later")} == {"n1", "n3"}
    facts = (await finding(cluster, "large", "room_held")).facts
    assert facts["nodes"] == ["n2"]
    assert cluster.state.job("large").hold.start == held + seconds(1000)
    assert facts["expected_start"].startswith((held + seconds(1000)).strftime("%Y-%m-%dT%H:%M:%S"))


@pytest.mark.parametrize(
    ("options", "runs"),
    [
        ({"time_limit": 935}, True),  # with its kill_timeout, to the second
        ({"time_limit": 936}, False),
        ({}, False),
        ({"time_limit": 10, "preemptible": False}, False),
        ({"priority": 51}, True),
    ],
)
async def test_what_may_use_a_held_node(cluster, held, options, runs):
    await cluster.submit(on("n2", "small", cpu=1000, **options))
    assert bool(cluster.active("small")) == runs


async def test_backfill_gives_way_once_nothing_else_is_in_the_way(cluster, held):
    await cluster.submit(on("n2", "small", cpu=1000, time_limit=900))
    await cluster.acknowledge()
    assert (await finding(cluster, "small.main[0]", "backfill")).facts["jobs"] == ["large"]
    await cluster.report("on-n2", "complete")
    [preempted] = await cluster.events(events.AllocationPreempted)
    assert (preempted.job, preempted.was_backfill) == ("small", True)
    assert [each.waits_for for each in cluster.active("large")] == [(preempted.allocation,)]
    assert cluster.state.holds == ()


async def test_a_held_job_takes_any_node_that_is_free_first(cluster, held):
    await cluster.submit(on("n2", "later", cpu=1000))
    await cluster.report("on-n1", "complete")
    assert [cluster.newest(id).node for id in ("large", "later")] == ["n1", "n2"]


async def test_a_hold_survives_a_restart_and_ends_with_the_setting(cluster, held):
    await cluster.submit(on("n2", "later", cpu=1000))
    await cluster.restart()
    assert not cluster.active("later")
    await cluster.engine.configure(Config())
    await cluster.engine.settle()
    assert cluster.active("later")


async def test_a_gang_holds_as_many_nodes_as_it_needs(cluster, held):
    await cluster.engine.stop_job("large")
    await cluster.submit(batch("gang", cpu=4000, count=2, gang=Gang()))
    await cluster.advance(60)
    hold = cluster.state.job("gang").hold
    assert (hold.nodes, hold.start) == (("n2", "n3"), held + seconds(2000))


async def test_a_job_that_no_node_could_take_holds_none(cluster):
    await cluster.start(*NODES, config=PATIENT)
    await cluster.submit(batch("huge", cpu=4001))
    await cluster.advance(600)
    assert cluster.state.holds == ()


@pytest.mark.parametrize("patience", [None, 60])
async def test_a_stream_of_small_jobs_starves_a_large_one_only_without_patience(cluster, patience):
    await cluster.start(NODES[0], config=Config(patience=patience))
    await cluster.submit(*(batch(f"small{n}", cpu=1000) for n in range(4)), LARGE)
    for number in range(4, 10):
        await cluster.advance(60)
        if running := [e for e in cluster.state.holders("n1") if e.job != "large"]:
            await cluster.report(running[0].job, "complete")
        await cluster.submit(batch(f"small{number}", cpu=1000))
    assert bool(cluster.active("large")) == bool(patience)


async def test_a_backlog_gets_its_holds_in_turn(cluster):
    await cluster.start(NODES[0], config=PATIENT)
    ids = [f"j{number}" for number in range(MOST_HOLDS + 4)]
    await cluster.submit(*(batch(id, cpu=4000) for id in ids))
    await cluster.advance(60)
    assert await finding(cluster, ids[-1], "awaits_hold")
    for at, id in enumerate(ids):
        assert sorted(cluster.state.holds) == sorted(ids[at + 1 :][:MOST_HOLDS])
        await cluster.report(id, "complete")


async def test_room_on_a_held_node_is_not_offered_to_each_job_behind_the_hold(cluster, monkeypatch):
    await cluster.start(NODES[0], config=PATIENT)
    await cluster.submit(batch("running", cpu=1000, count=4, time_limit=1000), LARGE)
    await cluster.advance(60)
    await cluster.submit(*(batch(f"j{n}", cpu=200 + n, time_limit=936) for n in range(60)))
    await cluster.submit(batch("short", cpu=1000, time_limit=935), batch("last", cpu=100))
    monkeypatch.setattr(needs, "has_room", asked := Mock(wraps=needs.has_room))
    await cluster.report("running", "complete")
    assert cluster.active("short")
    assert 0 < asked.call_count < 30


async def test_a_scheduler_of_ones_own_is_asked_for_a_hold_once_a_node_could_do(cluster):
    engine = await cluster.start(Node("n1", cpu=2000), config=PATIENT, schedulers=Scripted())
    await cluster.submit(batch("small", cpu=1000), LARGE)
    await cluster.advance(60)
    await engine.register_node(NODES[0])
    await engine.settle()
    assert cluster.state.holds == ("large",)


async def test_patience_reaches_a_job_that_waited_before_it_was_set(cluster):
    engine = await cluster.start(NODES[0])
    await cluster.submit(batch("small", cpu=1000), LARGE)
    await cluster.advance(30)
    await engine.configure(PATIENT)
    await cluster.advance(30)
    assert cluster.state.holds == ("large",)


@pytest.mark.parametrize("queues", [["default"], ["a", "b", "c"]])
async def test_a_start_that_moves_plans_each_hold_behind_it_once(cluster, queues):
    await cluster.start(NODES[0], config=PATIENT)
    await cluster.submit(batch("first", cpu=3000, time_limit=1000))
    waiting = [f"large{n}" for n in range(MOST_HOLDS)]
    await cluster.submit(*(batch(id, cpu=4000, queue=q) for id, q in zip(waiting, cycle(queues))))
    await cluster.advance(60)
    before = len(await cluster.events(events.PlanProposed))
    await cluster.report("first", "running")
    planned = (await cluster.events(events.PlanProposed))[before:]
    assert sorted(each.job for each in planned) == waiting
    starts = {cluster.state.job(id).hold.start for id in waiting}
    assert starts == {cluster.clock.now() + seconds(1000)}


async def test_a_hold_that_comes_to_go_first_no_longer_waits_for_the_other(cluster):
    await cluster.start(*NODES[:2], config=PATIENT)
    await cluster.submit(on("n1", "short", cpu=3000, time_limit=1000))
    await cluster.submit(on("n2", "long", cpu=3000, time_limit=2000))
    await cluster.acknowledge()
    start = cluster.clock.now()
    pair = {"cpu": 4000, "count": 2, "gang": Gang()}
    await cluster.submit(batch("pair", **pair), on("n1", "one", cpu=4000))
    await cluster.advance(60)
    assert cluster.state.job("one").hold.start == start + seconds(2000)
    await cluster.submit(batch("pair", priority=45, **pair))
    assert cluster.state.job("one").hold.start == start + seconds(1000)
