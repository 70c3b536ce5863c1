"""Nodes that join, drain and fall silent, and their ports."""

import asyncio
from datetime import timedelta

from benchmarks.instruments import by_clients, require
from benchmarks.steps.rig import Rig, batch_job, case, group
from rota import Job, Node, Port

TTL = timedelta(seconds=15)


@case("steps", "A small job, beside {} nodes that drain", 30)
async def beside_drains(rig: Rig, draining: int) -> None:
    await rig.add_nodes(draining, cpu=4000)
    await rig.submit([batch_job("long", 10 * draining, 400)])
    await by_clients(rig.engine.drain, [f"n{n}" for n in range(draining)])
    await rig.add_nodes(1, "spare")
    for number in rig.rounds(20):
        async with rig.step():
            await rig.run_small_job(f"small{number}")


@case("steps", "Draining {} nodes of a service and a system job, in all", 50, most=20)
async def many_drains(rig: Rig, draining: int) -> None:
    await rig.add_nodes(draining, cpu=4010)
    daemon = Job("daemon", type="system", groups=[group(cpu=10)])
    await rig.submit([daemon, Job("web", groups=[group(4 * draining)])])
    await rig.start_all()
    async with rig.step():
        for number in range(draining):
            await rig.engine.drain(f"n{number}")
            await rig.engine.settle()


@case("steps", "A node that joins {} others with three system jobs", 300)
async def joining(rig: Rig, nodes: int) -> None:
    await rig.add_nodes(nodes)
    await rig.submit(Job(f"s{n}", type="system", groups=[group(cpu=10)]) for n in range(3))
    for number in rig.rounds(10):
        async with rig.step():
            await rig.engine.register_node(Node(f"new{number}"))
        require("its allocations", len(rig.engine.state.holders(f"new{number}")), 3)


@case("steps", "{} nodes that lapse together: longest stall", 50, figure="stall")
async def lapses(rig: Rig, nodes: int) -> None:
    await rig.add_nodes(nodes, cpu=4000, heartbeat_ttl=TTL)
    await rig.submit(Job(f"w{n}", groups=[group(20, 200)]) for n in range(nodes))
    async with rig.step():
        await rig.wait(20)
    require("statuses", {node.status for node in rig.engine.state.nodes.values()}, {"down"})


@case("steps", "{} heartbeats at once", 100, figure="turns", unit=" turns")
async def heartbeats(rig: Rig, nodes: int) -> None:
    await rig.add_nodes(nodes, heartbeat_ttl=TTL)
    async with rig.step():
        await asyncio.gather(*(rig.engine.heartbeat(f"n{n}") for n in range(nodes)))


@case("steps", "Heartbeats in the store, of one node and {} removed", 20, unit=" rows", most=1)
async def removed_nodes(rig: Rig, removed: int) -> float:
    for number in range(1 + removed):
        await rig.engine.register_node(Node(f"n{number}", heartbeat_ttl=TTL))
        await rig.engine.heartbeat(f"n{number}")
        if number:
            await rig.engine.remove_node(f"n{number}")
    await rig.wait(60)
    return len(await rig.store.heartbeats())


@case("steps", "20 placements on a node that reserves {} ports", 500, most=15)
async def reserved_ports(rig: Rig, reserved: int) -> None:
    await rig.add_nodes(1, reserved_ports=list(range(20_000, 20_000 + reserved)))
    await _place_with_ports(rig, 20, 1)


@case("steps", "10 placements with {} dynamic ports each", 30, most=20)
async def dynamic_ports(rig: Rig, ports: int) -> None:
    await rig.add_nodes(1)
    await _place_with_ports(rig, 10, ports)


async def _place_with_ports(rig: Rig, count: int, ports: int) -> None:
    job = Job("web", groups=[group(count, 1, ports=[Port(f"p{n}") for n in range(ports)])])
    async with rig.step():
        await rig.engine.submit(job)
    require("allocations", len(rig.engine.state.allocations("web")), count)
