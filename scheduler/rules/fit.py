"""What one allocation asks of a node, and the one check of whether the node has room for it.

The scheduler and the applier both call that check.
"""

from collections.abc import Iterable

from rota.projections.model.allocations import Allocation
from rota.projections.model.frozen import Value
from rota.projections.model.jobs import DeviceRequest, Group, Port
from rota.projections.model.node_state import NodeState, NodeUse
from rota.projections.model.nodes import Node
from rota.projections.model.reasons import Check, Misfit
from rota.projections.model.resources import (
    Claim,
    DeviceGrant,
    PortBinding,
    Resources,
    claim_of,
    least_size,
    node_limit,
    phases_of,
)
from rota.scheduler.rules.devices import assign_devices
from rota.scheduler.rules.ports import assign_ports

_CPU_OF_AN_UNSTATED_CORE = 1000


class Demand(Value, frozen=True):
    """`size` is the least that it takes on any node, without its `cores`.

    Static ports come before dynamic ones. `devices` pairs task names with their requests.
    """

    size: Resources
    cores: int
    ports: tuple[Port, ...]
    devices: tuple[tuple[str, DeviceRequest], ...]

    def size_on(self, node: Node) -> Resources:
        return (
            self.size.plus(Resources(cpu=core_cpu(node)), self.cores) if self.cores else self.size
        )


def demand_of(group: Group) -> Demand:
    tasks = group.tasks
    cores = tasks[0].cores
    if len(tasks) > 1:
        cores = max(sum(task.cores for task in phase) for phase in phases_of(group))
    return Demand(
        least_size(group),
        cores,
        tuple(sorted(group.ports, key=lambda port: port.static is None)),
        tuple([(task.name, request) for task in tasks for request in task.devices]),
    )


def core_cpu(node: Node) -> int:
    return node.cpu // node.cores if node.cores else _CPU_OF_AN_UNSTATED_CORE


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
