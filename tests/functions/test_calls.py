"""Submitting, waiting, failing, and putting calls together."""

import asyncio
import functools
import threading
from collections import Counter
from datetime import timedelta

import httpx
import pytest

from rota import (
    App,
    CallError,
    ClosedError,
    Concurrency,
    ConflictError,
    Constraint,
    InvalidInputError,
    Node,
    NotFoundError,
    RetryRule,
    TaskError,
    TaskProgress,
    current,
)
from rota.client import Client
from rota.functions import runs
from rota.server import Token, create_app
from tests.agent.helpers import eventually
from tests.functions.helpers import advance, failure, result
from tests.server.harness import TOKENS, client_for

CANARY = "canary-5d1e"


@pytest.fixture(params=["engine", "client"])
async def either(request, app):
    """The app itself, or another that submits and works through a server on its engine."""
    if request.param == "engine":
        yield app
        return
    server = create_app(app.engine, tokens=TOKENS)
    async with client_for(server, "ops") as client, App(client, node=Node("far")) as remote:
        yield remote


async def test_calls_and_maps_stand_for_their_results(either):
    @either.function
    async def halve(n: int, keep_odd: bool = False) -> int | None:
        return n // 2 if n % 2 == 0 else n if keep_odd else None

    @either.function
    def total(parts: list[int | None], extra: dict[str, int]) -> int:
        return sum(filter(None, parts)) + sum(extra.values())

    ten = await halve.submit(20)
    many = await halve.map([4, ten.value, 3])
    joined = await total.submit(many.value, {"a": ten, "b": 100})
    assert await joined.result() == await either.call(joined.id).result() == 117
    assert await many.results() == await either.call(many.id).result() == [2, 5, None]
    assert await result(total.submit(either.call(many.id), {})) == 7
    assert await result(halve.map(iter([3]), keep_odd=True)) == [3]
    assert await result(total.submit(await halve.map([]), {})) == 0
    assert await joined.status() == "succeeded"
    assert await many.progress() == TaskProgress(1, "3 of 3")


async def test_a_failure_is_kept_out_of_the_log_and_can_be_erased(app, either):
    @either.function
    def look_up(key: str) -> str:
        current().log(f"looking for {key}")
        current().progress(0.5, key)
        return {"known " + CANARY: "found " + CANARY}[key]

    good, bad = await look_up.submit("known " + CANARY), await look_up.submit(CANARY)
    dependent = await look_up.submit(bad.value)
    error = await failure(bad)
    assert (error.reason, error.error, error.message) == ("task_failed", "KeyError", repr(CANARY))
    assert "in look_up" in error.traceback and "rota/functions" not in error.traceback
    assert (await bad.output()).startswith(f"looking for {CANARY}\nTraceback")
    assert await bad.progress() == TaskProgress(0.5, CANARY)
    error = await failure(await look_up.submit(dependent.value))
    assert (error.reason, error.error, error.__cause__.id) == ("dependency_failed", None, bad.id)
    assert (await dependent.output(), await dependent.progress()) == ("", None)
    assert CANARY in await good.result()
    store = app.engine._store
    assert CANARY not in repr(await store.read())

    for call in (good, bad):
        await app.engine.redact(call.id)
    assert not [each async for each in store.attachments() if CANARY.encode() in each.content]
    error = await failure(bad)
    assert (error.error, error.message, error.traceback) == ("KeyError", "", "")
    assert (await bad.output(), await bad.progress()) == ("", None)
    assert (await failure(good)).reason == "erased"
    assert "erased" in (await failure(await look_up.submit(good.value))).message


async def test_retries_and_delays_follow_a_manual_clock(app):
    times = []

    @app.function(retries=3, retry_delay="10m", backoff=True)
    def flaky():
        times.append(app.engine.clock.now())
        raise SystemExit(1)

    start = app.engine.clock.now()
    call = await flaky.options(delay=timedelta(days=30)).submit()
    await advance(app, 60)
    assert await call.status() == "pending"
    await advance(app, 31 * 86400)
    minutes = [(each - start - timedelta(days=30)).total_seconds() / 60 for each in times]
    assert minutes == [0, 10, 30, 70]
    assert (await failure(call)).error == "SystemExit"
    assert await call.status() == "failed" and call.id not in app.engine.state.jobs


async def test_retry_rules_see_the_class_and_the_text(app):
    errors = [OSError(f"{CANARY}: connection reset"), KeyError(), UnicodeError(), None]
    ignore = RetryRule("ignore", message="connection reset")

    @app.function(retries=2, retry_rules=[ignore, RetryRule("fail", errors=["ValueError"])])
    async def fetch():
        raise errors.pop(0)

    call = await fetch.submit()
    await advance(app, 60)
    assert ((await failure(call)).error, errors) == ("UnicodeError", [None])
    assert app.engine.state.allocations()[0].message == "OSError: ... connection reset ..."


async def test_a_map_gives_results_as_they_come_and_retries_only_its_failures(app):
    runs, gate = Counter(), asyncio.Event()

    @app.function
    async def invert(n: int) -> float:
        runs[n] += 1
        if n == 1:
            await gate.wait()
        return 1 / (n or runs[n] - 1)

    many, seen = await invert.map([1, 4, 0]), []
    async for index, each in many.by_index():
        seen.append((index, getattr(each, "error", each)))
        if len(seen) == 2:
            assert await many.progress() == TaskProgress(2 / 3, "2 of 3")
            gate.set()
    assert seen == [(1, 0.25), (2, "ZeroDivisionError"), (0, 1)]
    assert (await failure(many)).index == 2
    first, second, error = await many.results(return_exceptions=True)
    assert (first, second, error.error) == (1, 0.25, "ZeroDivisionError")
    with pytest.raises(CallError, match=r"item 2 of .* failed: ZeroDivisionError: division"):
        [each async for each in many.as_completed()]
    await advance(app, 7200)
    await many.retry()
    assert [each async for each in many.as_completed()] == [0.25, 1, 1]
    assert runs == {1: 1, 0: 2, 4: 1}


async def test_cancelling_stops_what_runs_and_spares_what_has_ended(app):
    @app.function(cpu=1000)
    async def sleep(seconds: int) -> int:
        await asyncio.sleep(seconds)
        return seconds

    await advance(app)
    done, many = await sleep.submit(0), await sleep.map([0, 3600, 0])
    await advance(app)
    assert await many.status() == "running"
    await many.cancel()
    await done.cancel()
    assert (await done.result(), (await failure(many)).reason) == (0, "job_stopped")
    found = await many.results(return_exceptions=True)
    assert [getattr(each, "reason", each) for each in found] == [0, "job_stopped", "job_stopped"]
    with pytest.raises(CallError, match="was cancelled"):
        [each async for each in many.as_completed()]
    with pytest.raises(NotFoundError):
        await app.call("nothing").cancel()


async def test_options_decide_when_and_where_a_call_runs(app, clock):
    start, began = clock.now(), {}

    @app.function
    async def work(name: str) -> None:
        began[name] = (clock.now() - start).seconds // 60
        await clock.sleep_until(clock.now() + timedelta(minutes=1))

    await advance(app)
    await work.options(max_running=2).map(["m1", "m2", "m3"])
    for name in ("c1", "c2"):
        await work.options(concurrency=1).submit(name)
    await work.options(start_at=start + timedelta(minutes=5)).submit("later")
    await work.options(constraints=[Constraint("${meta.zone}", value="b")]).submit("elsewhere")
    await advance(app, 600)
    assert began == {"m1": 0, "m2": 0, "m3": 1, "c1": 0, "c2": 1, "later": 5}


async def test_an_id_is_used_once(app):
    calls = []

    @app.function
    async def charge(cents: int) -> int:
        calls.append(cents)
        return len(calls)

    once, for_all = charge.options(id="order-7", delay=1), charge.options(id="all")
    for _ in range(2):
        first, second = await asyncio.gather(once.submit(5), once.submit(cents=5))
        many = await for_all.map([7])
        await advance(app, 7200)
        assert (first.id, await second.result(), await many.results()) == ("order-7", 2, [1])
        for other in (once.submit(6), once.map([5]), for_all.map([8])):
            with pytest.raises(ConflictError, match="already used"):
                await other
    assert calls == [7, 5]


async def test_a_thread_keeps_its_room_until_it_ends(app, monkeypatch):
    monkeypatch.setattr(runs, "_THREAD_SECONDS", 0.01)
    released, told = threading.Event(), []

    @app.function(cpu=1000, time_limit=10)
    def stuck(wait: bool) -> None:
        if wait:
            released.wait(60)
        told.append(current().is_stopping)

    await advance(app)
    first, second = await stuck.submit(True), await stuck.submit(False)
    await advance(app, 600)
    assert ((await failure(first)).reason, await second.status()) == ("time_limit", "pending")
    released.set()
    await second.result()
    assert told == [True, False]


@pytest.mark.parametrize("size", [{"cpu": 1000}, {"memory_mb": 1000}])
async def test_functions_that_wait_for_others_do_not_fill_the_cluster(app, size):
    @app.function(**size)
    async def fibonacci(n: int) -> int:
        return n if n < 2 else sum(await (await fibonacci.map([n - 1, n - 2])).results())

    @app.function(**size)
    def from_a_thread(n: int) -> int:
        return asyncio.run(result(fibonacci.submit(n)))

    assert await result(from_a_thread.map([3, 4])) == [2, 3]
    await advance(app)
    assert (app.node.cpu, app.node.memory_mb) == (1000, 1000)
    assert (await app.engine.history.verify(strict=True)).ok


async def test_memory_that_the_machine_lacks_is_not_lent(app, monkeypatch, caplog):
    monkeypatch.setattr(runs, "SUSPICIOUS_SECONDS", 0)
    monkeypatch.setattr(runs, "_free_memory_mb", lambda: 999)

    @app.function(memory_mb=1000)
    async def nested(depth: int) -> int:
        return depth and await result(nested.submit(depth - 1))

    call = await nested.submit(1)
    await eventually(lambda: "holds memory while it waits for nested-" in caplog.text)
    monkeypatch.setattr(runs, "_free_memory_mb", lambda: 1000)
    assert await call.result() == 0


async def test_children_go_before_a_backlog_of_parents(app):
    started = []

    @app.function(cpu=1000)
    async def child():
        started.append("child")

    @app.function(cpu=1000, priority=70)
    async def parent():
        started.append("parent")
        await result(child.submit())

    for call in [await parent.submit() for _ in range(20)]:
        await call.result()
    assert started.index("child") == 1


async def test_a_deadlock_on_a_key_is_told(app, monkeypatch, caplog):
    monkeypatch.setattr(runs, "SUSPICIOUS_SECONDS", 0)

    @app.function(concurrency=Concurrency("only"))
    async def nested(depth: int):
        return depth and await result(nested.submit(depth - 1))

    call = await nested.submit(1)
    await eventually(lambda: "possible deadlock" in caplog.text)
    await advance(app)
    assert "holds the concurrency key 'only' while it waits for nested-" in await call.output()


async def test_an_async_function_in_a_plain_wrapper_runs_on_the_loop(app):
    async def is_on(name: str) -> bool:
        return asyncio.get_running_loop() is loop and current().job.id == name

    loop, wrapper = asyncio.get_running_loop(), functools.wraps(is_on)(lambda name: is_on(name))
    assert await result(app.function(wrapper).options(id="it").submit("it"))


async def test_no_secret_is_in_the_log_and_redacting_leaves_none_in_the_file(tmp_path):
    app, text = App(tmp_path / "work.db"), CANARY.encode()

    @app.function
    async def check(item: str, shared: str) -> str:
        current().log(item)
        current().progress(1, shared)
        if item.endswith("!"):
            raise TaskError(item) from ValueError(shared)
        return {"fits": item, "too large": item * 2**17, "wrong type": {item: 1}}[item[12:]]

    def on_disk():
        return any(text in each.read_bytes() for each in tmp_path.glob("work.db*"))

    async with app:
        ends = ["fits", "too large", "wrong type", "unknown", "!"]
        many = await check.map([f"{CANARY} {each}" for each in ends], CANARY)
        good, *bad = await many.results(return_exceptions=True)
        assert good == f"{CANARY} fits" and [e.reason for e in bad] == ["task_failed"] * 4
        assert on_disk() and CANARY not in repr(await app.engine._store.read())
        assert CANARY not in repr(await many.why())
        await app.engine.redact(many.id)
        assert CANARY not in repr(await many.results(return_exceptions=True))
    assert not on_disk()


async def test_a_result_outlasts_the_archiving_of_its_call(tmp_path, clock):
    app = App(tmp_path / "work.db", clock=clock, archive=tmp_path / "old", archive_after="24h")

    @app.function
    async def double(n: int) -> int:
        return 2 * n

    async with app:
        assert await result(double.options(id="first").submit(2)) == 4
        for _ in range(3):
            await advance(app, 86400)
            await result(double.submit(0))
        await eventually(lambda: any((tmp_path / "old").glob("*")))
    async with app:
        assert await app.call("first").result() == 4
        assert await result(double.options(id="first").submit(2)) == 4


async def test_a_team_submits_and_an_agents_token_works(app):
    tokens = [
        Token("team", "t" * 32, role="submit", queues=["default"]),
        Token("box", "b" * 32, role="agent", node="box"),
    ]
    transport = httpx.ASGITransport(create_app(app.engine, tokens=tokens))
    team, box = (Client("http://127.0.0.1", token=e * 32, transport=transport) for e in "tb")
    submitter, worker = App(team, worker=False), App(box, node=Node("box"))

    def invert(n: float) -> float:
        return 1 / n

    worker.function(invert)
    remote = submitter.function(invert)
    async with team, box, submitter, worker:
        many = await remote.map([await remote.submit(4), 0])
        four, error = await many.results(return_exceptions=True)
        assert (four, error.message.removeprefix("float ")) == (4, "division by zero")


async def test_a_direct_call_just_runs():
    app = App()

    @app.function(retries=5)
    async def double(n):
        """Twice it."""
        current().progress(1)
        return 2 * n

    assert (await double(2), double.__doc__) == (4, "Twice it.")
    with pytest.raises(NotFoundError, match="no function is running"):
        current()
    with pytest.raises(ClosedError):
        await double.submit(2)
    with pytest.raises(InvalidInputError, match="no store"):
        await app.__aenter__()
    for _ in range(2):
        async with app.open(":memory:"):
            assert await result(double.submit(2)) == 4
            assert len(app.engine.state.jobs) == 1


def nothing():
    pass


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        ({"name": "taken"}, nothing, "has a function 'taken' already"),
        ({"retrys": 1}, nothing, "did you mean 'retries'"),
        ({"delay": 1}, nothing, "give it to `options`"),
        ({"retries": -1}, nothing, "retries must be"),
        ({"retry_delay": "soon"}, nothing, "retry_delay must be a duration"),
        ({"cpu": 0}, nothing, "cpu"),
        ({"cron": "daily"}, nothing, "daily"),
        ({"cron": "@daily"}, lambda n: n, "missing a required argument: 'n'"),
        ({"process": True}, lambda: 1, "top level of a file"),
        ({}, lambda: (yield), "generator"),
    ],
)
def test_a_mistake_is_refused_where_the_function_is_defined(options, code, message):
    app = App()
    app.function(name="taken")(nothing)
    with pytest.raises(InvalidInputError, match=message):
        app.function(**options)(code)
