"""Resources as one vector. Only this file and the specs name them one by one."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import astuple

from rota.projections.model.config import Queue
from rota.projections.model.frozen import Value
from rota.projections.model.jobs import WHOLE_DEVICE, Group, Lifecycle, Task
from rota.projections.model.nodes import Node
from rota.projections.model.reasons import Check, Misfit

UNLIMITED = 2**62
_PHASES = (
    (Lifecycle.PRESTART, Lifecycle.SIDECAR),
    (Lifecycle.SIDECAR, Lifecycle.MAIN, Lifecycle.POSTSTART),
    (Lifecycle.POSTSTOP,),
)


class Dimension(NamedTuple):
    """`field` names it in `Resources`, `Node` and `Claim`, and `word` in sentences and codes.

    `scale` is how many of the vector's units make one `unit`.
    """

    field: str
    word: str
    unit: str
    misfit: Misfit
    scale: int = 1


CPU = Dimension("cpu", "cpu", "", Misfit(Check.CPU))
MEMORY = Dimension("memory_mb", "memory", "MB", Misfit(Check.MEMORY))
DISK = Dimension("disk_mb", "disk", "MB", Misfit(Check.DISK))
DEVICES = Dimension("devices", "devices", "", Misfit(Check.DEVICES), WHOLE_DEVICE)

# What a node has one amount of. Its devices are given out one by one, and only totals add them up.
POOLED = (CPU, MEMORY, DISK)
DIMENSIONS = (*POOLED, DEVICES)


class Resources(Value, frozen=True):
    """The fields are in the order of `DIMENSIONS`. The arithmetic is spelt out for speed."""

    cpu: int = 0
    memory_mb: int = 0
    disk_mb: int = 0
    devices: int = 0

    def plus(self, other: "Resources", times: int = 1) -> "Resources":
        return Resources(
            self.cpu + times * other.cpu,
            self.memory_mb + times * other.memory_mb,
            self.disk_mb + times * other.disk_mb,
            self.devices + times * other.devices,
        )

    def minus(self, other: "Resources") -> "Resources":
        return self.plus(other, -1)

    def within(self, limit: "Resources") -> "Resources":
        """Cut back to the limit, in each resource by itself."""
        return self if self.fits(limit) else Resources(*map(min, astuple(self), astuple(limit)))

    def beyond(self, limit: "Resources") -> Dimension | None:
        """The first dimension in which this does not fit within `limit`."""
        if self.cpu > limit.cpu:
            return CPU
        if self.memory_mb > limit.memory_mb:
            return MEMORY
        if self.disk_mb > limit.disk_mb:
            return DISK
        return DEVICES if self.devices > limit.devices else None

    def fits(self, limit: "Resources") -> bool:
        return self.beyond(limit) is None

    def of(self, dimension: Dimension) -> int:
        amount: int = getattr(self, dimension.field)
        return amount

    def amounts(self) -> tuple[int, ...]:
        return astuple(self)


NOTHING = Resources()
NO_LIMIT = Resources(*[UNLIMITED] * len(DIMENSIONS))


class PortBinding(Value, frozen=True):
    """A host port that an allocation was given."""

    label: str
    """That of the group's `Port`."""
    port: int
    """Its number."""
    address: str = "default"
    """The address that it is on."""
    shared: bool = False
    """Whether it was asked for with `ignore_collision`."""


class DeviceGrant(Value, frozen=True):
    """A device, or a share of one, that a task was given."""

    task: str
    """The task's name."""
    name: str
    """The model, as `vendor/type/model`."""
    index: int
    """Which of the node's devices of that model it is, from 0."""
    share: int = WHOLE_DEVICE
    """In thousandths."""


class Claim(Value, frozen=True):
    """What an allocation holds on its node."""

    cpu: int
    """Its cpu."""
    memory_mb: int
    """Its memory."""
    disk_mb: int
    """Its disk."""
    ports: tuple[PortBinding, ...] = ()
    """Its host ports."""
    devices: tuple[DeviceGrant, ...] = ()
    """Its devices."""


def claim_of(
    size: Resources, ports: tuple[PortBinding, ...], devices: tuple[DeviceGrant, ...]
) -> Claim:
    return Claim(size.cpu, size.memory_mb, size.disk_mb, ports, devices)


def claimed(claim: Claim) -> Resources:
    devices = sum(grant.share for grant in claim.devices) if claim.devices else 0
    return Resources(claim.cpu, claim.memory_mb, claim.disk_mb, devices)


def all_claimed(claims: Iterable[Claim]) -> Resources:
    return total(map(claimed, claims))


def asked_by_task(task: Task) -> Resources:
    """What it needs while it runs. Its cores depend on the node, and its devices on the group."""
    return Resources(task.cpu, task.memory_mb)


def asked_by_group(group: Group) -> Resources:
    """What it needs from its first task to its last."""
    devices = [request.count * request.share for task in group.tasks for request in task.devices]
    return Resources(disk_mb=group.disk_mb, devices=sum(devices))


def phases_of(group: Group) -> list[list[Task]]:
    """The sets of its tasks that run together."""
    return [[task for task in group.tasks if task.lifecycle in phase] for phase in _PHASES]


def least_size(group: Group) -> Resources:
    """What one allocation takes on any node, without its cores. Only the largest phase counts."""
    if len(group.tasks) == 1:
        return asked_by_task(group.tasks[0]).plus(asked_by_group(group))
    phases = (total(map(asked_by_task, phase)) for phase in phases_of(group))
    return peak(phases).plus(asked_by_group(group))


def node_limit(node: Node) -> Resources:
    """The most of the pooled resources that the node's allocations may hold."""
    disk_mb = UNLIMITED if node.disk_mb is None else node.disk_mb
    return Resources(node.cpu, node.memory_mb, disk_mb, UNLIMITED)


def offered(node: Node) -> Resources:
    """What it adds to the cluster's capacity, which is nothing where it states no amount."""
    devices = WHOLE_DEVICE * sum(device.count for device in node.devices)
    return Resources(node.cpu, node.memory_mb, node.disk_mb or 0, devices)


def queue_limit(queue: Queue) -> Resources:
    """Its `max_` fields. A resource need not have one."""
    stated = ((getattr(queue, f"max_{each.field}", None), each.scale) for each in DIMENSIONS)
    return Resources(*[UNLIMITED if most is None else most * scale for most, scale in stated])


def total(parts: Iterable[Resources]) -> Resources:
    return Resources(*map(sum, zip(*map(astuple, parts), strict=True)))


def peak(parts: Iterable[Resources]) -> Resources:
    """The most that any of them has of each resource."""
    return Resources(*map(max, zip(*map(astuple, parts), strict=True)))
