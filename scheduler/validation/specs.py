"""Whether a value makes sense, whatever the state.

Each function returns the value as the log would give it back, so that the live state equals a
replayed one, or raises `InvalidInputError`, whose `path` leads to the fault.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from rota.projections.errors import InvalidInputError, shown
from rota.projections.model.config import Config
from rota.projections.model.jobs import Group, Job
from rota.projections.model.nodes import Node
from rota.scheduler.rules.limits import MAX_ITEMS, MAX_SPEC_BYTES
from rota.scheduler.validation.batch import check_default_rules, checked_items
from rota.scheduler.validation.fields import checked_fields
from rota.scheduler.validation.jobs import check_job
from rota.scheduler.validation.paths import Path, check_unique, refuse
from rota.scheduler.validation.plain_data import described, is_surely_larger

S = TypeVar("S", Job, Node, Config)

_TOO_LARGE = f"is larger than the limit of {MAX_SPEC_BYTES:,} bytes as JSON"


def validate_job(job: Job) -> Job:
    groups = job.groups if isinstance(job, Job) and isinstance(job.groups, tuple) else ()
    if not any(isinstance(each, Group) and each.items is not None for each in groups):
        return _validated(job, Job, check_job)
    # Items have limits of their own, so the rest is checked without them.
    try:
        items = checked_items(groups)
    except InvalidInputError as error:
        raise _named(error, job, Job) from None
    bare = [
        group if each is None else replace(group, items=(), count=len(each))
        for group, each in zip(groups, items, strict=True)
    ]
    job = _validated(replace(job, groups=bare), Job, check_job)
    pairs = zip(job.groups, items, strict=True)
    return replace(job, groups=[replace(group, items=each) for group, each in pairs])


def validate_jobs(jobs: Sequence[Job]) -> list[Job]:
    if not isinstance(jobs, list | tuple):
        raise InvalidInputError(f"jobs must be a list of jobs, not {described(jobs)}")
    if len(jobs) > MAX_ITEMS:
        raise InvalidInputError(f"one commit takes at most {MAX_ITEMS:,} jobs, not {len(jobs):,}")
    checked = [validate_job(job) for job in jobs]
    for id, times in Counter(job.id for job in checked).most_common(1):
        if times > 1:
            raise InvalidInputError(f"job {shown(id)} is there {times} times")
    return checked


def validate_node(node: Node) -> Node:
    return _validated(node, Node, _check_node)


def validate_config(config: Config) -> Config:
    return _validated(config, Config, check_default_rules)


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
        raise _named(error, value, cls) from None
    return canonical


def _named(error: InvalidInputError, value: object, cls: type) -> InvalidInputError:
    """With the subject and the path in front of the cause."""
    parts = (_subject(value, cls), _dotted(error.path), str(error))
    return InvalidInputError(": ".join(filter(None, parts)), path=error.path)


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
