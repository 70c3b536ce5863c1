"""Agents that leave, crash, lose contact, and meet their namesakes."""

import asyncio
from collections import Counter

import pytest
from msgspec.structs import replace

from rota import (
    ClosedError,
    ConflictError,
    Disconnect,
    Engine,
    InvalidInputError,
    Job,
    Node,
    NotFoundError,
    Reschedule,
    StoreError,
)
from tests.agent.helpers import Forever, Wire, advance, agent, batch, eventually, outcome, seconds


def web(**disconnect):
    job = Job.single("web", reschedule=Reschedule(delay=seconds(5)))
    policy = Disconnect(**disconnect) if disconnect else None
    return replace(job, groups=[replace(job.groups[0], disconnect=policy)])


def story(engine):
    return [(each.node, each.status, each.reason) for each in engine.state.allocations("web")]


async def test_leaving_reports_node_shutdown_and_no_replacement_lands_on_the_node(engine):
    first = await agent(engine, Forever()).__aenter__()
    await engine.submit(Job.single("web", count=2))
    await advance(engine)
    async with agent(engine, Forever(), "n2", cpu=99_000, memory_mb=99_000):
        await asyncio.create_task(first.__aexit__())
        await advance(engine)
        assert story(engine) == 2 * [("n1", "failed", "node_shutdown")] + 2 * [
            ("n2", "running", None)
        ]
        assert {each.tracker.total for each in engine.state.allocations("web")} == {0}
    node = engine.state.node("n1")
    assert (node.status, node.eligible) == ("down", True)


async def test_heartbeats_go_on_during_a_long_goodbye(engine):
    leaving = await agent(engine, Forever(linger=4), heartbeat_ttl=seconds(2)).__aenter__()
    await engine.submit(web())
    await advance(engine)
    left = asyncio.create_task(leaving.__aexit__())
    await advance(engine, 4)
    await left
    assert story(engine) == [("n1", "failed", "node_shutdown")]


async def test_an_operators_cordon_outlasts_a_restart(engine):
    async with agent(engine, Forever()):
        await engine.set_eligible("n1", False)
    async with agent(engine, Forever()):
        node = engine.state.node("n1")
        assert (node.status, node.eligible) == ("ready", False)


async def test_the_cordon_of_an_agent_that_died_while_leaving_is_lifted(engine):
    await engine.register_node(Node("n1"))
    await engine.annotate("rota/agent-leaving", "x", node="n1")
    await engine.set_eligible("n1", False)
    async with agent(engine, Forever()):
        assert engine.state.node("n1").eligible


async def test_a_cancelled_host_still_stops_and_reports_its_tasks(engine):
    driver = Forever()

    async def host():
        async with agent(engine, driver):
            await asyncio.Event().wait()

    await engine.submit(web())
    before, hosting = asyncio.all_tasks(), asyncio.create_task(host())
    await eventually(lambda: driver.running)
    hosting.cancel()
    await asyncio.wait([hosting])
    assert hosting.cancelled()
    assert (story(engine), driver.running) == ([("n1", "failed", "node_shutdown")], {})
    assert asyncio.all_tasks() == before


async def test_a_restarted_agent_does_not_run_an_allocation_again(engine):
    await engine.register_node(Node("n1"))
    await engine.submit(Job.single("web", count=2))
    await engine.settle()
    begun, pending = engine.state.allocations("web")
    await engine.report(begun.id, "running")
    async with agent(engine, driver := Forever()):
        await advance(engine)
        begun = engine.state.allocation(begun.id)
        assert begun.reason == "node_shutdown"
        assert driver.started == [pending.id, begun.replaced_by]


async def test_lost_answers_neither_lose_work_nor_repeat_it(engine):
    wire, runs = Wire(engine), []

    async def driver(task):
        runs.append(task.allocation.id)
        wire.answers_to_lose = 2
        return 7

    wire.answers_to_lose = 1
    async with agent(wire, driver):
        assert (await outcome(engine, batch())).result == 7
    assert len(runs) == 1


async def test_a_result_waits_for_contact_to_return(engine):
    wire = Wire(engine)

    async def driver(task):
        wire.is_cut = True
        asyncio.get_running_loop().call_later(0.05, setattr, wire, "is_cut", False)
        return 7

    async with agent(wire, driver):
        assert (await outcome(engine, batch())).result == 7


async def test_after_a_partition_lost_work_stops_before_new_work_starts(engine):
    wire = Wire(engine)
    async with agent(wire, driver := Forever(linger=2)):
        await engine.submit(web())
        await advance(engine)
        wire.is_cut = True
        await advance(engine, 20)
        assert (story(engine), len(driver.running)) == ([("n1", "lost", "node_lost")], 1)
        wire.is_cut = False
        await eventually(lambda: len(story(engine)) == 2)
        await asyncio.sleep(0.15)
        old, new = engine.state.allocations("web")
        assert driver.started == [old.id]
        for _ in range(1000):
            await advance(engine, 0.5)
            assert len(driver.running) <= 1
            if new.id in driver.running:
                break
            await asyncio.sleep(0.005)
        assert driver.running[new.id].fencing_token > old.position
        await engine.stop_job("web")
        await advance(engine, 2)


async def test_a_disconnected_allocation_is_taken_back(engine):
    wire = Wire(engine)
    async with agent(wire, driver := Forever()):
        await engine.submit(web(lost_after=seconds(600), replace=False))
        await advance(engine)
        wire.is_cut = True
        await advance(engine, 20)
        assert story(engine) == [("n1", "unknown", None)]
        wire.is_cut = False
        await eventually(lambda: story(engine) == [("n1", "running", None)])
        assert len(driver.started) == len(driver.running) == 1


async def test_stop_on_client_after_stops_work_before_it_is_replaced(engine):
    wire = Wire(engine)
    async with agent(wire, cut_off := Forever(linger=99)):
        await engine.submit(web(stop_on_client_after=seconds(1)))
        await advance(engine, 30)
        assert len(cut_off.started) == len(cut_off.running) == 1
        async with agent(engine, other := Forever(), "n2"):
            wire.is_cut = True
            for _ in range(30):
                await advance(engine, 1)
                assert len(cut_off.running) + len(other.running) <= 1
            assert (len(cut_off.running), len(other.running)) == (0, 1)
        wire.is_cut = False


@pytest.mark.parametrize("fault", ["is_cut", "hangs"])
async def test_it_moves_on_to_the_next_server(engine, fault):
    wires = [Wire(engine), Wire(engine)]
    async with agent(wires, lambda task: asyncio.sleep(0, 7), heartbeat_ttl=seconds(0.2)):
        await advance(engine)
        setattr(wires[0], fault, True)
        assert (await outcome(engine, batch())).result == 7


async def test_entering_tries_each_server_once(engine):
    wires = [Wire(engine), Wire(engine)]
    wires[0].is_cut = True
    async with agent(wires, Forever()):
        assert engine.state.node("n1").status == "ready"
    wires[1].is_cut = True
    with pytest.raises(StoreError, match="cut"):
        await agent(wires, Forever()).__aenter__()


async def test_the_newer_of_two_agents_under_one_name_has_the_node(engine):
    older = await agent(engine, old := Forever()).__aenter__()
    await engine.submit(web())
    await advance(engine)
    async with agent(engine, new := Forever()):
        with pytest.raises(ConflictError, match="another agent"):
            await older.wait()
        await older.__aexit__()
        await advance(engine)
        assert story(engine) == [("n1", "failed", "node_shutdown"), ("n1", "running", None)]
        assert (len(old.running), len(new.running)) == (0, 1)


@pytest.mark.parametrize("head_start", range(0, 40, 3))
async def test_agents_that_race_for_a_node_start_nothing_twice(engine, head_start):
    await engine.register_node(Node("n1"))
    await engine.submit(Job.single("web", count=3))
    async with agent(engine, driver := Forever()):
        for _ in range(head_start):
            await asyncio.sleep(0)
        async with agent(engine, driver):
            await advance(engine)
            assert len(driver.started) == len(set(driver.started))
            assert set(driver.running) == set(engine.state.use("n1").holders)
            assert len(driver.running) == 3


async def test_it_gives_up_when_its_node_is_removed(engine):
    async with agent(engine, driver := Forever()) as running:
        await engine.submit(web())
        await advance(engine)
        await engine.remove_node("n1")
        with pytest.raises(NotFoundError, match="removed"):
            await running.wait()
        assert not driver.running
    assert "n1" not in engine.state.nodes


async def test_it_gives_up_when_its_engine_closes():
    async with Engine(":memory:") as engine:
        running = await agent(engine, driver := Forever()).__aenter__()
        await engine.submit(web())
        await eventually(lambda: driver.running)
    with pytest.raises(ClosedError):
        await running.wait()
    await running.__aexit__()
    assert not driver.running


async def test_a_commit_wakes_only_the_agents_that_it_concerns(engine):
    await engine.register_node(Node("a", pool="a"))
    position = (await engine.register_node(Node("b", pool="b"))).position
    await engine.node_work("a", after=position, timeout=0)
    a, b = (asyncio.create_task(engine.node_work(name, after=position)) for name in "ab")
    await asyncio.sleep(0)
    await engine.submit(Job.single("web", pool="b"))
    work = await b
    assert work.startable == (engine.state.allocations("web")[0].id,)
    await advance(engine)
    assert not a.done()
    await engine.set_eligible("a", False)
    assert not (await a).node.eligible


async def test_a_slow_cluster_is_not_asked_twice(engine):
    calls = Counter()

    class Slow(Wire):
        def __getattr__(self, name):
            async def call(*arguments, **options):
                calls[name] += 1
                await asyncio.sleep(0.06 if name in ("report", "job_of") else 0)
                return await getattr(engine, name)(*arguments, **options)

            return call

    async with agent(Slow(engine), lambda task: asyncio.sleep(0), heartbeat_ttl=seconds(0.08)):
        assert (await outcome(engine, batch(count=5))).status == "succeeded"
    assert (calls["job_of"], calls["report"]) == (1, 10)


async def test_work_that_never_began_is_not_charged_for_a_shutdown(engine):
    async def held(allocation):
        asked.set()
        await eventually(lambda: not engine.state.node("n1").eligible)
        for _ in range(50):  # for the agent to hear that, and go on to stop its work
            await asyncio.sleep(0)
        return await engine.job_of(allocation)

    wire, asked = Wire(engine), asyncio.Event()
    wire.job_of = held
    async with agent(wire, driver := Forever()):
        await engine.submit(web())
        await asked.wait()
    [allocation] = engine.state.allocations("web")
    assert driver.started == []
    assert (allocation.status, allocation.preemptions) == ("lost", 0)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"node": "other"}, NotFoundError),
        ({"after": -1}, InvalidInputError),
        ({"timeout": float("nan")}, InvalidInputError),
    ],
)
async def test_bad_questions_about_a_nodes_work(engine, options, error):
    await engine.register_node(Node("n1"))
    with pytest.raises(error):
        await engine.node_work(**{"node": "n1"} | options)


async def test_an_agent_arrives_past_a_frozen_server(engine):
    frozen = Wire(engine)
    frozen.hangs = True
    async with asyncio.timeout(30), agent([frozen, engine], Forever(), heartbeat_ttl=seconds(0.2)):
        assert engine.state.node("n1").status == "ready"


async def test_what_an_agent_does_is_on_record_as_its_nodes_doing(engine):
    await engine.submit(web(), actor="deploy-bot")
    async with agent(engine, driver := Forever()):
        await eventually(lambda: driver.running)
    actors = {}
    async for record in engine.history.records():
        actors.setdefault(type(record.event).__name__, set()).add(record.actor)
    own = "NodeRegistered", "Annotated", "NodeEligibilityChanged", "NodeStatusChanged"
    assert [actors[kind] for kind in (*own, "AllocationFailed")] == 5 * [{"n1"}]
    assert [kind for kind in actors if "user" in actors[kind]] == ["ConfigChanged"]


async def test_a_slow_server_is_waited_for_if_the_other_is_away(engine):
    slow, away = Wire(engine), Wire(engine)
    slow.hangs = True

    async def recover(*_, **__):
        slow.hangs = False
        raise StoreError("the wire is cut")

    away.register_node = recover
    async with agent([slow, away], Forever(), heartbeat_ttl=seconds(0.2)):
        assert engine.state.node("n1").status == "ready"
