"""`rota jobs` and `rota nodes`. On a URL they import neither asyncio nor the model."""

import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Coroutine, Iterator, Sequence
from shutil import get_terminal_size
from time import monotonic
from typing import Any

from rota.cli.options import Commands, add_command, positive
from rota.cli.output import complain, print_json, print_table, say
from rota.cli.servers import is_url, server_settings

Row = dict[str, Any]

_ROWS = 100
_WATCH_SECONDS, _REST_FACTOR, _LONGEST_REST_SECONDS = 1.0, 10, 10.0
_CLEAR = "\x1b[H\x1b[2J"


def register(commands: Commands) -> None:
    parser = _add_common(add_command(commands, "jobs", _jobs))
    parser.add_argument("--status", help="pending, running, succeeded, failed, stopped or dead")
    parser.add_argument("--type", help="service, batch, system or sysbatch")
    parser.add_argument("--queue", help="only those in this queue")
    parser.add_argument("--node", help="only those that hold room on this node")

    parser = _add_common(add_command(commands, "nodes", _nodes))
    parser.add_argument("--status", help="ready, down, disconnected, draining or cordoned")
    parser.add_argument("--pool", help="only those in this pool")
    parser.add_argument("--datacenter", help="only those in this datacenter")


def _add_common(parser: ArgumentParser) -> ArgumentParser:
    parser.add_argument("--name", metavar="GLOB", help="only names that match, such as 'train-*'")
    size, when = parser.add_mutually_exclusive_group(), parser.add_mutually_exclusive_group()
    size.add_argument("--limit", type=positive, metavar="N", help=f"default: {_ROWS} in a table")
    size.add_argument("--all", action="store_true", help="list all, however many there are")
    when.add_argument("--at", metavar="WHEN", help="a position, a time or text like '2h ago'")
    when.add_argument("--watch", action="store_true", help="show it again whenever it changes")
    return parser


def _jobs(options: Namespace) -> Coroutine[Any, Any, None] | None:
    """List the jobs, newest first. One that ended over an hour ago is found with --at.

    rota jobs cluster.db --status failed
    rota jobs http://127.0.0.1:4747 --queue ml --watch
    """
    return _list(_Table(options, "jobs", ("type", "queue", "node"), _job_cells))


def _nodes(options: Namespace) -> Coroutine[Any, Any, None] | None:
    """List the nodes, with what they hold of what they offer.

    rota nodes cluster.db --status draining
    """
    return _list(_Table(options, "nodes", ("pool", "datacenter"), _node_cells))


def _job_cells(job: Row) -> Row:
    is_deploying = job["deployment"] and job["deployment"]["status"] == "running"
    of = "" if job["count"] is None or job["outcome"] else f"/{job['count']}"
    return {
        "job": job["id"],
        "type": job["type"],
        "queue": job["queue"],
        "status": job["outcome"] or ("deploying" if is_deploying else job["status"]),
        "running": f"{job['pending'] + job['running']}{of}",
        "done": job["done"],
        "failed": job["failed"],
        "unplaced": sum(job["unplaced"].values()),
    }


def _node_cells(node: Row) -> Row:
    used, offered = node["used"], node["offered"]
    devices = f"{used['devices'] / 1000:g}/{offered['devices'] // 1000}"
    return {
        "node": node["name"],
        "status": ", ".join(filter(None, (node["status"], node["restriction"]))),
        **{key: node[key] for key in ("pool", "datacenter")},
        "runs": node["allocations"],
        "cpu": f"{used['cpu']}/{offered['cpu']}",
        "memory MB": f"{used['memory_mb']}/{offered['memory_mb']}",
        "devices": devices if offered["devices"] else None,
    }


class _Table:
    def __init__(
        self, options: Namespace, name: str, filters: Sequence[str], cells: Callable[[Row], Row]
    ) -> None:
        self.options, self.name, self._cells = options, name, cells
        self.query = {key: getattr(options, key) for key in ("name", "status", *filters)}
        self._is_screen = options.watch and sys.stdout.isatty() and not options.json
        usual = max(1, get_terminal_size().lines - 3) if self._is_screen else _ROWS
        self.query["limit"] = options.limit or (None if options.all or options.json else usual)
        self._shown: object = None

    def show(self, answer: Row) -> None:
        rows, total, options = answer["items"], answer["total"], self.options
        if (rows, total) == self._shown:
            return
        if self._is_screen or (self._shown and not options.json):
            print(_CLEAR if self._is_screen else "\n", end="")
        self._shown = rows, total
        if options.json:
            print_json(rows, indent=None if options.watch else 2)
        elif lines := [self._cells(row) for row in rows]:
            print_table(list(lines[0]), [list(line.values()) for line in lines])
        else:
            say(f"No {self.name}.")
        sys.stdout.flush()
        if total > len(rows):
            complain(f"these are {len(rows):,} of {total:,} {self.name}; see --all and the filters")


def _list(table: _Table) -> Coroutine[Any, Any, None] | None:
    options = table.options
    if not is_url(options.store):
        return _list_store(table)
    from rota.client.address import Address
    from rota.client.glance import glance

    address = Address(**server_settings(options.store, options.ca_cert))
    for rest in _rests(options.watch):
        time.sleep(rest)
        table.show(glance(address, f"v1/summaries/{table.name}", {"at": options.at, **table.query}))
    return None


async def _list_store(table: _Table) -> None:
    import anyio

    from rota.cli.opening import open_history
    from rota.explain.questions.summaries import SUMMARIES

    async with open_history(table.options) as history:
        for rest in _rests(table.options.watch):
            await anyio.sleep(rest)
            state = await history.state_at(table.options.at)
            table.show(SUMMARIES[table.name](state, **table.query))


def _rests(is_watching: bool) -> Iterator[float]:
    """The pause before each look. It grows with a look's cost, which a server's scheduler pays."""
    rest = 0.0
    while True:
        due = monotonic() + rest
        yield rest
        if not is_watching:
            return
        rest = min(max(_WATCH_SECONDS, _REST_FACTOR * (monotonic() - due)), _LONGEST_REST_SECONDS)
