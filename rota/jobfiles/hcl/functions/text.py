"""Functions of strings. Those that can multiply a length check it before they build anything."""

import re
from typing import Any

import re2

from rota.jobfiles.hcl.functions.formatting import (
    characters,
    format_cost,
    format_list,
    format_list_cost,
    format_text,
    reading_cost,
)
from rota.jobfiles.hcl.functions.signature import Function
from rota.jobfiles.hcl.limits import Budget, check_items, check_text
from rota.jobfiles.hcl.values import as_is, as_text, as_texts, as_whole, describe

_GROUP_REFERENCE = re.compile(r"\$(?:\$|(\w+)|\{(\w+)\})")
_GROUP_NUMBER = re.compile(r"0|[1-9][0-9]{0,8}")
# Beyond ASCII, only a space ends a word for Go.
_WORD_START = re.compile(r"(?<![0-9A-Za-z_\x80-\U0010ffff])\w|(?<=\s)\w")
_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001)))).replace("\x1c\x1d\x1e\x1f", "")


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
        if not name:
            return "$"
        try:
            return match.group(int(name) if _GROUP_NUMBER.fullmatch(name) else name) or ""
        except IndexError:
            return ""

    return _GROUP_REFERENCE.sub(group, replacement)


def _split(separator: str, text: str) -> list[str]:
    check_items(text.count(separator))
    return text.split(separator) if separator else list(text)


def _substr(text: str, offset: int, length: int) -> str:
    rest = characters(text)[offset:]
    return "".join(rest if length < 0 else rest[:length])


def _lower(text: str) -> str:
    """Go changes the case of each letter by itself, and never makes two of one."""
    return text.translate({ord(letter): letter.lower()[0] for letter in set(text)})


def _upper(text: str) -> str:
    return text.translate({ord(one): _single(one.upper(), one.title(), one) for one in set(text)})


def _single(*spellings: str) -> str:
    return next(each for each in spellings if len(each) == 1)


def _title(text: str) -> str:
    return _WORD_START.sub(lambda letter: _single(letter[0].title(), letter[0]), text)


FUNCTIONS = {
    "chomp": Function(lambda text: text.rstrip("\r\n"), as_text),
    "format": Function(format_text, as_text, rest=as_is, cost=format_cost),
    "formatlist": Function(format_list, as_text, rest=as_is, cost=format_list_cost),
    "indent": Function(_indent, as_whole, as_text),
    "join": Function(_join, as_text, as_texts, rest=as_texts),
    "lower": Function(_lower, as_text, cost=reading_cost),
    "regex_replace": Function(_regex_replace, as_text, as_text, as_text, metered=True),
    "replace": Function(_replace, as_text, as_text, as_text),
    "split": Function(_split, as_text, as_text),
    "strlen": Function(lambda text: len(characters(text)), as_text, cost=reading_cost),
    "strrev": Function(lambda text: "".join(characters(text)[::-1]), as_text, cost=reading_cost),
    "substr": Function(_substr, as_text, as_whole, as_whole, cost=reading_cost),
    "title": Function(_title, as_text, cost=lambda text: len(text) // 4),
    "trim": Function(
        str.strip, as_text, as_text, cost=lambda text, cut: len(text) * len(cut) // 10**4
    ),
    "trimprefix": Function(str.removeprefix, as_text, as_text),
    "trimspace": Function(lambda text: text.strip(_SPACES), as_text),
    "trimsuffix": Function(str.removesuffix, as_text, as_text),
    "upper": Function(_upper, as_text, cost=reading_cost),
}
