"""The `rota` command. It exits with 0, with 1 if a check found something, or 2 on bad input."""

import argparse
import asyncio
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version

from rota.cli import agent, audit, backup, explore, jobs, serve, simulate
from rota.cli.output import complain
from rota.eventstore import RotaError

# Each module's `register` adds its commands.
_MODULES = (simulate, jobs, explore, audit, backup, serve, agent)


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    try:
        status: int = asyncio.run(options.run(options)) or 0
        sys.stdout.flush()
    except RotaError as error:
        complain(str(error))
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as in `rota log STORE | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    return status


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="rota", description="Schedule work, and explain every decision.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=version("rota-scheduler"))
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in _MODULES:
        module.register(commands)
    return parser
