"""`rota ui` and `rota serve`."""

import os
import sys
import threading
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path
from tempfile import NamedTemporaryFile

from rota.cli.opening import open_history, refuse_url
from rota.cli.options import Commands, add_command
from rota.cli.output import say
from rota.engine import Engine
from rota.projections.errors import InvalidInputError

_VARIABLE = "ROTA_TOKEN"


def register(commands: Commands) -> None:
    parser = add_command(commands, "ui", _ui, json=False)
    parser.add_argument("--port", type=int, default=0, help="default: any free one")
    parser.add_argument("--no-open", action="store_true", help="only print the address")

    parser = add_command(commands, "serve", _serve, url=False, json=False)
    parser.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
    parser.add_argument("--port", type=int, default=4747, help="default: %(default)s; 0 picks one")
    parser.add_argument(
        "--tokens",
        metavar="FILE",
        type=Path,
        help=f"a TOML file of tokens. Without it, ${_VARIABLE} or a new one is the admin's token",
    )


async def _serve(options: Namespace) -> None:
    """Run the scheduler on a store, and serve its HTTP API and its page."""
    from rota.server import Role, Token, create_app
    from rota.server.running import listen, serve, url_of
    from rota.server.tokens import load_tokens, new_secret

    refuse_url(options.store, "a server runs on the store itself")
    made = None
    if options.tokens is not None:
        tokens = load_tokens(options.tokens)
    else:
        if not (secret := os.environ.get(_VARIABLE, "").strip()):
            secret = made = new_secret()
        try:
            tokens = [Token("admin", secret, role=Role.ADMIN)]
        except InvalidInputError as error:
            raise InvalidInputError(f"${_VARIABLE}: {error}") from None
    with listen(options.host, options.port) as listener, ExitStack() as exits:
        kept = None if made is None else _keep(made, exits)
        async with Engine(options.store) as engine:
            app = create_app(engine, tokens=tokens, stream_seconds=None)
            say(f"serving on {url_of(listener)}")
            if kept is not None:
                say(f"the admin token is in {kept}")
            sys.stdout.flush()
            await serve(app, listener)


def _keep(secret: str, exits: ExitStack) -> Path:
    """In a file that only this user can read, since a server's output often ends up in a log."""
    try:
        with NamedTemporaryFile("w", prefix="rota-token-", delete=False) as file:
            exits.callback(Path(file.name).unlink, missing_ok=True)
            file.write(secret)
    except OSError as error:
        cause = f"cannot keep a new token in a file ({error.strerror}); set ${_VARIABLE}"
        raise InvalidInputError(cause) from error
    return Path(file.name)


async def _ui(options: Namespace) -> None:
    """Look through a store's history in the browser. It only reads, so the store may be in use."""
    from rota.server import Role, Token, create_app
    from rota.server.running import listen, serve, url_of
    from rota.server.tokens import new_secret

    secret = new_secret()
    async with open_history(options) as history:
        tokens = [Token("viewer", secret, role=Role.READ)]
        app = create_app(history, tokens=tokens, stream_seconds=None)
        with listen("127.0.0.1", options.port) as listener:
            address = f"{url_of(listener)}/#token={secret}"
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
