"""Whether a value makes sense, whatever the state.

Each function returns the value as the log would give it back, so that the live state equals a
replayed one, or raises `InvalidInputError`, whose `path` leads to the fault.
"""

from collections.abc import Callable
from typing import TypeVar

import msgspec

from rota.projections.errors import InvalidInputError, shown
from rota.projections.model.config import Config
from rota.projections.model.jobs import Job
from rota.projections.model.nodes import Node
from rota.scheduler.rules.limits import MAX_SPEC_BYTES
from rota.scheduler.validation.fields import checked_fields
from rota.scheduler.validation.jobs import Path, check_job, check_unique, refuse
from rota.scheduler.validation.plain_data import is_surely_larger

S = TypeVar("S", Job, Node, Config)

_TOO_LARGE = f"is larger than the limit of {MAX_SPEC_BYTES:,} bytes as JSON"


def validate_job(job: Job) -> Job:
    return _validated(job, Job, check_job)


def validate_node(node: Node) -> Node:
    return _validated(node, Node, _check_node)


def validate_config(config: Config) -> Config:
    return _validated(config, Config)


def _validated(value: S, cls: type[S], check: Callable[[S], None] | None = None) -> S:
    try:
        if is_surely_larger(value, MAX_SPEC_BYTES):
            refuse(_TOO_LARGE)
        canonical = checked_fields(value, cls)
        if len(msgspec.json.encode(canonical)) > MAX_SPEC_BYTES:
            refuse(_TOO_LARGE)
        if check:
            check(canonical)
    except InvalidInputError as error:
        parts = (_subject(value, cls), _dotted(error.path), str(error))
        raise InvalidInputError(": ".join(filter(None, parts)), path=error.path) from None
    return canonical


def _subject(value: object, cls: type) -> str:
    name = getattr(value, "id" if cls is Job else "name", None)
    kind = cls.__name__.lower()
    return f"{kind} {shown(name)}" if isinstance(name, str) and name else kind


def _dotted(path: Path) -> str:
    """`groups[0].env['A.B']`"""
    return "".join(map(_step, path)).removeprefix(".")


def _step(step: str | int) -> str:
    if isinstance(step, int):
        return f"[{step}]"
    return f".{step}" if step.isidentifier() else f"[{shown(step)}]"


def _check_node(node: Node) -> None:
    if len(node.dynamic_ports) != 2 or node.dynamic_ports[0] > node.dynamic_ports[1]:
        refuse("must be the first and the last port of a range", "dynamic_ports")
    check_unique([device.name for device in node.devices], "devices")
    for index, device in enumerate(node.devices):
        parts = device.name.split("/", 2)
        if len(parts) != 3 or not all(parts):
            refuse(f"must be vendor/type/model, not {shown(device.name)}", "devices", index, "name")
    check_unique([network.name for network in node.host_networks], "host_networks")
    for index, network in enumerate(node.host_networks):
        check_unique(network.addresses, "host_networks", index, "addresses")
