"""`yamldecode` and `yamlencode`. Nomad gives unquoted text other meanings than Rota's files do."""

import json
import re
from contextlib import suppress
from datetime import datetime

from rota.jobfiles.hcl.functions.signature import Function
from rota.jobfiles.hcl.values import Value, as_is, as_number, as_text, is_numeral, number
from rota.jobfiles.parsing import parse_document, parse_documents
from rota.jobfiles.tree import Tree

_BOOLS = {
    spell(word): meaning
    for words, meaning in (("y yes on true", True), ("n no off false", False))
    for word in words.split()
    for spell in (str.lower, str.title, str.upper)
}
_PREFIXED = re.compile(r"0x[0-9a-fA-F]{1,40}|0o[0-7]{1,40}")
_NOT_FINITE = re.compile(r"[-+]?\.(?:inf|Inf|INF|nan|NaN|NAN)")
_TIME = re.compile(
    r"(\d{4})-(\d\d?)-(\d\d?)(?:([Tt ])(\d\d?):(\d\d?):(\d\d?)(?:\.\d+)?(Z|[-+]\d\d:\d\d)?)?",
    re.ASCII,
)
_NO_DOCUMENT = re.compile(r"(?:\s++|#.*+)*+")


def _decode(text: str) -> Value:
    documents = parse_documents(text, source="the YAML")
    if len(documents) == 1:
        return _value(documents[0])
    if not documents and not _NO_DOCUMENT.fullmatch(text):
        return None
    return parse_document(text, source="the YAML")  # which says what is wrong


def _value(tree: Tree) -> Value:
    if isinstance(tree.value, dict):
        return {_key(item.key or item): _value(item) for item in tree.value.values()}
    if isinstance(tree.value, list):
        return [_value(item) for item in tree.value]
    if tree.quoted:
        return tree.value
    return None if tree.is_null else _unquoted(tree.value)


def _key(tree: Tree) -> str:
    return as_text(tree.value if tree.is_null else _value(tree))


def _unquoted(text: str) -> Value:
    if is_numeral(text) or _NOT_FINITE.fullmatch(text):
        return as_number(text)
    if _PREFIXED.fullmatch(text):
        return number(int(text, 0))
    return _BOOLS.get(text, _time(text) or text)


def _time(text: str) -> str | None:
    """A date, a time with a `T` and a zone, or one with a space and no zone, as in RFC 3339."""
    if (match := _TIME.fullmatch(text)) and (match[4] in ("T", "t")) == bool(match[8]):
        year, month, day, hour, minute, second = (int(match[n] or 0) for n in (1, 2, 3, 5, 6, 7))
        with suppress(ValueError):
            time = datetime(year, month, day, hour, minute, second).isoformat()
            return time + re.sub(".00:00", "Z", match[8] or "Z")
    return None


def _encode(value: Value, indent: str = "") -> str:
    """Block style with every string quoted, so that none is taken for another type."""
    if isinstance(value, list) and value:
        return indent.join(f"- {_encode(item, indent + '  ')}" for item in value)
    if not (isinstance(value, dict) and value):
        return json.dumps(value, ensure_ascii=False) + "\n"
    lines = []
    for key, item in sorted(value.items()):
        inner = indent + "  " if isinstance(item, dict) else indent
        gap = f"\n{inner}" if isinstance(item, list | dict) and item else " "
        lines.append(f"{json.dumps(key, ensure_ascii=False)}:{gap}{_encode(item, inner)}")
    return indent.join(lines)


FUNCTIONS = {
    "yamldecode": Function(_decode, as_text, cost=lambda text: 20 + len(text) // 2),
    "yamlencode": Function(_encode, as_is),
}
