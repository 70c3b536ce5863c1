"""`rota run`, `logs`, `retry` and `wait`, with an agent that runs real commands."""

import asyncio
import json
import os
import signal
import sys
from pathlib import Path

import pytest

from rota.cli.commands import logs, run
from tests.cli.servers import serving

FAILS_ONCE = "if [ -e seen ]; then echo second; else touch seen; echo first; exit 7; fi"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    with serving(folder / "c.db", work=folder / "work") as server:
        server.file = folder / "c.db"
        yield server


@pytest.fixture(autouse=True)
def _hurry(monkeypatch, rota, server):
    monkeypatch.setattr(logs, "_POLL_SECONDS", 0.02)
    monkeypatch.setenv("ROTA_ADDR", server.url)


def test_arguments_and_variables_arrive_as_typed(rota, monkeypatch):
    words = ["${HOME}", "$${x}", "${${PATH}}", "--", "", "--json", "a b", "é\\", "${node.pool}"]
    monkeypatch.setenv("PASSED", "${PATH}")
    script = 'printf "%s\\n" "$@" "$GIVEN" "$PASSED" "$PWD"'
    answer = rota(
        "run", "-e", "GIVEN=a=${HOME}", "-e", "PASSED", "--", "sh", "-c", script, "-", *words
    )
    assert answer[:2] == (0, "\n".join([*words, "a=${HOME}", "${PATH}", os.getcwd(), ""]))


def test_a_failure_is_read_and_retried(rota, server):
    status, output, messages = rota("run", "--name", "flaky", "--", "sh", "-c", FAILS_ONCE)
    assert (status, output) == (7, "first\n")
    assert "flaky.main[0]" in messages
    assert rota("wait", "flaky")[0] == 1
    (first,) = json.loads(rota("runs", "flaky", "--json")[1])  # no retries by default
    assert rota("retry", "flaky")[0] == 0
    assert rota("logs", "flaky", "-f")[1].endswith("second\n")
    assert rota("wait", "flaky")[:2] == (0, "flaky succeeded\n")
    for store in (server.url, server.file):
        assert rota("logs", store, "flaky")[1] == rota("logs", "flaky.main[0]")[1] == "second\n"
        assert rota("logs", store, "flaky", "--all")[1] == "first\nsecond\n"
        assert rota("logs", store, first["allocation"]) == (0, "first\n", "")


def test_following_goes_through_a_retry(rota, server):
    words = ["--name", "twice", "--retries", 1, "--retry-delay", 0, "--", "sh", "-c", FAILS_ONCE]
    assert rota("run", server.file, *words)[:2] == (0, "first\nsecond\n")
    first = json.loads(rota("runs", "twice", "--json")[1])[0]["allocation"]
    assert rota("logs", first, "-f")[1] == "first\nsecond\n"


def test_an_ended_job_runs_again_and_one_that_has_not_is_left_alone(rota):
    for _ in range(2):
        assert rota("run", "--name", "again", "--", "printf", "\x1b[1mraw")[:2] == (0, "\x1b[1mraw")
    assert json.loads(rota("logs", "again", "--json")[1])["text"] == "\x1b[1mraw"
    assert rota("run", "--name", "huge", "--cpu", 10**6, "--detach", "--", "true")[1] == "huge\n"
    assert "has not ended" in rota("run", "--name", "huge", "--", "true")[2]
    assert rota("wait", "huge", "--timeout", 0)[0] == 124
    rota("stop", "huge")
    status, _, messages = rota("run", "--after", "huge", "--", "true")  # it ends as it is submitted
    assert (status, "dependency_failed" in messages) == (1, True)


def test_the_flags_make_the_job(rota, server):
    flags = (
        "--cpu 9000 --memory 1.5G --gpus .25 --count 5 --max-running 2 --time-limit 90 --queue ml"
    )
    id = rota("run", *flags.split(), "--priority", 70, "--detach", "--", "./a/b.sh")[1].strip()
    job = server.engine.state.job(id).spec
    (group,), (task,) = job.groups, job.groups[0].tasks
    assert (id[:5], job.queue, job.priority) == ("b.sh-", "ml", 70)
    assert (group.count, group.max_running, group.time_limit.seconds) == (5, 2, 90)
    assert (task.cpu, task.memory_mb, task.devices[0].share) == (9000, 1536, 250)


def test_each_index_is_heard_in_whole_lines(rota):
    script = "printf $ROTA_ALLOC_INDEX; sleep 0.3; echo ."
    status, output, _ = rota("run", "--count", 2, "--scratch", "--", "sh", "-c", script)
    assert (status, sorted(output.split())) == (0, ["0.", "1."])


def test_it_says_why_it_waits_and_how_to_go_on(rota, server, monkeypatch):
    def interrupt_once_told(text, complain=run.complain):
        complain(text)
        if "gpu" in text:
            asyncio.get_running_loop().call_soon(signal.raise_signal, signal.SIGINT)

    monkeypatch.setattr(run, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(run, "_ASK_SECONDS", 0.02)
    monkeypatch.setattr(run, "complain", interrupt_once_told)
    status, _, messages = rota("run", "--name", "my job", "--gpus", 1, "--", "true")
    assert status == 130
    assert "rota stop 'my job'" in messages and "rota logs 'my job' -f" in messages
    assert not server.engine.state.job("my job").stopped


def test_on_a_file_that_nobody_serves_it_says_so(rota, monkeypatch):
    def interrupt_once_told(text):
        if "rota serve" in text:
            asyncio.get_running_loop().call_soon(signal.raise_signal, signal.SIGINT)

    monkeypatch.setattr(run, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(run, "complain", interrupt_once_told)
    monkeypatch.delenv("ROTA_ADDR")
    assert rota("run", "alone.db", "--", "true")[0] == 130


def test_wait_draws_its_progress_on_a_terminal(rota, monkeypatch):
    script = "[ $ROTA_ALLOC_INDEX = 0 ] || until [ -e go ]; do sleep 0.02; done"
    rota("run", "--name", "halves", "--count", 2, "--detach", "--", "sh", "-c", script)

    async def going_on(*arguments, standings=run.standings):
        async for row in standings(*arguments):
            yield row
            if row["done"]:
                reported.append(row["done"])
                Path("go").touch()

    reported = []
    monkeypatch.setattr(run, "standings", going_on)
    monkeypatch.setattr("rota.cli.output._QUIET_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    status, _, messages = rota("wait", "halves")
    assert (status, reported[0], "50%" in messages) == (0, 1, True)
