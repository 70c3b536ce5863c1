"""The `rota` command.

`STORE` is a SQLite file, a `postgresql://` URL or a server's URL, and the output is the same for
each. Join several servers of one cluster with commas. When one fails, the command goes to the
next, and still takes effect only once. Only `serve`, `submit` and `run` create a missing store.

On a file that no server has open, a command that makes work for the scheduler runs the built-in
one for a moment. On a URL, `state`, `log`, `diff`, `bisect`, `plan`, `verify`, `whatif`, `export`,
`backup` and `ui` fetch the log and work locally, so they need the server's release or a newer one.

| Variable | Meaning |
| --- | --- |
| `ROTA_ADDR` | Stands in for a `STORE` that is left out. |
| `ROTA_TOKEN` | The token for a server. |
| `ROTA_CA_CERT` | The PEM file of a private CA that signed the server's certificate. |
| `NO_COLOR` | Turns all styling off. |

`WHEN` is a position such as `1200`, an ISO 8601 time (in UTC unless it names a zone), a time of
day such as `14:05:00`, text such as `15m ago`, or `now`. `DURATION` is seconds, or text such as
`1h30m`. With `--json`, a command that follows something prints a line of JSON at a time.

| Exit status | Meaning |
| --- | --- |
| 0 | It worked, or the reader closed the pipe. |
| 1 | The job failed or was stopped, a deployment failed, or a check found a fault. |
| 2 | Bad input, a refusal, or no answer from the server. Standard error gives the cause. |
| 124 | `wait` timed out. |
| 130 | Ctrl-C was pressed. |
"""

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
