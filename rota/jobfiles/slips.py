"""Mistakes that leave a job valid, but change where it runs. They are alike in every format."""

from collections.abc import Callable, Collection, Iterator

from rota.jobfiles.tree import nearest
from rota.projections.errors import shown
from rota.projections.model.jobs import Group, Job, Task
from rota.projections.model.preferences import Affinity, Constraint
from rota.scheduler.rules.operators import is_node_target, is_target
from rota.scheduler.rules.preemption_retry import RETRY_COUNT_MAX, RETRY_ENABLED

Path = tuple[str | int, ...]
Slip = tuple[str, Path]  # a warning, and the way to its place in the job

_RETRY_KEYS = (RETRY_ENABLED, RETRY_COUNT_MAX)
_DEVICE_TARGETS = tuple(
    f"${{device.{key}" for key in ("vendor}", "type}", "model}", "ids}", "attr.")
)
_KINDS: dict[str, tuple[Callable[[str], bool], str]] = {
    "node": (is_node_target, "${meta.rack}"),
    "device": (lambda text: text.startswith(_DEVICE_TARGETS), "${device.model}"),
}


def slips(job: Job) -> Iterator[Slip]:
    for index, name in enumerate(job.datacenters):
        yield from _unresolved(name, ("datacenters", index))
    yield from _unresolved(job.pool, ("pool",))
    for field in ("meta_required", "meta_optional") if job.parameterized else ():
        for index, key in enumerate(getattr(job.parameterized, field)):
            yield from _unresolved(key, ("parameterized", field, index))
    for field in ("annotations", "meta"):
        for key in getattr(job, field):
            if warning := misspelt(key, _RETRY_KEYS):
                yield warning, (field, key)
    yield from _in_owner(job, ())
    for index, group in enumerate(job.groups):
        yield from _in_group(group, ("groups", index))


def misspelt(key: str, known: Collection[str]) -> str | None:
    """A warning for a key that is nearly one of Armada's annotations."""
    guess = None if key in known else _meant(key, known)
    return guess and f"{shown(key)} has no effect; did you mean {guess!r}?"


def _meant(key: str, known: Collection[str]) -> str | None:
    without_prefix = (each for each in known if each.lower().endswith(f"/{key.lower()}"))
    return nearest(key, known, cutoff=0.9) or next(without_prefix, None)


def _in_group(group: Group, path: Path) -> Iterator[Slip]:
    yield from _in_owner(group, path)
    for term, rules in enumerate(group.any_of):
        for index, rule in enumerate(rules):
            yield from _in_rule(rule, "node", (*path, "any_of", term, index))
    for index, task in enumerate(group.tasks):
        yield from _unresolved(task.driver, (*path, "tasks", index, "driver"))
        yield from _in_owner(task, (*path, "tasks", index))
        for number, device in enumerate(task.devices):
            yield from _in_rules(device, "device", (*path, "tasks", index, "devices", number))


def _in_owner(owner: Job | Group | Task, path: Path) -> Iterator[Slip]:
    yield from _in_rules(owner, "node", path)
    for index, spread in enumerate(() if isinstance(owner, Task) else owner.spreads):
        yield from _not_a_target(spread.attribute, "node", (*path, "spreads", index, "attribute"))
        for value in spread.targets:
            yield from _unresolved(value, (*path, "spreads", index, "targets"))
    for key in () if isinstance(owner, Job) else owner.meta:
        if meant := _meant(key, _RETRY_KEYS):
            warning = f"{shown(key)} has no effect here; set {meant!r} in the job's own meta"
            yield warning, (*path, "meta", key)


def _in_rules(owner: object, kind: str, path: Path) -> Iterator[Slip]:
    for field in ("constraints", "affinities"):
        for index, rule in enumerate(getattr(owner, field)):
            yield from _in_rule(rule, kind, (*path, field, index))


def _in_rule(rule: Constraint | Affinity, kind: str, path: Path) -> Iterator[Slip]:
    """Either side may be the target. With none, the rule treats all nodes alike."""
    for side, text in (("attribute", rule.attribute), ("value", rule.value)):
        if is_target(text) or (side == "attribute" and text and not is_target(rule.value)):
            yield from _not_a_target(text, kind, (*path, side))
        else:
            yield from _unresolved(text, (*path, side))


def _not_a_target(text: str, kind: str, path: Path) -> Iterator[Slip]:
    may_have_value, example = _KINDS[kind]
    if not is_target(text):
        yield f"{shown(text)} is plain text, not a target like {example}", path
    elif not may_have_value(text):
        yield f"no {kind} has a value for {shown(text)}", path


def _unresolved(text: str, path: Path) -> Iterator[Slip]:
    if "${" in text:
        yield f"nothing fills in the ${{...}} of {shown(text)}, so it is matched as written", path
