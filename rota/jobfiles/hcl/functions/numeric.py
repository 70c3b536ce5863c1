"""Functions of numbers."""

import math
import re
import string

from rota.jobfiles.hcl.functions.signature import Function
from rota.jobfiles.hcl.values import as_number, as_text, as_whole, describe, exact, number

_DIGITS = string.digits + string.ascii_lowercase + string.ascii_uppercase
_BASES_WITHOUT_CASE = 36


def _parseint(digits: str, base: int) -> int | float:
    if not 2 <= base <= len(_DIGITS):
        raise ValueError(f"the base must be from 2 to {len(_DIGITS)}")
    if not re.fullmatch(r"[+-]?[0-9a-zA-Z]{1,64}", digits):
        raise ValueError(f"{describe(digits)} is not a whole number")
    if base <= _BASES_WITHOUT_CASE:
        return number(int(digits, base))
    values = [_DIGITS.index(digit) for digit in digits.lstrip("+-")]
    if max(values) >= base:
        raise ValueError(f"{describe(digits)} is not a whole number in base {base}")
    size = sum(value * base**place for place, value in enumerate(reversed(values)))
    return number(-size if digits.startswith("-") else size)


FUNCTIONS = {
    "abs": Function(lambda value: number(abs(value)), exact),
    "ceil": Function(math.ceil, exact),
    "floor": Function(math.floor, exact),
    "log": Function(lambda value, base: number(math.log(value, base)), as_number, as_number),
    "max": Function(lambda *numbers: max(numbers), as_number, rest=as_number),
    "min": Function(lambda *numbers: min(numbers), as_number, rest=as_number),
    "parseint": Function(_parseint, as_text, as_whole),
    "pow": Function(lambda value, power: number(math.pow(value, power)), as_number, as_number),
    "signum": Function(lambda value: (value > 0) - (value < 0), as_number),
}
