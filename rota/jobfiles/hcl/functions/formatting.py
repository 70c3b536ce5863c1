"""`format` and `formatlist`, with Go's verbs."""

import re

from rota.jobfiles.hcl.functions.encoding import json_text
from rota.jobfiles.hcl.limits import check_text
from rota.jobfiles.hcl.values import Value, as_bool, as_number, as_text, as_whole

_VERB = re.compile(
    r"%(?P<flags>[-+# 0]*+)(?P<width>[0-9]*+)(?:\.(?P<precision>[0-9]*+))?"
    r"(?:\[(?P<index>[1-9][0-9]*+)\])?(?P<verb>.?)",
    re.DOTALL,
)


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
    sign = "+" if "+" in flags else " " if " " in flags else ""
    match letter:
        case "b" | "d" | "o" | "x" | "X":
            text = format(as_whole(value), sign + "#" * ("#" in flags) + letter)
        case "e" | "E" | "f" | "g" | "G":
            digits = precision if precision is not None else 15 if letter in "gG" else 6
            text = format(as_number(value), f"{sign}.{digits}{letter}")
        case "s":
            text = as_text(value)[:precision]
        case "q":
            text = json_text(as_text(value)[:precision])
        case "t":
            text = as_text(as_bool(value))
        case "v":
            text = value if isinstance(value, str) and "#" not in flags else json_text(value)
        case _:
            raise ValueError(f"{verb[0]!r} is not a known verb")
    if "-" in flags:
        return text.ljust(width)
    return text.zfill(width) if "0" in flags else text.rjust(width)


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


def format_list_cost(spec: str, *arguments: Value) -> int:
    rows = max((len(one) for one in arguments if isinstance(one, list)), default=1)
    return rows * (spec.count("%") * 2 + len(arguments))
