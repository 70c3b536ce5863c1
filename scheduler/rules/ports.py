"""Which ports a node has to give. A port is taken for one address at a time."""

from collections.abc import Iterator, Sequence
from itertools import chain, filterfalse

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
    pools: dict[str, _Pool] = {}
    for port in ports:
        outcome: PortBinding | Misfit | None = None
        for address in addresses_of(node, port.host_network):
            if address not in pools:
                pools[address] = _Pool(node, use, address, seed)
            outcome = pools[address].bind(port)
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
    if not (use.ports and (node.reserved_ports or node.host_networks)):
        return ()
    index = port_index(node, use)
    reserved = {(hold.port, hold.address) for hold in index if hold.holder is None}
    held = {(hold.port, hold.address) for hold in index if hold.holder is not None}
    twice = reserved & held
    return tuple(hold for hold in index if (hold.port, hold.address) in twice)


class _Pool:
    """The ports of one address, as one allocation takes them."""

    __slots__ = ("_address", "_own", "_reserved", "_untried", "_use")

    def __init__(self, node: Node, use: NodeUse, address: str, seed: int) -> None:
        self._use, self._address, self._own = use, address, set[int]()
        self._reserved = frozenset(_reserved(node, address))
        self._untried = filterfalse(self._reserved.__contains__, _dynamic_range(node, seed))

    def bind(self, port: Port) -> PortBinding | Misfit:
        if (static := port.static) is None:
            for number in self._untried:
                if self._clash(number) is None:
                    self._own.add(number)
                    return PortBinding(port.label, number, self._address)
            return Misfit(Check.DYNAMIC_PORTS)
        if static in self._reserved:
            return Misfit(Check.PORT, f"{static} reserved", static)
        if not port.ignore_collision and (clash := self._clash(static)):
            return clash
        self._own.add(static)
        return PortBinding(port.label, static, self._address, port.ignore_collision)

    def _clash(self, number: int) -> Misfit | None:
        for hold in self._use.ports.get(number, ()):
            if hold.address == self._address:
                return Misfit(Check.PORT, str(number), number, hold.holder)
        return Misfit(Check.PORT, str(number), number) if number in self._own else None


def _dynamic_range(node: Node, seed: int) -> Iterator[int]:
    low, high = node.dynamic_ports
    start = low + seed * _STRIDE % (high - low + 1)
    return chain(range(start, high + 1), range(low, start))


def _reserved(node: Node, address: str) -> Sequence[int]:
    reserved = node.reserved_ports
    for network in node.host_networks:
        if network.reserved_ports and address in (network.addresses or (network.name,)):
            reserved = (*reserved, *network.reserved_ports)
    return reserved
