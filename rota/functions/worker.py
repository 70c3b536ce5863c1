"""The agent that runs an app's functions, and the part of the machine that it offers."""

import asyncio
import logging
import math
import os
from collections.abc import Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Self

import anyio
from msgspec.structs import replace

from rota.agent import Agent, TaskContext, TaskError
from rota.agent.agent import DEFAULT_HEARTBEAT_TTL
from rota.agent.contact import is_passing
from rota.agent.drivers import Driver
from rota.agent.waiting import cancel, first_of
from rota.eventstore import RotaError
from rota.eventstore.tasks import in_thread, to_the_end
from rota.functions.cluster import Cluster
from rota.functions.running import Definition
from rota.functions.runs import Runs
from rota.functions.schedules import set_schedules, version_of
from rota.functions.seats import Seat, Seats
from rota.projections.errors import ConflictError
from rota.projections.model.functions import WORKER, driver_of
from rota.projections.model.nodes import Node
from rota.scheduler.clock import ManualClock
from rota.scheduler.rules.limits import MAX_SIZE

_LOOK_SECONDS, _SCHEDULES_SECONDS = 0.5, 5.0
_GATHER_SECONDS = 0.005  # most waits are for a call that has ended, and are over by then
_NO_HEARTBEATS = timedelta(days=3650)  # or advancing a manual clock would step through them all

logger = logging.getLogger("rota.agent")


@dataclass(frozen=True, kw_only=True)
class Setting:
    """`store` is the same in all processes on one store, or None if there can be no others."""

    node: Node | None
    store: str | None
    module: str
    grace: timedelta
    split: bool
    drivers: Mapping[str, Driver]


class Worker:
    """It stands by while other processes with the same code have all the machine's seats."""

    def __init__(
        self, cluster: Cluster, functions: Mapping[str, Definition], setting: Setting
    ) -> None:
        self.agent: Agent | None = None
        self._cluster, self._functions, self._setting = cluster, functions, setting
        self._clock = cluster.engine.clock if cluster.engine else None
        self._whole = setting.node or _this_machine()
        self._seats = Seats(setting.store and f"{setting.store} {self._whole.name}")
        self._seat: Seat | None = None
        self._stirred, self._turn = asyncio.Event(), anyio.Lock()
        self._runs = Runs(cluster, self._stirred.set)
        self._version = version_of(functions)
        self._look_at = self._schedules_at = 0.0
        self._exits = AsyncExitStack()

    async def __aenter__(self) -> Self:
        exits, self._cluster.waiting = self._exits, self._runs.waiting
        exits.push_async_callback(in_thread, self._seats.release)
        exits.push_async_callback(self._runs.close)
        exits.push_async_callback(self._leave)
        try:
            await self._step()
        except BaseException:
            await to_the_end(exits.aclose())
            raise
        self._life = asyncio.create_task(self._live(), name="rota-worker")
        if self._clock is not None:
            exits.enter_context(self._clock.settling(self._settle))
        exits.push_async_callback(self._stop)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._exits.aclose()

    async def wait(self) -> None:
        """Return once it has been left, or raise why it gave up."""
        await asyncio.wait([self._life])
        if not self._life.cancelled():
            self._life.result()

    def functions_changed(self) -> None:
        self._version, self._look_at, self._schedules_at = version_of(self._functions), 0.0, 0.0
        self._stirred.set()

    async def _stop(self) -> None:
        try:
            await cancel(self._life)
        except RotaError:  # that was logged when it happened
            return

    async def _leave(self) -> None:
        agent, self.agent = self.agent, None
        if agent is not None:
            await agent.__aexit__()

    async def _live(self) -> None:
        while True:
            try:
                await first_of(self._rest(), *([self.agent.wait()] if self.agent else []))
            except ConflictError:
                if self._setting.node is not None or self._seat is None:
                    raise
                await self._leave()  # the name was not chosen, so the next will do as well
                await in_thread(self._seats.shun, self._seat.number)
                self._look_at = 0.0
            try:
                await self._step()
                await self._runs.warn_of_deadlocks()
            except RotaError as error:
                logger.info("the worker tries again: %s", error)

    async def _rest(self) -> None:
        with anyio.move_on_after(_LOOK_SECONDS):
            await self._stirred.wait()
            await anyio.sleep(_GATHER_SECONDS)
        self._stirred.clear()

    async def _settle(self) -> bool:
        if self.agent is None:
            self._look_at = 0.0
        if self._schedules_at != math.inf:
            self._schedules_at = 0.0
        had_runs = await self._runs.settle()
        return (not self._life.done() and await self._step()) or had_runs

    async def _step(self) -> bool:
        """Bring the node and the schedules up to date. Say if the node has changed."""
        async with self._turn:
            if self._look_at <= (now := anyio.current_time()):
                self._look_at = now + _LOOK_SECONDS
                seat = await in_thread(self._seats.claim, self._version, self._most_seats())
                self._seat = seat if self.agent is None else self._kept(seat)
            if self._seat is None:
                return False
            has_changed = await self._offer(node := self._node(self._seat))
            if self._schedules_at <= now:
                self._schedules_at = now + _SCHEDULES_SECONDS
                await self._set_schedules(node.name)
            return has_changed

    def _kept(self, seat: Seat | None) -> Seat | None:
        """A node keeps its name, even if the record of the seats was cleared away under it."""
        return self._seat and Seat(self._seat.number, seat.sharers if seat else 1)

    async def _offer(self, node: Node) -> bool:
        if self.agent is not None and self.agent.node == node:
            return False
        drivers: dict[str, Driver] = {
            driver_of(name): partial(self._runs.drive, each)
            for name, each in self._functions.items()
        }
        drivers |= {**self._setting.drivers, driver_of(""): _refuse}
        if self.agent is None:
            agent = Agent(self._cluster.link, node, drivers=drivers, grace=self._setting.grace)
            self.agent = await agent.__aenter__()
        else:
            await self.agent.offer(node, drivers=drivers)
        return True

    async def _set_schedules(self, node: str) -> None:
        try:
            if not await set_schedules(self._cluster, node, self._setting.module, self._functions):
                return
        except RotaError as error:
            if is_passing(error):
                return
            if any(each.schedule for each in self._functions.values()):
                logger.warning("the worker cannot set its schedules: %s", error)
        self._schedules_at = math.inf

    def _most_seats(self) -> int:
        """So few that every function still fits a share. Devices are not shared out."""
        whole = self._whole
        if not self._setting.split or whole.devices:
            return 1
        tasks = [each.template.groups[0].tasks[0] for each in self._functions.values()]
        shares = (min(whole.cpu // e.cpu, whole.memory_mb // e.memory_mb) for e in tasks)
        return min(filter(None, shares), default=1)

    def _node(self, seat: Seat) -> Node:
        whole = self._whole
        cpu, memory_mb = self._runs.spare(whole.memory_mb // seat.sharers)
        ttl = _NO_HEARTBEATS if isinstance(self._clock, ManualClock) else DEFAULT_HEARTBEAT_TTL
        return replace(
            whole,
            name=whole.name if seat.number == 1 else f"{whole.name}-{seat.number}",
            cpu=min(whole.cpu // seat.sharers + cpu, MAX_SIZE),
            memory_mb=min(whole.memory_mb // seat.sharers + memory_mb, MAX_SIZE),
            drivers=[*map(driver_of, ["", *sorted(self._functions)]), *self._setting.drivers],
            attributes={**whole.attributes, WORKER: self._version},
            heartbeat_ttl=whole.heartbeat_ttl or ttl,
        )


async def _refuse(task: TaskContext) -> None:
    """Without it, a worker with no functions would list no drivers, and so accept any."""
    raise TaskError("a worker runs only the functions of its app")


def _this_machine() -> Node:
    from rota.agent.machine import this_machine
    from rota.agent.nvml import found_gpus

    return replace(this_machine(), devices=found_gpus(os.environ))
