"""What one operation costs in a cluster of a given size.

A small job holds most of each node's memory, so a large task fits only by preemption. The blocked
jobs all differ in size, which is the hard case: equal ones wait in one line.
"""

from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from statistics import median
from time import perf_counter
from typing import Any

from benchmarks.instruments import Figures, by_clients, require
from benchmarks.workloads import node, scaled
from rota import Config, Engine, Job, ManualClock, Node, Preemption

_HELD_MB, _LARGE_MB = 40_000, 30_000
_HOLDERS_A_JOB = 10
_ROUNDS_A_NEW_SIZE = 20  # it is slow

OPERATIONS = {
    "place": "Submit a job and place it",
    "finish": "Report it complete",
    "block": "Submit a job that finds no room",
    "preempt": "Submit a job that preempts, as one of its size and priority did before",
    "preempt-anew": "Submit a job that preempts, of a new size",
    "join": "Register a node, then place a job",
}


@dataclass(frozen=True)
class Size:
    """`jobs` run, `blocked` ones wait, and `history` more events are in the log."""

    nodes: int = 1000
    jobs: int = 1000
    blocked: int = 1000
    history: int = 20_000

    def scaled(self, scale: float) -> "Size":
        return Size(**{name: scaled(size, scale) for name, size in vars(self).items()})

    def tenfold(self, axis: str) -> "Size":
        return replace(self, **{axis: 10 * getattr(self, axis)})


async def costs(store: str, size: Size, rounds: int) -> Figures:
    """The median milliseconds of each operation, until the engine is at rest again."""
    config = Config(preemption=Preemption(batch=True))
    async with Engine(store, config=config, clock=ManualClock()) as engine:
        await _fill(engine, size)
        times = defaultdict[str, list[float]](list)

        async def timed(operation: str, *calls: Callable[[], Awaitable[object]]) -> None:
            start = perf_counter()
            for call in calls:
                await call()
            await engine.settle()
            times[operation].append(1000 * (perf_counter() - start))

        for number in range(rounds):
            await _round(engine, number, timed)
    return {operation: median(each) for operation, each in times.items()}


async def _fill(engine: Engine, size: Size) -> None:
    await by_clients(engine.register_node, map(node, range(size.nodes)))
    holders = (
        Job.single(f"holder{left}", memory_mb=_HELD_MB, count=min(_HOLDERS_A_JOB, left))
        for left in range(size.nodes, 0, -_HOLDERS_A_JOB)
    )
    running = (Job.single(f"running{n}", memory_mb=1000) for n in range(size.jobs))
    blocked = (Job.single(f"blocked{n}", memory_mb=_LARGE_MB + n) for n in range(size.blocked))
    for jobs in (holders, running, blocked):
        await by_clients(engine.submit, jobs)
        await engine.settle(timeout=None)
    await by_clients(lambda n: engine.annotate("note", str(n), node="n0"), range(size.history))
    placed = sum(job.active for job in engine.state.jobs.values())
    require("allocations", placed, size.nodes + size.jobs)


async def _round(engine: Engine, number: int, timed: Callable[..., Awaitable[None]]) -> None:
    """Each operation once, leaving the cluster nearly as it was."""

    def submit(name: str, **options: Any) -> Callable[[], Awaitable[object]]:
        return partial(engine.submit, Job.single(f"{name}-{number}", type="batch", **options))

    def placed(name: str, wanted: int = 1) -> list[str]:
        ids = [each.id for each in engine.state.allocations(f"{name}-{number}")]
        require(f"allocations of {name}", len(ids), wanted)
        return ids

    await timed("place", submit("place"))
    await timed("finish", partial(engine.report, placed("place")[0], "complete"))
    await timed("block", submit("block", memory_mb=_LARGE_MB - 1 - number))
    placed("block", 0)
    await engine.stop_job(f"block-{number}")

    for name, memory_mb in (("preempt", _HELD_MB), ("preempt-anew", _HELD_MB + 1 + number)):
        if name == "preempt" or number % _ROUNDS_A_NEW_SIZE == 0:
            await timed(name, submit(name, memory_mb=memory_mb, priority=70))
            [preemptor] = placed(name)
            for id in (*engine.state.allocation(preemptor).waits_for, preemptor):
                await engine.report(id, "complete")
            await engine.settle()

    small = Node(f"small{number}")
    await timed("join", partial(engine.register_node, small), submit("join"))
    await engine.report(placed("join")[0], "complete")
    await engine.settle()
