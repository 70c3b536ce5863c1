"""The log's records: a page at a time, or as server-sent events."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated, Any

import anyio
import msgspec
from litestar import get
from litestar.handlers import HTTPRouteHandler
from litestar.params import HeaderParameter, QueryParameter
from litestar.response import Stream

from rota.client.wire import HOLD_SECONDS, Page
from rota.eventstore import RotaError
from rota.explain.lookup.points import bound
from rota.explain.views import Json, record_json
from rota.projections.errors import NotFoundError
from rota.projections.reading.records import Record
from rota.scheduler.rules.limits import MAX_INTEGER
from rota.server.access import READERS
from rota.server.holds import Holds
from rota.server.paging import items_of
from rota.server.parameters import PAGE, REPEATABLE, Limit, OptionalName, Point, Position
from rota.server.source import Source

Types = Annotated[list[str] | None, QueryParameter(name=REPEATABLE)]
LastId = Annotated[int | None, HeaderParameter(name="Last-Event-ID", ge=0, le=MAX_INTEGER)]
Filters = dict[str, Any]


def log_routes(source: Source, holds: Holds, stream_seconds: float) -> list[HTTPRouteHandler]:
    history = source.history

    @get("/v1/records", opt=READERS)
    async def records(
        after: Point = None,
        until: Point = None,
        job: OptionalName = None,
        node: OptionalName = None,
        allocation: OptionalName = None,
        types: Types = None,
        actor: OptionalName = None,
        limit: Limit = PAGE,
    ) -> Page:
        """The records past `after` and up to `until` that pass every filter, oldest first."""
        filters = {"job": job, "node": node, "allocation": allocation, "types": types}
        end = await bound(history, until)
        return await _page(source, after, end, {**filters, "actor": actor}, limit)

    @get("/v1/events", opt=READERS, media_type="text/event-stream")
    async def events(
        after: Position = 0,
        last_id: LastId = None,
        job: OptionalName = None,
        node: OptionalName = None,
        allocation: OptionalName = None,
        types: Types = None,
    ) -> Stream:
        """Each record past `after`, or past `Last-Event-ID`, as it is committed."""
        filters = {"job": job, "node": node, "allocation": allocation, "types": types}
        # Bad filters and outages get their status now, since a stream can only fall silent.
        holds.check_open()
        end = await source.last_position()
        await _page(source, end, end, filters, 1)
        start = after if last_id is None else last_id
        if start > end:  # it followed another log, and would skip this one's records unawares
            raise NotFoundError(f"there is no position {start}: the log ends at {end}")
        await _page(source, start, end, filters, 1)  # it may have fallen behind the cut
        messages = _stream(source, holds, filters, start, stream_seconds)
        return Stream(messages, headers={"X-Accel-Buffering": "no"})

    return [records, events]


async def _page(
    source: Source, after: int | str | None, until: int, filters: Filters, limit: int
) -> Page:
    found: list[Record] = []
    following = None
    async for record in source.history.records(after=after, until=until, **filters):
        if len(found) == limit:
            following = found[-1].position
            break
        found.append(record)
    told = list(zip(found, await source.narrator.sentences(found), strict=True))
    return Page(until, await items_of(told, lambda each: record_json(*each)), following)


async def _stream(
    source: Source, holds: Holds, filters: Filters, after: int, seconds: float
) -> AsyncIterator[bytes]:
    """It pulls from the store, so a slow reader holds one page and keeps nobody waiting."""
    deadline, generation = anyio.current_time() + seconds, holds.generation
    yield b"retry: 500\n\n"
    with suppress(RotaError):  # the reader comes back, and is told the cause if it lasts
        while (left := deadline - anyio.current_time()) > 0:
            last = after
            with holds.holding(min(left, HOLD_SECONDS)):
                last = await source.wait_past(after)
            if holds.generation != generation:
                return
            page = await _page(source, after, last, filters, PAGE)
            after = int(page.next or last)
            chunk = b"".join(map(_message, page.items))
            if not page.items or page.items[-1]["position"] != after:
                # A bare id moves the reader past what was filtered out, and keeps proxies awake.
                chunk += b"id: %d\n\n" % after
            yield chunk


def _message(record: Json) -> bytes:
    return b"id: %d\ndata: %b\n\n" % (record["position"], msgspec.json.encode(record))
