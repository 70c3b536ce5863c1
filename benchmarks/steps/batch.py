"""Arrays, dependencies and concurrency keys."""

from datetime import timedelta
from functools import partial

from benchmarks.instruments import require
from benchmarks.steps.rig import Rig, batch_job, case, group
from rota import Concurrency, Job, Reschedule

hundredfold = partial(case, "batch", size=1000, times=100, most=1.5)
stall = partial(case, "batch", figure="stall", most=None)
_ROUNDS = 100


@hundredfold("One completion in an array of {}")
async def array(rig: Rig, count: int) -> None:
    await rig.add_nodes(1, cpu=8000)
    await rig.submit([batch_job("array", count)])
    await rig.complete_in_turn(min(count, _ROUNDS))


@hundredfold("One completion beside {} jobs that wait for a dependency")
async def dependents(rig: Rig, waiting: int) -> None:
    await rig.add_nodes(1, cpu=1000)
    await rig.submit([batch_job("first", cpu=2000)])
    await rig.submit(batch_job(f"w{n}", after=["first"]) for n in range(waiting))
    await rig.submit(batch_job(f"j{n}") for n in rig.rounds(_ROUNDS))
    await rig.complete_in_turn(_ROUNDS)


@hundredfold("One completion that hands on a key for which {} jobs wait")
async def key(rig: Rig, waiting: int) -> None:
    await rig.add_nodes(1, cpu=8000)
    one_at_a_time = Concurrency("key", limit=1)
    await rig.submit(batch_job(f"j{n}", concurrency=one_at_a_time) for n in range(1 + waiting))
    await rig.complete_in_turn(min(waiting, _ROUNDS))


@stall("A chain of {} jobs that runs: longest stall", 5000)
async def chain(rig: Rig, length: int) -> None:
    await _submit_chain(rig, length)
    async with rig.step():
        for _ in range(length):
            await rig.end(rig.engine.state.holders("n0")[0])
    require("the last job", (await rig.engine.wait(f"j{length - 1}")).status, "succeeded")


@stall("A chain of {} jobs whose first fails: longest stall", 5000)
async def broken_chain(rig: Rig, length: int) -> None:
    await _submit_chain(rig, length)
    async with rig.step():
        await rig.end(rig.engine.state.holders("n0")[0], "failed")
    require("the last job", (await rig.engine.wait(f"j{length - 1}")).status, "failed")


async def _submit_chain(rig: Rig, length: int) -> None:
    await rig.add_nodes(1, cpu=1000)
    first = Job("j0", type="batch", groups=[group(reschedule=Reschedule(attempts=0))])
    await rig.submit([first, *(batch_job(f"j{n}", after=[f"j{n - 1}"]) for n in range(1, length))])


@stall("A fan-in of {} jobs: longest stall", 5000)
async def fan_in(rig: Rig, width: int) -> None:
    await rig.add_nodes(1, cpu=8000)
    await rig.submit(batch_job(f"j{n}") for n in range(width))
    last = batch_job("last", after=[f"j{n}" for n in range(width)])
    async with rig.step():
        await rig.engine.submit(last)
        while running := rig.engine.state.holders("n0"):
            await rig.report(running, "complete")
    require("the last job", (await rig.engine.wait("last")).status, "succeeded")


@case("steps", "One completion in an array with {} indexes that await a delayed retry", 300)
async def delayed_retries(rig: Rig, failed: int) -> None:
    await _fail_many(rig, failed)
    await rig.complete_in_turn(20)


@case("steps", "One completion in an array with {} retries that wait for room", 300)
async def due_retries(rig: Rig, failed: int) -> None:
    await _fail_many(rig, failed)
    await rig.wait(7200)
    await rig.complete_in_turn(20)


async def _fail_many(rig: Rig, failed: int) -> None:
    """A few fail at a time, so that each few have a follow-up of their own."""
    await rig.add_nodes(1, cpu=10_000)
    policy = Reschedule(attempts=3, delay=timedelta(hours=1), delay_function="constant")
    await rig.submit([Job("array", type="batch", groups=[group(failed + 50, reschedule=policy)])])
    for _ in range(0, failed, 10):
        await rig.report(rig.engine.state.holders("n0"), "failed")
        await rig.wait(2)


@case("steps", "One completion in an array of which {} run at once", 300)
async def wide_array(rig: Rig, running: int) -> None:
    await rig.add_nodes(-(-running // 30), cpu=30_000)
    await rig.submit([batch_job("array", running + 100)])
    await rig.complete_in_turn(20)
