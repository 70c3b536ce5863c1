"""Histories to look at."""

from pathlib import Path

import rota
from rota import Config, Job, Node, Port, Preemption, Reschedule
from rota.eventstore import MemoryStore
from rota.scheduler import Placement
from rota.simulator.player import play
from rota.simulator.scenario import load_scenario
from tests.support import Cluster, Scripted, batch, seconds

EXAMPLE = Path(rota.__file__).parent / "examples" / "blocked-replacement.yaml"
MARKUP = "<img src=x onerror=alert(1)>"


async def played(scenario=EXAMPLE):
    store = MemoryStore()
    await play(load_scenario(scenario, allow_files=True), store)
    return store


async def eventful():
    """One of each mark, in order: a refused plan, a failure, a preemption and a collision."""
    cluster = Cluster()
    astray = {"placements": [Placement(group="main", index=0, node="nowhere")]}
    engine = await cluster.start(
        Node("n1", cpu=1000),
        Node("n2", cpu=1200),
        config=Config(preemption=Preemption(batch=True)),
        schedulers=Scripted(lambda _: astray),
    )
    retry = Reschedule(attempts=2, delay=seconds(10))
    port = Port("http", static=8080)
    await cluster.submit(Job.single("web", cpu=900, priority=95, ports=[port], reschedule=retry))
    await cluster.acknowledge()
    await cluster.report("web", "failed", exit_code=1, message=MARKUP)
    await cluster.advance(10)
    await cluster.submit(batch(MARKUP, cpu=900, priority=10))
    await cluster.acknowledge()
    await cluster.submit(batch("high", cpu=900, priority=80))
    await cluster.acknowledge()
    await cluster.advance(60)
    await engine.register_node(Node("n2", cpu=1200, reserved_ports=[8080]))
    await engine.settle()
    await cluster.stop()
    return cluster.store


async def position_of(history, type, number=0):
    return [record.position async for record in history.records(types=[type])][number]
