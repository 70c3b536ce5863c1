import asyncio
import socket

import httpx
import pytest

from examples import custom_scheduler, pipeline, service
from rota import Engine, History, Job, Node
from tests.cluster.processes import PATIENCE_SECONDS, Cluster, eventually


@pytest.mark.slow
async def test_the_service_tells_its_story(capsys):
    await service.story()
    assert capsys.readouterr().out.splitlines() == [
        "small: {'primes': 168}",
        "typo: {'detail': \"call 'typo' failed: ValueError: cannot count below -5\"}",
        "huge is running",
        "huge is stopped",
    ]


@pytest.mark.slow
async def test_the_service_runs_as_four_workers_on_a_new_file(tmp_path):
    async with Cluster(tmp_path / "primes.db", tmp_path) as cluster:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        uvicorn = await cluster.python(
            *("-m", "uvicorn", "examples.service:app", "--workers", 4, "--port", port),
            *("--no-access-log", "--timeout-worker-healthcheck", PATIENCE_SECONDS),
            env={"ROTA_STORE": cluster.store},
        )
        await eventually(lambda: cluster.complaints().count("startup complete") == 4)
        url = f"http://127.0.0.1:{port}/counts/"
        async with httpx.AsyncClient(base_url=url, trust_env=False, timeout=90) as client:
            names = [f"c{number}" for number in range(24)]
            await asyncio.gather(*(client.put(f"{name}?below=1000") for name in names))
            answers = await asyncio.gather(*(client.get(name) for name in names))
        assert [each.json()["primes"] for each in answers] == [168] * len(names)
        uvicorn.terminate()
        await uvicorn.wait()
        assert "Traceback" not in cluster.complaints()
    async with History(cluster.store) as history:
        state = await history.state_at()
        assert (len(state.allocations()), len(state.nodes)) == (len(names), 1)
        assert (await history.verify()).ok


async def test_the_pipeline_runs_only_its_poisoned_shard_again(capsys):
    await pipeline.main()
    assert capsys.readouterr().out.splitlines() == [
        "total: dependency_failed",
        "shards.main[2]: ValueError: invalid literal for int() with base 10: 'seven'",
        "total: 55",
        "runs of each shard: [1, 1, 2, 1]",
    ]


async def test_the_custom_schedulers_place_as_they_say(capsys):
    await custom_scheduler.main()
    assert capsys.readouterr().out.splitlines() == ["web runs on b", "crawl runs on a b c a b"]


async def test_round_robin_gives_way_when_its_choice_does_not_fit():
    async with Engine(":memory:", schedulers=custom_scheduler.RoundRobin()) as engine:
        await engine.register_node(Node("a", cpu=50))
        await engine.register_node(Node("b"))
        await engine.submit(Job.single("crawl", type="batch", count=2))
        await engine.settle()
        assert [each.node for each in engine.state.allocations("crawl")] == ["b", "b"]
