"""Totals of resources, for queues and for the whole cluster."""

from rota.projections.model.allocations import Claim
from rota.projections.model.frozen import Value
from rota.projections.model.jobs import WHOLE_DEVICE
from rota.projections.model.nodes import Node


class Amounts(Value, frozen=True):
    """`devices` is in thousandths."""

    cpu: int = 0
    memory_mb: int = 0
    disk_mb: int = 0
    devices: int = 0

    def plus(self, other: "Amounts", times: int = 1) -> "Amounts":
        return Amounts(
            self.cpu + times * other.cpu,
            self.memory_mb + times * other.memory_mb,
            self.disk_mb + times * other.disk_mb,
            self.devices + times * other.devices,
        )


NOTHING = Amounts()


def claimed(claim: Claim) -> Amounts:
    devices = sum(grant.share for grant in claim.devices) if claim.devices else 0
    return Amounts(claim.cpu, claim.memory_mb, claim.disk_mb, devices)


def offered(node: Node) -> Amounts:
    devices = WHOLE_DEVICE * sum(device.count for device in node.devices)
    return Amounts(node.cpu, node.memory_mb, node.disk_mb or 0, devices)
