"""`rota archive`, `--archive`, and proofs."""

import asyncio
import json
from functools import partial
from pathlib import Path

import pytest

from rota import Engine, History, OutputUpdate
from rota.cli.commands import logs, run
from tests.archive.logs import write_past
from tests.cli.servers import serving
from tests.eventstore.conftest import path, postgres, postgres_url, target  # noqa: F401


@pytest.fixture
def store(target):  # noqa: F811
    asyncio.run(write_past(target, jobs=3))
    return target


def test_a_store_is_archived_asked_proved_and_backed_up(rota, store):
    before = [rota(*each) for each in (("why", store, "job-0"), ("state", store, "--at", 9))]
    root = json.loads(rota("verify", store, "--json")[1])["root"]
    assert f"root        {root}" in rota("verify", store)[1]
    status, printed, _ = rota("archive", store, "old/er", "--before", "2025-01-01T01:30:00Z")
    assert status == 0 and "segments: 1" in printed
    assert json.loads(rota("archive", store, "old/er", "--before", 3, "--json")[1])["entries"] == 0

    status, _, complaint = rota("why", store, "job-0")
    assert status == 2 and str(Path("old/er").absolute()) in complaint
    assert "not checked entries up to" in rota("verify", store, "--strict", "--root", root)[1]
    status, printed, _ = rota("backup", store, "copy.db")
    assert status == 0 and f"{Path('old/er').absolute()}: copy that folder too" in printed
    for each in (store, "copy.db"):
        asked = (("why", each, "job-0"), ("state", each, "--at", 9))
        assert [rota(*question, "--archive", "old/er") for question in asked] == before
        assert rota("verify", each, "--archive", "old/er", "--root", root)[0] == 0
    assert rota("wait", store, "job-0", "--archive", "old/er")[0] == 0

    prove = ("prove", store, "job-0", "-o", "proof.json", "--archive", "old/er")
    assert root in rota(*prove)[1]
    assert rota(*prove)[0] == 2
    status, printed, _ = rota("check-proof", "proof.json", "--root", root)
    assert status == 0 and "job-0.main[0]" in printed and "left out" in printed
    proof = Path("proof.json")
    proof.write_text(proof.read_text().replace('"succeeded"', '"failed"'))
    status, printed, _ = rota("check-proof", "proof.json", "--root", root)
    assert status == 1 and printed.startswith("FAILED")


def test_the_output_of_a_run_outlives_its_placement(rota):
    async def talk():
        async with Engine("s.db", clock=await write_past("s.db", jobs=1)) as engine:
            await engine.send_output(engine.state.allocations("web")[0].id, OutputUpdate(text="hi"))

    asyncio.run(talk())
    rota("archive", "s.db", "a", "--before", "now")
    assert [rota("logs", "s.db", name)[:2] for name in ("web", "web.main[0]")] == [(0, "hi")] * 2
    assert rota("logs", "s.db", "job-0")[0] == 2


@pytest.fixture
def cut_server(rota, monkeypatch, tmp_path):
    """It lacks the archive, as when `rota archive` runs beside it from a timer."""
    with serving(tmp_path / "c.db", work=tmp_path / "work") as server:
        monkeypatch.setenv("ROTA_ADDR", server.url)
        monkeypatch.setattr(logs, "_POLL_SECONDS", 0.02)
        server.cut = partial(History.archive, tmp_path / "c.db", tmp_path / "a")
        yield server


def test_a_job_with_an_archived_past_runs_again(rota, cut_server, monkeypatch):
    def stop_once_told(text):
        told.append(text)
        if "gpu" in text:
            cut_server.soon(cut_server.engine.stop_job, "nightly")

    for word in ("first", "second"):
        assert rota("run", "--name", "nightly", "--", "echo", word)[0] == 0
    asyncio.run(cut_server.cut(before="now"))
    assert rota("logs", "nightly")[:2] == (0, "second\n")
    told = []
    monkeypatch.setattr(run, "_QUIET_SECONDS", 0.05)
    monkeypatch.setattr(run, "_ASK_SECONDS", 0.02)
    monkeypatch.setattr(run, "complain", stop_once_told)
    assert rota("run", "--name", "nightly", "--gpus", 1, "--", "true")[0] == 1
    assert "needs the archive" in told[0] and "was stopped" in told[-1]


def test_a_quiet_job_is_followed_past_a_cut(rota, cut_server, monkeypatch):
    async def cut_between_polls(tail, read=logs.Tail.read, **options):
        await read(tail, **options)
        runs = cut_server.engine.state.allocations("slow")
        if runs and runs[0].status == "running" and not Path("go").exists():
            ends.append(cut_server.engine.state.position)
            if len(ends) == 3:
                assert (await cut_server.cut(before=ends[0])).position > runs[0].position
                Path("go").touch()

    ends = []
    monkeypatch.setattr(logs.Tail, "read", cut_between_polls)
    script = "until [ -e go ]; do sleep 0.02; done; echo done"
    assert rota("run", "--name", "slow", "--", "sh", "-c", script)[:2] == (0, "done\n")


def test_bad_arguments_are_refused(rota):
    asyncio.run(write_past("s.db", jobs=1))
    for arguments, cause in (
        (("archive", "none.db", "a", "--before", "now"), "does not exist"),
        (("archive", "s.db", "a", "--before", "soon"), "no point in the log"),
        (("archive", "s.db", "s.db", "--before", "now"), "cannot be written"),
        (("archive", "http://127.0.0.1:9", "a", "--before", "now"), "needs a file"),
        (("serve", "s.db", "--archive-after", "1h"), "needs --archive"),
        (("verify", "s.db", "--root", "abc"), "a root is SIZE:HEX"),
        (("verify", "s.db", "--checkpoint", "c", "--level", "chain"), "every level"),
        (("check-proof", "s.db", "--root", f"1:{'0' * 64}"), "is not a proof"),
    ):
        status, _, complaint = rota(*arguments)
        assert status == 2 and cause in complaint
    assert not Path("a").exists()
