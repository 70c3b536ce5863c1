"""The log's records: a page at a time, or as server-sent events."""

from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

import anyio
import msgspec
from litestar import get
from litestar.handlers import HTTPRouteHandler
from litestar.params import HeaderParameter, QueryParameter
from litestar.response import Stream
from msgspec import Struct

from rota.client.wire import HOLD_SECONDS
from rota.eventstore import RotaError
from rota.projections.errors import InvalidInputError
from rota.projections.fold import EVENT_TYPES
from rota.projections.records import Record
from rota.scheduler import arguments as check
from rota.scheduler.limits import MAX_INTEGER, shown
from rota.server.access import READERS
from rota.server.holds import Holds
from rota.server.parameters import PAGE, Limit, OptionalName, Position
from rota.server.source import Source

Types = Annotated[list[str] | None, QueryParameter(name="type")]
LastId = Annotated[int | None, HeaderParameter(name="Last-Event-ID", ge=0, le=MAX_INTEGER)]

_TYPE_NAMES = frozenset(kind.__name__ for kind in EVENT_TYPES)
_STREAM_PAGE = 200


class RecordPage(Struct, frozen=True):
    """`next` is the `after` of the following page, and null if this one is the last."""

    position: int
    items: list[Record]
    next: int | None


@dataclass(frozen=True)
class _Selection:
    job: str | None
    node: str | None
    allocation: str | None
    types: Sequence[str] | None

    def __post_init__(self) -> None:
        for name in (self.job, self.node, self.allocation):
            check.optional_name(name, "a filter")
        if unknown := [name for name in self.types or () if name not in _TYPE_NAMES]:
            raise InvalidInputError(f"there is no type of event {shown(unknown[0])}")

    async def page(self, source: Source, after: int, until: int, limit: int) -> RecordPage:
        found: list[Record] = []
        async for record in source.history.records(after=after, until=until, **vars(self)):
            if len(found) == limit:
                return RecordPage(until, found, found[-1].position)
            found.append(record)
        return RecordPage(until, found, None)


def log_routes(source: Source, holds: Holds, stream_seconds: float) -> list[HTTPRouteHandler]:
    @get("/v1/records", opt=READERS)
    async def records(
        after: Position = 0,
        until: Position = MAX_INTEGER,
        job: OptionalName = None,
        node: OptionalName = None,
        allocation: OptionalName = None,
        types: Types = None,
        limit: Limit = PAGE,
    ) -> RecordPage:
        """The records with `after < position <= until` that pass every filter, oldest first."""
        selection = _Selection(job, node, allocation, types)
        return await selection.page(source, after, min(until, await source.last_position()), limit)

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
        selection = _Selection(job, node, allocation, types)
        holds.check_open()
        await source.last_position()  # an outage is told with a status, while that is possible
        start = after if last_id is None else last_id
        messages = _stream(source, holds, selection, start, stream_seconds)
        return Stream(messages, headers={"X-Accel-Buffering": "no"})

    return [records, events]


async def _stream(
    source: Source, holds: Holds, selection: _Selection, after: int, seconds: float
) -> AsyncIterator[bytes]:
    """It pulls from the store, so a slow reader holds one page and keeps nobody waiting."""
    deadline = anyio.current_time() + seconds
    yield b"retry: 500\n\n"
    with suppress(RotaError):  # the reader comes back, and is told the cause if it lasts
        while (left := deadline - anyio.current_time()) > 0:
            last = after
            with holds.holding(min(left, HOLD_SECONDS)):
                last = await source.wait_past(after)
            page = await selection.page(source, after, last, _STREAM_PAGE)
            after = page.next or last
            # A bare id moves the reader past what was filtered out, and keeps proxies awake.
            moved = not page.items or page.items[-1].position != after
            yield b"".join(map(_message, page.items)) + b"id: %d\n\n" % after * moved


def _message(record: Record) -> bytes:
    return b"id: %d\ndata: %b\n\n" % (record.position, msgspec.json.encode(record))
