"""What Nomad gave an allocation on its node."""

from collections.abc import Iterator

from rota.projections.model import resources
from rota.projections.model.nodes import Node
from rota.projections.model.resources import Claim, DeviceGrant, PortBinding, Resources, peak, total
from rota.recorder import nomad
from rota.recorder.translation.nodes import DEVICE_IDS


def claim_of(allocation: nomad.Allocation, node: Node) -> Claim:
    given = allocation.allocated_resources or nomad.Allocated()
    size = _largest_phase(given).plus(Resources(disk_mb=given.shared.disk_mb))
    ports = {(each.port, each.address): each for each in _ports(given)}
    return resources.claim_of(size, tuple(ports.values()), tuple(_devices(given, node)))


def _largest_phase(given: nomad.Allocated) -> Resources:
    """Tasks that end before the main ones start, or start after those end, share their room."""
    phases: dict[str, list[Resources]] = {}
    for name, task in (given.tasks or {}).items():
        lifecycle = (given.task_lifecycles or {}).get(name) or nomad.Lifecycle()
        is_apart = lifecycle.hook in ("prestart", "poststop") and not lifecycle.sidecar
        size = Resources(task.cpu.cpu_shares, task.memory.memory_mb)
        phases.setdefault(lifecycle.hook if is_apart else "", []).append(size)
    return peak(map(total, phases.values()))


def _ports(given: nomad.Allocated) -> Iterator[PortBinding]:
    held = [(port, port.host_ip) for port in given.shared.ports or ()]
    for network in (each for task in (given.tasks or {}).values() for each in task.networks or ()):
        own = (*(network.reserved_ports or ()), *(network.dynamic_ports or ()))
        held += [(port, network.ip) for port in own]
    for port, address in held:
        yield PortBinding(port.label, port.value, address or "default", port.ignore_collision)


def _devices(given: nomad.Allocated, node: Node) -> Iterator[DeviceGrant]:
    """An instance that the node does not list has no index, and is left out."""
    for name, task in (given.tasks or {}).items():
        for device in task.devices or ():
            for own in (each for each in node.devices if each.name == device.model):
                ids = own.attributes[DEVICE_IDS].split(",")
                held = (id for id in device.device_ids or () if id in ids)
                yield from (DeviceGrant(name, own.name, ids.index(id)) for id in held)
