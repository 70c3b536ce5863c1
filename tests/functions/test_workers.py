"""Restarts, deploys, schedules, and several workers on one machine."""

import asyncio
from contextlib import AsyncExitStack
from datetime import timedelta

import pytest

from rota import App, Engine, Node
from rota.functions.options import INTERRUPTIONS
from tests.agent.helpers import eventually
from tests.functions.helpers import advance, failure, result


@pytest.fixture
async def engine(clock):
    async with Engine(":memory:", clock=clock) as engine:
        yield engine


def worker(engine, name="n1", **settings):
    return App(engine, node=Node(name, cpu=4000), **settings)


async def test_leaving_waits_for_its_grace(engine):
    app = worker(engine, grace="1m")

    @app.function
    async def sleep(seconds: int) -> int:
        await engine.clock.sleep_until(engine.clock.now() + timedelta(seconds=seconds))
        return seconds

    await app.__aenter__()
    many = await sleep.map([30, 90])
    await advance(app)
    leaving = asyncio.create_task(app.__aexit__())
    await advance(app, 59)
    assert not leaving.done()
    await advance(app, 1)
    await leaving
    assert [each.reason for each in engine.state.allocations()] == ["completed", "node_shutdown"]
    async with app:
        await advance(app, 90)
        assert await many.results() == [30, 90]


async def drain(app):
    await app.engine.drain("n1", deadline=timedelta(0))
    await advance(app)
    await app.engine.set_eligible("n1", True)


async def lose(app):
    await app.engine.mark_down("n1")
    await advance(app)
    await app.engine.heartbeat("n1")


async def restart(app):
    await app.__aexit__()
    await app.__aenter__()


@pytest.mark.parametrize("interrupt", [drain, lose, restart])
async def test_interrupted_work_runs_again_without_retries_up_to_a_bound(engine, interrupt):
    app, started = worker(engine), []

    @app.function
    async def forever():
        started.append(1)
        await asyncio.Event().wait()

    async with app:
        call = await forever.submit()
        for runs in range(1, INTERRUPTIONS + 2):
            await advance(app)
            assert (len(started), await call.status()) == (runs, "running")
            await interrupt(app)
        assert (await failure(call)).error is None


async def test_a_call_waits_for_a_worker_that_has_its_function(engine):
    old, new = worker(engine, "old"), worker(engine, "new")
    await engine.register_node(Node("takes-any-driver"))

    @new.function
    async def fresh() -> int:
        return 1

    async with old:
        async with new.open(worker=False):
            call = await fresh.submit()
        await advance(old)
        assert await old.call(call.id).status() == "pending"
        why = await old.call(call.id).why()
        assert why.summary.endswith("is waiting, because no worker has the function fresh.")
        assert [each.code for each in why.findings] == ["no_worker"]
        async with new:
            assert await call.result() == 1
            large = await fresh.options(cpu=9000).submit()
            await advance(old)
            assert "no_worker" not in [each.code for each in (await large.why()).findings]
        await advance(old)
        assert "; new had it, but" in (await old.call(large.id).why()).summary


async def test_arguments_that_no_longer_fit_fail_that_call_alone(engine):
    old, new = worker(engine, worker=False), worker(engine)

    @old.function(name="scale")
    def before(n: int | str, legacy: bool = False, factor: int = 2): ...

    @new.function
    def scale(n: int, factor: int, offset: int = 1) -> int:
        return n * factor + offset

    async with old, new:
        assert "'n'" in (await failure(await before.submit("1", factor=3))).message
        assert "'legacy'" in (await failure(await before.submit(1, True))).message
        assert "'factor'" in (await failure(await before.submit(1))).message
        assert await result(before.submit(2, factor=3)) == 7


def offers(engine):
    return {name: e.spec.cpu for name, e in engine.state.nodes.items() if e.status == "ready"}


async def test_one_process_works_for_the_machine_and_the_next_takes_over(engine):
    first, second = worker(engine), worker(engine)
    async with AsyncExitStack() as exits:
        async with first:
            await exits.enter_async_context(second)
            await advance(first)
            assert (offers(engine), second.node) == ({"n1": 4000}, None)
        await advance(second)
        assert (offers(engine), second.node.name) == ({"n1": 4000}, "n1")


async def test_a_split_leaves_room_for_the_largest_function(engine):
    apps = [worker(engine, split=True) for _ in range(3)]
    for app in apps:
        app.function(name="large", cpu=1500)(lambda: None)
    async with apps[0]:
        async with apps[1], apps[2]:
            await eventually(lambda: offers(engine) == {"n1": 2000, "n1-2": 2000})
        await eventually(lambda: offers(engine) == {"n1": 4000})


async def test_workers_that_cannot_see_each_other_part_ways():
    async with Engine(":memory:") as engine:
        first, second = App(engine), App(engine)
        async with first:
            name = first.node.name
            first._worker._seats._place = "as another user sees it"
            first._worker._seats.release()
            async with second:
                await eventually(lambda: sorted(offers(engine)) == [name, f"{name}-2"])


class Versions:
    """Versions of one service, which note the minute of each launch of `report`."""

    def __init__(self, engine):
        self._engine, self._launches = engine, []

    def app(self, name, cron, *, others=("shared",)):
        app = worker(self._engine, name)
        for other in others:
            app.function(name=other)(lambda: None)
        if cron != "gone":

            @app.function(cron=cron, time_zone="Asia/Kolkata")
            async def report():
                self._launches.append(self._engine.clock.now().minute)

        return app

    async def next_hour(self):
        self._launches.clear()
        await self._engine.clock.advance(timedelta(hours=1))
        return self._launches


async def test_a_schedule_launches_once_however_many_start_it(engine):
    versions = Versions(engine)
    for _ in range(2):
        async with versions.app("a", "10 * * * *"), versions.app("b", "10 * * * *"):
            assert await versions.next_hour() == [40]
    assert engine.state.job("cron-report").version == 0


@pytest.mark.parametrize(("cron", "launches"), [("20 * * * *", [50]), (None, []), ("gone", [])])
async def test_older_code_does_not_undo_the_newer_but_a_rollback_does(engine, cron, launches):
    versions = Versions(engine)
    async with versions.app("a", "10 * * * *"):
        async with versions.app("b", cron):
            assert await versions.next_hour() == launches
        assert await versions.next_hour() == launches
    async with AsyncExitStack() as exits:
        async with versions.app("a", cron):
            await exits.enter_async_context(versions.app("b", "10 * * * *"))
            assert await versions.next_hour() == launches
        assert await versions.next_hour() == [40]


async def test_another_service_leaves_a_schedule_alone(engine):
    versions = Versions(engine)
    stranger = versions.app("b", "gone", others=["unrelated"])
    async with versions.app("a", "10 * * * *"), stranger:
        assert await versions.next_hour() == [40]
    stranger = versions.app("b", "gone", others=["other"])
    stranger._module = "elsewhere"
    async with stranger:
        assert not engine.state.job("cron-report").stopped
    async with versions.app("a", "gone", others=()):
        assert engine.state.job("cron-report").stopped
