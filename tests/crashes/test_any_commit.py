"""A pipeline comes to the same end from whichever commit an engine takes it over."""

import pytest

from rota import After, Concurrency, Engine, ManualClock, Node, Reschedule, RetryRule
from tests.support import batch, seconds

pytestmark = pytest.mark.slow
ITEMS = ["fine", "poison", "greedy", "flaky", "hangs", "last"]
MENDED = [each.replace("poison", "mended") for each in ITEMS]


def resize(items):
    rules = [
        RetryRule("fail", errors=["ValueError"]),
        RetryRule("retry", reasons=["out_of_memory"], memory_factor=2),
        RetryRule("ignore", message="connection reset"),
    ]
    return batch(
        "resize",
        items=items,
        max_running=2,
        max_failures=2,
        time_limit="10s",
        reschedule=Reschedule(max_total=1, delay=seconds(5)),
        retry_rules=rules,
        concurrency=Concurrency("customer-7"),
    )


async def act_as_node(engine, run):
    """What it reports follows from the state alone, as with an agent that outlives the engine."""
    item, is_first = await engine.item_of(run.id), run.replaces is None
    if run.status == "pending":
        await engine.report(run.id, "running")
    elif item == "poison":
        await engine.report(run.id, "failed", errors=["ValueError"])
    elif item == "greedy" and run.claim.memory_mb < 600:
        await engine.report(run.id, "failed", reason="out_of_memory")
    elif item == "flaky" and is_first:
        await engine.report(run.id, "failed", message="connection reset")
    elif not (item == "hangs" and is_first and run.is_active):
        await engine.report(run.id, "complete", result=item)


async def finish(engine, clock):
    for _ in range(40):
        await engine.settle()
        for run in [each for each in engine.state.allocations_by_id.values() if each.is_live]:
            await act_as_node(engine, run)
        if engine.state.job("resize").outcome == "failed":
            await engine.retry("resize", resize(MENDED))
        await clock.advance(seconds(2))
    jobs = {id: (job.outcome, job.version) for id, job in engine.state.jobs.items()}
    runs = sorted((each.name, each.status) for each in engine.state.allocations_by_id.values())
    assert (await engine.history.verify(strict=True)).ok
    return jobs, runs, (await engine.wait("resize")).results


async def test_the_pipeline_ends_alike_from_each_of_its_commits():
    async with Engine(":memory:", clock=(clock := ManualClock())) as engine:
        await engine.register_node(Node("n1"))
        others = [
            batch("report", after=["resize"], start_at=clock.now() + seconds(60)),
            batch("page", after=[After("resize", when="failed")]),
            batch("rival", concurrency=Concurrency("customer-7")),
        ]
        start = (await engine.submit_all([resize(ITEMS), *others])).position
        jobs, _, results = ending = await finish(engine, clock)
        assert {outcome for outcome, _ in jobs.values()} == {"succeeded"}
        assert results == {f"resize.main[{n}]": item for n, item in enumerate(MENDED)}

        commits = [r async for r in engine.history.records(after=start - 1) if r.ends_commit]
        assert len(commits) > 30
        for last in commits:
            clock = ManualClock(last.time)
            async with engine.history.fork(last.position, clock=clock) as heir:
                assert await finish(heir, clock) == ending, last.position
