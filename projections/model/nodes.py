"""A node as it describes itself."""

from collections.abc import Mapping, Sequence
from datetime import timedelta

from rota.projections.model.frozen import EMPTY, Named
from rota.projections.model.preferences import Taint


class Device(Named, frozen=True, kw_only=True):
    """`count` identical devices, named `vendor/type/model`."""

    count: int = 1
    attributes: Mapping[str, str] = EMPTY


class HostNetwork(Named, frozen=True, kw_only=True):
    """Addresses that a port can ask for by name. With none, the name stands for one address."""

    addresses: Sequence[str] = ()
    reserved_ports: Sequence[int] = ()


class Node(Named, frozen=True, kw_only=True):
    """A machine that offers room.

    With no `drivers` it accepts any, with no `disk_mb` disk does not limit it, with no `cores` a
    core counts as 1000 of `cpu`, and with no `heartbeat_ttl` it never expires. The host network
    `default` always exists. `dynamic_ports` includes both ends. A server sets `agent_release` to 1
    for an agent of the first release, which gets no work with settings that it would ignore.
    """

    cpu: int = 4000
    memory_mb: int = 8192
    disk_mb: int | None = None
    cores: int | None = None
    datacenter: str = "dc1"
    pool: str = "default"
    node_class: str = ""
    attributes: Mapping[str, str] = EMPTY
    meta: Mapping[str, str] = EMPTY
    drivers: Sequence[str] = ()
    devices: Sequence[Device] = ()
    reserved_ports: Sequence[int] = ()
    dynamic_ports: Sequence[int] = (20000, 32000)
    host_networks: Sequence[HostNetwork] = ()
    taints: Sequence[Taint] = ()
    heartbeat_ttl: timedelta | None = None
    agent_release: int | None = None
