"""Answers that the last evaluation's record alone would get wrong, or leave out."""

from datetime import timedelta

import pytest

from rota import (
    Config,
    Constraint,
    Device,
    DeviceRequest,
    Job,
    Node,
    Parameterized,
    Periodic,
    Update,
)
from tests.explain.test_why import PREEMPTING, found, why
from tests.support import batch, seconds


async def codes(cluster, name):
    return [each.code for each in (await why(cluster, name)).findings]


async def test_the_reason_for_waiting_is_the_present_one(cluster):
    await cluster.start(Node("n1", cpu=1000, memory_mb=1000))
    await cluster.submit(batch("a", cpu=900), batch("b", cpu=500, memory_mb=2000))
    blocked = found(await why(cluster, "b"), "turned_away").position
    assert "last_evaluated" not in await codes(cluster, "b")
    await cluster.report("a", "complete")
    answer = await why(cluster, "b")
    present, recorded = found(answer, "turned_away"), found(answer, "last_evaluated")
    assert (present.facts["check"], present.position) == ("memory", None)
    assert (recorded.facts["rejections"][0]["check"], recorded.position) == ("cpu", blocked)


async def test_room_that_appears_during_a_pause(cluster):
    engine = await cluster.start()
    await cluster.submit(batch("j"))
    await engine.configure(Config(paused=True))
    await engine.register_node(Node("n1"))
    assert (await codes(cluster, "j"))[:3] == ["would_place", "last_evaluated", "paused"]


@pytest.mark.parametrize(("type", "remains"), [("system", False), ("sysbatch", True)])
async def test_a_job_for_every_node_that_suits_none(cluster, type, remains):
    engine = await cluster.start("n1")
    await cluster.submit(Job.single("j", type=type, datacenters=["x"]))
    assert await codes(cluster, "j") == ["no_suitable_node", "turned_away"]
    assert found(await why(cluster, "j"), "turned_away").facts["check"] == "datacenter"
    await engine.register_node(Node("n2", datacenter="x"))
    await engine.settle()
    assert ("no_suitable_node" in await codes(cluster, "j")) == remains


@pytest.mark.parametrize(
    ("config", "other", "cpu", "sentence"),
    [
        (PREEMPTING, {"priority": 10, "preemptible": False}, 900, "low is not preemptible"),
        (PREEMPTING, {"priority": 45}, 900, "low has priority 45 (not 10 below 50)"),
        (PREEMPTING, {"priority": 45}, 2000, None),
        (Config(), {"priority": 10}, 900, "Preempting low would make room"),
        (Config(), {"priority": 45}, 900, None),
        (Config(), {"priority": 10}, 2000, None),
    ],
)
async def test_why_it_does_not_preempt(cluster, config, other, cpu, sentence):
    await cluster.start(Node("n1", cpu=1000), config=config)
    await cluster.submit(batch("low", cpu=900, **other), batch("high", cpu=cpu))
    findings = (await why(cluster, "high")).findings
    told = [each.sentence for each in findings if each.code in ("no_victims", "preemption_off")]
    assert [sentence in each for each in told] == [True] if sentence else told == []


@pytest.mark.parametrize("auto_revert", [False, True])
async def test_the_unhealthy_canary_behind_a_missed_deadline(cluster, auto_revert):
    engine = await cluster.start("n1")
    update = Update(canary=1, auto_revert=auto_revert)
    await cluster.submit(Job.single("web", update=update, env={"V": "1"}))
    await cluster.acknowledge()
    await cluster.submit(Job.single("web", update=update, env={"V": "2"}))
    canary = cluster.newest("web").id
    await engine.report(canary, "running", healthy=False)
    for _ in range(2):
        await cluster.advance(601)
        answer = await why(cluster, "web")
        assert [each.code for each in answer.findings[:2]] == ["deployment_failed", "unhealthy"]
        assert answer.findings[0].facts["version"] == 1
        assert answer.findings[1].sentence.startswith(f"The canary web.main[0] ({canary}) was")


async def test_a_skipped_launch_and_the_runs_of_children(cluster):
    engine = await cluster.start("n1")
    periodic = Periodic(crons=["* * * * *"], prohibit_overlap=True)
    await cluster.submit(
        batch("cron", periodic=periodic), batch("p", parameterized=Parameterized())
    )
    dispatched = [(await engine.dispatch("p")).job for _ in range(2)]
    await cluster.advance(121)
    child = cluster.state.job("cron").last_child
    assert f"{child} had not ended" in found(await why(cluster, "cron"), "launch_skipped").sentence
    assert [run.job for run in await engine.history.runs("cron")] == [child]
    assert [run.job for run in await engine.history.runs("p")] == dispatched
    await cluster.report(child, "complete")
    await cluster.advance(60)
    assert "launch_skipped" not in await codes(cluster, "cron")


async def test_a_redacted_job_and_its_child(cluster):
    engine = await cluster.start("n1")
    await cluster.submit(batch("p", parameterized=Parameterized(), env={"A": "1"}))
    child = (await engine.dispatch("p")).job
    await engine.settle()
    await engine.redact("p")
    for name in ("p", child, cluster.newest(child).id):
        assert "redacted" in await codes(cluster, name)
    await cluster.submit(batch("p", parameterized=Parameterized(), env={"A": "2"}))
    for name in ("p", (await engine.dispatch("p")).job):
        assert "redacted" not in await codes(cluster, name)


async def test_a_node_that_came_back_smaller(cluster):
    engine = await cluster.start(Node("n1", devices=[Device("nvidia/gpu/a", count=2)]))
    await cluster.submit(batch("j", cpu=900, devices=[DeviceRequest("gpu", count=2)]))
    assert "overcommitted" not in await codes(cluster, "n1")
    await engine.register_node(Node("n1", cpu=500, devices=[Device("nvidia/gpu/a", count=1)]))
    assert found(await why(cluster, "n1"), "overcommitted").facts["resources"] == ["cpu", "devices"]


async def test_no_replacement_is_promised_for_drained_work_that_gets_none(cluster):
    engine = await cluster.start("n1")
    await cluster.submit(*(Job.single(type, type=type) for type in ("batch", "system", "sysbatch")))
    await cluster.acknowledge()
    await engine.register_node(Node("n2"))
    await engine.drain("n1", deadline=seconds(60))
    await cluster.advance(61)
    await cluster.acknowledge()
    owed = found(await why(cluster, "batch"), "replacement_owed")
    assert owed.sentence.endswith("evaluated again before it is retired, at 2025-01-01T01:01:00Z.")
    system = await why(cluster, "system")
    assert found(system, "not_moved").facts["node"] == "n1"
    assert "replace" not in " ".join([system.summary, *(each.sentence for each in system.steps)])
    assert "not_replaced" in await codes(cluster, "sysbatch.main[0]@n1")
    await cluster.clock.advance(timedelta(hours=2))
    for name in ("batch", "batch.main[0]"):
        assert "never replaced" in found(await why(cluster, name), "not_replaced").sentence


async def test_times_are_accepted_as_they_are_printed(cluster):
    engine = await cluster.start()
    positions = []
    for name, wait in (("a", 3600.5), ("b", 79200), ("c", 5400)):
        await cluster.advance(wait)
        positions.append((await engine.register_node(Node(name))).position)
    points = ("2025-01-01T01:00:00Z", "23:00:00", "00:30:00", "01:00:00", "2025-01-02 (UTC)")
    assert [await engine.history.position_at(each) for each in points] == [
        positions[index] for index in (0, 1, 2, 0, 1)
    ]


async def test_sentences_carry_no_control_characters(cluster):
    engine, odd = await cluster.start("n1"), "\x1b[31m\n\u202e"
    start = cluster.state.position
    await cluster.submit(batch("j"), batch("k", constraints=[Constraint("${meta.a}", value=odd)]))
    await cluster.report("j", "failed", message=odd)
    await engine.register_node(Node("n1", meta={"a": odd}))
    told = [*await engine.history.runs("j"), *(await engine.history.diff(start)).changes]
    for answer in (await why(cluster, "j"), await why(cluster, "k")):
        told += [*answer.findings, *answer.steps]
    assert all(each.sentence.isprintable() for each in told)
    assert (told[0].message, "\\x1b[31m\\n\\u202e" in told[0].sentence) == (odd, True)


async def test_work_that_ended_before_it_was_told_to_stop_has_completed(cluster):
    engine = await cluster.start("n1")
    await cluster.submit(Job.single("sweep", type="sysbatch"))
    finished = cluster.newest("sweep").id
    await cluster.report("sweep", "complete")
    await cluster.submit(Job.single("sweep", type="sysbatch", cpu=200))
    stopped = cluster.newest("sweep").id
    await engine.stop_job("sweep")
    await cluster.acknowledge()
    assert [cluster.state.allocation(id).desired for id in (finished, stopped)] == 2 * ["stop"]
    assert (await why(cluster, finished)).summary.endswith("completed on n1.")
    assert (await why(cluster, stopped)).summary.endswith("was stopped on n1.")
