"""Retries by cause, and the time limit as one of the causes."""

import asyncio
from datetime import timedelta

import pytest
from msgspec.structs import replace

from rota import Config, Gang, Job, Node, Queue, Reschedule, RetryRule, events
from tests.support import batch, seconds

NEVER = Reschedule(attempts=0)


def up_to(total):
    return Reschedule(max_total=total, delay=seconds(5), delay_function="constant")


async def runs_until_it_ends(cluster, job, most=8, **news):
    await cluster.submit(job)
    for runs in range(1, most + 1):
        await cluster.report(job.id, "failed", **news)
        if cluster.state.job(job.id).outcome:
            return runs
        await cluster.advance(8 * 3600)
    return "endless"


@pytest.mark.parametrize(
    ("rules", "runs"),
    [
        ([], 3),
        ([RetryRule("fail", exit_codes=[7])], 1),
        ([RetryRule("fail", errors=["LookupError"])], 1),
        ([RetryRule("fail", message="no such")], 1),
        ([RetryRule("fail", exit_codes=[7], message="something else")], 3),
        ([RetryRule("retry", reasons=["task_failed"])], 3),
        ([RetryRule("retry", exit_codes=[7], limit=4), RetryRule("fail", message="no")], 5),
        ([RetryRule("retry", exit_codes=[7], limit=0)], 1),
        ([RetryRule("ignore", exit_codes=[7])], "endless"),
        ([RetryRule("ignore", exit_codes=[7], limit=1)], 2),
    ],
)
async def test_the_first_rule_whose_conditions_all_hold_decides(cluster, rules, runs):
    await cluster.start("n1", config=Config(retire_after=None))
    news = {"exit_code": 7, "errors": ["KeyError", "LookupError"], "message": "has no such key"}
    job = batch("j", reschedule=up_to(2), retry_rules=rules)
    assert await runs_until_it_ends(cluster, job, **news) == runs


async def test_a_rule_with_a_limit_leaves_the_policy_unspent(cluster):
    await cluster.start("n1")
    rule = RetryRule("retry", exit_codes=[7], limit=2, delay="1s")
    await cluster.submit(batch("j", reschedule=up_to(1), retry_rules=[rule]))
    for code, wait in [(7, 1), (1, 5), (7, 1)]:
        await cluster.report("j", "failed", exit_code=code)
        assert not cluster.active("j")
        await cluster.advance(wait)
    assert (cluster.newest("j").tracker.total, cluster.newest("j").tracker.uses_of(rule)) == (1, 2)


async def test_the_group_goes_before_the_queue_and_that_before_the_platform(cluster):
    def ignoring(*codes):
        return [RetryRule("ignore", exit_codes=codes)]

    config = Config(
        queues={"default": Queue(retry_rules=ignoring(1, 2))}, retry_rules=ignoring(1, 2, 3)
    )
    await cluster.start("n1", config=config)
    await cluster.submit(
        batch("j", retry_rules=ignoring(1), reschedule=Reschedule(attempts=0, delay=seconds(0)))
    )
    for code in (1, 2, 3, 4):
        await cluster.report("j", "failed", exit_code=code)
        assert not cluster.active("j")  # what is ignored is still paced
        await cluster.advance(1)
    verdicts = await cluster.events(events.RescheduleDecided)
    assert [each.matched and each.matched.source for each in verdicts] == [
        "group",
        "queue",
        "platform",
        None,
    ]


async def test_fail_job_stops_the_other_indexes(cluster):
    engine = await cluster.start("n1")
    await cluster.submit(batch("j", count=3, retry_rules=[RetryRule("fail_job", exit_codes=[78])]))
    await cluster.report("j", "failed", exit_code=1)
    await cluster.report("j", "failed", exit_code=78, message="bad config")
    await cluster.advance(60)
    outcome = await engine.wait("j")
    assert (outcome.status, outcome.message, list(outcome.failures)) == (
        "failed",
        "bad config",
        ["j.main[1]"],
    )
    assert not cluster.active("j")


@pytest.mark.parametrize("gang", [None, Gang()])
async def test_work_that_kills_its_node_is_bounded(cluster, gang):
    engine = await cluster.start("n1", "n2", "n3", "n4")
    rule = RetryRule("retry", reasons=["node_lost"], limit=2)
    await cluster.submit(batch("j", gang=gang, retry_rules=[rule]))
    for _ in range(3):
        await engine.mark_down(cluster.active("j")[0].node)
        await cluster.advance(5)
    assert (await engine.wait("j")).failures["j.main[0]"].reason == "node_lost"


async def test_drained_work_runs_again_if_a_rule_says_so(cluster):
    engine = await cluster.start("n1")
    await cluster.submit(
        batch("j", retry_rules=[RetryRule("ignore", reasons=["drained"])]), batch("k")
    )
    await engine.register_node(Node("n2"))
    await engine.drain("n1", deadline=seconds(0))
    await cluster.advance(5)
    assert [each.node for each in cluster.active("j")] == ["n2"]
    assert (await engine.wait("k")).status == "stopped"


GROW = {
    "retry_rules": [RetryRule("retry", reasons=["out_of_memory"], memory_factor=2)],
    "reschedule": up_to(9),
    "memory_mb": 1000,
}


@pytest.mark.parametrize("gang", [None, Gang()])
async def test_grown_memory_outlasts_a_block_a_restart_and_a_lost_node(cluster, gang):
    engine = await cluster.start(Node("n1", memory_mb=4000))
    await cluster.submit(batch("j", gang=gang, **GROW), batch("other", memory_mb=2500))
    await cluster.report("j", "failed", reason="out_of_memory")
    await cluster.advance(5)
    assert not cluster.active("j")
    await cluster.restart()
    await cluster.report("other", "complete")
    assert cluster.state.queue_use["default"].memory_mb == 2000
    engine = cluster.engine
    await engine.mark_down("n1")
    await engine.heartbeat("n1")
    await engine.settle()
    for _ in range(2):
        await cluster.report("j", "failed", reason="out_of_memory")
        await cluster.advance(5)
    assert [each.claim.memory_mb for each in cluster.state.allocations("j")] == [
        1000,
        2000,
        2000,
        4000,
    ]
    assert (await engine.wait("j")).reason == "memory_exceeds_nodes"
    assert (await engine.history.verify(strict=True)).ok


async def test_a_group_that_was_just_dropped_does_not_grow_and_the_log_verifies(cluster):
    engine = await cluster.start("n1")
    await cluster.submit(job := batch("j", **GROW))
    [run] = cluster.active("j")
    renamed = replace(job, groups=[replace(job.groups[0], name="other")])
    await asyncio.gather(
        engine.submit(renamed), engine.report(run.id, "failed", reason="out_of_memory")
    )
    [verdict] = await cluster.events(events.RescheduleDecided)
    assert (verdict.verdict, verdict.memory_factor) == ("retry", None)
    assert (await engine.history.verify(strict=True)).fault is None


async def test_memory_does_not_grow_past_its_queues_limit(cluster):
    engine = await cluster.start("n1", config=Config(queues={"default": Queue(max_memory_mb=1500)}))
    await cluster.submit(batch("j", **GROW))
    await cluster.report("j", "failed", reason="out_of_memory")
    assert (await engine.wait("j")).reason == "memory_exceeds_nodes"


@pytest.mark.parametrize("given", [90, 90.0, "90s", "1m30s", "PT90S", timedelta(seconds=90)])
def test_a_new_duration_is_seconds_text_or_a_timedelta(given):
    assert batch("j", time_limit=given).groups[0].time_limit == seconds(90)
    assert RetryRule("retry", delay=given).delay == seconds(90)


async def test_the_time_limit_runs_from_the_start_and_fails_even_a_clean_exit(cluster):
    await cluster.start("n1")
    await cluster.submit(batch("j", time_limit=60, reschedule=up_to(1)))
    await cluster.advance(100)
    await cluster.report("j", "running")
    await cluster.advance(59)
    await cluster.restart()
    assert cluster.active("j")
    await cluster.advance(1)
    ended = await cluster.report("j", "complete", exit_code=0)
    assert (ended.status, ended.reason) == ("failed", "time_limit")
    await cluster.advance(5)
    await cluster.report("j", "running")
    await cluster.advance(60)
    outcome = await cluster.engine.wait("j")  # though the task never exits
    assert (outcome.status, outcome.reason) == ("failed", "time_limit")


async def test_a_sysbatch_run_fails_at_its_limit(cluster):
    engine = await cluster.start("n1")
    await cluster.submit(Job.single("j", type="sysbatch", time_limit=5))
    await cluster.report("j", "running")
    await cluster.advance(5)
    assert (await engine.wait("j")).failures["j.main[0]@n1"].reason == "time_limit"


@pytest.mark.parametrize(("limit", "runs"), [(600, True), (None, True), (20, False)])
async def test_the_time_limit_changes_in_place(cluster, limit, runs):
    await cluster.start("n1")
    await cluster.submit(batch("j", time_limit=60, reschedule=NEVER))
    first = await cluster.report("j", "running")
    await cluster.submit(batch("j", time_limit=limit, reschedule=NEVER))
    await cluster.advance(30 if limit == 20 else 100)
    assert [each.id for each in cluster.active("j")] == [first.id] * runs
