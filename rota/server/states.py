"""The state, now or at any past point: a summary, each table in pages, and single rows."""

from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from litestar import get
from litestar.handlers import HTTPRouteHandler

from rota.client.wire import Page
from rota.eventstore.tasks import in_thread
from rota.explain import views
from rota.explain.views import Json
from rota.projections.model.state import State
from rota.server.access import READERS
from rota.server.paging import items_of
from rota.server.parameters import PAGE, Limit, Name, OptionalName, Point
from rota.server.source import Source

_KEPT_LISTINGS = 4


@dataclass(frozen=True)
class _Table:
    """`order` is the sort key of an id."""

    name: str
    rows: Callable[[State], Mapping[str, Any]]
    view: Callable[[Any, State], Json]
    order: Callable[[str], Any] = str
    id_of: Callable[[Any], str] = attrgetter("id")

    def ids(self, state: State, job: str | None, node: str | None) -> list[str]:
        if job is None and node is None:
            # One by one, since a single call into a large map would keep the loop from the GIL.
            return sorted((id for id in self.rows(state)), key=self.order)
        chosen = getattr(views.select(state, job, node), self.name)
        return sorted(map(self.id_of, chosen), key=self.order)


_TABLES = (
    _Table("nodes", attrgetter("nodes"), views.node_json, id_of=attrgetter("name")),
    _Table("jobs", attrgetter("jobs"), views.job_json),
    _Table(
        "allocations",
        attrgetter("allocations_by_id"),
        lambda row, _: views.allocation_json(row),
        views.by_age,
    ),
    _Table(
        "evaluations",
        attrgetter("evaluations"),
        lambda row, _: views.evaluation_json(row),
        views.by_age,
    ),
)


def state_routes(source: Source) -> list[HTTPRouteHandler]:
    @get("/v1/state", opt=READERS)
    async def state(at: Point = None) -> Json:
        """The position, time and settings, and how many rows each table has."""
        then = await source.state_at(at)
        return {
            "position": then.position,
            "time": then.time,
            "epoch": then.epoch,
            "config": views.spelt_out(then.config),
            "counts": {table.name: len(table.rows(then)) for table in _TABLES},
        }

    @get("/v1/job", opt=READERS)
    async def job(id: Name, at: Point = None) -> Json:
        """One job."""
        state = await source.state_at(at)
        return views.job_json(state.job(id), state)

    @get("/v1/node", opt=READERS)
    async def node(name: Name, at: Point = None) -> Json:
        """One node."""
        then = await source.state_at(at)
        return views.node_json(then.node(name), then)

    @get("/v1/allocation", opt=READERS)
    async def allocation(id: Name, at: Point = None) -> Json:
        """One allocation."""
        return views.allocation_json((await source.state_at(at)).allocation(id))

    return [state, job, node, allocation, *(_table_route(source, table) for table in _TABLES)]


def _table_route(source: Source, table: _Table) -> HTTPRouteHandler:
    listings: deque[tuple[object, list[str]]] = deque(maxlen=_KEPT_LISTINGS)

    async def page(
        at: Point = None,
        job: OptionalName = None,
        node: OptionalName = None,
        after: OptionalName = None,
        limit: Limit = PAGE,
    ) -> Page:
        state = await source.state_at(at)
        asked = (state.position, job, node)
        ids = next((ids for known, ids in listings if known == asked), None)
        if ids is None:
            ids = await in_thread(table.ids, state, job, node)
            listings.append((asked, ids))
        start = 0 if after is None else bisect_right(ids, table.order(after), key=table.order)
        chosen, rows = ids[start : start + limit], table.rows(state)
        following = chosen[-1] if start + limit < len(ids) else None
        items = await items_of(chosen, lambda id: table.view(rows[id], state))
        return Page(state.position, items, following)

    page.__name__ = table.name
    page.__doc__ = f"A page of the {table.name}. For the next, pass `next` as `after`."
    return get(f"/v1/{table.name}", opt=READERS)(page)
