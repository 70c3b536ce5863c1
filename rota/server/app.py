"""The ASGI app."""

import math
from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from typing import Any, cast

from litestar import Litestar
from litestar.datastructures import ResponseHeader
from litestar.types import ControllerRouterHandler

from rota.client.wire import HOLD_SECONDS
from rota.engine import Engine, History
from rota.projections.errors import InvalidInputError
from rota.scheduler.rules.limits import MAX_ITEMS_BYTES, MAX_SPEC_BYTES
from rota.server.access import HOST_SCOPE, Gate, Guard
from rota.server.bodies import StrictRequest, answer_failure
from rota.server.commands import command_routes
from rota.server.first_release import fit_answer
from rota.server.holds import Holds
from rota.server.log import log_routes
from rota.server.ownership import Secrets
from rota.server.parameters import refuse_unknown
from rota.server.questions import question_routes
from rota.server.schema import schema_route
from rota.server.service import service_routes
from rota.server.source import Source
from rota.server.states import state_routes
from rota.server.store import store_routes
from rota.server.summaries import summary_routes
from rota.server.tokens import Keyring, Token
from rota.server.work import agent_routes, outcome_routes
from rota.ui.routes import router

Scope = MutableMapping[str, Any]

_BODY_BYTES = MAX_SPEC_BYTES + 2**20
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


class App:
    """An ASGI app. It owns no task and needs no lifespan, so it can be mounted anywhere."""

    def __init__(self, litestar: Litestar, gate: Gate, holds: Holds) -> None:
        self._litestar, self._gate, self._holds = litestar, gate, holds

    async def __call__(
        self,
        scope: Scope,
        receive: Callable[[], Awaitable[Any]],
        send: Callable[[Any], Awaitable[None]],
    ) -> None:
        if scope["type"] != "lifespan":
            scope = _own_scope(scope)
            route = scope["path"].removeprefix(scope.get("root_path", ""))
            send = fit_answer(send, route, scope["headers"])
        await self._litestar(cast(Any, scope), receive, send)

    def replace_tokens(self, tokens: Iterable[Token]) -> None:
        """Accept these from now on. Open event streams end, and their readers are checked again."""
        self._gate.accept(Keyring(tokens))
        self._holds.generation += 1

    def end_streams(self) -> None:
        """End event streams and waiting requests, and refuse new ones, ahead of a shutdown."""
        self._holds.end()


def create_app(
    source: Engine | History,
    *,
    tokens: Iterable[Token] = (),
    guard: Guard | None = None,
    max_body_bytes: int = _BODY_BYTES,
    stream_seconds: float | None = HOLD_SECONDS,
) -> App:
    """Make an ASGI app that serves an engine, or a history with the reading routes only.

    - `tokens` say who may call. Tokens, a guard or both are required.
    - `guard` is the host's own check, for requests that bring none of the tokens. It is an async
      function of the ASGI scope, which returns a `Caller`, or None for a 401. A `RotaError` that it
      raises gets its status, and any other error is a 500.
    - A body over `max_body_bytes` gets 413, and is not read to its end. At the default, a body with
      jobs may be larger by their items.
    - An event stream is ended after `stream_seconds`, and its reader reconnects, because a web
      server waits for every open request before it shuts down. None means no limit.

    The host opens and closes the engine, and while that is not open the app answers 503. The app
    owns no task and needs no lifespan. It leaves the host's logging and Prometheus registry alone,
    and logs to `rota`. It has two methods:

    - `replace_tokens(tokens)` accepts these from now on.
    - `end_streams()` ends all streams and waiting requests at once, ahead of a shutdown.
    """
    if not isinstance(source, Engine | History):
        raise InvalidInputError("create_app serves an Engine or a History")
    gate, holds = Gate(Keyring(tokens), guard), Holds()
    seconds = math.inf if stream_seconds is None else stream_seconds
    if not (max_body_bytes > 0 and seconds > 0):
        raise InvalidInputError("max_body_bytes and stream_seconds must be above 0")
    job_bytes = max_body_bytes + MAX_ITEMS_BYTES * (max_body_bytes == _BODY_BYTES)
    litestar = Litestar(
        _routes(Source(source), holds, seconds, job_bytes),
        guards=[gate.admit, refuse_unknown],
        request_class=StrictRequest,
        request_max_body_size=max_body_bytes,
        response_headers=[ResponseHeader(name, value=value) for name, value in _HEADERS.items()],
        exception_handlers={Exception: answer_failure},
        openapi_config=None,
        # Left alone, these would replace the host's logging and obey LITESTAR_ variables.
        logging_config=None,
        debug=False,
        pdb_on_exception=False,
    )
    return App(litestar, gate, holds)


def _routes(
    source: Source, holds: Holds, stream_seconds: float, job_bytes: int
) -> list[ControllerRouterHandler]:
    routes = [
        *service_routes(source, holds),
        *state_routes(source),
        *summary_routes(source),
        *question_routes(source),
        *log_routes(source, holds, stream_seconds),
        *store_routes(source, holds),
    ]
    if (engine := source.engine) is not None:
        routes += [
            *command_routes(engine, job_bytes),
            *agent_routes(engine, holds),
            *outcome_routes(engine, holds, Secrets(source)),
        ]
    return [*routes, schema_route(routes), router(source.history)]


def _own_scope(scope: Scope) -> Scope:
    """A copy for Litestar, which overwrites entries that the host's middleware still needs."""
    path, root = scope["path"], scope.get("root_path", "")
    # Behind a proxy that strips the host's own prefix, the path starts with just the mount's.
    mount = root.removeprefix(scope.get("app_root_path", ""))
    for prefix in (root, mount):
        if f"{path}/".startswith(f"{prefix}/"):
            path = path.removeprefix(prefix)
            break
    return {**scope, "path": root + path, "path_params": {}, "state": {}, HOST_SCOPE: scope}
