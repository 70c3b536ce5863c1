"""Changing some of the settings, by dotted paths, and leaving the others as they are."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec.inspect import DictType, StructType, TimeDeltaType, Type, UnionType, type_info

from rota.projections.errors import InvalidInputError, shown
from rota.projections.model.durations import as_timedelta
from rota.scheduler.commands.command import UserCommand
from rota.scheduler.commands.platform import Configure
from rota.scheduler.rules.limits import MAX_ITEMS, MAX_SPEC_BYTES
from rota.scheduler.transaction import Transaction
from rota.scheduler.validation import arguments as check

S = TypeVar("S", bound=msgspec.Struct)


def _plain_changes(changes: object) -> dict[str, Any]:
    """As JSON has them, so that a key's fingerprint is the same over HTTP."""
    if not isinstance(changes, Mapping) or len(changes) > MAX_ITEMS:
        raise InvalidInputError(f"the changes must map at most {MAX_ITEMS:,} paths to values")
    try:
        plain = {check.name(path, "a path"): msgspec.to_builtins(v) for path, v in changes.items()}
    except (TypeError, RecursionError) as error:
        raise InvalidInputError(f"a setting's value cannot be used: {error}") from None
    return check.mapping(plain, "the changes", MAX_SPEC_BYTES)


class UpdateConfig(UserCommand, frozen=True, tag="update_config"):
    changes: Annotated[Mapping[str, Any], _plain_changes]

    def decide(self, tx: Transaction) -> None:
        Configure(with_changes(tx.state.config, self.changes)).checked().decide(tx)


def with_changes(original: S, changes: Mapping[str, Any]) -> S:
    """What a path leads through is created if it is missing. None removes a mapping's entry."""
    tree, kind = msgspec.to_builtins(original), type(original)
    for path, value in changes.items():
        tree = _put(tree, type_info(kind), path.split("."), value, path)
    try:
        return msgspec.convert(tree, kind)
    except msgspec.ValidationError as error:
        raise InvalidInputError(f"the settings are not valid: {error}") from None


def typed_value(text: str) -> Any:
    """What a command line's text stands for: JSON, or else itself."""
    with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        return msgspec.json.decode(text)
    return text


def _put(tree: Any, kind: Type, steps: Sequence[str], value: Any, path: str) -> Any:
    options = kind.types if isinstance(kind, UnionType) else (kind,)
    if not steps:
        is_duration = any(isinstance(each, TimeDeltaType) for each in options)
        return msgspec.to_builtins(as_timedelta(value)) if is_duration else value
    branches = dict(tree) if isinstance(tree, dict) else {}
    match next((each for each in options if isinstance(each, StructType | DictType)), None):
        case StructType() as struct:
            known = {each.name: each.type for each in struct.fields}
            if steps[0] not in known:
                near = get_close_matches(steps[0], known) or known
                raise InvalidInputError(f"there is no setting {shown(path)}; try {', '.join(near)}")
            name, inner, rest = steps[0], known[steps[0]], steps[1:]
        case DictType(value_type=inner):
            # A queue's name may hold dots, so it is all but the last step, unless it is all.
            is_whole = len(steps) == 1 or isinstance(value, dict) or ".".join(steps) in branches
            name, rest = (".".join(steps), []) if is_whole else (".".join(steps[:-1]), steps[-1:])
            if is_whole and value is None:
                return {key: each for key, each in branches.items() if key != name}
        case _:
            raise InvalidInputError(f"there is no setting {shown(path)}: it goes past a value")
    return branches | {name: _put(branches.get(name), inner, rest, value, path)}
