"""A live cluster of the real first release, on PostgreSQL, is upgraded while its work runs."""

import shlex
import signal
import socket

import pytest

from rota import History, Job
from rota.client import Client
from rota.eventstore import StoreFormatError
from tests.cluster.processes import Cluster, Server, eventually
from tests.postgres import postgres_url  # noqa: F401

pytestmark = pytest.mark.slow

AGENTS = ("knows-both", "knows-one")


class MixedCluster(Cluster):
    def __init__(self, store, directory, release):
        super().__init__(store, directory)
        self._old = {"PYTHONPATH": str(release.source)}

    async def start(self, *arguments, old):
        """The process, and the first line that it prints."""
        process = await self.python("-P", "-m", "rota", *arguments, env=self._old if old else {})
        return process, (await process.stdout.readline()).decode()

    async def serve(self, port, *, old):
        process, line = await self.start("serve", self.store, "--port", port, old=old)
        url = line.split()[-1]
        return Server(process, url, await self.enter_async_context(Client(url, token=self.token)))

    async def run_agent(self, name, *ports, old):
        urls = [f"http://127.0.0.1:{port}" for port in ports]
        options = ["--name", name, "--raw-exec", self.directory / name, "--heartbeat-ttl", "40s"]
        return (await self.start("agent", *urls, *options, old=old))[0]

    async def health(self, server):
        return (await self._http.get(f"{server.url}/health")).status_code


def free_ports():
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        return a.getsockname()[1], b.getsockname()[1]


def script(id, text, type="batch", **options):
    config = {"command": "sh", "args": ["-c", text]}
    return Job.single(id, type=type, driver="raw_exec", config=config, **options)


async def succeeds(server, job):
    await server.client.submit(job)
    return (await server.client.wait(job.id)).status == "succeeded"


async def test_servers_go_first_and_old_agents_keep_their_work(old_release, postgres_url, tmp_path):  # noqa: F811
    first, second = free_ports()
    gate = tmp_path / "gate"
    async with MixedCluster(postgres_url, tmp_path, old_release) as cluster:
        old = await cluster.serve(first, old=True)
        await cluster.run_agent("knows-both", first, second, old=True)
        await cluster.run_agent("knows-one", first, old=True)
        waiting = f"until [ -e {shlex.quote(str(gate))} ]; do sleep 0.2; done"
        await old.client.submit(script("long", waiting, type="sysbatch"))

        async def all_run():
            return [each.status for each in await old.client.runs("long")] == ["running"] * 2

        await eventually(all_run)

        # The new server migrates the store. The old one has it open, and leads on under rules 1.
        new = await cluster.serve(second, old=False)
        assert await succeeds(new, script("through-new", "true"))
        assert await succeeds(old, script("through-old", "true"))
        assert await cluster.leads(old)

        # Once the new one has led, the old one refuses every call, and cannot start again.
        old.process.send_signal(signal.SIGSTOP)
        await eventually(lambda: cluster.leads(new))
        await new.client.submit(script("new-rules", "true"))
        await eventually(lambda: new.client.runs("new-rules"))
        old.process.send_signal(signal.SIGCONT)
        with pytest.raises(StoreFormatError, match="needs a newer release"):
            await old.client.submit(script("refused", "true"))
        assert await cluster.health(old) == 503
        old.process.terminate()
        await old.process.wait()
        again, _ = await cluster.start("serve", postgres_url, "--port", first, old=True)
        assert await again.wait() == 2
        assert "has format 2, and this release reads format 1" in cluster.complaints()

        # One agent moves to the other address, and one waits for its own to come back.
        await cluster.serve(first, old=False)
        assert await succeeds(new, script("everywhere", "true", type="sysbatch"))
        gate.touch()
        assert (await new.client.wait("long")).status == "succeeded"
        assert sorted(each.node for each in await new.client.runs("long")) == list(AGENTS)

        # They registered with the old server, yet get no work whose settings they would ignore.
        async def are_known_as_old():
            return all(each["spec"]["agent_release"] == 1 for each in await new.client.nodes())

        await eventually(are_known_as_old)
        await new.client.submit(script("items", 'test -s "$ROTA_ITEM_FILE"', items=[1, 2]))

        async def is_kept_off():
            return "first release" in str(await new.client.why("items"))

        await eventually(is_kept_off)
        await cluster.run_agent("upgraded", first, second, old=False)
        assert (await new.client.wait("items")).status == "succeeded"

    async with History(postgres_url) as history:
        found = await history.verify(strict=True)
        assert found.ok, found.fault
        rules = [each.event.rules async for each in history.records(types=["LeaderElected"])]
        assert rules[:2] == [1, 2]
        assert "refused" not in (await history.state_at()).jobs
