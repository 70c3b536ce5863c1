"""What every command does alike, and the tables of jobs and nodes."""

import argparse
import json
import shlex
import subprocess
import sys

import pytest

from rota import Job, Node
from rota.cli import build_parser, main
from rota.cli.commands import tables
from rota.cli.parsing import parse
from rota.cli.table import COMMANDS
from rota.explain.questions import summaries
from tests.cli.servers import serving

(PARSERS,) = [
    a.choices for a in build_parser()._actions if isinstance(a, argparse._SubParsersAction)
]
HEAVY = "numpy lark hcl2 rich httpx asyncio msgspec"


def exit_of(words, capsys):
    with pytest.raises(SystemExit) as caught:
        main(words.split())
    return caught.value.code, "".join(capsys.readouterr())


@pytest.fixture(scope="module")
def server():
    jobs = [
        Job.single(f"job-{n}", type="batch", cpu=1, memory_mb=1, queue=f"q{n % 2}")
        for n in range(120)
    ]
    with serving(":memory:") as server:
        server.call(server.engine.register_node, Node("n1", cpu=3))
        server.call(server.engine.submit_all, jobs)
        server.call(server.engine.settle)
        yield server


def test_help_lists_every_command(capsys):
    status, text = exit_of("--help", capsys)
    assert status == 0
    assert PARSERS.keys() == COMMANDS.keys() <= set(text.split())
    assert exit_of("help why", capsys) == exit_of("why --help", capsys)


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_takes_json_and_its_examples_parse(name):
    for line in PARSERS[name].epilog.splitlines()[1:]:
        assert parse(shlex.split(line.partition(" > ")[0])[1:]).run
    assert "--json" in PARSERS[name].format_help() or name == "completion"


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        ("jbos", "'jobs'"),
        ("jobs c.db --wach", "'--watch'"),
        ("\x1b[2J", "\\x1b"),
        ("run c.db python train.py", "after `--`"),
        ("run c.db --retries -1 -- true", "--retries: '-1'"),
    ],
)
def test_a_near_miss_gets_a_suggestion(words, hint, capsys):
    status, text = exit_of(words, capsys)
    assert (status, hint in text, "\x1b" in text) == (2, True, False)


def test_bash_completes_commands_and_flags(rota):
    script = rota("completion", "bash")[1]
    ask = 'COMP_WORDS=(%s); COMP_CWORD=%d; _shtab_rota; echo "${COMPREPLY[@]}"\n'
    script += ask % ("rota unc", 1) + ask % ("rota jobs --wa", 2)
    assert subprocess.check_output(["bash"], input=script, text=True) == "uncordon\n--watch\n"


def test_the_quick_commands_import_nothing_heavy(rota, server):
    code = f"""if True:
        import contextlib, sys, rota.cli
        with contextlib.suppress(SystemExit):
            rota.cli.main(["--help"])
        assert rota.cli.main(["jobs", "{server.url}"]) == 0
        print(*(name for name in {HEAVY.split()} if name in sys.modules))
    """
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert ran.stdout.splitlines()[-1] == ""


@pytest.mark.slow
@pytest.mark.parametrize("command", ["--help", "jobs", "log"])
def test_a_closed_pipe_is_no_error(rota, server, command):
    words = [sys.executable, "-m", "rota", command, server.url]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_a_table_has_the_newest_and_json_has_all(rota, server, monkeypatch):
    def ids(*options):
        return [job["id"] for job in json.loads(rota("jobs", server.url, "--json", *options)[1])]

    described = []
    row = summaries._job_row
    monkeypatch.setattr(summaries, "_job_row", lambda *a: described.append(a) or row(*a))
    _, table, note = rota("jobs", server.url)
    assert (table.count("\n"), len(described), "100 of 120 jobs" in note) == (101, 100, True)
    assert max(map(len, table.splitlines())) < 70  # which leaves a terminal room for longer ids
    assert rota("jobs", server.url, "--all")[1].count("\n") == 121
    assert len(ids()) == 120
    assert ids("--name", "job-1?", "--queue", "q1", "--limit", 2) == ["job-19", "job-17"]
    assert ids("--status", "running") == ids("--node", "n1") != ids("--type", "service") == []
    assert len(ids("--status", "pending")) == 117
    assert "one of pending" in rota("jobs", server.url, "--status", "done")[2]


@pytest.mark.parametrize("no_color", ["", "1"])
def test_no_color_leaves_no_escape(rota, server, monkeypatch, no_color):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("NO_COLOR", no_color)
    for columns in ("200", "40"):
        monkeypatch.setenv("COLUMNS", columns)
        assert ("\x1b" in rota("nodes", server.url)[1]) == (not no_color)


def test_watching_shows_each_change_once(rota, monkeypatch):
    def next_turn(_):
        if not (step := next(steps, None)):
            raise KeyboardInterrupt
        server.call(server.engine.register_node, Node(step))

    steps = iter(["a", "a", "b"])
    monkeypatch.setattr(tables, "time", argparse.Namespace(sleep=next_turn))
    with serving(":memory:") as server:
        status, output, _ = rota("nodes", server.url, "--watch", "--json")
    assert (status, [len(json.loads(line)) for line in output.splitlines()]) == (130, [1, 2])


@pytest.mark.slow
def test_a_file_needs_no_extra(rota):
    code = """if True:
        import sys, rota.cli
        sys.modules["httpx"] = sys.modules["litestar"] = None
        lines = ["run c.db --name a --detach -- true", "jobs c.db", "stop c.db a", "logs c.db a"]
        lines += ["config c.db paused=true", "completion bash", "jobs http://rota.invalid"]
        print(*[rota.cli.main(line.split()) for line in lines])
    """
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert (ran.stdout.splitlines()[-1], "extra `server`" in ran.stderr) == ("0 0 0 0 0 0 2", True)
