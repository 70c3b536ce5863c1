"""How full the nodes are, as columns that follow the state from one evaluation to the next."""

from dataclasses import dataclass

import numpy as np

from rota.projections.jobs import WHOLE_DEVICE
from rota.projections.node_state import NodeUse
from rota.projections.state import State, Trail
from rota.scheduler.placement.fleet import Fleet, Floats, Mask


@dataclass(slots=True)
class Load:
    """`free_devices` has a row for each node and the free thousandths of each of its devices."""

    fleet: Fleet
    cpu: Floats
    memory_mb: Floats
    disk_mb: Floats
    free_devices: Floats
    takes_work: Mask

    def copy(self) -> "Load":
        columns = (self.cpu, self.memory_mb, self.disk_mb, self.free_devices)
        cpu, memory_mb, disk_mb, free_devices = (column.copy() for column in columns)
        return Load(self.fleet, cpu, memory_mb, disk_mb, free_devices, self.takes_work.copy())

    def set_use(self, row: int, use: NodeUse) -> None:
        self.cpu[row] = use.cpu
        self.memory_mb[row] = use.memory_mb
        self.disk_mb[row] = use.disk_mb
        if devices := self.fleet.nodes[row].devices:
            free = [
                WHOLE_DEVICE - use.devices.get((device.name, index), 0)
                for device in devices
                for index in range(device.count)
            ]
            self.free_devices[row, : len(free)] = free


class Columns:
    """A cache. It is right for any state, and quick for a slightly later one."""

    def __init__(self) -> None:
        self._load = _empty(Fleet([]))
        self._trail: Trail = None

    def load(self, state: State) -> Load:
        """The caller copies it before changing it, or before asking again."""
        changed = self._changed_since(state.trail)
        fleet = self._load.fleet
        if not _describes(fleet, state, list(state.nodes) if changed is None else changed):
            fleet = Fleet([node.spec for node in state.nodes.values()])
            self._load, changed = _empty(fleet), None
        for name in fleet.names if changed is None else changed:
            if (row := fleet.rows.get(name)) is not None:
                self._load.set_use(row, state.use(name))
                self._load.takes_work[row] = state.nodes[name].takes_work
        self._trail = state.trail
        return self._load

    def _changed_since(self, trail: Trail) -> list[str] | None:
        """The nodes that changed since the last state, or None if this one does not follow it."""
        names: dict[str, None] = {}
        while trail is not None:
            if trail is self._trail:
                return list(names)
            names[trail[0]] = None
            trail = trail[2]
        return None


def _describes(fleet: Fleet, state: State, names: list[str]) -> bool:
    """Whether the fleet has the state's nodes, given that only `names` can differ."""
    for name in names:
        row, node = fleet.rows.get(name), state.nodes.get(name)
        if (None if row is None else fleet.nodes[row]) != (node and node.spec):
            return False
    return len(fleet) == len(state.nodes)


def _empty(fleet: Fleet) -> Load:
    size = len(fleet)
    devices = np.zeros((size, fleet.device_slots))
    return Load(
        fleet, np.zeros(size), np.zeros(size), np.zeros(size), devices, np.zeros(size, bool)
    )
