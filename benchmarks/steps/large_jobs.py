"""Small changes to a job that is large or has a long past, and the ends of huge ones."""

from datetime import timedelta
from functools import partial

from benchmarks.instruments import require
from benchmarks.steps.rig import Rig, batch_job, case, group
from rota import (
    Allocation,
    Config,
    Device,
    DeviceRequest,
    Disconnect,
    Job,
    Preemption,
    Reschedule,
    Update,
)

stall = partial(case, "stalls", figure="stall", most=None)


async def _run_service(rig: Rig, count: int, update: Update | None = None) -> None:
    await rig.add_nodes(2 + count // 30, cpu=31_000)
    await rig.submit([Job("web", groups=[group(count, update=update)])])
    await rig.start_all()


@case("steps", "A failure and its replacement, in a service of {}", 300)
async def service_failure(rig: Rig, count: int) -> None:
    await _run_service(rig, count)
    for each in rig.engine.state.allocations("web")[: len(rig.rounds(10))]:
        async with rig.step():
            await rig.end(each, "failed")
            await rig.wait(30)
    require("allocations that run", rig.engine.state.job("web").active, count)


@case("steps", "A health report that moves the update of a service of {} on", 300)
async def rolling_update(rig: Rig, count: int) -> None:
    await _run_service(rig, count, Update())
    await rig.submit([Job("web", groups=[group(count, 999, update=Update())])])
    for _ in rig.rounds(min(count, 10)):
        newest = rig.engine.state.allocations("web")[-1]
        require("the version and status", (newest.version, newest.status), (1, "pending"))
        async with rig.step():
            await rig.engine.report(newest.id, "running", healthy=True)


@case("steps", "An allocation that comes back after it was replaced, in a service of {}", 300)
async def reconnecting(rig: Rig, count: int) -> None:
    await rig.add_nodes(1, "far", cpu=5000, heartbeat_ttl=timedelta(seconds=15))
    patient = Disconnect(lost_after=timedelta(hours=1))
    await rig.submit([Job("web", groups=[group(count, disconnect=patient)])])
    await rig.add_nodes(2 + count // 30, cpu=31_000)
    await rig.start_all()
    await rig.wait(120)
    await rig.engine.heartbeat("far0")
    for each in rig.engine.state.holders("far0"):
        require("replacements", int(each.replaced_by is not None), 1)
        async with rig.step():
            await rig.engine.report(each.id, "running")


@case("steps", "What a failure adds to the log, after {} others", 100, unit=" bytes", most=2)
async def crash_loop(rig: Rig, failures: int) -> float:
    policy = Reschedule(attempts=1000, delay=timedelta(seconds=30), delay_function="constant")
    await rig.add_nodes(1)
    await rig.submit([Job("web", groups=[group(reschedule=policy)])])
    for _ in range(failures):
        before = rig.engine.state.position
        await rig.end(rig.engine.state.holders("n0")[0], "failed")
        await rig.wait(30)
    added = await rig.store.read(after=before)
    return sum(len(entry.payload) for entry in added if entry.type != "Retired")


@stall("Placing {} shares of GPUs with `devicepack`: longest stall", 2000)
async def devicepack(rig: Rig, count: int) -> None:
    await rig.engine.configure(Config(algorithm="devicepack"))
    gpus = [Device("nvidia/gpu/a100", count=8)]
    await rig.add_nodes(1 + count // 2, cpu=64_000, memory_mb=10**6, devices=gpus)
    async with rig.step():
        for n in range(1, 11):
            share, each = [DeviceRequest("gpu", share=90 * n)], -(-count // 10)
            await rig.engine.submit(Job.single(f"j{n}", count=each, cpu=500 * n, devices=share))
    require("allocations", len(rig.engine.state.allocations_by_id), 10 * each)


@stall("{} jobs that preempt, all at once: longest stall", 200)
async def preemptors(rig: Rig, jobs: int) -> None:
    await _all_at_once(rig, [batch_job(f"j{n}", cpu=1000 + n, priority=90) for n in range(jobs)])
    require("jobs placed", sum(job.active > 0 for job in rig.engine.state.jobs.values()), jobs + 1)


@stall("{} jobs that differ and find no room, all at once: longest stall", 500)
async def dead_ends(rig: Rig, jobs: int) -> None:
    await _all_at_once(rig, [batch_job(f"j{n}", cpu=1000 + n, priority=10) for n in range(jobs)])
    require("jobs that wait", sum(bool(j.shortfalls) for j in rig.engine.state.jobs.values()), jobs)


async def _all_at_once(rig: Rig, jobs: list[Job]) -> None:
    await rig.add_nodes(nodes := 1 + len(jobs), cpu=4000)
    await rig.submit([batch_job("low", 4 * nodes, priority=10)])
    await rig.engine.configure(Config(paused=True))
    await rig.submit(jobs)
    async with rig.step():
        await rig.engine.configure(Config(preemption=Preemption(batch=True)))


@stall("Retiring {} finished jobs: longest stall", 5000)
async def retirement(rig: Rig, jobs: int) -> None:
    await rig.add_nodes(1 + jobs // 50, cpu=50_000)
    await rig.submit(batch_job(f"j{n}") for n in range(jobs))
    await rig.report(rig.engine.state.allocations(), "complete")
    async with rig.step():
        await rig.wait(7200)
    require("jobs left", len(rig.engine.state.jobs), 0)


@stall("A new `retire_after`, beside {} jobs: longest stall", 5000)
async def new_retention(rig: Rig, jobs: int) -> None:
    await rig.add_nodes(1 + jobs // 50, cpu=50_000)
    await rig.submit(batch_job(f"j{n}") for n in range(jobs))
    async with rig.step():
        await rig.engine.configure(Config(retire_after=timedelta(hours=2)))


@stall("An array of {} that ends: longest stall", 20_000)
async def huge_end(rig: Rig, count: int) -> None:
    last = await _nearly_finish(rig, count)
    async with rig.step():
        await rig.end(last)
    require("the outcome", rig.engine.state.job("array").outcome, "succeeded")


@stall("An array of {} that is stopped near its end: longest stall", 20_000)
async def huge_stop(rig: Rig, count: int) -> None:
    await _nearly_finish(rig, count)
    async with rig.step():
        await rig.engine.stop_job("array")


@stall("An array of {} that is retired: longest stall", 20_000)
async def huge_retirement(rig: Rig, count: int) -> None:
    await rig.end(await _nearly_finish(rig, count))
    async with rig.step():
        await rig.wait(7200)
    require("jobs left", len(rig.engine.state.jobs), 0)


async def _nearly_finish(rig: Rig, count: int) -> Allocation:
    await rig.add_nodes(1 + count // 50, cpu=50_000)
    await rig.submit([batch_job("array", count)])
    *done, last = rig.engine.state.allocations("array")
    await rig.report(done, "complete", result=1)
    return last
