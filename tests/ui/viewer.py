"""Asking the page's routes, in process."""

from contextlib import AsyncExitStack, asynccontextmanager

from rota import History
from rota.server import create_app
from tests.server.harness import TOKENS, http_for


class Viewer:
    def __init__(self, history, app, http):
        self.history, self.app, self.http = history, app, http

    async def __call__(self, route, **query):
        response = await self.http.get(f"/ui/data/{route}", params=query)
        assert response.status_code == 200, response.text
        return response.json()

    async def now(self, route, **query):
        return await self(route, at=await self.history.position_at(), **query)

    async def timeline(self, **query):
        return await self("timeline", **{"low": 0, "high": 10**6, **query})


@asynccontextmanager
async def viewing(source, **options):
    async with AsyncExitStack() as exits:
        if not isinstance(source, History):
            source = await exits.enter_async_context(History(source, **options))
        app = create_app(source, tokens=TOKENS)
        yield Viewer(source, app, await exits.enter_async_context(http_for(app, "viewer")))


def bars(timeline):
    return [bar for group in timeline["groups"] for lane in group["lanes"] for bar in lane["bars"]]
