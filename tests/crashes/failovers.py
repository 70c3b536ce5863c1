"""Two servers, two agents, a primary and its synchronous standby, through faults drawn from a seed.

    python -m tests.crashes.failovers --rounds 50 --seed 0

Clients submit and subscribe throughout. All that they were told must stay in the log.
The seed fixes the faults and their targets, but not the processes' timing.
"""

import argparse
import asyncio
import tempfile
from collections import Counter
from contextlib import suppress
from datetime import timedelta
from functools import partial
from itertools import count
from math import inf
from pathlib import Path
from random import Random

from rota import Config, Engine, History, Job, Reschedule, StoreError
from rota.client import Client
from tests.cluster.forks import ForkedCluster
from tests.cluster.processes import PATIENCE_SECONDS, eventually
from tests.postgres import Pair, find_binaries, query

SOON = Reschedule(delay=timedelta(seconds=0.1), delay_function="constant")
SUBMITTED = "SELECT payload::json ->> 'job', position FROM rota.entries WHERE type = 'JobSubmitted'"


class Front:
    """A fixed address for a server that is started again, at which connections can be cut."""

    def __init__(self):
        self.server = None
        self._ends = set()

    async def open(self, cluster):
        listener = await asyncio.start_server(self._relay, "127.0.0.1", 0)
        cluster.callback(listener.close)
        cluster.callback(self.cut)
        self.url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        self.server = await cluster.server()
        self.client = await cluster.enter_async_context(Client(self.url, token=cluster.token))
        return self

    def cut(self):
        while self._ends:
            self._ends.pop().transport.abort()

    async def _relay(self, from_client, to_client):
        port = int(self.server.url.rpartition(":")[2])
        try:
            from_server, to_server = await asyncio.open_connection("127.0.0.1", port)
        except OSError:
            to_client.close()
        else:
            await asyncio.gather(
                self._pass(from_client, to_server), self._pass(from_server, to_client)
            )

    async def _pass(self, source, end):
        self._ends.add(end)
        with suppress(OSError):
            while (data := await source.read(2**16)) and not end.is_closing():
                end.write(data)
        end.close()
        self._ends.discard(end)


class Run:
    def __init__(self, pair, database, cluster, seed):
        self._pair, self._database = pair, database
        self._cluster, self._random = cluster, Random(seed)
        self._numbers = count()
        self._agents = {}
        self.receipts = {}  # the position that each acknowledged job was given
        self.shown = set()  # each position and hash that a subscriber got
        self.faults = Counter()

    async def play(self, rounds):
        self._fronts = await asyncio.gather(*(Front().open(self._cluster) for _ in range(2)))
        await asyncio.gather(self._start_agent("n1"), self._start_agent("n2"))
        async with asyncio.TaskGroup() as group:
            watchers = [group.create_task(self._watch(front)) for front in self._fronts]
            submitters = [group.create_task(self._submit(front)) for front in self._fronts]
            deck = []
            for _ in range(rounds):
                await self._progress()
                # Every kind comes once before any comes again.
                deck = deck or self._random.sample(FAULTS, len(FAULTS))
                await (fault := deck.pop())(self)
                self.faults[fault.__name__] += 1
                await self.check()
            await self._progress()
            for task in submitters:
                task.cancel()
            async with asyncio.timeout(PATIENCE_SECONDS):
                for job in list(self.receipts):
                    assert (await self._fronts[0].client.wait(job)).status == "succeeded", job
            for task in watchers:
                task.cancel()

    async def check(self):
        """Against the primary's own table, so that nothing of Rota's stands between."""
        receipts, shown = dict(self.receipts), set(self.shown)
        url = f"{self._pair.primary.url.rpartition('/')[0]}/{self._database}"
        log = await query(url, "SELECT position, encode(hash, 'hex') FROM rota.entries")
        submitted = await query(url, SUBMITTED)
        positions = dict(submitted)
        assert len(positions) == len(submitted), "a repeat made a new version"
        lost = [job for job, position in receipts.items() if positions.get(job, inf) > position]
        assert not lost, f"acknowledged and lost: {lost}"
        lost = sorted(position for position, _ in shown - set(log))
        assert not lost, f"shown and lost: {lost}"

    async def _progress(self):
        wanted = len(self.receipts) + 2
        await eventually(lambda: len(self.receipts) >= wanted, every=0.01)

    async def _submit(self, front):
        """A call that fails is repeated under its key until it is acknowledged."""
        for number in self._numbers:
            job = Job.single(
                f"j{number}", type="batch", config={"command": "true"}, reschedule=SOON
            )
            while job.id not in self.receipts:
                with suppress(StoreError):
                    self.receipts[job.id] = (await front.client.submit(job, key=job.id)).position
                await asyncio.sleep(0.1)

    async def _watch(self, front):
        async for record in front.client.subscribe():
            self.shown.add((record.position, record.hash))

    async def _start_agent(self, name):
        fronts = self._fronts if name == "n1" else self._fronts[::-1]
        options = "--cpu", 400, "--memory-mb", 9000, "--heartbeat-ttl", "8s"
        self._agents[name] = await self._cluster.agent(name, fronts, *options)

    async def kill_a_server(self):
        front = self._random.choice(self._fronts)
        front.server.process.kill()
        front.server = await self._cluster.server()

    async def kill_an_agent(self):
        name = self._random.choice(sorted(self._agents))
        self._agents[name].end()
        await self._start_agent(name)

    async def cut_connections(self):
        for front in self._fronts:
            front.cut()
        ours = "FROM pg_stat_activity WHERE application_name = 'rota'"
        await query(self._pair.primary.url, f"SELECT pg_terminate_backend(pid) {ours}")

    async def crash_the_primary(self):
        await self._lose_the_standby()
        await asyncio.to_thread(self._pair.primary.restart, crash=True)
        await asyncio.to_thread(self._pair.standby.start)

    async def promote_the_standby(self):
        await self._lose_the_standby()
        await asyncio.to_thread(self._pair.fail_over)

    async def _lose_the_standby(self):
        """Leave commits on the primary alone, with their waits ended in either way."""
        await asyncio.to_thread(self._pair.standby.stop, crash=True)
        for how in self._random.choices(["cancel", "terminate"], k=12):
            await eventually(partial(self._pair.end_waits, how), every=0.02)
            await asyncio.sleep(0.03)


FAULTS = [
    Run.kill_a_server,
    Run.kill_an_agent,
    Run.cut_connections,
    Run.crash_the_primary,
    Run.promote_the_standby,
]


async def survive(pair, directory, rounds, seed):
    with pair.primary.database() as url:
        store = pair.with_both(url)
        async with Engine(store, config=Config(leader_lease=timedelta(seconds=2))):
            pass
        async with ForkedCluster(store, directory) as cluster:
            await (run := Run(pair, url.rpartition("/")[2], cluster, seed)).play(rounds)
            assert "Traceback" not in cluster.complaints()
        await run.check()
        async with History(store) as history:
            assert (await history.verify(strict=True)).ok
    return run


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--rounds", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options, pair = parser.parse_args(), Pair(find_binaries())
    with tempfile.TemporaryDirectory() as folder:
        done = asyncio.run(survive(pair, Path(folder), options.rounds, options.seed))
    print(f"Nothing is lost of {len(done.receipts)} jobs and {len(done.shown)} records shown.")
    print(*(f"{name}: {times}" for name, times in sorted(done.faults.items())), sep="\n")
