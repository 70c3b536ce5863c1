"""Filtering and following the log, diffs, searches and projections."""

import asyncio

import pytest

from rota import ClosedError, Config, History, InvalidInputError, Job, Node
from rota.explain.questions import diff as diff_module
from rota.explain.results import FieldChange
from tests.explain.runs_at_random import run_at_random
from tests.support import batch


async def positions(history, **filters):
    return [each.position async for each in history.records(**filters)]


async def test_filters_combine(example):
    async with History(example) as history:
        records = [each async for each in history.records()]
        wanted = [
            r.position for r in records if r.actor == "n1" and "job:web" in r.event.subjects()
        ]
        assert await positions(history, job="web", actor="n1") == wanted
        assert await positions(history, job="web", actor="n1", newest_first=True) == wanted[::-1]
        placed = [r.position for r in records if r.type == "AllocationPlaced"]
        filters = {"job": "web", "node": "n1", "types": ["AllocationPlaced"]}
        assert await positions(history, **filters) == [placed[0], placed[2]]
        assert await positions(history, after="2000-01-01", until=10**30) == [
            each.position for each in records
        ]
        assert await positions(history, after=3, until="5") == [4, 5]
        with pytest.raises(InvalidInputError, match="closest are AllocationFailed"):
            await positions(history, types=["AllocationFail"])


async def test_following_misses_nothing_and_ends_with_the_engine(cluster):
    engine = await cluster.start("n1")
    seen = []

    async def follow():
        async for record in engine.history.records(follow=True):
            seen.append(record.position)

    follower = asyncio.create_task(follow())
    await cluster.submit(batch("a"), batch("b"))
    async with asyncio.timeout(10):
        while len(seen) < cluster.state.position:
            await asyncio.sleep(0)
        await cluster.stop()
        await follower
    assert seen == list(range(1, cluster.state.position + 1))


async def test_a_diff_goes_field_by_field_either_way(cluster):
    engine = await cluster.start("n1")
    await cluster.submit(Job.single("web"), batch("other"))
    start = cluster.state.position
    await engine.configure(Config(paused=True))
    await engine.scale("web", "main", 2)
    changes = {(c.kind, c.change): c for c in (await engine.history.diff(start)).changes}
    assert list(changes) == [("config", "changed"), ("job", "changed"), ("evaluation", "added")]
    assert changes["config", "changed"].fields == (FieldChange("paused", False, True),)
    assert FieldChange("spec.groups[main].count", 1, 2) in changes["job", "changed"].fields
    back = await engine.history.diff(None, start, job="web")
    assert [each.change for each in back.changes] == ["changed", "removed"]
    assert (await engine.history.diff(start, job="other")).changes == ()


async def test_a_diff_from_the_records_finds_all_that_comparing_every_row_does(
    cluster, monkeypatch
):
    await run_at_random(cluster, 5, 60, monkeypatch)
    history, before = cluster.engine.history, await cluster.engine.history.state_at(0)
    for position in range(1, cluster.state.position + 1):
        after = await history.state_at(position)
        touched = await diff_module._touched(history, before, position)
        for kind, ids in (await diff_module._everything(before, after)).items():
            for id in ids - touched[kind]:
                assert diff_module._change(kind, id, before, after, None, None) is None
        before = after


def web_is_down(state):
    return not state.job("web").active


async def test_bisect_names_the_event(example):
    async with History(example) as history:
        replaced = await history.bisect(lambda state: len(state.allocations("web")) == 2)
        assert (await history.record(replaced)).event.replaces is not None
        failed = await history.bisect(web_is_down, after=10, until=replaced - 3)
        assert (await history.record(failed)).type == "AllocationFailed"
        assert await history.bisect(web_is_down) is None
        assert await history.bisect(web_is_down, after=failed + 3, until=failed + 5) == failed + 3
        for position in range(1, replaced):
            assert await history.bisect(lambda state, p=position: state.position >= p) == position
        with pytest.raises(InvalidInputError, match="backwards"):
            await history.bisect(web_is_down, after=9, until=3)
        with pytest.raises(InvalidInputError, match="plain function"):
            await history.bisect(history.state_at)


async def test_scan_finds_each_stretch_and_ignores_what_no_reader_saw(example):
    async with History(example) as history:
        spans = [each async for each in history.scan(web_is_down)]
        assert [(each.end_time - each.start_time).seconds for each in spans] == [0, 60]
        (open_ended,) = [each async for each in history.scan(lambda state: state.jobs)]
        assert open_ended.end is None

        def undecided(state):  # true only inside the commit of a failure
            return any(e.status == "failed" and e.slot == "held" for e in state.allocations())

        assert [each async for each in history.scan(undecided)] == []


def collect(names, record):
    return (*names, record.event.node)


async def test_a_projection_catches_up_stays_live_and_resumes(cluster):
    engine = await cluster.start("n1")
    options = {"types": ["NodeRegistered"]}
    async with engine.history.project(collect, (), **options) as nodes:
        assert nodes.value == ("n1",)
        receipt = await engine.register_node(Node("n2"))
        assert await nodes.reach(receipt.position) == ("n1", "n2")
        await cluster.submit(batch("unrelated"))
        assert (await nodes.reach(), nodes.position) == (("n1", "n2"), cluster.state.position)
    await engine.register_node(Node("n3"))
    with pytest.raises(ClosedError):
        await nodes.reach()
    resumed = engine.history.project(collect, nodes.value, after=nodes.position, **options)
    await asyncio.create_task(resumed.__aenter__())  # and is left in another task
    assert resumed.value == ("n1", "n2", "n3")
    waiting = asyncio.create_task(resumed.reach(10**6))
    await asyncio.sleep(0)
    await resumed.__aexit__(None)
    with pytest.raises(ClosedError):
        await waiting


async def test_a_folds_error_reaches_its_reader_and_spares_the_engine(cluster):
    engine = await cluster.start("n1")
    projection = engine.history.project(collect, (), after=cluster.state.position, job="j")
    with pytest.raises(AttributeError, match="while folding the JobSubmitted"):
        async with projection:
            await cluster.submit(batch("j"))
            await projection.reach()
    assert cluster.active("j")
