"""What a scalar means, given the type that is expected of it."""

import math
import re
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

import msgspec

from rota.jobfiles.tree import Tree
from rota.projections.errors import InvalidInputError, shown
from rota.projections.model.durations import as_timedelta, parse_duration
from rota.scheduler.rules.limits import MAX_INTEGER

_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,4})?")
_INTEGER = re.compile(r"[-+]?[0-9]+")
_NOT_FINITE = re.compile(r"[-+]?\.(?:inf|nan)", re.IGNORECASE)
# As numbers these would lose a zero, which a version, a file mode or a postcode cannot spare.
_AMBIGUOUS = re.compile(r"0[0-9]+|[0-9]+\.[0-9]+0")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def as_text(tree: Tree) -> str:
    """The text as written, whether or not it looks like a number or a boolean."""
    if not isinstance(tree.value, str) or (tree.is_null and tree.value):
        raise tree.mismatch("text")
    return tree.value


def as_boolean(tree: Tree) -> bool:
    if not isinstance(tree.value, str) or tree.value.lower() not in _BOOLEANS:
        raise tree.mismatch("true or false")
    return _BOOLEANS[tree.value.lower()]


def _decimal(tree: Tree, expectation: str) -> Decimal:
    if not isinstance(tree.value, str) or not _NUMBER.fullmatch(tree.value):
        raise tree.mismatch(expectation)
    return Decimal(tree.value)


def as_integer(tree: Tree) -> int:
    number = _decimal(tree, "a whole number")
    if not -MAX_INTEGER - 1 <= number <= MAX_INTEGER:
        raise tree.mismatch("a whole number that fits in 64 bits")
    if number != int(number):
        raise tree.mismatch("a whole number")
    return int(number)


def as_float(tree: Tree) -> float:
    number = float(_decimal(tree, "a number"))
    if not math.isfinite(number):
        raise tree.mismatch("a finite number")
    return number


def as_duration(tree: Tree) -> timedelta:
    if not isinstance(tree.value, str) or tree.is_null:
        raise tree.mismatch("a duration such as 30s or 1h30m")
    try:
        if tree.value.lstrip("-+").startswith("P"):
            return msgspec.convert(tree.value, timedelta)
        return parse_duration(tree.value)
    except InvalidInputError as error:
        raise tree.fault(str(error)) from None
    except (msgspec.ValidationError, UnicodeEncodeError):
        raise tree.mismatch("a duration such as 1h30m or PT1H30M") from None


def as_duration_or_seconds(tree: Tree) -> timedelta:
    if not isinstance(tree.value, str) or not _NUMBER.fullmatch(tree.value):
        return as_duration(tree)
    if not isinstance(duration := as_timedelta(as_float(tree)), timedelta):
        raise tree.mismatch("a shorter duration")
    return duration


def as_time(tree: Tree) -> datetime:
    """Whether it has a zone is for validation to say."""
    try:
        return datetime.fromisoformat(as_text(tree))
    except ValueError:
        raise tree.mismatch("a time such as 2030-01-31T22:00:00Z") from None


def as_data(tree: Tree, *, ambiguous_as_text: bool = False) -> Any:
    """Plain JSON data, where no type is expected. Only `true` and `false` are booleans."""
    if isinstance(tree.value, dict):
        entries = tree.value.items()
        return {key: as_data(item, ambiguous_as_text=ambiguous_as_text) for key, item in entries}
    if isinstance(tree.value, list):
        return [as_data(item, ambiguous_as_text=ambiguous_as_text) for item in tree.value]
    if tree.quoted:
        return tree.value
    if tree.from_json or not _AMBIGUOUS.fullmatch(tree.value):
        return _unquoted(tree, tree.value)
    if ambiguous_as_text:
        return tree.value
    raise tree.fault(
        f"{shown(tree.value)} could be text or a number: put it in quotes, or drop the extra zero"
    )


def _unquoted(tree: Tree, text: str) -> str | int | float | None:
    if tree.is_null:
        return None
    if text.lower() in ("true", "false"):
        return as_boolean(tree)
    if _INTEGER.fullmatch(text):
        return as_integer(tree)
    if _NUMBER.fullmatch(text) or _NOT_FINITE.fullmatch(text) or tree.from_json:
        return as_float(tree)
    return text
