"""A process that embeds an engine, and is started again whenever it ends."""

import asyncio
from contextlib import aclosing, suppress
from itertools import count

from rota import ArchivedError, Engine, RotaError
from rota.eventstore import StoreError
from tests.simulation.checker.ledger import require
from tests.simulation.connection import Connection
from tests.simulation.schedulers import Unreliable
from tests.simulation.virtual_time import WallClock, pause

_SCHEDULER_FAULTS = {"slow schedulers", "broken schedulers", "reckless plans"}


class Host:
    def __init__(self, world, name):
        self._world, self._name = world, name
        self.clock = WallClock()
        self.engine = self.connection = None
        self.retiring = False
        self._ending = asyncio.Event()
        self._heard = 0  # as a service would, it resumes its subscription where it left off

    def end(self):
        self._ending.set()

    async def run(self):
        for life in count():
            if self.retiring:
                return
            with suppress(StoreError):
                await self._live(f"{self._name}.{life}")
            await pause(self._world.random(f"{self._name} {life}").choice([0.1, 1, 20]))

    async def _live(self, name):
        world = self._world
        self.connection, self._ending = Connection(world, name), asyncio.Event()
        scheduler = Unreliable(world, name) if _SCHEDULER_FAULTS & world.script.faults else None
        has_archive = "cuts" in world.script.faults and world.random(f"{name} reads").random() < 0.3
        options = {"schedulers": scheduler, "archive": world.archive if has_archive else None}
        async with Engine(self.connection, clock=self.clock, **options) as engine:
            self.engine = engine
            ends = [world.spawn(each.wait()) for each in (self._ending, self.connection.severed)]
            listener = world.spawn(self._listen(engine))
            try:
                await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            finally:
                self.engine = None
                for task in (*ends, listener):
                    task.cancel()
        world.check_state(engine.state)

    async def _listen(self, engine):
        while True:
            try:
                async with aclosing(engine.subscribe(after=self._heard)) as records:
                    async for record in records:
                        self._hear(record)
            except ArchivedError:
                cut = (await self._world.store.cut_point()).position
                require(self._heard < cut, "subscription", f"refused at {self._heard}")
                self._heard = cut
            except RotaError:
                pass
            await pause(2)

    def _hear(self, record):
        expected = self._world.entries[self._heard : self._heard + 1]
        in_order = [each.hash.hex() for each in expected] == [record.hash]
        require(in_order, "subscription", f"{record.position} came after {self._heard}")
        self._heard = record.position

    @property
    def has_heard_all(self):
        return self._heard == len(self._world.entries)
