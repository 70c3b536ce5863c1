"""No path places a version whose content was erased, and a redaction reaches the children."""

from datetime import timedelta

import pytest
from msgspec.structs import replace

from rota import (
    Config,
    ConflictError,
    InvalidInputError,
    Job,
    Node,
    Parameterized,
    Periodic,
    Update,
    events,
)
from rota.scheduler import Placement
from tests.support import Gated, Scripted, batch

OLD, NEW = {"TOKEN": "old"}, {"TOKEN": "new"}
HOURLY = Periodic(crons=["@hourly"])


async def placed_since(cluster, position):
    return await cluster.events(events.AllocationPlaced, after=position)


async def contents(cluster):
    return sorted([each.content async for each in cluster.store.attachments()])


async def rotated(cluster, update, **options):
    """Version 0 is stable and erased, and version 1 has another secret."""
    engine = await cluster.start("n1", **options)
    await cluster.submit(Job.single("web", env=OLD, update=update))
    await cluster.acknowledge()
    await engine.redact("web")
    await cluster.submit(Job.single("web", env=NEW, update=update))
    return engine


async def test_an_erased_version_stays_unusable_until_its_content_comes_again(cluster):
    engine = await rotated(cluster, Update())
    with pytest.raises(ConflictError, match="version 0 of job 'web' was redacted"):
        await engine.revert("web", 0)
    with pytest.raises(InvalidInputError, match="only a digest"):
        await engine.submit(cluster.state.job("web").spec_of(0))
    await engine.scale("web", "main", 2)
    await cluster.submit(Job.single("web", env=OLD, count=3))
    assert (await engine.revert("web", 0)).changed


async def test_auto_revert_passes_over_an_erased_version(cluster):
    await rotated(cluster, Update(auto_revert=True))
    await cluster.advance(660)
    job = cluster.state.job("web")
    assert (job.deployment.status, job.version) == ("failed", 1)


async def test_an_erased_versions_replacement_waits_for_the_promotion(cluster):
    engine = await rotated(cluster, Update(canary=1))
    since = cluster.state.position
    await cluster.report("web", "failed")
    await cluster.advance(120)
    assert await placed_since(cluster, since) == []
    assert await cluster.events(events.PlanRejected) == []
    await cluster.acknowledge()
    await engine.promote("web")
    await engine.settle()
    assert [each.version for each in cluster.active("web")] == [1]
    assert (await engine.history.verify(strict=True)).ok


async def test_the_applier_refuses_an_erased_version(cluster):
    scheduler = Scripted()
    engine = await rotated(cluster, Update(canary=1), schedulers=scheduler)
    since, old = cluster.state.position, Placement(group="main", index=0, node="n1", version=0)
    scheduler.script.append(lambda _: {"placements": [old]})
    await engine.stop_allocation(cluster.active("web")[0].id)
    await engine.settle()
    (rejected,) = await cluster.events(events.PlanRejected)
    assert "redacted" in rejected.refusals[0].misfit.detail
    assert await placed_since(cluster, since) == []


UPSETS = {
    "failure": lambda engine, id: engine.report(id, "failed"),
    "stop": lambda engine, id: engine.stop_allocation(id),
    "loss": lambda engine, id: engine.mark_down("n1"),
    "drain": lambda engine, id: engine.drain("n1", deadline=timedelta(0)),
}


@pytest.mark.parametrize("upset", UPSETS.values(), ids=UPSETS)
@pytest.mark.parametrize("type", ["service", "batch", "system"])
async def test_nothing_is_replaced_until_the_job_is_submitted_again(cluster, type, upset):
    engine, job = await cluster.start("n1"), Job.single("j", type=type, env=OLD)
    await cluster.submit(job)
    since = (await engine.redact("j")).position
    await upset(engine, cluster.newest("j").id)
    await engine.register_node(Node("n2"))
    await cluster.acknowledge()
    with pytest.raises(ConflictError, match="submit it again"):
        await engine.evaluate("j", force_reschedule=True)
    await cluster.advance(10)
    assert await placed_since(cluster, since) == []
    assert await cluster.events(events.PlanRejected) == []
    await cluster.submit(job)
    await cluster.advance(60)
    assert cluster.active("j")


async def test_work_that_waits_is_given_up_unless_it_carries_nothing(cluster):
    engine = await cluster.start()
    await cluster.submit(batch("secret", env=OLD), batch("plain"))
    await cluster.submit(Job.single("web", env=OLD, update=Update()))
    for id in ("secret", "plain", "web"):
        await engine.redact(id)
    await engine.register_node(Node("n1"))
    await engine.settle()
    assert [each.job for each in cluster.state.allocations()] == ["plain"]
    assert cluster.state.job("web").deployment.reason == "redacted"
    for id in ("secret", "web"):
        assert cluster.state.job(id).outcome == "failed"
        assert (await engine.wait(id)).reason == "not_placed"


async def test_a_plan_under_way_is_dropped(cluster):
    engine = await cluster.start("n1", schedulers=(scheduler := Gated()))
    await engine.submit(batch("j", env=OLD))
    await scheduler.until_planned(1)
    await engine.redact("j")
    scheduler.gate.set()
    await engine.settle()
    assert not cluster.state.allocations()


async def test_a_redacted_periodic_job_skips_its_launches(cluster):
    engine, job = await cluster.start("n1"), batch("sync", env=OLD, periodic=HOURLY)
    await cluster.submit(job)
    await engine.redact("sync")
    await cluster.advance(3600)
    assert list(cluster.state.jobs) == ["sync"]
    findings = {each.code: each.sentence for each in (await engine.history.why("sync")).findings}
    assert "redacted" in findings["launch_skipped"]
    await cluster.submit(job)
    await cluster.advance(3600)
    assert len(cluster.state.allocations()) == 1


async def test_it_reaches_retired_waiting_and_indirect_children_and_no_other_job(cluster):
    engine = await cluster.start("n1", config=Config(retire_after=timedelta(minutes=1)))
    mail = batch("mail", parameterized=Parameterized(), periodic=HOURLY)
    await cluster.submit(mail, batch("mail/own", payload="kept"))
    child = (await engine.dispatch("mail", payload="address")).job
    await cluster.advance(3600)
    retired = cluster.state.job(child).last_child
    await cluster.report(retired, "complete", result="reply")
    await engine.set_eligible("n1", False)
    await cluster.advance(3600)
    waiting = cluster.state.job(child).last_child
    assert retired not in cluster.state.jobs
    assert len(await contents(cluster)) == 3

    since = (await engine.redact("mail")).position
    assert await contents(cluster) == [b'"kept"']
    await engine.set_eligible("n1", True)
    await cluster.advance(30)
    assert await placed_since(cluster, since) == []
    with pytest.raises(InvalidInputError, match="only a digest"):
        await engine.submit(replace(cluster.state.job(waiting).spec, priority=7))
    verification = await engine.history.verify(strict=True)
    assert (verification.ok, verification.attachments_missing) == (True, 0)


async def test_it_reaches_a_child_that_comes_while_the_log_is_read(cluster, monkeypatch):
    engine = await cluster.start()
    await cluster.submit(batch("mail", parameterized=Parameterized()))
    scan = engine._log.scan

    async def scan_then_dispatch(**filters):
        async for page in scan(**filters):
            yield page
        monkeypatch.undo()
        await engine.dispatch("mail", payload="late")

    monkeypatch.setattr(engine._log, "scan", scan_then_dispatch)
    await engine.redact("mail")
    assert (len(cluster.state.jobs), await contents(cluster)) == (2, [])
