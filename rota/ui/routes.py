"""The debugger's routes. Those under /ui are private to the page, and may change in any release."""

from typing import Annotated

from litestar import Router, get
from litestar.handlers import HTTPRouteHandler
from litestar.params import QueryParameter

from rota.explain.explainer import Explainer
from rota.explain.results import SubjectKind
from rota.explain.views import Json
from rota.scheduler.rules.limits import MAX_INTEGER
from rota.ui import page
from rota.ui.cluster import cluster
from rota.ui.inspector import about_event, about_subject, events_around
from rota.ui.log_index import TYPE_NAMES, LogIndex, search
from rota.ui.timeline import Grouping, Timeline, Window

Number = Annotated[int, QueryParameter(ge=0, le=MAX_INTEGER)]
Text = Annotated[str, QueryParameter(max_length=2000)]
Filter = Annotated[str | None, QueryParameter(min_length=1, max_length=2000)]
Flag = Annotated[bool, QueryParameter()]
By = Annotated[Grouping, QueryParameter()]
Kind = Annotated[SubjectKind, QueryParameter()]

_BUCKETS = 120


def router(history: Explainer) -> Router:
    """The app that includes it checks the tokens: all but the page's own files need a reader's."""
    log_index = LogIndex(history)
    data = [*_whole_log(history, log_index), *_one_point(history)]
    private = Router("/ui/data", route_handlers=data, opt={"private": True})
    return Router("/", route_handlers=[page.page, page.static, private], include_in_schema=False)


def _whole_log(history: Explainer, log_index: LogIndex) -> list[HTTPRouteHandler]:
    lines = Timeline(history, log_index)

    @get("/position")
    async def position(when: Text = "end") -> Json:
        return {"position": await history.position_at(when)}

    @get("/outline")
    async def outline() -> Json:
        end = await log_index.catch_up()
        times = [(await history.record(at)).time for at in (1, end)] if end else []
        marks = log_index.clusters(end, _BUCKETS)
        return {"end": end, "times": times, "marks": marks, "types": TYPE_NAMES}

    @get("/mark")
    async def mark(at: Number, forward: Flag) -> Json:
        await log_index.catch_up()
        return {"position": log_index.mark_beside(at, forward=forward)}

    @get("/timeline")
    async def timeline(
        low: Number,
        high: Number,
        by: By = "job",
        job: Filter = None,
        node: Filter = None,
        page: Number = 0,
        seek: Text = "",
    ) -> Json:
        return await lines.page(Window(low, high, by, job, node), page, seek)

    @get("/search")
    async def find(at: Number, text: Text = "") -> list[Json]:
        return await search(history, log_index, text, at)

    return [position, outline, mark, timeline, find]


def _one_point(history: Explainer) -> list[HTTPRouteHandler]:
    @get("/cluster")
    async def nodes(
        at: Number, job: Filter = None, node: Filter = None, page: Number = 0, waiting: Number = 0
    ) -> Json:
        return cluster(await history.state_at(at), job, node, page, waiting)

    @get("/events")
    async def events(
        at: Number, job: Filter = None, node: Filter = None, type: Filter = None
    ) -> Json:
        return await events_around(history, at, job, node, type)

    @get("/event")
    async def event(at: Number) -> Json:
        return await about_event(history, at)

    @get("/why")
    async def why(at: Number, kind: Kind, id: Text) -> Json:
        return await about_subject(history, kind, id, at)

    return [nodes, events, event, why]
