"""Checks each field of a spec by itself: its Python type, and its range.

Constructing a struct checks nothing, and encoding one hides mistakes: NaN becomes null and bytes
become base64. So a check is derived from each field's annotation. It returns the value in the form
that the log would give back, or raises with the path to it. Fields at their default cost nothing.
"""

import operator
from collections.abc import Callable, Mapping
from datetime import MAXYEAR, MINYEAR, UTC, datetime, timedelta
from enum import Enum
from functools import cache, partial
from numbers import Integral
from typing import Any, NoReturn, TypeVar

import msgspec
from msgspec import Struct, inspect
from msgspec.structs import fields, replace

from rota.projections.errors import InvalidInputError
from rota.projections.model.config import Config, PriorityClass, Queue
from rota.projections.model.frozen import FrozenDict, freeze, given_fields
from rota.projections.model.jobs import WHOLE_DEVICE, DeviceRequest, Group, Job, Port, Task
from rota.projections.model.nodes import Device, HostNetwork, Node
from rota.projections.model.policies import (
    After,
    Concurrency,
    Gang,
    Parameterized,
    Periodic,
    RetryRule,
    Update,
)
from rota.projections.model.preferences import Affinity, Constraint, Spread, Taint
from rota.projections.model.resources import DIMENSIONS
from rota.scheduler.rules import limits
from rota.scheduler.validation import arguments
from rota.scheduler.validation.plain_data import (
    described,
    validate_data,
    validate_name,
    validate_text,
)

S = TypeVar("S", bound=Struct)
Check = Callable[[Any], Any]


def _expected(expectation: str, value: object) -> NoReturn:
    raise InvalidInputError(f"must be {expectation}, not {described(value)}")


def _whole(least: int, most: int) -> Check:
    def check(value: Any) -> int:
        if type(value) is not int and (isinstance(value, bool) or not isinstance(value, Integral)):
            _expected("a whole number", value)
        number = operator.index(value)
        if number < least:
            _expected(f"at least {least:,}", number)
        if number > most:
            _expected(f"at most {most:,}", number)
        return number

    return check


def _weight(value: Any) -> float:
    most = limits.MAX_QUEUE_WEIGHT
    if isinstance(value, bool) or not (
        isinstance(value, int | float) and 1 / most <= value <= most
    ):
        _expected(f"a number from {1 / most:g} to {most:g}", value)
    return float(value)


def _boolean(value: Any) -> bool:
    return value if isinstance(value, bool) else _expected("true or false", value)


def _duration(value: Any) -> timedelta:
    if type(value) is not timedelta:
        _expected("a timedelta", value)
    if value < timedelta(0):
        raise InvalidInputError("must not be negative")
    if value > limits.MAX_DURATION:
        raise InvalidInputError(f"must be at most {limits.MAX_DURATION.days:,} days")
    return value


def _positive_duration(value: Any) -> timedelta:
    duration = _duration(value)
    if not duration:
        raise InvalidInputError("must be longer than 0s")
    return duration


def _name_or_empty(value: Any) -> Any:
    return "" if isinstance(value, str) and not value else _name(value)


def _carried(value: Any, limit: int = limits.MAX_SPEC_BYTES) -> Any:
    return freeze(msgspec.json.decode(validate_data(value, what="", limit=limit)))


def _new_duration(check: Check) -> Check:
    """A spec has turned seconds and text into a `timedelta`, if it could."""

    def check_any(value: Any) -> Any:
        if value is not None and type(value) is not timedelta:
            _expected("a timedelta, a number of seconds, or text such as '90s' or '1h30m'", value)
        return None if value is None else check(value)

    return check_any


def _time(value: Any) -> datetime:
    if not isinstance(value, datetime):
        _expected("a datetime", value)
    if value.utcoffset() is None:
        raise InvalidInputError("has no time zone; give it one, as in datetime.now(UTC)")
    if not MINYEAR < value.year < MAXYEAR:
        raise InvalidInputError(f"must be in a year after {MINYEAR} and before {MAXYEAR}")
    return datetime.combine((utc := value.astimezone(UTC)).date(), utc.timetz())


def _memory_factor(value: Any) -> float:
    most = limits.MAX_MEMORY_FACTOR
    if isinstance(value, bool) or not (isinstance(value, int | float) and 1 <= value <= most):
        _expected(f"a number from 1 to {most}", value)
    return float(value)


def _name(value: Any) -> str:
    return validate_name(value, what="")


_rule_text: Check = partial(validate_text, what="", limit=limits.MAX_RULE_LENGTH)
_port = _whole(1, limits.MAX_PORT)
_priority = _whole(1, limits.MAX_PRIORITY)
_total = _whole(0, limits.MAX_INTEGER)

_BY_TYPE: dict[type[inspect.Type], Check] = {
    inspect.IntType: _whole(0, limits.MAX_SIZE),
    inspect.StrType: partial(validate_text, what="", limit=limits.MAX_TEXT_LENGTH),
    inspect.BoolType: _boolean,
    inspect.TimeDeltaType: _duration,
    inspect.DateTimeType: _time,
}

# Where a field needs other than its type's check. In a list or mapping, this checks each item.
_BY_FIELD: dict[type[Struct], dict[str, Check]] = {
    Job: {
        **dict.fromkeys(("id", "datacenters", "pool", "queue", "priority_class"), _name),
        "priority": _priority,
        "payload": partial(_carried, limit=limits.MAX_PAYLOAD_BYTES),
    },
    Group: {
        "name": _name,
        "count": _total,
        "max_running": _whole(1, limits.MAX_SIZE),
    },
    After: {"job": partial(arguments.name, what="")},
    Concurrency: {"key": _name, "limit": _whole(1, limits.MAX_SIZE)},
    RetryRule: {
        **dict.fromkeys(("errors", "reasons"), _name),
        "exit_codes": _whole(-limits.MAX_INTEGER, limits.MAX_INTEGER),
        "message": _rule_text,
        "memory_factor": _memory_factor,
    },
    Task: {
        "name": _name,
        "driver": _name_or_empty,
        "cores": _whole(0, limits.MAX_CORES),
        "memory_mb": _whole(1, limits.MAX_SIZE),
    },
    Port: {"label": _name, "host_network": _name, "static": _port, "to": _port},
    DeviceRequest: {
        "name": _name,
        "count": _whole(1, limits.MAX_DEVICES),
        "share": _whole(1, WHOLE_DEVICE),
    },
    Constraint: {"attribute": _rule_text, "value": _rule_text},
    Affinity: {"attribute": _rule_text, "value": _rule_text, "weight": _whole(-100, 100)},
    Spread: {"attribute": _name, "weight": _whole(1, 100), "targets": _whole(0, 100)},
    Update: {"max_parallel": _whole(1, limits.MAX_SIZE), "canary": _whole(0, limits.MAX_COUNT)},
    Gang: {"uniform_label": _name},
    Periodic: {"crons": _rule_text, "time_zone": _name},
    Parameterized: {"meta_required": _name, "meta_optional": _name},
    Node: {
        **dict.fromkeys(("name", "datacenter", "pool", "drivers"), _name),
        **dict.fromkeys(("cpu", "memory_mb"), _whole(1, limits.MAX_SIZE)),
        **dict.fromkeys(("reserved_ports", "dynamic_ports"), _port),
        "node_class": _name_or_empty,
        "cores": _whole(1, limits.MAX_CORES),
        "heartbeat_ttl": _positive_duration,
    },
    Device: {"name": _name, "count": _whole(0, limits.MAX_DEVICES)},
    HostNetwork: {"name": _name, "addresses": _name, "reserved_ports": _port},
    Taint: {"key": _name},
    Config: dict.fromkeys(("scheduler_timeout", "leader_lease"), _positive_duration),
    Queue: {
        **dict.fromkeys([f"max_{each.field}" for each in DIMENSIONS], _total),
        "weight": _weight,
        "max_priority": _priority,
        "max_waiting": _whole(1, limits.MAX_INTEGER),
    },
    PriorityClass: {"priority": _priority},
}


# Where the annotation says what may be given, and not what the struct then holds.
_WHOLE_FIELD: dict[tuple[type[Struct], str], Check] = {
    (Group, "time_limit"): _new_duration(_positive_duration),
    (RetryRule, "delay"): _new_duration(_duration),
    (Config, "patience"): _new_duration(_duration),
    (Config, "keep_attachments_for"): _new_duration(_duration),
    (Job, "after"): lambda value: _sequence(
        partial(checked_fields, cls=After), limits.MAX_ITEMS, value
    ),
    (Group, "items"): lambda value: value,  # `validate_job` checks them apart
}


def checked_fields(value: object, cls: type[S]) -> S:
    """`value` in canonical form. The error's message is the bare cause, without its path."""
    checked: S = _struct(cls)(value)
    return checked


def _within(step: str | int, check: Check, value: Any) -> Any:
    try:
        return check(value)
    except InvalidInputError as error:
        error.path = (step, *error.path)
        raise


@cache
def _struct(cls: type[Struct]) -> Check:
    special = _BY_FIELD.get(cls, {})
    plan = {
        field.name: (
            field.default,
            _WHOLE_FIELD.get((cls, field.name))
            or _check(inspect.type_info(field.type), special.get(field.name)),
        )
        for field in fields(cls)
    }

    def check(value: Any) -> Struct:
        if not isinstance(value, cls):
            _expected(f"an instance of {cls.__name__}", value)
        if type(value) is not cls:
            value = cls(**{name: getattr(value, name) for name in plan})
        changes = {}
        for name, given in given_fields(value):
            default, check_field = plan[name]
            checked = _within(name, check_field, given)
            if checked == default:
                checked = default  # msgspec leaves a field out only if it is that very object
            if checked is not given:
                changes[name] = checked
        canonical: Struct = replace(value, **changes) if changes else value
        return canonical

    return check


def _check(info: inspect.Type, special: Check | None) -> Check:
    match info:
        case inspect.StructType():
            return _struct(info.cls)
        case inspect.EnumType():
            return partial(_member, {member.value: member for member in info.cls})
        case inspect.CollectionType():
            most = limits.MAX_PORT if special is _port else limits.MAX_ITEMS
            return partial(_sequence, _check(info.item_type, special), most)
        case inspect.DictType(value_type=inspect.AnyType()):
            return _carried_mapping
        case inspect.DictType():
            return partial(_mapping, _check(info.value_type, special))
        case inspect.UnionType():
            return _union(info, special)
    return special or _BY_TYPE[type(info)]


def _union(info: inspect.UnionType, special: Check | None) -> Check:
    """The model's unions are one type, or else None or a word such as "unlimited"."""
    words = [word for t in info.types if isinstance(t, inspect.LiteralType) for word in t.values]
    (main,) = (t for t in info.types if not isinstance(t, inspect.NoneType | inspect.LiteralType))
    check_main, optional = _check(main, special), info.includes_none

    def check(value: Any) -> Any:
        if value is None and optional:
            return None
        if words and isinstance(value, str):
            return _member({word: word for word in words}, value, "a number or ")
        return check_main(value)

    return check


def _member(members: Mapping[Any, Enum | Any], value: Any, lead: str = "one of ") -> Any:
    if not isinstance(value, str) or value not in members:
        _expected(lead + ", ".join(map(repr, members)), value)
    return members[value]


def _check_length(value: Any, most: int) -> None:
    if len(value) > most:
        raise InvalidInputError(f"has {len(value):,} entries, and the limit is {most:,}")


def _sequence(check_item: Check, most: int, value: Any) -> tuple[Any, ...]:
    if not isinstance(value, tuple | list | range):
        _expected("a list", value)
    _check_length(value, most)
    items = tuple([_within(index, check_item, item) for index, item in enumerate(value)])
    return value if type(value) is tuple and all(map(operator.is_, items, value)) else items


def _key(value: Any) -> Any:
    return validate_name(value, what="has a key that")


def _mapping(check_item: Check, value: Any) -> FrozenDict[str, Any]:
    if not isinstance(value, Mapping):
        _expected("a mapping", value)
    _check_length(value, limits.MAX_ITEMS)
    items = {_key(key): _within(key, check_item, item) for key, item in value.items()}
    unchanged = all(map(operator.is_, (*items, *items.values()), (*value, *value.values())))
    return value if unchanged and type(value) is FrozenDict else FrozenDict(items)


def _carried_mapping(value: Any) -> Any:
    return _carried(value) if isinstance(value, dict) else _expected("a mapping", value)
