"""The routes about the service itself: health and metrics."""

import anyio
from litestar import Response, get, head
from litestar.handlers import HTTPRouteHandler
from msgspec import Struct

from rota.eventstore import RotaError
from rota.server.access import PUBLIC, READERS
from rota.server.holds import Holds
from rota.server.metrics import CONTENT_TYPE, Metrics
from rota.server.source import Source

_HEALTH_SECONDS = 5


class Health(Struct, frozen=True):
    status: str
    leader: bool

    @property
    def code(self) -> int:
        return 200 if self.status == "ok" else 503


def service_routes(source: Source, holds: Holds) -> list[HTTPRouteHandler]:
    meters = Metrics(source)

    async def examine() -> Health:
        engine = source.engine
        try:
            holds.check_open()
            with anyio.fail_after(_HEALTH_SECONDS):
                await (source.last_position() if engine is None else engine.check_health())
        except (RotaError, TimeoutError):
            return Health("unavailable", leader=False)
        if engine is not None and engine.election_trouble:
            return Health("cannot_lead", leader=False)
        return Health("ok", engine is not None and engine.is_leader)

    @get("/health", opt=PUBLIC)
    async def health() -> Response[Health]:
        """200 if the store and the election work, else 503. It needs no token, so says no more."""
        found = await examine()
        return Response(found, status_code=found.code)

    @head("/health", opt=PUBLIC, include_in_schema=False)
    async def health_status() -> Response[None]:
        return Response(None, status_code=(await examine()).code)

    @get("/metrics", opt=READERS, media_type=CONTENT_TYPE)
    async def metrics() -> bytes:
        """Metrics in Prometheus' text format.

        All but `rota_commit_seconds` and `rota_leader` come from the log. They survive restarts
        and are the same in every process on a store, so aggregate them with `max`, not `sum`. A
        process's first scrape reads the whole log. If it is cut short, the next carries on.
        """
        return await meters.scrape()

    return [health, health_status, metrics]
