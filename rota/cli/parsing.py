"""From the words typed to one command's options."""

import os
import sys
from argparse import SUPPRESS, Action, ArgumentParser, Namespace
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module
from typing import Any, NoReturn

from rota.cli.options import ADDRESS, Commands
from rota.cli.output import suggestion
from rota.cli.table import COMMANDS, overview
from rota.explain.wording.escaping import printable


class _UsageError(Exception):
    pass


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise _UsageError(message)

    def refuse(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {printable(message)}\nSee `{self.prog} --help`.\n")


class _Version(Action):
    def __call__(self, parser: ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(version("rota-scheduler"))
        parser.exit()


def parse(words: list[str]) -> Namespace:
    """It exits after help, and on words that make no sense."""
    name = next(iter(words), None)
    if name is None or name in ("-h", "--help") or words == ["help"]:
        print(overview(), end="", file=sys.stdout if name else sys.stderr)
        sys.exit(0 if name else 2)
    if name == "help":
        return parse([words[1], "--help"])
    top, commands = _parsers([COMMANDS[name].module] if name in COMMANDS else [])
    if name not in COMMANDS:
        if name == "--version":
            top.parse_args([name])
        top.refuse(f"there is no command {name!r}{suggestion(name, [*COMMANDS, '--version'])}")
    parser: Any = commands.choices[name]
    try:
        return _with_address(parser, words[1:])
    except _UsageError as error:
        raise parser.refuse(str(error)) from None


def build_parser() -> ArgumentParser:
    """With every command, which takes a while."""
    return _parsers(dict.fromkeys(row.module for row in COMMANDS.values()))[0]


def _parsers(modules: Iterable[str]) -> tuple[_Parser, Commands]:
    parser = _Parser(prog="rota", allow_abbrev=False)
    parser.add_argument("--version", action=_Version, nargs=0, default=SUPPRESS)
    commands: Any = parser.add_subparsers(metavar="COMMAND", required=True)
    for module in modules:
        import_module(f"rota.cli.commands.{module}").register(commands)
    return parser, commands


def _with_address(parser: ArgumentParser, words: list[str]) -> Namespace:
    """The variable stands in for a STORE that is left out.

    Words that make sense with and without it, like `diff 3 7`, name a store only if it is there.
    """
    address = os.environ.get(ADDRESS, "").strip()
    if not (address and parser.get_default("takes_address")):
        return _read(parser, words)
    as_typed = None
    with suppress(_UsageError):
        as_typed = _read(parser, words)
        if "store" not in as_typed or _is_store(as_typed.store):
            return as_typed
    try:
        return _read(parser, [address, *words])
    except _UsageError:
        if as_typed is None and not (words and "://" in words[0]):
            raise
    return _read(parser, words)


def _is_store(word: str) -> bool:
    return "://" in word or word == ":memory:" or os.path.isfile(word)


def _read(parser: ArgumentParser, words: list[str]) -> Namespace:
    """A command with a `program` gets all that follows `--` untouched, which argparse would not."""
    start = Namespace()
    if parser.get_default("program") is not None and "--" in words:
        cut = words.index("--")
        words, start.program = words[:cut], words[cut + 1 :]
    # Else an optional word cannot follow a flag. That way of parsing loses `--`, though.
    mixed = parser.get_default("takes_address") and "--" not in words
    read = parser.parse_known_intermixed_args if mixed else parser.parse_known_args
    options, rest = read(words, start)
    if rest:
        flags = parser._option_string_actions  # noqa: SLF001
        hint = suggestion(rest[0].partition("=")[0], flags) if rest[0].startswith("--") else ""
        if not hint and parser.get_default("program") is not None and not options.program:
            hint = "; the command to run goes after `--`"
        parser.error(f"unrecognized arguments: {' '.join(rest)}{hint}")
    return options
