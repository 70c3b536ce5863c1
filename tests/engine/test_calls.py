import asyncio
import pickle
from datetime import timedelta

import pytest
from msgspec.structs import replace

from rota import (
    ClosedError,
    Config,
    ConflictError,
    Engine,
    InvalidInputError,
    Job,
    Node,
    NotFoundError,
    events,
)
from tests.support import batch


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda e, a: e.drain("nowhere"), NotFoundError),
        (lambda e, a: e.drain("n1", deadline=60), InvalidInputError),
        (lambda e, a: e.stop_job("nothing"), NotFoundError),
        (lambda e, a: e.wait("nothing"), NotFoundError),
        (lambda e, a: e.redact("nothing"), NotFoundError),
        (lambda e, a: e.scale("web", "nothing", 1), NotFoundError),
        (lambda e, a: e.scale("web", "main", -1), InvalidInputError),
        (lambda e, a: e.scale("web", "main", 10**9), InvalidInputError),
        (lambda e, a: e.scale("web", "main", 2, if_version=3), ConflictError),
        (lambda e, a: e.submit(batch("web")), ConflictError),
        (lambda e, a: e.submit(Job.single("new"), if_version=0), ConflictError),
        (lambda e, a: e.submit(Job.single("new", cpu="1")), InvalidInputError),
        (lambda e, a: e.submit({"id": "new"}), InvalidInputError),
        (lambda e, a: e.register_node(Node("n2", cpu=-1)), InvalidInputError),
        (lambda e, a: e.report("a999", "running"), NotFoundError),
        (lambda e, a: e.report(a, "running"), InvalidInputError),
        (lambda e, a: e.report(a.id, "lost"), InvalidInputError),
        (lambda e, a: e.report(a.id, "failed", exit_code=2**70), InvalidInputError),
        (lambda e, a: e.report(a.id, "failed", message="\ud800"), InvalidInputError),
        (lambda e, a: e.report(a.id, "complete", result=float("nan")), InvalidInputError),
        (lambda e, a: e.report(a.id, "complete", result="x" * 2**21), InvalidInputError),
        (lambda e, a: e.annotate("k", "v"), InvalidInputError),
        (lambda e, a: e.annotate("k", "v", job="web", actor=None), InvalidInputError),
    ],
)
async def test_a_senseless_call_gets_a_typed_error_and_changes_nothing(cluster, call, error):
    engine = await cluster.start("n1")
    await cluster.submit(Job.single("web"))
    before = cluster.state
    with pytest.raises(error):
        await call(engine, cluster.newest("web"))
    assert cluster.state is before


async def test_repeats_and_late_reports_are_no_ops(cluster):
    engine = await cluster.start("n1")
    await cluster.submit(batch("etl", env={"A": "1"}))
    done = await cluster.report("etl", "complete")
    receipts = [
        await engine.register_node(Node("n1")),
        await engine.submit(batch("etl", env={"A": "1"})),
        await engine.submit(cluster.state.job("etl").spec),
        await engine.report(done.id, "running"),
        await engine.report(done.id, "failed"),
        await engine.stop_allocation(done.id),
        await engine.cancel_drain("n1"),
    ]
    assert {(each.changed, each.position) for each in receipts} == {(False, cluster.state.position)}


async def test_a_key_returns_the_first_receipt_until_it_expires(cluster):
    engine = await cluster.start("n1")
    first = await engine.submit(Job.single("web"), key="k")
    await engine.stop_job("web")
    await cluster.restart()
    assert await cluster.engine.submit(Job.single("web"), key="k") == first
    assert cluster.state.job("web").stopped
    with pytest.raises(ConflictError, match="different call"):
        await cluster.engine.submit(Job.single("web", cpu=1), key="k")
    await cluster.clock.advance(timedelta(hours=25))
    assert not cluster.state.keys
    assert (await cluster.engine.submit(Job.single("web"), key="k")).position > first.position


async def test_wait_gives_the_results_before_and_after_retirement(cluster):
    engine = await cluster.start("n1")
    await cluster.submit(batch("etl", count=2))
    waiting = asyncio.create_task(engine.wait("etl"))
    await cluster.report("etl", "complete", result={"rows": 1})
    assert not waiting.done()
    await cluster.report("etl", "complete", result={"rows": 2})
    outcome = await waiting
    assert outcome.status == "succeeded"
    assert outcome.results == {"etl.main[0]": {"rows": 1}, "etl.main[1]": {"rows": 2}}
    await cluster.advance(7200)
    assert not (cluster.state.jobs or cluster.state.evaluations or cluster.state.allocations())
    assert await engine.wait("etl") == outcome

    again = await engine.submit(batch("etl"))
    lives = [each.life for each in await cluster.events(events.JobSubmitted)]
    assert again.version == 0
    assert lives[0] != lives[1]
    await engine.stop_job("etl")
    assert (await engine.wait("etl")).status == "stopped"


async def test_secrets_stay_out_of_the_log_and_can_be_erased(tmp_path):
    job = batch("etl", env={"TOKEN": "hunter2"}, config={"arg": "hunter3"}, payload="hunter4")
    async with Engine(tmp_path / "s.db") as engine:
        await engine.register_node(Node("n1"))
        await engine.submit(job)
        await engine.submit(
            replace(job, id="twin", payload=None, groups=batch("x", env={"TOKEN": "kept"}).groups)
        )
        await engine.settle()
        await engine.report(engine.state.allocations("etl")[0].id, "complete", result="hunter5")
        assert "hunter" not in repr([record async for record in engine.history.records()])
        assert await engine.history.unseal(engine.state.job("etl").spec) == job

        await engine.redact("etl")
        assert (await engine.wait("etl")).results == {}
        with pytest.raises(NotFoundError, match="redacted"):
            await engine.history.unseal(engine.state.job("etl").spec)
        assert "kept" in repr(await engine.history.unseal(engine.state.job("twin").spec))
        assert not any(b"hunter" in path.read_bytes() for path in tmp_path.iterdir())

        assert (await engine.submit(job)).changed
        assert await engine.history.unseal(engine.state.job("etl").spec) == job


async def test_annotations_are_events_with_their_actor(cluster):
    engine = await cluster.start("n1")
    await cluster.submit(Job.single("web"))
    id = cluster.newest("web").id
    for subject in ({"job": "web"}, {"node": "n1"}, {"allocation": id}):
        await engine.annotate("ticket", "7", actor="on-call", **subject)
    await engine.annotate("ticket", None, node="n1")
    state = cluster.state
    assert state.job("web").annotations == state.allocation(id).annotations == {"ticket": "7"}
    assert state.node("n1").annotations == {}
    actors = [r.actor async for r in engine.history.records(types=["Annotated"], job="web")]
    assert actors == ["on-call", "on-call"]


async def test_the_state_cannot_be_altered(cluster):
    config, meta = {"args": ["a"]}, {"rack": "r1"}
    engine = await cluster.start(Node("n1", meta=meta))
    job = Job.single("web", config=config, meta=meta)
    config["args"].append("b")
    meta["rack"] = "r2"
    await cluster.submit(job)
    state = cluster.state
    spec, allocation = state.job("web").spec, cluster.newest("web")
    for alter in (
        lambda: setattr(state, "position", 0),
        lambda: setattr(allocation.tracker, "total", 9),
        lambda: spec.meta.update(rack="r3"),
        lambda: spec.groups.append(None),
        lambda: state.node("n1").spec.meta.clear(),
        lambda: allocation.ports.setdefault("p", 1),
        lambda: state.jobs.__setitem__("web", None),
    ):
        with pytest.raises((AttributeError, TypeError)):
            alter()
    state.allocations("web").clear()
    await engine.annotate("k", "v", job="web")
    assert (len(cluster.state.allocations("web")), spec.meta) == (1, {"rack": "r1"})
    assert (await engine.history.unseal(spec)).groups[0].tasks[0].config == {"args": ("a",)}


async def test_settings_stay_unless_others_are_given(cluster):
    await cluster.start(config=Config(algorithm="spread"))
    await cluster.stop()
    await cluster.start()
    assert cluster.state.config.algorithm == "spread"


async def test_an_engine_that_is_not_open_says_so():
    engine = Engine(":memory:")
    with pytest.raises(ClosedError, match="async with"):
        await engine.submit(batch("etl"))
    async with engine:
        await engine.submit(batch("etl"))
        waiting = asyncio.create_task(engine.wait("etl"))
        await engine.settle()
    for call in (waiting, engine.submit(batch("etl")), engine.settle()):
        with pytest.raises(ClosedError):
            await call


async def test_an_equal_value_under_the_same_key_gets_the_first_receipt(cluster):
    engine = await cluster.start()
    for call, value, spelt_out in [
        (engine.submit, Job.single("web"), Job.single("web", datacenters=["*"], priority=50)),
        (engine.register_node, Node("n1"), Node("n1", dynamic_ports=[20000, 32000])),
        (engine.configure, Config(paused=True), Config(paused=True, queues={})),
    ]:
        forms = [value, spelt_out, pickle.loads(pickle.dumps(value))]
        for index, form in enumerate(forms):
            key = f"{call.__name__} {index}"
            first = await call(form, key=key)
            assert [await call(each, key=key) for each in forms] == [first] * 3
    with pytest.raises(ConflictError, match="different call"):
        await engine.submit(Job.single("web", datacenters=["dc1"]), key="submit 0")
