"""Items, inputs, causes and limits, as a task meets them."""

import sys
from datetime import timedelta

import pytest

from rota import (
    After,
    Agent,
    ConflictError,
    Engine,
    Job,
    Node,
    NotFoundError,
    RawExec,
    Reschedule,
    RetryRule,
)
from rota.client import AccessError
from rota.server import create_app
from tests.agent.helpers import Forever, Wire, advance, agent, batch, outcome
from tests.server.harness import TOKENS, client_for

AT_ONCE = Reschedule(max_total=3, delay=timedelta(0))


@pytest.fixture(params=["engine", "client"])
async def link(request, engine):
    if request.param == "engine":
        yield engine
    else:
        async with client_for(create_app(engine, tokens=TOKENS), "n1") as client:
            yield client


async def test_each_index_gets_its_item_and_a_dependent_the_outcomes(engine, link):
    async def driver(task):
        if task.job.id == "bad":
            raise KeyError("k")
        if not task.inputs:
            assert task.group.items is None
            return task.item["n"] * 2
        bad = task.inputs["bad"]
        errors = bad.failures["bad.main[0]"].errors
        return [await task.inputs["double"].results(), bad.status, errors, task.item]

    items = [{"n": n, "pad": "x" * 9000} for n in range(3)]  # several pieces
    async with agent(link, driver):
        await engine.submit_all([batch("double", items=items), batch("bad")])
        ended = await outcome(engine, batch(after=["double", After("bad", "failed")]))
    assert ended.result == [
        {f"double.main[{n}]": 2 * n for n in range(3)},
        "failed",
        ["KeyError", "LookupError", "Exception", "BaseException"],
        None,
    ]


async def test_an_index_reads_little_of_a_large_array(engine, monkeypatch):
    await engine.register_node(Node("n1", cpu=100))
    await engine.submit(batch(items=[f"{n:0100}" for n in range(5000)]))
    await engine.settle()
    read, attachment = [], engine._store.attachment

    async def counting(digest):
        read.append(await attachment(digest))
        return read[-1]

    monkeypatch.setattr(engine._store, "attachment", counting)
    [run] = engine.state.allocations()
    await engine.job_of(run.id)
    assert await engine.item_of(run.id) == "0" * 100
    assert sum(map(len, read)) < 25_000
    await engine.redact("job")
    with pytest.raises(ConflictError, match="redacted"):
        await engine.item_of(run.id)


async def test_an_agent_gets_only_what_its_own_allocations_need(engine):
    await engine.register_node(Node("n1"))
    await engine.submit_all([batch("first"), batch("other"), batch(after=["first"], items=["a"])])
    await engine.settle()
    for each in engine.state.allocations():
        await engine.report(each.id, "complete", result=each.job)
    await engine.settle()
    [run] = engine.state.allocations("job")
    app = create_app(engine, tokens=TOKENS)
    async with client_for(app, "n1") as own, client_for(app, "n2") as stranger:
        assert (await own.input_of(run.id, "first")).result == "first"
        with pytest.raises(NotFoundError, match="does not depend on 'other'"):
            await own.input_of(run.id, "other")
        for ask in (stranger.item_of, stranger.inputs_of, lambda a: stranger.input_of(a, "first")):
            with pytest.raises(AccessError):
                await ask(run.id)
        await engine.report(run.id, "complete")
        with pytest.raises(ConflictError, match="has ended"):
            await own.item_of(run.id)


async def test_erased_results_are_not_passed_off_as_none(engine):
    async def driver(task):
        return await task.inputs["first"].result() if task.inputs else 1

    async with agent(engine, driver):
        await outcome(engine, batch("first"))
        await engine.redact("first")
        assert "were erased" in (await outcome(engine, batch(after=["first"]))).message


class FirstReleaseLink:
    def __init__(self, engine):
        for name in [
            "register_node",
            "heartbeat",
            "node_work",
            "job_of",
            "annotate",
            "set_eligible",
        ]:
            setattr(self, name, getattr(engine, name))
        self.mark_down, self._report = engine.mark_down, engine.report

    async def report(self, id, status, *, reason="", exit_code=0, message="", result=None, actor):
        return await self._report(id, status, reason=reason, message=message, result=result)


async def test_a_link_of_the_first_release_serves_for_what_it_knew(engine):
    async def driver(task):
        return 1 / task.payload

    async with agent(FirstReleaseLink(engine), driver):
        assert (await outcome(engine, batch("good", payload=2))).result == 0.5
        assert "ZeroDivision" in (await outcome(engine, batch("bad", payload=0))).message
        assert "cannot fetch items" in (await outcome(engine, batch(items=[1]))).message


async def test_a_rule_matches_a_base_class_and_the_task_sees_its_grown_memory(engine):
    async def driver(task):
        if task.task.memory_mb < 1200:
            raise ConnectionResetError
        return task.task.memory_mb

    rules = [RetryRule("retry", errors=["OSError"], memory_factor=2)]
    async with agent(engine, driver):
        ended = await outcome(engine, batch(retry_rules=rules, reschedule=AT_ONCE))
    assert ended.result == 1200


async def test_a_cut_off_agent_keeps_the_latest_time_limit(engine):
    wire, driver = Wire(engine), Forever()
    async with Agent(wire, Node("n1", heartbeat_ttl=timedelta(hours=9)), drivers={"t": driver}):
        await engine.submit(batch(time_limit=10))
        await advance(engine, 5)
        await engine.submit(batch(time_limit=30))
        await advance(engine, 1)
        wire.is_cut = True
        await advance(engine, 23)
        assert list(driver.running) == driver.started[:1]
        await advance(engine, 1)
        assert not driver.running
        wire.is_cut = False
        ended = await engine.wait("job", exited=True)
    assert (ended.status, ended.reason) == ("failed", "time_limit")


async def test_a_run_that_outruns_every_alarm_has_failed_all_the_same(engine):
    async def driver(task):
        task.clock._now += timedelta(seconds=11)  # as if it had held the loop
        return "done"

    async with agent(engine, driver, heartbeat_ttl=timedelta(hours=9)):
        ended = await outcome(engine, batch(time_limit=10))
    assert (ended.status, ended.reason, ended.results) == ("failed", "time_limit", {})


def process(id, script, command="/bin/sh", **options):
    return batch(id, config={"command": command, "args": ["-c", script]}, **options)


async def test_a_process_finds_its_item_and_inputs_in_files(engine, tmp_path):
    async with Agent(engine, Node("n1"), drivers={"raw_exec": RawExec(tmp_path)}):
        copy = 'cp "$ROTA_{}_FILE" "$ROTA_RESULT_FILE"'.format
        await engine.submit(process("shards", copy("ITEM"), items=[{"a": 1}, "b"]))
        inputs = (await outcome(engine, process("join", copy("INPUTS"), after=["shards"]))).result
    assert inputs["shards"]["status"] == "succeeded"
    assert inputs["shards"]["results"] == {"shards.main[0]": {"a": 1}, "shards.main[1]": "b"}


HUNGRY = """
import os, time
if os.fork():
    os.wait()
else:
    os.setsid()
    held = b"x" * 80_000_000
    time.sleep(600 if int(os.environ["ROTA_MEMORY_LIMIT"]) < 80 else 0.3)
"""


@pytest.mark.slow
async def test_a_process_past_its_memory_is_killed_and_runs_again_with_more(tmp_path):
    rules = [RetryRule("retry", reasons=["out_of_memory"], memory_factor=4)]
    job = process(
        "job", HUNGRY, sys.executable, memory_mb=50, retry_rules=rules, reschedule=AT_ONCE
    )
    drivers = {"raw_exec": RawExec(tmp_path, limit_memory=True)}
    async with Engine(":memory:") as engine, Agent(engine, Node("n1"), drivers=drivers):
        assert (await outcome(engine, job)).status == "succeeded"
        killed, _ = engine.state.allocations()
    assert killed.reason == "out_of_memory" and "its limit is 50 MB" in killed.message


async def test_the_largest_array_goes_through_http(engine):
    items = [f"https://example.org/photos/{n:080}.png" for n in range(100_000)]
    async with client_for(create_app(engine, tokens=TOKENS), "ops") as client:
        await client.submit(Job.single("job", type="batch", items=items))
    assert engine.state.job("job").spec.groups[0].count == 100_000
