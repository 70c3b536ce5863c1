"""Kubernetes' quantities, read exactly and never through a float."""

import math
import re
from fractions import Fraction

from rota.projections.errors import InvalidInputError, shown
from rota.projections.model.durations import DECIMAL
from rota.scheduler.rules.limits import MAX_INTEGER

MEBIBYTE = 2**20

_MAX_LENGTH = 100
_MAX_EXPONENT = 200

_MULTIPLIERS = {
    "": Fraction(1),
    "m": Fraction(1, 1000),
    **{prefix: Fraction(1000**power) for power, prefix in enumerate("kMGTPE", 1)},
    **{f"{prefix}i": Fraction(1024**power) for power, prefix in enumerate("KMGTPE", 1)},
}
_QUANTITY = re.compile(rf"([-+]?{DECIMAL})(?:[eE]([-+]?[0-9]+)|({'|'.join(_MULTIPLIERS)}))")


def parse_quantity(text: str) -> Fraction:
    """Read `150m`, `1.5Gi` or `129e6`."""
    match = _QUANTITY.fullmatch(text) if len(text) <= _MAX_LENGTH else None
    if match is None:
        raise InvalidInputError(
            f"{shown(text)} is not a quantity: write a number and at most one of "
            "m, k, M, G, T, P, E, Ki, Mi, Gi, Ti, Pi, Ei, as in 500m or 1.5Gi"
        )
    number, exponent, suffix = match.groups()
    if exponent is not None and abs(int(exponent)) > _MAX_EXPONENT:
        raise InvalidInputError(f"the exponent of the quantity {shown(text)} is out of range")
    scale = _MULTIPLIERS[suffix] if exponent is None else Fraction(10) ** int(exponent)
    quantity = Fraction(number) * scale
    if abs(quantity) > MAX_INTEGER:
        raise InvalidInputError(f"the quantity {shown(text)} does not fit in 64 bits")
    return quantity


def millicores(cores: Fraction) -> int:
    """A request for cpu. Requests round up, so that work never gets less than it asked for."""
    return math.ceil(cores * 1000)


def mebibytes(size_in_bytes: Fraction | int) -> int:
    """A request for memory or disk, rounded up."""
    return math.ceil(Fraction(size_in_bytes, MEBIBYTE))
