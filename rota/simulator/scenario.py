"""The scenario format, read whole before anything is played."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal

from msgspec.structs import replace

from rota.jobfiles import load_jobs, parse_jobs
from rota.jobfiles.conversion import convert
from rota.jobfiles.errors import JobFileError
from rota.jobfiles.own_form import read_own_form
from rota.jobfiles.parsing import parse_document
from rota.jobfiles.text import read_text
from rota.jobfiles.tree import Tree
from rota.projections.model.config import Config
from rota.projections.model.frozen import EMPTY, Value
from rota.projections.model.jobs import Job
from rota.projections.model.nodes import Node

Names = str | Sequence[str]

# As in the recordings of Nomad: nothing is collected, and system jobs get no deployments.
_CONFIG_DEFAULTS = {"retire_after": None, "system_deployments": False}
_NODE_DEFAULTS = {"disk_mb": 100_000}
_NODE_ATTRIBUTES = {"kernel.name": "linux", "nomad.version": "1.7.7"}
_DRIVERS = ("docker", "exec", "raw_exec")


class Scale(Value, frozen=True):
    job: str
    group: str
    count: int


class Revert(Value, frozen=True):
    job: str
    version: int


class Dispatch(Value, frozen=True):
    job: str
    payload: Any = None
    meta: Mapping[str, str] = EMPTY


class DrainNode(Value, frozen=True):
    node: str
    deadline: timedelta = timedelta(hours=1)
    ignore_system_jobs: bool = False


class Failure(Value, frozen=True):
    allocations: Names
    reason: str | None = None
    exit_code: int | None = None
    message: str = ""


class _Submission(Value, frozen=True):
    hcl: str | None = None
    file: str | None = None
    job: Tree | None = None
    variables: Mapping[str, str] = EMPTY


class _File(Value, frozen=True):
    steps: Sequence[Tree]
    description: str = ""
    config: Tree | None = None


_ARGUMENTS: dict[str, Any] = {
    **dict.fromkeys(("stop_job", "promote", "force_reschedule", "stop_alloc", "observe"), str),
    **dict.fromkeys(("node_down", "node_up", "ineligible", "eligible", "pause", "resume"), str),
    **dict.fromkeys(("complete", "healthy", "unhealthy"), Names),
    "add_node": Node,
    "remove_node": str,
    "submit": _Submission,
    "scale": Scale,
    "revert": Revert,
    "dispatch": str | Dispatch,
    "fail": Names | Failure,
    "drain": str | DrainNode,
    "advance": timedelta,
    "restart": Literal["engine"],
}
# Their short form is their first field alone.
_LONG_FORMS: dict[str, Any] = {"dispatch": Dispatch, "fail": Failure, "drain": DrainNode}


@dataclass(frozen=True, slots=True)
class Step:
    """`place` is where the file has it, for messages."""

    verb: str
    argument: Any
    place: Tree


@dataclass(frozen=True, slots=True)
class Scenario:
    description: str
    config: Config
    auto_health: bool
    steps: Sequence[Step]
    warnings: Sequence[str]


def load_scenario(path: Path, *, allow_files: bool = False) -> Scenario:
    """`allow_files` is for the jobs that it submits, as in `load_jobs`."""
    file = convert(parse_document(read_text(path), source=str(path)), _File)
    warnings: list[str] = []
    steps, labels = [], set()
    for tree in file.steps:
        verb, argument = _verb_and_argument(tree)
        value = convert(argument, _ARGUMENTS[verb])
        if verb in _LONG_FORMS and not isinstance(value, Value):
            value = _LONG_FORMS[verb](value)
        elif verb == "add_node":
            value = _with_defaults(value, argument)
        elif verb == "submit":
            value = _jobs(value, argument, path.parent, allow_files, warnings)
        elif verb == "advance" and value < timedelta(0):
            raise argument.error("time cannot go backwards")
        elif verb == "observe":
            if value in labels:
                raise argument.error(f"the label {value!r} is used twice")
            labels.add(value)
        steps.append(Step(verb, value, tree))
    return Scenario(file.description, *_settings(file.config), steps, warnings)


def _verb_and_argument(step: Tree) -> tuple[str, Tree]:
    if not isinstance(step.value, dict) or len(step.value) != 1:
        raise step.mismatch("a step, which is a mapping with one key")
    ((verb, argument),) = step.entries().items()
    if verb not in _ARGUMENTS:
        raise step.unknown_key(verb, _ARGUMENTS)
    return verb, argument


def _settings(tree: Tree | None) -> tuple[Config, bool]:
    """`health` is the simulator's own. The other keys are `Config`'s."""
    if tree is None or tree.is_null:
        return replace(Config(), **_CONFIG_DEFAULTS), True
    entries = dict(tree.entries())
    health = (
        convert(entries.pop("health"), Literal["auto", "manual"]) if tree.has("health") else "auto"
    )
    config = convert(replace(tree, value=entries), Config)
    defaults = {key: value for key, value in _CONFIG_DEFAULTS.items() if key not in entries}
    return replace(config, **defaults), health == "auto"


def _with_defaults(node: Node, tree: Tree) -> Node:
    if node.heartbeat_ttl is not None:
        raise tree.at("heartbeat_ttl").error("simulated nodes send no heartbeats; use node_down")
    defaults = {key: value for key, value in _NODE_DEFAULTS.items() if not tree.has(key)}
    drivers = node.drivers if tree.has("drivers") else _DRIVERS
    attributes = {**_NODE_ATTRIBUTES, **node.attributes}
    return replace(node, **defaults, drivers=drivers, attributes=attributes)


def _jobs(
    given: _Submission, tree: Tree, folder: Path, allow_files: bool, warnings: list[str]
) -> list[Job]:
    if [given.hcl, given.file, given.job].count(None) != 2:
        raise tree.error("submit takes exactly one of hcl, file and job")
    if given.job is not None:
        return [read_own_form(given.job, warn=warnings.append)]
    if given.file is not None:
        return load_jobs(
            folder / given.file,
            variables=given.variables,
            allow_files=allow_files,
            on_warning=warnings.append,
        )
    try:
        return parse_jobs(
            str(given.hcl), source="hcl", variables=given.variables, on_warning=warnings.append
        )
    except JobFileError as error:
        raise tree.at("hcl").error(
            f"in line {error.line or 1} of this job: {error.message}"
        ) from None
