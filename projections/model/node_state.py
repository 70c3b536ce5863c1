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
    READY = "ready"
    DOWN = "down"
    DISCONNECTED = "disconnected"


class Drain(Value, frozen=True):
    deadline: datetime | None
    ignore_system_jobs: bool = False


class PortHold(Value, frozen=True):
    """`holder` is an allocation's id, or None where the node reserves the port."""

    port: int
    address: str
    holder: str | None
    shared: bool = False


class NodeState(Value, frozen=True, kw_only=True):
    """`opened_position` is the last event that may have made room on it."""

    spec: Node
    opened_position: int
    status: NodeStatus = NodeStatus.READY
    eligible: bool = True
    drain: Drain | None = None
    colliding_ports: tuple[int, ...] = ()
    collisions: tuple[PortHold, ...] = ()  # who holds those ports, and on which addresses
    notes: Notes = NO_NOTES

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def annotations(self) -> Mapping[str, str]:
        return self.notes.values

    @property
    def takes_work(self) -> bool:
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
