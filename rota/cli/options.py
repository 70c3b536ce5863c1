"""What the commands' arguments have in common."""

import os
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace, _SubParsersAction
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from rota.projections.errors import InvalidInputError
from rota.scheduler.user_code import describe_error, only_exceptions

Commands: TypeAlias = "_SubParsersAction[ArgumentParser]"
Run = Callable[[Namespace], Coroutine[Any, Any, int | None]]


def add_command(
    commands: Commands, name: str, run: Run, *, store: bool = True, json: bool = True
) -> ArgumentParser:
    """`run`'s docstring is the command's help. It returns an exit status if that may not be 0."""
    parser = commands.add_parser(
        name, help=run.__doc__, description=run.__doc__, allow_abbrev=False
    )
    parser.set_defaults(run=run)
    if store:
        parser.add_argument("store", metavar="STORE", help="a SQLite file or a postgresql:// URL")
    if json:
        parser.add_argument("--json", action="store_true", help="print JSON")
    return parser


def pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name, value


@contextmanager
def loading(what: str, name: str) -> Iterator[None]:
    """For code that an option names. As with `python -m`, the current folder is searched first."""
    if sys.path[:1] != [os.getcwd()]:
        sys.path.insert(0, os.getcwd())
    try:
        with only_exceptions():
            yield
    except Exception as error:  # it is the user's code, and may raise anything
        cause = describe_error(error)
        raise InvalidInputError(f"the {what} {name!r} cannot be loaded: {cause}") from error
