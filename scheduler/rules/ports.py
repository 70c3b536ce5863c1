"""Which ports a node has to give. A port is taken for one address at a time."""

from collections.abc import Iterator, Sequence
from itertools import chain

from rota.projections.model.jobs import Port
from rota.projections.model.node_state import NodeUse, PortHold
from rota.projections.model.nodes import Node
from rota.projections.model.reasons import Check, Misfit
from rota.projections.model.resources import PortBinding
from rota.scheduler.rules.operators import resolve

_DEFAULT = "default"
_STRIDE = 7919  # a prime, so that consecutive seeds start far apart in the dynamic range


def addresses_of(node: Node, host_network: str) -> Sequence[str]:
    """The node's addresses on a host network, whose name may be a target."""
    name = host_network if host_network == _DEFAULT else resolve(host_network, node)
    for network in node.host_networks:
        if network.name == name:
            return network.addresses or (network.name,)
    return (_DEFAULT,) if name == _DEFAULT else ()


def assign_ports(
    node: Node, use: NodeUse, ports: Sequence[Port], seed: int
) -> tuple[PortBinding, ...] | Misfit:
    bound: list[PortBinding] = []
    for port in ports:
        outcome: PortBinding | Misfit | None = None
        for address in addresses_of(node, port.host_network):
            outcome = _bind(node, use, port, address, bound, seed)
            if isinstance(outcome, PortBinding):
                break
        if not isinstance(outcome, PortBinding):
            return outcome or Misfit(Check.HOST_NETWORK, port.host_network)
        bound.append(outcome)
    return tuple(bound)


def port_index(node: Node, use: NodeUse) -> tuple[PortHold, ...]:
    """Every reserved and every held port of the node."""
    held = [hold for holds in use.ports.values() for hold in holds]
    addresses = {hold.address for hold in held}.union(
        addresses_of(node, _DEFAULT),
        *(addresses_of(node, each.name) for each in node.host_networks),
    )
    reserved = {PortHold(port, at, None) for at in addresses for port in _reserved(node, at)}
    return tuple(sorted([*reserved, *held], key=lambda h: (h.port, h.address, h.holder or "")))


def collisions(node: Node, use: NodeUse) -> tuple[PortHold, ...]:
    """The holds on ports that the node reserves and an allocation has too.

    Two allocations cannot collide: the applier gives a port twice only if the second waits.
    """
    if not (node.reserved_ports or node.host_networks):
        return ()
    index = port_index(node, use)
    reserved = {(hold.port, hold.address) for hold in index if hold.holder is None}
    held = {(hold.port, hold.address) for hold in index if hold.holder is not None}
    twice = reserved & held
    return tuple(hold for hold in index if (hold.port, hold.address) in twice)


def _bind(
    node: Node, use: NodeUse, port: Port, address: str, bound: list[PortBinding], seed: int
) -> PortBinding | Misfit:
    if port.static is not None:
        obstacle = _obstacle(node, use, port.static, address, bound, port.ignore_collision)
        return obstacle or PortBinding(port.label, port.static, address, port.ignore_collision)
    for number in _dynamic_range(node, seed):
        if _obstacle(node, use, number, address, bound, False) is None:
            return PortBinding(port.label, number, address)
    return Misfit(Check.DYNAMIC_PORTS)


def _dynamic_range(node: Node, seed: int) -> Iterator[int]:
    low, high = node.dynamic_ports
    start = low + seed * _STRIDE % (high - low + 1)
    return chain(range(start, high + 1), range(low, start))


def _obstacle(
    node: Node, use: NodeUse, number: int, address: str, bound: list[PortBinding], shares: bool
) -> Misfit | None:
    if number in _reserved(node, address):
        return Misfit(Check.PORT, f"{number} reserved", number)
    if shares:
        return None
    for hold in use.ports.get(number, ()):
        if hold.address == address:
            return Misfit(Check.PORT, str(number), number, hold.holder)
    for own in bound:
        if own.port == number and own.address == address:
            return Misfit(Check.PORT, str(number), number)
    return None


def _reserved(node: Node, address: str) -> Sequence[int]:
    reserved = node.reserved_ports
    for network in node.host_networks:
        if network.reserved_ports and address in (network.addresses or (network.name,)):
            reserved = (*reserved, *network.reserved_ports)
    return reserved
