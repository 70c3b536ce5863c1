"""The client of the first release refuses all that it does not know, and must go on working."""

import json
from copy import deepcopy
from pathlib import Path

import httpx
import pytest

from rota import Engine, Job, Node, Update
from rota.server import create_app, first_release
from rota.server.first_release import PINNED, SUBSTITUTES, fit_answer
from tests.compatibility.wire_types import describe
from tests.server.harness import SECRETS, TOKENS, bearer, served

HERE = Path(__file__).parent


async def use_newer_features(engine):
    """Each feature that shows on the wire belongs here, so that the old client meets it."""
    await engine.register_node(Node("spare", drivers=["idle"]))
    await engine.submit(Job.single("web", driver="idle", env={"A": "b"}))
    await engine.submit(Job.single("erased", driver="idle", env={"A": "b"}, update=Update()))
    await engine.settle()
    await engine.redact("erased")  # a new reason for a deployment's end
    await engine.report(engine.state.allocations("erased")[0].id, "failed", errors=["OSError"])
    await engine.submit(Job.single("shards", type="batch", driver="work", items=[1]))
    await engine.settle()


async def test_the_real_old_client_and_agent_work_with_this_server(old_release):
    async with Engine(":memory:") as engine, served(create_app(engine, tokens=TOKENS)) as url:
        await use_newer_features(engine)
        printed = await old_release.run(HERE / "old_client.py", url, SECRETS["ops"], SECRETS["n1"])
        seen = json.loads(printed)
        stored = [each async for each in engine.history.records(until=seen["records"][-1][0])]
    assert (seen["good"], seen["fail"]) == (["succeeded", "good"], ["failed", None])
    assert "web" in seen["work"]
    assert engine.state.node("n1").spec.agent_release == 1
    assert engine.state.allocations("shards") == []
    assert seen["records"] == [[e.position, e.type] for e in stored if e.type in PINNED["events"]]


async def test_the_description_is_that_of_the_real_release(old_release):
    assert json.loads(await old_release.run(HERE / "wire_types.py")) == PINNED


def unreadable(now, substitutes):
    """What the old client could be sent and not read. Types are paired by place, not by name."""
    pairs = {(kind, now["routes"][route]) for route, kind in PINNED["routes"].items()}
    pairs |= {(kind, kind) for kind in PINNED["events"]}
    faults, waiting = [], list(pairs)
    while waiting:
        old, new = (name.removeprefix("{}") for name in waiting.pop())
        if old in PINNED["enums"]:
            known, mapped = PINNED["enums"][old], substitutes.get(old, {})
            faults += [f"{old}: {v}" for v in now["enums"][new] if mapped.get(v, v) not in known]
        for field, kind in PINNED["structs"].get(old, {}).items():
            if (other := now["structs"][new].get(field)) is None:
                faults.append(f"{old} lost {field}")
            elif kind and (kind, other) not in pairs:
                pairs.add((kind, other))
                waiting.append((kind, other))
    return faults


def test_every_new_enum_value_has_a_substitute():
    assert unreadable(describe(), SUBSTITUTES) == [], "see rota/server/first_release.py"


def test_a_value_without_a_substitute_is_noticed():
    later = deepcopy(PINNED)
    later["enums"]["Lifecycle"].append("later")
    assert unreadable(later, {}) == ["Lifecycle: later"]
    assert unreadable(later, {"Lifecycle": {"later": "unheard_of"}}) == ["Lifecycle: later"]
    assert unreadable(later, {"Lifecycle": {"later": "main"}}) == []


@pytest.mark.parametrize(
    ("headers", "sees_all"),
    [
        ({}, False),
        ({"User-Agent": "proxy", "Rota-Release": "1"}, False),
        ({"Rota-Release": "2"}, True),
        ({"User-Agent": "curl/8.5.0"}, True),
        ({"User-Agent": "Mozilla/5.0"}, True),
    ],
)
async def test_only_the_old_client_gets_less(headers, sees_all):
    async with Engine(":memory:") as engine:
        await use_newer_features(engine)
        app = create_app(engine, tokens=TOKENS)
        transport = httpx.ASGITransport(app, root_path="/rota")
        async with httpx.AsyncClient(transport=transport, headers=bearer("ops") | headers) as http:
            answer = await http.get("http://host/rota/v1/records?type=LeaderElected")
    assert ("rules" in answer.json()["items"][0]["event"]) == sees_all
    assert int(answer.headers["Content-Length"]) == len(answer.content)


@pytest.mark.parametrize(
    ("headers", "body", "release"),
    [
        ({}, {"key": None}, 1),
        ({"Rota-Release": "1"}, {}, 1),
        ({}, {}, None),
        ({"Rota-Release": "2"}, {"key": None}, None),
        ({"User-Agent": "curl/8.5.0"}, {"key": None}, None),
    ],
)
async def test_only_the_old_clients_node_is_marked(headers, body, release):
    async with Engine(":memory:") as engine:
        transport = httpx.ASGITransport(create_app(engine, tokens=TOKENS))
        async with httpx.AsyncClient(transport=transport, headers=bearer("n1") | headers) as http:
            await http.post("http://host/v1/register_node", json={"node": {"name": "n1"}, **body})
        assert engine.state.node("n1").spec.agent_release == release


@pytest.mark.parametrize(
    ("headers", "has_agent", "release"),
    [({}, True, 1), ({}, False, None), ({"Rota-Release": "2"}, True, None)],
)
async def test_an_old_agent_that_an_old_server_registered_is_marked_by_its_heartbeat(
    headers, has_agent, release
):
    async with Engine(":memory:") as engine:
        await engine.register_node(Node("n1"))
        await engine.annotate("rota/agent", "its id" if has_agent else None, node="n1")
        await engine.set_eligible("n1", False)
        transport = httpx.ASGITransport(create_app(engine, tokens=TOKENS))
        async with httpx.AsyncClient(transport=transport, headers=bearer("n1") | headers) as http:
            await http.post("http://host/v1/heartbeat", json={"node": "n1"})
        node = engine.state.node("n1")
        assert (node.spec, node.eligible) == (Node("n1", agent_release=release), False)


def record(**event):
    return {"type": event["type"], "event": event}


def submitted(lifecycle, **more):
    task = {"name": "t", "lifecycle": lifecycle, "config": {"lifecycle": "later"}, **more}
    spec = {"id": "j", "groups": [{"name": "g", "tasks": [task], **more}], **more}
    return record(type="JobSubmitted", job="j", spec=spec, **more)


def configured(**more):
    return record(type="ConfigChanged", config={"queues": {"ml": {"weight": 2.0, **more}}})


async def fitted(route, body):
    sent = []

    async def keep(message):
        sent.append(message)

    send = fit_answer(keep, route, [(b"user-agent", b"python-httpx/0.28.1")])
    await send({"type": "http.response.start", "status": 200, "headers": []})
    await send({"type": "http.response.body", "body": body.encode()})
    return sent[1]["body"].decode()


async def test_what_comes_later_is_omitted_skipped_or_mapped(monkeypatch):
    monkeypatch.setattr(first_release, "SUBSTITUTES", {"Lifecycle": {"later": "main"}})
    new = [submitted("later", extra=1), record(type="Later"), configured(extra=1)]
    old = [submitted("main"), None, configured()]

    page = await fitted("/v1/records", json.dumps({"items": new, "next": 3}))
    assert json.loads(page) == {"items": [old[0], old[2]], "next": 3}

    def stream(records):
        texts = [each and json.dumps(each, separators=(",", ":")) for each in records]
        lines = [f"data: {text}\n" if text else "" for text in texts]
        return "".join(f"id: {id}\n{line}\n" for id, line in enumerate(lines))

    assert await fitted("/v1/events", stream(new)) == stream(old)
