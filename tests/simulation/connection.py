"""One engine's way to the shared store, which can be slow, fail, lie and be cut."""

import asyncio

from rota.eventstore import EventStore, StoreError
from tests.simulation.virtual_time import elapsed, pause

_FAULT_RATE = 0.04


def _relayed(name):
    async def call(self, *arguments, **options):
        await self._travel()
        return await getattr(self._world.store, name)(*arguments, **options)

    return call


def _relayed_if_cutting(name):
    """A run without cuts asks these too, and must not draw other random numbers for that."""

    async def call(self, *arguments, **options):
        if "cuts" in self._world.script.faults:
            await self._travel()
            return await getattr(self._world.store, name)(*arguments, **options)
        return await getattr(EventStore, name)(self, *arguments, **options)

    return call


class Connection(EventStore):
    """Once `severed` is set its process is dead: nothing more reaches the store, or the lease."""

    def __init__(self, world, name):
        self._world, self.name = world, name
        self._random = world.random(name)
        self.severed = asyncio.Event()
        self.commits_to_live = None
        self.stalled_until = 0.0
        self.down_until = 0.0

    tip = _relayed("tip")
    read = _relayed("read")
    position_at = _relayed("position_at")
    attachment = _relayed("attachment")
    restore = _relayed("restore")
    save_snapshot = _relayed("save_snapshot")
    snapshot_positions = _relayed("snapshot_positions")
    load_snapshot = _relayed("load_snapshot")
    drop_snapshot = _relayed("drop_snapshot")
    hold_lease = _relayed("hold_lease")
    release_lease = _relayed("release_lease")
    beat = _relayed("beat")
    heartbeats = _relayed("heartbeats")
    cut = _relayed_if_cutting("cut")
    cut_point = _relayed_if_cutting("cut_point")
    trim = _relayed_if_cutting("trim")
    catalogue = _relayed_if_cutting("catalogue")
    load_base = _relayed_if_cutting("load_base")
    holdings = _relayed_if_cutting("holdings")
    owners = _relayed_if_cutting("owners")
    leftovers = _relayed_if_cutting("leftovers")
    change_leftovers = _relayed_if_cutting("change_leftovers")

    async def open(self):
        await self._travel()

    async def close(self):
        """The shared store stays open."""

    @property
    def salt(self):
        return self._world.store.salt

    def attachments(self):
        return self._world.store.attachments()

    async def wait(self, after):
        await self._world.store.wait(after)
        await self._travel()

    async def append(self, entries, **options):
        await self._travel()
        dying = self.commits_to_live == 0
        if self.commits_to_live:
            self.commits_to_live -= 1
        if dying and self._random.random() < 0.5:
            self._die()
        if self._strikes("failed writes"):
            raise StoreError("the disk is full")
        await self._world.store.append(entries, **options)
        self._world.appended(entries, self.name)
        if dying:
            self._die()
        if self._strikes("ambiguous writes"):
            if self._random.random() < 0.5:  # so that reading it back fails too
                self.down_until = elapsed() + self._random.uniform(0.1, 3)
            raise StoreError("the connection was reset")
        await self._travel()

    def _die(self):
        self.severed.set()
        raise StoreError("the process was killed")

    def _strikes(self, fault):
        return self._world.suffers(fault, self._random, _FAULT_RATE)

    async def _travel(self):
        if (stall := self.stalled_until - elapsed()) > 0:
            await pause(stall)
        if self._world.suffers("slow store", self._random, 0.3):
            await pause(self._random.expovariate(5))
        if self.severed.is_set() or elapsed() < self.down_until:
            raise StoreError("the store cannot be reached")
