"""Following the log through server-sent events, across lost connections."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing

import anyio

from rota.client.connection import Connection, Query
from rota.client.decoding import decode, decode_record
from rota.eventstore import StoreError, StoreFormatError
from rota.projections.errors import ClosedError
from rota.projections.reading.records import Record

_FIRST_REST_SECONDS, _LONGEST_REST_SECONDS = 0.05, 5.0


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
                    if data is not None and (record := decode_record(data)):
                        yield record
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
