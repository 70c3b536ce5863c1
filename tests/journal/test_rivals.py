"""What an engine does about what other processes write to its store."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from rota import Engine, Job, ManualClock, Node, NotFoundError, StoreError, events
from rota.eventstore import StoreFormatError, chain
from rota.projections.reading.records import encode_event
from tests.journal.staging import (
    Staged,
    answered_late,
    begun,
    broken,
    in_virtual_time,
    late,
    log_of,
    never,
    now,
)
from tests.support import Gated, batch


@asynccontextmanager
async def beside_a_rival(*waits, lead=False, **options):
    """With `never` as its first wait, the engine learns of the rival only when it looks."""
    store, clock = Staged(), ManualClock()
    store.stage("wait", *waits)
    async with (
        Engine(store, clock=clock, lead=lead, **options) as engine,
        Engine(store.shared, clock=clock, lead=False) as rival,
    ):
        yield store, engine, rival


@in_virtual_time
async def test_a_leader_that_finds_a_newer_epoch_decides_nothing_though_it_holds_the_lease():
    scheduler = Gated()
    async with beside_a_rival(lead=True, schedulers=scheduler) as (store, engine, _):
        await engine.register_node(Node("n1"))
        await engine.submit(batch("etl"))
        await scheduler.until_planned(1)
        await engine.refresh()
        newer = events.LeaderElected(epoch=engine.state.epoch + 1, rules=engine.state.rules)
        tip, payload = await store.tip(), encode_event(newer)
        time_us = (await store.read())[-1].time_us
        election = chain(tip, time_us=time_us, type="LeaderElected", payload=payload)
        await store.append([election], after=tip)
        scheduler.gate.set()
        await asyncio.sleep(0.1)
        assert (engine.is_leader, (await store.tip()).position) == (False, election.position)
        await asyncio.sleep(2)
        assert (engine.state.epoch, len(engine.state.allocations())) == (newer.epoch + 1, 1)


@in_virtual_time
async def test_calls_that_lost_a_race_are_decided_again_in_their_order():
    async with beside_a_rival(never) as (store, engine, rival):
        await engine.register_node(Node("n1"))
        await engine.mark_down("n1")
        store.stage("append", late(1))
        first = await begun(engine.submit(Job.single("web", cpu=1)))
        second = await begun(engine.submit(Job.single("web", cpu=2)))
        third = await begun(engine.set_eligible("n1", False))
        await rival.submit(Job.single("web"))
        await rival.remove_node("n1")
        assert [(await call).version for call in (first, second)] == [1, 2]
        with pytest.raises(NotFoundError):
            await third
        assert engine.state == await rival.refresh()


@in_virtual_time
async def test_a_call_that_the_rival_has_made_needless_is_answered_without_another_look():
    async with beside_a_rival(never) as (store, engine, rival):
        store.stage("append", late(1))
        calls = [await begun(engine.register_node(Node("n1"))) for _ in range(2)]
        await rival.register_node(Node("n1"))
        store.times.clear()
        assert [(await call).changed for call in calls] == [False, False]
        await asyncio.sleep(1)
        assert len(store.times["tip"]) == 1


@in_virtual_time
async def test_a_refresh_sees_all_that_was_committed_before_it_even_during_another():
    async with beside_a_rival(never) as (store, engine, rival):
        await rival.register_node(Node("n1"))
        store.stage("tip", answered_late(1), late(1))
        early = await begun(engine.refresh())
        await rival.register_node(Node("n2"))
        later = await begun(engine.refresh())
        assert [len((await call).nodes) for call in (early, later)] == [1, 2]


@in_virtual_time
async def test_an_engine_reads_on_over_several_pages_to_where_it_saw_the_log_end():
    async def two_at_a_time(call):
        await rival.register_node(Node(f"n{rival.state.position}"))
        return await call(limit=2)

    async with beside_a_rival(never) as (store, engine, rival):
        for number in range(5):
            await rival.register_node(Node(f"n{number}"))
        store.stage("read", *[two_at_a_time] * 3)
        assert len((await engine.refresh()).nodes) == 5


@in_virtual_time
async def test_a_rivals_write_wakes_the_agents_that_it_concerns():
    async with beside_a_rival() as (_, engine, rival):
        after = (await engine.register_node(Node("n1"))).position
        waiting = await begun(engine.node_work("n1", after=after))
        await rival.set_eligible("n1", False)
        assert ((await waiting).position, now() < 1) == (after + 1, True)


@in_virtual_time
async def test_an_engine_does_not_look_for_news_of_its_own_writes():
    async with beside_a_rival() as (store, engine, _):
        store.times.clear()
        store.stage("append", answered_late(1))
        for name in ("n1", "n2"):
            await engine.register_node(Node(name))
            await asyncio.sleep(1)
        assert store.times["tip"] == []


@in_virtual_time
async def test_following_goes_on_two_seconds_after_the_store_failed_to_wait():
    async with beside_a_rival(broken) as (_, engine, rival):
        await rival.register_node(Node("n1"))
        assert ((await anext(engine.subscribe())).position, now()) == (1, 2)


@in_virtual_time
async def test_following_rests_between_failed_looks():
    async with beside_a_rival() as (store, engine, rival):
        store.stage("tip", broken, broken)
        await rival.register_node(Node("n1"))
        assert ((await anext(engine.subscribe())).position, round(now(), 2)) == (1, 0.06)


@pytest.mark.parametrize("names", ["a", "ax", "axc"], ids=["shorter", "as long", "longer"])
@in_virtual_time
async def test_a_log_that_is_not_the_one_that_was_open_is_refused(names):
    store = Staged(await log_of(*"ab"))
    async with Engine(store, clock=ManualClock()) as engine:
        store.shared = await log_of(*names)
        with pytest.raises(StoreFormatError, match=r"^the log was cut short or replaced"):
            await engine.refresh()


@pytest.mark.parametrize("back", ["ab", "abc"])
@in_virtual_time
async def test_an_engine_does_not_lead_until_it_can_follow_the_log_again(back):
    store = Staged(await log_of(*"ab"))
    async with Engine(store, clock=ManualClock()) as engine:
        store.shared = await log_of("x")
        store.stage("tip", late(0), broken)
        for _ in range(2):
            with pytest.raises(StoreError):
                await engine.refresh()
        await asyncio.sleep(2)
        assert not engine.is_leader
        store.shared = await log_of(*back)
        await engine.refresh()
        store.stage("append", late(1))  # so that its election is not what it follows
        await asyncio.sleep(0.5)
        assert engine.is_leader


@in_virtual_time
async def test_a_preview_sees_what_a_rival_has_just_written():
    async with beside_a_rival(never) as (_, engine, rival):
        await rival.register_node(Node("n1"))
        assert [each.node for each in (await engine.plan(batch("etl"))).placed] == ["n1"]


@pytest.mark.parametrize("own", [True, False])
@in_virtual_time
async def test_a_job_that_is_planned_in_vain_for_each_call_is_not_restless(own, monkeypatch):
    monkeypatch.setattr("rota.scheduler.runtime.workers._MOST_FRUITLESS_PLANS", 2)
    async with beside_a_rival(lead=True) as (_, engine, rival):
        await engine.submit(batch("etl"))
        for _ in range(5):
            await (engine if own else rival).evaluate("etl")
            await asyncio.sleep(1)
        assert engine._runtime._workers.restless_job is None
