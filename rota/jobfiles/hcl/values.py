"""HCL's values as plain Python data, and its automatic conversions between them."""

import json
import math
import re
from collections.abc import Iterable
from decimal import Decimal
from fractions import Fraction
from typing import Any

from rota.jobfiles.hcl.errors import HclError

Value = Any  # None, bool, int, float, str, or a list or str-keyed dict of values

PRECISION_BITS = 512  # of Nomad's numbers

_NUMBER = re.compile(
    r"[+-]?(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40})(?:[eE][+-]?[0-9]{1,3})?"
)
_BOOLS = {"true": True, "false": False, "1": True, "0": False}


class Set(list[Value]):
    """Distinct values in order. It differs from a list in having its items as its keys."""


class Ratio(float):
    """A number that a double only comes near. It keeps its value, so that 1000 / 3 * 3 is 1000."""

    exact: Fraction


def make_set(items: Iterable[Value]) -> Set:
    found = distinct(items)
    unique, nulls = [item for item in found if item is not None], [None] * (None in found)
    numbers = all(is_number(item) for item in unique)
    texts = all(isinstance(item, str) for item in unique)
    return Set((sorted(unique) if numbers or texts else sorted(unique, key=identity)) + nulls)


def distinct(items: Iterable[Value]) -> list[Value]:
    return list({identity(item): item for item in of_one_type(items)}.values())


def of_one_type(values: Iterable[Value]) -> list[Value]:
    """As HCL makes a list: where one item has text, the others' numbers and bools become text.

    Collections of one shape are compared place by place, and others all through.
    """
    items = list(values)
    given = [item for item in items if item is not None]
    if not any(isinstance(item, list | dict) for item in given):
        has_text = any(isinstance(item, str) for item in given)
        return [as_text(item) if has_text and item is not None else item for item in items]
    if not any(all(isinstance(item, kind) for item in given) for kind in (list, dict)):
        return items
    parts = [dict(enumerate(item)) if isinstance(item, list) else dict(item) for item in given]
    if all(part.keys() == parts[0].keys() for part in parts):
        columns = [[(part, key) for part in parts] for key in parts[0]]
    else:
        columns = [[(part, key) for part in parts for key in part]]
    for column in columns:
        converted = of_one_type(part[key] for part, key in column)
        for (part, key), value in zip(column, converted, strict=True):
            part[key] = value
    rebuilt = (
        part if isinstance(item, dict) else type(item)(part.values())
        for item, part in zip(given, parts, strict=True)
    )
    return [None if item is None else next(rebuilt) for item in items]


def plain(value: Value) -> Value:
    """The value without the classes that only expressions need."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    return float(value) if isinstance(value, Ratio) else value


def identity(value: Value) -> str:
    """The same for equal values only. Python's own `==` takes `true` for 1."""
    return json.dumps(value, sort_keys=True)


def is_number(value: Value) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def is_numeral(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def describe(value: Value) -> str:
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object"
    shown = json.dumps(
        value[:60] if isinstance(value, str) else value, ensure_ascii=False, default=str
    )
    return shown if len(shown) <= 60 else f"{shown[:57]}..."


def mismatch(wanted: str, value: Value) -> HclError:
    return HclError(f"expected {wanted}, not {describe(value)}")


def number(value: int | float | Fraction) -> int | float:
    """The one form of a number: an int if it is whole."""
    if not -(2**63) <= value < 2**63:  # also true of NaN
        raise HclError("the number does not fit in 64 bits")
    if value == math.floor(value):
        return int(value)
    if not isinstance(value, Fraction) or value == Fraction(repr(float(value))):
        return float(value)
    if value.denominator.bit_length() > PRECISION_BITS:  # or each step could double its size
        return number(float(value))
    ratio = Ratio(value)
    ratio.exact = value
    return ratio


def exact(value: Value) -> Fraction:
    """A number as it was written, so that 100 * 1.1 is 110."""
    converted = as_number(value)
    if isinstance(converted, Ratio):
        return converted.exact
    return Fraction(converted if isinstance(converted, int) else repr(converted))


def as_number(value: Value) -> int | float:
    if is_number(value):
        return value if isinstance(value, Ratio) else number(value)
    if isinstance(value, str) and is_numeral(value):
        return number(Fraction(value))
    raise mismatch("a number", value)


def as_whole(value: Value) -> int:
    converted = as_number(value)
    if not isinstance(converted, int):
        raise mismatch("a whole number", value)
    return converted


def as_text(value: Value) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if is_number(value):
        return format(Decimal(repr(number(value))), "f")
    raise mismatch("a string", value)


def as_bool(value: Value) -> bool:
    if isinstance(value, bool):
        return value
    if isinstance(value, str) and value in _BOOLS:
        return _BOOLS[value]
    raise mismatch("true or false", value)


def as_list(value: Value) -> list[Value]:
    if not isinstance(value, list):
        raise mismatch("a list", value)
    return value


def as_texts(value: Value) -> list[str]:
    return [as_text(item) for item in as_list(value)]


def as_object(value: Value) -> dict[str, Value]:
    if not isinstance(value, dict):
        raise mismatch("an object", value)
    return value


def as_is(value: Value) -> Value:
    return value


def entries(collection: Value) -> list[tuple[Value, Value]]:
    """The keys and items of a collection, in the order that loops see them."""
    if isinstance(collection, dict):
        return sorted(collection.items())
    if isinstance(collection, Set):
        return [(item, item) for item in collection]
    if isinstance(collection, list):
        return list(enumerate(collection))
    raise mismatch("a list or an object", collection)
