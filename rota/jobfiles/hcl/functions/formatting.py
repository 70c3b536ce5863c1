"""`format` and `formatlist`, with Go's verbs."""

import math
import re
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction

import regex

from rota.jobfiles.hcl.functions.encoding import json_text
from rota.jobfiles.hcl.limits import check_text
from rota.jobfiles.hcl.values import (
    PRECISION_BITS,
    Value,
    as_bool,
    as_text,
    as_whole,
    exact,
    is_number,
    number,
)

_VERB = re.compile(
    r"%(?P<flags>[-+# 0]*+)(?P<width>[0-9]*+)(?:\.(?P<precision>[0-9]*+))?"
    r"(?:\[(?P<index>[1-9][0-9]*+)\])?(?P<verb>.?)",
    re.DOTALL,
)
_MEASURING = re.compile(r"%[-+# 0]*+[.1-9]")  # a verb with a width or a precision
_STEPS_PER_VERB = 2
_PREFIXES = {"b": "0b", "d": "", "o": "0", "x": "0x", "X": "0X"}


def characters(text: str) -> Sequence[str]:
    """As a reader counts them, so that a letter keeps its accents and a flag is one."""
    return text if _is_simple(text) else regex.findall(r"\X", text)


def reading_cost(*arguments: Value) -> int:
    """The steps that it takes to find the characters of those that are text."""
    return sum(len(one) // 10 for one in arguments if isinstance(one, str) and not _is_simple(one))


def _is_simple(text: str) -> bool:
    return text.isascii() and "\r\n" not in text


def format_text(spec: str, *arguments: Value) -> str:
    position = highest = length = 0

    def fill(verb: re.Match[str]) -> str:
        nonlocal position, highest, length
        if verb["verb"] == "%":
            return "%"
        position = int(verb["index"] or position + 1)
        highest = max(highest, position)
        if position > len(arguments):
            raise ValueError(f"there is no argument for {verb[0]!r}")
        text = _formatted(verb, arguments[position - 1])
        length += len(text)
        check_text(length)
        return text

    text = _VERB.sub(fill, spec)
    if highest < len(arguments):
        raise ValueError(f"the format uses {highest} of the {len(arguments)} arguments")
    return text


def _formatted(verb: re.Match[str], value: Value) -> str:
    letter, flags, width = verb["verb"], verb["flags"], int(verb["width"] or 0)
    precision = None if verb["precision"] is None else int(verb["precision"] or 0)
    check_text(width + (precision or 0))
    match letter:
        case "b" | "d" | "o" | "x" | "X":
            return _whole(as_whole(value), letter, flags, width, precision)
        case "e" | "E" | "f" | "g" | "G":
            size = exact(value)
            return _padded(_sign(size, flags), _real(abs(size), letter, precision), flags, width)
        case "t":
            return as_text(as_bool(value))
        case "s" | "q":
            text = as_text(value)
            text = "".join(characters(text)[:precision]) if precision else text
            text = json_text(text) if letter == "q" else text
        case "v" if is_number(value) and "#" not in flags:
            text = _sign(value, "") + _real(abs(exact(value)), "g", None)
        case "v":
            text = value if isinstance(value, str) and "#" not in flags else json_text(value)
        case _:
            raise ValueError(f"{verb[0]!r} is not a known verb")
    padding = ("0" if "0" in flags else " ") * (width and width - len(characters(text)))
    return text + padding if "-" in flags else padding + text


def _sign(value: float | Fraction, flags: str) -> str:
    return "-" if value < 0 else "+" if "+" in flags else " " if " " in flags else ""


def _padded(prefix: str, digits: str, flags: str, width: int) -> str:
    if "-" in flags:
        return (prefix + digits).ljust(width)
    if "0" in flags:
        return prefix + digits.zfill(width - len(prefix))
    return (prefix + digits).rjust(width)


def _whole(value: int, letter: str, flags: str, width: int, precision: int | None) -> str:
    """A precision is the least number of digits, and takes the place of padding with zeros."""
    if value == precision == 0:
        return ""
    prefix = _sign(value, flags) + (_PREFIXES[letter] if "#" in flags else "")
    digits = format(abs(value), letter).zfill(precision or 0)
    return _padded(prefix, digits, flags if precision is None else flags.replace("0", ""), width)


def _real(size: Fraction, letter: str, precision: int | None) -> str:
    if letter == "f":
        return _fixed(size, 6 if precision is None else precision)
    if precision is not None or letter in "eE":
        return format(float(size), f".{6 if precision is None else precision}{letter}")
    text = as_text(number(size))
    digits = text.replace(".", "").strip("0")
    if not digits or -4 <= (exponent := Decimal(text).adjusted()) < 6:
        return text
    mantissa = f"{digits[0]}.{digits[1:]}".rstrip(".")
    return f"{mantissa}{'e' if letter == 'g' else 'E'}{exponent:+03}"


def _fixed(size: Fraction, places: int) -> str:
    """Nomad holds 0.15 in binary, and whether that is just above or below settles the tie."""
    scale = 2 ** (PRECISION_BITS - math.frexp(size)[1])
    known = min(places, PRECISION_BITS)
    digits = str(round(Fraction(round(size * scale), scale) * 10**known)).zfill(known + 1)
    point = len(digits) - known
    return f"{digits[:point]}.{digits[point:]}{'0' * (places - known)}".rstrip(".")


def format_list(spec: str, *arguments: Value) -> list[str]:
    lengths = {len(argument) for argument in arguments if isinstance(argument, list)} or {1}
    if len(lengths) > 1:
        raise ValueError("the lists differ in length")
    texts, length = [], 0
    for row in range(lengths.pop()):
        values = [one[row] if isinstance(one, list) else one for one in arguments]
        texts.append(format_text(spec, *values))
        length += len(texts[-1])
        check_text(length)
    return texts


def format_cost(spec: str, *arguments: Value) -> int:
    texts = [item for one in arguments for item in (one if isinstance(one, list) else [one])]
    return spec.count("%") * _STEPS_PER_VERB + len(_MEASURING.findall(spec)) * reading_cost(*texts)


def format_list_cost(spec: str, *arguments: Value) -> int:
    rows = max((len(one) for one in arguments if isinstance(one, list)), default=1)
    return rows * (format_cost(spec, *arguments) + len(arguments))
