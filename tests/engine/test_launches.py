from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from rota import ConflictError, InvalidInputError, Parameterized, Periodic, events
from rota.projections.reading.snapshots import save_snapshot
from tests.support import batch


async def launches(cluster):
    decided = await cluster.events(events.LaunchDecided)
    return [(each.scheduled_for.strftime("%H:%M"), each.child is not None) for each in decided]


async def test_a_periodic_job_launches_in_its_time_zone(cluster):
    await cluster.start("n1")
    await cluster.submit(
        batch("daily", periodic=Periodic(crons=["0 9 * * *"], time_zone="Asia/Kolkata"))
    )
    await cluster.clock.advance(timedelta(hours=4))
    child = f"daily/periodic-{int(datetime(2025, 1, 1, 3, 30, tzinfo=UTC).timestamp())}"
    assert [each.job for each in cluster.state.allocations()] == [child]
    assert (cluster.state.job(child).parent, cluster.state.job("daily").status) == (
        "daily",
        "running",
    )


async def test_prohibit_overlap_skips_a_launch_while_a_child_runs(cluster):
    engine = await cluster.start("n1")
    await cluster.submit(batch("tick", periodic=Periodic(crons=["@hourly"], prohibit_overlap=True)))
    await cluster.advance(7200)
    await cluster.report(cluster.state.job("tick").last_child, "complete")
    await cluster.advance(3600)
    await engine.stop_job("tick")
    await cluster.advance(3000)
    assert await launches(cluster) == [("01:00", True), ("02:00", False), ("03:00", True)]


async def test_only_the_latest_missed_launch_is_made_up(cluster):
    await cluster.start("n1")
    await cluster.submit(batch("tick", periodic=Periodic(crons=["@hourly"])))
    await cluster.stop()
    await cluster.clock.advance(timedelta(hours=5, minutes=30))
    await cluster.start()
    await cluster.advance(1800)
    assert await launches(cluster) == [("05:00", True), ("06:00", True)]


async def test_dispatch_launches_a_child_with_its_payload_and_meta(cluster):
    engine = await cluster.start("n1")
    rules = Parameterized(payload="required", meta_required=["user"], meta_optional=["size"])
    await cluster.submit(batch("render", parameterized=rules, env={"A": "1"}, meta={"size": "s"}))
    assert not cluster.state.allocations()
    children = [
        (await engine.dispatch("render", payload=[n], meta={"user": "u"})).job for n in (1, 2)
    ]
    await engine.settle()
    assert [each.job for each in cluster.state.allocations()] == children
    spec = await engine.history.unseal(cluster.state.job(children[1]).spec)
    assert (spec.payload, spec.meta) == ((2,), {"size": "s", "user": "u"})
    assert spec.groups[0].tasks[0].env == {"A": "1"}

    for arguments, cause in [
        ({"meta": {"user": "u"}}, "requires a payload"),
        ({"payload": 1}, r"requires the meta keys \['user'\]"),
        ({"payload": 1, "meta": {"user": "u", "x": "y"}}, r"does not take the meta keys \['x'\]"),
    ]:
        with pytest.raises(InvalidInputError, match=cause):
            await engine.dispatch("render", **arguments)
    with pytest.raises(ConflictError, match="not parameterized"):
        await engine.dispatch(children[0])


HOURLY = Periodic(crons=["@hourly"])


@pytest.mark.parametrize(
    ("change", "made_up"),
    [
        (lambda e: e.submit(batch("tick", periodic=HOURLY, priority=7)), True),
        (lambda e: e.submit(batch("tick", periodic=Periodic(crons=["@yearly"]))), True),
        (lambda e: e.scale("tick", "main", 2), True),
        (lambda e: e.submit(batch("tick", periodic=replace(HOURLY, enabled=False))), False),
    ],
)
async def test_a_missed_launch_survives_a_new_version(cluster, change, made_up):
    engine = await cluster.start("n1", lead=False)
    await engine.submit(batch("tick", periodic=HOURLY))
    await cluster.stop()
    await cluster.clock.advance(timedelta(minutes=90))
    await change(await cluster.start(lead=False))
    await cluster.stop()
    await (await cluster.start()).settle()
    assert await launches(cluster) == [("01:00", True)] * made_up


async def test_overlap_is_judged_against_every_child(cluster):
    engine = await cluster.start("n1")
    await cluster.submit(batch("tick", periodic=HOURLY))
    await cluster.advance(7200)
    older, newer = (each.job for each in cluster.state.allocations())
    await cluster.report(newer, "complete")
    await engine.stop_job("tick")
    await engine.stop_job(older)  # its task has yet to exit
    await cluster.advance(7200)
    assert "tick" not in cluster.state.jobs
    await cluster.submit(batch("tick", periodic=replace(HOURLY, prohibit_overlap=True)))
    await save_snapshot(cluster.store, cluster.state, await cluster.store.tip())
    await cluster.restart()
    await cluster.advance(3600)
    await cluster.engine.report(cluster.newest(older).id, "complete")
    await cluster.advance(3600)
    assert (await launches(cluster))[2:] == [("05:00", False), ("06:00", True)]


async def test_a_periodic_parameterized_job_launches_only_through_what_is_dispatched(cluster):
    engine = await cluster.start("n1")
    rules = Parameterized(meta_required=["customer"])
    await cluster.submit(batch("bill", periodic=HOURLY, parameterized=rules))
    await cluster.advance(7200)
    assert await launches(cluster) == []
    child = (await engine.dispatch("bill", meta={"customer": "c"})).job
    await cluster.advance(3600)
    (run,) = cluster.state.allocations()
    launched = cluster.state.job(run.job)
    assert (launched.parent, launched.spec.meta) == (child, {"customer": "c"})
