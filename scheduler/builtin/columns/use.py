"""How full the nodes are, as columns that follow the state from one evaluation to the next."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import reduce
from itertools import count
from operator import and_
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rota.projections.model.jobs import WHOLE_DEVICE, DeviceRequest
from rota.projections.model.node_state import NodeState, NodeStatus, NodeUse
from rota.projections.model.nodes import Node
from rota.projections.model.reasons import Misfit
from rota.projections.model.resources import CPU, DIMENSIONS, MEMORY, POOLED
from rota.projections.model.state import State
from rota.scheduler.builtin.columns.device_mix import NO_DEVICES, DeviceMix, MixCache
from rota.scheduler.builtin.columns.holders import HolderTable, VictimTable, releases
from rota.scheduler.builtin.columns.specs import Floats, Indexes, Mask, Recent, SpecColumns
from rota.scheduler.changes import ChangeLog, Mark, Touched
from rota.scheduler.rules.fit import Demand

UNSTAMPED = np.nan  # equal to no stamp, not even itself

_KEPT = 64


class Memo:
    """Findings about each node that outlive a plan, and the stamp that it had at the time."""

    def __init__(self, size: int, width: int) -> None:
        self.stamps = np.full(size, UNSTAMPED)
        self.numbers: Floats = np.zeros((width, size))
        self.objects: NDArray[np.object_] = np.empty(size, object)
        self.codes: dict[Hashable, int] = {}  # for findings that are to be compared as numbers

    def copy_from(self, other: "Memo", rows: Mask) -> None:
        np.copyto(self.numbers, other.numbers, where=rows)
        np.copyto(self.objects, other.objects, where=rows)

    def align(self, stamps: Floats) -> None:
        """Nodes have come or gone, so move each finding to the row that has its stamp now."""
        order = np.argsort(self.stamps)
        rows = order[np.searchsorted(self.stamps[order], stamps).clip(max=len(order) - 1)]
        self.stamps, self.objects = self.stamps[rows], self.objects[rows]
        self.numbers = self.numbers[:, rows]


class Memos:
    def __init__(self) -> None:
        self._memos = Recent[Memo](_KEPT)
        self.victims, self.releases = VictimTable(), HolderTable(releases, 1 + len(DIMENSIONS))

    def get(self, key: Hashable, stamps: Floats, width: int) -> Memo:
        """A finding holds where the memo's stamp equals that in `stamps`, which is not empty."""
        memo = self._memos.get(key, lambda: Memo(len(stamps), width))
        if len(memo.stamps) != len(stamps):
            memo.align(stamps)
        return memo


CPU_ROW, MEMORY_ROW = POOLED.index(CPU), POOLED.index(MEMORY)


@dataclass(slots=True)
class UseColumns:
    """`held` has a row for each pooled resource. `cpu` and `memory_mb`, which scores read, are two.

    `free_devices` has a row for each node and the free thousandths of each of its devices.

    A node gets a new stamp whenever anything on it changes, which outdates the `memos` about it.
    """

    specs: SpecColumns
    memos: Memos
    stamps: Floats
    held: Floats
    free_devices: Floats
    takes_work: Mask
    is_ready: Mask
    colliding: Mask
    device_mix: DeviceMix = field(default=NO_DEVICES, kw_only=True)
    cpu: Floats = field(init=False)
    memory_mb: Floats = field(init=False)

    def __post_init__(self) -> None:
        self.cpu, self.memory_mb = self.held[CPU_ROW], self.held[MEMORY_ROW]

    @classmethod
    def empty(cls, specs: SpecColumns, memos: Memos) -> "UseColumns":
        size = len(specs)
        held, devices = np.zeros((len(POOLED), size)), np.zeros((size, specs.device_slots))
        flags = np.zeros((3, size), bool)
        return cls(specs, memos, np.full(size, UNSTAMPED), held, devices, *flags)

    def copy(self) -> "UseColumns":
        columns = [column.copy() for column in self.arrays()]
        return UseColumns(self.specs, self.memos, *columns, device_mix=self.device_mix)

    def moved_to(self, specs: SpecColumns, sources: Indexes) -> "UseColumns":
        """For nodes whose rows were `sources` here. Those at -1 are left empty."""
        moved, kept = UseColumns.empty(specs, self.memos), np.flatnonzero(sources >= 0)
        origins, slots = sources[kept], min(specs.device_slots, self.specs.device_slots)
        for new, old in zip(moved.arrays(), self.arrays(), strict=True):
            if new is not moved.free_devices:
                new[..., kept] = old[..., origins]
        moved.free_devices[kept, :slots] = self.free_devices[origins, :slots]
        return moved

    def has_room(self, demand: Demand) -> Iterator[tuple[Misfit, Mask]]:
        """For each pooled resource in turn, where there is enough of it."""
        for each, held, limit in zip(POOLED, self.held, self.specs.limits, strict=True):
            with_cores = each is CPU and demand.cores
            needed = self.specs.cpu_needed(demand) if with_cores else demand.size.of(each)
            yield each.misfit, held + needed <= limit

    def free(self) -> Floats:
        """A row for each resource. Devices are added up, whatever their models."""
        return np.vstack((self.specs.limits - self.held, self.free_devices.sum(axis=1)))

    def lacking(self, demand: Demand) -> Floats:
        """How much each node is short of each resource, where that is above 0."""
        lacking: Floats = np.array(demand.size.amounts())[:, None] - self.free()
        lacking[CPU_ROW] += demand.cores * self.specs.core_cpu
        return lacking

    def may_fit(self, demand: Demand) -> Mask:
        """A prefilter: it may say yes wrongly, but never no."""
        masks = [mask for _, mask in self.has_room(demand)]
        return reduce(and_, masks + [self.may_serve(request) for _, request in demand.devices])

    def may_serve(self, request: DeviceRequest) -> Mask:
        """Where enough devices, of whatever model, have the share free."""
        enough: Mask = (self.free_devices >= request.share).sum(axis=1) >= request.count
        return enough

    def set_use(self, row: int, use: NodeUse, stamp: float = UNSTAMPED) -> None:
        self.stamps[row] = stamp
        self.held[:, row] = use.held.amounts()[: len(POOLED)]
        if devices := self.specs.nodes[row].devices:
            free = [
                WHOLE_DEVICE - use.devices.get((device.name, index), 0)
                for device in devices
                for index in range(device.count)
            ]
            self.free_devices[row, : len(free)] = free

    def arrays(self) -> tuple[NDArray[Any], ...]:
        return (
            self.stamps,
            self.held,
            self.free_devices,
            self.takes_work,
            self.is_ready,
            self.colliding,
        )


class ColumnCache:
    """It is right for any state, and quick for one that `changes` shows to be near the last."""

    def __init__(self) -> None:
        self._load = UseColumns.empty(SpecColumns.of([]), Memos())
        self._stamps = count()
        self._mix = MixCache()
        self._mark = Mark([], 0)

    def load(self, state: State, changes: ChangeLog | None = None) -> UseColumns:
        """The caller copies it before changing it, or before asking again."""
        if changes is None or changes.state is not state:
            changes = ChangeLog(state)
        load, steps = self._load, changes.since(self._mark)
        names = {*load.specs.names, *state.nodes} if steps is None else _changed_nodes(state, steps)
        nodes = {name: state.nodes.get(name) for name in names}
        if changed := _other_specs(load.specs, nodes):
            load = load.moved_to(*load.specs.changed(changed))
        for name, node in nodes.items():
            if node is not None:
                load.set_use(row := load.specs.rows[name], state.use(name), next(self._stamps))
                load.takes_work[row] = node.takes_work
                load.is_ready[row] = node.status is NodeStatus.READY
                load.colliding[row] = bool(node.colliding_ports)
        load.device_mix = self._mix.at(state, steps)
        self._load, self._mark = load, changes.mark
        return load


def _changed_nodes(state: State, steps: list[Touched]) -> set[str]:
    """A job's spec decides whether its allocations may be evicted, so it changes their nodes."""
    names, jobs = set[str](), set[str]()
    for each in steps:
        names.update(each.nodes, each.placed_on)
        jobs.update(each.specs)
    for id in jobs:
        if (job := state.jobs.get(id)) is not None and job.live:
            names.update([each.node for each in state.open_allocations(id) if each.is_live])
    return names


def _other_specs(
    specs: SpecColumns, nodes: Mapping[str, NodeState | None]
) -> dict[str, Node | None]:
    """The specs, or the absences, in which these nodes differ from the columns."""
    changed = {}
    for name, node in nodes.items():
        row, spec = specs.rows.get(name), None if node is None else node.spec
        if (known := None if row is None else specs.nodes[row]) is not spec and known != spec:
            changed[name] = spec
    return changed
