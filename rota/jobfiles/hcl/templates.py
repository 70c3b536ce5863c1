"""Quoted strings and heredocs: escapes, `${}`, `%{}`, `~` and the indentation of `<<-`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from rota.jobfiles.hcl.errors import HclError
from rota.jobfiles.hcl.limits import check_nesting
from rota.jobfiles.hcl.masking import NAME, Source
from rota.jobfiles.hcl.syntax import (
    Call,
    Conditional,
    For,
    Literal,
    Name,
    Node,
    Template,
    Traversal,
)

_HEREDOC = re.compile(rf"<<(-?)({NAME})\n")
_IN_HEREDOC = re.compile(r"\$\$\{|%%\{|[$%]\{~?|\n")
_IN_QUOTES = re.compile(r'\$\$\{|%%\{|[$%]\{~?|\n|"|\\(?:u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)')
_DIRECTIVE = re.compile(
    rf"\s*(?:(else|endif|endfor)\s*~?\}}|(if)\b|(for)\s+({NAME})(?:\s*,\s*({NAME}))?\s+in\b)"
)
_ESCAPES = {
    "$${": "${",
    "%%{": "%{",
    "\\n": "\n",
    "\\r": "\r",
    "\\t": "\t",
    '\\"': '"',
    "\\\\": "\\",
}


@dataclass(frozen=True)
class _Tag:
    """An interpolation, whose keyword is empty, or a directive."""

    at: int
    keyword: str
    expression: Node
    names: Sequence[str]
    strips_before: bool
    strips_after: bool


_Piece = str | _Tag  # text is cut after each line, since `~` and `<<-` work on lines


def read_template(source: Source, start: int, end: int, depth: int) -> tuple[Node, int]:
    """The string or heredoc at `start`, and the offset just past it."""
    check_nesting(depth, start)
    opening = _HEREDOC.match(source.text, start, end)
    if opening is None:
        pieces, after = _scan(source, start + 1, end, depth, _IN_QUOTES)
        if len(pieces) == 1 and isinstance(pieces[0], _Tag) and not pieces[0].keyword:
            return pieces[0].expression, after  # "${x}" is x, whatever its type
    else:
        last_line = re.compile(rf"^[^\S\n]*+{re.escape(opening[2])}[^\S\n]*+$", re.MULTILINE)
        closing = last_line.search(source.text, opening.end(), end)
        if closing is None:
            raise HclError(f"this heredoc has no closing {opening[2]!r} line", start)
        pieces, _ = _scan(source, opening.end(), closing.start(), depth, _IN_HEREDOC)
        after = closing.end()
    _strip(pieces)
    if opening and opening[1]:
        _dedent(pieces)
    template, stray = _assemble(_joined(pieces), start, depth)
    if stray:
        raise HclError(f"this %{{{stray.keyword}}} has no start", stray.at)
    return template, after


def _scan(
    source: Source, start: int, end: int, depth: int, special: re.Pattern[str]
) -> tuple[list[_Piece], int]:
    pieces: list[_Piece] = []
    line: list[str] = []
    position = start
    while match := special.search(source.text, position, end):
        line.append(source.text[position : match.start()])
        token, position = match[0], match.end()
        source.count_token(match.start())
        if token == '"':
            return [piece for piece in [*pieces, "".join(line)] if piece], position
        if token.startswith(("${", "%{")):
            tag, position = _tag(source, match, end, depth)
            pieces += ["".join(line), tag]
            line.clear()
        elif token != "\n":
            line.append(_unescape(token, match.start()))
        elif special is _IN_HEREDOC:
            pieces.append("".join([*line, token]))
            line.clear()
        else:
            break
    if special is _IN_QUOTES:
        raise HclError("this string is not closed on its line", start - 1)
    return [piece for piece in pieces if piece], position


def _unescape(token: str, at: int) -> str:
    if token in _ESCAPES:
        return _ESCAPES[token]
    code = int(token[2:], 16) if len(token) > 2 else None
    if code is None or code > 0x10FFFF or 0xD800 <= code <= 0xDFFF:
        raise HclError(f"{token} is not a valid escape; a backslash is written \\\\", at)
    return chr(code)


def _tag(source: Source, opening: re.Match[str], end: int, depth: int) -> tuple[_Tag, int]:
    at, position = opening.span()
    keyword, names = "", []
    if opening[0].startswith("%"):
        directive = _DIRECTIVE.match(source.text, position, end)
        if directive is None:
            raise HclError("expected if, else, endif, for or endfor; a plain %{ is written %%{", at)
        keyword, *names = filter(None, directive.groups())
        position = directive.end()
    expression: Node = Literal(at, None)
    if keyword in ("", "if", "for"):
        expression, position = source.interpolation(position, end, depth)
    if not keyword:
        expression = _keeping_spaces(expression, source.text[at:position])
    strips = opening[0].endswith("~"), source.text.endswith("~}", 0, position)
    return _Tag(at, keyword, expression, names, *strips), position


def _keeping_spaces(expression: Node, written: str) -> Node:
    """A reference that is left for later stays as written, since it may be another language's."""
    bare = written[2:-1].strip()
    if isinstance(expression, Name) and expression.name == bare:
        return Traversal(expression.at, expression, [], written)
    if isinstance(expression, Traversal) and expression.text == f"${{{bare}}}":
        return replace(expression, text=written)
    return expression


def _strip(pieces: list[_Piece]) -> None:
    for index in range(1, len(pieces)):
        before, after = pieces[index - 1], pieces[index]
        if isinstance(before, str) and isinstance(after, _Tag) and after.strips_before:
            pieces[index - 1] = before.rstrip()
        if isinstance(after, str) and isinstance(before, _Tag) and before.strips_after:
            pieces[index] = after.lstrip()


def _dedent(pieces: list[_Piece]) -> None:
    """Remove the indentation that all lines share. Blank lines neither count nor change."""
    lines: dict[int, str] = {}
    starts_line = True
    for index, piece in enumerate(pieces):
        text = piece if isinstance(piece, str) else ""
        if starts_line and not (text.isspace() and text.endswith("\n")):
            lines[index] = text
        starts_line = text.endswith("\n")
    if shared := min((len(line) - len(line.lstrip()) for line in lines.values()), default=0):
        for index, line in lines.items():
            pieces[index] = line[shared:]


def _joined(pieces: list[_Piece]) -> Iterator[_Piece]:
    for is_text, run in groupby(pieces, key=lambda piece: isinstance(piece, str)):
        if is_text:
            yield "".join(map(str, run))
        else:
            yield from run


def _assemble(pieces: Iterator[_Piece], at: int, depth: int) -> tuple[Node, _Tag | None]:
    """The template up to the end, or up to the `else` or `end…` that is returned with it."""
    check_nesting(depth, at)
    parts: list[Node] = []
    closer = None
    for piece in pieces:
        if isinstance(piece, str):
            parts.append(Literal(at, piece))
        elif not piece.keyword:
            parts.append(piece.expression)
        elif piece.keyword in ("if", "for"):
            parts.append(_directive(piece, pieces, depth + 1))
        else:
            closer = piece
            break
    only = parts[0] if len(parts) == 1 else None if parts else Literal(at, "")
    is_plain = isinstance(only, Literal) and isinstance(only.value, str)
    return only if only and is_plain else Template(at, parts), closer


def _directive(tag: _Tag, pieces: Iterator[_Piece], depth: int) -> Node:
    body, closer = _assemble(pieces, tag.at, depth)
    otherwise: Node = Literal(tag.at, "")
    if tag.keyword == "if" and closer and closer.keyword == "else":
        otherwise, closer = _assemble(pieces, closer.at, depth)
    if closer is None or closer.keyword != f"end{tag.keyword}":
        raise HclError(f"this %{{{tag.keyword}}} has no %{{end{tag.keyword}}}", tag.at)
    if tag.keyword == "if":
        return Conditional(tag.at, tag.expression, body, otherwise)
    return Call(tag.at, "join", [otherwise, For(tag.at, tag.names, tag.expression, body)])
