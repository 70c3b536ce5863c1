"""Reports of one turn share a request, and each keeps its own answer."""

import asyncio

import httpx
import pytest

from rota import Constraint, Node, NotFoundError
from rota.client import AccessError, Client, UnreachableError
from tests.server.harness import SECRETS
from tests.support import batch


class Watched(httpx.ASGITransport):
    """It notes each path, and can play an older server or hold its answers."""

    def __init__(self, app):
        super().__init__(app)
        self.paths, self.is_old, self.holds = [], False, False

    async def handle_async_request(self, request):
        self.paths.append(request.url.path)
        if self.is_old and request.url.path == "/v1/reports":
            return httpx.Response(404, json={"error": {"code": "no_route", "message": "none"}})
        response = await super().handle_async_request(request)
        if self.holds:
            await asyncio.Event().wait()
        return response


@pytest.fixture
async def agent(engine, app):
    for name, count in (("n1", 150), ("n2", 1)):
        await engine.register_node(Node(name, cpu=10**6, memory_mb=10**6))
        pinned = [Constraint("${node.unique.name}", value=name)]
        await engine.submit(batch(name, count=count, constraints=pinned))
    await engine.settle()
    transport = Watched(app)
    async with Client("http://rota", token=SECRETS["n1"], transport=transport) as client:
        yield client, transport, [each.id for each in engine.state.allocations("n1")]


@pytest.mark.parametrize("is_old", [False, True])
async def test_each_gets_its_own_answer(engine, agent, is_old):
    client, transport, ids = agent
    transport.is_old, foreign = is_old, engine.state.allocations("n2")[0].id
    calls = [client.report(id, "running") for id in (ids[0], ids[0], foreign, "a0")]
    first, again, denied, unknown = await asyncio.gather(*calls, return_exceptions=True)
    assert {first.changed, again.changed} == {True, False}
    assert (type(denied), type(unknown)) == (AccessError, NotFoundError)
    assert transport.paths == ["/v1/reports"] + ["/v1/report"] * 4 * is_old


async def test_many_go_in_full_requests_and_a_large_one_alone(engine, agent):
    client, transport, ids = agent
    results = ["x" * 10_000, *range(149)]
    await asyncio.gather(
        *(client.report(id, "complete", result=r) for id, r in zip(ids, results, strict=True))
    )
    assert sorted(transport.paths) == ["/v1/report", "/v1/reports", "/v1/reports"]
    assert list((await engine.wait("n1")).results.values()) == results


@pytest.mark.parametrize("is_sent", [False, True])
async def test_when_the_sender_is_cancelled_the_others_never_get_a_false_no_op(
    engine, agent, is_sent
):
    client, transport, ids = agent
    transport.holds = is_sent
    sender, other = (asyncio.create_task(client.report(id, "running")) for id in ids[:2])
    await asyncio.sleep(0)
    while is_sent and engine.state.allocation(ids[1]).status == "pending":
        await asyncio.sleep(0.001)
    sender.cancel()
    if is_sent:
        with pytest.raises(UnreachableError):
            await other
    else:
        assert (await other).changed
