"""What a queue accepts: listed queues only, up to a priority, and so many waiting jobs."""

from collections import Counter

import pytest

from rota import (
    Config,
    ConflictError,
    InvalidInputError,
    Job,
    Node,
    Parameterized,
    Periodic,
    PriorityClass,
    Queue,
    Reschedule,
)
from rota.projections.model.jobs import is_template
from rota.projections.model.state import State
from rota.projections.reading.records import fold_entry
from rota.projections.reading.snapshots import load_snapshot, save_snapshot
from tests.simulation.runs import play
from tests.simulation.script import script_of
from tests.support import batch

NEVER = Reschedule(attempts=0)


def capped(**caps):
    return Config(queues={"default": Queue(**caps)})


async def test_a_strict_store_refuses_a_queue_that_is_not_listed(cluster):
    engine = await cluster.start("n1", config=Config(strict_queues=True, queues={"ml": Queue()}))
    for send in (engine.submit, engine.plan):
        for queue in ("mll", "default"):
            with pytest.raises(InvalidInputError, match=f"no queue '{queue}'.* are 'ml'"):
                await send(batch("j", queue=queue))
    with pytest.raises(InvalidInputError):
        await engine.submit_all([batch("good", queue="ml"), batch("bad", queue="mll")])
    assert not engine.state.jobs
    assert (await engine.submit(batch("j", queue="ml"))).changed


async def test_what_is_in_already_goes_on_but_brings_nothing_new(cluster):
    engine = await cluster.start("n1")
    await cluster.submit(
        Job.single("web", priority=60),
        Job.single("web"),
        batch("form", parameterized=Parameterized()),
        batch("tick", periodic=Periodic(crons=["0 0 1 6 *"])),
        batch("broken", reschedule=NEVER),
    )
    await cluster.report("broken", "failed")
    await engine.configure(Config(strict_queues=True))
    for call in (
        lambda: engine.revert("web", 0),
        lambda: engine.dispatch("form"),
        lambda: engine.launch("tick"),
        lambda: engine.retry("broken"),
    ):
        with pytest.raises(InvalidInputError, match="strict_queues"):
            await call()
    assert not (await engine.submit(Job.single("web"))).changed
    assert (await engine.scale("web", "main", 2)).changed
    assert (await engine.stop_job("web")).changed


async def test_a_priority_is_capped_by_whichever_way_it_is_given(cluster):
    classes = {"urgent": PriorityClass(priority=61)}
    config = Config(queues={"default": Queue(max_priority=60)}, priority_classes=classes)
    engine = await cluster.start(config=config)
    for options in ({"priority": 61}, {"priority_class": "urgent"}):
        with pytest.raises(InvalidInputError, match=r"priority 61 is above .* 60"):
            await engine.submit(batch("j", **options))
    await engine.submit_all([batch("j", priority=60), batch("free", priority=99, queue="other")])


async def test_a_full_queue_takes_one_more_for_each_that_starts_ends_or_leaves(cluster):
    engine = await cluster.start(config=capped(max_waiting=2))
    await cluster.submit(batch("j0"), batch("j1", after=["j0"]))
    await engine.submit(batch("j0", priority=60))  # it waits already
    await engine.submit(batch("form", parameterized=Parameterized()))
    for number, make_room in enumerate(
        [
            lambda: engine.stop_job("j1"),
            lambda: engine.submit(batch("j2", queue="other", cpu=9000)),
            lambda: engine.register_node(Node("n1", cpu=100)),
        ],
        2,
    ):
        for call in (engine.submit(batch(f"j{number}")), engine.dispatch("form")):
            with pytest.raises(ConflictError, match="max_waiting of 2"):
                await call
        await make_room()
        await engine.settle()
        await cluster.submit(batch(f"j{number}", cpu=9000))
    for call in (engine.retry("j1"), engine.submit(batch("j2", cpu=9000))):
        with pytest.raises(ConflictError, match="max_waiting"):
            await call


async def test_a_launch_into_a_full_queue_is_skipped_and_explained(cluster):
    engine = await cluster.start(config=capped(max_waiting=1))
    await cluster.submit(batch("tick", periodic=Periodic(crons=["* * * * *"])))
    for _ in range(3):
        await cluster.advance(60)
    assert len(engine.state.jobs) == 2
    assert "max_waiting" in repr(await engine.history.why("tick"))
    assert (await engine.history.verify()).ok


@pytest.mark.parametrize("caps", [{"max_priority": 0}, {"max_priority": 101}, {"max_waiting": 0}])
async def test_a_cap_that_would_refuse_every_job_or_none_is_refused(cluster, caps):
    engine = await cluster.start()
    with pytest.raises(InvalidInputError, match=next(iter(caps))):
        await engine.configure(capped(**caps))


async def test_a_snapshot_keeps_the_count(cluster):
    await cluster.start()
    await cluster.submit(batch("a"), batch("b"), batch("c", queue="ml"))
    await save_snapshot(cluster.store, cluster.state, await cluster.store.tip())
    state = await load_snapshot(cluster.store, cluster.state.position)
    assert dict(state.waiting.items()) == {"default": 2, "ml": 1}


@pytest.mark.parametrize("seed", range(3))
def test_the_count_follows_a_stormy_log(seed):
    state = State()
    for entry in play(script_of(seed)).entries:
        state = fold_entry(state, entry)
        jobs = (job for job in state.jobs.values() if not is_template(job.spec))
        counted = Counter(job.spec.queue for job in jobs if not job.outcome and not job.live)
        assert dict(state.waiting.items()) == counted
