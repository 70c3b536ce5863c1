"""The figures are the worked examples of Nomad's scoring rules."""

import numpy as np
import pytest

from rota import (
    Affinity,
    Config,
    Constraint,
    Device,
    DeviceRequest,
    Group,
    Job,
    Node,
    Spread,
    Taint,
    Task,
    Toleration,
    events,
)
from rota.scheduler import BuiltinScheduler
from tests.support import batch

ASK = {"cpu": 1000, "memory_mb": 1024}
A, B = Node("A", meta={"is": "a"}), Node("B", cpu=2000, memory_mb=2048)


async def last_scores(cluster):
    placement = (await cluster.events(events.PlanProposed))[-1].plan.placements[-1]
    return {each.node: round(each.score, 3) for each in placement.scores}


@pytest.mark.parametrize(
    ("algorithm", "options", "scores"),
    [
        ("binpack", {}, {"B": 0.760, "A": 0.382}),
        ("spread", {}, {"A": 0.618, "B": 0.240}),
        (
            "binpack",
            {
                "affinities": [
                    Affinity("${meta.is}", "=", "a"),
                    Affinity("${meta.is}", "=", "z", weight=-25),
                ]
            },
            {"A": 0.524, "B": 0.380},
        ),
    ],
)
async def test_scores_are_recorded_best_first(cluster, algorithm, options, scores):
    await cluster.start(A, B, config=Config(algorithm=algorithm))
    await cluster.submit(Job.single("web", **ASK, **options))
    assert list((await last_scores(cluster)).items()) == list(scores.items())


async def test_the_failed_node_is_penalised(cluster):
    await cluster.start(A, B)
    await cluster.submit(batch("etl", **ASK))
    await cluster.report("etl", "failed")
    await cluster.advance(5)
    assert await last_scores(cluster) == {"A": 0.382, "B": -0.120}


async def test_an_even_spread_fills_every_rack_alike(cluster):
    await cluster.start(*(Node(f"n{n}", meta={"rack": f"r{n % 3}"}) for n in range(7)), "no-rack")
    await cluster.submit(Job.single("web", count=9, spreads=[Spread("${meta.rack}")]))
    racks = [cluster.state.node(each.node).spec.meta["rack"] for each in cluster.active("web")]
    assert sorted(racks) == ["r0"] * 3 + ["r1"] * 3 + ["r2"] * 3


async def test_a_failure_counts_the_nodes_that_each_check_turned_away(cluster):
    engine = await cluster.start(
        "down",
        Node("pooled", pool="gpu"),
        Node("far", datacenter="far"),
        Node("bsd", meta={"os": "bsd"}),
        Node("java", drivers=["java"]),
        Node("tainted", taints=[Taint("gpu")]),
        Node("slow1", cpu=10),
        Node("slow2", cpu=10),
        Node("small", memory_mb=10),
        Node("full", disk_mb=10),
    )
    await engine.mark_down("down")
    rule = Constraint("${meta.os}", "!=", "bsd")
    await cluster.submit(Job.single("web", driver="exec", datacenters=["dc*"], constraints=[rule]))
    (shortfall,) = cluster.state.job("web").shortfalls
    assert {each.check: each.nodes for each in shortfall.rejections} == {
        "cpu": 2,
        **dict.fromkeys(["not_ready", "pool", "datacenter", "constraint", "driver"], 1),
        **dict.fromkeys(["taint", "memory", "disk"], 1),
    }


async def test_only_the_largest_phase_of_a_group_counts(cluster):
    await cluster.start(Node("n1", cpu=8000, cores=4))
    tasks = [
        Task("init", lifecycle="prestart", cpu=900, memory_mb=10),
        Task("proxy", lifecycle="sidecar", cpu=50, memory_mb=20),
        Task("main", cpu=100, cores=1, memory_mb=300),
    ]
    await cluster.submit(Job("web", groups=[Group("app", tasks=tasks)]))
    claim = cluster.newest("web").claim
    assert (claim.cpu, claim.memory_mb) == (950 + 2000, 320)


async def test_taints_bar_or_repel(cluster):
    soft = Taint("spot", effect="PreferNoSchedule")
    await cluster.start(Node("a", taints=[Taint("gpu")]), Node("b", taints=[soft]), "c")
    tolerant = Group("app", tasks=[Task("main")], tolerations=[Toleration("gpu")])
    await cluster.submit(Job("tolerant", groups=[tolerant]), Job.single("plain"))
    assert (cluster.newest("tolerant").node, cluster.newest("plain").node) == ("a", "c")


async def test_a_device_request_takes_the_model_that_it_likes_best(cluster):
    models = [Device(f"nvidia/gpu/{m}", attributes={"memory": f"{m} GiB"}) for m in (2, 8, 16)]
    await cluster.start(Node("n1", devices=models))
    request = DeviceRequest(
        "gpu",
        constraints=[Constraint("${device.attr.memory}", ">=", "4096 MiB")],
        affinities=[Affinity("${device.model}", "=", "16")],
    )
    await cluster.submit(batch("train", count=3, devices=[request]))
    assert [a.devices[0].name for a in cluster.active("train")] == ["nvidia/gpu/16", "nvidia/gpu/8"]


async def test_filters_and_scores_add_to_the_built_in_scheduler(cluster):
    scheduler = BuiltinScheduler(
        filters={"not-c": lambda job, group, node: node.name != "c"},
        scores={"likes-b": lambda c: np.array([node.name != "a" for node in c.nodes], float)},
    )
    await cluster.start("a", "b", "c", schedulers=scheduler)
    await cluster.submit(Job.single("web"))
    (proposed,) = await cluster.events(events.PlanProposed)
    assert proposed.scheduler == "rota+not-c+likes-b"
    assert [(s.node, dict(s.terms)["likes-b"]) for s in proposed.plan.placements[0].scores] == [
        ("b", 1),
        ("a", 0),
    ]
