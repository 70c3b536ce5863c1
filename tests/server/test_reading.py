"""States, questions, records and metrics."""

from datetime import datetime, timedelta

import msgspec
import pytest
from prometheus_client.parser import text_string_to_metric_families

from rota import (
    Config,
    Engine,
    History,
    InvalidInputError,
    Job,
    Node,
    NotFoundError,
    Port,
    Preemption,
    Queue,
)
from rota.client import reading
from rota.explain.views import state_json
from rota.scheduler.builtin.scheduler import BuiltinScheduler
from rota.server import create_app
from tests.server.harness import TOKENS, client_for, http_for

ODD = "team/../web?x=1&y#z%2F +é"


@pytest.fixture
async def past(engine, monkeypatch):
    """The state before the cluster's second job."""
    monkeypatch.setattr(reading, "_PAGE", 5)
    for name in ("n1", ODD):
        await engine.register_node(Node(name, cpu=700))
    await engine.submit(Job.single(ODD, count=12))
    await engine.settle()
    then = engine.state
    await engine.clock.advance(timedelta(minutes=1))
    await engine.submit(Job.single("late", count=3))
    await engine.settle()
    return then


def plain(value):
    return msgspec.json.decode(msgspec.json.encode(value))


async def test_the_state_now_and_in_the_past_is_what_the_command_line_shows(admin, engine, past):
    assert await admin.state() == state_json(engine.state)
    for at in (past.position, str(past.position), past.time + timedelta(seconds=1)):
        assert await admin.state(at=at) == state_json(past)
    for scope in ({"job": "late"}, {"node": ODD}):
        assert await admin.state(**scope) == state_json(engine.state, **scope)


async def test_pages_stay_at_one_position_while_the_state_moves_on(http, engine, past):
    expected, seen, query = state_json(engine.state)["allocations"], [], {"limit": 7}
    for _ in range(2):
        page = (await http.get("/v1/allocations", params=query)).json()
        seen += page["items"]
        query |= {"at": page["position"], "after": page["next"]}
        await engine.stop_job(ODD)
    assert (seen, page["next"]) == (expected, None)


async def test_single_rows(http, engine, past):
    view = state_json(past)
    for route, table, key in [
        ("job", "jobs", "id"),
        ("node", "nodes", "name"),
        ("allocation", "allocations", "id"),
    ]:
        row = view[table][-1]
        answer = await http.get(f"/v1/{route}", params={key: row[key], "at": past.position})
        assert answer.json() == row
    assert (await http.get(f"/v1/job?id=late&at={past.position}")).status_code == 404


async def test_questions_get_the_historys_answers(admin, engine, past):
    history, at = engine.history, past.position
    for ask in (
        lambda of: of.why("late"),
        lambda of: of.why(f"{ODD}.main[0]", at=at, steps=2),
        lambda of: of.why("late", not_on=ODD),
        lambda of: of.runs(ODD, at=at),
        lambda of: of.diff(at),
        lambda of: of.diff(None, at, job="late"),
    ):
        remote, local = await ask(admin), await ask(history)
        assert (type(remote), plain(remote)) == (type(local), plain(local))
    for filters in (
        {"job": ODD, "types": ["AllocationPlaced", "JobSubmitted"]},
        {"node": ODD, "after": 5, "until": at},
        {"actor": "user"},
    ):
        expected = [record async for record in history.records(**filters)]
        assert expected
        assert [record async for record in admin.records(**filters)] == expected


BAD_QUERIES = [
    ("state?at=yesterdayish", 400, "no point in the log"),
    ("state?at=999999", 404, "outside the log"),
    (f"state?at={10**30}", 404, "outside the log"),
    ("state?att=3", 400, "no parameter 'att'; this takes at"),
    ("records?types=JobStopped", 400, "allocation, type, actor"),
    ("jobs?limit=0", 400, "limit"),
    ("jobs?limit=1001", 400, "limit"),
    ("allocations?job=nobody", 404, "no job 'nobody'"),
    ("why", 400, "'name'"),
    ("why?name=nobody", 404, "nobody"),
    ("job?id=%00%ff", 404, "no job"),
    ("why?name=x&steps=0", 400, "steps"),
    (f"why?name={'x' * 5000}", 400, "name"),
    ("records?type=JobSubmited", 400, "JobSubmitted"),
    ("events?type=JobSubmited", 400, "JobSubmitted"),
    ("events?after=-1", 400, "after"),
    ("wait?job=x&timeout=nan", 400, "timeout"),
    ("attachment?digest=x", 400, "digest"),
    ("nothing", 404, "no such route"),
]


async def test_a_bad_query_gets_its_cause(http):
    for path, status, cause in BAD_QUERIES:
        answer = await http.get(f"/v1/{path}")
        assert answer.status_code == status, path
        assert cause in answer.json()["error"]["message"]


async def test_the_client_refuses_a_time_with_no_zone(admin):
    with pytest.raises(InvalidInputError, match="no zone"):
        await admin.state(at=datetime(2030, 1, 1))
    with pytest.raises(NotFoundError):
        await admin.state(at=-1)


async def test_a_history_alone_serves_the_reads_and_follows_the_writer(tmp_path):
    async with Engine(tmp_path / "c.db") as engine, History(tmp_path / "c.db") as history:
        app = create_app(history, tokens=TOKENS, stream_seconds=0.05)
        assert not any("POST" in route.methods for route in app._litestar.routes)
        async with client_for(app, "viewer") as viewer, http_for(app, "viewer") as http:
            stream = viewer.subscribe(types=["NodeRegistered"])
            await engine.register_node(Node("n1"))
            assert (await anext(stream)).event.node == "n1"
            await stream.aclose()
            assert await viewer.state() == state_json(engine.state)
            assert (await http.get("/health")).json() == {"status": "ok", "leader": False}
            assert (await scrape(http))["rota_nodes", "ready"] == 1


async def test_the_openapi_description_covers_the_routes(http):
    schema = (await http.get("/v1/openapi.json")).json()
    submit = schema["paths"]["/v1/submit"]["post"]
    assert "$ref" in submit["requestBody"]["content"]["application/json"]["schema"]
    assert set(submit["responses"]) == {"200", "default"}
    assert {"Job", "Receipt", "Failure"} <= schema["components"]["schemas"].keys()


async def scrape(http):
    families = text_string_to_metric_families((await http.get("/metrics")).text)
    samples = (sample for family in families for sample in family.samples)
    return {(s.name, *s.labels.values()) if s.labels else s.name: s.value for s in samples}


async def test_metrics_count_the_whole_log_once(http, engine):
    await engine.configure(Config(preemption=Preemption(service=True)))
    await engine.register_node(Node("n1", cpu=1000))
    await engine.submit(Job.single("low", cpu=900, priority=10))
    await engine.settle()
    assert (await scrape(http))["rota_placements_total"] == 1
    await engine.submit(Job.single("high", cpu=900, priority=90, ports=[Port("p", static=80)]))
    await engine.submit(Job.single("huge", cpu=9000))
    await engine.settle()
    await engine.register_node(Node("n1", cpu=1000, reserved_ports=[80]))
    await engine.settle()
    expected = {
        "rota_placements_total": 2,
        "rota_preemptions_total": 1,
        "rota_port_collisions_total": 1,
        "rota_plan_refusals_total": 0,
        "rota_blocked_evaluations": sum(
            each.status == "blocked" for each in engine.state.evaluations.values()
        ),
        "rota_live_allocations": 2,
        "rota_log_position": engine.state.position,
        "rota_leader": 1,
        ("rota_nodes", "ready"): 1,
        ("rota_nodes", "down"): 0,
    }
    assert expected["rota_blocked_evaluations"] > 0
    async with http_for(create_app(engine, tokens=TOKENS), "viewer") as restarted:
        for metrics in (await scrape(http), await scrape(http), await scrape(restarted)):
            assert {name: metrics[name] for name in expected} == expected
    before = (await scrape(http))["rota_commit_seconds_count"]
    await engine.annotate("a", "b", node="n1")
    assert (await scrape(http))["rota_commit_seconds_count"] == before + 1


async def test_evaluation_latency_runs_from_ready_to_answered(http, engine):
    await engine.configure(Config(paused=True))
    await engine.submit(Job.single("web"))
    await engine.clock.advance(timedelta(seconds=7))
    assert (await scrape(http))["rota_ready_evaluations"] == 1
    await engine.configure(Config())
    await engine.clock.advance(timedelta(seconds=100))  # being blocked is no latency
    await engine.register_node(Node("n1"))
    await engine.settle()
    metrics = await scrape(http)
    assert metrics["rota_evaluation_seconds_count"] == 2
    assert metrics["rota_evaluation_seconds_sum"] == 7


async def test_refused_plans_are_counted():
    class Astray(BuiltinScheduler):
        first = True

        async def plan(self, request):
            plan, first, self.first = await super().plan(request), self.first, False
            astray = tuple(msgspec.structs.replace(p, node="nowhere") for p in plan.placements)
            return msgspec.structs.replace(plan, placements=astray) if first else plan

    async with Engine(":memory:", schedulers=Astray()) as engine:
        await engine.register_node(Node("n1"))
        await engine.submit(Job.single("web"))
        await engine.settle()
        async with http_for(create_app(engine, tokens=TOKENS), "viewer") as http:
            assert (await scrape(http))["rota_plan_refusals_total"] == 1


async def test_only_type_may_be_given_twice(http, engine):
    await engine.register_node(Node("n1"))
    await engine.submit(Job.single("web"))
    twice = await http.get("/v1/records?job=web&job=api")
    assert twice.status_code == 400
    assert twice.json()["error"]["message"] == "the parameter 'job' can be given only once"
    both = await http.get("/v1/records?type=JobSubmitted&type=NodeRegistered")
    assert [row["type"] for row in both.json()["items"]] == ["NodeRegistered", "JobSubmitted"]


async def test_metrics_give_each_queues_share_demand_and_wait(http, engine):
    await engine.configure(Config(queues={"ml": Queue(weight=3), "idle": Queue()}))
    await engine.register_node(Node("n1", cpu=4000))
    for queue in ('odd "name"', "ml"):
        await engine.submit(Job.single(queue[:2], queue=queue, cpu=1000, count=3))
        await engine.settle()
    await engine.clock.advance(timedelta(seconds=90))
    names = ("share", "due_share", "demand", "blocked_jobs", "wait_seconds")
    metrics = await scrape(http)
    for queue, expected in {
        "ml": [0.25, 0.75, 0.75, 1, 90],
        'odd "name"': [0.75, 0.25, 0.75, 0, 0],
        "idle": [0] * 5,
    }.items():
        assert [metrics[f"rota_queue_{name}", queue] for name in names] == expected
    await engine.stop_job("od")
    assert ("rota_queue_share", 'odd "name"') not in await scrape(http)
