"""A server's URL in the place of a store: the same answers, and one line when it goes wrong."""

import asyncio
import json
import os
import socket
from contextlib import suppress
from pathlib import Path

import pytest

from rota import History, Job
from rota.cli import main
from rota.cli.servers import leaving_token, server_settings
from rota.client import Client, PlainTokenWarning, UnreachableError
from rota.client.address import Address
from rota.client.remote_store import RemoteStore
from rota.projections.reading.snapshots import save_snapshot
from tests.cli.servers import certificates, serving
from tests.server.harness import SECRETS

JOB = "{id: new, groups: [{name: g, tasks: [{name: t, env: {A: b}}]}]}"
QUESTIONS = [
    "state",
    "state --at 20 --json",
    "log --job web --last 5",
    "log --type AllocationPlaced --json",
    "diff 10 30",
    "why web",
    "why web --at 25 --json",
    "why wbe",
    "runs web",
    "bisect two_jobs:has_two_jobs",
    "jobs",
    "jobs --at 20 --json",
    "jobs --node nope",
    "nodes --name n*",
    "config",
    "export --redact",
]
FOR_ADMINS = ["verify --strict", "export", "plan job.yaml", "whatif --algorithm spread", "logs web"]


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    store = tmp_path_factory.mktemp("urls") / "c.db"
    assert main(["simulate", "--example", "--json", "--store", str(store)]) == 0
    with serving(store, lead=False) as server:
        engine = server.engine
        server.call(engine.submit, Job.single("private", env={"KEY": "hunter2"}))
        server.call(save_snapshot, engine._store, engine.state, server.call(engine._store.tip))
        yield store, server.url


@pytest.fixture
def nowhere():
    """The URL of a port that is ours, and on which nothing listens."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound.getsockname()[1]}"


def refusal(answer):
    status, _, messages = answer
    assert (status, messages.count("\n")) == (2, 1), messages
    return messages


@pytest.mark.parametrize("question", QUESTIONS + FOR_ADMINS)
def test_a_url_answers_as_the_file_does(rota, example, monkeypatch, question):
    Path("job.yaml").write_text(JOB)
    Path("two_jobs.py").write_text("def has_two_jobs(state): return len(state.jobs) > 1")
    command, *rest = question.split()
    on_file = rota(command, example[0], *rest)
    assert on_file[0] == (2 if rest[-1:] in (["wbe"], ["nope"]) else 0)
    assert rota(command, example[1], *rest) == on_file
    monkeypatch.setenv("ROTA_TOKEN", SECRETS["viewer"])
    as_reader = rota(command, example[1], *rest)
    assert (
        "has the role read" in refusal(as_reader)
        if question in FOR_ADMINS
        else as_reader == on_file
    )


def test_a_backup_from_a_url_is_whole(rota, example):
    assert rota("backup", example[1], "copy.db")[0] == 0
    assert rota("export", "copy.db") == rota("export", example[0])


async def test_a_snapshot_crosses_the_wire(example):
    remote = RemoteStore(Address(example[1], SECRETS["viewer"]), secrets=False)
    async with remote, History(example[0]) as history:
        (position,) = await remote.snapshot_positions()
        assert await remote.load_snapshot(position) == await history._store.load_snapshot(position)


@pytest.mark.parametrize("words", [["import", "x.jsonl"], ["serve"]])
def test_what_needs_the_store_itself_says_why(rota, nowhere, words):
    assert ", so it needs a file" in refusal(rota(words[0], nowhere, *words[1:]))


@pytest.mark.parametrize("question", ["jobs", "why web --at 25", "why --at 25 web", "diff 10 30"])
def test_the_address_stands_in_for_a_store_that_is_left_out(
    rota, example, nowhere, monkeypatch, question
):
    command, *rest = question.split()
    expected = rota(command, example[0], *rest)
    monkeypatch.setenv("ROTA_ADDR", example[1])
    assert rota(command, *rest) == expected
    monkeypatch.setenv("ROTA_ADDR", nowhere)
    assert rota(command, example[0], *rest) == rota(command, example[1], *rest) == expected


def test_a_file_that_is_named_wins_over_the_address(rota, example, nowhere, monkeypatch):
    monkeypatch.setenv("ROTA_ADDR", nowhere)
    assert rota("diff", example[0], 10)[1].startswith("From position 10 to")
    assert "missing.db" in refusal(rota("why", "missing.db", "web"))


@pytest.mark.parametrize("question", ["jobs", "state", "why web"])
def test_several_urls_fail_over(rota, example, nowhere, question):
    command, *rest = question.split()
    assert rota(command, f"{nowhere}, {example[1]}", *rest) == rota(command, example[1], *rest)
    assert refusal(rota(command, f"{nowhere}/a,{nowhere}/b", *rest)).count("refused") == 2


def cutting_off(app):
    """It does what it is asked, and stops in the middle of its answer."""

    async def cut(scope, receive, send):
        async def send_half(message):
            if message["type"] == "http.response.body":
                await send(message | {"body": message["body"][:1], "more_body": True})
                raise ConnectionError
            await send(message)

        with suppress(Exception):
            await app(scope, receive, send_half)

    return cut


def test_a_command_whose_answer_is_lost_takes_effect_once(rota):
    Path("job.yaml").write_text(JOB.replace("new,", "new, type: batch, parameterized: {},"))
    with serving("c.db", wrap=cutting_off) as first, serving("c.db") as second:
        rota("submit", second.url, "job.yaml")
        status, child, _ = rota("dispatch", f"{first.url},{second.url}", "new")
    assert status == 0
    assert [job["id"] for job in json.loads(rota("jobs", "c.db", "--json")[1])] == [
        child[:-1],
        "new",
    ]


COMMANDS = [["jobs"], ["state"], ["stop", "web"], ["run", "--", "true"]]


def test_each_way_to_miss_a_server_gets_one_line(rota, example, nowhere, monkeypatch, tmp_path):
    def causes(url, *options):
        return [refusal(rota(name, url, *options, *rest)) for name, *rest in COMMANDS]

    def check(cause, url, *options):
        assert [each for each in causes(url, *options) if cause not in each] == []

    check("Connection refused", nowhere)
    assert "Connection refused" in refusal(rota("ui", nowhere, "--no-open"))
    check("is the path wrong", f"{example[1]}/nope")
    check("looks like http://HOST:PORT", "http://127.0.0.1:port")
    check("write http://localhost:4747", "localhost:4747")
    ca, *own = certificates(tmp_path)
    check("does not speak TLS", example[1].replace("http", "https"), "--ca-cert", ca)
    (tmp_path / "other").mkdir()
    with serving(":memory:", tls=own) as server:
        assert rota("jobs", server.url, "--ca-cert", ca) == (0, "No jobs.\n", "")
        check("is not trusted", server.url, "--ca-cert", certificates(tmp_path / "other")[0])
        check("holds no PEM certificate", server.url, "--ca-cert", own[1])
        check("No such file", server.url, "--ca-cert", "none.pem")
        check("expects https://", server.url.replace("https", "http"))
        agent = rota("agent", server.url, "--driver", "x=asyncio:sleep")
        assert "is not trusted" in refusal(agent)
    with serving(":memory:", wrap=cutting_off) as server:
        check("the connection was closed", server.url)
    monkeypatch.setenv("ROTA_TOKEN", "not-one-of-the-tokens")
    check("the token is not known", example[1])
    monkeypatch.delenv("ROTA_TOKEN")
    check("$ROTA_TOKEN", example[1])


@pytest.mark.parametrize("words", [["log", "-f"], ["wait", "web"]])
def test_a_follower_says_so_when_the_server_shuts_down(rota, words):
    held = asyncio.Event()

    def noticing(app):
        async def notice(scope, receive, send):
            if b"past=" in scope["query_string"] or scope["path"] == "/v1/wait":
                asyncio.get_running_loop().call_later(0.01, app.end_streams)
                held.set()
            await app(scope, receive, send)

        return notice

    with serving(":memory:", wrap=noticing) as server:
        server.call(server.engine.submit, Job.single("web"))
        assert "shutting down" in refusal(rota(words[0], server.url, *words[1:]))
    assert held.is_set()


def test_loopback_is_never_reached_through_a_proxy(rota, example, nowhere, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", nowhere)
    assert [rota(command, example[1])[0] for command in ("jobs", "state")] == [0, 0]


async def test_a_token_in_the_clear_beyond_loopback_is_warned_of(capsys, monkeypatch):
    with pytest.warns(PlainTokenWarning, match="http://rota.invalid unencrypted"):
        async with Client("http://rota.invalid", token="a"):  # opening sends nothing
            pass
    monkeypatch.setenv("ROTA_TOKEN", "a")
    server_settings("https://a.invalid,http://localhost,http://[::1],http://b.invalid")
    assert capsys.readouterr().err == (
        "rota: warning: the token goes to http://b.invalid unencrypted; beyond loopback, use https://\n"
    )


def test_a_token_that_a_server_left_goes_to_that_server_alone(monkeypatch, tmp_path):
    def found(url):
        settings = server_settings(url)
        return settings["token"] and (*settings["url"], settings["token"])

    monkeypatch.delenv("ROTA_TOKEN", raising=False)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    (tmp_path / "rota-token-127.0.0.1-4747-stale").write_text("old")
    with leaving_token("new", "0.0.0.0", 4747):
        assert len(list(tmp_path.iterdir())) == 1
        for url in ("http://127.0.0.1:4747", "http://localhost:4747,http://rota.invalid"):
            assert found(url) == ("http://127.0.0.1:4747", "new")
        assert found("https://localhost:4747") == ("https://localhost:4747", "new")
        for url in ("http://127.0.0.1:474", "http://[::1]:4747", "http://rota.invalid:4747"):
            assert found(url) is None
        monkeypatch.setattr(os, "getuid", lambda: -1)
        assert found("http://127.0.0.1:4747") is None
    assert not list(tmp_path.iterdir())


async def test_a_frozen_server_is_said_to_be_silent():
    with socket.create_server(("127.0.0.1", 0)) as frozen:
        url = f"http://127.0.0.1:{frozen.getsockname()[1]}"
        async with Client(url, timeout=0.05) as client:
            with pytest.raises(UnreachableError, match="stayed silent"):
                await client.config()
