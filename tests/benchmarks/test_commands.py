"""Each command, in a cluster that has much of everything, and in one that has ten times that."""

import asyncio

import pytest

from benchmarks.steps.rig import Rig, batch_job, group
from rota import Config, Job, Node, Parameterized, Periodic, Preemption, Queue
from rota.scheduler.builtin.placement.search import Search
from tests.benchmarks.test_growth import FLAT, lines_run


async def crowd(rig, size):
    engine, queues = rig.engine, {f"q{n}": Queue() for n in range(4)}
    await engine.configure(Config(queues=queues, preemption=Preemption(fair_share=True)))
    await rig.add_nodes(size, cpu=4001)
    await rig.submit([Job("daemon", type="system", groups=[group(cpu=1)])])
    await rig.submit(
        [
            Job("web", groups=[group(size)]),
            batch_job("form", cpu=500, parameterized=Parameterized()),
            batch_job("nightly", cpu=1, periodic=Periodic(crons=["0 3 * * *"])),
            *(batch_job(f"runs{n}", queue=f"q{n % 4}") for n in range(size)),
            *(batch_job(f"waits{n}", cpu=5000 + n, queue=f"q{n % 4}") for n in range(size)),
        ]
    )
    await asyncio.gather(*(engine.dispatch("form", key=f"k{n}") for n in range(size)))
    await rig.add_nodes(3, "spare", cpu=4000)
    await rig.start_all()


def commands(rig, size, n):
    """Those of the `n`th round."""
    engine, job, node = rig.engine, f"job{n}", f"new{n}"

    def newest(id):
        return engine.state.allocations_by_job[id].pages[-1][-1].id

    return {
        "submit": lambda: engine.submit(batch_job(job), key=job),
        "plan": lambda: engine.plan(batch_job("maybe")),
        "annotate": lambda: engine.annotate("note", "text", job=job),
        "stop_job": lambda: engine.stop_job(job),
        "report": lambda: engine.report(newest(job), "complete"),
        "retry": lambda: engine.retry(job),
        "results": lambda: engine.results(job),
        "redact": lambda: engine.redact(job),
        "stop a waiting job": lambda: engine.stop_job(f"waits{n}"),
        "evaluate a waiting job": lambda: engine.evaluate(f"waits{n + 5}"),
        "evaluate a service": lambda: engine.evaluate("web"),
        "stop_allocation": lambda: engine.stop_allocation(newest("web")),
        "dispatch": lambda: engine.dispatch("form"),
        "launch": lambda: engine.launch("nightly"),
        "register_node": lambda: engine.register_node(Node(node, cpu=4000)),
        "heartbeat": lambda: engine.heartbeat(node),
        "node_work": lambda: engine.node_work(node, timeout=0),
        "set_eligible": lambda: engine.set_eligible(node, False),
        "drain": lambda: engine.drain(node),
        "cancel_drain": lambda: engine.cancel_drain(node),
        "mark_down": lambda: engine.mark_down(node),
        "remove_node": lambda: engine.remove_node(node),
    }


async def costs(size):
    """The least of three rounds, since the first fills caches."""
    rig, found = Rig(lines_run, None), {}
    async with rig.engine:
        await crowd(rig, size)
        waiters = [asyncio.create_task(rig.engine.wait(f"runs{n}")) for n in range(size)]
        for number in range(3):
            for name, call in commands(rig, size, number).items():
                async with rig.step():
                    await call()
                found.setdefault(name, []).append(rig.costs[-1]["work"])
        for each in waiters:
            each.cancel()
        await asyncio.wait(waiters)
    return {name: min(each) for name, each in found.items()}


@pytest.mark.slow
async def test_no_command_walks_a_table():
    small, large = await costs(40), await costs(400)
    assert not {e: (small[e], large[e]) for e in small if large[e] > FLAT * small[e]}


async def test_a_system_job_does_not_search_each_full_node(monkeypatch):
    rig, searches, search = Rig(lines_run, None), [], Search.in_free_room
    async with rig.engine as engine:
        await rig.add_nodes(40, cpu=1000)
        await rig.submit([batch_job("equal", 39)])
        await rig.submit([batch_job("lower", priority=10)])
        await rig.add_nodes(1, "roomy")
        monkeypatch.setattr(Search, "in_free_room", lambda *a: searches.append(1) or search(*a))
        await rig.submit([Job("daemon", type="system", groups=[group()])])
        [victim] = [each for each in engine.state.allocations() if not each.is_active]
        assert {e.node for e in engine.state.allocations("daemon")} == {victim.node, "roomy0"}
        assert engine.state.job("daemon").unplaced == {"g": 39}
    assert len(searches) < 20
