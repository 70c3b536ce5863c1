"""Which devices a node has to give. One request is served from one model."""

from collections.abc import Sequence

from rota.projections.allocations import DeviceGrant
from rota.projections.jobs import WHOLE_DEVICE, DeviceRequest
from rota.projections.node_state import NodeUse
from rota.projections.nodes import Device, Node
from rota.projections.reasons import Check, Misfit
from rota.scheduler.operators import device_matches, device_passes


def suitable_devices(node: Node, request: DeviceRequest) -> list[Device]:
    """The models that could serve the request if they were free, best liked first."""
    models = [
        device
        for device in node.devices
        if device.count >= request.count
        and device_matches(request.name, device.name)
        and all(device_passes(rule, device) for rule in request.constraints)
    ]
    if request.affinities:
        models.sort(key=lambda device: -matched_weight(request, device))
    return models


def matched_weight(request: DeviceRequest, device: Device) -> int:
    return sum(each.weight for each in request.affinities if device_passes(each, device))


def assign_devices(
    node: Node, use: NodeUse, requests: Sequence[tuple[str, DeviceRequest]], preferred: int | None
) -> tuple[DeviceGrant, ...] | Misfit:
    """A share goes to the `preferred` instance if it has room, else to the fullest that has."""
    taken = dict(use.devices.items())
    grants: list[DeviceGrant] = []
    for task, request in requests:
        for device in suitable_devices(node, request):
            loads = [(taken.get((device.name, index), 0), index) for index in range(device.count)]
            roomy = sorted(
                (index != preferred, -load, index)
                for load, index in loads
                if load + request.share <= WHOLE_DEVICE
            )
            if len(roomy) >= request.count:
                break
        else:
            return Misfit(Check.DEVICES, request.name)
        for *_, index in roomy[: request.count]:
            taken[device.name, index] = taken.get((device.name, index), 0) + request.share
            grants.append(DeviceGrant(task, device.name, index, request.share))
    return tuple(grants)
