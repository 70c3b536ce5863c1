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


def _base64decode(text: str) -> str:
    return base64.b64decode(text.replace("\r", "").replace("\n", ""), validate=True).decode()


def _csvdecode(text: str) -> list[Value]:
    lines = io.StringIO(text.replace("\r\n", "\n"))
    try:
        header, *rows = [row for row in csv.reader(lines, strict=True) if row] or [[]]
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
    "base64decode": Function(_base64decode, as_text),
    "base64encode": Function(lambda text: base64.b64encode(text.encode()).decode(), as_text),
    "csvdecode": Function(_csvdecode, as_text, cost=lambda text: len(text) // 10),
    "jsondecode": Function(
        _jsondecode, as_text, cost=lambda text: 2 * text.count(",") + text.count("[")
    ),
    "jsonencode": Function(json_text, as_is),
    "urlencode": Function(quote_plus, as_text, cost=lambda text: len(text) // 10),
    "uuidv5": Function(_uuidv5, as_text, as_text),
    **{
        algorithm: Function(partial(_digest, algorithm), as_text)
        for algorithm in ("md5", "sha1", "sha256", "sha512")
    },
}
