"""`rota agent`, and the options of every command that runs an agent."""

import asyncio
import logging
import os
import pkgutil
import signal
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from pathlib import Path
from ssl import SSLCertVerificationError
from typing import Any

import anyio
from msgspec.structs import replace

from rota.agent import Agent, RawExec
from rota.agent.drivers import Driver
from rota.agent.gpus import card_ids
from rota.agent.nvml import found_gpus
from rota.agent.waiting import first_of
from rota.cli.options import ADDRESS, Commands, add_ca_cert, add_command, duration, loading, pair
from rota.cli.output import print_json, say, warn
from rota.cli.servers import TOKEN, server_settings
from rota.eventstore import StoreError
from rota.explain.views import spelt_out
from rota.explain.wording.words import listed
from rota.projections.errors import InvalidInputError
from rota.projections.model.nodes import Device, Node

_START_SECONDS, _RETRY_SECONDS = 10.0, 0.25  # a server that starts with it needs a moment
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_NODE_FLAGS = ("name", "cpu", "memory_mb", "datacenter", "pool", "node_class", "heartbeat_ttl")


def register(commands: Commands) -> None:
    parser = add_command(commands, "agent", _agent, store=False)
    help = f"servers of one cluster; default: ${ADDRESS}"
    parser.add_argument("urls", metavar="URL", nargs="+", help=help)
    parser.set_defaults(takes_address=True)
    add_ca_cert(parser)
    add_grace(parser)
    agent_options(parser)


def add_grace(parser: ArgumentParser) -> None:
    help = "how long to wait for running work when it is told to end"
    parser.add_argument("--grace", metavar="DURATION", type=duration, help=help)


def agent_options(parser: ArgumentParser) -> None:
    """What `node_of` and `drivers_of` read."""
    add = parser.add_argument_group("the node").add_argument
    add("--raw-exec", metavar="DIR", type=Path, help="run subprocesses, with their files in DIR")
    help = "kill a subprocess that passes its memory limit"
    add("--limit-memory", action="store_true", help=help)
    pairs: dict[str, Any] = {"type": pair, "action": "append", "default": []}
    add("--driver", metavar="NAME=MODULE:FUNCTION", help="add an async function", **pairs)
    add("--name", help="the node's name; default: the host's")
    add("--cpu", type=int, help="the cpu to offer; default: 1000 for each core")
    add("--memory-mb", type=int, help="the memory to offer; default: all of it")
    add("--datacenter", help="the node's datacenter; default: dc1")
    add("--pool", help="the node's pool; default: default")
    add("--node-class", help="for constraints on ${node.class}")
    add("--address", help="the IP address that tasks are told for their ports")
    add("--meta", metavar="KEY=VALUE", help="for constraints on ${meta.KEY}", **pairs)
    add(
        "--device",
        metavar="VENDOR/TYPE/MODEL=COUNT",
        help="devices to offer; default: the GPUs found",
        **pairs,
    )
    add(
        "--heartbeat-ttl",
        metavar="DURATION",
        type=duration,
        help="how long a silence makes the node down; default: 15s",
    )


async def _agent(options: Namespace) -> int:
    """Offer this machine to a cluster, and run what is placed on it.

    It needs at least one driver. It sets the attributes `kernel.name`, `kernel.version`,
    `cpu.arch`, `cpu.numcores` and `unique.hostname`, and its default sizes respect CPU affinity
    and cgroup v2 limits. It waits up to 10 s for a server at the start. SIGINT or SIGTERM shuts
    it down with status 0, and giving up exits with 2.

    rota agent https://rota.example.org:4747 --raw-exec work/
    rota agent http://127.0.0.1:4747 --driver resize=images:resize --meta zone=b
    """
    from rota.agent.orphans import keep_reaping
    from rota.client import Client

    node, drivers = node_of(options), drivers_of(options)
    if not drivers:
        raise InvalidInputError("the agent has no driver: give --raw-exec DIR, or --driver")
    settings = server_settings(",".join(options.urls), options.ca_cert)
    if settings["token"] is None:
        raise InvalidInputError(f"set ${TOKEN} to a token of the role agent or admin")
    stop = asyncio.Event()
    for number in _STOP_SIGNALS:
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    os.register_at_fork(after_in_child=leave_signals_alone)
    async with AsyncExitStack() as exits:
        urls = settings.pop("url")  # the agent fails over by itself, sooner than a client would
        clients = [await exits.enter_async_context(Client(url, **settings)) for url in urls]
        agent = Agent(clients, node, drivers=drivers, grace=options.grace or 0)
        reaping = keep_reaping(is_only_parent=not options.driver)
        await first_of(stop.wait(), _run(agent, exits, options), reaping)
    return 0


def leave_signals_alone() -> None:
    """Else a driver's forked worker ignores SIGTERM, and passes it on to the agent's loop."""
    signal.set_wakeup_fd(-1)
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_DFL)


async def _run(agent: Agent, exits: AsyncExitStack, options: Namespace) -> None:
    await enter_patiently(lambda: agent, exits)
    announce(agent.node, options)
    await agent.wait()


async def enter_patiently(
    make: Callable[[], AbstractAsyncContextManager[object]], exits: AsyncExitStack
) -> None:
    """Enter what `make` gives, and try again for a while if the store or the server is not up."""
    deadline, warned = anyio.current_time() + _START_SECONDS, False
    while True:
        try:
            await exits.enter_async_context(make())
            return
        except StoreError as error:
            from rota.client.address import causes

            is_untrusted = any(isinstance(each, SSLCertVerificationError) for each in causes(error))
            if is_untrusted or anyio.current_time() > deadline:
                raise
            if not warned:
                warn(f"{error}; trying for {_START_SECONDS:g} s")
            warned = True
            await anyio.sleep(_RETRY_SECONDS)


def announce(node: Node, options: Namespace) -> None:
    if options.json:
        print_json({"node": spelt_out(node)}, indent=None)
    else:
        say(offer(node))
    sys.stdout.flush()


def offer(node: Node) -> str:
    devices = (f"{each.count} of {each.name}" for each in node.devices)
    sizes = [f"{node.cpu} cpu", f"{node.memory_mb} MB", *devices]
    return f"node {node.name} offers {listed(sizes, most=len(sizes))}"


def describes_node(options: Namespace) -> bool:
    return any(getattr(options, name) for name in (*_NODE_FLAGS, "address", "meta", "device"))


def node_of(options: Namespace) -> Node:
    """From here on, what an agent warns of is printed."""
    from rota.agent.machine import this_machine

    logging.getLogger("rota.agent").addHandler(_COMPLAINTS)
    node = this_machine()
    given = {name: value for name in _NODE_FLAGS if (value := getattr(options, name)) is not None}
    address = {"unique.network.ip-address": options.address} if options.address else {}
    node = replace(
        node,
        **given,
        attributes={**node.attributes, **address},
        meta=dict(options.meta),
        devices=[_device(name, count) for name, count in options.device] or found_gpus(os.environ),
    )
    card_ids(node, os.environ)  # to refuse now what every task would fail on
    return node


def _device(name: str, count: str) -> Device:
    try:
        return Device(name, count=int(count))
    except ValueError:
        raise InvalidInputError(f"--device {name}: {count!r} is not a count") from None


def drivers_of(options: Namespace) -> dict[str, Driver]:
    drivers = {name: _imported(target) for name, target in options.driver}
    if options.raw_exec is not None:
        drivers["raw_exec"] = RawExec(options.raw_exec, limit_memory=options.limit_memory)
    elif options.limit_memory:
        raise InvalidInputError("--limit-memory is for subprocesses, so it needs --raw-exec DIR")
    return drivers


def _imported(target: str) -> Driver:
    with loading("driver", target):
        driver: Driver = pkgutil.resolve_name(target)
    return driver


class _Complaints(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if not getattr(record, "is_raised", False):  # that one ends the command, and is told then
            warn(record.getMessage())


_COMPLAINTS = _Complaints(logging.WARNING)
