"""The app as a guest in another."""

import logging

import httpx
import prometheus_client
import pytest
from fastapi import FastAPI
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.routing import Mount

from rota import Engine, InvalidInputError, Node
from rota.client import Client
from rota.server import Caller, create_app
from tests.server.harness import SECRETS, TOKENS, bearer, client_for, http_for


def in_fastapi(prefix, app):
    host = FastAPI()
    host.mount(prefix, app)
    return host


def in_starlette(prefix, app):
    return Starlette(routes=[Mount(prefix, app)])


@pytest.mark.parametrize("mount", [in_fastapi, in_starlette])
async def test_it_mounts_under_any_prefix(app, engine, mount):
    for prefix in ("", "/rota", "/v1", "/a/b c/é", "/{tenant}/jobs"):
        actual = prefix.replace("{tenant}", "acme")
        async with client_for(mount(prefix, app), "ops", actual) as client:
            await client.register_node(Node("n1", meta={"at": prefix}))
            (node,) = (await client.state())["nodes"]
            assert node["spec"]["meta"] == {"at": prefix}


async def test_the_page_is_served_under_the_prefix(app):
    async with http_for(in_fastapi("/rota", app)) as http:
        answer = await http.get("/rota", follow_redirects=True)
        assert (answer.status_code, answer.url.path) == (200, "/rota/")
        assert answer.headers["Content-Type"].startswith("text/html")


async def test_it_works_behind_a_proxy_that_strips_a_prefix(app):
    transport = httpx.ASGITransport(in_fastapi("/rota", app), root_path="/api")
    async with Client("http://host/rota", token=SECRETS["ops"], transport=transport) as client:
        assert (await client.register_node(Node("n1"))).changed


async def test_it_is_made_before_its_engine_opens_and_outlives_it():
    engine = Engine(":memory:")
    async with http_for(in_fastapi("/rota", create_app(engine, tokens=TOKENS)), "ops") as http:

        async def statuses():
            paths = ("health", "v1/state", "v1/records", "v1/events?after=-1", "metrics")
            return [(await http.get(f"/rota/{path}")).status_code for path in paths]

        assert await statuses() == [503, 503, 503, 400, 503]
        async with engine:
            assert await statuses() == [200, 200, 200, 400, 200]
        assert await statuses() == [503, 503, 503, 400, 503]


async def test_the_hosts_guard_decides_on_its_own_scope(engine):
    async def guard(scope):
        request = Request(scope)
        assert request.app is host
        role = request.cookies.get("role")
        return Caller("from-session", role=role) if role else None

    host = in_fastapi("/rota", create_app(engine, tokens=TOKENS, guard=guard))
    async with http_for(host) as http:

        async def register(name, headers):
            body = {"node": {"name": name}}
            return (
                await http.post("/rota/v1/register_node", json=body, headers=headers)
            ).status_code

        assert await register("a", {}) == 401
        assert await register("b", {"Cookie": "role=read"}) == 403
        assert await register("c", {"Cookie": "role=agent"}) == 403
        assert await register("d", {"Cookie": "role=admin"}) == 200
        assert await register("e", bearer("ops")) == 200
    records = engine.history.records(types=["NodeRegistered"])
    assert [(r.event.node, r.actor) async for r in records] == [("d", "from-session"), ("e", "ops")]


async def test_a_guard_that_gives_no_caller_admits_nobody(engine):
    async def guard(scope):
        return True

    async with http_for(create_app(engine, guard=guard)) as http:
        assert (await http.get("/v1/state")).status_code == 500


def test_there_is_no_app_without_tokens_or_a_guard(engine):
    with pytest.raises(InvalidInputError, match="tokens or a guard"):
        create_app(engine)


async def test_it_leaves_the_hosts_logging_metrics_and_scope_alone(engine, recwarn):
    def globals_():
        root = logging.getLogger()
        names = {metric.name for metric in prometheus_client.REGISTRY.collect()}
        return list(root.handlers), root.level, logging.getLogger("litestar").handlers[:], names

    async def host(scope, receive, send):
        scope["state"] = {"own": 1}
        before = {**scope, "state": {"own": 1}}
        await app(scope, receive, send)
        assert scope == before

    before = globals_()
    app = create_app(engine, tokens=TOKENS)
    async with http_for(host, "ops") as http:
        assert (await http.get("/metrics")).status_code == 200
    assert globals_() == before
    assert [str(each.message) for each in recwarn if each.category is not ResourceWarning] == []
