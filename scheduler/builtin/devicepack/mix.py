"""The work to come, as far as the jobs in the state foretell it, and what gaps are worth to it."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import gcd
from typing import TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from rota.projections.model.jobs import WHOLE_DEVICE, DeviceRequest
from rota.projections.model.nodes import Node
from rota.scheduler.builtin.columns.device_mix import DeviceMix, Shape, Tally, leading_bits
from rota.scheduler.builtin.columns.specs import Floats, Mask
from rota.scheduler.rules.devices import suitable_devices
from rota.scheduler.rules.feasibility import Requirements, requirements_of, unsuitable

Integers = NDArray[np.int64]

# Resources are whole numbers of this fraction of a thousandth, so that sums are exact in any order.
FINE = 16
# How many requests a gap can expect to see. It can hold out for a snug one only if that is
# common enough to turn up among them.
_PATIENCE = 100


def worth_of_gaps(requests: Sequence[tuple[int, int]]) -> Integers:
    """The worth of each amount of free room from 0 to a whole device, in `FINE` units.

    `requests` pairs each share with how often it is asked for. This is an optimal stopping
    problem: a gap takes a request if that and the gap left over are worth more than waiting on.
    """
    step = gcd(WHOLE_DEVICE, *(share for share, _ in requests))
    giving_up = sum(count for _, count in requests) / _PATIENCE
    worth: list[float] = []
    for gap in range(0, WHOLE_DEVICE, step):
        offers = [(s + worth[(gap - s) // step], count) for s, count in requests if s <= gap]
        worth.append(_best_wait(offers, giving_up))
    # An untouched device can serve any request, even of a kind that has not been seen yet.
    by_thousandth = np.append(np.repeat(worth, step), WHOLE_DEVICE)
    return np.asarray(np.rint(by_thousandth * FINE), dtype=np.int64)


def _best_wait(offers: list[tuple[float, int]], giving_up: float) -> float:
    """What taking the first good enough offer yields, where giving up first yields nothing."""
    expected, total, chances = 0.0, 0.0, giving_up
    for value, count in sorted(offers, reverse=True):
        if value <= expected:
            break
        total, chances = total + value * count, chances + count
        expected = total / chances
    return expected


T = TypeVar("T")

# These bound the time that one placement takes. The most common are the ones that count.
MOST_SHAPES = 256
_MOST_SHARES = 32
_COUNT_BITS = 3  # counts of shares are rounded, so that gaps seldom have to be valued again
_REMEMBERED = 4 * MOST_SHAPES


@dataclass(frozen=True, slots=True)
class Mix:
    """Columns with an entry for each shape, in no particular order.

    `size` is all its shares, in `FINE` units, and `together` the whole devices that it needs on
    one node. `suits` has a row for each node; nodes of one `kind` have equal rows. `worth` is
    indexed by a device's free thousandths.
    """

    count: Integers
    cpu: Floats
    memory_mb: Floats
    size: Integers
    together: Integers
    suits: Mask
    kind: Integers
    worth: Integers


@dataclass(frozen=True, slots=True)
class _Traits:
    shares: tuple[int, ...]
    size: int
    together: int
    suits: Mask


class Forecast:
    """Makes mixes for one set of nodes. What it keeps saves time, and changes no answer."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self._nodes = nodes
        self._kind = np.zeros(len(nodes), dtype=np.int64)
        self._last: tuple[DeviceMix, Mix] | None = None
        self._names: dict[Shape, str] = {}
        self._traits: dict[Shape, _Traits] = {}
        self._suits = lru_cache(_REMEMBERED)(self._find_suitable)
        self._serving = lru_cache(_REMEMBERED)(self._find_serving)
        self._worth = lru_cache(4)(worth_of_gaps)

    def mix(self, index: DeviceMix) -> Mix:
        """`index` must not be empty."""
        if self._last is None or self._last[0] is not index:
            self._last = index, self._mix_of(self._most_common(index))
        return self._last[1]

    def serving(self, request: DeviceRequest, columns: int) -> Mask:
        """For each device of each node, whether it is of a model that the request takes."""
        return self._serving(_of_any_share(request), columns)

    def _most_common(self, index: DeviceMix) -> list[tuple[Shape, Tally]]:
        entries = list(index.items())
        if len(entries) > MOST_SHAPES:
            self._names = _renewed(self._names, entries, _spelled_out)
            entries.sort(key=lambda entry: (-entry[1].count, self._names[entry[0]]))
        return entries[:MOST_SHAPES]

    def _mix_of(self, entries: list[tuple[Shape, Tally]]) -> Mix:
        self._traits = _renewed(self._traits, entries, self._find_traits)
        traits = list(self._traits.values())
        tallies = [tally for _, tally in entries]
        shares: dict[int, int] = {}
        for each, tally in zip(traits, tallies, strict=True):
            for share in each.shares:
                shares[share] = shares.get(share, 0) + tally.count
        rounded = Counter({s: leading_bits(shares[s], _COUNT_BITS) for s in sorted(shares)})
        return Mix(
            count=np.array([each.count for each in tallies]),
            cpu=np.array([each.cpu / each.count for each in tallies]),
            memory_mb=np.array([each.memory_mb / each.count for each in tallies]),
            size=np.array([each.size for each in traits]),
            together=np.array([each.together for each in traits]),
            suits=np.array([each.suits for each in traits]).T,
            kind=self._kind,
            worth=self._worth(tuple(rounded.most_common(_MOST_SHARES))),
        )

    def _find_traits(self, shape: Shape) -> _Traits:
        needs = requirements_of(shape.job, shape.job.groups[0])
        requests = needs.devices
        whatever_the_share = tuple(map(_of_any_share, requests))
        return _Traits(
            shares=tuple(each.share for each in requests),
            size=FINE * sum(each.count * each.share for each in requests),
            together=max(sum(each.count for each in requests if each.share == WHOLE_DEVICE), 1),
            suits=self._suits(msgspec.structs.replace(needs, devices=whatever_the_share)),
        )

    def _find_suitable(self, needs: Requirements) -> Mask:
        suits = np.array([unsuitable(needs, node) is None for node in self._nodes])
        self._kind = np.unique(2 * self._kind + suits, return_inverse=True)[1]
        return suits

    def _find_serving(self, request: DeviceRequest, columns: int) -> Mask:
        serving = np.zeros((len(self._nodes), columns), dtype=bool)
        for row, node in enumerate(self._nodes):
            models = suitable_devices(node, request)
            flags = [each in models for each in node.devices for _ in range(each.count)]
            serving[row, : len(flags)] = flags
        return serving


def _renewed(
    known: dict[Shape, T], entries: list[tuple[Shape, Tally]], find: Callable[[Shape], T]
) -> dict[Shape, T]:
    """Keyed by the index's own objects, so that the next look-ups need no deep comparison."""
    return {shape: known.get(shape) or find(shape) for shape, _ in entries}


def _spelled_out(value: object) -> str:
    """The same text for equal shapes. JSON and `repr` differ in which defaults they leave out."""
    if isinstance(value, msgspec.Struct):
        value = msgspec.structs.astuple(value)
    if isinstance(value, tuple):
        return f"({','.join(map(_spelled_out, value))})"
    return repr(str(value))


def _of_any_share(request: DeviceRequest) -> DeviceRequest:
    """The share has no bearing on which models will do."""
    return msgspec.structs.replace(request, share=WHOLE_DEVICE)
