"""A host that is busy, by the real clock, and input that is far larger than it looks."""

import asyncio
import time
import tracemalloc
from contextlib import AsyncExitStack, suppress
from datetime import timedelta
from typing import Any

from benchmarks.instruments import MB, require
from benchmarks.steps.rig import Rig, case, group
from rota import Agent, Disconnect, Engine, InvalidInputError, Job, Node

_TTL_SECONDS = 1


async def _hold_the_loop(seconds: float) -> None:
    time.sleep(seconds)
    await asyncio.sleep(0)


@case(
    "host",
    "Until a dead node is down, beside one with a TTL of {} ms",
    15,
    unit=" s",
    most=None,
    limit=2,
)
async def short_ttl(_: Rig, milliseconds: int) -> float:
    async with Engine(":memory:") as engine:
        await engine.register_node(Node("dead", heartbeat_ttl=timedelta(seconds=_TTL_SECONDS)))
        started = time.monotonic()
        with suppress(InvalidInputError):
            await engine.register_node(
                Node("n", heartbeat_ttl=timedelta(milliseconds=milliseconds))
            )
        while engine.state.node("dead").status == "ready" and time.monotonic() < started + 8:
            await _hold_the_loop(0.01)
        require("the dead node", engine.state.node("dead").status, "down")
        return time.monotonic() - started


@case(
    "host", "Runs lost by {} healthy agents on a busy loop", 300, unit=" runs", most=None, limit=0
)
async def busy_host(_: Rig, agents: int) -> float:
    async def serve(_: object) -> None:
        await asyncio.Event().wait()

    ttl = timedelta(seconds=4 * _TTL_SECONDS)
    async with Engine(":memory:") as engine, AsyncExitStack() as stack:
        for number in range(agents):
            node = Node(f"n{number}", heartbeat_ttl=ttl)
            await stack.enter_async_context(Agent(engine, node, drivers={"serve": serve}))
        cautious = Disconnect(stop_on_client_after=timedelta(seconds=1))
        await engine.submit(Job("web", groups=[group(min(agents, 20), 4000, disconnect=cautious)]))
        end = time.monotonic() + 2 * ttl.total_seconds()
        while time.monotonic() < end:
            await _hold_the_loop(0.02)
        return sum(not each.is_live for each in engine.state.allocations("web"))


@case("steps", "Refusing a payload of shared lists, {} times 2**20 long", 1, times=8)
async def shared_lists(rig: Rig, times: int) -> None:
    payload: Any = 0
    for _ in range(19 + times.bit_length()):
        payload = [payload, payload]
    async with rig.step():
        await _refused(rig, Job.single("j", type="batch", payload=payload))


@case("steps", "Refusing {} MB of shared text: peak memory", 300, unit=" MB", most=None, limit=40)
async def shared_text(rig: Rig, megabytes: int) -> float:
    meta = dict.fromkeys((f"k{n}" for n in range(10 + megabytes)), "x" * MB)
    tracemalloc.start()
    try:
        await _refused(rig, Job.single("j", meta=meta))
        return tracemalloc.get_traced_memory()[1] / MB
    finally:
        tracemalloc.stop()


async def _refused(rig: Rig, job: Job) -> None:
    with suppress(InvalidInputError):
        await rig.engine.submit(job)
    require("jobs", len(rig.engine.state.jobs), 0)
