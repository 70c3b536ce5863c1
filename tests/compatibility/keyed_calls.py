"""Every command of the first release, in every shape, each under a key. Any release can run it."""

import asyncio
import json
import sys
from datetime import UTC, datetime, timedelta

import rota
from rota import Config, Engine, Group, Job, ManualClock, Node, Task

START, MINUTE = datetime(2025, 1, 1, tzinfo=UTC), timedelta(minutes=1)
DATA = {"z": [1, 2.5, None, True], "a": {"é\N{SNOWMAN}": '"\n'}}
TEXTS = {"z": "1", "a": "é"}


def full_job():
    """Fingerprints follow the order of the fields, so each is set."""
    rule = rota.Constraint("${meta.a}", "!=", "b")
    rules = {"constraints": [rule], "affinities": [rota.Affinity("${meta.a}", "!=", "c", weight=7)]}
    shared = {**rules, "meta": TEXTS, "extras": DATA}
    spreads = [rota.Spread("${meta.a}", weight=7, targets={"z": 1, "a": 2})]
    health = {"max_parallel": 2, "health_check": "checks", "min_healthy_time": MINUTE}
    task = Task(
        "t",
        driver="d",
        config=DATA,
        env=TEXTS,
        cpu=7,
        cores=1,
        memory_mb=7,
        memory_max_mb=8,
        devices=[rota.DeviceRequest("gpu", count=2, **rules), rota.DeviceRequest("tpu", share=5)],
        kill_timeout=MINUTE,
        setup=DATA,
        **shared,
    )
    group = Group(
        "g",
        tasks=[task, Task("side", lifecycle="sidecar")],
        count=2,
        ports=[rota.Port("p", static=80, to=8, host_network="n", ignore_collision=True)],
        disk_mb=7,
        sticky=True,
        spreads=spreads,
        any_of=[[rule]],
        tolerations=[rota.Toleration("k", value="v")],
        reschedule=rota.Reschedule(
            attempts=2, interval=9 * MINUTE, delay=MINUTE, delay_function="constant"
        ),
        update=rota.Update(canary=1, auto_promote=True, auto_revert=True, **health),
        migrate=rota.Migrate(healthy_deadline=MINUTE, **health),
        disconnect=rota.Disconnect(lost_after=MINUTE, replace=False, reconcile="keep_original"),
        setup=DATA,
        **shared,
    )
    return Job(
        "full",
        groups=[group],
        priority=7,
        datacenters=["x"],
        pool="p",
        spreads=spreads,
        all_at_once=True,
        queue="q",
        queue_priority=7,
        priority_class="armada-default",
        preemptible=False,
        preemption_retry=rota.PreemptionRetry(True, 2, MINUTE),
        annotations=TEXTS,
        payload=DATA,
        **shared,
    )


def full_node():
    return Node(
        "full",
        cpu=7,
        memory_mb=7,
        disk_mb=7,
        cores=7,
        datacenter="d",
        pool="p",
        node_class="c",
        attributes=TEXTS,
        meta=TEXTS,
        drivers=["d"],
        devices=[rota.Device("a/b/c", count=2, attributes=TEXTS)],
        reserved_ports=[1],
        dynamic_ports=[2, 3],
        host_networks=[rota.HostNetwork("n", addresses=["a"], reserved_ports=[4])],
        taints=[rota.Taint("k", value="v")],
        heartbeat_ttl=MINUTE,
    )


def full_config():
    queue = rota.Queue(weight=2, max_cpu=1, max_memory_mb=2, max_disk_mb=3, max_devices=4)
    return Config(
        algorithm="spread",
        preemption=rota.Preemption(service=True, batch=True, system=False, sysbatch=True),
        preemption_retry=rota.PreemptionRetry(False),
        queues={"z": queue, "a": rota.Queue()},
        priority_classes={"c": rota.PriorityClass(priority=7, preemptible=False)},
        gang_patience=None,
        system_deployments=False,
        paused=True,
        retire_after=None,
        remember_keys_for=MINUTE,
        scheduler_timeout=MINUTE,
        leader_lease=MINUTE,
    )


async def make_calls(caller, engine):
    """Each call's method, and the position in its receipt."""
    made = []

    async def call(method, *arguments, **options):
        receipt = await getattr(caller, method)(*arguments, **options, key=f"k{len(made)}")
        made.append([method, receipt.position])
        await engine.settle()

    periodic = rota.Periodic(crons=["@daily"], time_zone="Asia/Tokyo", prohibit_overlap=True)
    each = rota.Parameterized(meta_optional=["z", "a"])
    await call("register_node", Node("n"))
    await call("register_node", Node("n", dynamic_ports=[20000, 32000]))
    await call("register_node", full_node())
    await call("submit", Job.single("web", update=rota.Update()))
    await call("submit", Job.single("web", update=rota.Update(), datacenters=["*"]), if_version=0)
    await call("submit", full_job())
    await call("submit", Job.single("gang", type="batch", gang=rota.Gang(uniform_label="l")))
    await call("submit", Job.single("daily", type="batch", periodic=periodic))
    await call("submit", Job.single("each", type="batch", parameterized=each))
    for groups in (None, [], ["main"], ("main", "main")):
        await call("promote", "web", groups=groups)
    for payload in (None, 0, "", False, [], DATA):
        await call("dispatch", "each", payload=payload)
    await call("dispatch", "each", meta=TEXTS)

    id = engine.state.allocations("web")[0].id
    await call("report", id, "running")
    await call("report", id, rota.AllocationStatus.RUNNING, healthy=False, message="é\n")
    await call("report", id, "failed", reason="", exit_code=0)
    await call("report", id, "failed", healthy=True, reason="r", exit_code=3, message="m", result=1)
    for result in (None, 0, "", False, DATA):
        await call("report", id, "complete", result=result)
    await call("stop_allocation", id)
    for subject in ({"job": "web"}, {"node": "n"}, {"allocation": id}):
        for value in ("é", "", None):
            await call("annotate", "note", value, **subject)

    await call("evaluate", "web")
    await call("evaluate", "web", force_reschedule=True)
    await call("scale", "web", "main", 0, if_version=0)
    await call("scale", "web", "main", 2)
    await call("revert", "web", 0, if_version=2)
    await call("revert", "web", 1)
    await call("stop_job", "web", if_version=4)
    await call("stop_job", "web")
    await call("redact", "web")
    await call("set_eligible", "n", False)
    await call("set_eligible", "n", True)
    await call("drain", "n")
    for deadline in (None, timedelta(0), timedelta(hours=1), timedelta(days=2, microseconds=5)):
        await call("drain", "n", deadline=deadline, ignore_system_jobs=True)
    await call("cancel_drain", "n")
    await call("mark_down", "n")
    await call("remove_node", "n")
    await call("configure", Config())
    await call("configure", full_config())
    return made


async def main(path):
    async with Engine(path, clock=ManualClock(START)) as engine:
        print(json.dumps(await make_calls(engine, engine)))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
