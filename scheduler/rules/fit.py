"""The one check of whether a node has room. The scheduler and the applier both call it."""

from collections.abc import Iterable

from rota.projections.model.allocations import Allocation
from rota.projections.model.node_state import NodeState, NodeUse
from rota.projections.model.reasons import Check, Misfit
from rota.projections.model.resources import Claim, DeviceGrant, PortBinding, claim_of, node_limit
from rota.scheduler.rules.demand import Demand
from rota.scheduler.rules.devices import assign_devices
from rota.scheduler.rules.ports import assign_ports


def fit(
    node: NodeState, use: NodeUse, demand: Demand, *, seed: int = 0, device: int | None = None
) -> Claim | Misfit:
    """What `demand` would hold on the node, or the first thing that is short.

    `seed` and `device` steer which ports and devices are picked, never whether any are.
    """
    spec = node.spec
    if node.colliding_ports:
        return Misfit(Check.PORT_COLLISION, port=node.colliding_ports[0])
    size = demand.size_on(spec)
    if short := use.held.plus(size).beyond(node_limit(spec)):
        return short.misfit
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
    return claim_of(size, ports, devices)


def without(use: NodeUse, leaving: Iterable[Allocation]) -> NodeUse:
    for allocation in leaving:
        use = use.minus(allocation.id, allocation.claim)
    return use
