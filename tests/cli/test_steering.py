"""The commands that change something, each on a file and on a URL."""

import asyncio
import io
import json
import sys
from pathlib import Path

import pytest

from rota import Engine, History, Node
from tests.cli.servers import serving

WEB = """
id: web
groups:
- {name: app, count: 2, update: {%s}, tasks: [{name: t, cpu: %d, env: {KEY: hunter2}}]}
"""
TEMPLATES = """
- {id: each, type: batch, parameterized: {meta_required: [n]},
   groups: &g [{name: g, tasks: [{name: t}]}]}
- {id: nightly, type: batch, periodic: {crons: ["0 3 * * *"]}, groups: *g}
"""


@pytest.fixture(params=["file", "url"])
def do(request, rota):
    """Run a command on a store that has two nodes and the job `web`."""
    Path("web.yaml").write_text(WEB % ("", 100))

    def on(store):
        def run(command, *rest, status=0):
            answer = rota(command, store, *rest)
            assert answer[0] == status, answer
            return json.loads(answer[1]) if "--json" in rest else answer[1] or answer[2]

        run("submit", "web.yaml")
        return run

    with serving("c.db") as server:
        for name in ("n1", "n2"):
            server.call(server.engine.register_node, Node(name))
        if request.param == "url":
            yield on(server.url)
    if request.param == "file":
        yield on("c.db")


def read(question):
    async def ask():
        async with History("c.db") as history:
            return await question(history)

    return asyncio.run(ask())


def test_a_job_is_scaled_reverted_and_stopped(do):
    assert do("scale", "web", "app", 3) == "web has 3 of app at version 1\n"
    assert do("scale", "web", "app", 3) == "web has 3 of app already\n"
    assert "version" in do("revert", "web", 0, "--if-version", 0, status=2)
    assert do("revert", "web", 0, "--json")["version"] == 2
    assert do("jobs", "--json")[0]["count"] == 2
    assert do("evaluate", "web", "--json")["job"] == "web"
    assert do("stop", "wbe", status=2) == "rota: there is no job 'wbe'; similar names are web\n"
    assert do("stop", "web") == "web is stopped\n"
    assert do("wait", "web", status=1).startswith("web was stopped")


def test_a_node_is_cordoned_and_drained(do):
    def restricted(status):
        return [node["name"] for node in do("nodes", "--status", status, "--json")]

    do("cordon", "n2")
    assert (restricted("cordoned"), restricted("draining")) == (["n2"], [])
    do("drain", "n1", "--no-deadline")
    assert restricted("draining") == ["n1"]
    assert do("drain", "n1", "--cancel") == "n1 takes work again\n"
    assert do("uncordon", "n2") == "n2 takes work again\n"
    assert restricted("cordoned") == restricted("draining") == []
    assert "similar names are" in do("cordon", "n11", status=2)


def test_children_are_launched_and_named(do):
    Path("t.yaml").write_text(TEMPLATES)
    Path("p.txt").write_text("a\N{SNOWMAN}", encoding="utf-8-sig")
    assert [(e["job"], e["changed"]) for e in do("submit", "t.yaml", "--json")] == [
        ("each", True),
        ("nightly", True),
    ]
    words = ("dispatch", "each", "--meta", "n=1", "--payload-file", "p.txt", "--key", "k")
    child = do(*words)
    assert do(*words) == child
    spec = read(lambda history: history.state_at()).job(child.strip()).spec
    assert read(lambda history: history.unseal(spec)).payload == "a\N{SNOWMAN}"
    assert do("launch", "nightly").startswith("nightly/periodic-")


def test_a_file_of_several_jobs_is_one_commit_in_any_order(do):
    one = "- {id: %s, type: batch, after: [%s], groups: [{name: g, tasks: [{name: t}]}]}\n"
    Path("bad.yaml").write_text(one % ("a", "") + one % ("web", ""))
    assert "cannot become" in do("submit", "bad.yaml", status=2)
    assert len(do("jobs", "--json")) == 1
    Path("two.yaml").write_text(one % ("b", "a") + one % ("a", ""))
    assert len({each["position"] for each in do("submit", "two.yaml", "--json")}) == 1
    Path("three.yaml").write_text(one % ("a", "") + one % ("c", "b"))
    assert "c would become version 0" in do("plan", "three.yaml")
    assert [each["changed"] for each in do("submit", "three.yaml", "--json")] == [False, True]


def test_settings_change_one_by_one(do):
    do("config", "queues.ml.weight=3", "retire_after=2h")
    assert do("config", "queues.ml.max_cpu=500") == "queues.ml.max_cpu=500\n"
    shown = do("config").splitlines()
    assert {"queues.ml.weight=3.0", "retire_after=2h", "queues.ml.max_cpu=500"} <= set(shown)
    position = read(lambda history: history.position_at())
    do("config", *shown)  # what it prints, it takes
    assert "weight" in do("config", "paused=true", "queues.ml.weight=-1", status=2)
    assert read(lambda history: history.position_at()) == position
    assert do("config", "--json", "paused")["paused"] is False
    assert "did you mean 'paused'" in do("config", "pasued", status=2)


@pytest.mark.parametrize(("typed", "is_erased"), [("y\n", True), ("\n", False), (None, True)])
def test_redact_asks_only_on_a_terminal(rota, monkeypatch, typed, is_erased):
    Path("web.yaml").write_text(WEB % ("", 100))
    rota("submit", "c.db", "web.yaml")
    rota("stop", "c.db", "web")
    monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
    monkeypatch.setattr(sys.stdin, "isatty", lambda: typed is not None)
    status, _, messages = rota("redact", "c.db", "web")
    assert (status, "for good?" in messages) == (int(not is_erased), typed is not None)
    assert read(lambda history: history.state_at()).job("web").redacted is is_erased


@pytest.mark.parametrize("words", [["stop", "web"], ["config", "paused=true"], ["wait", "web"]])
def test_a_misspelt_store_is_not_created(rota, words):
    assert rota(words[0], "typo.db", *words[1:])[0] == 2
    assert not Path("typo.db").exists()


async def judge(engine: Engine, verdicts):
    """Give each new allocation the next verdict on its health."""
    async for record in engine.subscribe(after=engine.state.position):
        if record.type == "AllocationPlaced":
            await engine.report(record.event.allocation, "running", healthy=verdicts.pop(0))
        if not verdicts:
            return


def test_submit_follows_a_deployment_to_its_end(rota):
    def watch(update, cpu, *verdicts):
        Path("web.yaml").write_text(WEB % (f"max_parallel: 2, auto_revert: true, {update}", cpu))
        server.soon(judge, server.engine, list(verdicts))
        status, _, messages = rota("submit", server.url, "web.yaml", "--watch")
        return status, messages.splitlines()[-1].partition(" ended as ")[2]

    with serving(":memory:") as server:
        server.call(server.engine.register_node, Node("n1"))
        assert watch("", 100, True, True) == (0, "successful (healthy)")
        assert watch("canary: 1, progress_deadline: 0s", 200, False) == (1, "failed (unhealthy)")
        Path("web.yaml").write_text(WEB % ("canary: 1", 300))
        judging = server.soon(judge, server.engine, [True])
        rota("submit", server.url, "web.yaml")
        judging.result(60)
        assert rota("promote", server.url, "web")[:2] == (0, "web has its canaries promoted\n")
