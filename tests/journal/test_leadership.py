"""Who leads, how soon another takes over, and what is said when nobody can."""

import asyncio
from datetime import timedelta

import pytest

from rota import Config, Engine, ManualClock, Node, StoreError
from rota.eventstore import MemoryStore
from rota.scheduler.rules import versions
from tests.journal.staging import (
    Staged,
    answered_late,
    broken,
    engine_on,
    in_virtual_time,
    never,
    now,
)
from tests.support import batch


async def until_leading(engine):
    while not engine.is_leader:
        await asyncio.sleep(0.01)
    return now()


@in_virtual_time
async def test_one_leads_and_nothing_is_written_until_there_is_a_decision():
    async with engine_on(store := MemoryStore()) as first, engine_on(store) as second:
        assert (first.election_trouble, second.election_trouble) == (None, None)
        await asyncio.sleep(20)
        assert (first.is_leader, second.is_leader, (await store.tip()).position) == (True, False, 0)
        await first.submit(batch("etl"))
        await first.settle()
        assert (first.state.epoch, first.state.rules) == (1, versions.LATEST)


@in_virtual_time
async def test_opening_a_store_in_which_a_job_waits_writes_nothing_and_a_timer_elects_first():
    store, clock = MemoryStore(), ManualClock()
    async with Engine(store, clock=clock) as first:
        await first.register_node(Node("n1", heartbeat_ttl=timedelta(seconds=10)))
        await first.submit(batch("etl", pool="other"))
        await first.settle()
        left_at = first.state.position
    async with Engine(store, clock=clock) as engine:
        await asyncio.sleep(5)
        assert engine.state.position == left_at
        await clock.advance(timedelta(seconds=10))
        assert (engine.state.node("n1").status, engine.state.epoch) == ("down", 2)


@pytest.mark.parametrize(("lease", "pause"), [(1, 0.05), (60, 0.25)])
@in_virtual_time
async def test_a_follower_asks_for_the_lease_far_more_often_than_its_holder(lease, pause):
    ours = Staged()
    theirs, config = Staged(ours.shared), Config(leader_lease=timedelta(seconds=lease))
    async with engine_on(ours.shared, config=config, lead=False):
        pass
    async with engine_on(ours), engine_on(theirs):
        await asyncio.sleep(lease)
    assert ours.times["hold_lease"][:3] == pytest.approx([0, lease / 5, 2 * lease / 5])
    assert theirs.times["hold_lease"][:3] == pytest.approx([0, pause, 2 * pause])


@in_virtual_time
async def test_a_lease_too_short_to_hold_is_renewed_no_more_than_fifty_times_a_second():
    config = Config(leader_lease=timedelta(milliseconds=1))
    async with engine_on(store := Staged(), config=config):
        await asyncio.sleep(0.05)
    assert store.times["hold_lease"] == pytest.approx([0, 0.02, 0.04])


@pytest.mark.parametrize("lost_writes", [0, 2])
@in_virtual_time
async def test_a_frozen_leader_is_replaced_within_the_lease_and_fenced_out_at_once(lost_writes):
    frozen = Staged()
    async with engine_on(frozen), engine_on(other := Staged(frozen.shared)) as successor:
        frozen.stage("hold_lease", never)
        other.stage("append", *[broken] * lost_writes)
        assert 4 <= await until_leading(successor) <= 5
        await asyncio.sleep(lost_writes + 0.1)
        assert successor.state.epoch == 1


@in_virtual_time
async def test_a_lease_that_ran_out_before_its_answer_came_deposes_nobody():
    slow = Staged()
    async with engine_on(slow.shared) as first, engine_on(slow) as thawed:
        await first.__aexit__()
        slow.stage("hold_lease", answered_late(10))
        await asyncio.sleep(1)
        async with engine_on(slow.shared) as successor:
            await asyncio.sleep(20)
            assert (successor.is_leader, thawed.is_leader, thawed.state.epoch) == (True, False, 1)


@pytest.mark.parametrize(("delay", "asked"), [(3, 1), (10, 2)])
@in_virtual_time
async def test_only_an_answer_that_outlasted_the_lease_is_asked_for_again(delay, asked):
    await asyncio.sleep(10)
    (store := Staged()).stage("hold_lease", answered_late(delay))
    async with engine_on(store) as engine:
        assert (engine.is_leader, len(store.times["hold_lease"])) == (True, asked)
        await asyncio.sleep(0.5)
        assert not await store.shared.hold_lease("another", 1)
        await asyncio.sleep(1)
        assert len(store.times["hold_lease"]) == asked + 1


@in_virtual_time
async def test_a_successor_gives_each_node_a_fresh_grace_period():
    store, clock = MemoryStore(), ManualClock()
    async with Engine(store, clock=clock) as first, Engine(store, clock=clock) as successor:
        await first.register_node(Node("n1", heartbeat_ttl=timedelta(seconds=10)))
        await asyncio.sleep(1)
        await clock.advance(timedelta(seconds=8))
        await first.__aexit__()
        await until_leading(successor)
        await clock.advance(timedelta(seconds=9))
        assert successor.state.node("n1").status == "ready"
        await clock.advance(timedelta(seconds=2))
        assert successor.state.node("n1").status == "down"


@in_virtual_time
async def test_a_failing_election_is_told_once_and_shown_while_it_lasts(caplog):
    trouble = "this process cannot take or renew the leader's lease: the disk is on fire"
    async with engine_on(store := Staged()) as engine:
        store.stage("hold_lease", broken, broken, broken)
        await asyncio.sleep(3.5)
        assert (engine.election_trouble, caplog.messages) == (trouble, [trouble])
        await asyncio.sleep(1)
        assert engine.election_trouble is None


@in_virtual_time
async def test_a_leader_whose_log_was_replaced_says_why_it_resigns(caplog):
    async with engine_on(store := Staged()) as engine:
        await engine.register_node(Node("n1"))
        store.shared = MemoryStore()
        with pytest.raises(StoreError):
            await engine.refresh()
        await asyncio.sleep(2)
        assert caplog.messages == ["this process does not lead, because it cannot follow the log"]


@in_virtual_time
async def test_an_engine_closes_though_it_cannot_give_the_lease_back():
    async with engine_on(store := Staged()) as engine:
        store.stage("release_lease", broken)
    assert (engine.is_leader, len(store.times["release_lease"])) == (False, 1)
