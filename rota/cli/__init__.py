"""The `rota` command. It exits with 0, with 1 if a check found something, or 2 on bad input."""

import os
import sys
from collections.abc import Coroutine, Sequence
from io import TextIOWrapper

from rota.cli.output import complain
from rota.cli.parsing import build_parser, parse
from rota.eventstore.errors import RotaError

__all__ = ["build_parser", "main"]


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, TextIOWrapper):  # a name or a task's output may hold any character
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            options = parse(list(sys.argv[1:] if arguments is None else arguments))
            if isinstance(status := options.run(options), Coroutine):
                import asyncio

                status = asyncio.run(status)
        finally:
            sys.stdout.flush()
    except RotaError as error:
        complain(str(error))
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as in `rota log STORE | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    return int(status or 0)
