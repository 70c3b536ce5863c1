"""The steps of a script that are not plain calls. A `number` picks among what exists."""

import asyncio
from datetime import timedelta

from rota import History, StoreError
from rota.projections.reading.snapshots import save_snapshot
from tests.simulation.checker.ledger import require
from tests.simulation.connection import Connection
from tests.simulation.specs import FAILURES
from tests.simulation.virtual_time import PACE, elapsed


class Mishaps:
    def __init__(self, world):
        self._world = world

    async def end_any(self, number, how):
        runs = [run for run in self._world.ledger.live.values() if run.status != "pending"]
        if not runs:
            return
        id, call = runs[number % len(runs)].id, self._world.call
        if how == "stop":
            await call("stop_allocation", id)
        elif how == "finish":
            await call("report", id, "complete")
        elif how == "shut down":
            await call("report", id, "failed", reason="node_shutdown", exit_code=137)
        else:
            await call("report", id, "failed", **FAILURES[number % len(FAILURES)])

    async def retry_any(self, number):
        lives = self._world.ledger.lives.values()
        if ended := [job.id for job in lives if job.outcome in ("failed", "stopped")]:
            await self._world.call("retry", ended[number % len(ended)])

    async def promote_any(self, number):
        jobs = [job.id for job in self._world.ledger.jobs.values() if job.unpromoted]
        if jobs:
            await self._world.call("promote", jobs[number % len(jobs)])

    async def silence(self, node, seconds):
        await self._world.machines.silence(node, seconds)

    async def kill(self, number, commits):
        """The process dies during a later commit, before or after that lands."""
        self._host(number).connection.commits_to_live = commits

    async def restart(self, number):
        self._host(number).end()

    async def stall(self, number, seconds):
        self._host(number).connection.stalled_until = elapsed() + seconds

    async def outage(self, number, seconds):
        self._host(number).connection.down_until = elapsed() + seconds

    async def jump(self, number, seconds):
        self._host(number).clock.jump(timedelta(seconds=seconds))

    async def snapshot(self, damaged):
        """An engine would take one only after more events than a run has."""
        world = self._world
        if (state := world.any_state()) is None or not state.position:
            return
        await save_snapshot(world.store, state, world.entries[state.position - 1].tip)
        if damaged:
            world.damaged_snapshots.append(state.position)
            *chunks, last = await world.store.load_snapshot(state.position)
            await world.store.save_snapshot(state.position, [*chunks, last[:-9] + b"0" + last[-8:]])

    async def cut(self, behind, seconds_to_live):
        """Another process archives all but the last entries. It may be killed on the way."""
        world = self._world
        connection = Connection(world, f"archiver {world.struck['cut']}")
        if seconds_to_live is not None:
            asyncio.get_running_loop().call_later(seconds_to_live / PACE, connection.severed.set)
        before = max(0, len(world.entries) - behind)
        try:
            await History.archive(connection, world.archive, before=before)
        except StoreError as error:
            require("cannot be reached" in str(error), "archive", error)

    def _host(self, number):
        return self._world.hosts[number % len(self._world.hosts)]
