"""A cache learns the way from the state that it last saw, or that the way is not known."""

import asyncio
import copy
import pickle
import sys

import pytest

from rota import Engine, Job, ManualClock, Node, State
from rota.scheduler import BuiltinScheduler
from rota.scheduler.builtin.columns.use import UseColumns
from rota.scheduler.changes import ChangeLog, Touched
from tests.support import Scripted


def after(log, *nodes):
    for node in nodes:
        log = log.then(State(), Touched(nodes={node: None}))
    return log


def between(one, other):
    steps = one.since(other.mark)
    return None if steps is None else {node for each in steps for node in each.nodes}


@pytest.mark.parametrize("before", [0, 1, 1022, 1024, 3000])
def test_it_names_what_changed_however_long_the_way_before(before):
    earlier = after(ChangeLog(State()), *["old"] * before)
    assert between(earlier, earlier) == set()
    assert between(after(earlier, "a", "b", "a", "c"), earlier) == {"a", "b", "c"}


def test_it_leads_back_and_across_a_fork():
    fork = after(ChangeLog(State()), "old")
    left, right = after(fork, "a", "b"), after(fork, "c")
    assert between(fork, left) == {"a", "b"}
    assert between(right, left) == {"a", "b", "c"}


def test_it_does_not_claim_to_follow_another_log_or_the_forgotten_past():
    start = after(ChangeLog(State()), "a")
    assert between(start, after(ChangeLog(State()), "a")) is None
    assert between(after(start, *["b"] * 3000), start) is None


async def test_a_plan_reads_only_the_nodes_that_changed_even_after_a_preview(monkeypatch):
    async with Engine(":memory:", clock=ManualClock()) as engine:
        await asyncio.gather(*(engine.register_node(Node(f"n{n}")) for n in range(200)))
        await engine.submit(Job.single("first"))
        await engine.settle()
        rows, real = [], UseColumns.set_use
        monkeypatch.setattr(UseColumns, "set_use", lambda *a: rows.append(a[1]) or real(*a))
        await engine.plan(Job.single("maybe"))
        await engine.submit(Job.single("second"))
        await engine.settle()
        assert set(rows) == {0}


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
async def test_a_request_late_in_a_long_log_can_be_copied_and_planned_elsewhere(duplicate):
    scheduler = Scripted()
    async with Engine(":memory:", clock=ManualClock(), schedulers=scheduler) as engine:
        await asyncio.gather(*(engine.register_node(Node("n", cpu=100 + n)) for n in range(1500)))
        await engine.submit(Job.single("web"))
        await engine.settle()
    [request] = scheduler.requests
    other = duplicate(request)
    assert other.state == request.state
    assert (other.state != request.state) is False
    assert await duplicate(BuiltinScheduler()).plan(other) == await scheduler.plan(request)


async def test_threads_can_share_one_scheduler():
    class InThreads:
        inner = BuiltinScheduler()
        name, version = inner.name, inner.version

        async def plan(self, request):
            return await asyncio.to_thread(asyncio.run, self.inner.plan(request))

    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        async with Engine(":memory:", clock=ManualClock(), schedulers=InThreads()) as engine:
            await asyncio.gather(*(engine.register_node(Node(f"n{n}", cpu=900)) for n in range(60)))
            await asyncio.gather(
                *(engine.submit(Job.single(f"j{n}", cpu=n + 100)) for n in range(200))
            )
            await engine.settle()
            assert (await engine.history.verify(strict=True)).fault is None
    finally:
        sys.setswitchinterval(usual)
