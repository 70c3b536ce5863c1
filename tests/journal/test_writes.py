"""What callers and the engine's own work are told when a write is slow, shared or fails."""

import asyncio
from datetime import timedelta
from itertools import pairwise

import anyio
import pytest

from rota import ClosedError, Engine, Job, ManualClock, Node, NotFoundError, StoreError
from rota.eventstore import MemoryStore
from tests.journal.staging import (
    Staged,
    answered_late,
    begun,
    broken,
    engine_on,
    in_virtual_time,
    late,
    log_of,
    now,
)
from tests.support import Gated, Scripted, batch


async def secrets_in(store):
    words = (b"first", b"second", b"third", b"other")
    stored = [each.content async for each in store.attachments()]
    return [word.decode() for word in words if any(word in content for content in stored)]


@in_virtual_time
async def test_a_redaction_erases_what_came_before_it_even_in_the_same_write():
    def with_secret(id, word):
        return Job.single(id, env={"TOKEN": word})

    async with engine_on(store := Staged(), lead=False) as engine:
        for id, word in (("web", "first"), ("api", "first")):
            await engine.submit(with_secret(id, word))
        store.stage("read", answered_late(1), answered_late(1))
        store.stage("append", late(5))
        calls = [await begun(engine.redact(id)) for id in ("web", "api")]
        calls.append(await begun(engine.register_node(Node("holds-the-writer-up"))))
        calls.append(await begun(engine.submit(with_secret("web", "second"))))
        calls.append(await begun(engine.submit(with_secret("etl", "other"))))
        await asyncio.sleep(2)
        await asyncio.gather(*calls, engine.submit(with_secret("web", "third")))
        assert len(store.times["append"]) == 4
        assert await secrets_in(store) == ["third", "other"]


@in_virtual_time
async def test_an_ambiguous_write_is_not_taken_for_a_rivals_at_the_same_position():
    store = Staged()
    async with engine_on(store, lead=False) as engine, engine_on(store.shared) as rival:
        store.stage("append", late(1, broken))
        mine = await begun(engine.register_node(Node("mine")))
        await rival.register_node(Node("theirs"))
        with pytest.raises(StoreError, match=r"on fire$"):
            await mine
        assert list((await engine.refresh()).nodes) == ["theirs"]


@in_virtual_time
async def test_a_write_that_cannot_be_read_back_is_said_to_be_in_doubt():
    async with engine_on(store := Staged()) as engine:
        store.stage("append", broken)
        store.stage("read", broken)
        with pytest.raises(
            StoreError, match=r"on fire .whether the change was stored is not known"
        ):
            await engine.register_node(Node("n1"))


@in_virtual_time
async def test_a_failed_write_fails_the_calls_that_were_decided_on_top_of_it():
    async with engine_on(store := Staged()) as engine:
        store.stage("append", late(1, broken))
        calls = [await begun(engine.register_node(Node(name))) for name in ("n1", "n2")]
        for call in calls:
            with pytest.raises(StoreError, match="on fire"):
                await call
        assert (await engine.register_node(Node("n3"))).position == 1


@in_virtual_time
async def test_after_each_failure_the_engine_rests_twice_as_long_up_to_two_seconds():
    async def pauses(job, failures):
        scheduler.gate = anyio.Event()
        await engine.submit(batch(job))
        await asyncio.sleep(1)
        store.stage("append", *[broken] * failures)
        store.times.clear()
        scheduler.gate.set()
        await asyncio.sleep(20)
        assert len(engine.state.allocations(job)) == 1
        return [round(b - a, 2) for a, b in pairwise(store.times["append"])]

    async with engine_on(store := Staged(), schedulers=(scheduler := Gated())) as engine:
        await engine.register_node(Node("n1"))
        assert await pauses("etl", 9) == [0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.28, 2, 2]
        assert await pauses("next", 2) == [0.02, 0.04]


@pytest.mark.parametrize("failures", [1, 2])
@in_virtual_time
async def test_a_plan_outlives_failed_writes_that_came_after_its_state(failures):
    scheduler = Gated()
    async with engine_on(store := Staged(), schedulers=scheduler) as engine:
        await engine.register_node(Node("n1"))
        await engine.submit(batch("etl"))
        await scheduler.until_planned(1)
        for _ in range(failures):
            store.stage("append", broken)
            with pytest.raises(StoreError):
                await engine.register_node(Node("n2"))
        scheduler.gate.set()
        await engine.settle()
        assert (scheduler.planned, len(engine.state.allocations())) == (["etl"], 1)


@pytest.mark.parametrize("failures", [1, 2])
@in_virtual_time
async def test_a_plan_on_a_state_that_was_never_stored_is_dropped(failures):
    scheduler = Gated()
    async with engine_on(store := Staged(), schedulers=scheduler) as engine:
        await engine.register_node(Node("n1"))
        await engine.submit(batch("first"))
        await asyncio.sleep(1)
        store.stage("append", broken)
        with pytest.raises(StoreError):
            await engine.submit(batch("etl", cpu=7))
        assert scheduler.planned == ["first", "etl"]
        await engine.submit(batch("etl"))
        for _ in range(failures - 1):
            store.stage("append", broken)
            with pytest.raises(StoreError):
                await engine.register_node(Node("n2"))
        scheduler.gate.set()
        await engine.settle()
        assert scheduler.planned == ["first", "etl", "etl"]
        assert (await engine.history.verify()).fault is None


@in_virtual_time
async def test_callers_wait_to_be_decided_while_too_much_waits_to_be_written(monkeypatch):
    monkeypatch.setattr("rota.scheduler.runtime.journal._MOST_WAITING_EVENTS", 2)
    async with engine_on(store := Staged(), lead=False) as engine:
        store.stage("append", late(1), late(1), late(1))
        calls = [await begun(engine.register_node(Node(f"n{n}"))) for n in range(6)]
        await asyncio.sleep(2.5)
        assert [call.done() for call in calls] == [True] * 4 + [False] * 2
        await asyncio.gather(*calls)


@in_virtual_time
async def test_closing_finishes_the_calls_that_were_made_and_refuses_new_ones():
    engine = await engine_on(store := Staged()).__aenter__()
    store.stage("append", late(1), late(1))
    calls = [await begun(engine.register_node(Node(name))) for name in ("n1", "n2")]
    closing = await begun(engine.__aexit__())
    with pytest.raises(ClosedError, match=r"^the engine was closed$"):
        await engine.register_node(Node("n3"))
    await closing
    assert [call.result().position for call in calls] == [1, 2]


@in_virtual_time
async def test_a_bug_in_the_store_stops_the_engine_and_answers_all_who_wait():
    async def buggy(call):
        raise ZeroDivisionError

    async with engine_on(store := Staged()) as engine:
        store.stage("append", late(1, buggy))
        calls = [await begun(engine.register_node(Node(name))) for name in ("n1", "n2")]
        calls.append(await begun(engine.settle()))
        subscriber = await begun(anext(engine.subscribe(), "ended"))
        for call in [*calls, engine.refresh()]:
            with pytest.raises(ClosedError, match="internal error: ZeroDivisionError") as refusal:
                await call
            assert isinstance(refusal.value.__cause__, ZeroDivisionError)
        assert await subscriber == "ended"


@in_virtual_time
async def test_a_refusal_waits_for_the_write_that_it_depends_on():
    async with engine_on(store := Staged(), lead=False) as engine:
        await engine.register_node(Node("n1"))
        await engine.mark_down("n1")
        store.stage("append", late(1))
        removal = await begun(engine.remove_node("n1"))
        with pytest.raises(NotFoundError):
            await engine.set_eligible("n1", False)
        assert (now() >= 1, (await removal).changed) == (True, True)


@in_virtual_time
async def test_entries_say_who_asked_why_and_where_their_commit_ends():
    async with engine_on(store := Staged()) as engine:
        await engine.submit(batch("etl"), actor="ops")
        await engine.settle()
        entries = await store.read()
    assert [(e.type, e.actor, e.causes, e.ends_commit) for e in entries[:4]] == [
        ("JobSubmitted", "ops", (), False),
        ("EvaluationCreated", "ops", (1,), True),
        ("LeaderElected", "leader", (), True),
        ("PlanProposed", "scheduler", (2,), False),
    ]


@in_virtual_time
async def test_a_plan_outlives_failed_writes_whatever_failed_before_its_state():
    async def fail_a_write():
        store.stage("append", broken)
        with pytest.raises(StoreError):
            await engine.register_node(Node("n2"))

    async with engine_on(store := Staged(), schedulers=(scheduler := Gated())) as engine:
        await fail_a_write()
        await engine.submit(batch("etl"))
        await asyncio.sleep(1)
        await fail_a_write()
        await fail_a_write()
        scheduler.gate.set()
        await asyncio.sleep(1)
        assert scheduler.planned == ["etl"]


@in_virtual_time
async def test_each_run_of_failed_writes_is_logged_once_and_its_second_fails_the_health(caplog):
    async def fail_a_write():
        store.stage("append", broken)
        with pytest.raises(StoreError):
            await engine.remove_node("n1")

    async with engine_on(store := Staged(await log_of("n1")), lead=False) as engine:
        for runs in (1, 2):
            await fail_a_write()
            await engine.check_health()
            assert len(caplog.messages) == runs
            await fail_a_write()
            with pytest.raises(StoreError, match="on fire"):
                await engine.check_health()
            assert caplog.messages == ["the log cannot be written: the disk is on fire"] * runs
            await engine.register_node(Node(f"other{runs}"))


@in_virtual_time
async def test_a_write_tells_how_long_it_took_and_wakes_those_whom_it_concerns():
    async with engine_on(store := Staged(await log_of("n1")), lead=False) as engine:
        waiting, took = await begun(engine.node_work("n1", after=1)), []
        store.stage("append", late(2))
        engine._commit_watchers.append(took.append)
        await engine.set_eligible("n1", False)
        assert ((await waiting).position, took, now() < 3) == (2, [pytest.approx(2)], True)


@in_virtual_time
async def test_the_same_secret_has_another_digest_in_another_store():
    digests = set()
    for store in (MemoryStore(), MemoryStore()):
        async with engine_on(store, lead=False) as engine:
            await engine.submit(Job.single("web", env={"TOKEN": "first"}))
        digests |= {each.digest async for each in store.attachments()}
    assert len(digests) == 2


@in_virtual_time
async def test_a_scheduler_is_told_the_changes_that_led_to_its_state():
    async with engine_on(store := Staged(), schedulers=(scheduler := Scripted())) as engine:
        await engine.plan(batch("opened"))
        await engine.register_node(Node("n1"))
        await engine.plan(batch("written"))
        await engine.refresh()
        store.stage("append", broken)
        with pytest.raises(StoreError):
            await engine.register_node(Node("n2"))
        await engine.plan(batch("taken-back"))
        await engine.submit(batch("etl"))
        await engine.settle()
    told = {each.job.id: sorted(each.changes.state.jobs) for each in scheduler.requests}
    assert told == {id: [id] for id in ("opened", "written", "taken-back", "etl")}


@in_virtual_time
async def test_each_commit_of_a_failed_write_is_taken_back_from_the_timers():
    store, clock = Staged(), ManualClock()
    async with Engine(store, clock=clock) as engine:
        await engine.register_node(Node("n1", heartbeat_ttl=timedelta(seconds=10)))
        await engine.settle()
        store.stage("append", broken)
        calls = engine.mark_down("n1"), engine.register_node(Node("n2"))
        outcomes = await asyncio.gather(*calls, return_exceptions=True)
        assert [type(each) for each in outcomes] == [StoreError] * 2
        await asyncio.sleep(1)
        await clock.advance(timedelta(seconds=11))
        assert engine.state.node("n1").status == "down"
