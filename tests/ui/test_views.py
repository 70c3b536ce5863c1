"""Pipelines, arrays, queues, comparisons, recordings, archives, and what needs attention."""

import pytest

from rota import After, Config, Job, Node, Reschedule
from rota.eventstore import MemoryStore
from rota.explain.why.waiting import wait_of
from rota.recorder.record import record
from rota.ui import queues
from tests.recorder.fake_nomad import FakeNomad
from tests.support import Cluster, batch
from tests.ui.stores import MARKUP, failed_last_night, position_of, shared
from tests.ui.viewer import bars

NEVER = Reschedule(attempts=0)


def standings(graph):
    return [{job["job"]: job["standing"] for job in stage["jobs"]} for stage in graph["stages"]]


def failed_path(graph):
    names = {job["key"]: job["job"] for stage in graph["stages"] for job in stage["jobs"]}
    return [(names[each["from"]], names[each["to"]]) for each in graph["edges"] if each["failed"]]


async def needs(ask, at=None):
    found = await ask("attention", at=await ask.history.position_at(at))
    return [(each["tone"], each["title"]) for each in found["items"]]


async def test_a_retired_pipeline_at_any_point(view):
    store, run = await failed_last_night()
    ask = await view(store)
    graph = await ask.now("pipeline", select=f"allocation:{run}")
    assert standings(graph) == [
        {"fetch": "succeeded"},
        {"extract": "failed"},
        {MARKUP: "let down", "page": "succeeded"},
        {"report": "let down"},
    ]
    assert sorted(failed_path(graph)) == [(MARKUP, "report"), ("extract", MARKUP)]
    before = await position_of(ask.history, "AllocationFailed") - 1
    earlier = await ask("pipeline", at=before)
    assert earlier["summary"] == "1 running, 3 waiting and 1 succeeded"
    assert earlier["stages"][1]["jobs"][0]["detail"] == "2 done and 1 pending"
    spans = (await ask.timeline(job="extract"))["groups"][0]["blocked"]
    assert [(each["kind"], each["end"] < before) for each in spans] == [("gated", True)]
    assert (await needs(ask), await needs(ask, before)) == ([("failed", "extract")], [])
    for job in ("report", "extract"):
        assert (await ask.now("why", kind="job", id=job))["culprit"] == run
    told = (await ask.now("why", kind="allocation", id=run))["summary"]
    assert told.endswith("failed on n1 with ValueError.")


async def test_a_retry_ends_the_need_for_attention_and_a_backlog_is_one_item(view, cluster):
    engine = await cluster.start(Node("n1", cpu=100), "n2")
    await engine.mark_down("n2")
    await engine.submit_all([batch("a", reschedule=NEVER), batch("b", after=["a"])])
    await cluster.submit(*(batch(f"queued{number}") for number in range(5)))
    await cluster.report("a", "failed")
    ask = await view(engine.history)
    assert await needs(ask) == [("failed", "a"), ("blocked", "queued1"), ("down", "n2")]
    await engine.retry("a")
    await engine.settle()
    assert [tone for tone, _ in await needs(ask)] == ["blocked", "down"]


async def test_failures_push_nothing_else_out_of_sight_and_fade_after_a_week(view, cluster):
    engine = await cluster.start("n1", "n2")
    await engine.mark_down("n2")
    for number in range(4):
        await cluster.submit(batch(f"job{number}", reschedule=NEVER))
        await cluster.report(f"job{number}", "failed")
    ask = await view(engine.history)
    assert await needs(ask) == [("failed", "job3"), ("down", "n2"), ("failed", "job2")]
    await cluster.advance(8 * 86_400)
    await engine.register_node(Node("n2"))
    (older,) = (await ask.now("attention"))["items"]
    assert older["sentence"].startswith("4 jobs failed over a week earlier")
    assert (await needs(ask, older["position"]))[0] == ("failed", "job3")


async def test_a_service_that_limps_and_a_paused_scheduler_need_attention(view, cluster):
    engine = await cluster.start("n1")
    await cluster.submit(Job.single("api", count=3, reschedule=NEVER), Job.single("web"))
    await cluster.acknowledge()
    ask = await view(engine.history)
    assert await needs(ask) == []
    for job in ("api", "web"):
        await cluster.report(job, "failed")
    await engine.configure(Config(paused=True))
    assert await needs(ask) == [("paused", "Scheduling"), ("failing", "api"), ("backoff", "web")]


async def test_a_step_does_not_judge_the_backlog_again(view, cluster, monkeypatch):
    engine = await cluster.start(Node("n1", cpu=100))
    await engine.submit_all([batch(f"job{number}") for number in range(50)])
    await engine.settle()
    ask, judged = await view(engine.history), []
    await needs(ask)
    monkeypatch.setattr(
        "rota.ui.standings.wait_of", lambda *args: judged.append(1) or wait_of(*args)
    )
    await cluster.report("job0", "complete")
    assert (await ask.now("cluster"))["waiting_paging"]["total"] == 48
    assert await needs(ask) == [("blocked", "job2")]
    assert 0 < len(judged) < 5


async def test_what_runs_is_shown_before_what_is_over(view, cluster):
    engine = await cluster.start("n1")
    await cluster.submit(*(batch(f"job{number}") for number in range(12)), batch("map", count=8))
    for job in [*(f"job{number}" for number in range(12)), *["map"] * 7]:
        await cluster.report(job, "complete")
    first = (await (await view(engine.history)).timeline())["groups"][0]
    assert (first["name"], first["lanes"][0]["label"]) == ("map", "main[7]")


async def test_a_large_pipeline_is_cut_around_its_trouble(view, cluster):
    engine = await cluster.start("n1", config=Config(paused=True))
    fan = [batch(f"f{number}", after=["c59"]) for number in range(30)]
    chain = [batch(f"c{n}", after=[f"c{n - 1}"] * bool(n)) for n in range(60)]
    await engine.submit_all([*chain, *fan, batch("end", after=[each.id for each in fan])])
    await engine.stop_job("f17")
    ask = await view(engine.history)
    graph = await ask.now("pipeline", select="job:end")
    assert (graph["total"], graph["earlier_stages"], len(graph["stages"])) == (91, 22, 40)
    assert graph["stages"][-2]["rest"]["count"] == 24
    assert failed_path(graph) == [("f17", "end")]
    whole = await ask.now("pipeline", select="job:end", more=5)
    assert sum(len(stage["jobs"]) for stage in whole["stages"]) == 91


async def test_jobs_that_waited_for_each_other_in_turn(view, cluster):
    engine = await cluster.start("n1")
    await engine.submit_all([batch("a"), batch("b", after=["a"])])
    await engine.settle()
    await cluster.report("a", "complete")
    await cluster.submit(batch("a", after=[After("b", when="ended")]))
    assert (await (await view(engine.history)).now("pipeline"))["total"] == 2


async def test_an_array_of_100000_is_a_thousand_cells(view, cluster):
    engine = await cluster.start("n1")
    await cluster.submit(batch("map", count=100_000, max_running=2, reschedule=NEVER))
    await cluster.report("map", "complete")
    failed = await cluster.report("map", "failed")
    ask = await view(engine.history)
    whole = (await ask.now("why", kind="job", id="map"))["array"]
    assert (whole["size"], len(whole["cells"])) == (100, 1000)
    assert whole["cells"][0] == ["failed", "1 failed, 2 pending, 96 waiting and 1 done"]
    part = (await ask.now("why", kind="job", id="map", index=0))["array"]
    assert [cell for cell, _ in part["cells"][:5]] == [
        "done",
        "failed",
        *["pending"] * 2,
        "waiting",
    ]
    assert await needs(ask) == [("failing", "map")]
    plans = (await ask.now("events", type="PlanProposed"))["events"]
    assert plans[0]["sentence"].endswith("place 1, and left 99,996 to wait for their turn.")
    assert part["runs"]["1"] == failed.id
    assert (await ask.timeline())["groups"][0]["blocked"][-1]["kind"] == "turn"


async def test_shares_over_time_and_holds(view):
    ask = await view(await shared())
    shown = await ask.now("queues", low=0, high=10**6)
    other, ml = shown["queues"]
    assert (max(ml["share"]), ml["share"][-1], ml["due"][-1]) == (1, 0.5, 0.5)
    assert (other["name"], other["now"]) == (MARKUP, {"share": 0.5, "due": 0.5, "demand": 1})
    (hold,) = (each for each in shown["holds"] if each["job"] == "large")
    answer = await ask.history.why("job:large")
    (told,) = (each for each in answer.findings if each.code == "room_held")
    assert hold["sentence"] == told.sentence
    nodes = (await ask.now("cluster"))["nodes"]
    assert [each["name"] for each in nodes if "large" in each["held_for"]] == told.facts["nodes"]
    spans = (await ask.timeline(job="large"))["groups"][0]["blocked"]
    assert (spans[0]["kind"], spans[-1]["kind"], spans[-1]["end"]) == ("blocked", "held", None)
    assert await needs(ask) == [("blocked", "ml-job")]
    early = await ask("queues", at=1, low=0, high=10**6)
    assert (early["holds"], early["queues"][1]["now"]) == ([], None)


async def test_shares_of_a_long_stretch_come_in_several_answers(view, monkeypatch):
    store = await shared()
    monkeypatch.setattr(queues, "_SAMPLES", 8)
    whole = await (await view(store)).now("queues", low=0, high=10**6)
    monkeypatch.setattr(queues, "_EVENTS_PER_ANSWER", whole["step"])
    ask = await view(store)
    answers = [await ask.now("queues", low=0, high=10**6) for _ in range(8)]
    assert answers[0]["until"] < answers[1]["until"] < whole["until"]
    assert answers[0]["unread"] > answers[1]["unread"] > 0
    assert answers[-1] == whole


async def test_a_comparison_is_the_diff_in_pages(view, cluster):
    engine = await cluster.start("n1")
    await cluster.submit(Job.single("web", count=50, cpu=1, memory_mb=1), batch("other"))
    ask = await view(engine.history)
    pages = [await ask.now("diff", before=1, job="web", page=page) for page in (0, 1)]
    diff = await engine.history.diff(1, job="web")
    shown = [change["sentence"] for page in pages for change in page["changes"]]
    assert shown == [each.sentence for each in diff.changes]
    for more, counts in ((1, (20, 31)), (4, (51, 0))):
        node = (await ask.now("diff", before=2, node="n1", more=more))["changes"][0]
        assert (len(node["fields"][-1]["added"]), node["fields"][-1]["hidden"]) == counts
    assert pages[0]["summary"] == "1 job added, 50 allocations added and 1 evaluation added"


async def recording(folder, store):
    """With a gap, and after it two allocations of one name."""
    nomad, stream = FakeNomad(), folder / "stream"
    node, job = nomad.node("n1"), nomad.job("web")
    old = nomad.run(job, node)
    for part in range(2):
        stream.write_bytes(nomad.stream())
        await record(stream, store)
        if not part:
            nomad.report(old, "complete")
            nomad.frames.clear()
            for _ in range(2):
                twin = nomad.run(job, node, 1)
    return twin["ID"]


async def test_a_recording_shows_its_gaps_and_anomalies(view, tmp_path):
    twin = await recording(tmp_path, store := MemoryStore())
    ask = await view(store)
    gap = await position_of(ask.history, "GapFound")
    assert (await ask("outline"))["marks"]["gap"] == [[gap, 1]]
    assert await needs(ask) == [("anomaly", "web"), ("gap", "The recording")]
    assert "a gap in the recording" in (await ask.now("diff", before=1))["gaps"][0]
    assert twin in [bar["id"] for bar in bars(await ask.timeline(seek=f"allocation:{twin}"))]
    assert "gap" in [e["code"] for e in (await ask.now("why", kind="job", id="web"))["findings"]]
    assert (await ask.now("why", kind="allocation", id=twin))["title"] == "web.app[1]"
    assert (await ask.now("queues", low=0, high=10**6))["queues"][0]["now"]["share"] > 0
    assert (await ask.now("search", text=twin[:8]))[0]["id"] == twin
    for at in range(1, await ask.history.position_at() + 1):
        for route in ("cluster", "commit", "events"):
            await ask(route, at=at)


@pytest.mark.parametrize("has_archive", [False, True])
async def test_a_log_that_was_cut(view, tmp_path, has_archive):
    cluster, folder = Cluster(), tmp_path / "archive"
    engine = await cluster.start("n1", archive=folder)
    await engine.submit_all([batch("a", reschedule=NEVER), batch("b", after=["a"])])
    await cluster.submit(Job.single("web"), Job.single("big", cpu=10**6))
    await cluster.report("a", "failed")
    old, cut = cluster.newest("web").id, cluster.state.position
    await engine.archive(cut)
    await cluster.report("web", "failed")
    await cluster.advance(60)
    await cluster.submit(batch("new"))
    await cluster.stop()
    ask = await view(cluster.store, archive=folder if has_archive else None)
    outline, start = await ask("outline"), 0 if has_archive else cut
    assert (outline["archived"], outline["start"]) == (cut, start)
    assert (await ask("step", at=cut + 1, by=-500))["position"] == start
    drawn = bars(await ask.timeline(low=start, job="web", seek=f"allocation:{old}"))
    assert [bar["outcome"] for bar in drawn] == ["failed", None]
    assert failed_path(await ask.now("pipeline", select="job:b")) == [("a", "b")]
    assert await needs(ask) == [("failed", "a"), ("blocked", "big")]
    assert (await ask.now("queues", low=0, high=10**6))["queues"][0]["share"][-1] > 0
    assert "not enough free cpu" in str((await ask.now("cluster"))["waiting"])
    (span,) = (await ask.timeline(low=start, job="big"))["groups"][0]["blocked"]
    assert (span["kind"], span["end"]) == ("blocked", None)
    assert (await ask.now("why", kind="job", id="new"))["findings"]
    assert (await ask.now("why", kind="allocation", id=old))["status"] == "failed"
    for at in range(cut, outline["end"] + 1):
        for route in ("cluster", "events", *["commit"] * (at > cut)):
            await ask(route, at=at)
