"""How drains and services end, and what may be done with a job's sealed content."""

import pytest
from msgspec.structs import replace

from rota import ConflictError, Constraint, InvalidInputError, Job
from rota.projections import events
from rota.projections.model.policies import Parameterized
from tests.support import batch

SECRET = {"PASSWORD": "hunter2"}


async def test_a_drain_stops_system_jobs_last_and_ends_once_they_have_exited(cluster):
    engine = await cluster.start("n1")
    await cluster.submit(Job.single("web"), Job.single("logs", type="system"))
    await cluster.acknowledge()
    await engine.drain("n1")
    assert (cluster.active("web"), len(cluster.active("logs"))) == ([], 1)
    await cluster.report("web", "complete")
    assert cluster.active("logs") == []
    assert cluster.state.node("n1").drain is not None
    await cluster.report("logs", "complete")
    assert cluster.state.node("n1").drain is None


async def test_a_service_that_exits_by_itself_has_stopped_and_not_succeeded(cluster):
    engine = await cluster.start("n1")
    await cluster.submit(Job.single("web"))
    await cluster.report("web", "complete")
    outcome = await engine.wait("web")
    assert (outcome.status, outcome.reason) == ("stopped", "completed")


async def test_a_verdict_on_health_keeps_its_message(cluster):
    await cluster.start("n1")
    await cluster.submit(Job.single("web"))
    await cluster.report("web", "running", healthy=False, message="/ready gave 503")
    [verdict] = await cluster.events(events.AllocationHealthReported)
    assert verdict.message == "/ready gave 503"


def with_env(job, env):
    [group] = job.groups
    return replace(job, groups=[replace(group, tasks=[replace(group.tasks[0], env=env)])])


async def test_a_digest_is_accepted_only_for_the_jobs_own_content(cluster):
    engine = await cluster.start()
    await cluster.submit(Job.single("web", env=SECRET))
    sealed = cluster.state.job("web").spec
    assert not (await engine.submit(sealed)).changed
    with pytest.raises(InvalidInputError, match=r"env has both new content.*history\.unseal"):
        await engine.submit(with_env(sealed, {"MORE": "1"}))
    with pytest.raises(InvalidInputError, match="env is only a digest"):
        await engine.submit(replace(sealed, id="copy"))
    whole = await engine.history.unseal(sealed)
    assert (await engine.submit(with_env(whole, {**SECRET, "MORE": "1"}))).version == 1


async def test_a_redacted_job_must_be_submitted_again_before_it_is_used(cluster):
    engine = await cluster.start()
    job = batch("sum", env=SECRET, parameterized=Parameterized())
    await cluster.submit(job)
    await engine.redact("sum")
    with pytest.raises(InvalidInputError, match="env is only a digest"):
        await engine.submit(cluster.state.job("sum").spec)
    for call in (engine.scale("sum", "main", 2), engine.revert("sum", 0), engine.dispatch("sum")):
        with pytest.raises(ConflictError, match="submit it again"):
            await call
    await engine.submit(job)
    assert (await engine.dispatch("sum")).changed


async def test_a_sysbatch_job_succeeds_without_the_work_that_a_new_version_called_off(cluster):
    engine = await cluster.start("n1", "n2")
    job = Job.single("sweep", type="sysbatch")
    await cluster.submit(job)
    await cluster.submit(replace(job, constraints=[Constraint("${node.unique.name}", "=", "n1")]))
    await cluster.acknowledge()
    [kept] = cluster.active("sweep")
    await engine.report(kept.id, "complete")
    assert (await engine.wait("sweep")).status == "succeeded"


async def test_a_failure_that_is_scaled_away_is_stopped_and_no_longer_due(cluster):
    engine = await cluster.start("n1")
    await cluster.submit(Job.single("web"))
    await cluster.report("web", "failed")
    await engine.scale("web", "main", 0)
    await engine.settle()
    failed = cluster.newest("web")
    assert (failed.desired, failed.status, failed.due_at) == ("stop", "failed", None)
