"""The store's own reading methods, on which `RemoteStore` lets a command line ask anything.

The routes are private. A reader learns nothing from them that the records do not tell.
"""

from collections.abc import AsyncIterable, AsyncIterator
from typing import Annotated, Any

import msgspec
from litestar import get
from litestar.handlers import HTTPRouteHandler
from litestar.params import QueryParameter
from litestar.response import Stream

from rota.client.errors import Failure, to_problem
from rota.client.wire import END_OF_LINES
from rota.eventstore import Entry, Piece, RotaError, Tip
from rota.eventstore.contract import PAGE_SIZE
from rota.eventstore.entry import Cut
from rota.projections.reading.log_reader import store_of
from rota.scheduler.rules.limits import MAX_INTEGER
from rota.server.access import ADMINS, OWNERS, READERS
from rota.server.bodies import Call
from rota.server.holds import Holds
from rota.server.log import Types
from rota.server.ownership import Secrets
from rota.server.parameters import Flag, Limit, Name, OptionalName, Position
from rota.server.questions import Digest
from rota.server.source import Source

Bound = Annotated[int | None, QueryParameter(ge=0, le=MAX_INTEGER)]
Microseconds = Annotated[int, QueryParameter(ge=-MAX_INTEGER, le=MAX_INTEGER)]


def store_routes(source: Source, holds: Holds) -> list[HTTPRouteHandler]:
    history, secrets = source.history, Secrets(source)

    @_route("tip", READERS)
    async def tip(past: Bound = None) -> Tip:
        if past is not None:
            with holds.holding():
                await source.wait_past(past)
        return await store_of(history).tip()

    @_route("entries", READERS)
    async def entries(
        after: Position = 0,
        until: Bound = None,
        subject: OptionalName = None,
        types: Types = None,
        limit: Limit = PAGE_SIZE,
        newest_first: Flag = False,
    ) -> list[Entry]:
        span: dict[str, Any] = {"after": after, "until": until, "newest_first": newest_first}
        return await store_of(history).read(subject=subject, types=types, limit=limit, **span)

    @_route("position", READERS)
    async def position(time_us: Microseconds) -> int:
        return await store_of(history).position_at(time_us)

    @_route("snapshots", READERS)
    async def snapshots() -> list[int]:
        return await store_of(history).snapshot_positions()

    @_route("snapshot", READERS)
    async def snapshot(position: Position) -> Stream:
        async def chunks() -> AsyncIterator[bytes]:
            for chunk in await store_of(history).load_snapshot(position):
                yield chunk

        return Stream(_lines(chunks()))

    @_route("cut", READERS)
    async def cut() -> Cut:
        return await store_of(history).cut_point()

    @_route("catalogue", READERS)
    async def catalogue() -> bytes:
        return msgspec.json.encode(await store_of(history).catalogue())

    @_route("base", READERS)
    async def base(after: Position = 0, until: Position = MAX_INTEGER) -> bytes:
        found = await store_of(history).load_base(after=after, until=until)
        return msgspec.json.encode(found or b"")

    @_route("index_fault", ADMINS)
    async def index_fault() -> int:
        return await store_of(history).first_index_fault() or 0

    @_route("salt", ADMINS)
    async def salt() -> bytes:
        return msgspec.json.encode(store_of(history).salt)

    @_route("attachment", OWNERS)
    async def attachment(request: Call, digest: Digest) -> bytes:
        if (content := await store_of(history).attachment(digest)) is not None:
            await secrets.check_attachment(request.user, digest)
        return msgspec.json.encode(content or b"")

    @_route("attachments", ADMINS)
    async def attachments() -> Stream:
        return Stream(_lines(store_of(history).attachments()))

    @_route("output", OWNERS)
    async def output(
        request: Call, run: Position, stream: Name, after: Position = 0
    ) -> list[Piece]:
        if pieces := await store_of(history).read_output(run, stream, after=after):
            await secrets.check_life(request.user, pieces[0].owner, run)
        return pieces

    log = [tip, entries, position, snapshots, snapshot, cut, catalogue, base, index_fault]
    return [*log, salt, attachment, attachments, output]


def _route(name: str, roles: Any) -> get:
    return get(
        f"/v1/store/{name}", opt=roles, media_type="application/json", include_in_schema=False
    )


async def _lines(values: AsyncIterable[object]) -> AsyncIterator[bytes]:
    """The status has been sent by the time that the store fails, so the end says how it went."""
    failure = None
    try:
        async for value in values:
            yield msgspec.json.encode(value) + b"\n"
    except RotaError as error:
        failure = Failure(to_problem(error)[1])
    yield END_OF_LINES + (msgspec.json.encode(failure) if failure else b"")
