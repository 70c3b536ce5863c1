"""Changes as they are typed on a command line."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from msgspec.structs import replace

from rota.projections.errors import InvalidInputError
from rota.projections.model.config import Config
from rota.projections.model.jobs import Job, reschedule_policy
from rota.projections.model.nodes import Node
from rota.projections.model.policies import Reschedule
from rota.scheduler.commands.settings import typed_value, with_changes

MAX_ADDED_NODES = 100_000

S = TypeVar("S", Config, Reschedule)


def with_settings(settings: Sequence[str]) -> Callable[[Config], Config]:
    """Each is `PATH=VALUE`, such as `preemption.batch=true`."""
    return lambda config: _changed(config, settings)


def with_reschedule(settings: Sequence[str]) -> Callable[[Job], Job]:
    """Each is `FIELD=VALUE`, and changes the policy that a group has or defaults to."""
    _changed(Reschedule(), settings)  # so that a mistake shows even with no job

    def change(job: Job) -> Job:
        groups = [
            replace(group, reschedule=_changed(policy, settings))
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


def _changed(original: S, settings: Sequence[str]) -> S:
    changes = {}
    for setting in settings:
        path, equals, text = (part.strip() for part in setting.partition("="))
        if not (path and equals):
            raise InvalidInputError(f"a setting is NAME=VALUE, and not {setting!r}")
        changes[path] = typed_value(text)
    return with_changes(original, changes)
