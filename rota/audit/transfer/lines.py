"""The lines of an export: a header, the entries, the attachments and a trailer.

Every line is ASCII, so nothing in it means anything to a terminal or depends on an encoding.
Hashes cover exact bytes, so an event is embedded as it is stored and is never parsed.
"""

import json
import re
from datetime import datetime
from typing import Annotated

import msgspec
from msgspec import Meta, Raw, Struct

from rota.eventstore import Attachment, Entry
from rota.projections.reading.records import from_microseconds, to_microseconds

FORMAT = 1

_Hex = Annotated[str, Meta(pattern="^(?:[0-9a-f]{2})*$")]
_ABSENT = Raw()
_BEYOND_ASCII = re.compile(r"[^\x00-\x7e]+")
# An escaped backslash is matched too, so that a `u` after it is not taken for an escape.
_ESCAPES = re.compile(r"\\\\|(?:\\u(?!00[0-6]|007[0-e])[0-9a-f]{4})+")


class _Line(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, tag_field="kind"):
    pass


class Header(_Line, frozen=True, tag="header"):
    """The log runs to `position`. A redacted export has no `salt`."""

    format: int
    position: int
    hash: _Hex
    salt: _Hex | None = None


class EntryLine(_Line, frozen=True, kw_only=True, tag="entry"):
    position: int
    time: Annotated[datetime, Meta(tz=True)]
    type: str
    subjects: tuple[str, ...]
    causes: tuple[int, ...]
    actor: str
    ends_commit: bool
    event: Raw = _ABSENT
    event_base64: bytes = b""
    hash: _Hex


class AttachmentLine(_Line, frozen=True, tag="attachment"):
    digest: str
    owner: str
    content: Raw = _ABSENT
    content_base64: bytes = b""


class Trailer(_Line, frozen=True, tag="trailer"):
    """`checksum` covers the salt and the attachments' digests, which the chain does not."""

    attachments: int
    checksum: _Hex


Line = Header | EntryLine | AttachmentLine | Trailer

decode_line = msgspec.json.Decoder(Line).decode
_decode_raw = msgspec.json.Decoder(Raw).decode
_encode = msgspec.json.Encoder().encode


def encode_line(line: Line) -> bytes:
    return _escape(_encode(line).decode()).encode() + b"\n"


def line_of_entry(entry: Entry) -> EntryLine:
    event, opaque = _embed(entry.payload)
    return EntryLine(
        position=entry.position,
        time=from_microseconds(entry.time_us),
        type=entry.type,
        subjects=entry.subjects,
        causes=entry.causes,
        actor=entry.actor,
        ends_commit=entry.ends_commit,
        event=event,
        event_base64=opaque,
        hash=entry.hash.hex(),
    )


def entry_of_line(line: EntryLine) -> Entry:
    return Entry(
        line.position,
        to_microseconds(line.time),
        line.type,
        line.subjects,
        line.causes,
        line.actor,
        line.ends_commit,
        _extract(line.event, line.event_base64),
        bytes.fromhex(line.hash),
    )


def line_of_attachment(attachment: Attachment) -> AttachmentLine:
    return AttachmentLine(attachment.digest, attachment.owner, *_embed(attachment.content))


def attachment_of_line(line: AttachmentLine) -> Attachment:
    return Attachment(line.digest, line.owner, _extract(line.content, line.content_base64))


def _embed(content: bytes) -> tuple[Raw, bytes]:
    """As JSON if it reads back byte for byte, as all that Rota writes does. Else as base64."""
    try:
        text = content.decode()
        whole = len(_decode_raw(content)) == len(content) and not ("\n" in text or "\r" in text)
        if whole and _unescape(_escape(text)) == text:
            return Raw(content), b""
    except (ValueError, RecursionError):
        pass
    return _ABSENT, content


def _extract(embedded: Raw, opaque: bytes) -> bytes:
    return _unescape(bytes(embedded).decode()).encode() if embedded else opaque


def _escape(text: str) -> str:
    if text.isascii() and "\x7f" not in text:
        return text
    return _BEYOND_ASCII.sub(lambda run: json.dumps(run[0])[1:-1], text)


def _unescape(text: str) -> str:
    if "\\u" not in text:
        return text
    return _ESCAPES.sub(lambda run: run[0] if run[0] == "\\\\" else json.loads(f'"{run[0]}"'), text)
