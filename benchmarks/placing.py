"""How fast Rota places work, and how long one submission takes."""

import asyncio
import gc
from time import perf_counter, process_time

from benchmarks.instruments import (
    Figures,
    by_clients,
    peak_mb,
    percentile,
    require,
    watching_the_loop,
)
from benchmarks.workloads import Workload, node
from rota import Engine

_IDLE_SECONDS = 0.005


async def rate(store: str, workload: Workload) -> Figures:
    """From the first call of `submit` until the last placement is durable."""
    async with Engine(store) as engine:
        await by_clients(engine.register_node, map(node, range(workload.nodes)))
        gc.collect()  # or what the imports left would decide whether a full collection falls in
        async with watching_the_loop() as delays:
            start, cpu_start = perf_counter(), process_time()
            await by_clients(engine.submit, map(workload.job, range(workload.jobs)))
            await engine.settle(timeout=None)
            seconds, cpu_seconds = perf_counter() - start, process_time() - cpu_start
        require("allocations", len(engine.state.allocations_by_id), workload.allocations)
    return {
        "per_second": workload.allocations / seconds,
        "cpu_us_each": 1e6 * cpu_seconds / workload.allocations,
        "peak_mb": peak_mb(),
        "stall_ms": max(each.late_ms for each in delays),
        "busy_ms": max(each.busy_ms for each in delays),
    }


async def latency(store: str, workload: Workload) -> Figures:
    """From the call of `submit` until the placement is durable, one job at a time."""
    async with Engine(store) as engine:
        await by_clients(engine.register_node, map(node, range(workload.nodes)))
        times = []
        for job in map(workload.job, range(workload.jobs)):
            await asyncio.sleep(_IDLE_SECONDS)
            start = perf_counter()
            await engine.submit(job)
            await engine.settle()
            times.append(1000 * (perf_counter() - start))
            require("allocations", len(engine.state.allocations(job.id)), workload.count)
    return {"median_ms": percentile(times, 50), "p99_ms": percentile(times, 99)}
