"""The client reads a server that knows more than it does."""

import json

import httpx
import msgspec
import pytest

from rota import Config, Job, Node, Queue, RotaError
from rota.client import Client
from tests.server.harness import SECRETS


class Newer(httpx.ASGITransport):
    """Rewrites the answers' text."""

    def __init__(self, app, *changes):
        super().__init__(app)
        self.changes = changes

    async def handle_async_request(self, request):
        assert request.headers["Rota-Release"] == "2"
        answer = await super().handle_async_request(request)
        text = (await answer.aread()).decode()
        for old, new in self.changes:
            text = text.replace(old, new)
        return httpx.Response(200, text=text, headers={"Content-Type": "application/json"})


def client_of(app, *changes):
    return Client("http://rota", token=SECRETS["ops"], transport=Newer(app, *changes))


def gaining_a_field(*names):
    return [(f'"{name}":', f'"later":{json.dumps({"a": [1]})},"{name}":') for name in names]


@pytest.fixture
async def placed(engine):
    await engine.configure(Config(queues={"ml": Queue(weight=2)}))
    await engine.register_node(Node("n1"))
    await engine.submit(Job.single("web", env={"A": "b"}))
    await engine.settle()
    return engine.state.allocations()[0].id


async def test_unknown_fields_are_left_out_at_any_depth(app, engine, placed):
    stored = [record async for record in engine.history.records()]
    async with client_of(app, *gaining_a_field("position", "name", "cpu", "weight")) as client:
        assert await client.node_work("n1") == await engine.node_work("n1")
        assert await client.job_of(placed) == await engine.job_of(placed)
        assert [record async for record in client.records()] == stored
        assert (await client.stop_job("web")).changed


async def test_a_record_of_an_unknown_type_is_skipped(app, engine, placed):
    known = [each async for each in engine.history.records() if each.type != "NodeRegistered"]
    async with client_of(app, ("NodeRegistered", "NodeAdopted")) as client:
        assert [record async for record in client.records()] == known
        stream = client.subscribe()
        assert [await anext(stream) for _ in known] == known
        await stream.aclose()


async def test_an_unknown_enum_value_stays_text(app, engine, placed):
    await engine.stop_job("web")
    async with client_of(app, ('"stopped"', '"shelved"'), ('"stop"', '"pause"')) as client:
        expected = msgspec.structs.replace(await engine.wait("web"), status="shelved")
        assert await client.wait("web") == expected
        (allocation,) = (await client.node_work("n1")).allocations
        assert (allocation.desired, allocation.is_active) == ("pause", False)


@pytest.mark.parametrize("change", [('"startable"', '"other"'), ('"index":0', '"index":"x"')])
async def test_an_answer_that_lacks_what_is_needed_is_an_error(app, placed, change):
    async with client_of(app, change) as client:
        with pytest.raises(RotaError, match="not Rota's"):
            await client.node_work("n1")
