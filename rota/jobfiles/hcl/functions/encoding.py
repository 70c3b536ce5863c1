"""Functions that encode, decode and hash."""

import base64
import csv
import hashlib
import io
import json
import uuid
from functools import partial
from urllib.parse import quote_plus

from rota.jobfiles.hcl.functions.signature import Function
from rota.jobfiles.hcl.values import Value, as_is, as_number, as_text
from rota.jobfiles.parsing import parse_document
from rota.jobfiles.scalars import as_data

# Go escapes these, so that its JSON can stand inside HTML.
_GO_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"}
_UUID_NAMESPACES = {
    "dns": uuid.NAMESPACE_DNS,
    "url": uuid.NAMESPACE_URL,
    "oid": uuid.NAMESPACE_OID,
    "x500": uuid.NAMESPACE_X500,
}


def json_text(value: Value) -> str:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), sort_keys=True)
    return text.translate(_GO_ESCAPES)


def _jsondecode(text: str) -> Value:
    try:
        return json.loads(
            text, parse_int=as_number, parse_float=as_number, parse_constant=as_number
        )
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


def _yamlencode(value: Value, indent: str = "") -> str:
    """Block style with every string quoted, so that none is taken for another type."""
    if isinstance(value, list) and value:
        return indent.join(f"- {_yamlencode(item, indent + '  ')}" for item in value)
    if not (isinstance(value, dict) and value):
        return json.dumps(value, ensure_ascii=False) + "\n"
    lines = []
    for key, item in sorted(value.items()):
        inner = indent + "  " if isinstance(item, dict) else indent
        gap = f"\n{inner}" if isinstance(item, list | dict) and item else " "
        lines.append(f"{json.dumps(key, ensure_ascii=False)}:{gap}{_yamlencode(item, inner)}")
    return indent.join(lines)


def _yamldecode(text: str) -> Value:
    return _with_plain_numbers(as_data(parse_document(text, source="the YAML")))


def _with_plain_numbers(value: Value) -> Value:
    if isinstance(value, dict):
        return {key: _with_plain_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_plain_numbers(item) for item in value]
    return as_number(value) if isinstance(value, float) else value


def _csvdecode(text: str) -> list[Value]:
    try:
        header, *rows = [row for row in csv.reader(io.StringIO(text), strict=True) if row] or [[]]
    except csv.Error as error:
        raise ValueError(str(error)) from None
    if any(len(row) != len(header) for row in rows):
        raise ValueError("the rows differ in length")
    return [dict(zip(header, row, strict=True)) for row in rows]


def _digest(algorithm: str, text: str) -> str:
    return hashlib.new(algorithm, text.encode(), usedforsecurity=False).hexdigest()


def _uuidv5(namespace: str, name: str) -> str:
    return str(uuid.uuid5(_UUID_NAMESPACES.get(namespace) or uuid.UUID(namespace), name))


FUNCTIONS = {
    "base64decode": Function(lambda text: base64.b64decode(text, validate=True).decode(), as_text),
    "base64encode": Function(lambda text: base64.b64encode(text.encode()).decode(), as_text),
    "csvdecode": Function(_csvdecode, as_text, cost=lambda text: len(text) // 10),
    "jsondecode": Function(
        _jsondecode, as_text, cost=lambda text: 2 * text.count(",") + text.count("[")
    ),
    "jsonencode": Function(json_text, as_is),
    "urlencode": Function(quote_plus, as_text, cost=lambda text: len(text) // 10),
    "uuidv5": Function(_uuidv5, as_text, as_text),
    "yamldecode": Function(_yamldecode, as_text, cost=lambda text: 20 + len(text) // 2),
    "yamlencode": Function(_yamlencode, as_is),
    **{
        algorithm: Function(partial(_digest, algorithm), as_text)
        for algorithm in ("md5", "sha1", "sha256", "sha512")
    },
}
