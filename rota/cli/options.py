"""What the commands' arguments have in common."""

import os
import sys
from argparse import (
    ArgumentParser,
    ArgumentTypeError,
    Namespace,
    RawDescriptionHelpFormatter,
    _SubParsersAction,
)
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeAlias

from rota.cli.table import COMMANDS
from rota.projections.errors import InvalidInputError

ADDRESS = "ROTA_ADDR"

Commands: TypeAlias = "_SubParsersAction[ArgumentParser]"
Run = Callable[[Namespace], Coroutine[Any, Any, int | None] | int | None]


def add_command(
    commands: Commands,
    name: str,
    run: Run,
    *,
    store: bool = True,
    url: bool = True,
    json: bool = True,
) -> ArgumentParser:
    """`run` returns an exit status if that may not be 0. With `url`, STORE may be a server.

    Its docstring is the command's help, and lines in it that start with `rota` are the examples.
    """
    lines = [line.strip() for line in (run.__doc__ or "").splitlines()]
    examples = "".join(f"\n  {line}" for line in lines if line.startswith("rota "))
    parser = commands.add_parser(
        name,
        help=COMMANDS[name].summary,
        description="\n".join(line for line in lines if not line.startswith("rota ")),
        epilog=examples and f"examples:{examples}",
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.set_defaults(run=run, takes_address=store and url)
    if store:
        servers = f", or servers' URLs joined by commas; default: ${ADDRESS}" * url
        help = f"a SQLite file or a postgresql:// URL{servers}"
        parser.add_argument("store", metavar="STORE", help=help)
    if store and url:
        add_ca_cert(parser)
        add_archive(parser)
    if json:
        parser.add_argument("--json", action="store_true", help="print JSON")
    return parser


def add_ca_cert(parser: ArgumentParser) -> None:
    help = "the CA that signed the server's certificate; default: $ROTA_CA_CERT"
    parser.add_argument("--ca-cert", metavar="FILE", help=help)


def add_archive(parser: ArgumentParser) -> None:
    help = "the folder of the store's archive, to reach what was moved there"
    parser.add_argument("--archive", metavar="DIR", help=help)


def add_caller(parser: ArgumentParser, *, key: bool = True) -> None:
    help = "who the log says did it. A server records the token's name instead"
    parser.add_argument("--actor", default="cli", help=help)
    if key:
        parser.add_argument("--key", help="repeated under the same key, it has no second effect")


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def duration(text: str) -> timedelta:
    """Seconds, or text such as `1h30m`."""
    from rota.projections.model.durations import parse_duration

    try:
        return parse_duration(f"{text}s" if text.replace(".", "", 1).isdecimal() else text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name, value


@contextmanager
def loading(what: str, name: str) -> Iterator[None]:
    """For code that an option names. As with `python -m`, the current folder is searched first."""
    from rota.scheduler.user_code import describe_error, only_exceptions

    if sys.path[:1] != [os.getcwd()]:
        sys.path.insert(0, os.getcwd())
    try:
        with only_exceptions():
            yield
    except Exception as error:  # it is the user's code, and may raise anything
        cause = describe_error(error)
        raise InvalidInputError(f"the {what} {name!r} cannot be loaded: {cause}") from error
