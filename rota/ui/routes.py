"""The debugger's routes. Those under /ui are private to the page, and may change in any release."""

from typing import Annotated

from litestar import Router, get
from litestar.handlers import HTTPRouteHandler
from litestar.params import QueryParameter

from rota.explain.explainer import Explainer
from rota.explain.lookup.commits import commits_away, end_of_commit
from rota.explain.lookup.points import on_day_of
from rota.explain.lookup.subjects import Subject
from rota.explain.results import SubjectKind
from rota.explain.views import Json
from rota.projections.model.state import State
from rota.projections.reading.log_reader import store_of
from rota.scheduler.rules.limits import MAX_INTEGER
from rota.ui import inspector, page
from rota.ui.attention import Attention
from rota.ui.cluster import Page, cluster
from rota.ui.comparison import Comparison
from rota.ui.log_index import LogIndex
from rota.ui.outline import outline
from rota.ui.pipeline import is_in_pipeline, pipeline
from rota.ui.queues import Queues
from rota.ui.search import OF_EACH_KIND, search
from rota.ui.standings import Standings
from rota.ui.timeline import Grouping, Timeline, Window

Number = Annotated[int, QueryParameter(ge=0, le=MAX_INTEGER)]
Index = Annotated[int | None, QueryParameter(ge=0, le=MAX_INTEGER)]
Steps = Annotated[int, QueryParameter(ge=-1000, le=1000)]
More = Annotated[int, QueryParameter(ge=1, le=1000)]  # it multiplies the length of what is cut
Text = Annotated[str, QueryParameter(max_length=2000)]
Filter = Annotated[str | None, QueryParameter(min_length=1, max_length=2000)]
Flag = Annotated[bool, QueryParameter()]
By = Annotated[Grouping, QueryParameter()]
Kind = Annotated[SubjectKind, QueryParameter()]


def router(history: Explainer) -> Router:
    """The app that includes it checks the tokens: all but the page's own files need a reader's."""
    log_index = LogIndex(history)
    parts = (_moves, _whole_log, _one_point, _sharing, _inspection)
    data = [route for part in parts for route in part(history, log_index)]
    private = Router("/ui/data", route_handlers=data, opt={"private": True})
    return Router("/", route_handlers=[page.page, page.static, private], include_in_schema=False)


def _moves(history: Explainer, log_index: LogIndex) -> list[HTTPRouteHandler]:
    """Each answers with the position to go to."""

    @get("/position")
    async def position(when: Text = "end", at: Number = 0) -> Json:
        found = await history.position_at(await on_day_of(history, when, at))
        return {"position": found, "start": await store_of(history).start()}

    @get("/step")
    async def step(at: Number, by: Steps) -> Json:
        return {"position": await commits_away(history, await history.position_at(at), by)}

    @get("/mark")
    async def mark(at: Number, forward: Flag) -> Json:
        await log_index.catch_up()
        if not forward:  # past the marks of the commit that the point is in
            at = await commits_away(history, await history.position_at(at), -1) + 1
        found = log_index.mark_beside(at, forward=forward)
        return {"position": found and await end_of_commit(history, found)}

    return [position, step, mark]


def _whole_log(history: Explainer, log_index: LogIndex) -> list[HTTPRouteHandler]:
    lines, comparison = Timeline(history, log_index), Comparison(history)

    @get("/outline")
    async def rail() -> Json:
        return await outline(history, log_index)

    @get("/timeline")
    async def timeline(
        low: Number,
        high: Number,
        by: By = "job",
        job: Filter = None,
        node: Filter = None,
        page: Number = 0,
        select: Text = "",
        seek: Text = "",  # a selection whose page is wanted
    ) -> Json:
        return await lines.page(
            Window(low, high, by, job, node, seek or select), page, seek=bool(seek)
        )

    @get("/search")
    async def find(at: Number, text: Text = "", more: More = 1) -> list[Json]:
        await log_index.catch_up()
        return await search(
            history, log_index.texts, log_index.lives, text, at, OF_EACH_KIND * more
        )

    @get("/diff")
    async def diff(
        before: Number,
        at: Number,
        job: Filter = None,
        node: Filter = None,
        page: Number = 0,
        more: More = 1,
    ) -> Json:
        return await comparison.page((before, at, job, node), page, more)

    return [rail, timeline, find, diff]


def _one_point(history: Explainer, log_index: LogIndex) -> list[HTTPRouteHandler]:
    troubles, standings = Attention(history, log_index), Standings()

    @get("/cluster")
    async def nodes(
        at: Number,
        job: Filter = None,
        node: Filter = None,
        page: Number = 0,
        waiting: Number = 0,
        seek_node: Text = "",
        seek_job: Text = "",
    ) -> Json:
        family = log_index.family(job) if job and await log_index.catch_up() else None
        pages = Page(page, seek_node), Page(waiting, seek_job)
        return await cluster(history, standings, at, family, node, *pages)

    @get("/attention")
    async def attention(at: Number, page: Number = 0) -> Json:
        state = await _committed(history, at)
        return await troubles.at(state, await standings.at(state), page)

    @get("/pipeline")
    async def graph(at: Number, select: Text = "", more: More = 1) -> Json:
        await log_index.catch_up()
        state = await _committed(history, at)
        return pipeline(log_index.jobs, state, await inspector.job_of(history, state, select), more)

    return [nodes, attention, graph]


def _sharing(history: Explainer, _: LogIndex) -> list[HTTPRouteHandler]:
    shares = Queues(history)

    @get("/queues")
    async def queues(
        low: Number, high: Number, at: Number, page: Number = 0, holds: Number = 0
    ) -> Json:
        return await shares.page(Window(low, high), await _committed(history, at), page, holds)

    return [queues]


def _inspection(history: Explainer, log_index: LogIndex) -> list[HTTPRouteHandler]:
    @get("/events")
    async def events(
        at: Number, job: Filter = None, node: Filter = None, type: Filter = None
    ) -> Json:
        return await inspector.events_around(history, log_index, at, job, node, type)

    @get("/event")
    async def event(at: Number, more: More = 1) -> Json:
        return await inspector.about_event(history, at, more)

    @get("/commit")
    async def commit(at: Number, more: More = 1) -> Json:
        return await inspector.about_commit(history, at, more)

    @get("/why")
    async def why(
        at: Number, kind: Kind, id: Text, more: More = 1, group: Text = "", index: Index = None
    ) -> Json:
        asked = inspector.Asked(Subject(kind, id), at, more, group, index)
        about = await inspector.about_subject(history, asked)
        await log_index.catch_up()
        return about | {"in_pipeline": kind == "job" and is_in_pipeline(log_index.jobs, id, at)}

    return [events, event, commit, why]


async def _committed(history: Explainer, at: int) -> State:
    return await history.state_at(await end_of_commit(history, await history.position_at(at)))
