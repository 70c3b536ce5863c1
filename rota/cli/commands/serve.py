"""`rota serve`."""

from __future__ import annotations

import asyncio
import os
import signal
import sys
from argparse import Namespace
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from rota.agent import Agent
from rota.cli.commands.agent import (
    add_grace,
    agent_options,
    describes_node,
    drivers_of,
    leave_signals_alone,
    node_of,
    offer,
)
from rota.cli.commands.worker import load_app, worker_settings
from rota.cli.opening import refuse_url
from rota.cli.options import Commands, add_archive, add_command, duration
from rota.cli.output import complain, print_json, say, warn
from rota.cli.servers import TOKEN, leaving_token
from rota.engine import Engine
from rota.eventstore import RotaError
from rota.explain.views import spelt_out
from rota.projections.errors import InvalidInputError
from rota.projections.model.nodes import Node

if TYPE_CHECKING:
    from rota.server import Token
    from rota.server.app import App
    from rota.server.tls import Tls


def register(commands: Commands) -> None:
    parser = add_command(commands, "serve", _serve, url=False)
    add = parser.add_argument
    add("--host", default="127.0.0.1", help="the address to listen on; default: %(default)s")
    add("--port", type=int, default=4747, help="default: %(default)s; 0 picks a free one")
    help = f"a TOML file of tokens. Without it, ${TOKEN} or a new one is the admin's token"
    add("--tokens", metavar="FILE", type=Path, help=help)
    add("--tls-cert", metavar="FILE", type=Path, help="serve HTTPS with this PEM certificate")
    add("--tls-key", metavar="FILE", type=Path, help="its key, if that is in a file of its own")
    add_archive(parser)
    help = "move entries into the archive once they are this old, such as 7d"
    add("--archive-after", metavar="DURATION", type=duration, help=help)
    help = "run the functions of this App here too, and keep its schedules"
    add("--app", metavar="MODULE:APP", help=help)
    add_grace(parser)
    agent_options(parser)


async def _serve(options: Namespace) -> None:
    """Run the scheduler on a store, and serve its HTTP API and its page.

    With a driver or an app, it runs work on this machine too. SIGHUP reads the tokens and the
    certificate again. SIGINT or SIGTERM ends the streams, gives other requests 3 s and closes the
    engine. Several servers can share one store.

    With neither --tokens nor $ROTA_TOKEN, it makes an admin's token and leaves it in a temporary
    file that only its user can read. That user's commands find it there, for a URL on loopback.

    rota serve cluster.db --raw-exec work/
    rota serve work.db --app tasks:app
    rota serve cluster.db --host 0.0.0.0 --tokens tokens.toml --tls-cert c.pem --tls-key k.pem
    """
    from rota.client.address import is_loopback
    from rota.server import create_app
    from rota.server.running import listen, serve, url_of
    from rota.server.tls import Tls

    refuse_url(options.store, "a server runs on the store itself")
    if options.tls_key and not options.tls_cert:
        raise InvalidInputError("--tls-key needs --tls-cert")
    tls = Tls(options.tls_cert, options.tls_key) if options.tls_cert else None
    tokens, made = _tokens(options)
    if options.archive_after is not None and options.archive is None:
        raise InvalidInputError("--archive-after needs --archive")
    os.register_at_fork(after_in_child=leave_signals_alone)
    working = _with_app(options) if options.app else _with_drivers(options)
    async with AsyncExitStack() as exits:
        listener = exits.enter_context(listen(options.host, options.port))
        url = url_of(listener, "https" if tls else "http")
        host, port, *_ = listener.getsockname()
        kept = exits.enter_context(leaving_token(made, host, port)) if made else None
        engine, node = await exits.enter_async_context(working)
        app = create_app(engine, tokens=tokens, stream_seconds=None)
        if (options.tokens or tls) and sys.platform != "win32":
            reload = partial(_reload, app, options.tokens, tls)
            asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, reload)
        if not (tls or is_loopback(url)):
            warn("tokens and secrets will cross the network unencrypted; see --tls-cert")
        _announce(options, url, kept, node)
        await serve(app, listener, tls.context if tls else None)


def _tokens(options: Namespace) -> tuple[list[Token], str | None]:
    """With the admin's secret, if it had to be made."""
    from rota.server.tokens import Role, Token, load_tokens, new_secret

    if options.tokens is not None:
        return load_tokens(options.tokens), None
    given = os.environ.get(TOKEN, "").strip()
    secret = given or new_secret()
    try:
        return [Token("admin", secret, role=Role.ADMIN)], None if given else secret
    except InvalidInputError as error:
        raise InvalidInputError(f"${TOKEN}: {error}") from None


@asynccontextmanager
async def _with_drivers(options: Namespace) -> AsyncIterator[tuple[Engine, Node | None]]:
    engine = Engine(options.store, archive=options.archive, archive_after=options.archive_after)
    if drivers := drivers_of(options):
        agent = Agent(engine, node_of(options), drivers=drivers, grace=options.grace or 0)
        async with engine, agent, _watching(agent.wait, is_only_parent=not options.driver):
            yield engine, agent.node
    elif describes_node(options) or options.grace is not None:
        raise InvalidInputError("a node needs a driver: give --raw-exec DIR, --driver or --app")
    else:
        async with engine:
            yield engine, None


@asynccontextmanager
async def _with_app(options: Namespace) -> AsyncIterator[tuple[Engine, Node | None]]:
    """The app opens the engine, so that its `config` and its archive hold here too."""
    app, settings = load_app(options.app), worker_settings(options)
    if options.archive is not None:
        settings["archive"], settings["archive_after"] = options.archive, options.archive_after
    async with app.open(options.store, **settings), _watching(app.wait, is_only_parent=False):
        yield app.engine, app.node


@asynccontextmanager
async def _watching(
    wait: Callable[[], Awaitable[None]], *, is_only_parent: bool
) -> AsyncIterator[None]:
    """If the agent gives up, as when its node is removed, the server carries on for the others."""
    from rota.agent.orphans import keep_reaping

    async def watch() -> None:
        try:
            await wait()
        except RotaError as error:
            warn(f"this machine takes no more work: {error}")

    with ExitStack() as exits:
        for work in (watch(), keep_reaping(is_only_parent=is_only_parent)):
            exits.callback(asyncio.create_task(work).cancel)
        yield


def _reload(app: App, tokens: Path | None, tls: Tls | None) -> None:
    """Each by itself, so that a bad certificate cannot keep a revoked token alive."""
    from rota.server.tokens import load_tokens

    if tokens is not None:
        with _reading_again("tokens"):
            app.replace_tokens(load_tokens(tokens))
    if tls is not None:
        with _reading_again("certificate"):
            tls.reload()


@contextmanager
def _reading_again(what: str) -> Iterator[None]:
    try:
        yield
    except RotaError as error:
        warn(f"keeping the old {what}: {error}")
    else:
        complain(f"read the {what} again")


def _announce(options: Namespace, url: str, kept: Path | None, node: Node | None) -> None:
    if options.json:
        facts = {"url": url, "token_file": kept and str(kept), "node": spelt_out(node)}
        print_json(facts, indent=None)
    else:
        say(f"serving on {url}")
        if kept is not None:
            say(f"the admin token is in {kept}")
        if node is not None:
            say(offer(node))
    sys.stdout.flush()
