"""Groups of many indexes: items, limits on running and failing, and what a completion costs."""

import pytest
from msgspec.structs import replace

from rota import (
    Config,
    ConflictError,
    Failure,
    Group,
    InvalidInputError,
    Job,
    Node,
    Reschedule,
    Task,
    events,
)
from rota.projections.model.arrays import ArrayIndex, clear_bits
from rota.projections.reading.snapshots import load_snapshot, save_snapshot
from rota.scheduler import Placement
from tests.support import Scripted, batch, seconds

NEVER = Reschedule(attempts=0)


def running(cluster, job="j"):
    return sorted(each.index for each in cluster.active(job))


async def test_items_set_the_count_stay_out_of_the_log_and_come_back_whole(cluster):
    engine = await cluster.start()
    items = [{"url": f"secret-{n}", "pad": "x" * 500} for n in range(100)]
    await cluster.submit(batch("j", items=items))
    spec = cluster.state.job("j").spec
    assert (spec.groups[0].count, spec.groups[0].items) == (100, None)
    assert not any([b"secret" in e.payload async for page in cluster.store.scan() for e in page])
    whole = await engine.history.unseal(spec)
    assert list(whole.groups[0].items) == items
    assert not (await engine.submit(whole)).changed
    with pytest.raises(ConflictError, match="set by its items"):
        await engine.scale("j", "main", 5)
    with pytest.raises(InvalidInputError, match="sets the count"):
        await engine.submit(replace(spec, groups=[replace(spec.groups[0], count=101)]))


async def test_no_items_is_work_that_is_done(cluster):
    engine = await cluster.start()
    await cluster.submit(batch("j", items=[]))
    assert (await engine.wait("j")).status == "succeeded"


async def test_max_running_starts_the_lowest_index_as_each_run_exits(cluster):
    engine = await cluster.start("n1")
    await cluster.submit(batch("j", count=5, max_running=2))
    assert running(cluster) == [0, 1]
    assert cluster.state.job("j").unplaced == {"main": 3}
    await cluster.report("j", "complete")
    assert running(cluster) == [1, 2]
    for _ in range(4):
        await cluster.report("j", "complete")
    assert (await engine.wait("j")).status == "succeeded"


async def test_new_room_does_not_wake_a_group_at_its_limit(cluster):
    engine = await cluster.start("n1")
    await cluster.submit(batch("j", count=5, max_running=2))
    before = cluster.state.position
    await engine.register_node(Node("n2"))
    await engine.settle()
    assert await cluster.events(events.PlanProposed, after=before) == []


async def test_a_run_that_is_told_to_stop_counts_until_it_exits(cluster):
    await cluster.start("n1")
    await cluster.submit(batch("j", count=2, max_running=1, cpu=100))
    await cluster.submit(batch("j", count=2, max_running=1, cpu=200))
    assert (running(cluster), cluster.state.job("j").live) == ([], 1)
    await cluster.report("j", "complete")
    assert [(each.index, each.claim.cpu) for each in cluster.active("j")] == [(0, 200)]


async def test_the_applier_keeps_a_scheduler_to_the_limit_and_off_finished_indexes(cluster):
    def place(*indexes):
        placements = tuple(Placement(group="main", index=n, node="n1") for n in indexes)
        return lambda request: {"placements": placements}

    scheduler = Scripted(place(0, 1))
    await cluster.start("n1", schedulers=scheduler)
    await cluster.submit(batch("j", count=3, max_running=1))
    scheduler.script.append(place(0))
    await cluster.report("j", "complete")
    rejected = await cluster.events(events.PlanRejected)
    assert [each.refusals[0].misfit.check for each in rejected] == ["max_running", "duplicate_name"]
    assert running(cluster) == [1]


async def test_a_change_of_limits_alone_keeps_what_has_finished(cluster):
    await cluster.start("n1")
    await cluster.submit(batch("j", count=5, max_running=1))
    await cluster.report("j", "complete")
    second = cluster.newest("j").id
    await cluster.submit(batch("j", count=5, max_running=3))
    assert running(cluster) == [1, 2, 3]
    assert cluster.state.allocation(second).is_active


async def test_every_index_runs_and_any_failure_fails_the_job(cluster):
    engine = await cluster.start("n1")
    await cluster.submit(batch("j", count=3, max_running=1, reschedule=NEVER))
    bad = await cluster.report("j", "failed", message="boom", exit_code=3, errors=["OSError"])
    await cluster.report("j", "complete", result=1)
    await cluster.report("j", "complete", result=2)
    outcome = await engine.wait("j")
    assert (outcome.status, outcome.results) == ("failed", {"j.main[1]": 1, "j.main[2]": 2})
    assert outcome.failures == {
        "j.main[0]": Failure("task_failed", "boom", bad.id, 3, ("OSError",))
    }


async def test_one_failure_more_than_max_failures_gives_the_rest_up(cluster):
    engine = await cluster.start("n1")
    await cluster.submit(batch("j", count=9, max_running=2, max_failures=1, reschedule=NEVER))
    await cluster.report("j", "failed")
    assert running(cluster) == [1, 2]
    await cluster.report("j", "failed")
    outcome = await engine.wait("j")
    assert (outcome.status, outcome.reason) == ("failed", "max_failures")
    assert list(outcome.failures) == ["j.main[0]", "j.main[1]"]
    await cluster.report("j", "complete")
    assert (running(cluster), len(cluster.state.allocations("j"))) == ([], 3)
    with pytest.raises(ConflictError, match="retry it"):
        await engine.evaluate("j")


async def test_a_failure_that_is_retried_is_not_one_for_good(cluster):
    await cluster.start("n1")
    await cluster.submit(batch("j", count=2, max_failures=0, reschedule=Reschedule(max_total=1)))
    await cluster.report("j", "failed")
    await cluster.advance(30)
    assert running(cluster) == [0, 1]


@pytest.mark.parametrize("done", [5, 50])
async def test_a_completion_looks_at_no_finished_or_waiting_index(cluster, done):
    await cluster.start(Node("n1", cpu=400))
    await cluster.submit(batch("j", count=100_000))
    for _ in range(done):
        await cluster.report("j", "complete")
    before = cluster.state.position
    await cluster.report("j", "complete")
    assert cluster.state.position - before == 6
    assert cluster.state.irregular_allocations("j") == []
    assert cluster.state.job("j").unplaced == {"main": 100_000 - done - 5}


async def test_the_index_of_an_array_is_the_same_kept_up_and_rebuilt(cluster):
    engine = await cluster.start("n1", config=Config(retire_after=seconds(10)))
    once = Reschedule(max_total=1, delay=seconds(1))
    groups = [Group(name, tasks=[Task("t")], count=4, reschedule=once) for name in "ab"]
    await cluster.submit(Job("j", type="batch", groups=groups))
    for step, status in enumerate(["complete", "failed", "failed", "complete"] * 3):
        await cluster.report("j", status)
        await cluster.advance(3)
        if step == 8:
            await engine.retry("j", Job("j", type="batch", groups=[replace(groups[0], count=9)]))
            await engine.settle()
        state = cluster.state
        assert state.arrays["j"] == ArrayIndex.of(state.job("j"), state.allocations("j"))
        await save_snapshot(cluster.store, state, await cluster.store.tip())
        assert await load_snapshot(cluster.store, state.position) == state


@pytest.mark.parametrize("taken", [[], [0], [1, 2], [0, 1, 2, 70, 71], list(range(200))])
def test_clear_bits_are_those_that_are_not_set(taken):
    free = clear_bits(sum(1 << each for each in taken))
    expected = [each for each in range(210) if each not in taken]
    assert [next(free) for _ in expected] == expected
