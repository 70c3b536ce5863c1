"""Who may call what. The routes are read from the app, so a new one is tested or fails here."""

import re

import pytest

from rota import ConflictError, Group, Job, Node, NotFoundError, OutputUpdate, Task
from rota.client import AccessError
from rota.server import create_app
from rota.server.tokens import Role
from tests.server.harness import ROLES, SECRETS, TOKENS, bearer, http_for

READERS, OWNERS = {"read", "submit", "admin"}, {"submit", "admin"}
AGENTS, ADMINS = {"agent", "admin"}, {"admin"}
READS = """state nodes jobs allocations evaluations node job allocation why runs diff usage records
    spec_of events wait summaries/jobs summaries/nodes openapi.json store/tip store/entries
    store/position store/snapshots store/snapshot store/cut store/catalogue store/base"""
# test_teams.py tries each of these on the caller's own job, and on another queue's.
OWNER_CALLS = """submit submit_all submit_text plan scale revert stop_job evaluate promote dispatch
    retry launch redact stop_allocation results attachment output store/attachment store/output"""
AGENT_CALLS = """register_node heartbeat mark_down set_eligible report node_work job_of
    item_of inputs_of input_of send_output reports"""
ADMIN_CALLS = """drain cancel_drain remove_node configure update_config
    store/index_fault store/salt store/attachments"""
ALLOWED = {
    "/metrics": READERS,
    "/v1/annotate": AGENTS | OWNERS,
    **{f"/v1/{name}": READERS for name in READS.split()},
    **{f"/v1/{name}": OWNERS for name in OWNER_CALLS.split()},
    **{f"/v1/{name}": AGENTS for name in AGENT_CALLS.split()},
    **{f"/v1/{name}": ADMINS for name in ADMIN_CALLS.split()},
}
OPEN = {"/health", "/", "/ui/static/{name:str}"}
CANARY = "canary-7f3a"


def handlers(app):
    for route in app._litestar.routes:
        for method, (handler, _) in route.route_handler_map.items():
            yield method, route.path, handler


def is_of_the_page(handler):
    return handler.fn.__module__.startswith("rota.ui.")


def guarded(app):
    """Each method and path that needs a token, with the roles that it is for."""
    for method, path, handler in handlers(app):
        concrete = re.sub(r"\{.*?\}", "x", path)
        if method == "OPTIONS":
            yield method, concrete, ADMINS
        elif path not in OPEN:
            yield method, concrete, READERS if is_of_the_page(handler) else ALLOWED[path]


def test_every_route_is_listed(app):
    own = {p for m, p, h in handlers(app) if m != "OPTIONS" and not is_of_the_page(h)}
    assert own == ALLOWED.keys() | {"/health"}
    assert {p for _, p, handler in handlers(app) if handler.opt.get("public")} == OPEN


WRONG_HEADERS = [
    None,
    "Bearer not-one-of-the-tokens",
    f"Bearer {SECRETS['ops'][:-1]}",
    f"Basic {SECRETS['ops']}",
    b"Bearer \xff\xfe",
    "Bearer",
]


async def test_each_route_refuses_a_missing_or_wrong_token(app, engine):
    for header in WRONG_HEADERS:
        before, headers = engine.state, {} if header is None else {"Authorization": header}
        async with http_for(app) as http:
            for method, path, _ in guarded(app):
                answer = await http.request(method, path, headers=headers, json={})
                assert (method, path, answer.status_code) == (method, path, 401)
                assert answer.headers["WWW-Authenticate"] == "Bearer"
                assert "secret-of" not in answer.text
            assert (await http.get("/health", headers=headers)).json() == {
                "status": "ok",
                "leader": True,
            }
        assert engine.state is before


@pytest.mark.parametrize("role", Role)
async def test_each_route_admits_just_its_roles(app, role):
    name = next(name for name in ROLES if ROLES[name] == role)
    async with http_for(app, name) as http:
        for method, path, roles in guarded(app):
            status = (await http.request(method, path, json={})).status_code
            expected = {200, 204, 400, 404} if role in roles else {403}
            assert status in expected, (method, path)


@pytest.fixture
async def placed(engine):
    """The id of the allocation on each node. Each runs its own group of one job."""
    groups = []
    for name in ("n1", "n2"):
        await engine.register_node(Node(name, drivers=[name]))
        task = Task("t", driver=name, env={"KEY": f"{CANARY}-{name}"}, config={"c": CANARY})
        groups.append(Group(f"for-{name}", tasks=[task]))
    await engine.submit(Job("web", type="batch", groups=groups, payload=CANARY))
    await engine.settle()
    return {each.node: each.id for each in engine.state.allocations()}


AGENT_ACTS = [
    lambda agent, node, _: agent.register_node(Node(node, drivers=[node], cpu=5000)),
    lambda agent, node, _: agent.heartbeat(node),
    lambda agent, node, _: agent.set_eligible(node, False),
    lambda agent, node, _: agent.set_eligible(node, True),
    lambda agent, node, _: agent.annotate("rota/agent", "x", node=node),
    lambda agent, node, _: agent.node_work(node),
    lambda agent, _, id: agent.job_of(id),
    lambda agent, _, id: agent.send_output(id, OutputUpdate(text="x")),
    lambda agent, _, id: agent.report(id, "running"),
    lambda agent, node, _: agent.mark_down(node),
]


async def test_an_agent_acts_for_its_own_node_only(connect, engine, placed):
    agent = await connect("n1")
    for call in AGENT_ACTS:
        await engine.settle()
        before = engine.state
        with pytest.raises(AccessError, match="only for the node 'n1'"):
            await call(agent, "n2", placed["n2"])
        assert engine.state is before
        await call(agent, "n1", placed["n1"])


async def test_an_agent_annotates_only_under_its_own_names(connect, placed):
    agent = await connect("n1")
    for name, subject in [
        ("owner", {"node": "n1"}),
        ("rota/agent", {"job": "web"}),
        ("rota/agent", {"allocation": placed["n1"]}),
        ("rota/agent", {"node": "n1", "job": "web"}),
        ("rota/agent", {}),
    ]:
        with pytest.raises(AccessError):
            await agent.annotate(name, "x", **subject)


async def test_an_agent_lifts_its_own_cordon_but_not_an_admins(connect, admin, engine, placed):
    agent = await connect("n1")
    await agent.set_eligible("n1", False)
    assert (await agent.set_eligible("n1", True)).changed
    await admin.set_eligible("n1", False)
    await agent.set_eligible("n1", False)
    with pytest.raises(ConflictError, match="by another"):
        await agent.set_eligible("n1", True)
    assert not engine.state.node("n1").eligible


async def test_an_unknown_allocation_is_not_found_rather_than_forbidden(connect):
    with pytest.raises(NotFoundError):
        await (await connect("n1")).report("a999", "running")


async def test_an_agent_cannot_use_up_an_admins_key(connect, admin, placed):
    agent = await connect("n1")
    first = await agent.report(placed["n1"], "running", key="deploy-1")
    assert await agent.report(placed["n1"], "running", key="deploy-1") == first
    assert (await admin.stop_job("web", key="deploy-1")).changed


async def test_an_agent_gets_the_secrets_of_its_own_group_only(connect, admin, engine, placed):
    job = await (await connect("n1")).job_of(placed["n1"])
    assert job.payload == CANARY
    assert [group.tasks[0].env for group in job.groups] == [{"KEY": f"{CANARY}-n1"}]
    assert await admin.job_of(placed["n1"]) == await engine.job_of(placed["n1"])


@pytest.mark.parametrize("name", ["viewer", "ml"])
async def test_a_reader_sees_no_attachment_on_any_route(app, engine, placed, name):
    for id in placed.values():
        await engine.report(id, "complete", result=CANARY)
    queries = {
        "/v1/job": "id=web",
        "/v1/allocation": f"id={placed['n1']}",
        "/v1/node": "name=n1",
        "/v1/why": "name=web",
        "/v1/runs": "job=web",
        "/v1/wait": "job=web",
        "/v1/spec_of": "job=web",
        "/v1/diff": "before=0",
        "/v1/store/position": "time_us=0",
        "/v1/store/snapshot": "position=1",
    }
    async with http_for(app, name) as http:
        for path in (path for path, roles in ALLOWED.items() if roles is READERS):
            answer = await http.get(f"{path}?{queries.get(path, '')}")
            assert (path, answer.status_code) == (path, 200)
            assert CANARY not in answer.text, path


async def test_results_and_attachments_are_for_admins_who_ask(connect, admin, http, engine, placed):
    for id in placed.values():
        await engine.report(id, "complete", result=CANARY)
    viewer, digest = await connect("viewer"), engine.state.job("web").spec.sealed["payload"]
    assert (await http.get("/v1/wait?job=web")).json()["results"] == {}
    assert list((await admin.wait("web")).results.values()) == [CANARY, CANARY]
    assert await admin.attachment(digest) == CANARY
    assert (await viewer.wait("web", results=False)).status == "succeeded"
    with pytest.raises(AccessError, match="results"):
        await viewer.wait("web")
    for caller in (viewer, await connect("n1")):
        with pytest.raises(AccessError):
            await caller.attachment(digest)
        # A job that names another's digest would have its content handed to an agent.
        for send in (caller.submit, caller.plan):
            with pytest.raises(AccessError):
                await send(Job.single("copy", sealed={"payload": digest}))


async def test_the_actor_is_the_tokens_name_and_no_secret_is_logged(admin, http, engine):
    receipt = await admin.register_node(Node("n1"), actor="somebody-else")
    assert (await engine.history.record(receipt.position)).actor == "ops"
    forged = await http.post("/v1/mark_down", json={"node": "n1", "actor": "somebody-else"})
    assert "unknown field `actor`" in forged.json()["error"]["message"]
    assert "secret-of" not in repr([record async for record in engine.history.records()] + TOKENS)


async def test_a_body_is_not_read_before_the_token_is_known(engine):
    async def body():
        raise AssertionError("the body was read")
        yield b""

    async with http_for(create_app(engine, tokens=TOKENS)) as http:
        assert (await http.post("/v1/submit", content=body())).status_code == 401
        answer = await http.post("/v1/submit", content=body(), headers=bearer("viewer"))
        assert answer.status_code == 403
