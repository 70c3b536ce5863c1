"""The steps of a script that are not plain calls. A `number` picks among what exists."""

from datetime import timedelta

from rota.projections.reading.snapshots import save_snapshot
from tests.simulation.specs import FAILURES
from tests.simulation.virtual_time import elapsed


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

    def _host(self, number):
        return self._world.hosts[number % len(self._world.hosts)]
