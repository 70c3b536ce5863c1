"""Write a store that holds every event type: `python -m tests.compatibility.write_store FOLDER`.

Do that once for each new format or event type, into a new folder.
"""

import asyncio
import json
import sys
from datetime import timedelta
from pathlib import Path

from rota import (
    Concurrency,
    Config,
    Device,
    DeviceRequest,
    Disconnect,
    Gang,
    Group,
    Job,
    Node,
    Periodic,
    Port,
    Preemption,
    Reschedule,
    RetryRule,
    Task,
    Update,
)
from rota.eventstore import SqliteStore
from rota.explain.views import state_json
from rota.projections.reading.snapshots import save_snapshot
from rota.scheduler import BuiltinScheduler, Placement, Plan
from tests.compatibility.write_base import write_every_base
from tests.support import Cluster, batch, seconds


class Faulty:
    """Fails, and then proposes nonsense, until its evaluation has failed."""

    name, version = "faulty", "1"

    async def plan(self, request):
        if request.evaluation.trigger == "failed-follow-up":
            return await BuiltinScheduler().plan(request)
        if not request.evaluation.attempts:
            raise RuntimeError("no idea")
        nowhere = Placement(group="main", index=0, node="nowhere")
        return Plan(position=request.state.position, placements=(nowhere,))


def web(release, **options):
    task = Task("main", cpu=200, env={"RELEASE": release})
    group = Group(
        "app",
        tasks=[task],
        ports=[Port("http", static=80), Port("admin")],
        update=Update(canary=1),
        reschedule=Reschedule(delay=seconds(10)),
        disconnect=Disconnect(lost_after=seconds(600)),
    )
    return Job("web", groups=[group], preemptible=False, **options)


async def services(cluster):
    engine = cluster.engine
    for job in (web("1"), web("1", priority=60), web("2", priority=60)):
        await cluster.submit(job)
        await cluster.acknowledge()
    await engine.promote("web", key="promotion")
    await cluster.acknowledge()
    node = cluster.state.node(cluster.newest("web").node).spec
    await engine.register_node(Node(node.name, cpu=1000, reserved_ports=[80]))
    await engine.register_node(node)
    await engine.mark_down(node.name)
    await cluster.report("web", "running")
    await engine.annotate("ticket", "Ünïcode ✓", job="web", actor="on-call")


async def retries(cluster):
    engine = cluster.engine
    share = DeviceRequest("gpu", share=500)
    await cluster.submit(batch("etl", cpu=700, devices=[share], payload={"day": 3}))
    await cluster.report("etl", "failed", exit_code=137, message="out of memory")
    await engine.set_eligible("n1", False)
    await cluster.advance(5)
    await engine.set_eligible("n1", True)
    await engine.settle()
    await cluster.submit(batch("urgent", cpu=700, devices=[share], priority=90, env={"KEY": "x"}))
    await cluster.acknowledge()
    await cluster.report("urgent", "complete")
    await engine.redact("urgent")
    await cluster.submit(batch("gang", count=2, cpu=700, gang=Gang()))
    await cluster.advance(600)
    await cluster.report("etl", "complete", result={"rows": 9})


async def endings(cluster):
    engine = cluster.engine
    await asyncio.gather(
        engine.submit(Job.single("sweep", type="sysbatch")), engine.evaluate("sweep")
    )
    await cluster.advance(60)
    await engine.drain("n2", deadline=seconds(30))
    await cluster.advance(30)
    await engine.remove_node("n2")
    await engine.stop_job("gang")
    await cluster.submit(batch("tick", periodic=Periodic(crons=["0 2 * * *"])))
    await cluster.acknowledge()
    await cluster.clock.advance(timedelta(hours=2))


async def pipeline(cluster):
    engine, never = cluster.engine, Reschedule(attempts=0)
    await engine.register_node(Node("n3"))
    rules = [RetryRule("retry", errors=["OSError"], limit=1, delay=0, memory_factor=2)]
    shards = batch("shards", items=["a", "b"], max_running=1, time_limit=60, retry_rules=rules)
    soon = cluster.clock.now() + seconds(5)
    await engine.submit_all(
        [shards, batch("sum", after=["shards"], start_at=soon, concurrency=Concurrency("k"))]
    )
    await cluster.submit(Job.single("api", reschedule=never))
    await cluster.advance(5)
    await cluster.report("shards", "complete", result=1)
    for _ in range(2):
        await cluster.report("shards", "failed", errors=["OSError"])
    await cluster.report("api", "failed")
    await engine.retry("api")
    await cluster.clock.advance(timedelta(hours=2))
    await engine.retry("shards")
    await engine.launch("tick")
    await engine.settle()
    await cluster.report("shards", "complete", result=2)


async def write(folder):
    cluster = Cluster(SqliteStore(folder / "store.db"))
    await cluster.start(
        Node("n1", cpu=1000, devices=[Device("nvidia/gpu/t4")]),
        Node("n2", cpu=1000),
        config=Config(preemption=Preemption(batch=True)),
        schedulers={"sysbatch": Faulty()},
    )
    states = []
    for chapter in (services, retries, endings, pipeline):
        await chapter(cluster)
        await cluster.engine.settle()
        states.append(state_json(cluster.state))
        if chapter is retries:
            await save_snapshot(cluster.store, cluster.state, await cluster.store.tip())
    tip = await cluster.store.tip()
    await cluster.stop()
    expected = {"anchor": f"{tip.position}:{tip.hash.hex()}", "states": states}
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
    await write_every_base(folder)


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    asyncio.run(write(Path(sys.argv[1])))
