"""Functions of lists, sets and objects."""

import math
from itertools import islice, product

from rota.jobfiles.hcl.functions.signature import Function
from rota.jobfiles.hcl.limits import Budget
from rota.jobfiles.hcl.values import (
    Set,
    Value,
    as_is,
    as_list,
    as_object,
    as_text,
    as_texts,
    as_whole,
    describe,
    distinct,
    exact,
    identity,
    make_set,
    mismatch,
    number,
    of_one_type,
)

_MAX_RANGE = 1024  # as in Nomad
_Items = list[Value]


def _as_uniform(value: Value) -> _Items:
    return value if isinstance(value, Set) else of_one_type(as_list(value))


def _chunklist(items: _Items, size: int) -> _Items:
    if size < 0:
        raise ValueError("the size must not be negative")
    size = size or len(items) or 1
    return [items[start : start + size] for start in range(0, len(items), size)]


def _coalesce(*values: Value) -> Value:
    for value in of_one_type(values):
        if value is not None:
            return value
    raise ValueError("every argument is null")


def _coalescelist(*lists: _Items) -> _Items:
    if not any(lists):
        raise ValueError("every list is empty")
    return next(filter(None, lists))


def _element(items: _Items, index: int) -> Value:
    if not items:
        raise ValueError("the list is empty")
    return items[index % len(items)]


def _flatten(value: Value) -> _Items:
    if not isinstance(value, list):
        return [value]
    return [leaf for item in value for leaf in _flatten(item)]


def _index(collection: Value, key: Value) -> Value:
    """The item at a key. Nomad's manual describes a search, but this is what Nomad does."""
    if isinstance(collection, dict) and as_text(key) in collection:
        return collection[as_text(key)]
    if isinstance(collection, list) and 0 <= as_whole(key) < len(collection):
        return collection[as_whole(key)]
    raise ValueError(f"{describe(collection)} has nothing at {describe(key)}")


def _length(collection: Value) -> int:
    if not isinstance(collection, list | dict):
        raise mismatch("a list or an object", collection)
    return len(collection)


def _merge(*objects: Value) -> dict[str, Value]:
    given = [as_object(one) for one in objects if one is not None]
    return {key: value for one in given for key, value in one.items()}


def _range(budget: Budget, *bounds: Value) -> _Items:
    start, stop = bounds[:2] if len(bounds) > 1 else (0, bounds[0])
    step = bounds[2] if len(bounds) == 3 else 1 if start <= stop else -1
    if start == stop:
        return []
    if step == 0 or (stop - start) * step < 0:
        raise ValueError("the step does not lead from the start to the end")
    length = math.ceil((stop - start) / step)
    if length > _MAX_RANGE:
        raise ValueError(f"a range has at most {_MAX_RANGE} numbers")
    if start.denominator == step.denominator == 1:
        return list(range(int(start), math.ceil(stop) if step > 0 else math.floor(stop), int(step)))
    budget.spend(5 * length)  # fractions are slow
    return [number(start + step * index) for index in range(length)]


def _slice(items: _Items, start: int, end: int) -> _Items:
    if not 0 <= start <= end <= len(items):
        raise ValueError(f"{start} to {end} is outside a list of {len(items)}")
    return items[start:end]


def _setintersection(*lists: _Items) -> Set:
    converted = iter(of_one_type(_concat(*lists)))
    first, *others = [list(islice(converted, len(one))) for one in lists]
    shared = set(map(identity, first)).intersection(*[map(identity, one) for one in others])
    return make_set(item for item in first if identity(item) in shared)


def _setproduct(*lists: _Items) -> _Items:
    combinations = [list(one) for one in product(*lists)]
    return make_set(combinations) if any(isinstance(one, Set) for one in lists) else combinations


def _zipmap(keys: list[str], values: _Items) -> dict[str, Value]:
    if len(keys) != len(values):
        raise ValueError(f"there are {len(keys)} keys for {len(values)} values")
    return dict(zip(keys, values, strict=True))


def _concat(*lists: _Items) -> _Items:
    return [item for one in lists for item in one]


FUNCTIONS = {
    "chunklist": Function(_chunklist, _as_uniform, as_whole),
    "coalesce": Function(_coalesce, as_is, rest=as_is),
    "coalescelist": Function(_coalescelist, as_list, rest=as_list),
    "compact": Function(
        lambda items: [as_text(item) for item in items if item not in ("", None)], as_list
    ),
    "concat": Function(_concat, as_list, rest=as_list),
    "contains": Function(
        lambda items, item: identity(item) in map(identity, items), as_list, as_is
    ),
    "distinct": Function(distinct, as_list),
    "element": Function(_element, as_list, as_whole, is_lookup=True),
    "flatten": Function(_flatten, as_list),
    "index": Function(_index, as_is, as_is, is_lookup=True),
    "keys": Function(sorted, as_object),
    "length": Function(_length, as_is, is_lookup=True),
    "lookup": Function(dict.get, as_object, as_text, as_is, is_lookup=True),
    "merge": Function(_merge, rest=as_is),
    "range": Function(_range, exact, exact, exact, optional=2, metered=True),
    "reverse": Function(
        lambda value: (value if isinstance(value, list) else as_text(value))[::-1], as_is
    ),
    "setintersection": Function(_setintersection, as_list, rest=as_list),
    "setproduct": Function(
        _setproduct,
        _as_uniform,
        _as_uniform,
        rest=_as_uniform,
        cost=lambda *lists: len(lists) * math.prod(map(len, lists)),
    ),
    "setunion": Function(lambda *lists: make_set(_concat(*lists)), as_list, rest=as_list),
    "slice": Function(_slice, as_list, as_whole, as_whole),
    "sort": Function(sorted, as_texts),
    "values": Function(lambda one: [one[key] for key in sorted(one)], as_object),
    "zipmap": Function(_zipmap, as_texts, as_list),
}
