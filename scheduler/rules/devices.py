"""Which devices a node has to give. One request is served from one model."""

from collections.abc import Mapping, Sequence

from rota.projections.model.jobs import WHOLE_DEVICE, DeviceRequest
from rota.projections.model.node_state import NodeUse
from rota.projections.model.nodes import Device, Node
from rota.projections.model.reasons import Check, Misfit
from rota.projections.model.resources import DeviceGrant
from rota.scheduler.rules.operators import device_matches, device_passes

_Instance = tuple[str, int]  # a model's name and an index within it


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
    """Each request gets the fullest instances that have room, in the best-liked model that has.

    `preferred` counts through the node's devices, model after model. That one is used if it can
    be, but it never decides whether the requests fit, and never overrules an affinity.
    """
    plain = _assign(node, use, requests, None)
    if preferred is None or isinstance(plain, Misfit):
        return plain
    steered = _assign(node, use, requests, _instance_at(node, preferred))
    return plain if isinstance(steered, Misfit) else steered


def _instance_at(node: Node, number: int) -> _Instance | None:
    for device in node.devices:
        if 0 <= number < device.count:
            return device.name, number
        number -= device.count
    return None


def _assign(
    node: Node,
    use: NodeUse,
    requests: Sequence[tuple[str, DeviceRequest]],
    preferred: _Instance | None,
) -> tuple[DeviceGrant, ...] | Misfit:
    taken = dict(use.devices.items())
    asks = [(task, request, suitable_devices(node, request)) for task, request in requests]
    # The hardest to serve go first, so that an easy one does not take their only room.
    asks.sort(key=lambda ask: (len(ask[2]), -ask[1].share, -ask[1].count))
    grants: list[DeviceGrant] = []
    for task, request, models in asks:
        instances = _pick(models, request, taken, preferred)
        if not instances:
            return Misfit(Check.DEVICES, request.name)
        for instance in instances:
            taken[instance] = taken.get(instance, 0) + request.share
            grants.append(DeviceGrant(task, *instance, request.share))
    return tuple(grants)


def _pick(
    models: list[Device],
    request: DeviceRequest,
    taken: Mapping[_Instance, int],
    preferred: _Instance | None,
) -> list[_Instance]:
    if preferred is not None and len(models) > 1:
        name = preferred[0]
        models = sorted(models, key=lambda d: (-matched_weight(request, d), d.name != name))
    most = WHOLE_DEVICE - request.share
    for device in models:
        instances = [(device.name, index) for index in range(device.count)]
        roomy = [each for each in instances if taken.get(each, 0) <= most]
        if len(roomy) >= request.count:
            roomy.sort(key=lambda each: (each != preferred, -taken.get(each, 0)))
            return roomy[: request.count]
    return []
