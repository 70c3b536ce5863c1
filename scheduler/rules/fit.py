"""The one check of whether a node has room. The scheduler and the applier both call it."""

from collections.abc import Iterable

from rota.projections.model.allocations import Allocation, Claim, DeviceGrant, PortBinding
from rota.projections.model.node_state import NodeState, NodeUse
from rota.projections.model.reasons import Check, Misfit
from rota.scheduler.rules.demand import Demand
from rota.scheduler.rules.devices import assign_devices
from rota.scheduler.rules.ports import assign_ports

_NO_CPU, _NO_MEMORY, _NO_DISK = Misfit(Check.CPU), Misfit(Check.MEMORY), Misfit(Check.DISK)


def fit(
    node: NodeState, use: NodeUse, demand: Demand, *, seed: int = 0, device: int | None = None
) -> Claim | Misfit:
    """What `demand` would hold on the node, or the first thing that is short.

    `seed` and `device` steer which ports and devices are picked, never whether any are.
    """
    spec = node.spec
    if node.colliding_ports:
        return Misfit(Check.PORT_COLLISION, port=node.colliding_ports[0])
    cpu = demand.cpu_on(spec)
    if use.cpu + cpu > spec.cpu:
        return _NO_CPU
    if use.memory_mb + demand.memory_mb > spec.memory_mb:
        return _NO_MEMORY
    if spec.disk_mb is not None and use.disk_mb + demand.disk_mb > spec.disk_mb:
        return _NO_DISK
    ports: tuple[PortBinding, ...] | Misfit = ()
    if demand.ports:
        ports = assign_ports(spec, use, demand.ports, seed)
    if isinstance(ports, Misfit):
        return ports
    devices: tuple[DeviceGrant, ...] | Misfit = ()
    if demand.devices:
        devices = assign_devices(spec, use, demand.devices, device)
    if isinstance(devices, Misfit):
        return devices
    return Claim(cpu, demand.memory_mb, demand.disk_mb, ports, devices)


def without(use: NodeUse, leaving: Iterable[Allocation]) -> NodeUse:
    for allocation in leaving:
        use = use.minus(allocation.id, allocation.claim)
    return use
