"""`rota agent` and `rota submit` beside a running server."""

import asyncio
import secrets

import httpx
import psutil
import pytest

from rota import Engine, History, Job
from rota.cli import main
from rota.client import AccessError, Client
from rota.server import Token, create_app
from tests.agent.helpers import Forever, agent, is_alive
from tests.cluster.forks import ForkedCluster
from tests.cluster.processes import eventually

JOB = """
job "web" {
  group "g" {
    network {
      port "http" {}
    }
    task "t" {
      driver = "raw_exec"
      config {
        command = "sh"
        args    = ["-c", "echo $$ ${NOMAD_PORT_http} >> %s; exec sleep 600"]
      }
    }
  }
}
"""


async def test_an_agent_that_is_killed_or_ended_leaves_nothing_running(tmp_path):
    runs, jobfile = tmp_path / "runs", tmp_path / "web.nomad"
    runs.touch()
    jobfile.write_text(JOB % runs)

    async def run_number(number):
        lines = await eventually(lambda: runs.read_text().splitlines()[number:])
        return lines[0].split()

    async with ForkedCluster(tmp_path / "cluster.db", tmp_path) as cluster:
        server = await cluster.server()
        agent = await cluster.agent("n1", [server])
        assert await asyncio.to_thread(main, ["submit", cluster.store, str(jobfile)]) == 0
        first, port = await run_number(0)
        agent.kill()
        await eventually(lambda: not is_alive(first))

        agent = await cluster.agent("n1", [server])
        second, _ = await run_number(1)
        agent.terminate()
        await eventually(lambda: not agent.is_alive())
        assert agent.exitcode == 0
        assert not is_alive(second)
        assert cluster.complaints() == ""

    async with History(cluster.store) as history:
        state = await history.state_at()
    allocations, node = state.allocations("web"), state.node("n1")
    assert [each.reason for each in allocations] == 2 * ["node_shutdown"]
    assert allocations[0].ports == {"http": int(port)}
    assert node.status == "down"
    assert 0 < node.spec.memory_mb <= psutil.virtual_memory().total // 2**20


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "has no driver"),
        (["--driver", "x=no_such_module:run"], "No module named"),
        (["--driver", "x=asyncio:sleep", "--device", "a/b/c=many"], "not a count"),
        (["--driver", "x=asyncio:sleep"], "$ROTA_TOKEN"),
    ],
)
def test_bad_options_are_named(options, cause, capsys, monkeypatch):
    monkeypatch.delenv("ROTA_TOKEN", raising=False)
    assert main(["agent", "http://127.0.0.1:1", *options]) == 2
    assert cause in capsys.readouterr().err


async def test_a_token_for_one_node_is_enough_for_an_agents_whole_life():
    secret = secrets.token_hex(16)
    async with Engine(":memory:") as engine:
        app = create_app(engine, tokens=[Token("n1", secret, role="agent")])
        transport = httpx.ASGITransport(app)
        async with Client("http://rota", token=secret, transport=transport) as client:
            with pytest.raises(AccessError):
                await agent(client, Forever(), "n2").__aenter__()
            await engine.submit(Job.single("web", env={"KEY": "x"}))
            async with agent(client, driver := Forever()):
                [task] = await eventually(lambda: list(driver.running.values()))
        node = engine.state.node("n1")
        assert (task.env, node.status, node.eligible) == ({"KEY": "x"}, "down", True)
        assert [each.reason for each in engine.state.allocations("web")] == ["node_shutdown"]
