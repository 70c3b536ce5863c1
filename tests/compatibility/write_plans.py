"""Write logs with each kind of plan: `python write_plans.py FOLDER`, on a release's own source.

Do that once for each version of the planning rules, into a new folder. It uses public names only,
so that any release can run it.
"""

import asyncio
import gzip
import io
import random
import sys
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from rota import (
    Affinity,
    Config,
    Constraint,
    Device,
    DeviceRequest,
    Disconnect,
    Engine,
    Gang,
    Group,
    Job,
    ManualClock,
    Node,
    Port,
    Preemption,
    Queue,
    Reschedule,
    RotaError,
    Spread,
    Taint,
    Task,
    Update,
)

PREEMPTING = Preemption(service=True, batch=True)
RACK = "${meta.rack}"


def group(name="app", *, cpu=100, memory_mb=100, gpus=0, share=1000, release="1", **options):
    devices = [DeviceRequest("gpu", count=gpus, share=share)] if gpus else []
    task = Task("main", cpu=cpu, memory_mb=memory_mb, devices=devices, meta={"release": release})
    return Group(name, tasks=[task], **options)


async def add_nodes(engine, count, *, gpus=0, **options):
    devices = [Device("nvidia/gpu/a100", count=gpus)] if gpus else []
    for n in range(count):
        meta = {"rack": "abc"[n % 3]}
        await engine.register_node(Node(f"n{n:02}", meta=meta, devices=devices, **options))


async def obey(engine):
    """Start and stop what is to, until all is quiet."""
    while True:
        await engine.settle()
        state = engine.state
        live = [each for each in state.allocations() if each.is_live]
        stopping = [each for each in live if not each.is_active]
        starting = [e for e in live if e.is_active and e.healthy is None and state.may_start(e)]
        if not (stopping or starting):
            return
        for each in stopping:
            await engine.report(each.id, "complete")
        for each in starting:
            await engine.report(each.id, "running", healthy=True)


async def run(engine, *jobs):
    for job in jobs:
        await engine.submit(job)
        await obey(engine)


async def large(engine):
    await add_nodes(engine, 6, cpu=16_000, memory_mb=16_000)
    await engine.submit(Job("wide", type="batch", groups=[group(count=1000)]))
    await engine.settle()


async def queues(engine):
    limits = {"a": Queue(weight=3), "b": Queue(max_cpu=1500), "c": Queue(max_disk_mb=900)}
    await engine.configure(Config(queues=limits, paused=True))
    await add_nodes(engine, 3, cpu=2000)
    for queue in limits:
        await engine.submit(Job(queue, queue=queue, groups=[group(count=30)]))
    await engine.configure(Config(queues=limits))
    await obey(engine)
    await run(engine, Job("c", queue="b", groups=[group(count=2)]))


async def gangs(engine):
    await engine.configure(Config(preemption=PREEMPTING))
    await add_nodes(engine, 2, gpus=8)
    mixed = [group(f"m{n}", gpus=gpus) for n, gpus in enumerate([2, 2, 2, 3, 3, 4])]
    await run(engine, Job("mixed", type="batch", gang=Gang(), groups=mixed))
    await engine.stop_job("mixed")
    await add_nodes(engine, 4, gpus=8)
    same_rack = Gang(uniform_label="rack")
    await run(
        engine,
        Job("small", priority=20, groups=[group(gpus=3, count=4)]),
        Job("rack", type="batch", gang=same_rack, groups=[group(gpus=8, count=2)]),
        Job("patient", type="batch", gang=Gang(), groups=[group(gpus=8, count=4)]),
    )
    await engine.clock.advance(timedelta(minutes=11))
    await run(engine, Job("behind", type="batch", groups=[group()]))
    await engine.stop_job("rack")
    await obey(engine)


async def preemption(engine):
    await engine.configure(Config(preemption=PREEMPTING))
    await add_nodes(engine, 3, cpu=2000)
    http = [Port("http", static=80)]
    await run(
        engine,
        Job("low", priority=10, groups=[group(cpu=300, count=8)]),
        Job("pair", priority=20, type="batch", gang=Gang(), groups=[group(cpu=500, count=2)]),
        Job("mid", priority=30, groups=[group(cpu=700, count=3, ports=http)]),
        Job("near", priority=39, groups=[group(cpu=900, count=2)]),
        Job("port", priority=40, groups=[group(ports=http)]),
        Job("high", priority=90, groups=[group(cpu=1500, count=2)]),
    )


async def spreads(engine):
    await add_nodes(engine, 7, cpu=3000)
    await engine.register_node(Node("soft", taints=[Taint("spot", effect="PreferNoSchedule")]))
    targets = Spread(RACK, targets={"a": 60, "b": 20})
    two_a_rack = Constraint(RACK, "distinct_property", "2")
    await run(
        engine,
        Job("even", groups=[group(count=8, spreads=[Spread(RACK)])]),
        Job("targets", groups=[group(count=10, spreads=[targets])]),
        Job("liking", groups=[group(count=3, affinities=[Affinity(RACK, value="c")])]),
        Job("racks", groups=[group(count=7, constraints=[two_a_rack])]),
        Job("hosts", groups=[group(count=9, constraints=[Constraint(operator="distinct_hosts")])]),
        Job("even", groups=[group(count=8, constraints=[two_a_rack])]),
    )
    await engine.configure(Config(algorithm="spread"))
    await run(engine, Job("apart", groups=[group(count=4, cpu=700)]))


async def system(engine):
    await add_nodes(engine, 4, cpu=1000)
    rolling = Update(max_parallel=2, canary=25, auto_promote=True)
    await run(
        engine,
        Job("filler", priority=10, groups=[group(cpu=900)]),
        Job("logs", type="system", groups=[group(cpu=200, update=rolling)]),
        Job("sweep", type="sysbatch", groups=[group()]),
        Job("logs", type="system", groups=[group(cpu=200, update=rolling, release="2")]),
    )
    await add_nodes(engine, 5, cpu=1000)
    await engine.drain("n01", deadline=timedelta(0))
    await obey(engine)


async def deployments(engine):
    def web(release, **options):
        update = Update(max_parallel=2, canary=1, auto_revert=True)
        retry = Reschedule(delay=timedelta(seconds=5))
        app = group(count=5, release=release, update=update, reschedule=retry, sticky=True)
        return Job("web", groups=[app], **options)

    await add_nodes(engine, 3)
    await run(engine, web("1"), web("1", priority=60), web("2"))
    await engine.promote("web")
    await obey(engine)
    await engine.submit(web("3"))
    await engine.settle()
    await engine.report(engine.state.allocations("web")[-1].id, "failed")
    await engine.clock.advance(timedelta(minutes=11))
    await engine.scale("web", "app", 2)
    await obey(engine)


async def devicepack(engine):
    await engine.configure(Config(algorithm="devicepack", retire_after=timedelta(minutes=1)))
    await add_nodes(engine, 5, gpus=4, cpu=16_000, memory_mb=32_000)
    chance = random.Random(1)
    for n in range(40):
        gpus, share = chance.choice([(1, 130), (1, 470), (1, 810), (1, 1000), (2, 1000), (0, 1)])
        app = group(gpus=gpus, share=share, cpu=chance.choice([500, 1500, 4000]))
        await run(engine, Job(f"j{n % 30}", type="batch", groups=[app]))
        if n % 4 == 3:
            await engine.stop_job(f"j{n // 4}")
            await engine.clock.advance(timedelta(seconds=40))


def some_job(chance):
    number = chance.randrange(10)
    kind = ["service", "batch", "service", "batch", "system"][number % 5]
    gang = Gang() if number == 1 else None
    options = {}
    if kind != "system":
        options["count"] = chance.randint(1, 5)
        options["disconnect"] = None if gang else Disconnect(lost_after=timedelta(minutes=3))
    groups = [
        group(
            name,
            cpu=chance.choice([200, 700, 1300]),
            memory_mb=chance.choice([100, 900]),
            ports=chance.choice([[], [], [Port("any")], [Port("http", static=80)]]),
            **options,
        )
        for name in "ab"[: chance.randint(1, 2)]
    ]
    priority = chance.choice([20, 50, 80])
    return Job(f"job{number}", type=kind, groups=groups, gang=gang, priority=priority)


async def churn(engine):
    await engine.configure(Config(preemption=PREEMPTING))
    await add_nodes(engine, 6, cpu=3000, memory_mb=4000, disk_mb=1500)
    chance = random.Random(1)
    for _ in range(150):
        live = [each.id for each in engine.state.allocations() if each.is_live] or ["none"]
        node, roll = f"n{chance.randrange(6):02}", chance.random()
        with suppress(RotaError):
            if roll < 0.35:
                await engine.submit(some_job(chance))
            elif roll < 0.65:
                await engine.report(chance.choice(live), chance.choice(["complete", "failed"]))
            elif roll < 0.8:
                await chance.choice([engine.mark_down, engine.heartbeat, engine.heartbeat])(node)
            elif roll < 0.9:
                await engine.clock.advance(timedelta(seconds=chance.choice([10, 200])))
            else:
                await obey(engine)
        await engine.settle()


STORIES = (large, queues, gangs, preemption, spreads, system, deployments, devicepack, churn)


async def write(folder):
    for story in STORIES:
        async with Engine(":memory:", clock=ManualClock()) as engine:
            await story(engine)
            await engine.history.export(exported := io.BytesIO())
        packed = gzip.compress(exported.getvalue(), mtime=0)
        (folder / f"{story.__name__}.jsonl.gz").write_bytes(packed)


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    asyncio.run(write(Path(sys.argv[1])))
