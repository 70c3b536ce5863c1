"""`rota agent`."""

import asyncio
import logging
import os
import pkgutil
import signal
import sys
from argparse import ArgumentTypeError, Namespace
from contextlib import AsyncExitStack
from datetime import timedelta
from pathlib import Path
from typing import Any

import anyio
from msgspec.structs import replace

from rota.agent import Agent, RawExec
from rota.agent.drivers import Driver
from rota.agent.gpus import card_ids
from rota.agent.waiting import first_of
from rota.cli.options import Commands, add_command, loading, pair
from rota.cli.output import say, warn
from rota.eventstore import StoreError
from rota.projections.errors import InvalidInputError
from rota.projections.model.durations import parse_duration
from rota.projections.model.nodes import Device, Node

_VARIABLE = "ROTA_TOKEN"
_START_SECONDS, _RETRY_SECONDS = 10.0, 0.25  # a server that starts with it needs a moment
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_NODE_FLAGS = ("name", "cpu", "memory_mb", "datacenter", "pool", "node_class", "heartbeat_ttl")


def register(commands: Commands) -> None:
    add = add_command(commands, "agent", _agent, store=False, json=False).add_argument
    add("urls", metavar="URL", nargs="+", help=f"servers of one cluster; the token is ${_VARIABLE}")
    add("--raw-exec", metavar="DIR", type=Path, help="run subprocesses, with their files in DIR")
    pairs: dict[str, Any] = {"type": pair, "action": "append", "default": []}
    add("--driver", metavar="NAME=MODULE:FUNCTION", help="add an async function", **pairs)
    add("--name", help="default: the host's name")
    add("--cpu", type=int, help="default: 1000 for each core")
    add("--memory-mb", type=int, help="default: all of it")
    add("--datacenter", help="default: dc1")
    add("--pool", help="default: default")
    add("--node-class", help="for constraints on ${node.class}")
    add("--address", help="the IP address that tasks are told for their ports")
    add("--meta", metavar="KEY=VALUE", help="for constraints on ${meta.KEY}", **pairs)
    add("--device", metavar="VENDOR/TYPE/MODEL=COUNT", help="offer devices", **pairs)
    add("--heartbeat-ttl", metavar="DURATION", type=_duration, help="default: 15s")


async def _agent(options: Namespace) -> int:
    """Offer this machine to a cluster, and run what is placed on it."""
    from rota.agent.orphans import keep_reaping
    from rota.client import Client

    node, drivers = _node(options), _drivers(options)
    card_ids(node, os.environ)  # to refuse now what every task would fail on
    if not (token := os.environ.get(_VARIABLE, "").strip()):
        raise InvalidInputError(f"set ${_VARIABLE} to a token of the role agent or admin")
    logging.getLogger("rota.agent").addHandler(_Complaints(logging.WARNING))
    stop = asyncio.Event()
    for number in _STOP_SIGNALS:
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    os.register_at_fork(after_in_child=_leave_signals_alone)
    async with AsyncExitStack() as exits:
        clients = [await exits.enter_async_context(Client(u, token=token)) for u in options.urls]
        agent = Agent(clients, node, drivers=drivers)
        reaping = keep_reaping(is_only_parent=not options.driver)
        await first_of(stop.wait(), _run(agent, exits), reaping)
    return 0


def _leave_signals_alone() -> None:
    """Else a driver's forked worker ignores SIGTERM, and passes it on to the agent's loop."""
    signal.set_wakeup_fd(-1)
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_DFL)


async def _run(agent: Agent, exits: AsyncExitStack) -> None:
    deadline, warned = anyio.current_time() + _START_SECONDS, False
    while True:
        try:
            await exits.enter_async_context(agent)
            break
        except StoreError as error:
            if anyio.current_time() > deadline:
                raise
            if not warned:
                warn(f"{error}; trying for {_START_SECONDS:g} s")
            warned = True
            await anyio.sleep(_RETRY_SECONDS)
    node = agent.node
    say(f"node {node.name} offers {node.cpu} cpu and {node.memory_mb} MB")
    sys.stdout.flush()
    await agent.wait()


def _node(options: Namespace) -> Node:
    from rota.agent.machine import this_machine

    node = this_machine()
    given = {name: value for name in _NODE_FLAGS if (value := getattr(options, name)) is not None}
    address = {"unique.network.ip-address": options.address} if options.address else {}
    return replace(
        node,
        **given,
        attributes={**node.attributes, **address},
        meta=dict(options.meta),
        devices=[_device(name, count) for name, count in options.device],
    )


def _device(name: str, count: str) -> Device:
    try:
        return Device(name, count=int(count))
    except ValueError:
        raise InvalidInputError(f"--device {name}: {count!r} is not a count") from None


def _drivers(options: Namespace) -> dict[str, Driver]:
    drivers = {name: _imported(target) for name, target in options.driver}
    if options.raw_exec is not None:
        drivers["raw_exec"] = RawExec(options.raw_exec)
    if not drivers:
        raise InvalidInputError("the agent has no driver: give --raw-exec DIR, or --driver")
    return drivers


def _imported(target: str) -> Driver:
    with loading("driver", target):
        driver: Driver = pkgutil.resolve_name(target)
    return driver


def _duration(text: str) -> timedelta:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


class _Complaints(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if not getattr(record, "is_raised", False):  # that one ends the command, and is told then
            warn(record.getMessage())
