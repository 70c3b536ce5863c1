"""`rota worker`."""

import asyncio
import os
import pkgutil
import signal
from argparse import Namespace
from contextlib import AsyncExitStack

from rota.agent.waiting import first_of
from rota.cli.commands.agent import (
    add_grace,
    agent_options,
    announce,
    describes_node,
    drivers_of,
    enter_patiently,
    leave_signals_alone,
    node_of,
)
from rota.cli.options import ADDRESS, Commands, add_ca_cert, add_command, loading
from rota.cli.output import warn
from rota.cli.servers import is_url, server_settings
from rota.functions.app import App, Settings
from rota.projections.errors import InvalidInputError

_STANDBY_SECONDS = 0.25


def register(commands: Commands) -> None:
    parser = add_command(commands, "worker", _worker, store=False)
    parser.add_argument("app", metavar="MODULE:APP", help="where the App is, as in tasks:app")
    help = f"a SQLite file, a postgresql:// URL or a server's; default: the app's, or ${ADDRESS}"
    parser.add_argument("--store", metavar="STORE", help=help)
    add_ca_cert(parser)
    add_grace(parser)
    agent_options(parser)


async def _worker(options: Namespace) -> int:
    """Run the functions of an app on this machine, and keep its schedules.

    Workers of one app on one machine split it between them. SIGINT or SIGTERM ends it.

    rota worker tasks:app
    rota worker tasks:app --store https://rota.example.org:4747 --grace 30s
    """
    from rota.agent.orphans import keep_reaping

    app, settings = load_app(options.app), worker_settings(options)
    if not (store := options.store or app.store or os.environ.get(ADDRESS)):
        raise InvalidInputError(f"the app has no store: give --store, or set ${ADDRESS}")
    if store == ":memory:":
        raise InvalidInputError("no other process can submit to :memory:; give another --store")
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    os.register_at_fork(after_in_child=leave_signals_alone)
    async with AsyncExitStack() as exits:
        if isinstance(store, str) and is_url(store):
            from rota.client import Client

            client = Client(**server_settings(store, options.ca_cert))
            store = await exits.enter_async_context(client)

        async def work() -> None:
            await enter_patiently(lambda: app.open(store, **settings), exits)
            await first_of(app.wait(), _tell_when_at_work(app, options))

        await first_of(stop.wait(), work(), keep_reaping(is_only_parent=False))
    return 0


def worker_settings(options: Namespace) -> Settings:
    """What the flags change. The rest stays as the app has it."""
    settings, node = Settings(worker=True, split=True), node_of(options)
    if describes_node(options):
        settings["node"] = node
    if drivers := drivers_of(options):
        settings["drivers"] = drivers
    if options.grace is not None:
        settings["grace"] = options.grace
    return settings


def load_app(target: str) -> App:
    """The app that `MODULE:APP` names. A module's file will do, and `app` is the default."""
    module, _, name = target.partition(":")
    with loading("app", target):
        module = module.removesuffix(".py").removeprefix("./").replace("/", ".")
        app = pkgutil.resolve_name(f"{module}:{name or 'app'}")
    if not isinstance(app, App):
        raise InvalidInputError(f"{target!r} is a {type(app).__name__}, and not Rota's App")
    return app


async def _tell_when_at_work(app: App, options: Namespace) -> None:
    if app.node is None:
        warn("other workers of this app have all of the machine, so this one stands by")
    while (node := app.node) is None:
        await asyncio.sleep(_STANDBY_SECONDS)
    announce(node, options)
    await asyncio.Event().wait()
