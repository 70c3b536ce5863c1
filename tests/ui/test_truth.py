"""What the page says is so: its times, its points, its verdicts, its lists and its search."""

import asyncio
import re
from collections import Counter
from datetime import timedelta

import pytest

from rota import Config, Job, Node, Periodic, Port, Preemption, events
from rota.cli.commands.explore_text import log_line
from rota.projections.model.preferences import Constraint
from rota.scheduler.rules.queues import share_of
from rota.ui import search
from rota.ui.log_index import MARKS
from rota.ui.standings import Standings
from tests.simulation.runs import play
from tests.simulation.script import script_of
from tests.support import Scripted, batch
from tests.ui.stores import position_of, preempted, replaced
from tests.ui.viewer import bars, viewing


async def lands(ask, when, at=0):
    return (await ask("position", when=when, at=at))["position"]


@pytest.mark.parametrize(
    "typed", ["10:00:00", "2025-01-01 10:00:00 UTC", "2025-01-01T10:00:00", "11:00:00 +01:00"]
)
async def test_a_time_as_shown_lands_on_its_event(view, cluster, typed):
    engine = await cluster.start("n1")
    await cluster.advance(36_000.5)
    await cluster.submit(batch("job"))
    ask = await view(engine.history)
    assert await lands(ask, typed, at=1) == cluster.state.position
    assert await engine.history.position_at(typed) == cluster.state.position


@pytest.mark.parametrize("typed", ["10:30", "10:30 UTC", "10:30Z", "9:30-01:00"])
async def test_a_time_of_day_is_on_the_date_of_the_point(view, cluster, typed):
    engine, ends = await cluster.start("n1"), []
    for day in range(3):
        await cluster.clock.advance(timedelta(hours=24 if day else 10))
        await cluster.submit(Job.single(f"day{day}"))
        ends.append(cluster.state.position)
    ask = await view(engine.history)
    assert [await lands(ask, typed, at=each) for each in ends] == ends


async def test_a_stopped_job_stays_while_its_allocation_ends(view, cluster):
    engine = await cluster.start("n1")
    await cluster.submit(Job.single("web"))
    stopped = (await engine.stop_job("web")).position
    for number in range(10):
        await engine.register_node(Node(f"other{number}"))
    ask = await view(engine.history)
    (bar,) = bars(await ask.timeline(low=stopped + 3))
    assert bar["phases"][-1][1] == "stopping"
    await cluster.acknowledge()
    assert (await ask.timeline(low=cluster.state.position + 1))["groups"] == []


async def test_a_filter_by_a_periodic_job_takes_in_its_children(view, cluster):
    engine = await cluster.start("n1")
    await cluster.submit(batch("cron", periodic=Periodic(crons=["* * * * *"])), batch("cron/x"))
    await cluster.advance(121)
    ask, runs = await view(engine.history), await engine.history.runs("cron")
    ids = [run.allocation for run in runs]
    assert len(ids) == 2
    for by in ("job", "node"):
        assert [bar["id"] for bar in bars(await ask.timeline(job="cron", by=by))] == ids
    assert (await ask.now("cluster", job="cron"))["totals"]["nodes"] == 1
    for at in (0, cluster.state.position):
        lines = (await ask("events", at=at, job="cron", type="AllocationPlaced"))["events"]
        assert [line["position"] for line in reversed(lines)] == [run.position for run in runs]


async def test_a_full_lane_keeps_the_selection_and_counts_the_rest(view):
    store, runs = await replaced(65)
    ask = await view(store)
    for selected, cut in ((runs[0], "later"), (runs[-1], "earlier")):
        (group,) = (await ask.timeline(select=f"allocation:{selected}"))["groups"]
        (lane,) = group["lanes"]
        assert selected in [bar["id"] for bar in lane["bars"]]
        assert len(lane["bars"]) + lane[cut]["count"] == 66
    hidden = await ask.timeline(select=f"allocation:{runs[0]}", node="elsewhere")
    assert hidden["selection"]["is_filtered"]


async def test_a_collision_that_gives_way_to_another_names_the_new_holder(view, cluster):
    engine = await cluster.start("n1")
    for id, port in (("a", 8080), ("b", 9090)):
        await cluster.submit(Job.single(id, ports=[Port("http", static=port)]))
    for port in (8080, 9090):
        await engine.register_node(Node("n1", reserved_ports=[port]))
    await cluster.submit(Job.single("plain"))
    ask = await view(engine.history)
    about, shown = await ask.now("why", kind="node", id="n1"), await ask.now("cluster")
    assert "Port 9090 is taken twice, by its own reservation and b.main[0]" in str(
        about["findings"]
    )
    assert [port["port"] for port in shown["nodes"][0]["ports"] if port["collides"]] == [9090]
    assert "the node has a port that is taken twice" in shown["waiting"][0]["reasons"][1]


async def waiting(ask):
    return {e["job"]: (e["wait"], e["reasons"]) for e in (await ask.now("cluster"))["waiting"]}


async def test_a_reason_for_waiting_does_not_outlive_its_nodes(view, cluster):
    engine = await cluster.start(Node("n1", cpu=1000))
    await cluster.submit(batch("big", cpu=2000))
    await engine.remove_node("n1")
    _, reasons = (await waiting(await view(engine.history)))["big"]
    assert "the cluster has no nodes" in reasons[0]


async def test_work_that_waits_with_no_evaluation_is_listed(view, cluster):
    config = Config(preemption=Preemption(batch=True))
    engine = await cluster.start(Node("n1", cpu=100), config=config)
    nowhere = [Constraint("${meta.rack}", "=", "r9")]
    await cluster.submit(
        Job.single("agent", type="system", constraints=nowhere),
        batch("low", priority=10),
        batch("high", priority=90),
    )
    found = await waiting(ask := await view(engine.history))
    assert found["agent"][1][0] == "No node suits group main."
    assert "cannot start before the end of low.main[0]" in found["high"][1][0]
    await cluster.report("low", "complete")  # which changes nothing in `high` itself
    assert "high" not in await waiting(ask)


async def test_a_mark_and_a_point_inside_its_commit_tell_the_whole_verdict(view):
    store, runs = await preempted(1, limit=2)
    ask = await view(store)
    inside = await position_of(ask.history, "AllocationPreempted")
    mark = (await ask("mark", at=0, forward=True))["position"]
    assert (await ask.history.record(mark)).ends_commit
    assert (await ask("commit", at=mark))["position"] == inside
    assert (await ask("events", at=inside))["commit_end"] == mark
    for at in (inside, inside + 1, mark):
        about = await ask("why", at=at, kind="allocation", id=runs[0])
        found = {each["code"]: each for each in about["findings"]}
        assert (about["retries"], found["preemption_budget"]["facts"]["limit"]) == (1, 2)
        assert "evaluated again" not in str(found)
        assert ("inside_commit" in found) == (at != mark)


async def test_a_granted_retry_is_told_by_its_own_limit_and_a_refused_one_is_not_counted(view):
    store, runs = await preempted(3, later_limit=2)
    ask = await view(store)
    for at in (await position_of(ask.history, "ConfigChanged", -1), None):
        answer = await ask.history.why(runs[2], at=at)
        (budget,) = (each for each in answer.findings if each.code == "preemption_budget")
        assert (budget.facts["used"], budget.facts["limit"]) == (3, "unlimited")
    store, runs = await preempted(3, limit=2)
    assert (await (await view(store)).now("why", kind="allocation", id=runs[2]))["retries"] == 2


async def hits(ask, text, **query):
    return await ask.now("search", text=text, **query)


async def test_failures_are_found_by_any_of_their_words(view, cluster, monkeypatch):
    def explode(_):
        raise RuntimeError("zebra exploded")

    engine = await cluster.start("n1", schedulers=Scripted(explode))
    await cluster.submit(batch("job", count=4))
    await cluster.advance(60)
    for news in (
        {"message": "x" * 200 + "needle"},
        {"reason": "quota_exceeded"},
        {"message": "disk full"},
        {"message": "disk  full\n"},
    ):
        await cluster.report("job", "failed", **news)
    ask = await view(engine.history)
    for word in ("needle", "zebra", "quota"):
        (hit,) = await hits(ask, word)
        assert word in hit["label"]
    (hit,) = await hits(ask, "disk full")
    assert (hit["times"], hit["job"]) == (2, "job")
    monkeypatch.setattr(search, "_MOST_CHARACTERS", 30)
    (remark,) = await hits(await view(engine.history), "needle")
    assert remark["label"] == "The oldest 2 failures were not searched."


async def test_hits_that_are_cut_are_counted_and_allocations_match_by_any_part(view, cluster):
    engine = await cluster.start("n1")
    await cluster.submit(*(Job.single(f"web-{number}") for number in range(1, 11)))
    ask, id = await view(engine.history), cluster.newest("web-1").id
    assert [hit["label"] for hit in await hits(ask, "web-")][8:] == ["and 2 more jobs"]
    assert len(await hits(ask, "web-", more=2)) == 10
    for text in ("web-1.main", "main[0]", "WEB-1.main[0]", "web-1.main[", id):
        assert (await hits(ask, text))[0]["id"] == id


@pytest.mark.parametrize("seed", [3, *(pytest.param(e, marks=pytest.mark.slow) for e in range(3))])
def test_simulated_histories(seed):
    store = play(script_of(seed)).store
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        runner.run(_check_history(store))


async def _check_history(store):
    async with viewing(store) as ask:
        records = [each async for each in ask.history.records()]
        await _times_lead_back(ask, records)
        await _counts_agree(ask, records)
        await _shares_agree(ask)
        await _kept_standings_agree(ask.history, records)
        ends = [each.position for each in records if each.ends_commit]
        for number in range(1, len(ends) - 1, 9):
            steps = [await ask("step", at=ends[number], by=by) for by in (-1, 1)]
            assert [each["position"] for each in steps] == [ends[number - 1], ends[number + 1]]
            await _waits_agree(ask, ends[number])


async def _times_lead_back(ask, records):
    """To the last event of that second, so the event is at the point or just behind it."""
    last_of = {each.time.replace(microsecond=0): each for each in records}
    for record in {each.time: each for each in reversed(records)}.values():
        shown = (await ask("events", at=record.position))["here"]["time"]
        day, clock = shown[:10], shown[11:19]
        printed = re.search(r"\S+Z", log_line(record, ""))[0]
        for typed in (printed, f"{day} {clock}", f"{day} {clock} UTC", clock):
            landing = await lands(ask, typed, at=record.position)
            assert landing == last_of[record.time.replace(microsecond=0)].position, typed


async def _counts_agree(ask, records):
    marks = (await ask("outline"))["marks"]
    counts = Counter({kind: sum(count for _, count in found) for kind, found in marks.items()})
    assert counts == Counter(MARKS[each.type] for each in records if each.type in MARKS)
    placed = [each.event for each in records if isinstance(each.event, events.AllocationPlaced)]
    for job in {each.job for each in placed if "/" not in each.job}:
        drawn = [bar["id"] for bar in bars(await ask.timeline(job=job))]
        assert sorted(drawn) == sorted(each.allocation for each in placed if each.job == job)


async def _shares_agree(ask):
    shown = await ask.now("queues", low=0, high=10**6)
    for number, at in enumerate(shown["positions"]):
        state = await ask.history.state_at(at)
        drawn = {each["name"]: each["share"][number] for each in shown["queues"]}
        held = {name: share_of(state, use) for name, use in state.queue_use.items()}
        assert drawn == dict.fromkeys(drawn, 0) | held


async def _kept_standings_agree(history, records):
    kept, ends = Standings(), [each.position for each in records if each.ends_commit]
    for at in (*ends, *ends[::-5]):
        state = await history.state_at(at)
        assert await kept.at(state) == await Standings().at(state), at


async def _waits_agree(ask, at):
    state, shown = await ask.history.state_at(at), await ask("cluster", at=at)
    assert shown["totals"]["allocations"] == sum(each.is_live for each in state.allocations())
    for row in shown["waiting"]:
        told = [
            each.sentence for each in (await ask.history.why(f"job:{row['job']}", at=at)).findings
        ]
        assert row["reasons"] and set(row["reasons"]) <= set(told), row
        if row["wait"] == "blocked" and "/" not in (job := row["job"]):
            groups = (await ask.timeline(job=job, low=at, high=at))["groups"]
            spans = [e["kind"] for e in groups[0]["blocked"] if e["end"] is None or e["end"] > at]
            assert spans == ["held" if job in state.holds else "blocked"], (at, job)
    for route in ("attention", "pipeline", "commit"):
        await ask(route, at=at)
