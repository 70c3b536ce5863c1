"""Nothing waits for a thread of the host's pools."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest

from rota import Agent, Engine, Node, RawExec, Task
from rota.client import Client
from rota.server import create_app
from tests.agent.helpers import batch, eventually, of_tasks, outcome, seconds
from tests.server.harness import SECRETS, TOKENS, http_for, served


class Refusing(ThreadPoolExecutor):
    def submit(self, *_):
        raise AssertionError("the host's executor was used")


@pytest.fixture
async def engine(tmp_path):
    asyncio.get_running_loop().set_default_executor(Refusing())
    limiter = anyio.to_thread.current_default_thread_limiter()
    limiter.total_tokens = 1
    await limiter.acquire_on_behalf_of("the host")
    async with Engine(tmp_path / "db") as engine:
        yield engine


async def test_processes_start_and_are_killed(engine, tmp_path):
    async with Agent(engine, Node("n1"), drivers={"raw_exec": RawExec(tmp_path)}):
        assert (
            await outcome(engine, batch("one", config={"command": "true"}))
        ).status == "succeeded"
        config = {"command": "sh", "args": ["-c", f"trap '' TERM; : > {tmp_path}/up; sleep 600"]}
        await engine.submit(of_tasks(Task("t", config=config, kill_timeout=seconds(0.01))))
        await eventually((tmp_path / "up").exists)
        await engine.stop_job("job")
        await eventually(lambda: not engine.state.job("job").live)


async def test_the_server_answers_and_a_client_finds_it_by_name(engine):
    app = create_app(engine, tokens=TOKENS)
    async with asyncio.timeout(60), served(app) as url, http_for(app, "ops") as http:
        async with Client(url.replace("127.0.0.1", "localhost"), token=SECRETS["ops"]) as client:
            await client.submit(batch())
        for route in ("/v1/jobs", "/v1/openapi.json", "/metrics"):
            assert (await http.get(route)).status_code == 200


async def test_the_log_is_exported(engine, tmp_path):
    await engine.submit(batch())
    async with asyncio.timeout(60):
        await engine.history.export(tmp_path / "export")
    assert (tmp_path / "export").stat().st_size
