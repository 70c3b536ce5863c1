"""How long scheduling stops when a leader dies or freezes, and what a busy leader costs others.

    python -m benchmarks.failover [--rounds N] [--store sqlite|postgres]

Two `rota serve` processes share a store with the default settings. The time runs from the signal
until a job, submitted to the other server just after it, is durably placed.
"""

import argparse
import asyncio
import random
import signal
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from statistics import median

from rota import Config, Engine, Job, Node
from tests.cluster.processes import Cluster, Server
from tests.postgres import ThrowawayServer, find_binaries

DEATH_LIMIT_SECONDS = 2.0
LEASE_SECONDS = Config().leader_lease.total_seconds()
_CALLS = 30
_numbers = count()


async def place_a_job(server: Server) -> None:
    job = Job.single(f"j{next(_numbers)}", cpu=1, memory_mb=1)
    await server.client.submit(job)
    work = await server.client.node_work("n1")
    while not any(each.job == job.id for each in work.allocations):
        work = await server.client.node_work("n1", after=work.position)


async def fail_over(cluster: Cluster, servers: list[Server], *, freeze: bool) -> float:
    """Leaves two working servers in `servers`."""
    await asyncio.sleep(random.uniform(0.3, 1.3))  # to meet every phase of the lease's renewal
    leader, follower = await cluster.leader_first(servers)
    await place_a_job(leader)
    started = time.perf_counter()
    if freeze:
        if await cluster.freeze(leader):
            print("  a freeze caught SQLite's write lock, and was made again")
    else:
        leader.process.kill()
    await place_a_job(follower)
    seconds = time.perf_counter() - started
    if freeze:
        leader.process.send_signal(signal.SIGCONT)
    else:
        servers[:] = [follower, await cluster.server()]
    return seconds


async def beside_a_busy_leader(store: str, leader: Server) -> tuple[list[float], float]:
    """The time of each `submit` in another process, and the leader's placements a second."""

    async def keep_busy() -> None:
        while True:
            await asyncio.sleep(0.1)  # 20,000 a second is more than it can place
            job = Job.single(f"j{next(_numbers)}", count=2000, cpu=1, memory_mb=1, pool="busy")
            await leader.client.submit(job)

    for number in range(200):
        await leader.client.register_node(
            Node(f"b{number}", pool="busy", memory_mb=10**6, cpu=10**6)
        )
    times = []
    async with Engine(store, lead=False) as follower:
        load = asyncio.create_task(keep_busy())
        began, before = time.perf_counter(), len(follower.state.allocations_by_id)
        for _ in range(_CALLS):
            await asyncio.sleep(0.15)
            started = time.perf_counter()
            await follower.submit(Job.single(f"j{next(_numbers)}", cpu=1, memory_mb=1))
            times.append(time.perf_counter() - started)
        rate = (len(follower.state.allocations_by_id) - before) / (time.perf_counter() - began)
        load.cancel()
        await asyncio.wait([load])
    return times, rate


@contextmanager
def new_store(kind: str, directory: Path) -> Iterator[str]:
    if kind == "sqlite":
        yield str(directory / "cluster.db")
        return
    if (binaries := find_binaries()) is None:
        raise SystemExit("PostgreSQL's initdb is not installed")
    server = ThrowawayServer(binaries, fsync=True)
    try:
        server.create()
        server.start()
        yield server.url
    finally:
        server.destroy()


async def measure(kind: str, store: str, directory: Path, rounds: int) -> bool:
    """Whether every round kept within its limit."""
    kept = True
    async with Cluster(store, directory) as cluster:
        servers = [await cluster.server(), await cluster.server()]
        await servers[0].client.register_node(Node("n1"))
        for name, limit in (("killed", DEATH_LIMIT_SECONDS), ("frozen", LEASE_SECONDS)):
            freeze = name == "frozen"
            times = [await fail_over(cluster, servers, freeze=freeze) for _ in range(rounds)]
            print(f"{kind}: leader {name}: {_spread(times)}, limit {limit:g} s")
            kept &= max(times) <= limit
        leader, spare = await cluster.leader_first(servers)
        spare.process.kill()
        times, rate = await beside_a_busy_leader(store, leader)
        print(f"{kind}: submit beside a leader that places {rate:.0f} a second: {_spread(times)}")
    return kept


def _spread(times: list[float]) -> str:
    return f"median {median(times):.2f} s, worst {max(times):.2f} s of {len(times)}"


def main() -> int:
    parser = argparse.ArgumentParser(description="Measure the failover between two servers.")
    parser.add_argument("--rounds", type=int, default=8)
    parser.add_argument("--store", choices=["sqlite", "postgres"], help="default: both")
    options, kept = parser.parse_args(), True
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    for kind in [options.store] if options.store else ["sqlite", "postgres"]:
        with tempfile.TemporaryDirectory() as name, new_store(kind, Path(name)) as store:
            kept &= asyncio.run(measure(kind, store, Path(name), options.rounds))
    return 0 if kept else 1


if __name__ == "__main__":
    raise SystemExit(main())
