"""From YAML or JSON text to trees, within limits.

PyYAML's own loader keeps the last of two equal keys, guesses what scalars mean, and recurses
without bound. So the trees are built here, from its parser's events.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import yaml
from msgspec.structs import replace

from rota.jobfiles.errors import JobFileError
from rota.jobfiles.text import MAX_FILE_BYTES, clean_text
from rota.jobfiles.tree import Tree
from rota.projections.errors import shown
from rota.scheduler.rules.limits import MAX_DEPTH

MAX_VALUES = 200_000  # keys and values in a file, with its aliases written out
_MAX_CHARACTERS = 2 * MAX_FILE_BYTES

SKIPPED = r"(?:\s++|//.*+|/\*(?s:.*?)\*/)"  # a pattern for space, and comments in the style of C

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TEXT_TAGS = ("!", "tag:yaml.org,2002:str")
_OTHER_TAGS = [
    f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null", "map", "seq")
]
_JSON_START = re.compile(rf'(?:\[|{SKIPPED})*+\{{{SKIPPED}*+"')
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[][{}]|[^][{}\s,:"]+')


def parse_documents(text: str, *, source: str) -> list[Tree]:
    """The documents of a file, less the empty ones."""
    text = clean_text(text, source=source)
    if not _JSON_START.match(text):
        return _read_yaml(text, source)
    # JSON is not quite YAML: a YAML parser refuses the way it escapes an emoji, for one.
    try:
        return _read_json(text, source)
    except json.JSONDecodeError as error:
        if text.startswith(("//", "/*"), error.pos):
            cause = "comments are not allowed"
        else:
            with suppress(JobFileError):  # YAML's flow style begins the same way
                return _read_yaml(text, source)
            cause = error.msg.removesuffix(" at")
        raise JobFileError(
            f"invalid JSON: {cause}", source=source, line=error.lineno, column=error.colno
        ) from None


def parse_document(text: str, *, source: str) -> Tree:
    documents = parse_documents(text, source=source)
    if not documents:
        raise JobFileError("is empty", source=source)
    if len(documents) > 1:
        raise documents[1].error("a second document starts here, and only one is expected")
    return documents[0]


@dataclass(slots=True)
class _Open:
    """A list or mapping whose end has not been read yet."""

    tree: Tree
    anchor: str | None
    values_before: int
    characters_before: int
    height: int = 1
    key: Tree | None = None


class _Builder:
    """Puts values together in the order in which they were written."""

    def __init__(self) -> None:
        self.documents: list[Tree] = []
        self._open: list[_Open] = []
        self._anchors: dict[str, tuple[Tree, int, int, int]] = {}
        self._values = 0
        self._characters = 0

    def scalar(self, tree: Tree, anchor: str | None = None) -> None:
        self._count(tree, 1, len(tree.value), 0)
        self._attach(tree)
        if anchor:
            self._anchors[anchor] = (tree, 1, len(tree.value), 0)

    def start(self, tree: Tree, anchor: str | None = None) -> None:
        opened = _Open(tree, anchor, self._values, self._characters)
        self._count(tree, 1, 0, 1)
        self._attach(tree)
        self._open.append(opened)

    def end(self) -> None:
        closed = self._open.pop()
        if isinstance(closed.tree.value, dict) and "<<" in closed.tree.value:
            _merge(closed.tree.value)
        self._count(closed.tree, 0, 0, closed.height)
        if closed.anchor:
            values = self._values - closed.values_before
            characters = self._characters - closed.characters_before
            self._anchors[closed.anchor] = (closed.tree, values, characters, closed.height)

    def alias(self, place: Tree, anchor: str) -> None:
        if anchor not in self._anchors:
            raise place.error(f"the alias {shown(anchor)} has no complete anchor before it")
        tree, *size = self._anchors[anchor]
        self._count(place, *size)
        self._attach(replace(tree, line=place.line, column=place.column))

    def _count(self, place: Tree, values: int, characters: int, height: int) -> None:
        self._values += values
        self._characters += characters
        if self._values > MAX_VALUES:
            raise place.error(f"more than the limit of {MAX_VALUES:,} values, counting aliases")
        if self._characters > _MAX_CHARACTERS:
            raise place.error(f"aliases expand past the limit of {_MAX_CHARACTERS:,} characters")
        if height and self._open:
            if len(self._open) + height > MAX_DEPTH:
                raise place.error(f"nested more than the limit of {MAX_DEPTH} levels deep")
            self._open[-1].height = max(self._open[-1].height, height + 1)

    def _attach(self, tree: Tree) -> None:
        if not self._open:
            self.documents.append(tree)
            return
        parent = self._open[-1]
        siblings: Any = parent.tree.value
        if isinstance(siblings, list):
            tree.key = parent.tree.key
            siblings.append(tree)
        elif parent.key is not None:
            tree.key, parent.key = parent.key, None
            siblings[tree.key.value] = tree
        elif not isinstance(tree.value, str):
            raise tree.error("a key must be text; a value that starts with { or [ needs quotes")
        elif tree.value in siblings:
            first = siblings[tree.value].key.line
            raise tree.error(f"duplicate key {shown(tree.value)}, first given on line {first}")
        else:
            parent.key = tree


def _merge(entries: dict[str, Tree]) -> None:
    """Apply YAML's `<<`: the mapping's own keys win, and then earlier sources."""
    merged = entries["<<"]
    if merged.key and merged.key.quoted:
        return
    del entries["<<"]
    for other in merged.value if isinstance(merged.value, list) else [merged]:
        for key, value in other.entries().items():
            entries.setdefault(key, value)


def _read_yaml(text: str, source: str) -> list[Tree]:
    builder = _Builder()
    try:
        for event in yaml.parse(text, Loader=_LOADER):
            if isinstance(event, yaml.CollectionEndEvent):
                builder.end()
            elif isinstance(event, yaml.NodeEvent):
                _add_yaml_node(builder, event, source)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, source) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, text.find(chr(error.character))) + 1
        message = f"the character U+{error.character:04X} is not allowed; is this UTF-8 text?"
        raise JobFileError(message, source=source, line=line) from None
    return [document for document in builder.documents if not document.is_null]


def _add_yaml_node(builder: _Builder, event: Any, source: str) -> None:
    tree = Tree("", source, event.start_mark.line + 1, event.start_mark.column + 1)
    if isinstance(event, yaml.AliasEvent):
        builder.alias(tree, str(event.anchor))
    elif event.tag and event.tag not in _TEXT_TAGS and event.tag not in _OTHER_TAGS:
        raise tree.error(f"the tag {shown(event.tag)} is not supported; text with ! needs quotes")
    elif isinstance(event, yaml.ScalarEvent):
        tree.value = event.value
        tree.quoted = event.tag in _TEXT_TAGS if event.tag else bool(event.style)
        builder.scalar(tree, event.anchor)
    else:
        tree.value = {} if isinstance(event, yaml.MappingStartEvent) else []
        builder.start(tree, event.anchor)


def _syntax_error(error: Any, text: str, source: str) -> JobFileError:
    """The parser's words, or plainer ones for faults that are hard to see on a screen."""
    line, column = error.problem_mark.line + 1, error.problem_mark.column + 1
    cause, found = error.problem, text[error.problem_mark.index :][:1]
    lines_so_far = text.split("\n", line)[:line]
    if found == "\t":
        cause = "indent with spaces, not tabs"
    elif found in ("`", "@", "%"):
        cause = f"unquoted text cannot start with {found}"
    elif any("\N{NO-BREAK SPACE}" in near for near in lines_so_far[-2:]):
        cause += "; this line or the one before has a no-break space, which is no space to YAML"
    elif error.context and error.context_mark:
        cause += f", {error.context} that starts on line {error.context_mark.line + 1}"
    return JobFileError(f"invalid YAML: {cause}", source=source, line=line, column=column)


def _read_json(text: str, source: str) -> list[Tree]:
    _check_json_syntax(text)
    builder = _Builder()
    for token, line, column in _json_tokens(text):
        tree = Tree(token, source, line, column, from_json=True)
        if token in ("}", "]"):
            builder.end()
        elif token in ("{", "["):
            tree.value = {} if token == "{" else []
            builder.start(tree)
        elif token in ("NaN", "Infinity", "-Infinity"):
            raise tree.error(f"invalid JSON: {token} is not a number")
        else:
            if token.startswith('"'):
                tree.value, tree.quoted = json.loads(token), True
            builder.scalar(tree)
    return builder.documents


def _check_json_syntax(text: str) -> None:
    """As far as the builder will read. It is the one to refuse too many values, or too deep."""
    # A value is one token, or two with its closing bracket.
    beyond = next(islice(_JSON_TOKEN.finditer(text), 2 * MAX_VALUES, None), None)
    try:
        json.loads(text[: beyond and beyond.end()], parse_int=len, object_pairs_hook=len)
    except RecursionError:
        pass
    except json.JSONDecodeError as error:
        if beyond is None or error.pos < beyond.end():
            raise


def _json_tokens(text: str) -> Iterator[tuple[str, int, int]]:
    """Brackets and scalars with their places, which the `json` module does not keep."""
    line, line_start, previous = 1, 0, 0
    for token in _JSON_TOKEN.finditer(text):
        start = token.start()
        if breaks := text.count("\n", previous, start):
            line, line_start = line + breaks, text.rfind("\n", previous, start) + 1
        previous = token.end()
        yield token[0], line, start - line_start + 1
