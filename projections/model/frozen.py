"""Immutable containers, and the base of the values that users build."""

from collections.abc import Iterator, Mapping
from datetime import timedelta
from enum import StrEnum
from functools import cache
from itertools import compress, repeat
from operator import is_, is_not
from typing import Any, NoReturn, TypeVar

from msgspec import NODEFAULT, Struct
from msgspec.structs import astuple, force_setattr

K = TypeVar("K")
V = TypeVar("V")


class FrozenDict(dict[K, V]):
    """A dict that refuses changes. Being a dict, it needs no help to become JSON."""

    __slots__ = ()

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("this mapping is immutable")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items())) if self else 0

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenDict, (dict(self),)


EMPTY: FrozenDict[Any, Any] = FrozenDict()
_DEEPEST = 100  # past the limit, so what is deeper, or contains itself, is refused on submission
_ALREADY_FROZEN = frozenset({str, int, bool, float, type(None), timedelta})


def freeze(value: Any) -> Any:
    """A deep, immutable copy of lists and mappings. Anything else is returned as it is."""
    return _frozen(value, {}, _DEEPEST)


def _frozen(value: Any, copies: dict[int, tuple[Any, Any]], levels: int) -> Any:
    """What is shared stays shared, since written out it may be enormous."""
    if type(value) in _ALREADY_FROZEN or isinstance(value, Struct | StrEnum) or not levels:
        return value
    if known := copies.get(id(value)):
        return known[0]
    copy = value
    if isinstance(value, list | tuple):
        items = tuple([_frozen(item, copies, levels - 1) for item in value])
        # Keeping the tuple itself lets msgspec see that a field is at its default.
        copy = value if type(value) is tuple and all(map(is_, items, value)) else items
    elif isinstance(value, Mapping):
        copy = FrozenDict({k: _frozen(v, copies, levels - 1) for k, v in value.items()}) or EMPTY
    copies[id(value)] = (copy, value)  # the original is kept, so that its id is not used again
    return copy


class Value(Struct, frozen=True, gc=False, omit_defaults=True, forbid_unknown_fields=True):
    """Plain immutable data. Fields at their default are not stored, so defaults never change."""


class Spec(Value, frozen=True, repr_omit_defaults=True):
    """A value that accepts lists and dicts, and freezes them on the way in."""

    def __post_init__(self) -> None:
        for name, value in given_fields(self):
            if type(value) not in _ALREADY_FROZEN and not _is_frozen(value):
                force_setattr(self, name, freeze(value))


def given_fields(value: Struct) -> Iterator[tuple[str, Any]]:
    """The names and values of the fields that are not their very default. Most are."""
    values = astuple(value)
    names, defaults = _names_and_defaults(type(value))
    return compress(zip(names, values, strict=False), map(is_not, values, defaults))


@cache
def _names_and_defaults(kind: type[Struct]) -> tuple[tuple[str, ...], tuple[Any, ...]]:
    names, defaults = kind.__struct_fields__, kind.__struct_defaults__
    return names, (NODEFAULT,) * (len(names) - len(defaults)) + defaults


def _is_frozen(value: Any) -> bool:
    """A quick look, which knows only the usual cases."""
    if type(value) is tuple:
        return all(map(isinstance, value, repeat(Struct)))
    if type(value) is FrozenDict:
        return bool(value) and _ALREADY_FROZEN.issuperset(map(type, value.values()))
    return isinstance(value, Struct | StrEnum)


class Named(Spec, frozen=True):
    """A spec whose one positional argument is its name."""

    name: str
    """Its name."""
