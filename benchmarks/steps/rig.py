"""An engine in memory to set a case up on, and the meter for its steps."""

import asyncio
import gc
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from itertools import islice, pairwise
from statistics import median
from time import thread_time
from typing import Any

from benchmarks.instruments import Figures, by_clients
from rota import Allocation, Engine, Group, Job, ManualClock, Node, Task
from rota.eventstore import MemoryStore
from rota.projections.reading.snapshots import snapshot_gap

# While it is entered, it gives a function that tells how much work has been done.
Gauge = Callable[[], AbstractContextManager[Callable[[], float]]]
Scenario = Callable[..., Awaitable[float | None]]

_JOBS_IN_A_CALL = 500
_TURNS_FOR_A_SNAPSHOT = 10_000
_SECONDS_FOR_REPEATS = 1.5


@contextmanager
def cpu_ms() -> Iterator[Callable[[], float]]:
    yield lambda: 1000 * thread_time()


def group(count: int = 1, cpu: int = 1000, **fields: Any) -> Group:
    return Group("g", count=count, tasks=[Task("t", cpu=cpu, memory_mb=10)], **fields)


def batch_job(id: str, count: int = 1, cpu: int = 1000, **fields: Any) -> Job:
    return Job(id, type="batch", groups=[group(count, cpu)], **fields)


class Rig:
    def __init__(self, gauge: Gauge, most_steps: int | None) -> None:
        self.store, self.clock = MemoryStore(), ManualClock()
        self.engine = Engine(self.store, clock=self.clock)
        self.costs: list[Figures] = []
        self._gauge, self._most_steps = gauge, most_steps

    def rounds(self, count: int) -> range:
        return range(min(count, self._most_steps or count))

    @asynccontextmanager
    async def step(self) -> AsyncIterator[None]:
        """Measure until the engine is at rest. `stall` is the most work in one turn of the loop."""
        await self._finish_snapshot()
        loop, position = asyncio.get_running_loop(), self.engine.state.position
        gc.disable()
        with self._gauge() as read:
            marks = [read()]

            def mark() -> None:
                nonlocal handle
                marks.append(read())
                handle = loop.call_soon(mark)

            handle = loop.call_soon(mark)
            try:
                yield
                await self.engine.settle(timeout=None)
                marks.append(read())
            finally:
                handle.cancel()
                gc.enable()
        self.costs.append(
            {
                "work": marks[-1] - marks[0],
                "stall": max(after - before for before, after in pairwise(marks)),
                "turns": len(marks) - 1,
                "events": self.engine.state.position - position,
            }
        )

    async def _finish_snapshot(self) -> None:
        """One that the setting up began is saved a chunk a turn, and is not the step's work."""
        state = self.engine.state
        for _ in range(_TURNS_FOR_A_SNAPSHOT):
            saved = max(await self.store.snapshot_positions(), default=0)
            if state.position < saved + snapshot_gap(state):
                return
            await asyncio.sleep(0)

    async def add_nodes(self, count: int, prefix: str = "n", **fields: Any) -> None:
        nodes = (Node(f"{prefix}{number}", **fields) for number in range(count))
        await by_clients(self.engine.register_node, nodes)
        await self.engine.settle(timeout=None)

    async def submit(self, jobs: Iterable[Job]) -> None:
        left = iter(jobs)
        while some := list(islice(left, _JOBS_IN_A_CALL)):
            await self.engine.submit_all(some)
        await self.engine.settle(timeout=None)

    async def report(self, allocations: Iterable[Allocation], status: str, **more: Any) -> None:
        call = partial(self.engine.report, status=status, **more)
        await by_clients(call, [each.id for each in allocations])
        await self.engine.settle(timeout=None)

    async def start_all(self) -> None:
        pending = [each for each in self.engine.state.allocations() if each.status == "pending"]
        await self.report(pending, "running", healthy=True)

    async def end(self, allocation: Allocation, status: str = "complete") -> None:
        await self.engine.report(allocation.id, status)
        await self.engine.settle()

    async def run_small_job(self, id: str) -> None:
        await self.submit([batch_job(id, cpu=1)])
        await self.end(self.engine.state.allocations(id)[0])

    async def complete_in_turn(self, rounds: int, node: str = "n0") -> None:
        """Each step ends the node's newest run, and the next takes its place."""
        for _ in self.rounds(rounds):
            newest = self.engine.state.holders(node)[-1]
            async with self.step():
                await self.end(newest)

    async def wait(self, seconds: float) -> None:
        await self.clock.advance(timedelta(seconds=seconds))


@dataclass(frozen=True)
class Case:
    """`what` has `{}` where the size goes. It is run at `size`, and at `times` that.

    `figure` may then grow by `most`. With `most=None` it is run at `size` alone, and may come to
    `limit`. A scenario that returns a number gives its own figure, in `unit`.
    """

    part: str
    what: str
    scenario: Scenario
    size: int
    times: int = 10
    figure: str = "work"
    most: float | None = 3
    limit: float = 50
    unit: str = " ms"


CASES: dict[str, Case] = {}


def case(part: str, what: str, size: int, **more: Any) -> Callable[[Scenario], Scenario]:
    def declare(scenario: Scenario) -> Scenario:
        CASES[scenario.__name__] = Case(part, what, scenario, size, **more)
        return scenario

    return declare


async def measure(
    name: str, size: int, gauge: Gauge = cpu_ms, most_steps: int | None = None
) -> float:
    """The case's figure: the median over its steps or, for a stall, the longest in any."""
    rig, key = Rig(gauge, most_steps), CASES[name].figure
    async with rig.engine:
        if (own := await CASES[name].scenario(rig, size)) is not None:
            return own
    return (max if key == "stall" else median)(each[key] for each in rig.costs)


async def in_turns(name: str, sizes: list[int], repeats: int) -> Figures:
    """The median for each size. A case that takes long to set up is not repeated."""
    start, runs = thread_time(), list[list[float]]()
    while not runs or (len(runs) < repeats and thread_time() - start < _SECONDS_FOR_REPEATS):
        runs.append([await measure(name, size) for size in sizes])
    return {"figures": [median(each) for each in zip(*runs, strict=True)]}
