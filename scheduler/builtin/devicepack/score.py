"""Rank nodes by how little of their value a placement would take, and pick the device.

A node's value is how much of its free devices the work to come could still use.
"""

import numpy as np

from rota.projections.model.jobs import WHOLE_DEVICE, DeviceRequest
from rota.scheduler.builtin.columns.device_mix import DeviceMix
from rota.scheduler.builtin.columns.specs import Floats, Mask
from rota.scheduler.builtin.devicepack.mix import FINE, Forecast, Integers, Mix
from rota.scheduler.builtin.extensions import Candidates, DeviceScores
from rota.scheduler.rules.fit import Demand, core_cpu, demand_of

# Tables of nodes by shapes are made in blocks of this many cells. Larger ones leave the processor's
# cache, and have their memory mapped afresh each time.
_BLOCK = 12_000


def node_values(
    mix: Mix, rows: Integers, cpu: Floats, memory_mb: Floats, devices: Integers
) -> Floats:
    """For the nodes at `rows`, with that much free: usable thousandths, averaged over the mix.

    A shape can use the worth of the node's gaps, but no more than the free cpu and memory would
    feed, and not the whole devices left over from sets of its size. It can use nothing on a node
    that does not suit it, or that lacks the cpu or memory for even one.
    """
    worth, whole = mix.worth[devices].sum(axis=1), (devices == WHOLE_DEVICE).sum(axis=1)
    first, alike = _distinct(mix.kind[rows], cpu, memory_mb, worth, whole)
    left_over = np.arange(whole.max() + 1)[:, None] % mix.together * mix.worth[WHOLE_DEVICE]

    def total(at: Integers) -> Integers:
        fed = np.minimum(cpu[at, None] / mix.cpu, memory_mb[at, None] / mix.memory_mb)
        room = worth[at, None] - left_over[whole[at]]
        usable: Integers = np.minimum(room, fed * mix.size).astype(np.int64)
        usable *= (fed >= 1) & mix.suits[rows[at]]
        # A sum of integers, so neither the order of the shapes nor the processor affects it.
        return usable @ mix.count

    step = _BLOCK // len(mix.count)
    totals = np.concatenate([total(first[at : at + step]) for at in range(0, len(first), step)])
    values: Floats = totals[alike] / (FINE * mix.count.sum())
    return values


def _distinct(*columns: Floats | Integers) -> tuple[Integers, Integers]:
    """One row for each set of equal rows, and for every row the number of its set."""
    table = np.array(columns)
    order = np.lexsort(table)
    table = table[:, order]
    starts = np.append(True, (table[:, 1:] != table[:, :-1]).any(axis=0))
    alike = np.empty_like(order)
    alike[order] = starts.cumsum() - 1
    return order[starts], alike


# In thousandths of a device: so little that it only settles ties, in favour of the fuller node.
_COST_OF_EMPTINESS = 0.1


class DevicePacking:
    """The score for one group in one plan. It values again only the nodes that have changed.

    It is 0.5 where a placement costs just the devices that it asks for, and less where it strands
    more. It is absent on nodes without room, and everywhere while no job asks for a device.
    """

    def __init__(self, index: DeviceMix, nodes: int) -> None:
        self._index, self._seen = index, list[Floats]()
        self._terms, self._chosen = np.full(nodes, np.nan), np.full(nodes, -1)

    def __call__(self, candidates: Candidates) -> DeviceScores:
        free = [candidates.free_cpu, candidates.free_memory_mb, candidates.free_devices]
        changed = np.ones(len(self._terms), bool)
        if self._seen:
            cpu, memory, devices = map(np.not_equal, free, self._seen)
            changed = cpu | memory | devices.any(axis=1)
        self._seen = free
        if self._index and changed.any():
            _score(self._index, candidates, changed, self._terms, self._chosen)
        return DeviceScores(terms=self._terms, devices=self._chosen)


def _score(
    index: DeviceMix, candidates: Candidates, changed: Mask, terms: Floats, chosen: Integers
) -> None:
    """Fill `terms` and `chosen` in for the nodes that have `changed`."""
    nodes = candidates.nodes
    terms[changed], chosen[changed] = np.nan, -1
    forecast = candidates.remembered(Forecast, lambda: Forecast(nodes))
    mix, demand = forecast.mix(index), demand_of(candidates.group)
    cpu = candidates.free_cpu - _cpu_needed(candidates, demand)
    memory_mb = candidates.free_memory_mb - demand.size.memory_mb
    rows = np.flatnonzero(changed & (cpu >= 0) & (memory_mb >= 0))
    before = candidates.free_devices[rows].clip(0).astype(np.int64)
    after, served = before.copy(), np.ones(len(rows), dtype=bool)
    for request in sorted((each for _, each in demand.devices), key=lambda each: -each.share):
        roomy = forecast.serving(request, after.shape[1])[rows] & (after >= request.share)
        served &= roomy.sum(axis=1) >= request.count
        columns = _take(after, roomy, request, mix.worth)
        chosen[rows] = np.where(chosen[rows] < 0, columns, chosen[rows])
    rows, before, after = rows[served], before[served], after[served]
    if rows.size:
        free_cpu, free_memory_mb = candidates.free_cpu[rows], candidates.free_memory_mb[rows]
        cost = node_values(mix, rows, free_cpu, free_memory_mb, before)
        cost -= node_values(mix, rows, cpu[rows], memory_mb[rows], after)
        idle_devices = before.sum(axis=1) / (WHOLE_DEVICE * before.shape[1])
        cost += _COST_OF_EMPTINESS * (idle_devices + free_cpu / candidates.cpu[rows])
        stranded = (cost - demand.size.devices) / WHOLE_DEVICE
        terms[rows] = (1 - stranded / (1 + np.abs(stranded))) / 2


def _cpu_needed(candidates: Candidates, demand: Demand) -> Floats | int:
    if not demand.cores:
        return demand.size.cpu
    nodes = candidates.nodes
    per_core: Floats = candidates.remembered(
        core_cpu, lambda: np.array([core_cpu(node) for node in nodes], dtype=np.float64)
    )
    return demand.size.cpu + demand.cores * per_core


def _take(free: Integers, roomy: Mask, request: DeviceRequest, worth: Integers) -> Integers | int:
    """Serve the request out of `free`, wherever it can be. For a share, say from which column."""
    if request.share == WHOLE_DEVICE:
        free[roomy & (roomy.cumsum(axis=1) <= request.count)] = 0
        return -1
    gaps = np.arange(WHOLE_DEVICE + 1)
    lost = worth - worth[(gaps - request.share).clip(0)]
    reluctance = lost * len(gaps) + gaps  # of equal losses, the smaller gap's comes first
    columns: Integers = np.where(roomy, reluctance[free], np.inf).argmin(axis=1)
    rows = np.flatnonzero(roomy.any(axis=1))
    free[rows, columns[rows]] -= request.share
    return columns
