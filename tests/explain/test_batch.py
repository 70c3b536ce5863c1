"""`why`, `runs`, `diff` and `state` on dependencies, arrays, limits and retry rules."""

import pytest

from rota import (
    After,
    Concurrency,
    Config,
    DeviceRequest,
    Gang,
    Job,
    Node,
    NotFoundError,
    Reschedule,
    RetryRule,
    Update,
)
from rota.cli.commands.explore_text import print_state
from rota.explain.views import state_json
from tests.support import batch, seconds

NEVER = Reschedule(attempts=0)
AT_ONCE = Reschedule(max_total=2, delay=seconds(0))


async def why(cluster, name, **options):
    answer = await cluster.engine.history.why(name, **options)
    return answer.summary, {each.code: each for each in reversed(answer.findings)}


async def submit_all(cluster, *jobs):
    await cluster.engine.submit_all(jobs)
    await cluster.engine.settle()


def pipeline(**extract):
    return (
        batch("extract", **extract),
        batch("load", after=["extract"]),
        batch("report", after=["load"]),
    )


async def test_a_wait_leads_to_its_root_cause(cluster):
    await cluster.start("n1")
    await submit_all(cluster, *pipeline(devices=[DeviceRequest("gpu")]))
    summary, found = await why(cluster, "report")
    assert summary == (
        "The batch job report waits for load, which waits for extract, "
        "which has no node for 1 of group main: no suitable device gpu (1 node)."
    )
    assert found["waits_for_job"].facts == {"job": "load", "root": "extract", "depth": 2}
    assert found["remedy"].facts == {"cause": "never_fits", "command": "rota stop STORE extract"}
    summary, _ = await why(cluster, "report", not_on="n1")
    assert "but the job waits for load" in summary


async def test_a_long_chain_and_a_wide_fan_in_get_short_answers(cluster):
    await cluster.start("n1", config=Config(paused=True))
    chain = [batch("j0", cpu=10**6), *(batch(f"j{n + 1}", after=[f"j{n}"]) for n in range(1100))]
    later = cluster.clock.now() + seconds(60)
    fan = [batch(f"f{n}", after=["j1100"]) for n in range(300)] + [batch("z", start_at=later)]
    await submit_all(cluster, *chain, *fan, batch("end", after=[each.id for each in fan]))
    summary, found = await why(cluster, "j1100")
    assert "j1096, and so on through 1,095 more jobs to j0, which waits for the sched" in summary
    assert found["remedy"].facts["command"] == "rota config STORE paused=false"
    summary, found = await why(cluster, "end")
    assert found["dependencies"].facts["unmet"] == 301
    assert "waits for z, which waits for its start time" in summary
    assert sum(len(repr(each)) for each in found.values()) < 1500
    await cluster.engine.stop_job("j0")
    await cluster.advance(1)
    assert (await why(cluster, "end"))[1]["dependency_failed"].facts["root"] == "j0"


async def test_a_start_time_a_key_and_an_expiry(cluster):
    await cluster.start("n1")
    now, key = cluster.clock.now(), Concurrency("customer-7")
    await cluster.submit(
        batch("holder", concurrency=key),
        batch("next", concurrency=key, start_at=now + seconds(5), expires_at=now + seconds(60)),
    )
    assert list((await why(cluster, "next"))[1]) == ["expires", "waits_for_time"]
    await cluster.advance(10)
    summary, found = await why(cluster, "next")
    assert summary.endswith('key "customer-7" (limit 1), held by holder.')
    assert set(found) == {"waits_for_key", "expires"}
    assert "holds_key" in (await why(cluster, "holder"))[1]
    await cluster.advance(60)
    assert "held by holder" in (await why(cluster, "next"))[1]["expired"].sentence


async def test_an_array_is_summarised(cluster, capsys):
    await cluster.start("n1")
    await cluster.submit(batch("map", count=100_000, max_running=3, reschedule=NEVER))
    for status in ("complete", "complete", "failed"):
        await cluster.report("map", status, errors=["KeyError"] * (status == "failed"))
    await cluster.acknowledge()
    summary, found = await why(cluster, "map")
    assert summary.endswith("with 2 done, 3 running, 1 failed and 99,994 waiting.")
    assert found["max_running"].facts["limit"] == 3
    assert found["failed_indexes"].facts["first"] == ["main[2]"]
    assert not {"unplaced", "blocked", "remedy"} & set(found)
    assert "at most 3 of the group" in (await why(cluster, "map", not_on="n1"))[0]
    print_state(cluster.state, None, None)
    shown = capsys.readouterr().out
    assert "2 done, 3 running, 1 failed" in shown
    assert "map.main[" not in shown
    assert state_json(cluster.state)["jobs"][0]["indexes"]["waiting"] == 99_994


async def test_an_old_agent_is_named(cluster):
    await cluster.start(Node("n1", agent_release=1))
    await cluster.submit(batch("map", items=[1, 2]))
    _, found = await why(cluster, "map")
    assert found["turned_away"].facts["check"] == found["remedy"].facts["cause"] == "old_agent"


async def test_grown_memory_is_what_finds_no_room(cluster):
    await cluster.start(Node("n1", memory_mb=1000))
    rule = RetryRule("retry", reasons=["out_of_memory"], memory_factor=2)
    await cluster.submit(
        batch("other", memory_mb=400),
        batch("fat", memory_mb=400, reschedule=AT_ONCE, retry_rules=[rule]),
    )
    failed = await cluster.report("fat", "failed", reason="out_of_memory")
    _, found = await why(cluster, "fat")
    assert "2 times its stated memory" in found["unplaced"].sentence
    assert "each needs 800 MB" in found["turned_away"].sentence
    assert (
        "needs 800 MB, with 600 free"
        in (await why(cluster, failed.id, not_on="n1"))[1]["refused"].sentence
    )
    await cluster.report("other", "complete")
    _, found = await why(cluster, "fat")
    assert found["memory_grown"].facts["factor"] == 2
    assert "1 of 2 reschedule attempts in all" in found["reschedule_budget"].sentence
    assert [run.memory_factor for run in await cluster.engine.history.runs("fat")] == [1, 2]


@pytest.mark.parametrize(("action", "code"), [("ignore", "retry_rule"), ("fail", "not_replaced")])
async def test_a_rule_is_told_as_it_was_recorded(cluster, action, code):
    rule = RetryRule(action, errors=["OSError"])
    await cluster.start("n1", config=Config(retry_rules=[rule]))
    await cluster.submit(batch("job"))
    failed = await cluster.report("job", "failed", errors=["TimeoutError", "OSError"])
    await cluster.engine.configure(Config())
    summary, found = await why(cluster, failed.id)
    assert summary.endswith("with TimeoutError.")
    assert f"the platform's retry rule 0 ({action} on error OSError)" in found[code].sentence
    (run,) = await cluster.engine.history.runs("job")
    assert (run.rule.rule, run.errors[0]) == (rule, "TimeoutError")


async def test_a_time_limit_before_and_after(cluster):
    await cluster.start("n1")
    await cluster.submit(batch("slow", time_limit="90s", reschedule=NEVER))
    await cluster.acknowledge()
    assert (await why(cluster, "slow"))[1]["time_limit"].facts["at"].endswith("00:01:30Z")
    await cluster.advance(100)
    assert "1m30s" in (await why(cluster, "slow"))[1]["timed_out"].sentence


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        ({"max_failures": 0}, "max_failures", "1 index of group main failed for good"),
        (
            {"retry_rules": [RetryRule("fail_job", exit_codes=[78])]},
            "failed_by_rule",
            "by the group's retry rule 0 (fail_job on exit code 78)",
        ),
    ],
)
@pytest.mark.parametrize("retired", [False, True])
async def test_a_job_that_was_given_up(cluster, options, code, words, retired):
    engine = await cluster.start("n1", config=Config(retire_after=seconds(5)))
    await submit_all(cluster, *pipeline(count=5, max_running=2, reschedule=NEVER, **options))
    failed = await cluster.report("extract", "failed", exit_code=78, message="bad")
    await cluster.acknowledge()
    await cluster.advance(60 * retired)
    summary, found = await why(cluster, "extract")
    assert summary.endswith("Of its indexes: 1 failed and 4 not run.")
    assert words in found[code].sentence
    _, found = await why(cluster, "report")
    assert ("retired" in found) == retired
    assert "but load was let down by extract, which failed" in found["dependency_failed"].sentence
    assert found["dependency_failed"].facts["allocation"] == failed.id
    assert found["remedy"].facts["command"] == "rota retry STORE extract"

    await engine.retry("extract", actor="on-call")
    await engine.settle()
    revived = (await why(cluster, "report"))[1]["revived"]
    assert revived.sentence == "It was revived when extract was retried (by on-call)."
    assert "retried" in (await why(cluster, "extract"))[1]
    assert [run.cause for run in await engine.history.runs("extract")][2:] == ["retried"] * 2


async def test_a_diff_shows_restored_results_and_met_dependencies(cluster):
    engine = await cluster.start("n1", config=Config(retire_after=seconds(5)))
    await cluster.submit(Job.single("web", count=30, cpu=1, memory_mb=1))
    await submit_all(cluster, *pipeline(count=2, reschedule=NEVER))
    done = await cluster.report("extract", "complete")
    await cluster.report("extract", "failed")
    await cluster.advance(60)
    before = cluster.state.position
    await engine.retry("extract")
    await engine.settle()
    assert done.id in [each.id for each in (await engine.history.diff(before)).changes]
    before = cluster.state.position
    await cluster.report("extract", "complete")
    change = (await engine.history.diff(before, job="load")).changes[0]
    assert "dependencies[extract].met_at" in [each.path for each in change.fields]


# The exceptions to liveness. Each leaves a job that nothing moves by itself.


async def rolling(cluster, **update):
    await cluster.submit(Job.single("job", update=Update(**update)))
    await cluster.acknowledge()
    await cluster.submit(Job.single("job", update=Update(**update), env={"v": "2"}))


async def exited_service(cluster):
    await cluster.submit(Job.single("job", count=2))
    await cluster.report("job", "complete")
    return "not_evaluated", cluster.engine.evaluate


async def failed_system_job(cluster):
    await cluster.submit(Job.single("job", type="system"))
    await cluster.report("job", "failed")
    return "not_evaluated", cluster.engine.evaluate


async def drained_batch(cluster):
    await cluster.submit(batch("job"))
    await cluster.engine.drain("n1", deadline=seconds(1))
    await cluster.engine.register_node(Node("n2"))
    await cluster.advance(2)
    await cluster.acknowledge()
    return "over", cluster.engine.retry


async def redacted(cluster):
    job = Job.single("job", count=2, env={"secret": "1"})
    await cluster.submit(job)
    await cluster.engine.redact("job")
    await cluster.report("job", "failed")
    return "redacted", lambda _: cluster.engine.submit(job)


async def unpromoted(cluster):
    await rolling(cluster, canary=1)
    await cluster.acknowledge()
    return "promotion", cluster.engine.promote


def new_version(cluster):
    return lambda id: cluster.engine.submit(Job.single(id, env={"v": "3"}))


async def failed_deployment(cluster):
    await rolling(cluster)
    await cluster.acknowledge(healthy=False)
    return "deployment_failed", new_version(cluster)


async def lost_canary(cluster):
    await unpromoted(cluster)
    await cluster.engine.report(cluster.newest("job").id, "failed")
    return "canary_lost", new_version(cluster)


async def awaits_a_service(cluster):
    await submit_all(cluster, Job.single("web"), batch("job", after=[After("web", "ended")]))
    return "never_ends", lambda _: cluster.engine.stop_job("web")


async def key_of_a_service(cluster):
    key = Concurrency("k")
    await cluster.submit(Job.single("web", concurrency=key), batch("job", concurrency=key))
    return "key_never_freed", lambda _: cluster.engine.stop_job("web")


async def behind_a_hold(cluster):
    await cluster.submit(Job.single("web"), batch("gang", cpu=Node("n").cpu, gang=Gang()))
    await cluster.advance(700)
    await cluster.submit(batch("job"))
    return "held", lambda _: cluster.engine.stop_job("gang")


@pytest.mark.parametrize(
    "situation",
    [
        exited_service,
        failed_system_job,
        drained_batch,
        redacted,
        unpromoted,
        failed_deployment,
        lost_canary,
        awaits_a_service,
        key_of_a_service,
        behind_a_hold,
    ],
)
async def test_why_names_the_command_that_moves_a_stuck_job(cluster, situation):
    await cluster.start("n1", config=Config(retire_after=None))
    cause, command = await situation(cluster)
    await cluster.advance(7200)
    stuck = cluster.newest("job").id if cluster.state.allocations("job") else None
    assert (await why(cluster, "job"))[1]["remedy"].facts["cause"] == cause
    await command("job")
    await cluster.acknowledge()
    moved = cluster.newest("job").id != stuck or not cluster.state.job("job").deployment.is_running
    assert moved
    assert "remedy" not in (await why(cluster, "job"))[1]


@pytest.mark.parametrize("how", ["redacted", "sysbatch failed", "drained"])
async def test_a_job_ends_once_nothing_of_it_can_start(cluster, how):
    engine = await cluster.start("n1")
    kind = "sysbatch" if how == "sysbatch failed" else "batch"
    job = Job.single("job", type=kind, env={"a": "1"}, after=["first"])
    await submit_all(cluster, batch("first"), job)
    if how == "redacted":
        await engine.redact("job")
    await cluster.report("first", "complete")
    if how == "drained":
        await engine.drain("n1", deadline=seconds(1))
        await cluster.advance(2)
    elif how == "sysbatch failed":
        await cluster.report("job", "failed")
    assert cluster.state.job("job").outcome in ("failed", "stopped")


async def test_a_job_is_not_put_down_to_the_first_of_its_submit_all(cluster):
    engine = await cluster.start("n1")
    await engine.submit_all([batch("first"), batch("second")], actor="ci")
    step = (await engine.history.why("second")).steps[0]
    assert step.sentence.startswith("The batch job second was submitted")
    assert step.sentence.endswith("(by ci).")


async def test_its_job_answers_for_an_index_that_was_never_placed(cluster):
    await cluster.start("n1")
    await submit_all(cluster, batch("a.b", count=10, max_running=1))
    summary, found = await why(cluster, "a.b.main[9]")
    assert "9 waiting" in summary and found["never_placed"].facts == {"name": "a.b.main[9]"}
    assert "never_placed" not in (await why(cluster, "a.b.main[0]"))[1]
    with pytest.raises(NotFoundError):
        await why(cluster, "a.b.main[10]")


@pytest.mark.parametrize(
    ("then", "job"), [("running", "load"), ("complete", "load"), ("failed", "extract")]
)
async def test_the_remedy_works_after_the_root_was_submitted_again(cluster, then, job):
    await cluster.start("n1")
    await submit_all(cluster, *pipeline(reschedule=NEVER))
    await cluster.report("extract", "failed")
    await cluster.submit(batch("extract", cpu=200, reschedule=NEVER))
    await cluster.report("extract", then)
    _, found = await why(cluster, "report")
    assert found["remedy"].facts["command"] == f"rota retry STORE {job}"
    await cluster.engine.retry(job)
    assert cluster.state.job("report").status == "pending"
