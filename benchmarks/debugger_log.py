"""A long and eventful log for the debugger: services, batch work, failures and preemptions."""

from collections import deque
from datetime import timedelta
from functools import partial
from itertools import count
from random import Random

from benchmarks.instruments import by_clients
from rota import Config, Engine, Job, ManualClock, Node, Port, Preemption

_NODE_CPU, _TASK_CPU = 4000, 400
_JOB_SIZE = 20
_JOBS_A_MINUTE = 5


async def write_log(store: str, nodes: int, events: int) -> None:
    """A nearly full cluster, ten allocations to a node, until the log is that long."""
    clock, config = ManualClock(), Config(preemption=Preemption(batch=True))
    async with Engine(store, clock=clock, config=config) as engine:
        cluster = _Cluster(engine, nodes)
        await cluster.fill()
        for minute in count(1):
            if engine.state.position >= events:
                return
            await cluster.live_through(minute)
            await clock.advance(timedelta(seconds=30))
            await cluster.act_as_nodes()
            await clock.advance(timedelta(seconds=30))


class _Cluster:
    def __init__(self, engine: Engine, nodes: int) -> None:
        self._engine, self._nodes, self._random = engine, nodes, Random(0)
        self._jobs = max(3, nodes * (_NODE_CPU // _TASK_CPU) * 49 // 50 // _JOB_SIZE)
        self._services = [f"service-{number}" for number in range(self._jobs // 3)]
        self._batch: deque[str] = deque()
        self._numbers, self._heard = count(), 0

    async def fill(self) -> None:
        await by_clients(self._engine.register_node, map(_node, range(self._nodes)))
        for id in self._services:
            await self._engine.submit(_job(id, ports=[Port("http")]))
        await self._submit_batch(self._jobs - len(self._services))
        await self.act_as_nodes()

    async def live_through(self, minute: int) -> None:
        turnover = min(_JOBS_A_MINUTE, 1 + len(self._batch) // 20)
        for _ in range(turnover):
            await self._complete(self._batch.popleft())
        await self._submit_batch(turnover)
        for _ in range(self._random.choice((0, 0, 0, 1)) + 8 * (minute % 400 > 385)):
            await self._crash(self._random.choice(self._services))
        if minute % 170 == 20:
            urgent = _job(f"urgent-{minute}", type="batch", priority=90, count=self._nodes // 3 + 1)
            await self._engine.submit(urgent)
        elif minute % 170 == 28:
            await self._complete(f"urgent-{minute - 8}")
        if minute % 230 == 40:
            await self._engine.mark_down(_node(minute % self._nodes).name)
        elif minute % 230 == 55:
            await self._engine.register_node(_node((minute - 15) % self._nodes))
        await self.act_as_nodes()

    async def act_as_nodes(self) -> None:
        """End what was preempted, and start what was placed."""
        engine = self._engine
        await engine.settle()
        after, self._heard = self._heard, engine.state.position
        for kind, status in (("AllocationPreempted", "complete"), ("AllocationPlaced", "running")):
            records = engine.history.records(after=after, until=self._heard, types=[kind])
            named = [engine.state.allocation(each.event.allocation) async for each in records]
            ids = [each.id for each in named if each.is_live]
            await by_clients(partial(engine.report, status=status), ids)

    async def _submit_batch(self, jobs: int) -> None:
        ids = [f"batch-{next(self._numbers)}" for _ in range(jobs)]
        self._batch += ids
        await by_clients(self._engine.submit, (_job(id, type="batch") for id in ids))

    async def _complete(self, job: str) -> None:
        ids = [each.id for each in self._engine.state.allocations(job) if each.is_active]
        await by_clients(partial(self._engine.report, status="complete"), ids)

    async def _crash(self, job: str) -> None:
        if active := [each for each in self._engine.state.allocations(job) if each.is_active]:
            id = self._random.choice(active).id
            await self._engine.report(id, "failed", exit_code=137, message="out of memory")


def _node(number: int) -> Node:
    return Node(f"node-{number}", cpu=_NODE_CPU, memory_mb=8192)


def _job(id: str, *, count: int = _JOB_SIZE, **options: object) -> Job:
    return Job.single(id, cpu=_TASK_CPU, memory_mb=512, count=count, **options)
