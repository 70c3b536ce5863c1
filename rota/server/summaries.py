"""The tables of `rota jobs` and `rota nodes`."""

from functools import partial
from typing import Annotated

import msgspec
from litestar import get
from litestar.handlers import HTTPRouteHandler
from litestar.params import QueryParameter

from rota.eventstore.tasks import in_thread
from rota.explain.questions.summaries import SUMMARIES
from rota.scheduler.rules.limits import MAX_INTEGER
from rota.server.access import READERS
from rota.server.parameters import OptionalName, Point
from rota.server.source import Source

Most = Annotated[int | None, QueryParameter(ge=1, le=MAX_INTEGER)]


def summary_routes(source: Source) -> list[HTTPRouteHandler]:
    async def answer(table: str, at: str | None, **filters: object) -> bytes:
        state = await source.state_at(at)
        return msgspec.json.encode(await in_thread(partial(SUMMARIES[table], state, **filters)))

    @get("/v1/summaries/jobs", opt=READERS, media_type="application/json")
    async def job_summaries(
        at: Point = None,
        id: OptionalName = None,
        name: OptionalName = None,
        status: OptionalName = None,
        type: OptionalName = None,
        queue: OptionalName = None,
        node: OptionalName = None,
        limit: Most = None,
    ) -> bytes:
        """A short row for each job that passes the filters, newest first, and their total."""
        kinds = {"status": status, "type": type, "queue": queue}
        return await answer("jobs", at, id=id, name=name, node=node, limit=limit, **kinds)

    @get("/v1/summaries/nodes", opt=READERS, media_type="application/json")
    async def node_summaries(
        at: Point = None,
        id: OptionalName = None,
        name: OptionalName = None,
        status: OptionalName = None,
        pool: OptionalName = None,
        datacenter: OptionalName = None,
        limit: Most = None,
    ) -> bytes:
        """A short row for each node that passes the filters, by name, and their total."""
        kinds = {"status": status, "pool": pool, "datacenter": datacenter}
        return await answer("nodes", at, id=id, name=name, limit=limit, **kinds)

    return [job_summaries, node_summaries]
