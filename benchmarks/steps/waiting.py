"""Steps beside jobs that wait for room."""

from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.instruments import require
from benchmarks.steps.rig import CASES, Case, Rig, batch_job, case, group
from rota import Config, Constraint, Gang, Job, Port, Preemption

by_events = partial(case, "steps", size=20, figure="events", unit=" events")


@by_events("A gang's end, beside {} that wait")
async def gangs_end(rig: Rig, waiting: int) -> None:
    await rig.add_nodes(4, cpu=4000)
    await rig.submit(batch_job(f"g{n}", 4, 4000, gang=Gang()) for n in range(1 + waiting))
    async with rig.step():
        for member in rig.engine.state.allocations():
            await rig.end(member)
    require("members", sum(job.active for job in rig.engine.state.jobs.values()), 4)


@by_events("A small job, beside {} gangs that are too large")
async def large_gangs(rig: Rig, waiting: int) -> None:
    await _beside(rig, [batch_job(f"b{n}", 5, 4000, gang=Gang()) for n in range(waiting)])


@by_events("A small job, beside {} jobs that want another rack")
async def other_racks(rig: Rig, waiting: int) -> None:
    rules, two = [Constraint("${meta.rack}", "distinct_property")], [group(2, cpu=1)]
    await _beside(rig, [Job(f"b{n}", constraints=rules, groups=two) for n in range(waiting)])


@case("steps", "A small job, beside a waiting gang of {}", 200)
async def waiting_gang(rig: Rig, members: int) -> None:
    await _beside(rig, [batch_job("gang", 4 + members, 10, gang=Gang())], members * 10 // 4 + 1)
    require("members placed", rig.engine.state.allocations("gang"), [])


async def _beside(rig: Rig, blocked: list[Job], cpu: int = 4000) -> None:
    await rig.add_nodes(4, cpu=cpu, memory_mb=10**6, meta={"rack": "r1"})
    await rig.submit(blocked)
    await rig.run_small_job("first")
    for number in rig.rounds(10):
        async with rig.step():
            await rig.run_small_job(f"small{number}")


async def _freed_slot(fields: Callable[[int], dict[str, Any]], rig: Rig, waiting: int) -> None:
    jobs = ({"groups": [group()], **fields(n)} for n in range(1 + waiting))
    await rig.submit(Job(f"j{n}", type="batch", **each) for n, each in enumerate(jobs))
    await rig.add_nodes(1, cpu=1000)
    await rig.complete_in_turn(min(waiting, 20))


_DIFFERENCES: dict[str, Callable[[int], dict[str, Any]]] = {
    "queue_priority": lambda n: {"queue_priority": n},
    "constraint": lambda n: {"constraints": [Constraint("${node.unique.name}", "!=", f"x{n}")]},
    "port_label": lambda n: {"groups": [group(ports=[Port(f"p{n}")])]},
    "queue": lambda n: {"queue": f"q{n}"},
}
for _name, _fields in _DIFFERENCES.items():
    _what = f"A freed slot, beside {{}} jobs that differ in {_name.replace('_', ' ')}"
    CASES[f"other_{_name}"] = Case("steps", _what, partial(_freed_slot, _fields), 100)


@case("steps", "A victim's exit, of {} that were preempted", 100)
async def victims(rig: Rig, count: int) -> None:
    await rig.engine.configure(Config(preemption=Preemption(batch=True)))
    await rig.add_nodes(nodes := -(-count // 4), cpu=4000)
    await rig.submit(batch_job(f"low{n}", priority=10) for n in range(4 * nodes))
    await rig.start_all()
    await rig.submit(batch_job(f"high{n}", priority=90) for n in range(4 * nodes))
    leaving = [each for each in rig.engine.state.allocations() if not each.is_active]
    require("victims", len(leaving), 4 * nodes)
    for number in rig.rounds(min(count, 20)):
        async with rig.step():
            await rig.end(leaving[number])


@case("steps", "A preemption of a new size, on {} nodes", 100)
async def new_size(rig: Rig, nodes: int) -> None:
    await rig.engine.configure(Config(preemption=Preemption(batch=True)))
    await rig.add_nodes(nodes, cpu=4000)
    await rig.submit([batch_job("low", 4 * nodes, priority=10)])
    await rig.submit([batch_job("first", priority=90)])
    for number in rig.rounds(min(nodes, 10)):
        async with rig.step():
            await rig.engine.submit(batch_job(f"high{number}", cpu=1500 + number, priority=90))
        require("preemptors", len(rig.engine.state.allocations(f"high{number}")), 1)


@case("steps", "A preemption at a new priority, on {} nodes", 100)
async def new_priority(rig: Rig, nodes: int) -> None:
    await rig.engine.configure(Config(preemption=Preemption(batch=True)))
    await rig.add_nodes(nodes, cpu=4000)
    await rig.submit([batch_job("low", 4 * nodes, priority=10)])
    await rig.submit([batch_job("first", priority=90)])
    for number in rig.rounds(min(nodes, 10)):
        async with rig.step():
            await rig.engine.submit(batch_job(f"high{number}", priority=80 - number))
        require("preemptors", len(rig.engine.state.allocations(f"high{number}")), 1)
