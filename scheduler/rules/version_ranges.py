"""Versions and ranges of them, for the `version` and `semver` operators.

These are the loose versions that machines report, such as `1.13`, `v2.0rc1`, `22.04` or
`5.15.0-91-generic`. Libraries for strict SemVer or for Python's versions refuse most of them.
"""

import operator
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from rota.projections.errors import InvalidInputError, shown

_MAX_LENGTH = 256
_IDENTIFIERS = r"[0-9A-Za-z~-]+(?:\.[0-9A-Za-z~-]+)*"
_VERSION = re.compile(
    rf"v?(?P<numbers>[0-9]+(?:\.[0-9]+)*)"
    rf"(?:(?:-|(?=[A-Za-z~]))(?P<prerelease>{_IDENTIFIERS}))?"
    rf"(?:\+{_IDENTIFIERS})?"
)
_CLAUSE = re.compile(r"(~>|[<>!]=|[<>=]|)\s*(.*)", re.DOTALL)
_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "~>": operator.ge,
}


class Version(NamedTuple):
    """Versions compare as these tuples do."""

    numbers: tuple[int, ...]  # without trailing zeros, so that 1.2 equals 1.2.0
    released: bool
    prerelease: tuple[tuple[bool, int, str], ...]  # numbers sort before words


class Clause(NamedTuple):
    sign: str
    bound: Version
    pinned: tuple[int, ...]  # the leading numbers that `~>` holds still


def parse_version(text: str) -> Version | None:
    match = _VERSION.fullmatch(text) if len(text) <= _MAX_LENGTH else None
    return None if match is None else _version(match)


def _numbers(match: re.Match[str]) -> list[int]:
    return [int(number) for number in match["numbers"].split(".")]


def _version(match: re.Match[str]) -> Version:
    numbers = _numbers(match)
    while numbers and numbers[-1] == 0:
        numbers.pop()
    parts = match["prerelease"].split(".") if match["prerelease"] else []
    prerelease = tuple((False, int(p), "") if p.isdigit() else (True, 0, p) for p in parts)
    return Version(tuple(numbers), not prerelease, prerelease)


@lru_cache(maxsize=1024)
def parse_range(text: str, *, semver: bool) -> tuple[Clause, ...]:
    """Read clauses joined by commas, such as `>= 1.2, < 2`."""
    return tuple(_clause(part.strip(), semver) for part in text.split(","))


def _clause(text: str, semver: bool) -> Clause:
    sign, bound = _CLAUSE.findall(text)[0]
    match = _VERSION.fullmatch(bound) if len(bound) <= _MAX_LENGTH else None
    if match is None:
        raise InvalidInputError(f"{shown(text)} is not a version range such as '>= 1.2, < 2'")
    if semver and sign == "~>":
        raise InvalidInputError("the semver operator has no '~>'; the version operator does")
    pinned = tuple(_numbers(match)[:-1]) if sign == "~>" else ()
    return Clause(sign or "=", _version(match), pinned)


def in_range(version_text: str, range_text: str, *, semver: bool) -> bool:
    """Whether the version meets every clause. Text that cannot be read meets none."""
    version = parse_version(version_text)
    try:
        clauses = parse_range(range_text, semver=semver)
    except InvalidInputError:
        return False
    return version is not None and all(_meets(version, clause, semver) for clause in clauses)


def _meets(version: Version, clause: Clause, semver: bool) -> bool:
    if not (semver or _prerelease_allowed(version, clause)):
        return False
    leading = (version.numbers + (0,) * len(clause.pinned))[: len(clause.pinned)]
    return leading == clause.pinned and _COMPARISONS[clause.sign](version, clause.bound)


def _prerelease_allowed(version: Version, clause: Clause) -> bool:
    """A range takes a prerelease only if it names one of the same release."""
    if clause.sign in ("=", "!="):
        return True
    if version.released:
        return clause.bound.released or clause.sign != "~>"
    return not clause.bound.released and version.numbers == clause.bound.numbers
