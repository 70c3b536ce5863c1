"""The short cuts for small equal jobs change no decision."""

from hypothesis import given
from hypothesis import strategies as st

from rota import (
    Config,
    Constraint,
    Engine,
    Group,
    Job,
    ManualClock,
    Node,
    Port,
    Queue,
    Task,
    events,
)
from rota.scheduler import BuiltinScheduler
from rota.scheduler.builtin import scheduler
from tests.support import Cluster, batch

nodes = st.builds(
    dict,
    cpu=st.sampled_from([500, 1000, 4000]),
    memory_mb=st.sampled_from([600, 8192]),
    disk_mb=st.sampled_from([None, 700]),
    cores=st.sampled_from([None, 4]),
    node_class=st.sampled_from(["a", "b"]),
    reserved_ports=st.sampled_from([[], [80]]),
)
groups = st.builds(
    lambda cpu, cores, **fields: Group("g", tasks=[Task("t", cpu=cpu, cores=cores)], **fields),
    cpu=st.sampled_from([100, 450]),
    cores=st.sampled_from([0, 0, 1]),
    ports=st.sampled_from([[], [Port("a")], [Port("a"), Port("b", static=80)]]),
    constraints=st.sampled_from([[], [Constraint("${node.class}", value="a")]]),
)


@given(
    st.lists(st.one_of(nodes, groups, groups, st.integers(0, 3)), max_size=25),
    st.sampled_from(["binpack", "spread"]),
    st.sampled_from([None, 1000]),
)
async def test_the_short_way_makes_the_plan_that_the_long_way_would(steps, algorithm, most_cpu):
    config = Config(algorithm=algorithm, queues={"default": Queue(max_cpu=most_cpu)})
    async with Engine(":memory:", config=config, clock=ManualClock()) as engine:
        for number, step in enumerate(steps):
            if isinstance(step, dict):
                await engine.register_node(Node(f"n{number % 4}", **step))
            elif isinstance(step, Group):
                await engine.submit(Job(f"j{number}", type="batch", groups=[step]))
            else:
                for each in [e for e in engine.state.allocations() if e.is_live][step:][:1]:
                    await engine.report(each.id, "complete")
            await engine.settle()
        short, scheduler.as_single = scheduler.as_single, lambda request: None
        try:
            verification = await engine.history.verify(strict=True)
        finally:
            scheduler.as_single = short
        assert verification.ok, verification.fault


async def blocked_without_a_plan(cluster):
    blocked = await cluster.events(events.EvaluationBlocked)
    return {each.job: each.behind for each in blocked if each.behind}


async def test_a_job_waits_behind_an_equal_one_until_anything_changes():
    cluster = Cluster()
    engine = await cluster.start(Node("n1", cpu=100))
    await cluster.submit(*(batch(id, payload=id) for id in "abc"), batch("large", cpu=200))
    assert await blocked_without_a_plan(cluster) == {"c": "b"}
    assert cluster.state.job("c").shortfalls == cluster.state.job("b").shortfalls
    assert "not enough free cpu" in str(await engine.history.why("c"))
    await engine.register_node(Node("n2", cpu=50))
    await cluster.submit(batch("d"))
    assert await blocked_without_a_plan(cluster) == {"c": "b"}
    assert cluster.state.job("d").shortfalls[0].rejections[0].nodes == 2
    for id, following in ("ab", "bc", "cd"):
        await cluster.report(id, "complete")
        assert cluster.active(following)
    await cluster.stop()


async def test_a_filter_may_tell_equal_jobs_apart_so_each_is_planned():
    cluster, picky = Cluster(), {"only-c": lambda job, group, node: job.id == "c"}
    await cluster.start("n1", schedulers=BuiltinScheduler(filters=picky))
    await cluster.submit(*map(batch, "abc"))
    assert cluster.active("c")
    await cluster.stop()
