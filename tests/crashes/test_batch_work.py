"""A pipeline with every batch feature runs on agents over HTTP, while its engine is killed."""

import asyncio
import random
import socket
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from rota import (
    After,
    Agent,
    Concurrency,
    Group,
    History,
    Job,
    Node,
    Periodic,
    Reschedule,
    RetryRule,
    StoreError,
    Task,
)
from rota.client import Client
from tests.agent.helpers import eventually
from tests.cluster.processes import Cluster

pytestmark = pytest.mark.slow
TOKEN = "the-admins-secret-0123"
URLS = [f"{n}.png" for n in range(120)]
POISONED, FLAKY, HANGS = 7, 20, 33


def resize(urls):
    shards = Group(
        "main",
        tasks=[Task("main")],
        items=urls,
        max_running=6,
        max_failures=20,
        time_limit=timedelta(seconds=5),
        reschedule=Reschedule(max_total=5, delay=timedelta(0)),
        retry_rules=[
            RetryRule("fail_job", exit_codes=[78]),
            RetryRule("fail", errors=["ValueError"]),
            RetryRule("retry", reasons=["out_of_memory"], memory_factor=2),
            RetryRule("retry", reasons=["node_lost"], limit=2),
            RetryRule("ignore", message="connection reset", delay="10ms"),
        ],
    )
    return Job("resize", type="batch", groups=[shards], concurrency=Concurrency("customer-7"))


async def until_answered(call, *arguments, **options):
    async with asyncio.timeout(120):
        while True:
            try:
                return await call(*arguments, **options)
            except StoreError:
                await asyncio.sleep(0.05)


async def test_the_pipeline_survives_kills_of_its_engine(tmp_path):
    runs, rng = Counter(), random.Random(15)

    async def driver(task):
        if task.job.id != "resize":
            return {job: len(await each.results()) for job, each in task.inputs.items()}
        runs[index := task.allocation.index] += 1
        await asyncio.sleep(3600 if (index, runs[index]) == (HANGS, 1) else 0.01)
        if (index, runs[index]) == (FLAKY, 1):
            raise OSError("connection reset")
        return int(task.item.removesuffix(".png"))

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    now = datetime.now(UTC)
    times = {"start_at": now + timedelta(seconds=3), "expires_at": now + timedelta(hours=1)}
    jobs = [
        resize([*URLS[:POISONED], "poison", *URLS[POISONED + 1 :]]),
        Job.single("report", type="batch", after=["resize"], **times),
        Job.single("page", type="batch", after=[After("resize", when="failed")]),
        Job.single("nightly", type="batch", periodic=Periodic(crons=["0 3 29 2 *"])),
    ]
    url = f"http://127.0.0.1:{port}"
    async with Cluster(tmp_path / "c.db", tmp_path) as cluster, Client(url, token=TOKEN) as client:

        async def serve():
            command = ("-m", "rota", "serve", cluster.store, "--port", port)
            return await cluster.python(*command, env={"ROTA_TOKEN": TOKEN})

        async def keep_killing(server):
            for moment in sorted(rng.sample(range(len(URLS)), 3)):
                await eventually(lambda moment=moment: len(runs) > moment)
                await asyncio.sleep(rng.uniform(0, 0.02))
                server.kill()
                await server.wait()
                server = await serve()
                await until_answered(client.state)

        def agent(name):
            node = Node(name, cpu=400, heartbeat_ttl=timedelta(minutes=5))
            return Agent(client, node, drivers={"work": driver})

        server = await serve()
        await until_answered(client.submit_all, jobs, key="all")
        async with agent("n1"), agent("n2"):
            await keep_killing(server)
            assert (await client.wait("report")).reason == "dependency_failed"
            assert (await client.wait("page")).result == {"resize": len(URLS) - 1}
            assert list((await client.wait("resize")).failures) == [f"resize.main[{POISONED}]"]
            await client.retry("resize", spec=resize(URLS))
            assert (await client.wait("report")).result == {"resize": len(URLS)}
            results = (await client.wait("resize")).results
            assert (await client.wait((await client.launch("nightly")).job)).status == "succeeded"
    assert results == {f"resize.main[{n}]": n for n in range(len(URLS))}
    async with History(cluster.store) as history:
        assert (await history.verify(strict=True)).ok
        ended = (await history.state_at()).allocations("resize")
    # An outage can use up a run's time limit. Nothing else may have run twice.
    again = {POISONED, FLAKY} | {each.index for each in ended if each.reason == "time_limit"}
    assert HANGS in again and {index for index, count in runs.items() if count > 1} <= again
