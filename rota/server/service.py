"""The routes about the service itself: health and metrics."""

import anyio
from litestar import Response, get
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


def service_routes(source: Source, holds: Holds) -> list[HTTPRouteHandler]:
    meters = Metrics(source)

    @get("/health", opt=PUBLIC)
    async def health() -> Response[Health]:
        """200 if the store answers, else 503. It needs no token, and so gives no cause."""
        try:
            holds.check_open()
            with anyio.fail_after(_HEALTH_SECONDS):
                await source.last_position()
        except (RotaError, TimeoutError):
            return Response(Health("unavailable", leader=False), status_code=503)
        return Response(Health("ok", source.engine is not None and source.engine.is_leader))

    @get("/metrics", opt=READERS, media_type=CONTENT_TYPE)
    async def metrics() -> bytes:
        """Metrics in Prometheus' text format."""
        return await meters.scrape()

    return [health, metrics]
