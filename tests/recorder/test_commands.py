"""A recording through the command line, the debugger, an archive and a proof."""

import json
import signal
import ssl
import subprocess
import sys

import anyio
import pytest
import trustme

from rota import ArchivedError, History, check_proof
from rota.recorder.api import Api, UnreachableError
from rota.recorder.record import record
from tests.cli.conftest import rota as rota
from tests.recorder.fake_nomad import SECOND, recorded
from tests.recorder.fake_server import FakeServer


@pytest.fixture
def broken(nomad, rota, tmp_path):
    """`prod.db` has a gap, and after that a failure. It gives an index from either side."""
    node, job = nomad.node("n1"), nomad.job("web")
    allocation = nomad.run(job, node)
    before = nomad.index
    nomad.job("missed")
    nomad.now += 3600 * SECOND
    nomad.fail(allocation)
    for frames in (nomad.frames[:-2], nomad.frames[-1:]):
        (tmp_path / "stream").write_bytes(nomad.stream(frames))
        assert rota("record", "stream", "prod.db")[0] == 0
    return before, nomad.index


def test_each_answer_that_touches_a_gap_says_so(rota, broken):
    before, after = (f"index:{index}" for index in broken)
    for command in (
        ["why", "web"],
        ["runs", "web"],
        ["log", "--job", "web"],
        ["diff", before, after],
        ["state", "--at", f"index:{broken[0] + 2}"],
        ["state", "--at", "2026-03-01T00:30:00Z"],
        ["usage"],
        ["verify"],
    ):
        status, *texts = rota(command[0], "prod.db", *command[1:])
        assert (status, "a gap in the recording" in "".join(texts)) == (0, True), command
    for command in (["why", "web", "--at", before], ["state", "--at", before], ["state"]):
        status, *texts = rota(command[0], "prod.db", *command[1:])
        assert (status, "gap" in "".join(texts)) == (0, False), command


def test_usage_goes_by_namespace_and_by_nomads_times(rota, broken):
    (row,) = json.loads(rota("usage", "prod.db", "--json")[1])["rows"]
    assert (row["name"], row["failures"], round(row["cpu_hours"], 2)) == ("default", 1, 0.5)


def test_anomalies_exits_with_1_if_it_finds_any(nomad, rota, tmp_path):
    node, job = nomad.node("n1"), nomad.job("web", count=2)
    for index, status in enumerate((0, 1)):
        nomad.run(job, node, index, port=80)
        (tmp_path / "stream").write_bytes(nomad.stream())
        rota("record", "stream", "prod.db")
        assert rota("anomalies", "prod.db")[0] == status
    assert "hold port 80" in rota("anomalies", "prod.db")[1]
    (found,) = json.loads(rota("anomalies", "prod.db", "--json")[1])
    assert rota("state", "prod.db", "--at", found["position"])[1].count("http=80") == 2


def test_a_short_id_selects_what_the_whole_one_does(nomad, rota, tmp_path):
    node, job = nomad.node("n1"), nomad.job("web")
    old = nomad.fail(nomad.run(job, node))
    nomad.reschedule(job, old, node)
    (tmp_path / "stream").write_bytes(nomad.stream())
    rota("record", "stream", "prod.db")
    for command, whole, short in (
        (["log", "prod.db", "--allocation"], old["ID"], old["ID"][:8]),
        (["log", "prod.db", "--node"], "n1", node["ID"][:8]),
        (["state", "prod.db", "--node"], "n1", node["ID"][:8]),
        (["diff", "prod.db", "1", "--node"], "n1", node["ID"]),
    ):
        assert rota(*command, short) == (0, rota(*command, whole)[1], ""), command


def test_bad_input_is_named(rota, monkeypatch, broken):
    monkeypatch.delenv("NOMAD_ADDR", raising=False)
    for command, cause in (
        (["record", "new.db"], "NOMAD_ADDR"),
        (["record", "http://127.0.0.1:1"], "name a store"),
        (["record", "127.0.0.1:1", "new.db"], "begins with http://"),
        (["record", "missing", "new.db"], "No such file"),
        (["record", "ftp://127.0.0.1", "new.db"], "must be like"),
        (["stop", "prod.db", "web"], "records a Nomad cluster"),
    ):
        status, _, message = rota(*command)
        assert (status, cause in message) == (2, True), message


async def test_a_recording_goes_on_after_it_is_archived(nomad, tmp_path):
    file, store, folder = tmp_path / "stream", tmp_path / "prod.db", tmp_path / "archive"
    node, job = nomad.node("n1"), nomad.job("web")
    old = nomad.fail(nomad.run(job, node))
    early = f"index:{nomad.index - 2}"
    nomad.job("other")
    file.write_bytes(nomad.stream(nomad.frames[:1]) + b"damaged\n" + nomad.stream(nomad.frames[1:]))
    await record(file, store)
    await History.archive(store, folder, before=f"index:{nomad.index - 2}")
    nomad.reschedule(job, old, node)
    nomad.run(nomad.job("later"), node)
    file.write_bytes(nomad.stream())
    await record(file, store)
    async with History(store) as history:
        assert recorded(await history.state_at(f"index:{nomad.index}")) == nomad.listed()
        assert "running" in (await history.why("job:later")).summary
        assert (await history.verify()).ok
        for question in (history.state_at(early), history.gaps(), history.anomalies()):
            with pytest.raises(ArchivedError):
                await question
    async with History(store, archive=folder) as history:
        assert (await history.state_at(early)).allocation(old["ID"]).status == "running"
        assert "exit code 137" in (await history.why(old["ID"][:8])).summary
        verified = await history.verify()
        assert (verified.ok, len(verified.gaps), await history.anomalies()) == (True, 1, [])
        proven = check_proof(await history.prove("web"), verified.root)
        assert "AllocationFailed" in [each.type for each in proven.records]


async def test_the_tls_variables(nomad, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("server.global.nomad").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    (folder := tmp_path / "authorities").mkdir()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    client = authority.issue_cert("cli.global.nomad")
    client.cert_chain_pems[0].write_to_path(tmp_path / "cli.pem")
    client.private_key_pem.write_to_path(tmp_path / "key.pem")
    own = {"CLIENT_CERT": tmp_path / "cli.pem", "CLIENT_KEY": tmp_path / "key.pem"}
    named = {"TLS_SERVER_NAME": "server.global.nomad"}

    async def connects(**settings):
        async with Api(server.address, {f"NOMAD_{k}": str(v) for k, v in settings.items()}) as api:
            try:
                return bool(await api.namespaces())
            except UnreachableError:
                return False

    async with FakeServer(nomad, context) as server:
        assert await connects(**own, **named, CACERT=folder / "ca.pem")
        assert await connects(**own, **named, CAPATH=folder)
        assert await connects(**own, SKIP_VERIFY="true")
        assert not await connects(**own, **named, SKIP_VERIFY="false")
        assert not await connects(**own, CAPATH=folder)
        assert not await connects(**named, CAPATH=folder)


@pytest.mark.slow
@pytest.mark.parametrize("source", ["server", "pipe"])
async def test_the_process_writes_as_it_reads_and_ends_on_a_signal(nomad, tmp_path, source):
    nomad.run(nomad.job("web"), nomad.node("n1"))
    store = tmp_path / "prod.db"

    async def is_recorded():
        if not store.exists() or not store.stat().st_size:
            return False
        async with History(store) as history:
            return recorded(await history.state_at()) == nomad.listed()

    async with FakeServer(nomad) as server:
        command = [sys.executable, "-m", "rota", "record", *["-"] * (source == "pipe"), store]
        settings = {"NOMAD_ADDR": server.address}
        with subprocess.Popen(command, stdin=subprocess.PIPE, env=settings, bufsize=0) as process:
            try:
                process.stdin.write(nomad.stream())
                with anyio.fail_after(120):
                    while process.poll() is None and not await is_recorded():
                        await anyio.sleep(0.1)
                process.send_signal(signal.SIGTERM)
                assert await anyio.to_thread.run_sync(process.wait, 60) == 0
            finally:
                process.kill()
