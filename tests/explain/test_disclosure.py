"""Sentences and answers hide nothing that the log holds, and contradict none of it."""

import asyncio
from datetime import timedelta

import anyio
import pytest

from rota import (
    Config,
    Job,
    Node,
    Parameterized,
    Periodic,
    Port,
    Preemption,
    PreemptionRetry,
    Queue,
    Reschedule,
    Update,
)
from rota.eventstore import open_store
from rota.explain.lookup.children import records_with_children
from rota.explain.narrator import Narrator
from tests.support import Cluster, batch

HOURLY = Periodic(crons=["0 * * * *"])
NO_RETRY = Reschedule(attempts=0)


async def told(cluster, name, **options):
    answer = await cluster.engine.history.why(name, **options)
    return "\n".join([answer.summary, *(e.sentence for e in (*answer.findings, *answer.steps))])


async def found(cluster, name, code):
    (finding,) = [e for e in (await cluster.engine.history.why(name)).findings if e.code == code]
    return finding


async def logged(cluster, *types):
    history = cluster.engine.history
    records = [each async for each in history.records(types=types or None)]
    return await Narrator(history).sentences(records)


async def dispatch(cluster, status=None, **news):
    child = (await cluster.engine.dispatch("etl")).job
    await cluster.engine.settle()
    if status is not None:
        await cluster.report(child, status, **news)
    return child


# Children


@pytest.mark.parametrize("retired", [False, True])
async def test_why_tells_of_a_failed_child_behind_later_ones(cluster, retired):
    await cluster.start("n1")
    await cluster.submit(batch("etl", parameterized=Parameterized(), reschedule=NO_RETRY))
    await dispatch(cluster, "complete")
    assert "fail" not in await told(cluster, "etl")
    failed = await dispatch(cluster, "failed", exit_code=3, message="disk full")
    await dispatch(cluster, "complete")
    await cluster.advance(7200 * retired)
    await dispatch(cluster)
    assert (failed not in cluster.state.jobs) == retired
    counts = (await found(cluster, "etl", "children")).facts
    assert counts == {"succeeded": 2, "failed": 1, "running": 1}
    assert (await found(cluster, "etl", "child_failed")).facts == {"child": failed, "over": True}
    assert 'failed on n1 with exit code 3: "disk full"' in await told(cluster, "etl")


async def test_why_tells_of_a_child_that_failed_and_is_to_run_again(cluster):
    await cluster.start("n1")
    await cluster.submit(batch("etl", parameterized=Parameterized()))
    child = await dispatch(cluster, "failed")
    assert (await found(cluster, "etl", "child_failed")).facts == {"child": child, "over": False}


def test_the_log_of_a_parent_has_the_endings_of_its_own_children_in_order(rota, tmp_path):
    async def write():
        cluster = Cluster(open_store(tmp_path / "rota.db"))
        await cluster.start("n1")
        await cluster.submit(batch("sync", periodic=HOURLY, reschedule=NO_RETRY))
        await cluster.advance(3600)
        await cluster.report(cluster.state.job("sync").last_child, "failed", message="disk full")
        await cluster.submit(batch("sync/periodic-1", reschedule=NO_RETRY))
        await cluster.report("sync/periodic-1", "failed", message="no child")
        await cluster.advance(3600)
        await cluster.stop()

    def types(*options):
        lines = rota("log", "rota.db", "--job", "sync", *options)[1].splitlines()
        return [each.split()[2] for each in lines]

    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        runner.run(write())
    launch = ["LaunchDecided", "JobSubmitted"]
    tail = [*launch, "AllocationFailed", "JobFinished", *launch]
    assert types()[-6:] == types("--last", 6) == tail
    assert types("--type", "JobFinished") == ["JobFinished"]
    assert "disk full" in rota("log", "rota.db", "--job", "sync")[1]


async def test_a_follower_hears_of_the_failure_of_a_later_child(cluster):
    await cluster.start("n1")
    records = records_with_children(
        cluster.engine.history, job="etl", types=["JobFinished"], follow=True
    )
    heard = asyncio.ensure_future(anext(records))
    await cluster.submit(batch("other"), batch("etl", parameterized=Parameterized()))
    await cluster.report("other", "complete")
    child = await dispatch(cluster, "complete")
    with anyio.fail_after(10):
        assert (await heard).event.job == child


# Changes


async def test_a_change_of_the_settings_says_what_changed(cluster):
    await cluster.start()
    queues = {"research": Queue(max_cpu=650, max_devices=4)}
    await cluster.engine.configure(Config(queues={"research": Queue(max_cpu=800, max_devices=4)}))
    await cluster.engine.configure(Config(queues=queues))
    await cluster.engine.configure(Config(queues=queues, retire_after=timedelta(minutes=90)))
    await cluster.engine.configure(Config(retire_after=timedelta(minutes=90)))
    added, lowered, kept, removed = await logged(cluster, "ConfigChanged")
    assert "queues.research.max_devices: null -> 4" in added
    assert lowered == "The settings changed in queues.research.max_cpu: 800 -> 650."
    assert kept == 'The settings changed in retire_after: "1h" -> "1h30m".'
    assert 'queues.research: {"weight": 1.0, "max_cpu": 650' in removed
    assert removed.endswith("-> null.")


async def test_why_tells_who_lowered_the_limit_that_a_job_waits_behind(cluster):
    await cluster.start("n1", config=Config(queues={"research": Queue(max_cpu=150)}))
    await cluster.submit(Job.single("web", count=2, queue="research"))
    lower = {"research": Queue(max_cpu=50)}
    await cluster.engine.configure(Config(queues=lower), actor="night-shift")
    await cluster.engine.configure(Config(queues=lower, algorithm="spread"), actor="tuner")
    await cluster.engine.settle()
    text = await told(cluster, "web")
    assert "holds 100, more than its limit of 50" in text
    assert "max_cpu: 150 -> 50 (by night-shift)" in text
    assert "tuner" not in text


async def test_a_new_spec_says_what_changed_but_for_secrets(cluster):
    await cluster.start("n1", Node("n1", reserved_ports=[22]))
    await cluster.submit(Job.single("web", env={"KEY": "one"}))
    await cluster.submit(Job.single("web", env={"KEY": "two"}, priority=80))
    first, second = await logged(cluster, "JobSubmitted")
    assert "changed" not in first
    assert second.endswith("changed in groups[main].tasks[main].env and priority: 50 -> 80.")
    assert "reserved_ports: [] -> [22]" in (await logged(cluster, "NodeRegistered"))[-1]


async def test_why_names_the_ports_that_collide_now_each_with_its_holder(cluster):
    await cluster.start("n1")
    for job, port in (("web", 8080), ("db", 5432)):
        await cluster.submit(Job.single(job, ports=[Port("main", static=port)]))
    await cluster.engine.register_node(Node("n1", reserved_ports=[8080, 5432]))
    await cluster.engine.stop_job("web")
    await cluster.report("web", "complete")
    assert (await found(cluster, "n1", "port_collision")).facts == {"ports": [5432]}
    both, left = await logged(cluster, "PortCollisionDetected")
    of_db, of_web = both.split("on port 5432")
    assert ("db.main" in of_db, "web.main" in of_web, "web.main" in of_db) == (True, True, False)
    assert "8080" not in left


# Exits


@pytest.mark.parametrize("news", [{}, {"reason": "job_stopped"}])
async def test_a_task_that_was_stopped_did_not_exit_cleanly(cluster, news):
    await cluster.start("n1")
    await cluster.submit(batch("etl"), batch("done"))
    await cluster.engine.stop_job("etl")
    await cluster.report("etl", "complete", **news)
    await cluster.report("done", "complete")
    (run,) = await cluster.engine.history.runs("etl")
    # Read in order, the stop is remembered. Read by type, it is looked up.
    whole = [each for each in await logged(cluster) if "exited" in each or "cut short" in each]
    stopped, done = await logged(cluster, "AllocationCompleted")
    assert whole == [stopped, done]
    assert "exited cleanly" in done
    for text in (stopped, run.sentence, await told(cluster, "etl")):
        assert "was cut short" in text
        assert "cleanly" not in text


async def test_an_exit_code_is_not_called_clean(cluster):
    await cluster.start("n1")
    await cluster.submit(batch("etl"))
    await cluster.report("etl", "complete", exit_code=137)
    assert "exited on n1 with exit code 137" in await told(cluster, "etl")


async def test_work_that_was_stopped_is_not_counted_as_complete(cluster):
    await cluster.start("n1", "n2")
    await cluster.submit(Job.single("sweep", type="sysbatch"))
    await cluster.engine.stop_allocation(cluster.active("sweep")[0].id)
    await cluster.report("sweep", "complete")
    assert "1 pending and 1 stopped" in (await cluster.engine.history.why("sweep")).summary


# Actors

CALLS = {
    "scale": ("web", lambda engine, **by: engine.scale("web", "main", 2, **by)),
    "stop_job": ("web", lambda engine, **by: engine.stop_job("web", **by)),
    "redact": ("web", lambda engine, **by: engine.redact("web", **by)),
    "stop_allocation": (
        "web",
        lambda engine, **by: engine.stop_allocation(engine.state.allocations()[0].id, **by),
    ),
    "drain": ("n1", lambda engine, **by: engine.drain("n1", **by)),
    "drain, for the work": ("web", lambda engine, **by: engine.drain("n1", **by)),
    "mark_down": ("n1", lambda engine, **by: engine.mark_down("n1", **by)),
    "remove_node": ("n1", lambda engine, **by: engine.remove_node("n1", **by)),
}


@pytest.mark.parametrize(("subject", "call"), CALLS.values(), ids=CALLS)
async def test_why_names_who_asked(cluster, subject, call):
    await cluster.start("n1")
    await cluster.engine.submit(Job.single("web"), actor="deploy-bot")
    await cluster.acknowledge()
    await call(cluster.engine, actor="night-shift")
    await cluster.engine.settle()
    assert "(by night-shift)" in await told(cluster, subject)
    text = await told(cluster, "web")
    assert "with 1 of main (by deploy-bot)" in text
    assert "(by n1)" not in text
    assert "(by scheduler)" not in text


async def test_why_names_who_paused_and_not_who_changed_a_setting_since(cluster):
    await cluster.start("n1")
    await cluster.engine.configure(Config(paused=True), actor="night-shift")
    await cluster.engine.configure(Config(paused=True, algorithm="spread"), actor="tuner")
    await cluster.submit(Job.single("web"))
    assert (await found(cluster, "web", "paused")).sentence.endswith("(by night-shift).")


# Budgets and other verdicts


async def test_forced_attempts_are_not_three_of_two(cluster):
    await cluster.start("n1")
    await cluster.submit(batch("etl", reschedule=Reschedule(attempts=2)))
    for _ in range(3):
        await cluster.report("etl", "failed")
        await cluster.advance(300)
    await cluster.engine.evaluate("etl", force_reschedule=True)
    await cluster.engine.settle()
    over = "3 reschedule attempts, more than its limit of 2"
    assert over in (await found(cluster, "etl", "reschedule_budget")).sentence
    await cluster.report("etl", "failed")
    assert over in (await found(cluster, "etl", "not_replaced")).sentence
    assert "3 of 2" not in await told(cluster, "etl")


async def test_a_final_verdict_is_told_by_the_policy_that_gave_it(cluster):
    def allowing(retries):
        retry = PreemptionRetry(max_retries=retries or None, enabled=retries > 0)
        return Config(preemption=Preemption(batch=True), preemption_retry=retry)

    await cluster.start(Node("n1", cpu=100), config=allowing(0))
    await cluster.submit(batch("etl", priority=10), batch("urgent", priority=90))
    await cluster.engine.configure(allowing(5))
    budget = await found(cluster, "etl", "preemption_budget")
    assert (budget.facts["limit"], budget.facts["left"]) == (0, 0)


async def test_a_plan_that_completes_a_deployment_did_not_find_nothing_to_do(cluster):
    await cluster.start("n1")
    await cluster.submit(Job.single("web", update=Update()))
    await cluster.acknowledge()
    assert "planned to complete its deployment" in (await logged(cluster, "PlanProposed"))[-1]
