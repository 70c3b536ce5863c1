"""A node as it describes itself."""

from collections.abc import Mapping, Sequence
from datetime import timedelta

from rota.projections.model.frozen import EMPTY, Named
from rota.projections.model.preferences import Taint


class Device(Named, frozen=True, kw_only=True):
    """`count` identical devices, named `vendor/type/model`."""

    count: int = 1
    """How many of this model there are."""
    attributes: Mapping[str, str] = EMPTY
    """For rules on `${device.attr.X}`. `ids` may list each card's UUID."""


class HostNetwork(Named, frozen=True, kw_only=True):
    """Addresses that a port can ask for by name. With none, the name stands for one address."""

    addresses: Sequence[str] = ()
    """Those that its ports can be bound on."""
    reserved_ports: Sequence[int] = ()
    """Those that are never given out on it."""


class Node(Named, frozen=True, kw_only=True):
    """A machine that offers room."""

    cpu: int = 4000
    """What it offers, in any unit that the jobs use too."""
    memory_mb: int = 8192
    """The memory that it offers."""
    disk_mb: int | None = None
    """The disk that it offers. With None, disk does not limit it."""
    cores: int | None = None
    """How many cores its `cpu` is made of. With None, a core is 1000."""
    datacenter: str = "dc1"
    """Jobs choose it by their `datacenters`."""
    pool: str = "default"
    """Jobs choose it by their `pool`."""
    node_class: str = ""
    """For constraints on `${node.class}`."""
    attributes: Mapping[str, str] = EMPTY
    """Facts about it, for constraints on `${attr.X}`."""
    meta: Mapping[str, str] = EMPTY
    """Your own labels, for constraints on `${meta.X}`."""
    drivers: Sequence[str] = ()
    """The drivers that it accepts. With none listed, it accepts any."""
    devices: Sequence[Device] = ()
    """Its GPUs and other devices."""
    reserved_ports: Sequence[int] = ()
    """Those that are never given out."""
    dynamic_ports: Sequence[int] = (20000, 32000)
    """The first and the last of the range that dynamic ports come from."""
    host_networks: Sequence[HostNetwork] = ()
    """Its named networks. `default` always exists."""
    taints: Sequence[Taint] = ()
    """These keep work off it that does not tolerate them."""
    heartbeat_ttl: timedelta | None = None
    """How long it may stay silent before it is down. With None, it never lapses. Under 0.1 s counts
    as 0.1 s.
    """
    agent_release: int | None = None
    """A server sets 1 for an agent of the first release. The node then gets no work with settings
    that such an agent would ignore.
    """
