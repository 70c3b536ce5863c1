"""Jobs that wait: for other jobs, for a time, or for a concurrency key."""

from datetime import datetime
from itertools import pairwise

import anyio
import pytest

from rota import (
    After,
    Concurrency,
    Config,
    ConflictError,
    InvalidInputError,
    Job,
    Node,
    Periodic,
    Reschedule,
    RetryRule,
    events,
)
from tests.support import Gated, batch, seconds

NEVER = Reschedule(attempts=0)
SOON_RETIRED = Config(retire_after=seconds(1))


def ending(cluster, id):
    job = cluster.state.job(id)
    return job.outcome or job.status


@pytest.mark.parametrize("retired", [False, True])
@pytest.mark.parametrize(
    ("how", "expected"),
    [
        ("complete", ["running", "stopped", "running"]),
        ("failed", ["failed", "running", "running"]),
        ("stop", ["failed", "stopped", "running"]),
    ],
)
async def test_an_ending_starts_or_ends_each_dependent(cluster, how, expected, retired):
    engine = await cluster.start("n1", config=SOON_RETIRED)
    whens = ["succeeded", "failed", "ended"]
    dependents = [batch(when, after=[After("first", when=when)]) for when in whens]
    await cluster.submit(batch("first", reschedule=NEVER), *([] if retired else dependents))
    if not retired:
        assert {(ending(cluster, w), cluster.state.job(w).evaluation) for w in whens} == {
            ("pending", None)
        }
    if how == "stop":
        await engine.stop_job("first")
    await cluster.report("first", "complete" if how == "stop" else how)
    if retired:
        await cluster.advance(5)
        assert "first" not in cluster.state.jobs
        await cluster.submit(*dependents)
    assert [ending(cluster, when) for when in whens] == expected
    for when in whens:
        if cluster.state.job(when).outcome:
            assert (await engine.wait(when)).reason == "dependency_failed"


async def test_submit_all_is_one_commit_in_any_order(cluster):
    engine = await cluster.start("n1")
    await engine.submit_all([batch("c", after=["a", "b"]), batch("b", after=["a"]), batch("a")])
    records = [r async for r in engine.history.records(types=["JobSubmitted"])]
    assert [(r.event.job, r.ends_commit) for r in records] == [
        ("a", False),
        ("b", False),
        ("c", True),
    ]
    await engine.settle()
    for id in "abc":
        assert [each for each in "abc" if cluster.active(each)] == [id]
        await cluster.report(id, "complete")


async def test_a_long_chain_fails_in_short_commits(cluster):
    engine = await cluster.start("n1")
    chain = [batch(f"j{n}", after=[f"j{n - 1}"]) for n in range(1, 1200)]
    await engine.submit_all([*reversed(chain), batch("j0", reschedule=NEVER)])
    await engine.settle()
    before = cluster.state.position
    await cluster.report("j0", "failed")
    assert (await engine.wait("j1199")).reason == "dependency_failed"
    ends = [before] + [
        r.position async for r in engine.history.records(after=before) if r.ends_commit
    ]
    assert max(b - a for a, b in pairwise(ends)) < 100
    await engine.retry("j0")
    assert ending(cluster, "j1199") == "pending"


async def test_dependents_that_were_not_told_yet_are_after_a_restart(cluster):
    engine = await cluster.start("n1")
    await engine.submit_all([batch("a"), *(batch(f"j{n}", after=["a"]) for n in range(100))])
    await engine.settle()
    await cluster.stop()
    engine = await cluster.start(lead=False)
    await engine.report(cluster.newest("a").id, "complete")
    assert cluster.state.job("j99").unmet == 1
    await cluster.stop()
    await (await cluster.start()).settle()
    assert cluster.state.job("j99").unmet == 0


def rules(*listed):
    return batch("x", retry_rules=listed)


@pytest.mark.parametrize(
    ("jobs", "cause"),
    [
        (
            [batch("x", after=["y"]), batch("y", after=["z"]), batch("z", after=["x"])],
            "cycle: 'x' waits for 'y', which waits for 'z', which waits for 'x'",
        ),
        (
            [batch("old", after=["waiting"])],
            "cycle: 'old' waits for 'waiting', which waits for 'old'",
        ),
        ([batch("x", after=["x"])], "cycle"),
        ([batch("fine"), batch("x", after=["nobody"])], "there is no job 'nobody'"),
        ([batch("x", after=["web"])], "service job, which never succeeds"),
        ([batch("x", after="old")], "after: must be a list"),
        ([batch("x", after=["old", "old"])], "repeats"),
        ([batch("x"), batch("x")], "is there 2 times"),
        ([batch("x", start_at=datetime(2030, 1, 1))], "start_at: has no time zone"),
        ([batch("x", time_limit="soon")], "time_limit: must be a timedelta, a number of seconds"),
        ([batch("x", time_limit=0)], "longer than 0s"),
        ([batch("x", items=[1, {2}])], r"items\[1\]: must be plain JSON"),
        ([batch("x", items="abc")], "items: must be a list"),
        ([batch("x", items=[1, 2], count=3)], "set by the 2 items"),
        ([batch("x", items=range(10**12))], "more than the limit of 100,000"),
        ([Job.single("x", max_running=1)], "only for batch jobs"),
        ([rules(RetryRule("retry"))], "can match nothing"),
        ([rules(RetryRule("fail", exit_codes=[0]))], "can match nothing"),
        ([rules(RetryRule("fail", reasons=["node_lost"], exit_codes=[1]))], "can match nothing"),
        ([rules(RetryRule("fail", errors=["json.JSONDecodeError"]))], "write 'JSONDecodeError'"),
        ([rules(RetryRule("fail", reasons=["preempted"]))], "preemption_retry"),
        ([rules(RetryRule("fail", reasons=["out-of-memory"]))], "did you mean 'out_of_memory'"),
        (
            [rules(RetryRule("fail", message="a"), RetryRule("retry", message="ab"))],
            "rule 0 matches",
        ),
        ([rules(RetryRule("fail", message="a", limit=1))], "runs nothing again"),
        ([rules(RetryRule("again", message="a"))], "must be one of 'retry'"),
    ],
)
async def test_bad_input_names_its_cause_and_appends_nothing(cluster, jobs, cause):
    engine = await cluster.start()
    await cluster.submit(batch("old"), batch("waiting", after=["old"]), Job.single("web"))
    before = cluster.state
    with pytest.raises(InvalidInputError, match=cause):
        await engine.submit_all(jobs)
    assert cluster.state is before


async def test_what_runs_cannot_be_made_to_wait(cluster):
    engine = await cluster.start("n1")
    await cluster.submit(batch("a"), batch("b"))
    with pytest.raises(ConflictError, match="runs already"):
        await engine.submit(batch("b", after=["a"]))


async def test_a_job_starts_at_its_time_through_a_restart(cluster):
    await cluster.start("n1")
    await cluster.submit(batch("j", start_at=cluster.clock.now() + seconds(60)))
    await cluster.advance(59)
    assert (ending(cluster, "j"), await cluster.events(events.PlanProposed)) == ("pending", [])
    await cluster.restart()
    await cluster.advance(1)
    assert ending(cluster, "j") == "running"


async def test_only_a_job_that_has_not_started_expires(cluster):
    engine = await cluster.start("n1")
    dawn = {"expires_at": cluster.clock.now() + seconds(60)}
    await cluster.submit(batch("started", **dawn), batch("placed", **dawn))
    await cluster.submit(
        batch("large", cpu=10**6, **dawn), batch("later", after=["started"], **dawn)
    )
    await cluster.report("started", "running")
    await cluster.advance(60)
    await cluster.submit(batch("late", **dawn))
    assert ending(cluster, "started") == "running"
    for id in ("placed", "large", "later", "late"):
        assert ((await engine.wait(id)).reason, cluster.active(id)) == ("expired", [])
    with pytest.raises(ConflictError, match="has expired"):
        await engine.retry("large")


async def test_launch_makes_a_child_now_and_leaves_the_schedule(cluster):
    engine = await cluster.start("n1")
    await cluster.submit(batch("j", periodic=Periodic(crons=["0 3 * * *"], prohibit_overlap=True)))
    due, child = cluster.state.job("j").next_launch, (await engine.launch("j")).job
    await engine.settle()
    assert (cluster.state.job(child).parent, cluster.state.job("j").next_launch) == ("j", due)
    with pytest.raises(ConflictError, match="prohibits overlap"):
        await engine.launch("j")
    await cluster.report(child, "complete")
    assert (await engine.launch("j")).job != child


def keyed(id, limit=1, **options):
    return batch(id, concurrency=Concurrency("k", limit=limit), **options)


def holders(cluster):
    return sorted(id for id, job in cluster.state.jobs.items() if job.live)


async def test_a_key_goes_in_queue_order_and_its_waiters_are_not_planned(cluster):
    await cluster.start("n1")
    await cluster.submit(*(keyed(id, 2) for id in "abcd"), keyed("urgent", 2, priority=90))
    assert [each.job for each in await cluster.events(events.PlanProposed)] == ["a", "b"]
    assert ending(cluster, "c") == "pending"
    await cluster.report("a", "complete")
    assert holders(cluster) == ["b", "urgent"]
    await cluster.restart()
    await cluster.report("b", "complete")
    assert holders(cluster) == ["c", "urgent"]


async def test_a_job_that_waits_for_something_else_does_not_hold_the_key(cluster):
    engine = await cluster.start("n1")
    await cluster.submit(batch("x"), keyed("after", after=["x"]), keyed("large", cpu=9000))
    await cluster.submit(keyed("fails"), keyed("last"))
    await cluster.report("fails", "failed")
    assert holders(cluster) == ["last", "x"]
    before = cluster.state.position
    await engine.register_node(Node("big", cpu=9000))
    await engine.settle()
    assert await cluster.events(events.PlanProposed, after=before) == []
    await cluster.report("last", "complete")
    assert holders(cluster) == ["large", "x"]


async def test_a_stopped_job_holds_its_key_until_it_exits(cluster):
    engine = await cluster.start("n1")
    await cluster.submit(keyed("a"), keyed("b"))
    await engine.stop_job("a")
    await engine.settle()
    assert holders(cluster) == ["a"]
    await cluster.report("a", "complete")
    assert holders(cluster) == ["b"]


async def test_slow_plans_do_not_race_for_a_key_and_the_applier_has_the_last_word(cluster):
    scheduler = Gated()
    engine = await cluster.start("n1", schedulers=scheduler)
    await engine.submit(batch("other"))
    await engine.submit_all([keyed("a"), keyed("b")])
    await scheduler.until_planned(2)
    scheduler.gate.set()
    await engine.settle()
    assert scheduler.planned == ["other", "a"]

    scheduler.gate = anyio.Event()
    await engine.report(cluster.newest("a").id, "complete")
    await scheduler.until_planned(3)
    await engine.submit(keyed("other"))
    scheduler.gate.set()
    await engine.settle()
    assert holders(cluster) == ["other"]
    [rejected] = await cluster.events(events.PlanRejected)
    assert rejected.refusals[0].misfit.check == "concurrency"


async def test_an_agent_of_the_first_release_gets_no_work_that_it_would_get_wrong(cluster):
    await cluster.start(Node("old", agent_release=1))
    await cluster.submit(
        batch("plain", max_running=1), batch("a", items=[1]), batch("b", time_limit=5)
    )
    assert holders(cluster) == ["plain"]
    assert cluster.state.job("a").shortfalls[0].rejections[0].detail == "items"


async def test_a_preview_says_why_a_job_would_get_no_plan(cluster):
    engine, now = await cluster.start("n1"), cluster.clock.now()
    await cluster.submit(batch("holder", concurrency=Concurrency("k")), batch("done"))
    await cluster.report("done", "complete")
    for code, options in {
        "waits_for_job": {"after": ["holder"]},
        "waits_for_time": {"start_at": now + seconds(1)},
        "waits_for_key": {"concurrency": Concurrency("k")},
        "dependency_failed": {"after": [After("done", when="failed")]},
        "expired": {"expires_at": now},
        None: {"after": ["done"], "concurrency": Concurrency("k", limit=2)},
    }.items():
        preview = await engine.plan(batch("x", **options))
        assert (preview.not_planned, len(preview.placed)) == (code, code is None)
