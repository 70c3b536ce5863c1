"""Histories to look at."""

from pathlib import Path

import rota
from rota import After, Config, Job, Node, Port, Preemption, PreemptionRetry, Reschedule
from rota.eventstore import MemoryStore
from rota.projections.model.output import OutputUpdate, TaskFailure, TaskProgress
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


async def replaced(times):
    """A service that failed so often, and the ids of its runs."""
    cluster = Cluster()
    await cluster.start("n1", config=Config(retire_after=None))
    policy = Reschedule(delay=seconds(5), delay_function="constant")
    await cluster.submit(Job.single("web", reschedule=policy))
    for _ in range(times):
        await cluster.report("web", "failed")
        await cluster.advance(5)
    runs = [each.id for each in cluster.state.allocations("web")]
    await cluster.stop()
    return cluster.store, runs


async def preempted(times, *, limit="unlimited", later_limit=None):
    """A job that was preempted so often under the platform's limit, and the ids of its runs."""

    def config(limit):
        retry = PreemptionRetry(max_retries=limit)
        return Config(preemption=Preemption(batch=True), preemption_retry=retry)

    cluster = Cluster()
    engine = await cluster.start(Node("n1", cpu=100), config=config(limit))
    await cluster.submit(batch("low", priority=10))
    for number in range(times):
        await cluster.submit(batch(f"high{number}", priority=90))
        await cluster.acknowledge()
        if later_limit is not None and number == times - 1:
            await engine.configure(config(later_limit))
        await cluster.report(f"high{number}", "complete")
    runs = [each.id for each in cluster.state.allocations("low")]
    await cluster.stop()
    return cluster.store, runs


TRACEBACK = f"""Traceback (most recent call last):
  File "etl.py", line 12, in extract
    return parse(row["amount"])
ValueError: {MARKUP}
"""


async def failed_last_night(store=None):
    """A pipeline with a poisoned shard, all of it retired since. Also the id of the failing run."""
    cluster = Cluster(store)
    engine = await cluster.start("n1")
    await engine.submit_all(
        [
            batch("fetch"),
            batch("extract", after=["fetch"], count=3, reschedule=Reschedule(attempts=0)),
            batch(MARKUP, after=["extract"]),
            batch("report", after=[MARKUP, "fetch"]),
            batch("page", after=[After("extract", when="failed")]),
        ]
    )
    await cluster.acknowledge()
    for job in ("fetch", "extract", "extract"):
        await cluster.report(job, "complete")
    run, failure = cluster.active("extract")[0].id, TaskFailure("ValueError", MARKUP, TRACEBACK)
    progress = TaskProgress(0.4, "row 4,000")
    update = OutputUpdate(
        text=f"reading\n{TRACEBACK}", revision=1, progress=progress, failure=failure
    )
    await engine.send_output(run, update)
    await cluster.report("extract", "failed", errors=["ValueError"], message="ValueError")
    await cluster.report("page", "complete")
    await cluster.advance(8 * 3600)
    await cluster.submit(Job.single("web"))
    await cluster.stop()
    return cluster.store, run


async def shared(store=None):
    """`ml` takes all, gives half of it up to another queue, and has room held for a large job."""
    cluster = Cluster(store)
    config = Config(preemption=Preemption(fair_share=True), patience=seconds(60))
    await cluster.start(Node("n1", cpu=400), Node("n2", cpu=400), config=config)
    for queue in ("ml", MARKUP):
        await cluster.submit(batch(f"{queue}-job", queue=queue, count=8))
        await cluster.acknowledge()
    await cluster.submit(batch("large", queue="ml", cpu=400))
    await cluster.advance(61)
    await cluster.stop()
    return cluster.store


async def position_of(history, type, number=0):
    return [record.position async for record in history.records(types=[type])][number]
