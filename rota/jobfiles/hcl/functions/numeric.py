"""Functions of numbers."""

import math
import re

from rota.jobfiles.hcl.functions.signature import Function
from rota.jobfiles.hcl.values import as_number, as_text, as_whole, describe, number


def _parseint(digits: str, base: int) -> int | float:
    if not 2 <= base <= 36:
        raise ValueError("the base must be from 2 to 36")
    if not re.fullmatch(r"[+-]?[0-9a-zA-Z]{1,64}", digits):
        raise ValueError(f"{describe(digits)} is not a whole number")
    return number(int(digits, base))


FUNCTIONS = {
    "abs": Function(abs, as_number),
    "ceil": Function(math.ceil, as_number),
    "floor": Function(math.floor, as_number),
    "log": Function(lambda value, base: number(math.log(value, base)), as_number, as_number),
    "max": Function(lambda *numbers: max(numbers), as_number, rest=as_number),
    "min": Function(lambda *numbers: min(numbers), as_number, rest=as_number),
    "parseint": Function(_parseint, as_text, as_whole),
    "pow": Function(lambda value, power: number(math.pow(value, power)), as_number, as_number),
    "signum": Function(lambda value: (value > 0) - (value < 0), as_number),
}
