"""A long log of steady work: the memory while it is made, and the time to read its past."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from functools import partial
from itertools import count
from pathlib import Path
from time import perf_counter, process_time

import psutil

from benchmarks.instruments import MB, Figures, by_clients, require
from benchmarks.workloads import node
from rota import Config, Engine, History, Job, ManualClock, Port
from rota.eventstore import open_store

JOB_SIZE = 20
STEPS_BACK = 7000  # more than lie between two snapshots
_JOBS_A_MINUTE = 5
_ALLOCATIONS_A_NODE = 20
_SAMPLES = 100
_KEPT_AN_ALLOCATION = timedelta(hours=4) / 20_000  # a little longer than a job runs


async def churn(store: str, live: int, events: int, archive: str | None = None) -> Figures:
    """Each minute the oldest jobs finish and as many new ones start, until the log is that long.

    With an `archive`, entries move there and attachments expire, once they are old enough.
    """
    clock, process, running = ManualClock(), psutil.Process(), live // JOB_SIZE
    memory: list[tuple[int, float]] = []
    sizes: list[float] = []
    kept = None if archive is None else _KEPT_AN_ALLOCATION * live
    config = Config(keep_attachments_for=kept)
    async with Engine(
        store, clock=clock, config=config, archive=archive, archive_after=kept
    ) as engine:
        await by_clients(engine.register_node, map(node, range(live // _ALLOCATIONS_A_NODE)))
        start_jobs = partial(_start, engine, has_payload=archive is not None)
        await start_jobs(range(running))
        start, first = perf_counter(), engine.state.position
        step = min(running, _JOBS_A_MINUTE)
        for oldest in count(0, step):
            await _report(engine, range(oldest, oldest + step), "complete")
            await start_jobs(range(oldest + running, oldest + running + step))
            await clock.advance(timedelta(minutes=1))
            if engine.state.position >= (len(memory) + 1) * events / _SAMPLES:
                memory.append((engine.state.position, process.memory_info().rss / MB))
                sizes.append(_megabytes(Path(store).parent.glob(f"{Path(store).name}*")))
            if engine.state.position >= events:
                break
        seconds, state = perf_counter() - start, engine.state
    require("live allocations", sum(job.live for job in state.jobs.values()), running * JOB_SIZE)
    return {
        "events": state.position,
        "events_per_second": (state.position - first) / seconds,
        "memory_mb": memory,
        "file_mb": Path(store).stat().st_size / MB,
        "store_mb": sizes,
        "archive_mb": _megabytes(Path(archive).glob("*") if archive else ()),
        "last_job": oldest,
    }


def _megabytes(files: Iterable[Path]) -> float:
    return sum(each.stat().st_size for each in files) / MB


async def _start(engine: Engine, numbers: Sequence[int], *, has_payload: bool) -> None:
    ports = [Port("http")]
    jobs = (
        Job.single(
            f"job{n}",
            type="batch",
            count=JOB_SIZE,
            ports=ports,
            payload=f"{n:0200}" if has_payload else None,
        )
        for n in numbers
    )
    await by_clients(engine.submit, jobs)
    await engine.settle()
    await _report(engine, numbers, "running")


async def _report(engine: Engine, numbers: Sequence[int], status: str) -> None:
    ids = [each.id for n in numbers for each in engine.state.allocations(f"job{n}")]
    await by_clients(partial(engine.report, status=status), ids)


async def opening(store: str) -> Figures:
    start = perf_counter()
    async with Engine(store, clock=ManualClock()) as engine:
        return {"seconds": perf_counter() - start, "position": engine.state.position}


async def hardest_positions(store: str) -> Figures:
    """Those farthest from the snapshot before them, early, midway and late in the log."""
    async with open_store(store, read_only=True) as log:
        ends = [*await log.snapshot_positions(), (await log.tip()).position]
    gaps = [(end - start, end - 1) for start, end in zip([0, *ends], ends, strict=False)]
    third = -(-len(gaps) // 3)
    return {"positions": [max(gaps[at : at + third])[1] for at in range(0, len(gaps), third)]}


async def looking_back(store: str, position: int, steps: int) -> Figures:
    """`state_at` in a new reader, and then one event at a time, backwards and forwards again."""
    start = perf_counter()
    async with History(store) as history:
        require("the position", (await history.state_at(position)).position, position)
        seconds, times = perf_counter() - start, []
        earliest = max(0, position - steps)
        for at in (*range(position - 1, earliest, -1), *range(earliest, position)):
            start = perf_counter()
            await history.state_at(at)
            times.append(1000 * (perf_counter() - start))
    return {"seconds": seconds, "steps_ms": times}


async def asking_why(store: str, archive: str, job: int) -> Figures:
    """In a new reader, which has no state at hand."""
    start, processor = perf_counter(), process_time()
    async with History(store, archive=archive) as history:
        answer = await history.why(f"job{job}")
    require("jobs that succeeded", int("succeeded" in answer.summary), 1)
    return {"seconds": perf_counter() - start, "processor_seconds": process_time() - processor}
