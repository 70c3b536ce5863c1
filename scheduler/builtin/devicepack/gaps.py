"""How much of a device's free room the work to come is likely to fill."""

from collections.abc import Sequence
from math import gcd

import numpy as np
from numpy.typing import NDArray

from rota.projections.model.jobs import WHOLE_DEVICE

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
