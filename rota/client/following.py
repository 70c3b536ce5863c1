"""Following the log through server-sent events, across lost connections."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from functools import reduce
from operator import or_
from typing import Any

import anyio
from msgspec import defstruct
from msgspec.structs import astuple, fields

from rota.client.connection import Connection, Query, decode
from rota.eventstore import StoreError, StoreFormatError
from rota.projections.errors import ClosedError
from rota.projections.fold import EVENT_TYPES
from rota.projections.reading.records import Record

_FIRST_REST_SECONDS, _LONGEST_REST_SECONDS = 0.05, 5.0

# `Record.event` is declared as the base class, and decoding needs the tagged union.
_ANY_EVENT: Any = reduce(or_, EVENT_TYPES)
_TypedRecord = defstruct(
    "Record",
    [(each.name, _ANY_EVENT if each.name == "event" else each.type) for each in fields(Record)],
)


def decode_record(content: bytes) -> Record:
    return Record(*astuple(decode(content, _TypedRecord)))


async def follow(connection: Connection, after: int, filters: Query) -> AsyncIterator[Record]:
    """Ends when the client closes. A server that was never reached is an error, not an outage."""
    rest, reached = _FIRST_REST_SECONDS, False
    while True:
        try:
            async with (
                connection.stream("v1/events", {**filters, "after": after}) as response,
                aclosing(_messages(response.aiter_bytes())) as messages,
            ):
                reached = True
                async for position, data in messages:
                    if not connection.is_open:
                        return
                    if data is not None:
                        yield decode_record(data)
                    after, rest = position, _FIRST_REST_SECONDS
        except (StoreError, ClosedError) as error:
            if not reached or isinstance(error, StoreFormatError):
                raise
        if not connection.is_open:
            return
        await anyio.sleep(rest)
        rest = min(2 * rest, _LONGEST_REST_SECONDS)


async def _messages(chunks: AsyncIterator[bytes]) -> AsyncGenerator[tuple[int, bytes | None]]:
    """Each whole message's id and data.

    It works on bytes, since httpx also breaks lines at characters that JSON text may hold.
    """
    pending = b""
    async for chunk in chunks:
        *whole, pending = (pending + chunk).split(b"\n\n")
        for message in whole:
            parts = dict(line.partition(b": ")[::2] for line in message.split(b"\n"))
            if b"id" in parts:
                yield decode(parts[b"id"], int), parts.get(b"data")
