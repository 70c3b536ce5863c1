"""The simulated nodes. They start, stop and finish work, and tell whichever engine answers."""

import asyncio
from math import inf

from tests.simulation.specs import FAILURES
from tests.simulation.virtual_time import elapsed, pause

_BEAT_SECONDS = 15


class Machines:
    def __init__(self, world):
        self._world, self._ledger = world, world.ledger
        self._busy = set()
        self._silent_until = {}
        self.stirred = asyncio.Event()

    def is_silent(self, node):
        return elapsed() < self._silent_until.get(node, 0)

    async def silence(self, node, seconds):
        self._silent_until[node] = elapsed() + (seconds or inf)
        await self._keep_in_touch(node)
        if seconds:
            await pause(seconds + 0.01)
            await self._keep_in_touch(node)
            self.stirred.set()

    async def beat(self):
        while True:
            await pause(_BEAT_SECONDS)
            for node in self._ledger.nodes:
                self._world.spawn(self._keep_in_touch(node))
            self.stirred.set()

    async def work(self):
        while True:
            await self.stirred.wait()
            self.stirred.clear()
            for run in self._ledger.live.values():
                idle = run.id not in self._busy and not self.is_silent(run.node)
                if idle and (news := self._news(run)):
                    self._busy.add(run.id)
                    self._world.spawn(self._tell(run, *news))

    async def _keep_in_touch(self, name):
        """A node that promises no heartbeats is marked down by its operator."""
        if (node := self._ledger.nodes.get(name)) is None:
            return
        if self.is_silent(name):
            if node.ready and not node.spec.heartbeat_ttl:
                await self._world.call("mark_down", name)
        elif node.spec.heartbeat_ttl or not node.ready:
            await self._world.call("heartbeat", name)

    def _news(self, run):
        """The allocation's next status and its health, or None if there is nothing to tell."""
        if not run.wanted:
            return "complete", None
        if run.status == "pending":
            return ("running", None) if self._may_start(run) else None
        if run.status == "unknown":
            return "running", None
        return ("running", True) if run.healthy is None and run.has_checks else None

    def _may_start(self, run):
        state = self._world.any_state()
        allocation = state and state.allocations_by_id.get(run.id)
        return allocation is not None and state.may_start(allocation)

    async def _tell(self, run, status, healthy):
        world = self._world
        random = world.random(f"{run.name} {run.ordinal} {run.status} {status} {healthy}")
        starts = run.status == "pending" and run.wanted
        await pause(random.expovariate(random.choice([2, 0.1]) if self._late(random) else 5))
        crashy = world.random(f"{run.job} {run.version}").random() < 0.35
        if crashy and world.suffers("crashing tasks", random, 0.5):
            status, healthy = ("running", False) if healthy else ("failed", None)
        details = random.choice(FAILURES) if status == "failed" else {}
        await world.call("report", run.id, status, healthy=healthy, **details)
        self._busy.discard(run.id)
        self.stirred.set()
        if starts and run.group_spec.time_limit and not world.is_stormy:  # or it would never end
            world.spawn(self._finish(run, 1))
        elif starts and run.is_finite and world.random(run.job).random() < 0.6:
            world.spawn(self._finish(run, random.uniform(1, 60)))
        if self._late(random):  # once more, after whatever came next
            await pause(random.expovariate(0.1))
            await world.call("report", run.id, status, healthy=healthy)

    async def _finish(self, run, seconds):
        await pause(seconds)
        while run.is_live and self.is_silent(run.node):
            await pause(_BEAT_SECONDS)
        if run.is_live:
            await self._world.call("report", run.id, "complete", result={"by": run.id})

    def _late(self, random):
        return self._world.suffers("late reports", random, 0.3)
