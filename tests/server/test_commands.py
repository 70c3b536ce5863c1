"""The client stands in for the engine: the same calls give the same answers and the same log."""

import asyncio
import inspect
import re
from datetime import timedelta

import pytest
from msgspec.structs import fields

from rota import (
    ClosedError,
    Config,
    ConflictError,
    Engine,
    InvalidInputError,
    Job,
    JobFileError,
    ManualClock,
    Node,
    Parameterized,
    Periodic,
    RotaError,
    Update,
    parse_jobs,
)
from rota.client import Client, UnreachableError, wire
from rota.scheduler.commands.calls import COMMANDS, Calls
from rota.server import create_app
from tests.server.harness import TOKENS, client_for, http_for

ODD = "a/../b c?d=e&f#g%2F+é\N{SNOWMAN}<i>"
METHODS = {kind.method() for kind in COMMANDS}


def parameters(function):
    return [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]


@pytest.mark.parametrize("name", ["heartbeat", "plan", "node_work", "job_of"])
def test_the_client_has_the_engines_signature(name):
    assert parameters(getattr(Client, name)) == parameters(getattr(Engine, name))


def test_each_method_has_its_commands_arguments_and_defaults():
    assert {name for name in vars(Calls) if not name.startswith("_")} == METHODS
    for kind in COMMANDS:
        own = {f.name: inspect.Parameter.empty if f.required else f.default for f in fields(kind)}
        given = {name: default for name, _, default in parameters(getattr(Calls, kind.method()))}
        assert own == {name: given[name] for name in given.keys() - {"self", "actor", "key"}}


async def every_command(caller, engine):
    """What each call answered. It goes through all of them, with names that are hard on URLs."""
    answers, used = [], set()

    async def call(name, *arguments, **options):
        used.add(name)
        actor = {"actor": "ops"} if name in METHODS else {}
        answers.append(await getattr(caller, name)(*arguments, **options, **actor))
        await engine.settle()

    def newest():
        return engine.state.allocations(ODD)[-1].id

    await call("configure", Config(retire_after=None))
    await call("update_config", {f"queues.{ODD}.weight": 2, "gang_patience": timedelta(hours=1)})
    await call("register_node", Node(ODD, heartbeat_ttl=timedelta(minutes=1)))
    await call("heartbeat", ODD)
    await call("plan", Job.single(ODD))
    await call("submit", Job.single(ODD, update=Update(canary=1)), key=ODD)
    await call("node_work", ODD)
    await call("report", newest(), "running", healthy=True)
    await call("submit", Job.single(ODD, cpu=7, update=Update(canary=1)), if_version=0)
    await call("job_of", newest())
    await call("report", newest(), "running", healthy=True)
    await call("promote", ODD, groups=["main"])
    await call("scale", ODD, "main", 2, if_version=1)
    await call("report", newest(), "failed", exit_code=3, message="a\u2028b\n\nc", reason="oom")
    await call("evaluate", ODD, force_reschedule=True)
    await call("stop_allocation", newest())
    await call("revert", ODD, 0)
    await call("annotate", ODD, "note", allocation=newest())
    await call("submit", Job.single("each", type="batch", parameterized=Parameterized()))
    await call("dispatch", "each")
    nightly = Job.single("nightly", type="batch", periodic=Periodic(crons=["0 3 * * *"]))
    shards = Job.single("shards", type="batch", items=[ODD, {"a": 1}], time_limit="90s")
    await call("submit_all", [Job.single("sum", type="batch", after=["shards"]), shards, nightly])
    await call("launch", "nightly")
    await call("stop_job", "shards")
    await call("retry", "shards", shards)
    await call("set_eligible", ODD, False)
    await call("drain", ODD, deadline=None, ignore_system_jobs=True)
    await call("cancel_drain", ODD)
    await call("stop_job", ODD)
    await call("mark_down", ODD)
    await call("wait", ODD)
    await call("redact", ODD)
    await call("remove_node", ODD)
    assert used >= METHODS
    return answers


def facts(records):
    """Fingerprints and digests are salted for each store."""
    return [(r.type, r.actor, re.sub("[0-9a-f]{64}", "", repr(r.event))) for r in records]


async def test_every_call_does_what_the_engines_does(admin, engine):
    async with Engine(":memory:", clock=ManualClock(engine.clock.now())) as twin:
        assert await every_command(admin, engine) == await every_command(twin, twin)
        expected = [record async for record in twin.history.records()]
    stored = [record async for record in engine.history.records()]
    assert facts(stored) == facts(expected)
    assert [record async for record in admin.records()] == stored
    stream = admin.subscribe()
    assert [await anext(stream) for _ in stored] == stored
    await stream.aclose()


REFUSED = [
    lambda to: to.scale("nobody", "main", 1),
    lambda to: to.scale("web", "main", -1),
    lambda to: to.scale("web", "main", True),
    lambda to: to.stop_job("web", if_version=7),
    lambda to: to.stop_job("web", key="used"),
    lambda to: to.stop_job("\ud800"),
    lambda to: to.submit(Job.single("x", priority=0)),
    lambda to: to.submit(Job.single("x", payload=float("nan"))),
    lambda to: to.submit("web"),
    lambda to: to.dispatch("web", payload=b"bytes"),
    lambda to: to.promote("web", groups="main"),
    lambda to: to.promote("web", groups=7),
    lambda to: to.report("a1", "lost"),
    lambda to: to.report("a1", "running", result=1),
    lambda to: to.report("a1", "complete", result={1, 2}),
    lambda to: to.drain("n1", deadline=5),
    lambda to: to.annotate("a", "b"),
    lambda to: to.heartbeat("nobody"),
    lambda to: to.wait("nobody"),
    lambda to: to.wait(""),
    lambda to: to.redact("nobody"),
    lambda to: to.node_work("nobody"),
    lambda to: to.job_of("a999"),
]


async def test_a_refusal_is_the_engines_own_error(admin, engine):
    await engine.submit(Job.single("web"), key="used")
    for call in REFUSED:
        errors = []
        for caller in (admin, engine):
            with pytest.raises(RotaError) as caught:
                await call(caller)
            errors.append((caught.type, str(caught.value), getattr(caught.value, "path", None)))
        assert errors[0] == errors[1]


async def test_a_key_gives_the_first_receipt_through_either_door(admin, engine):
    await admin.submit(Job.single("each", type="batch", parameterized=Parameterized()))
    first = await admin.dispatch("each", payload={"n": 1}, key="k")
    assert await admin.dispatch("each", payload={"n": 1}, key="k") == first
    assert await engine.dispatch("each", payload={"n": 1}, key="k") == first
    assert set(engine.state.jobs) == {"each", first.job}


async def test_wait_outlasts_the_servers_hold(admin, http, engine, monkeypatch):
    monkeypatch.setattr(wire, "HOLD_SECONDS", 0.005)
    await engine.register_node(Node("n1"))
    await engine.submit(Job.single("sum", type="batch"))
    await engine.settle()
    waiting = asyncio.create_task(admin.wait("sum"))
    for _ in range(3):
        assert (await http.get("/v1/wait?job=sum")).status_code == 204
    await engine.report(engine.state.allocations()[0].id, "complete", result=[42])
    assert (await waiting).result == [42]
    assert (await http.get("/v1/wait?job=sum&timeout=0")).json()["status"] == "succeeded"


async def test_wait_can_last_until_the_stopped_tasks_have_exited(admin, http, engine):
    await engine.register_node(Node("n1"))
    await engine.submit(Job.single("web", count=2))
    await engine.settle()
    await engine.stop_job("web")
    waiting = [asyncio.create_task(each.wait("web", exited=True)) for each in (admin, engine)]
    for each in engine.state.allocations():
        assert (await admin.wait("web")).status == "stopped"
        assert (await http.get("/v1/wait?job=web&exited=true&timeout=0")).status_code == 204
        assert not any(task.done() for task in waiting)
        await engine.report(each.id, "complete")
    assert await asyncio.gather(*waiting) == [await engine.wait("web")] * 2


async def test_node_work_is_held_until_there_is_news(connect, engine):
    agent = await connect("n1")
    await agent.register_node(Node("n1"))
    first = await agent.node_work("n1")
    assert (await agent.node_work("n1", after=first.position, timeout=0)).allocations == ()
    waiting = asyncio.create_task(agent.node_work("n1", after=first.position))
    await engine.submit(Job.single("web"))
    assert [each.job for each in (await waiting).allocations] == ["web"]


HCL = """
variable "n" { type = number }
job "web" {
  group "app" {
    count = var.n
    task "main" { driver = "docker" }
  }
}
"""
TWO = """
- {id: one, groups: [{name: g, tasks: [{name: t}]}]}
- {id: two, groups: [{name: g, tasks: [{name: t}]}]}
"""


async def test_job_text_is_read_and_submitted(admin, engine):
    (receipt,) = (await admin.submit_text(HCL, variables={"n": "3"})).receipts
    assert engine.state.job(receipt.job).spec.groups[0].count == 3
    first = await admin.submit_text(TWO, variables={"n": "3"}, key="k")
    assert [each.job for each in first.receipts] == ["one", "two"]
    assert first.warnings == ("<text>: only HCL has variables, so those given are ignored",)
    assert (await admin.submit_text(TWO, key="k")).receipts == first.receipts


async def test_job_text_reads_no_file_and_its_faults_have_a_place(admin, engine, tmp_path):
    (tmp_path / "driver").write_text("docker")
    text = HCL.replace('"docker"', f'file("{tmp_path}/driver")')
    with pytest.raises(JobFileError, match="file") as caught:
        await admin.submit_text(text, source="web.hcl", variables={"n": "1"})
    assert (caught.value.source, caught.value.line) == ("web.hcl", 6)
    with pytest.raises(InvalidInputError, match="if_version is for one job"):
        await admin.submit_text(TWO, if_version=0)
    with pytest.raises(InvalidInputError, match="priority"):
        await admin.submit_text(TWO.replace("id: two", "id: two, priority: 0"))
    assert not engine.state.jobs


async def test_a_text_goes_in_whole_or_not_at_all(admin, engine):
    await engine.submit(Job.single("two", type="batch"))
    with pytest.raises(ConflictError, match="cannot become a service"):
        await admin.submit_text(TWO)
    assert set(engine.state.jobs) == {"two"}


async def test_each_job_of_a_text_has_its_own_receipt(admin):
    await admin.submit_text(TWO)
    receipts = (await admin.submit_text(TWO.replace("id: two", "id: two, priority: 9"))).receipts
    assert [(e.job, e.changed, e.version) for e in receipts] == [
        ("one", False, 0),
        ("two", True, 1),
    ]


async def test_the_keys_that_the_first_release_gave_a_text_still_match(admin, engine):
    jobs = zip(parse_jobs(TWO), ["k", "k/1"], strict=True)
    first = tuple([await engine.submit(job, key=key) for job, key in jobs])
    assert (await admin.submit_text(TWO, key="k")).receipts == first
    assert set(engine.state.jobs) == {"one", "two"}


DEEP = b'{"job": "j", "payload": ' + b"[" * 100_000 + b"]" * 100_000 + b"}"


BAD_BODIES = [
    ("scale", b"", "empty"),
    ("scale", b"{", "truncated"),
    ("scale", b"[]", "Expected `object`"),
    ("scale", b'{"job": "\xff"}', "cannot be used"),
    ("scale", b'{"job": "j", "group": "g"}', "missing required field `count`"),
    ("scale", b'{"job": "j", "group": "g", "count": "1"}', "$.count"),
    ("scale", b'{"job": "j", "group": "g", "count": 99999999999999999999999}', "64 bits"),
    ("drain", b'{"node": "n", "deadline": "soon"}', "$.deadline"),
    ("submit", b'{"job": {"id": "j", "groups": [], "colour": 1}}', "unknown field `colour`"),
    ("dispatch", DEEP, "nested"),
]


async def test_a_bad_body_gets_400_with_the_cause(http):
    json = {"Content-Type": "application/json; charset=utf-8"}
    for route, body, cause in BAD_BODIES:
        answer = await http.post(f"/v1/{route}", content=body, headers=json)
        assert (answer.status_code, answer.json()["error"]["code"]) == (400, "invalid_input")
        assert cause in answer.json()["error"]["message"]


async def test_a_body_from_a_file_with_a_byte_order_mark(http, engine):
    body = '{"node":\r\n {"name": "né"}}\r\n'.encode("utf-8-sig")
    await http.post("/v1/register_node", content=body, headers={"Content-Type": "application/json"})
    assert list(engine.state.nodes) == ["né"]


async def test_a_bad_field_comes_with_its_path(http):
    group = {"name": "g", "count": -1, "tasks": [{"name": "t"}]}
    answer = await http.post("/v1/submit", json={"job": {"id": "j", "groups": [group]}})
    assert answer.json()["error"]["path"] == ["groups", 0, "count"]


async def test_a_body_that_a_foreign_page_could_send_is_refused(http):
    plain = {"Content-Type": "text/plain"}
    answer = await http.post("/v1/configure", content='{"config": {}}', headers=plain)
    assert answer.status_code == 415


async def test_a_body_past_the_limit_is_refused_without_being_read_to_its_end(engine):
    async def endless():
        while True:
            yield b" " * 100

    app = create_app(engine, tokens=TOKENS, max_body_bytes=500)
    async with http_for(app, "ops") as http, client_for(app, "ops") as client:
        json = {"Content-Type": "application/json"}
        assert (await http.post("/v1/submit", content=endless(), headers=json)).status_code == 413
        with pytest.raises(InvalidInputError, match="limit of 500 bytes"):
            await client.submit(Job.single("big", payload="x" * 500))


async def test_an_internal_error_is_logged_and_not_told(http, engine, monkeypatch, caplog):
    async def broken(job):
        raise KeyError("inner detail")

    monkeypatch.setattr(engine, "plan", broken)
    answer = await http.post("/v1/plan", json={"job": {"id": "j", "groups": []}})
    assert answer.status_code == 500
    assert "inner detail" not in answer.text
    assert "inner detail" in caplog.text


async def test_a_closed_server_may_come_back_but_a_closed_client_does_not(app, engine):
    async with client_for(app, "ops") as client:
        await engine.__aexit__()
        with pytest.raises(UnreachableError, match="closed"):
            await client.stop_job("web")
    with pytest.raises(ClosedError):
        await client.stop_job("web")
