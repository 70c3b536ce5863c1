"""Replays of pipelines, retries, launches, limits and retry rules."""

import pytest
from msgspec.structs import replace

from rota import Concurrency, Config, History, Node, Periodic, Reschedule, RetryRule, events
from rota.eventstore import MemoryStore
from tests.audit.logs import verified
from tests.support import Cluster, batch, seconds

NEVER = Reschedule(attempts=0)
TOLD = [
    kind.__name__
    for kind in (events.JobSubmitted, events.JobFinished, events.JobRetried, events.JobGivenUp)
]


@pytest.fixture
async def cluster():
    cluster = Cluster()
    await cluster.start("n1", config=Config(retire_after=seconds(30)))
    yield cluster
    await cluster.stop()


async def end(cluster, job, status="complete", **news):
    await cluster.acknowledge()
    await cluster.advance(10)
    await cluster.report(job, status, **news)
    await cluster.acknowledge()


async def story(history):
    return [
        (each.time, each.type, each.event.job, getattr(each.event, "reason", ""), each.ends_commit)
        async for each in history.records(types=TOLD)
    ]


async def is_replayed(cluster, start=0):
    history = cluster.engine.history
    found = await history.whatif(start, into=(fork := MemoryStore()))
    async with History(fork) as replayed:
        assert await story(replayed) == await story(history)
    assert (await verified(fork)).ok
    return found.baseline_matches_record and not found.baseline.calls_skipped


@pytest.mark.parametrize("idle", [0, 100], ids=["in the state", "retired"])
@pytest.mark.parametrize("forks_late", [False, True])
async def test_a_pipeline_that_fails_and_is_mended(cluster, idle, forks_late):
    engine, secret = cluster.engine, {"env": {"secret": "1"}}
    shards = batch("map", items=["a", "b"], max_running=1, reschedule=NEVER)
    await engine.submit_all([batch("sum", after=["map"], **secret), shards])
    await end(cluster, "map")
    await end(cluster, "map", "failed")
    await cluster.advance(idle)
    start = cluster.state.position * forks_late
    await engine.retry("map", spec=replace(shards, payload="mended"), actor="timer")
    await end(cluster, "map")
    await end(cluster, "sum")
    await cluster.advance(idle)
    await cluster.submit(batch("mail", after=["sum"]))
    await end(cluster, "mail")
    assert cluster.state.job("mail").outcome == "succeeded"
    assert await is_replayed(cluster, start)


async def test_calls_that_follow_each_other_at_once(cluster):
    engine = cluster.engine
    await engine.configure(Config(paused=True))
    await engine.submit_all([batch("a"), batch("b", after=["a"])])
    await engine.stop_job("a")
    await engine.retry("a")
    await engine.configure(Config())
    await end(cluster, "a")
    assert await is_replayed(cluster)


async def test_launches_keys_rules_and_time_limits(cluster):
    key, rules = Concurrency("k"), [RetryRule("fail_job", errors=["OSError"])]
    await cluster.submit(batch("cron", periodic=Periodic(crons=["@yearly"])))
    child = (await cluster.engine.launch("cron")).job
    await cluster.submit(
        batch("ruled", count=2, retry_rules=rules, concurrency=key),
        batch("slow", time_limit=15, reschedule=NEVER, concurrency=key, after=[child]),
    )
    await end(cluster, child)
    await end(cluster, "ruled", "failed", errors=["TimeoutError", "OSError"])
    await cluster.advance(16)
    await cluster.acknowledge()
    assert cluster.newest("slow").reason == "time_limit"
    assert await is_replayed(cluster)


async def test_a_change_reaches_each_job_of_a_submit_all(cluster):
    await cluster.engine.submit_all([batch("a"), batch("b", after=["a"])])
    await end(cluster, "a")
    await end(cluster, "b")

    def hurried(job):
        return replace(job, groups=[replace(job.groups[0], time_limit=seconds(5))])

    found = await cluster.engine.history.whatif(jobs=hurried, add_nodes=[Node("spare")])
    assert "jobs changed: 2" in found.change
    assert (found.changed.failures, found.changed.jobs_failed) == (2, 2)
    assert found.changed.runs_guessed == 0
