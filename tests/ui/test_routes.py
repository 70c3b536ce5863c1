"""The routes that feed the page."""

import re

import httpx
import pytest

from rota import Config, Job, Node
from tests.server.harness import http_for
from tests.support import batch, seconds
from tests.ui.stores import MARKUP, eventful, played, position_of
from tests.ui.viewer import bars

DATA = """
    position step mark outline timeline search diff cluster attention pipeline queues
    events event commit why
"""


async def test_the_page_needs_no_token_and_its_data_a_readers(view):
    ask = await view(await played())
    async with http_for(ask.app) as nobody, http_for(ask.app, "n1") as agent:
        page = await nobody.get("/")
        policy = page.headers["content-security-policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy
        for file in re.findall(r'(?:href|src)="(.*?)"', page.text):
            assert (await nobody.get(f"/{file}")).status_code == 200
        assert (await nobody.get("/ui/static/routes.py")).status_code == 404
        for route in DATA.split():
            assert (await nobody.get(f"/ui/data/{route}")).status_code == 401
            assert (await agent.get(f"/ui/data/{route}")).status_code == 403
            assert (await ask.http.post(f"/ui/data/{route}")).status_code == 405


async def test_under_a_prefix_the_page_gets_its_slash(view):
    transport = httpx.ASGITransport((await view(await played())).app, root_path="/ops/rota")
    async with httpx.AsyncClient(transport=transport, follow_redirects=True) as http:
        page = await http.get("http://host/ops/rota")
    assert (page.status_code, page.url.path) == (200, "/ops/rota/")


@pytest.mark.parametrize(
    ("query", "status", "cause"),
    [
        ("cluster?at=9999", 404, "outside the log"),
        ("cluster?at=-1", 400, "at:"),
        ("events?at=9999", 404, "outside the log"),
        ("events?at=1&type=AllocationPlace", 400, "AllocationPlaced"),
        ("event?at=0", 404, "before the first record"),
        ("why?at=1&kind=allocation&id=a1", 404, "no allocation 'a1'"),
        ("why?at=1&kind=queue&id=a", 400, "kind:"),
        ("timeline?low=9&high=3", 400, "from 9 to 3"),
        ("position?when=soon", 400, "no point in the log"),
    ],
)
async def test_a_bad_question_is_told_its_cause(view, query, status, cause):
    response = await (await view(await played())).http.get(f"/ui/data/{query}")
    assert response.status_code == status
    assert cause in response.json()["error"]["message"]


async def test_marks_are_found_and_stepped_between(view):
    ask = await view(await eventful())
    types = {
        "refusal": "PlanRejected",
        "failure": "AllocationFailed",
        "preemption": "AllocationPreempted",
        "collision": "PortCollisionDetected",
    }
    found = {kind: await position_of(ask.history, type) for kind, type in types.items()}
    marks = {kind: [[at, 1]] for kind, at in found.items()}
    assert (await ask("outline"))["marks"] == {**marks, "gap": []}
    ends = [each.position async for each in ask.history.records() if each.ends_commit]
    ordered = [None, *(min(e for e in ends if e >= at) for at in found.values()), None]
    for before, at, after in zip(ordered, ordered[1:], ordered[2:], strict=False):
        assert await ask("mark", at=at, forward=False) == {"position": before}
        assert await ask("mark", at=at, forward=True) == {"position": after}


async def test_a_node_shows_how_the_wait_for_a_replacement_elsewhere_ended(view):
    ask = await view(await eventful())
    failed, replacement = bars(await ask.timeline(job="web"))
    assert (failed["node"], replacement["node"]) == ("n1", "n2")
    assert [wait["kind"] for wait in failed["waits"]] == ["backoff", "due"]
    assert failed["waits"][-1]["end"] <= replacement["start"]
    on_node = bars(await ask.timeline(by="node", node="n1"))
    assert failed in on_node
    assert sorted(str(bar["outcome"]) for bar in on_node) == ["None", "failed", "preempted"]
    assert failed not in bars(await ask.timeline(by="node", low=replacement["start"] + 1))


async def test_a_placement_shows_what_it_changed_and_the_scores(view):
    ask = await view(await eventful())
    at = await position_of(ask.history, "AllocationPlaced")
    about = await ask("event", at=at)
    fields = [field for change in about["changes"] for field in change["fields"]]
    assert {"path": "allocations", "removed": [], "added": [f"a{at}"], "hidden": 0} in fields
    (choice,) = about["choices"]
    assert (choice["node"], [each["node"] for each in choice["scores"]]) == ("n1", ["n1", "n2"])


async def test_a_woken_job_is_not_said_to_wait_for_its_first_cause(view):
    ask = await view(await played())
    told = []
    for number in (0, 1):
        at = await position_of(ask.history, "EvaluationWoken", number)
        (waiting,) = (await ask("cluster", at=at))["waiting"]
        told += [each.partition(", as ")[2] for each in waiting["reasons"] if "its turn" in each]
    assert told == ["an allocation failed.", "it was woken."]


async def test_search_finds_what_was_retired_and_what_comes_later(view, cluster):
    engine = await cluster.start("n1", config=Config(retire_after=seconds(5)))
    await cluster.submit(batch("Nightly"))
    done = await cluster.report("Nightly", "complete")
    await cluster.advance(600)
    await cluster.submit(Job.single("nightly-web"))
    await cluster.report("nightly-web", "failed", message=f"last night: {MARKUP}")
    assert "Nightly" not in engine.state.jobs
    ask, end = await view(engine.history), engine.state.position
    assert [(hit["kind"], hit["id"]) for hit in await ask("search", text="NIGHT", at=0)] == [
        ("job", "Nightly"),
        ("job", "nightly-web"),
        ("message", f"last night: {MARKUP}"),
    ]
    assert [hit["id"] for hit in await ask("search", text=done.name, at=0)] == [done.id]
    assert [bar["outcome"] for bar in bars(await ask.timeline())] == ["completed", "failed"]
    assert "completed on n1" in (await ask("why", at=end, kind="allocation", id=done.id))["summary"]


async def test_long_lists_come_in_pages_with_trouble_first(view, cluster):
    engine = await cluster.start(*(Node(f"n{number}", cpu=600) for number in range(25)))
    await cluster.submit(*(Job.single(f"job{number}") for number in range(14)))
    ask = await view(engine.history)
    assert (await ask.timeline())["groups"][0]["name"] == "job0"

    await cluster.submit(batch("wide", count=70), batch("huge", cpu=601))
    await engine.report(cluster.newest("wide").id, "failed")
    await engine.set_eligible("n17", False)
    await engine.settle()
    pages = [await ask.timeline(page=page) for page in (0, 1)]
    names = [group["name"] for page in pages for group in page["groups"]]
    assert names == ["wide", *(f"job{number}" for number in range(14)), "huge"]
    wide, huge = pages[0]["groups"][0], pages[1]["groups"][-1]
    assert (wide["lanes"][0]["label"], len(wide["lanes"]) + wide["hidden_lanes"]) == (
        "main[69]",
        70,
    )
    assert [(span["kind"], span["end"]) for span in huge["blocked"]] == [("blocked", None)]
    lanes = [await ask.timeline(job="wide", page=page) for page in (0, 1)]
    assert len({bar["id"] for page in lanes for bar in bars(page)}) == 70

    calm = next(each for each in engine.state.allocations("wide") if each.index == 65)
    for query in ({}, {"job": "wide"}, {"by": "node"}):
        assert calm.id not in [bar["id"] for bar in bars(await ask.timeline(**query))]
        found = await ask.timeline(seek=f"allocation:{calm.id}", **query)
        assert calm.id in [bar["id"] for bar in bars(found)]
    for seek, page in (("job:job13", 1), ("job:gone", 0), ("node:job13", 0), ("allocation:a1", 0)):
        assert (await ask.timeline(seek=seek))["paging"]["page"] == page

    end = engine.state.position
    first, last = [await ask("cluster", at=end, page=page) for page in (0, 99)]
    nodes = [node["name"] for node in first["nodes"] + last["nodes"]]
    assert nodes == ["n17", *(f"n{number}" for number in range(25) if number != 17)]
    assert first["totals"]["resources"][0] == {
        "name": "cpu",
        "unit": "",
        "used": 8300,
        "has": 15000,
    }
    assert [(each["job"], each["wait"]) for each in first["waiting"]] == [
        ("huge", "blocked"),
        ("wide", "backoff"),
    ]
    around = await ask("events", at=end - 5)
    listed = [each["position"] for each in around["events"]]
    assert [*listed, around["older"]] == list(range(end - 3, end - 26, -1))
