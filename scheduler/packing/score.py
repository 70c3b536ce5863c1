"""Rank nodes by how little of their value a placement would take, and pick the device."""

import numpy as np

from rota.projections.jobs import WHOLE_DEVICE, DeviceRequest
from rota.scheduler.demand import Demand, core_cpu, demand_of
from rota.scheduler.packing.mix import Forecast
from rota.scheduler.packing.value import node_values
from rota.scheduler.packing.worth import Integers
from rota.scheduler.placement.extensions import Candidates, DeviceScores
from rota.scheduler.placement.fleet import Floats, Mask

# In thousandths of a device: so little that it only settles ties, in favour of the fuller node.
_COST_OF_EMPTINESS = 0.1


def pack_devices(candidates: Candidates) -> DeviceScores:
    """0.5 where a placement costs just the devices that it asks for, less where it strands more.

    The term is absent on nodes without room, and everywhere while no job asks for a device.
    """
    nodes, index = candidates.nodes, candidates.state.device_mix
    terms, chosen = np.full(len(nodes), np.nan), np.full(len(nodes), -1)
    if not index:
        return DeviceScores(terms=terms, devices=chosen)
    forecast = candidates.remembered(Forecast, lambda: Forecast(nodes))
    mix, demand = forecast.mix(index), demand_of(candidates.group)
    cpu = candidates.free_cpu - _cpu_needed(candidates, demand)
    memory_mb = candidates.free_memory_mb - demand.memory_mb
    rows = np.flatnonzero((cpu >= 0) & (memory_mb >= 0))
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
        stranded = (cost - demand.amounts.devices) / WHOLE_DEVICE
        terms[rows] = (1 - stranded / (1 + np.abs(stranded))) / 2
    return DeviceScores(terms=terms, devices=chosen)


def _cpu_needed(candidates: Candidates, demand: Demand) -> Floats | int:
    if not demand.cores:
        return demand.cpu
    nodes = candidates.nodes
    per_core: Floats = candidates.remembered(
        core_cpu, lambda: np.array([core_cpu(node) for node in nodes], dtype=np.float64)
    )
    return demand.cpu + demand.cores * per_core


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
