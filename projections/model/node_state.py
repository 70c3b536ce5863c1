"""What the log has made of a node, and what its allocations hold."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum

from msgspec import Struct
from rpds import HashTrieMap

from rota.projections.model.allocations import NO_NOTES, Notes
from rota.projections.model.frozen import Value
from rota.projections.model.nodes import Node
from rota.projections.model.resources import NOTHING, Claim, Resources, all_claimed, claimed


class NodeStatus(StrEnum):
    """Whether a node is heard from."""

    READY = "ready"
    """It is."""
    DOWN = "down"
    """Its heartbeat lapsed, or it was marked down."""
    DISCONNECTED = "disconnected"
    """It is silent, and has work whose `Disconnect` policy waits for it."""


class Drain(Value, frozen=True):
    """The emptying of a node."""

    deadline: datetime | None
    """When what is left is stopped. With None, nothing is stopped by force."""
    ignore_system_jobs: bool = False
    """Whether system jobs run on."""


class PortHold(Value, frozen=True):
    """A port that is taken on a node."""

    port: int
    """Its number."""
    address: str
    """The address that it is taken on."""
    holder: str | None
    """An allocation's id, or None where the node reserves the port."""
    shared: bool = False
    """Whether it was asked for with `ignore_collision`."""


class NodeState(Value, frozen=True, kw_only=True):
    """A node as it stands."""

    spec: Node
    """What it registered."""
    opened_position: int
    """The last event that may have made room on it."""
    status: NodeStatus = NodeStatus.READY
    """Whether it is heard from."""
    eligible: bool = True
    """False while it is cordoned, and from the start of a drain."""
    drain: Drain | None = None
    """The drain that is under way, if any."""
    colliding_ports: tuple[int, ...] = ()
    """Those that are taken twice. While there are any, it gets no new work."""
    collisions: tuple[PortHold, ...] = ()
    """Who holds those ports, and on which addresses."""
    notes: Notes = NO_NOTES
    """Where `annotations` are kept."""

    @property
    def name(self) -> str:
        """Its name."""
        return self.spec.name

    @property
    def annotations(self) -> Mapping[str, str]:
        """What `annotate` has noted on it."""
        return self.notes.values

    @property
    def takes_work(self) -> bool:
        """Whether it is ready and eligible."""
        return self.status is NodeStatus.READY and self.eligible


class NodeUse(Struct, frozen=True, gc=False):
    """The sum of the claims of a node's live allocations. Devices are in thousandths."""

    holders: tuple[str, ...] = ()
    held: Resources = NOTHING
    ports: HashTrieMap[int, tuple[PortHold, ...]] = HashTrieMap()
    devices: HashTrieMap[tuple[str, int], int] = HashTrieMap()

    @classmethod
    def of(cls, claims: Mapping[str, Claim]) -> NodeUse:
        """The same as `plus` for each holder in turn, and quicker."""
        ports: dict[int, tuple[PortHold, ...]] = {}
        devices: dict[tuple[str, int], int] = {}
        for holder, claim in claims.items():
            for binding in claim.ports:
                hold = PortHold(binding.port, binding.address, holder, binding.shared)
                ports[binding.port] = (*ports.get(binding.port, ()), hold)
            for grant in claim.devices:
                instance = (grant.name, grant.index)
                devices[instance] = devices.get(instance, 0) + grant.share
        held = all_claimed(claims.values())
        return cls(tuple(claims), held, HashTrieMap(ports), HashTrieMap(devices))

    def plus(self, holder: str, claim: Claim) -> NodeUse:
        ports, devices = self.ports, self.devices
        for binding in claim.ports:
            hold = PortHold(binding.port, binding.address, holder, binding.shared)
            ports = ports.insert(binding.port, (*ports.get(binding.port, ()), hold))
        for grant in claim.devices:
            instance = (grant.name, grant.index)
            devices = devices.insert(instance, devices.get(instance, 0) + grant.share)
        return NodeUse((*self.holders, holder), self.held.plus(claimed(claim)), ports, devices)

    def minus(self, holder: str, claim: Claim) -> NodeUse:
        ports, devices = self.ports, self.devices
        for binding in claim.ports:
            rest = tuple(hold for hold in ports.get(binding.port, ()) if hold.holder != holder)
            ports = ports.insert(binding.port, rest) if rest else ports.discard(binding.port)
        for grant in claim.devices:
            instance = (grant.name, grant.index)
            left = devices[instance] - grant.share
            devices = devices.insert(instance, left) if left else devices.remove(instance)
        at = self.holders.index(holder)
        others = self.holders[:at] + self.holders[at + 1 :]
        return NodeUse(others, self.held.minus(claimed(claim)), ports, devices)


UNUSED = NodeUse()
