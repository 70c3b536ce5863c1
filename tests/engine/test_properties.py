"""Random commands against three properties. tests/simulation goes further, and adds faults."""

import asyncio
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rota import (
    Config,
    ConflictError,
    Job,
    Node,
    NotFoundError,
    Port,
    Preemption,
    Reschedule,
    Update,
    events,
)
from tests.audit.fresh import faults_in_a_fresh_process
from tests.support import Cluster, seconds

NODES = st.sampled_from(["n1", "n2", "n3"])
JOBS = st.sampled_from(["web", "api", "etl"])
PICK = st.integers(0, 20)
SPECS = st.builds(
    lambda id, **options: Job.single(
        id,
        type="batch" if id == "etl" else "service",
        **{**options, "update": None if id == "etl" else options["update"]},
    ),
    JOBS,
    count=st.integers(1, 4),
    cpu=st.sampled_from([300, 500, 900]),
    priority=st.sampled_from([20, 50, 80]),
    ports=st.sampled_from([[], [Port("p")], [Port("p", static=80)]]),
    reschedule=st.sampled_from(
        [Reschedule(attempts=n, delay=seconds(5)) for n in (2, "unlimited")]
    ),
    update=st.sampled_from([None, None, Update(), Update(canary=1, auto_promote=True)]),
)
STEPS = st.one_of(
    st.tuples(st.just("submit"), SPECS),
    st.tuples(st.just("fail"), PICK),
    st.tuples(st.just("fail"), PICK),
    st.tuples(st.sampled_from(["complete", "stop_allocation"]), PICK),
    st.tuples(st.sampled_from(["mark_down", "heartbeat", "drain", "cancel_drain"]), NODES),
    st.tuples(st.sampled_from(["stop_job", "evaluate"]), JOBS),
    st.tuples(st.just("advance"), st.sampled_from([5, 40, 700])),
    st.tuples(st.sampled_from(["acknowledge", "restart"])),
)


async def take(cluster, verb, *arguments):
    live = [each for each in cluster.state.allocations() if each.is_live]
    if verb in ("advance", "acknowledge", "restart"):
        await getattr(cluster, verb)(*arguments)
    elif verb not in ("fail", "complete", "stop_allocation"):
        await getattr(cluster.engine, verb)(*arguments)
    elif live and verb == "stop_allocation":
        await cluster.engine.stop_allocation(live[arguments[0] % len(live)].id)
    elif live:
        status = "failed" if verb == "fail" else verb
        await cluster.engine.report(live[arguments[0] % len(live)].id, status)
        await cluster.advance(arguments[0])


def assert_no_node_is_overfilled(state):
    for name, node in state.nodes.items():
        started = [a for a in state.allocations(node=name) if a.is_live and state.may_start(a)]
        ports = [port for each in started for port in each.ports.values()]
        assert sum(each.claim.cpu for each in started) <= node.spec.cpu
        assert len(ports) == len(set(ports))


async def run(first, steps):
    cluster = Cluster()
    config = Config(preemption=Preemption(service=True, batch=True), retire_after=seconds(600))
    await cluster.start(*(Node(f"n{n}", cpu=500 * (n + 1)) for n in (1, 2, 3)), config=config)
    try:
        await cluster.submit(first)
        for step in steps:
            with suppress(ConflictError, NotFoundError):
                await take(cluster, *step)
            await cluster.engine.settle()
            assert_no_node_is_overfilled(cluster.state)
        assert await cluster.replayed() == cluster.state
        versions, totals = {}, {}
        for event in await cluster.events():
            if isinstance(event, events.AllocationPlaced):
                if versions.get(event.replaces) == event.version:
                    assert event.tracker.total >= totals[event.replaces]
                totals[event.allocation] = event.tracker.total
            if isinstance(event, events.AllocationPlaced | events.AllocationUpdated):
                versions[event.allocation] = event.version
    finally:
        await cluster.stop()
    return cluster.store


@pytest.mark.slow
def test_random_commands_lose_nothing(tmp_path):
    stores = {}

    @given(SPECS, st.lists(STEPS, min_size=10, max_size=50))
    def hold(first, steps):
        stores[len(stores)] = asyncio.run(run(first, steps))

    hold()
    assert asyncio.run(faults_in_a_fresh_process(stores, tmp_path)) == dict.fromkeys(stores)
