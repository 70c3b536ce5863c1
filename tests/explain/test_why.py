from datetime import timedelta

import msgspec
import pytest

from rota import (
    Config,
    Constraint,
    Gang,
    History,
    InvalidInputError,
    Job,
    Node,
    NotFoundError,
    Port,
    Preemption,
    PreemptionRetry,
    Queue,
    Reschedule,
    Update,
)
from rota.scheduler import BuiltinScheduler, Placement
from tests.explain.runs_at_random import NODES, run_at_random
from tests.support import Scripted, batch, seconds

PREEMPTING = Config(preemption=Preemption(batch=True))


def found(answer, code):
    (finding,) = [each for each in answer.findings if each.code == code]
    return finding


def told(answer):
    return [step.code for step in answer.steps]


async def why(cluster, name, **options):
    return await cluster.engine.history.why(name, **options)


@pytest.mark.parametrize("name", ["web", "web.app[0]", "job:web"])
async def test_the_example_is_told_whole_on_one_screen(example, name):
    async with History(example) as history:
        answer = await history.why(name)
    codes = told(answer)
    assert codes[codes.index("AllocationFailed") :][:10] == [
        "AllocationFailed",
        "RescheduleDecided",
        "EvaluationCreated",
        "EvaluationWoken",
        "PlanProposed",
        "RescheduleAnnotated",
        "EvaluationBlocked",
        "AllocationCompleted",
        "EvaluationWoken",
        "AllocationPlaced",
    ]
    assert found(answer, "reschedule_budget").facts["left"] == 2
    assert 2 + len(answer.findings) + len(answer.steps) <= 24
    assert not answer.earlier


async def test_which_check_turned_away_how_many_nodes(cluster):
    small = [Node(f"s{n}", cpu=100, meta={"ssd": "yes"}) for n in range(3)]
    await cluster.start(*small, "plain1", "plain2")
    await cluster.submit(batch("j", cpu=500, constraints=[Constraint("${meta.ssd}", value="yes")]))
    answer = await why(cluster, "j")
    away = [each for each in answer.findings if each.code == "turned_away"]
    assert [(e.facts["check"], e.facts["nodes"]) for e in away] == [("cpu", 3), ("constraint", 2)]
    assert away[0].sentence == "Turned away: not enough free cpu (3 nodes); each needs 500."
    assert (await cluster.engine.history.record(away[0].position)).type == "EvaluationBlocked"
    assert (await why(cluster, "j", not_on="s1")).summary.endswith("it needs 500, with 100 free.")
    assert found(await why(cluster, "j", not_on="plain1"), "refused").facts["check"] == "constraint"


async def test_an_empty_or_paused_cluster(cluster):
    engine = await cluster.start()
    await cluster.submit(batch("j"))
    assert "the cluster has no nodes" in found(await why(cluster, "j"), "unplaced").sentence
    await engine.configure(Config(paused=True))
    await cluster.submit(batch("k"))
    assert [each.code for each in (await why(cluster, "k")).findings] == [
        "paused",
        "evaluation_pending",
    ]


async def test_why_this_node_and_why_not_the_others(cluster):
    await cluster.start(*(Node(f"n{n}", cpu=1000 * n) for n in range(1, 6)))
    await cluster.submit(batch("j", cpu=900))
    chosen = found(await why(cluster, "j"), "chosen")
    assert (chosen.facts["node"], chosen.facts["second"]) == ("n1", "n2")
    await cluster.submit(batch("filler", cpu=5000))  # n5 is full now, but was not then
    lost = found(await why(cluster, "j", not_on="n5"), "outscored").facts
    assert lost["score"]["score"] < chosen.facts["scores"][-1]["score"] < lost["chosen"]["score"]
    assert found(await why(cluster, "j", not_on="n1"), "on_node")
    await cluster.engine.register_node(Node("late"))
    assert found(await why(cluster, "j", not_on="late"), "refused").facts["check"] == "unknown_node"


async def test_not_on_counts_what_the_same_plan_placed_first(cluster):
    await cluster.start(Node("n1", cpu=1000), Node("n2", cpu=1000))
    await cluster.submit(batch("j", count=2, cpu=600))
    assert (await why(cluster, "j.main[1]", not_on="n1")).summary.endswith("600, with 400 free.")
    assert found(await why(cluster, "j.main[0]", not_on="n2"), "tied")


async def test_not_on_goes_by_the_version_that_was_placed(cluster):
    engine = await cluster.start("n1", "n2")
    await cluster.submit(Job.single("web"))
    await engine.scale("web", "main", 2)
    await engine.settle()
    first = cluster.state.allocations("web")[0]
    assert first.version == 1
    assert found(await why(cluster, first.id, not_on="n2"), "tied")


async def test_not_on_names_who_holds_a_port(cluster):
    await cluster.start("n1")
    await cluster.submit(*(batch(id, ports=[Port("http", static=80)]) for id in "ab"))
    assert "port 80 is held by a.main[0]" in (await why(cluster, "b", not_on="n1")).summary


async def test_not_on_does_not_guess_at_another_schedulers_reasons(cluster):
    placements = [Placement(group="main", index=0, node="n2")]
    await cluster.start("n1", "n2", schedulers=Scripted(lambda _: {"placements": placements}))
    await cluster.submit(batch("j"))
    assert "recorded no score" in found(await why(cluster, "j"), "chosen").sentence
    assert "scripted chose n2" in found(await why(cluster, "j", not_on="n1"), "not_chosen").sentence


async def test_a_users_filter_is_named(cluster):
    await cluster.start("n1", schedulers=BuiltinScheduler(filters={"never": lambda *_: False}))
    await cluster.submit(batch("j"))
    assert "the filter never (1 node)" in found(await why(cluster, "j"), "last_evaluated").sentence
    assert "rota+never has rules" in found(await why(cluster, "j"), "would_place").sentence


async def test_who_preempted_it_and_how_many_retries_are_left(cluster):
    await cluster.start(Node("n1", cpu=1000), config=PREEMPTING)
    retry = PreemptionRetry(max_retries=3)
    await cluster.submit(batch("low", cpu=1000, priority=10, preemption_retry=retry))
    await cluster.submit(batch("high", cpu=1000, priority=90))
    answer = await why(cluster, "low")
    assert found(answer, "preempted").facts["by_job"] == "high"
    assert found(answer, "preempted").facts["priorities"] == [90, 10]
    budget = found(answer, "preemption_budget").facts
    assert budget == {"used": 1, "limit": 3, "left": 2, "source": "field"}
    victim = cluster.newest("low").id
    assert found(await why(cluster, "high"), "waits_for").facts["waits_for"] == [victim]


async def test_it_says_when_preemption_is_off(cluster):
    await cluster.start(Node("n1", cpu=1000))
    await cluster.submit(batch("low", cpu=1000, priority=10), batch("high", cpu=1000, priority=90))
    assert found(await why(cluster, "high"), "preemption_off")


async def test_why_it_was_not_replaced_even_after_retirement(cluster):
    await cluster.start("n1")
    await cluster.submit(batch("j"))
    first = await cluster.report("j", "failed")
    assert found(await why(cluster, "j"), "replacement_delayed")
    await cluster.advance(5)
    await cluster.report("j", "failed", message="again")
    before = await why(cluster, "j")
    await cluster.clock.advance(timedelta(days=1))
    assert not cluster.state.jobs
    answer = await why(cluster, "j")
    assert answer.summary == 'The job j failed, as a task failed: "again".'
    assert found(answer, "not_replaced").facts["verdict"] == "exhausted"
    assert (answer.findings[:-1], answer.steps) == (before.findings, before.steps)
    assert answer.findings[-1].code == "retired"
    assert found(await why(cluster, first.id), "replaced").facts["replaced_by"] != first.id

    await cluster.submit(batch("j"))  # the id's second life
    assert told(await why(cluster, "j")) == ["JobSubmitted", "AllocationPlaced"]
    runs = await cluster.engine.history.runs("j")
    assert [(run.cause, run.status, run.reschedules, run.verdict) for run in runs] == [
        ("new", "failed", 0, "retry"),
        ("task_failed", "failed", 1, "exhausted"),
        ("new", "pending", 0, None),
    ]
    assert runs[0].life == runs[1].life != runs[2].life


async def test_a_gang_that_waits_holds_room_and_is_preempted_whole(cluster):
    await cluster.start(Node("n1", cpu=1000), Node("n2", cpu=1000), config=PREEMPTING)
    await cluster.submit(batch("first", cpu=1000), batch("gang", count=2, cpu=1000, gang=Gang()))
    assert "only 1 of 2 members fit" in (await why(cluster, "gang")).steps[-1].sentence
    assert "placed whole" in (await why(cluster, "gang", not_on="n2")).summary
    await cluster.advance(601)
    await cluster.submit(batch("later"))
    assert found(await why(cluster, "gang"), "room_held")
    assert found(await why(cluster, "later"), "turned_away").facts["detail"] == "gang"
    assert found(await why(cluster, "n2"), "held_for_gang").facts == {"job": "gang"}
    await cluster.report("first", "complete")
    await cluster.submit(batch("urgent", cpu=1000, priority=90))
    for member in ("gang.main[0]", "gang.main[1]"):
        assert found(await why(cluster, member), "preempted").facts["by_job"] == "urgent"


async def test_a_queues_limit(cluster):
    await cluster.start("n1", config=Config(queues={"q": Queue(max_cpu=500)}))
    await cluster.submit(batch("j", count=2, cpu=300, queue="q"))
    limit = "the queue would pass its limit of cpu; the queue q holds 300 of 500."
    assert found(await why(cluster, "j"), "turned_away").sentence.endswith(limit)
    assert (await why(cluster, "j", not_on="n1")).summary.endswith(limit)


async def test_a_deployment_that_awaits_promotion_and_one_that_failed(cluster):
    await cluster.start("n1")
    for version in "12":
        await cluster.submit(Job.single("web", update=Update(canary=1), env={"V": version}))
        await cluster.acknowledge()
    assert "to be promoted" in found(await why(cluster, "web"), "deployment_running").sentence
    await cluster.submit(Job.single("web", update=Update(canary=1), env={"V": "3"}))
    await cluster.engine.report(cluster.newest("web").id, "running", healthy=False)
    assert "1 unhealthy" in found(await why(cluster, "web"), "deployment_running").sentence
    await cluster.advance(601)
    failed = found(await why(cluster, "web"), "deployment_failed")
    assert failed.facts["reason"] == "progress_deadline"


async def test_a_drain_and_what_it_waits_for(cluster):
    engine = await cluster.start("n1")
    await cluster.submit(Job.single("web", count=2), batch("etl"))
    await cluster.acknowledge()
    await engine.drain("n1", deadline=seconds(60))
    await engine.settle()
    staying = [e.sentence for e in (await why(cluster, "n1")).findings if e.code == "draining"]
    assert ["only 1 of its group" in staying[0], "batch work may finish" in staying[1]] == [
        True
    ] * 2
    await cluster.advance(61)
    assert "NodeDrainStarted" in told(await why(cluster, "etl"))
    assert found(await why(cluster, "n1"), "ineligible").facts == {"by_drain": True}
    await engine.remove_node("n1")
    assert (await why(cluster, "n1")).summary == "The node n1 was removed."


async def test_a_collision(cluster):
    engine = await cluster.start("n1")
    await cluster.submit(batch("holder", ports=[Port("http", static=80)]))
    await engine.register_node(Node("n1", reserved_ports=[80]))
    await cluster.submit(batch("j"))
    answer = await why(cluster, "n1")
    assert found(answer, "port_collision").facts == {"ports": [80]}
    assert "own reservation and holder.main[0]" in answer.steps[-1].sentence
    assert found(await why(cluster, "j"), "turned_away").facts["check"] == "port_collision"


async def test_a_large_job_and_a_long_line_stay_short(cluster):
    await cluster.start(Node("n1", cpu=10**6, memory_mb=10**6))
    await cluster.submit(batch("wide", count=1000))
    await cluster.report("wide", "failed")
    answer = await why(cluster, "wide")
    assert answer.summary.endswith("with 999 pending and 1 to be replaced.")
    assert found(answer, "alike").facts["others"] == 998
    assert "AllocationFailed" in told(answer)
    assert len(answer.findings) + len(answer.steps) < 15

    policy = Reschedule(delay=seconds(5), delay_function="constant")
    await cluster.submit(Job.single("loop", reschedule=policy))
    for _ in range(8):
        await cluster.report("loop", "failed")
        await cluster.advance(5)
    short, full = await why(cluster, "loop"), await why(cluster, "loop", steps=100)
    assert (len(short.steps), short.earlier, told(short)[0]) == (16, True, "JobSubmitted")
    assert (told(full).count("AllocationFailed"), full.earlier) == (8, False)


async def test_names(cluster):
    await cluster.start("same", "n2")
    early = cluster.state.position
    await cluster.submit(batch("same"), Job.single("a.b", type="system"))
    assert (await why(cluster, "node:same")).kind == "node"
    for each in cluster.state.allocations("a.b"):
        assert (await why(cluster, f"a.b.main[0]@{each.node}")).name == each.id
    for name, options, error, message in [
        ("same", {}, InvalidInputError, "say job:same or node:same"),
        ("sane", {}, NotFoundError, "similar names are same"),
        ("a1", {}, NotFoundError, "there is no job, allocation or node"),
        ("a.b", {"at": early}, NotFoundError, f"only after position {early}"),
        ("a.b", {"not_on": "n9"}, NotFoundError, "no node 'n9'"),
        ("n2", {"not_on": "n2"}, InvalidInputError, "is a node"),
        ("a\0", {}, InvalidInputError, "is no name"),
        ("n2", {"steps": 0}, InvalidInputError, "steps must be"),
    ]:
        with pytest.raises(error, match=message):
            await why(cluster, name, **options)


async def test_everything_in_a_random_run_has_an_answer(cluster, monkeypatch):
    await run_at_random(cluster, 3, 70, monkeypatch)
    history = cluster.engine.history
    records = [each async for each in history.records()]
    placed = [each for each in records if each.type == "AllocationPlaced"]
    questions = [(each.event.allocation, None) for each in placed]
    questions += [(s, r.position) for r in records[::9] for s in r.event.subjects()]
    for number, (name, at) in enumerate(questions):
        answer = await history.why(name, at=at)
        assert answer.steps and answer.steps[-1].position <= answer.position
        assert msgspec.json.encode(answer)
        if answer.kind != "node":
            assert (await history.why(name, at=at, not_on=NODES[number % 3])).findings

    runs = {
        run.allocation: run
        for job in {r.event.job for r in placed}
        for run in await history.runs(job)
    }
    assert len(runs) == len(placed) > len(cluster.state.allocations())
    for each in cluster.state.allocations():
        fields = ("status", "reason", "replaces", "replaced_by", "ended_at", "preempted_by")
        assert [getattr(runs[each.id], f) for f in fields] == [getattr(each, f) for f in fields]
