"""The bill for a period. One core and one gigabyte for an hour are each 1."""

import gzip
from collections import Counter
from datetime import UTC, datetime, timedelta
from io import BytesIO
from itertools import pairwise
from pathlib import Path

import anyio
import pytest

from rota import (
    ArchivedError,
    Config,
    Device,
    DeviceRequest,
    Gang,
    History,
    InvalidInputError,
    Job,
    Node,
    Periodic,
    Preemption,
    Reschedule,
)
from rota.eventstore import MemoryStore
from rota.projections.model.state import State
from rota.projections.reading.records import fold_entry, from_microseconds
from tests.archive.logs import write_past
from tests.simulation.runs import play
from tests.simulation.script import script_of
from tests.support import Cluster, batch

START, HOUR = datetime(2025, 1, 1, tzinfo=UTC), 3600
NEVER = Reschedule(attempts=0)
CORE = {"cpu": 1000, "memory_mb": 1024}


def at(hours):
    return START + timedelta(hours=hours)


@pytest.fixture
async def cluster():
    cluster = Cluster()
    gpus = [Device("nvidia/gpu/a100", count=2), Device("xilinx/fpga/u250")]
    await cluster.start(Node("n1", cpu=2000, devices=gpus))
    yield cluster
    await cluster.stop()


async def bill(cluster, field="cpu_hours", by="queue", **period):
    period.setdefault("until", cluster.clock.now())
    usage = await cluster.engine.history.usage(by, **period)
    return {row.name: getattr(row, field) for row in usage.rows}


async def test_hours_of_each_resource_outlive_the_job(cluster):
    devices = [DeviceRequest("gpu", share=500), DeviceRequest("fpga")]
    await cluster.submit(batch("train", queue="ml", cpu=1500, memory_mb=512, devices=devices))
    await cluster.advance(2 * HOUR)
    await cluster.report("train", "complete")
    await cluster.advance(5 * HOUR)
    assert not cluster.state.jobs
    usage = await cluster.engine.history.usage()
    (row,) = usage.rows
    assert (row.name, row.runs) == ("ml", 1)
    assert (row.cpu_hours, row.memory_gb_hours, row.gpu_hours) == (3, 1, 1)
    assert (usage.after, usage.total.cpu_hours) == (START, 3)


async def test_a_run_is_cut_at_both_ends_of_a_period_with_no_event_in_it(cluster):
    await cluster.submit(Job.single("web", **CORE))
    await cluster.advance(100 * HOUR)
    assert await bill(cluster, after=at(10), until=at(34)) == {"default": 24}
    assert await bill(cluster, after="2025-01-02T00:00:00Z", until="2025-01-03") == {"default": 24}
    assert await bill(cluster, after=at(-50), until=at(2)) == {"default": 2}
    assert (
        await bill(cluster, after=at(-50), until=at(-2)) == await bill(cluster, until=at(-2)) == {}
    )
    assert await bill(cluster, "runs", after=at(10)) == {"default": 0}


async def test_a_period_ends_with_the_last_event_or_now_and_never_later(cluster):
    await cluster.submit(Job.single("web", **CORE))
    history, before = cluster.engine.history, datetime.now(UTC)
    assert (await history.usage()).until == START
    for until in ("now", "2999-01-01"):
        assert before <= (await history.usage(until=until)).until <= datetime.now(UTC)


async def test_a_job_that_moves_in_place_is_split_between_its_queues(cluster):
    await cluster.submit(Job.single("web", queue="a", **CORE))
    await cluster.advance(HOUR)
    await cluster.submit(Job.single("web", queue="b", **CORE))
    await cluster.advance(3 * HOUR)
    assert len(cluster.state.allocations("web")) == 1
    assert await bill(cluster) == {"a": 1, "b": 3}
    assert await bill(cluster, after=at(2)) == {"b": 2}
    assert await bill(cluster, by="job", queue="a") == {"web": 1}


async def test_retries_and_revivals_of_retired_jobs_count_each_run_once(cluster):
    first = batch("first", count=2, reschedule=NEVER, **CORE)
    await cluster.engine.submit_all([first, batch("next", after=["first"], **CORE)], actor="ann")
    await cluster.advance(HOUR)
    await cluster.report("first", "complete")
    await cluster.report("first", "failed")
    await cluster.advance(4 * HOUR)
    assert not cluster.state.jobs
    await cluster.engine.retry("first", actor="ops")
    for job in ("first", "next"):
        await cluster.advance(HOUR)
        await cluster.report(job, "complete")
    assert await bill(cluster, by="job") == {"first": 3, "next": 1}
    assert await bill(cluster, "failed_cpu_hours", by="job") == {"first": 1, "next": 0}
    assert await bill(cluster, by="actor") == {"ann": 4}
    assert await bill(cluster, by="actor", after=at(3)) == {"ann": 2}


async def test_the_actor_is_whoever_last_submitted_the_job_or_its_periodic_parent(cluster):
    engine = cluster.engine
    await engine.submit(Job.single("web", **CORE), actor="ann")
    await engine.submit(batch("tick", periodic=Periodic(crons=["0 3 * * *"]), **CORE), actor="cyd")
    await cluster.advance(HOUR)
    await engine.submit(Job.single("web", priority=60, **CORE), actor="bob")
    await engine.scale("web", "main", 0, actor="ops")
    await cluster.advance(4 * HOUR)  # its node never says that it has stopped
    assert await bill(cluster, by="actor") == {"ann": 1, "bob": 4, "cyd": 2}
    assert await bill(cluster, by="actor", after=at(2)) == {"bob": 3, "cyd": 2}
    assert await bill(cluster, by="actor", after=at(4)) == {"bob": 1, "cyd": 1}


@pytest.mark.parametrize(
    ("options", "news", "lost"),
    [
        ({}, {"status": "failed"}, (1, 2, 0, 0)),
        ({}, {"status": "failed", "reason": "node_shutdown"}, (0, 0, 1, 2)),
        ({"time_limit": "1h"}, {"status": "complete"}, (1, 2, 0, 0)),
        ({"type": "service"}, {"status": "failed"}, (1, 0, 0, 0)),
        ({}, {"status": "complete"}, (0, 0, 0, 0)),
    ],
)
async def test_lost_work_counts_whole_in_the_period_that_lost_it(cluster, options, news, lost):
    await cluster.submit(Job.single("j", **{"type": "batch", **options}, reschedule=NEVER, **CORE))
    await cluster.report("j", "running")
    await cluster.advance(2 * HOUR)
    await cluster.engine.report(cluster.newest("j").id, **news)
    for after in (0, at(0.5), at(1.5)):
        row = (await cluster.engine.history.usage(after=after)).total
        assert (
            row.failures,
            row.failed_cpu_hours,
            row.preemptions,
            row.preempted_cpu_hours,
        ) == lost
    assert await bill(cluster, "failed_cpu_hours", until=at(1.5)) == {"default": 0}


async def test_a_preempted_gang_is_lost_whole_and_a_stopped_job_is_not_lost(cluster):
    await cluster.engine.configure(Config(preemption=Preemption(batch=True)))
    await cluster.submit(batch("gang", count=2, gang=Gang(), priority=10, queue="low", **CORE))
    await cluster.advance(HOUR)
    await cluster.submit(batch("urgent", priority=90, queue="high", **CORE))
    await cluster.acknowledge()
    await cluster.advance(HOUR)
    await cluster.engine.stop_job("urgent")
    await cluster.report("urgent", "failed")
    assert await bill(cluster, "preempted_cpu_hours") == {"high": 0, "low": 2}
    assert await bill(cluster, "failures") == {"high": 0, "low": 0}


async def test_a_lost_node_loses_its_work(cluster):
    await cluster.submit(batch("j", **CORE))
    await cluster.advance(HOUR)
    await cluster.engine.mark_down("n1")
    await cluster.advance(HOUR)
    assert await bill(cluster) == await bill(cluster, "failed_cpu_hours") == {"default": 1}


async def test_each_run_waits_from_when_it_found_no_room(cluster):
    await cluster.submit(batch("hog", cpu=2000, queue="a"), Job.single("web", queue="b", **CORE))
    await cluster.advance(100)
    await cluster.engine.scale("web", "main", 3)
    await cluster.advance(20)
    await cluster.report("hog", "complete")
    await cluster.advance(500)
    _, row = (await cluster.engine.history.usage(until=cluster.clock.now())).rows
    assert (row.runs, row.wait_mean_seconds) == (2, (120 + 20) / 2)
    assert (row.waiting, row.wait_max_seconds) == (1, 520)
    period = {"after": START + timedelta(seconds=10), "until": START + timedelta(seconds=50)}
    assert await bill(cluster, "wait_max_seconds", **period) == {"a": 0, "b": 50}
    await cluster.engine.stop_job("web")
    assert await bill(cluster, "waiting") == {"a": 0, "b": 0}


async def test_an_index_that_waits_for_its_own_job_does_not_wait_for_room(cluster):
    await cluster.submit(batch("array", count=3, max_running=1))
    await cluster.advance(HOUR)
    await cluster.report("array", "complete")
    row = (await cluster.engine.history.usage()).total
    assert (row.runs, row.wait_max_seconds, row.waiting) == (2, 0, 0)


async def test_it_reads_nothing_of_the_log_before_a_snapshot_or_past_the_period(monkeypatch):
    monkeypatch.setattr("rota.projections.reading.snapshots.SNAPSHOT_EVERY", 200)
    cluster = Cluster()
    await cluster.start("n1")
    for number in range(200):
        await cluster.submit(batch(f"j{number}", **CORE))
        await cluster.advance(HOUR)
        await cluster.report(f"j{number}", "complete")
    await cluster.stop()
    read, entries = cluster.store.read, []

    async def counted(**query):
        entries.extend(page := await read(**query))
        return page

    monkeypatch.setattr(cluster.store, "read", counted)
    async with History(cluster.store) as history:
        assert (await history.usage(after=at(150), until=at(155))).total.cpu_hours == 5
    assert len(entries) < 300 < cluster.state.position / 5


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"by": "team"}, "by queue, job, actor"),
        ({"after": at(2), "until": at(1)}, "backwards"),
        ({"after": datetime(2025, 1, 1)}, "no zone"),
        ({"until": "last week"}, "no point in the log"),
        ({"queue": 7}, "the queue"),
    ],
)
async def test_bad_arguments_are_refused(cluster, arguments, cause):
    with pytest.raises(InvalidInputError, match=cause):
        await cluster.engine.history.usage(**arguments)


async def check_against_states(store):
    """The other opinion folds every event, and adds up what is live between one and the next."""
    state, held = State(), Counter()
    async for page in store.scan():
        for entry in page:
            hours = (from_microseconds(entry.time_us) - state.time) / timedelta(hours=1)
            for each in state.allocations() if hours else ():
                held[each.queue] += each.is_live * each.claim.cpu / 1000 * hours
            state = fold_entry(state, entry)
    async with History(store) as history:
        whole, ends = await history.usage(), [state.position * n // 7 for n in range(8)]
        assert +Counter({e.name: e.cpu_hours for e in whole.rows}) == pytest.approx(+held)
        for by in ("queue", "actor"):
            rows = (await history.usage(by)).rows
            parts = [await history.usage(by, after=a, until=b) for a, b in pairwise(ends)]
            for field in ("runs", "cpu_hours", "failures", "failed_cpu_hours", "preemptions"):
                for row in rows:
                    own = [getattr(e, field) for p in parts for e in p.rows if e.name == row.name]
                    assert sum(own) == pytest.approx(getattr(row, field))
    return whole


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 52])
async def test_any_split_of_a_stormy_log_agrees_with_its_states(seed):
    await check_against_states((await anyio.to_thread.run_sync(play, script_of(seed))).store)


async def test_a_recorded_nomad_is_billed_with_a_word_on_its_gaps():
    export = Path(__file__).parents[1] / "compatibility/recording-1/store.jsonl.gz"
    await History.restore(store := MemoryStore(), BytesIO(gzip.decompress(export.read_bytes())))
    await store.open()
    usage = await check_against_states(store)
    assert usage.total.cpu_hours > 0
    assert usage.gaps


async def test_a_cut_store_needs_its_archive_only_for_what_lies_before_the_cut(tmp_path):
    await write_past(store := MemoryStore())
    async with History(store) as history:
        recent = await history.usage(after=at(20))
    await History.archive(store, tmp_path / "archive", before=at(12))
    async with History(store) as history:
        assert await history.usage(after=at(20)) == recent
        for arguments in ({}, {"after": at(5)}, {"by": "actor", "after": at(20)}):
            with pytest.raises(ArchivedError):
                await history.usage(**arguments)
