"""`rota ui`."""

import os
import sys
import threading
from argparse import Namespace

from rota.cli.opening import open_history
from rota.cli.options import Commands, add_command
from rota.cli.output import print_json, say


def register(commands: Commands) -> None:
    parser = add_command(commands, "ui", _ui)
    parser.add_argument("--port", type=int, default=0, help="default: any free one")
    parser.add_argument("--no-open", action="store_true", help="only print the address")
    parser.add_argument("--no-output", action="store_true", help="hide runs' output and tracebacks")


async def _ui(options: Namespace) -> None:
    """Look through a store's history in the browser. It only reads, so the store may be in use.

    rota ui cluster.db
    """
    from rota.server import create_app
    from rota.server.access import viewer_guard
    from rota.server.running import listen, serve, url_of
    from rota.server.tokens import new_secret

    secret = new_secret()
    async with open_history(options) as history:
        guard = viewer_guard(secret, shows_output=not options.no_output)
        app = create_app(history, guard=guard, stream_seconds=None)
        with listen("127.0.0.1", options.port) as listener:
            address = f"{url_of(listener)}/#token={secret}"
            if options.json:
                print_json({"url": address}, indent=None)
            else:
                say(address)
            sys.stdout.flush()
            if not options.no_open and _may_have_browser():
                _open(address)
            await serve(app, listener)


def _may_have_browser() -> bool:
    """With no display, Python would start a text browser in this very terminal."""
    settings = ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")
    return sys.platform in ("darwin", "win32") or any(map(os.environ.get, settings))


def _open(address: str) -> None:
    import webbrowser

    # For some browsers, the call returns only once they are closed.
    threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
