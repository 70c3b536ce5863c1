"""Changes as they are typed on a command line."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from rota.projections.errors import InvalidInputError
from rota.projections.model.config import Config
from rota.projections.model.durations import parse_duration
from rota.projections.model.jobs import Job, reschedule_policy
from rota.projections.model.nodes import Node
from rota.projections.model.policies import Reschedule

MAX_ADDED_NODES = 100_000

S = TypeVar("S", Config, Reschedule)


def with_settings(settings: Sequence[str]) -> Callable[[Config], Config]:
    """Each is `PATH=VALUE`, such as `preemption.batch=true`."""
    return lambda config: _changed(config, settings, Config)


def with_reschedule(settings: Sequence[str]) -> Callable[[Job], Job]:
    """Each is `FIELD=VALUE`, and changes the policy that a group has or defaults to."""
    _changed(Reschedule(), settings, Reschedule)  # so that a mistake shows even with no job

    def change(job: Job) -> Job:
        groups = [
            replace(group, reschedule=_changed(policy, settings, Reschedule))
            if (policy := reschedule_policy(job, group))
            else group
            for group in job.groups
        ]
        return replace(job, groups=groups)

    return change


def parse_copies(text: str) -> tuple[str, int]:
    """`NAME` or `NAME=COUNT`."""
    name, _, count = text.rpartition("=") if "=" in text else (text, "", "1")
    if not (count.isdecimal() and len(count) < 10 and 1 <= int(count) <= MAX_ADDED_NODES):
        raise InvalidInputError(f"{text!r}: the count must be from 1 to {MAX_ADDED_NODES:,}")
    return name, int(count)


def copies(node: Node, count: int) -> list[Node]:
    return [replace(node, name=f"{node.name}-copy{number + 1}") for number in range(count)]


def _changed(original: S, settings: Sequence[str], kind: type[S]) -> S:
    for setting in settings:
        path, equals, text = (part.strip() for part in setting.partition("="))
        if not (path and equals):
            raise InvalidInputError(f"a setting is NAME=VALUE, and not {setting!r}")
        tree = _put(msgspec.to_builtins(original), path.split("."), _value(text))
        try:
            original = msgspec.convert(tree, kind)
        except msgspec.ValidationError as error:
            raise InvalidInputError(f"the setting {setting!r} is not valid: {error}") from error
    return original


def _put(tree: Any, path: Sequence[str], value: object) -> Any:
    if not path:
        return value
    branches = tree if isinstance(tree, dict) else {}
    return {**branches, path[0]: _put(branches.get(path[0]), path[1:], value)}


def _value(text: str) -> object:
    """JSON, a duration such as `5m`, or else a word."""
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(text)
    with suppress(InvalidInputError):
        return parse_duration(text)
    return text
