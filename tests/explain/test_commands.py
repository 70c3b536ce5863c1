import asyncio
import json
import runpy
import signal
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest

from rota import Engine, Job, ManualClock, Node
from rota.cli import output as output_module

ROOT = Path(__file__).parents[2]
MEANS_SOMETHING = "\x1b[31m[bold]red[/bold]\x07\r\n\u202e"


def test_the_example_fits_a_small_terminal(rota, example, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "80")
    lines = rota("why", example, "web")[1].splitlines()
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 80


def test_the_projection_example(capsys):
    runpy.run_path(str(ROOT / "examples/projection.py"), run_name="__main__")
    assert capsys.readouterr().out == "caught up: {'n1': 1}\nlive: {'n1': 2}\nresumed: {'n1': 3}\n"


def test_each_command_has_json(rota, example):
    def ask(command, *arguments):
        return json.loads(rota(command, example, *arguments, "--json")[1])

    state = ask("state", "--at", "2025-01-01T00:00:30", "--job", "web")
    assert [(job["id"], job["unplaced"]) for job in state["jobs"]] == [("web", {"app": 1})]
    assert ask("why", "web", "--at", state["position"])["findings"][0]["code"] == "unplaced"
    assert [run["status"] for run in ask("runs", "web")] == ["failed", "running"]
    assert ask("diff", "0", "--node", "n1")["changes"][0]["change"] == "added"
    assert ask("bisect", "builtins:bool") == {"position": 0, "record": None}


def test_log_filters(rota, example):
    def types(*arguments):
        lines = rota("log", example, "--json", *arguments)[1].splitlines()
        return [json.loads(line)["type"].removeprefix("Allocation") for line in lines]

    kinds = ("--type", "AllocationPlaced,AllocationFailed", "--type", "AllocationCompleted")
    assert types(*kinds) == ["Placed", "Failed", "Placed", "Completed", "Placed"]
    assert types(*kinds, "--last", 2) == ["Completed", "Placed"]
    assert types(*kinds, "--last", 1, "--until", "2025-01-01T00:00:30") == ["Placed"]
    assert types(*kinds, "--allocation", "web.app[0]") == ["Placed", "Failed", "Placed"]
    assert types(*kinds, "--actor", "n1", "--after", "2025-01-01T00:00:30") == ["Completed"]
    assert types("--last", 0) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("state --at 999", "position 999 is outside the log, which runs from 0 to"),
        ("state --at yesterday", "UTC unless it names a zone"),
        ("state --job nope", "there is no job 'nope'"),
        ("log --job nope", "there is no job 'nope'"),
        ("log --allocation a1", "there is no allocation 'a1'"),
        ("log --type Nope", "no type of event 'Nope'"),
        ("log --follow --until 3", "has no end"),
        ("log --after 30 --until 10", "runs backwards, from 30 to 10"),
        ("log --after 999 --until 998 --last 1", "runs backwards"),
        ("log --after 2025-03-02 --until 2025-03-01", "runs backwards"),
        ("state --at 25:00:00", "no point in the log"),
        ("log --last -1", "must not be negative"),
        ("runs nope", "there is no job 'nope'"),
        ("bisect no_such_module:f", "cannot be loaded"),
        ("bisect builtins:len", "raised TypeError"),
    ],
)
def test_bad_input_gets_one_message(rota, example, arguments, message):
    command, *rest = arguments.split()
    status, output, messages = rota(command, example, *rest)
    assert (status, output, messages.count("\n")) == (2, "", 1)
    assert message in messages


def test_the_state_of_what_has_left_points_to_where_it_is(rota):
    async def write():
        async with Engine("log.db", clock=(clock := ManualClock())) as engine:
            await engine.register_node(Node("gone"))
            await engine.remove_node("gone")
            await engine.submit(Job.single("gone"))
            await engine.stop_job("gone")
            await clock.advance(timedelta(days=1))

    asyncio.run(write())
    for flag in ("--job", "--node"):
        status, _, message = rota("state", "log.db", flag, "gone")
        assert status == 2
        assert "gone" in rota("state", "log.db", flag, "gone", *message.split()[-2:])[1]


def test_users_text_stays_text(rota):
    async def write():
        async with Engine("log.db") as engine:
            await engine.register_node(Node("n1"))
            await engine.submit(Job.single("j"))
            await engine.settle()
            id = engine.state.allocations("j")[0].id
            await engine.report(id, "failed", reason="[red]x", message=MEANS_SOMETHING)
            return engine.state.allocation(id).position

    placed = asyncio.run(write())
    for command, *rest in (["log"], ["why", "j"], ["diff", placed], ["runs", "j"]):
        for form in ([], ["--json"]):
            output = rota(command, "log.db", *rest, *form)[1]
            assert "[red]x" in output
            assert output.replace("\n", "").isprintable()


async def test_follow_shows_another_processs_events_as_they_come(tmp_path):
    async with Engine(tmp_path / "log.db", lead=False) as engine:
        await engine.register_node(Node("n1"))
        command = ["-m", "rota", "log", tmp_path / "log.db", "-f", "--type", "NodeRegistered"]
        follower = await asyncio.create_subprocess_exec(
            sys.executable, *command, stdout=subprocess.PIPE
        )
        try:
            async with asyncio.timeout(60):
                assert b"n1 registered" in await follower.stdout.readline()
                await engine.register_node(Node("n2"))
                assert b"n2 registered" in await follower.stdout.readline()
        finally:
            follower.send_signal(signal.SIGTERM)
            await follower.wait()


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_is_drawn_only_on_a_terminal(terminal, capsys, monkeypatch):
    monkeypatch.setattr(output_module, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setenv("TERM", "xterm")
    with output_module.progress("Replaying") as report:
        report(1, 2)
    output, messages = capsys.readouterr()
    assert (output, "50%" in messages) == ("", terminal)
