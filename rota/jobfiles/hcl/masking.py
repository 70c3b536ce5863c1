"""Reduce HCL to the part that python-hcl2 reads correctly.

Its lexer refuses valid strings, heredocs, comments, names and line breaks, and reads `n -1` as two
values. So each template becomes `""` and is read apart, comments and line breaks that mean nothing
are dropped, and names are made ASCII. The limits on depth apply here, before the slow parsing.
"""

import re
from bisect import bisect_right
from typing import Protocol

from rota.jobfiles.hcl.errors import HclError
from rota.jobfiles.hcl.limits import check_depth, check_nesting
from rota.jobfiles.hcl.syntax import Node

NAME = r"[^\W\d][\w-]*"
_TOKEN = re.compile(
    rf"""[ \t\r]*+(?:
        (?P<comment>(?:\#|//)[^\n]*|/\*.*?\*/) | (?P<unclosed>/\*) | (?P<newline>\n\s*)
      | (?P<template>"|<<-?{NAME}\n) | (?P<bad_heredoc><<) | (?P<name>{NAME})
      | (?P<other>(?<=\.)[0-9]+|[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?
          |[=!<>]=|=>|&&|\|\||\.\.\.|\.\*|\[\*\]|~\}}|.))""",
    re.VERBOSE | re.DOTALL,
)
_STARTS_LOOP = re.compile(rf"(?:\s|(?:#|//)[^\n]*+|(?>/\*.*?\*/))*+for\s+{NAME}", re.DOTALL)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_OPERATORS = {"+", "-", "*", "/", "%", "==", "!=", "<", "<=", ">", ">=", "&&", "||", "?", "[*]"}


class Source(Protocol):
    """The file being read. Templates and expressions hold one another, and meet here."""

    text: str

    def count_token(self, at: int) -> None: ...

    def template(self, start: int, end: int, depth: int) -> tuple[Node, int]: ...

    def interpolation(self, start: int, end: int, depth: int) -> tuple[Node, int]: ...


class Masked:
    """The text for the parser, and the way back from its offsets to the file's."""

    def __init__(self, start: int) -> None:
        self.templates: dict[int, Node] = {}
        self.end = start
        self._tokens: list[str] = []
        self._starts: list[int] = []
        self._origins: list[int] = []
        self._length = 0

    def add(self, token: str, origin: int) -> None:
        if token == "\n" and self._tokens[-1:] == ["\n"]:
            return
        self._tokens.append(token)
        self._starts.append(self._length)
        self._origins.append(origin)
        self._length += len(token) + 1

    def text(self) -> str:
        return " ".join(self._tokens)

    def origin(self, offset: int) -> int:
        index = bisect_right(self._starts, offset) - 1
        return self._origins[index] + min(offset - self._starts[index], len(self._tokens[index]))

    def token_before(self, offset: int) -> str:
        index = bisect_right(self._starts, offset) - 2
        return self._tokens[index] if index >= 0 else "\n"


def mask(source: Source, masked: Masked, end: int, depth: int, *, inline: bool) -> bool:
    """Add the text from `masked.end` on. `inline` text is one expression, which a `}` may end.

    Returns whether such a brace was met. `masked.end` is then just past it.
    """
    opened: list[tuple[int, bool]] = []  # each open bracket, and whether lines matter inside it
    operators = [0]  # how many the current expression has, outside and inside each open bracket
    while match := _TOKEN.match(source.text, masked.end, end):
        kind = match.lastgroup or ""
        token, at, masked.end = match[kind], match.start(kind), match.end()
        source.count_token(at)
        if kind == "unclosed":
            raise HclError("this comment is never closed", at)
        if kind == "bad_heredoc":
            raise HclError("a heredoc opens like <<EOF, with nothing after it, not even spaces", at)
        if kind == "template":
            masked.templates[at], masked.end = source.template(at, end, depth + len(opened) + 1)
            masked.add('""', at)
        elif kind == "name":
            masked.add(token if token.isascii() else "_" * len(token), at)
        elif kind == "newline" and (opened[-1][1] if opened else not inline):
            masked.add("\n", at)
            operators[-1] = 0
        elif kind == "other":
            if inline and not opened and token in ("}", "~}"):
                return True
            _track_brackets(source.text, token, at, opened)
            check_nesting(depth + len(opened), at)
            operators = [*operators, 0][: len(opened) + 1]
            operators[-1] = 0 if token == "," else operators[-1] + (token in _OPERATORS)
            check_depth(operators[-1], at)
            masked.add(token, at)
    if opened:
        raise HclError(f"this {source.text[opened[-1][0]]!r} is never closed", opened[-1][0])
    return False


def _track_brackets(text: str, token: str, at: int, opened: list[tuple[int, bool]]) -> None:
    if token in _CLOSERS:
        opened.append((at, token == "{" and not _STARTS_LOOP.match(text, at + 1)))
    elif token in _CLOSERS.values():
        if not opened:
            raise HclError(f"this {token!r} closes nothing", at)
        wanted = _CLOSERS[text[opened.pop()[0]]]
        if token != wanted:
            raise HclError(f"expected {wanted!r}, not {token!r}", at)
