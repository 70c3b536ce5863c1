"""Functions of strings. Those that can multiply a length check it before they build anything."""

import re
from typing import Any

import re2

from rota.jobfiles.hcl.functions.formatting import format_list, format_list_cost, format_text
from rota.jobfiles.hcl.functions.signature import Function
from rota.jobfiles.hcl.limits import Budget, check_items, check_text
from rota.jobfiles.hcl.values import as_is, as_text, as_texts, as_whole, describe

_GROUP_REFERENCE = re.compile(r"\$(?:\$|(\w+)|\{(\w+)\})", re.ASCII)


def _indent(spaces: int, text: str) -> str:
    check_text(spaces)
    return _replace(text, "\n", "\n" + " " * spaces)


def _join(separator: str, *lists: list[str]) -> str:
    items = [item for one in lists for item in one]
    check_text(len(separator) * (len(items) - 1) + sum(map(len, items)))
    return separator.join(items)


def _replace(text: str, old: str, new: str) -> str:
    check_text(len(text) + text.count(old) * (len(new) - len(old)))
    return text.replace(old, new)


def _regex_replace(budget: Budget, text: str, pattern: str, replacement: str) -> str:
    scan = len(text) * len(pattern) // 5000  # each search may read all of the text
    budget.spend(500 + len(pattern) + 10 * scan)
    options = re2.Options()
    options.log_errors = False
    options.max_mem = 2**18
    try:
        compiled = re2.compile(pattern, options)
    except re2.error:
        raise ValueError(f"{describe(pattern)} is not a valid regular expression") from None
    pieces: list[str] = []
    position = length = 0
    for match in compiled.finditer(text):
        budget.spend(10 + scan + len(replacement) // 2)
        if pieces and match.end() == position:
            continue  # Go passes over an empty match right after another match
        check_text(length + replacement.count("$") * (match.end() - match.start()))
        pieces.append(text[position : match.start()] + _expand(replacement, match))
        position, length = match.end(), length + len(pieces[-1])
    return "".join(pieces) + text[position:]


def _expand(replacement: str, match: Any) -> str:
    """Go's `$1`, `${1}`, `$name` and `$$`. A group that is missing gives nothing."""

    def group(reference: re.Match[str]) -> str:
        name = reference[1] or reference[2]
        try:
            return (match.group(int(name) if name.isdigit() else name) or "") if name else "$"
        except IndexError:
            return ""

    return _GROUP_REFERENCE.sub(group, replacement)


def _split(separator: str, text: str) -> list[str]:
    check_items(text.count(separator))
    return text.split(separator) if separator else list(text)


def _substr(text: str, offset: int, length: int) -> str:
    return text[offset:] if length < 0 else text[offset:][:length]


def _title(text: str) -> str:
    return re.sub(r"\b\w", lambda letter: letter[0].upper(), text)


FUNCTIONS = {
    "chomp": Function(lambda text: text.rstrip("\r\n"), as_text),
    "format": Function(format_text, as_text, rest=as_is, cost=lambda spec, *_: spec.count("%") * 2),
    "formatlist": Function(format_list, as_text, rest=as_is, cost=format_list_cost),
    "indent": Function(_indent, as_whole, as_text),
    "join": Function(_join, as_text, as_texts, rest=as_texts),
    "lower": Function(str.lower, as_text),
    "regex_replace": Function(_regex_replace, as_text, as_text, as_text, metered=True),
    "replace": Function(_replace, as_text, as_text, as_text),
    "split": Function(_split, as_text, as_text),
    "strlen": Function(len, as_text),
    "strrev": Function(lambda text: text[::-1], as_text),
    "substr": Function(_substr, as_text, as_whole, as_whole),
    "title": Function(_title, as_text, cost=lambda text: len(text) // 4),
    "trim": Function(
        str.strip, as_text, as_text, cost=lambda text, cut: len(text) * len(cut) // 10**4
    ),
    "trimprefix": Function(str.removeprefix, as_text, as_text),
    "trimspace": Function(str.strip, as_text),
    "trimsuffix": Function(str.removesuffix, as_text, as_text),
    "upper": Function(str.upper, as_text),
}
