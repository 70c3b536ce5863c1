"""An operator's day, on real processes and over TLS."""

import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.cli.servers import certificates
from tests.server.harness import SECRETS

pytestmark = pytest.mark.slow

ROTA = [sys.executable, "-m", "rota"]
TOKEN = '[{0}]\nrole = "{1}"\nsecret = "{2}"\n'
TRAIN = """
import pathlib, sys
print("training on", sys.argv[1])
sys.exit(0 if pathlib.Path(sys.argv[1]).exists() else 3)
"""
WEB = """
id: web
groups:
- name: app
  update: {min_healthy_time: 0s}
  migrate: {max_parallel: 2, min_healthy_time: 0s}
  tasks: [{name: t, driver: raw_exec, config: {command: sleep, args: [600]}}]
"""


@contextmanager
def started(*words, **variables):
    """It is asked to end when the block is left, and must do so cleanly."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [*ROTA, *map(str, words)], env=os.environ | variables, **pipes
    ) as process:
        try:
            yield process
        finally:
            process.terminate()
        assert process.wait(60) == 0


def ok(*words, status=0):
    ran = subprocess.run([*ROTA, *map(str, words)], capture_output=True, text=True, timeout=120)
    assert ran.returncode == status, ran
    return ran.stdout if status != 2 else ran.stderr


def write_tokens(*names):
    roles = {"ops": "admin", "viewer": "read", "n2": "agent"}
    Path("tokens.toml").write_text("".join(TOKEN.format(n, roles[n], SECRETS[n]) for n in names))


def test_one_machine_needs_no_setting_up(rota, monkeypatch):
    monkeypatch.delenv("ROTA_TOKEN")
    Path("train.py").write_text(TRAIN)
    with started("serve", "c.db", "--raw-exec", "work/", "--port", 0) as server:
        url = server.stdout.readline().split()[-1]
        assert ok("run", url, "--", sys.executable, "train.py", "x", status=3) == "training on x\n"


def test_an_operators_day(rota, tmp_path, monkeypatch):
    ca, certificate, key = certificates(tmp_path)
    write_tokens("ops", "viewer", "n2")
    Path("train.py").write_text(TRAIN)
    Path("web.yaml").write_text(WEB)
    tls = ("--tls-cert", certificate, "--tls-key", key, "--tokens", "tokens.toml")
    with ExitStack() as exits:
        node = ("--raw-exec", "w1", "--name", "n1")
        server = exits.enter_context(started("serve", "c.db", "--port", 0, "--json", *tls, *node))
        monkeypatch.setenv("ROTA_ADDR", json.loads(server.stdout.readline())["url"])
        assert "is not trusted" in ok("jobs", status=2)
        monkeypatch.setenv("ROTA_CA_CERT", str(ca))

        train = ("run", "--name", "train", "--", sys.executable, "train.py", "data.csv")
        assert ok(*train, status=3) == ok("logs", "train") == "training on data.csv\n"
        Path("data.csv").touch()
        ok("retry", "train")
        assert ok("wait", "train") == "train succeeded\n"

        ok("submit", "web.yaml", "--watch")
        ok("scale", "web", "app", 2)
        with started(
            "agent", "--raw-exec", "w2", "--name", "n2", ROTA_TOKEN=SECRETS["n2"]
        ) as agent:
            assert agent.stdout.readline().startswith("node n2 offers")
            ok("drain", "n1", "--wait")
            assert [each["allocations"] for each in json.loads(ok("nodes", "--json"))] == [0, 2]

            ok("config", "queues.ml.max_cpu=50")
            ok("run", "--name", "greedy", "--queue", "ml", "--detach", "--", "true")
            ok("wait", "greedy", "--timeout", "0.3", status=124)
            assert "limit" in ok("why", "greedy")
            ok("config", "queues.ml.max_cpu=100")
            ok("wait", "greedy")

            ok("redact", "train")
            assert ok("logs", "train", "--all") == ""
            ok("stop", "web")

        # A new CA, and one token less.
        write_tokens("ops")
        certificates(tmp_path)
        server.send_signal(signal.SIGHUP)
        assert ["again" in server.stderr.readline() for _ in range(2)] == [True, True]
        Path("tokens.toml").write_text("[half-written")
        key.write_text("")
        server.send_signal(signal.SIGHUP)
        assert ["keeping the old" in server.stderr.readline() for _ in range(2)] == [True, True]
        ok("verify", "--strict")
        monkeypatch.setenv("ROTA_TOKEN", SECRETS["viewer"])
        assert "the token is not known" in ok("jobs", status=2)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_server_that_stops_half_way_gets_one_line(rota, number):
    serve = [*ROTA, "serve", "c.db", "--port", "0", "--raw-exec", "work"]
    script = "echo started; while kill -0 $PPID; do sleep 0.1; done 2>/dev/null"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(serve, **pipes) as server, ExitStack() as exits:
        exits.callback(server.kill)
        url = server.stdout.readline().split()[-1]
        run = exits.enter_context(
            subprocess.Popen([*ROTA, "run", url, "--", "sh", "-c", script], **pipes)
        )
        exits.callback(run.kill)
        assert run.stdout.readline() == "started\n"
        server.send_signal(number)
        message = run.stderr.read().splitlines()[-1]  # it may have said that it waits for its start
        assert (run.wait(), message.startswith(f"rota: no answer from {url}: ")) == (2, True)
        assert f"rota logs {url} sh-" in message
