"""Races and faults around one write, staged in time that costs nothing."""

import asyncio
from collections import defaultdict
from functools import partial, wraps

from rota import Engine, ManualClock, Node, StoreError
from rota.eventstore import EventStore, MemoryStore
from tests.simulation.virtual_time import VirtualLoop


def in_virtual_time(test):
    @wraps(test)
    def run(**arguments):
        with asyncio.Runner(loop_factory=VirtualLoop) as runner:
            runner.run(asyncio.wait_for(test(**arguments), 100))

    return run


def now():
    return asyncio.get_running_loop().time()


async def begun(call):
    """The call as a task, once it has got as far as it can without time passing."""
    task = asyncio.create_task(call)
    await asyncio.sleep(0.001)
    return task


def engine_on(store, **options):
    return Engine(store, clock=ManualClock(), **options)


async def log_of(*names):
    async with Engine(store := MemoryStore(), clock=ManualClock()) as engine:
        for name in names:
            await engine.register_node(Node(name))
    return store


@EventStore.register
class Staged:
    """One process's way to the store `shared`. Each step that is staged stands in for one call."""

    def __init__(self, shared=None):
        self.shared = shared or MemoryStore()
        self.times, self.steps = defaultdict(list), defaultdict(list)

    def stage(self, name, *steps):
        self.steps[name] += steps

    def __getattr__(self, name):
        if name in ("append", "read", "tip", "wait", "hold_lease", "release_lease"):
            return partial(self._call, name)
        return getattr(self.shared, name)

    async def _call(self, name, *arguments, **options):
        self.times[name].append(now())
        call = partial(getattr(self.shared, name), *arguments, **options)
        return await (self.steps[name].pop(0)(call) if self.steps[name] else call())


async def broken(call):
    raise StoreError("the disk is on fire")


async def never(call):
    await asyncio.Event().wait()


def late(seconds, then=lambda call: call()):
    async def step(call):
        await asyncio.sleep(seconds)
        return await then(call)

    return step


def answered_late(seconds):
    async def step(call):
        answer = await call()
        await asyncio.sleep(seconds)
        return answer

    return step
