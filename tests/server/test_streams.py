"""Server-sent events, lost connections and shutting down."""

import asyncio
import json

import httpx
import pytest

from rota import Engine, InvalidInputError, Job, Node, NotFoundError, RotaError
from rota.client import AccessError, Client, UnreachableError
from rota.server import create_app
from rota.server.running import listen, url_of
from tests.server.harness import SECRETS, TOKENS, bearer, served


def messages(text):
    blocks = (dict(line.split(": ", 1) for line in b.split("\n")) for b in text.split("\n\n")[:-1])
    return [block for block in blocks if "id" in block]


async def test_last_event_id_wins_over_the_query(http, engine):
    for name in "abc":
        last = (await engine.register_node(Node(name))).position
    answer = await http.get("/v1/events?after=0", headers={"Last-Event-ID": str(last - 2)})
    assert answer.headers["Content-Type"].startswith("text/event-stream")
    sent = [(int(m["id"]), json.loads(m["data"])) for m in messages(answer.text) if "data" in m]
    assert [(id, data["event"]["node"]) for id, data in sent] == [(last - 1, "b"), (last, "c")]
    assert (await http.get("/v1/events", headers={"Last-Event-ID": "x"})).status_code == 400


async def test_resuming_past_the_end_is_refused_as_the_engine_refuses_it(admin, http, engine):
    end = (await engine.register_node(Node("a"))).position
    for source in (engine, admin):
        with pytest.raises(NotFoundError, match=f"the log ends at {end}"):
            async with asyncio.timeout(30):
                await anext(source.subscribe(after=end + 1))
    answers = [
        await http.get("/v1/events", headers={"Last-Event-ID": f"{end + n}"}) for n in (0, 1)
    ]
    assert [answer.status_code for answer in answers] == [200, 404]


async def test_a_filtered_stream_moves_its_reader_past_the_rest(http, engine):
    first = (await engine.register_node(Node("a"))).position
    last = (await engine.register_node(Node("b"))).position
    sent = messages((await http.get("/v1/events?node=a")).text)
    assert [(int(m["id"]), "data" in m) for m in sent[:2]] == [(first, True), (last, False)]


async def test_a_backlog_of_many_pages_comes_whole_and_in_order(admin, engine):
    await asyncio.gather(*(engine.register_node(Node(f"n{n}")) for n in range(250)))
    stream, end = admin.subscribe(), engine.state.position
    assert [(await anext(stream)).position for _ in range(end)] == list(range(1, end + 1))
    await stream.aclose()


async def test_a_subscriber_carries_on_across_a_restart_and_ends_with_its_client(tmp_path):
    store, seen = tmp_path / "c.db", asyncio.Queue()

    async def collect(client):
        async for record in client.subscribe(types=["NodeRegistered"]):
            seen.put_nowait(record.event.node)

    async with Engine(store) as engine:
        async with served(create_app(engine, tokens=TOKENS, stream_seconds=None)) as url:
            client = await Client(url, token=SECRETS["ops"]).__aenter__()
            collecting = asyncio.create_task(collect(client))
            await client.register_node(Node("before"))
            assert await seen.get() == "before"
        await engine.register_node(Node("meanwhile"))
    port = httpx.URL(url).port
    async with Engine(store) as engine, served(create_app(engine, tokens=TOKENS), port):
        await client.register_node(Node("after"))
        assert [await seen.get(), await seen.get()] == ["meanwhile", "after"]
        await client.__aexit__()
        await collecting
    assert seen.empty()


async def test_a_message_that_was_cut_off_is_asked_for_again(http, engine):
    for name in "ab":
        last = (await engine.register_node(Node(name))).position
    asked = []

    async def cutting(request):
        asked.append(int(request.url.params["after"]))
        whole = (await http.get("/v1/events", params=request.url.params)).content
        cut = whole.index(b'"b"') if len(asked) == 1 else None
        return httpx.Response(
            200, content=whole[:cut], headers={"Content-Type": "text/event-stream"}
        )

    async with Client("http://rota", transport=httpx.MockTransport(cutting)) as client:
        stream = client.subscribe(after=last - 2)
        assert [(await anext(stream)).event.node for _ in "ab"] == ["a", "b"]
        await stream.aclose()
    assert asked == [last - 2, last - 1]


async def test_shutting_down_lets_go_of_all_who_wait(engine, caplog):
    await engine.register_node(Node("n1"))
    await engine.submit(Job.single("web"))
    await engine.settle()
    app = create_app(engine, tokens=TOKENS, stream_seconds=None)
    async with httpx.AsyncClient(headers=bearer("ops")) as http:
        async with served(app) as url:
            paths = ("events", "wait?job=web", f"node_work?node=n1&after={engine.state.position}")
            waiting = [asyncio.create_task(http.get(f"{url}/v1/{path}")) for path in paths]
            while len(app._holds._scopes) < len(paths):
                await asyncio.sleep(0.005)
        assert [answer.status_code for answer in await asyncio.gather(*waiting)] == [200, 503, 503]
    assert "graceful" not in caplog.text


async def test_a_stalled_peer_is_hung_up_on_quietly(app, monkeypatch, caplog):
    async with served(app) as url:
        monkeypatch.setattr("rota.server.running._GRACE_SECONDS", 0.01)
        reader, writer = await asyncio.open_connection("127.0.0.1", httpx.URL(url).port)
        writer.write(
            f"POST /v1/submit HTTP/1.1\r\nHost: rota\r\nAuthorization: Bearer {SECRETS['ops']}\r\n"
            "Content-Type: application/json\r\nContent-Length: 9\r\n"
            "Expect: 100-continue\r\n\r\n".encode()
        )
        assert b"100 Continue" in await reader.readuntil(b"\r\n\r\n")
    assert await reader.read() == b""
    writer.close()
    assert caplog.text == ""


async def test_a_reader_that_leaves_frees_its_stream(engine):
    app = create_app(engine, tokens=TOKENS, stream_seconds=None)
    async with served(app) as url, httpx.AsyncClient(headers=bearer("ops")) as http:
        async with http.stream("GET", f"{url}/v1/events"), asyncio.timeout(5):
            while not app._holds._scopes:
                await asyncio.sleep(0.005)
        async with asyncio.timeout(5):
            while app._holds._scopes:
                await asyncio.sleep(0.005)


async def test_subscribing_does_not_retry_what_cannot_get_better(connect):
    with pytest.raises(AccessError):
        await anext((await connect("n1")).subscribe())
    with pytest.raises(InvalidInputError, match="no type of event"):
        await anext((await connect("ops")).subscribe(types=["Nothing"]))


async def test_a_server_that_does_not_answer_is_unreachable():
    with listen("127.0.0.1", 0) as mute:
        async with Client(url_of(mute), token=SECRETS["ops"], timeout=0.05) as client:
            with pytest.raises(UnreachableError, match="no answer from http://127") as caught:
                await client.stop_job("web")
    assert SECRETS["ops"] not in str(caught.value)


@pytest.mark.parametrize(
    ("status", "kind"), [(502, UnreachableError), (404, RotaError), (200, RotaError)]
)
async def test_an_answer_that_is_not_rotas_says_so(status, kind):
    transport = httpx.MockTransport(lambda _: httpx.Response(status, html="<h1>Hello</h1>"))
    async with Client("http://rota", transport=transport) as client:
        for call in (client.stop_job("web"), client.heartbeat("n1"), anext(client.subscribe())):
            with pytest.raises(RotaError, match="Rota") as caught:
                await call
            assert caught.type is kind


@pytest.mark.parametrize(
    ("url", "token"),
    [
        ("localhost:4747", None),
        ("postgresql://me:hunter2@db/rota", None),
        ("http://me:hunter2@rota", None),
        ("http://rota:99999", None),
        ("http://rota", "hunter2\r\nX: y"),
    ],
)
def test_a_bad_url_or_token_is_refused_unquoted(url, token):
    with pytest.raises(InvalidInputError) as caught:
        Client(url, token=token)
    assert "hunter2" not in str(caught.value)
