"""What the engine's tests share."""

from datetime import timedelta

import anyio

from rota import Engine, Job, ManualClock, Node
from rota.eventstore import MemoryStore
from rota.projections.model.state import State
from rota.projections.reading.records import fold_entries
from rota.scheduler import BuiltinScheduler, Plan
from rota.simulator.nodes import SimulatedNodes


def seconds(count):
    return timedelta(seconds=count)


def batch(id, **options):
    return Job.single(id, type="batch", **options)


class Cluster:
    """An engine on a manual clock. Its helpers settle it, and report only what they are told."""

    def __init__(self, store=None):
        self.store = store or MemoryStore()
        self.clock = ManualClock()
        self.engine = None
        self._options = {}

    async def start(self, *nodes, **options):
        self._options = options
        self.engine = await Engine(self.store, clock=self.clock, **options).__aenter__()
        for node in nodes:
            await self.engine.register_node(Node(node) if isinstance(node, str) else node)
        return self.engine

    async def stop(self):
        if self.engine is not None:
            await self.engine.__aexit__()

    async def restart(self):
        before = self.state
        await self.stop()
        await self.start(**self._options)
        assert self.state == before

    @property
    def state(self):
        return self.engine.state

    def active(self, job):
        return [each for each in self.state.allocations(job) if each.is_active]

    def newest(self, job):
        return self.state.allocations(job)[-1]

    async def submit(self, *jobs):
        for job in jobs:
            await self.engine.submit(job)
            await self.engine.settle()

    async def report(self, job, status, **news):
        """Report on the job's oldest live allocation."""
        allocation = next(each for each in self.state.allocations(job) if each.is_live)
        await self.engine.report(allocation.id, status, **news)
        await self.engine.settle()
        return self.state.allocation(allocation.id)

    async def acknowledge(self, *, healthy=True):
        """Let the nodes start and stop what they are told to."""
        await SimulatedNodes(auto_health=healthy).settle(self.engine)

    async def advance(self, count):
        await self.clock.advance(seconds(count))

    async def events(self, kind=None, *, after=0):
        types = None if kind is None else [kind.__name__]
        return [r.event async for r in self.engine.history.records(after=after, types=types)]

    async def replayed(self):
        state = State()
        async for page in self.store.scan():
            state = fold_entries(state, page)
        return state


class Scripted:
    """A scheduler that answers with its script's functions in turn, then as the built-in one."""

    name, version = "scripted", "1"

    def __init__(self, *script):
        self.script = list(script)
        self.requests = []
        self._builtin = BuiltinScheduler()

    async def plan(self, request):
        self.requests.append(request)
        if not self.script:
            return await self._builtin.plan(request)
        parts = self.script.pop(0)(request)
        return Plan(position=request.state.position, **parts) if isinstance(parts, dict) else parts


class Gated:
    """The built-in scheduler, holding each finished plan until `gate` is set."""

    name, version = "gated", "1"

    def __init__(self):
        self.gate = anyio.Event()
        self.planned = []
        self._builtin = BuiltinScheduler()

    async def plan(self, request):
        plan = await self._builtin.plan(request)
        self.planned.append(request.job.id)
        await self.gate.wait()
        return plan

    async def until_planned(self, count):
        with anyio.fail_after(10):
            while len(self.planned) < count:
                await anyio.lowlevel.checkpoint()
