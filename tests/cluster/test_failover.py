"""Two servers, two agents and real subprocesses, through the loss of a leader or a database."""

import asyncio
import signal
from collections import Counter
from datetime import timedelta
from itertools import count

import pytest

from rota import Config, Engine, History, Job, StoreError, events
from rota.cli import main
from tests.cluster.forks import ForkedCluster
from tests.cluster.processes import PATIENCE_SECONDS, eventually
from tests.postgres import throwaway_server

pytestmark = pytest.mark.slow

# Each run signs a list, and waits for the gate to open.
SCRIPT = """
echo "$ROTA_ALLOC_NAME" >> "$1/runs"
until [ -e "$1/gate" ]; do sleep 0.2; done
echo "$ROTA_ALLOC_INDEX" > "$ROTA_RESULT_FILE"
"""
COUNT = 2


class Load:
    """Submits jobs through one server, and remembers which were acknowledged."""

    def __init__(self, directory):
        self.acknowledged = {}
        self._config = {"command": "sh", "args": ["-c", SCRIPT, "sh", str(directory)]}
        self._numbers = count()

    async def submit(self, server):
        job = Job.single(f"j{next(self._numbers)}", type="batch", count=COUNT, config=self._config)
        try:
            self.acknowledged[job.id] = (await server.client.submit(job)).position
        except StoreError:
            return None
        return job.id

    async def trickle(self, server):
        for _ in range(4):
            await self.submit(server)
            await asyncio.sleep(0.02)


async def kill(cluster, leader, database):
    leader.process.kill()


async def freeze(cluster, leader, database):
    await cluster.freeze(leader)


async def restart(cluster, leader, database):
    await asyncio.to_thread(database.restart, crash=True)


@pytest.fixture
def place(request, tmp_path):
    if request.param == "sqlite":
        yield str(tmp_path / "cluster.db"), None
    else:
        database = throwaway_server()
        with database.database() as url:
            yield url, database


@pytest.mark.parametrize(
    ("place", "fault"),
    [
        ("postgres", kill),
        ("postgres", freeze),
        ("postgres", restart),
        ("sqlite", kill),
        ("sqlite", freeze),
    ],
    indirect=["place"],
)
async def test_all_work_is_done_once(place, fault, tmp_path, capsys):
    (store, database), load, runs = place, Load(tmp_path), tmp_path / "runs"
    async with Engine(store, config=Config(leader_lease=timedelta(seconds=2))):
        runs.touch()
    async with ForkedCluster(store, tmp_path) as cluster, asyncio.timeout(2 * PATIENCE_SECONDS):
        servers = await asyncio.gather(cluster.server(), cluster.server())
        options = "--cpu", 300, "--memory-mb", 9000, "--heartbeat-ttl", "8s"
        await asyncio.gather(
            cluster.agent("n1", servers, *options), cluster.agent("n2", servers[::-1], *options)
        )
        for server in 2 * servers:
            await load.submit(server)
        await eventually(lambda: len(runs.read_text().split()) == 6)  # and two more are waiting

        leader, follower = await cluster.leader_first(servers)
        trickles = [asyncio.create_task(load.trickle(server)) for server in (leader, follower)]
        await asyncio.sleep(0.03)
        await fault(cluster, leader, database)
        (tmp_path / "gate").touch()
        await trickles[1]
        await follower.client.wait(await eventually(lambda: load.submit(follower)))
        if fault is freeze:
            assert await cluster.leads(follower)
            leader.process.send_signal(signal.SIGCONT)
            await leader.client.wait(await eventually(lambda: load.submit(leader)))
            await cluster.leader_first(servers)
        await trickles[0]

        async with History(store) as history:
            submitted = await all_of(history, events.JobSubmitted)
            outcomes = [await follower.client.wait(each.event.job) for each in submitted]
            placed = await all_of(history, events.AllocationPlaced)
            elections = await all_of(history, events.LeaderElected)
        assert "Traceback" not in cluster.complaints()

    # A call that got no answer may have landed too, and then its job must run like any other.
    positions = {each.event.job: each.position for each in submitted}
    assert all(positions[job] <= position for job, position in load.acknowledged.items())
    slots = {f"{job}.main[{index}]": index for job in positions for index in range(COUNT)}
    assert {each.status for each in outcomes} == {"succeeded"}
    assert {name: value for each in outcomes for name, value in each.results.items()} == slots
    assert Counter(runs.read_text().split()) == dict.fromkeys(slots, 1)
    assert len(placed) == len(slots)
    assert len(elections) >= (1 if fault is restart else 2)
    assert await asyncio.to_thread(main, ["verify", "--strict", store]) == 0, capsys.readouterr()


async def all_of(history, kind):
    return [record async for record in history.records(types=[kind.__name__])]
