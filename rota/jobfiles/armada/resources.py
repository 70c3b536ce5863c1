"""What a container and a pod request."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from rota.jobfiles.armada.schema import Resources, Warn, read
from rota.jobfiles.scalars import as_text
from rota.jobfiles.tree import Tree
from rota.jobfiles.units import MEBIBYTE, millicores, parse_quantity
from rota.projections.errors import InvalidInputError, shown
from rota.projections.model.jobs import DeviceRequest

CPU, MEMORY, DISK = "cpu", "memory", "ephemeral-storage"

Amounts = dict[str, int]  # millicores, bytes, or a number of devices

_DEFAULTS: Amounts = {CPU: 1000, MEMORY: 2**30, DISK: 8 * 2**30}


class Needs(NamedTuple):
    requests: Amounts
    limits: Amounts


def container_needs(tree: Tree, warn: Warn) -> Needs:
    resources, _ = read(tree, Resources, warn)
    if not (resources.requests or resources.limits):
        raise tree.fault("a container needs requests and limits")
    requests, limits = (
        _amounts(tree.at("requests"), resources.requests),
        _amounts(tree.at("limits"), resources.limits),
    )
    for name, request in requests.items():
        if request > limits.get(name, request):
            raise resources.requests[name].fault("the request is above the limit")
    if any(request < limits.get(name, request) for name, request in requests.items()):
        warn(tree.warning("requests and limits differ; Rota places work by its requests"))
    requests = _DEFAULTS | limits | requests
    if requests[MEMORY] < MEBIBYTE:
        raise (resources.limits | resources.requests)[MEMORY].mismatch("at least 1Mi")
    return Needs(requests, limits)


def _amounts(tree: Tree, quantities: Mapping[str, Tree]) -> Amounts:
    amounts = {}
    for name, written in quantities.items():
        if name not in _DEFAULTS and "/" not in name:
            raise tree.unknown_key(name, [*_DEFAULTS, "nvidia.com/gpu"])
        quantity = _quantity(written)
        amounts[name] = millicores(quantity) if name == CPU else math.ceil(quantity)
    return amounts


def _quantity(tree: Tree) -> Fraction:
    text = as_text(tree)
    try:
        quantity = parse_quantity(text)
    except InvalidInputError as error:
        raise tree.fault(str(error)) from None
    if quantity < 0:
        raise tree.fault(f"must not be negative, as {shown(text)} is")
    return quantity


def pod_request(running: Sequence[Amounts], init: Sequence[Amounts]) -> Amounts:
    """For each resource, the larger of what runs together and the largest init container."""
    names = sorted({name for amounts in (*running, *init) for name in amounts})
    return {
        name: max([sum(r.get(name, 0) for r in running), *(i.get(name, 0) for i in init)])
        for name in names
    }


def shares(running: Sequence[Amounts], total: Amounts) -> list[Amounts]:
    """Split the pod's request among its running containers, so that the parts add up exactly.

    The first takes what an init container needs beyond them, and the odd parts of a MiB.
    """
    others = [{**part, MEMORY: part[MEMORY] // MEBIBYTE * MEBIBYTE} for part in running[1:]]
    first = {name: total[name] - sum(part.get(name, 0) for part in others) for name in total}
    return [first, *others]


def device_requests(amounts: Amounts) -> list[DeviceRequest]:
    """Extended resources as devices: `nvidia.com/gpu` becomes `nvidia/gpu`."""
    return [
        DeviceRequest(name.replace(".com/", "/", 1), count=count)
        for name, count in sorted(amounts.items())
        if name not in _DEFAULTS and count
    ]
