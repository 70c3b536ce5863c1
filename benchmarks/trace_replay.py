"""Play the GPU trace in its own time order on a cluster too small for it, and verify the log.

A task is submitted at its creation time, and `LS` tasks may preempt `BE` ones. At its deletion time
a running task fails if its phase is `Failed`, and so does the one retry that a batch job gets. One
that `Succeeded` completes. Any other, and any that is still waiting for room, is stopped.
"""

import argparse
import asyncio
from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

from benchmarks.trace_files import TraceError, TraceNode, TraceTask, add_trace_arguments, read_trace
from rota import Algorithm, Config, Engine, History, ManualClock, Preemption, RotaError
from rota.simulator.nodes import SimulatedNodes

PRIORITIES = {"Guaranteed": 70, "LS": 70, "Burstable": 50, "BE": 30}
CONFIG = Config(algorithm=Algorithm.DEVICEPACK, preemption=Preemption(batch=True))
COUNTED = (
    "JobSubmitted",
    "EvaluationBlocked",
    "AllocationPlaced",
    "AllocationPreempted",
    "AllocationFailed",
)

_ENDINGS = {"Failed": "failed", "Succeeded": "complete"}
_RETRY_DELAY = 5  # seconds, as in a batch job's default policy
_ARRIVE, _END, _LAST_CALL = range(3)


def small_cluster(nodes: Sequence[TraceNode], gpus: int) -> list[TraceNode]:
    """One node of each of the most common kinds in turn, until there are that many GPUs."""
    turns: Counter[tuple[str, int]] = Counter()
    ranked = []
    for node in nodes:
        turns[node.model, node.gpu] += 1
        ranked.append((turns[node.model, node.gpu], node))
    ranked.sort(key=lambda entry: (entry[0], -turns[entry[1].model, entry[1].gpu]))
    chosen = []
    for _, node in ranked:
        if gpus > 0 and node.gpu:
            chosen.append(node)
            gpus -= node.gpu
    return chosen


def timeline(tasks: Sequence[TraceTask]) -> list[tuple[int, int, TraceTask]]:
    steps = []
    for task in tasks:
        start, end = task.creation_time, task.deletion_time
        if start is None or end is None or end < start:
            raise TraceError(f"{task.name}: needs a creation_time, and a deletion_time no earlier")
        if task.qos not in PRIORITIES:
            raise TraceError(f"{task.name}: qos must be one of {', '.join(PRIORITIES)}")
        steps += [(start, _ARRIVE, task), (end, _END, task)]
        if task.pod_phase == "Failed":
            steps.append((end + _RETRY_DELAY, _LAST_CALL, task))
    return sorted(steps, key=lambda step: step[:2])


async def replay(store: str | Path, nodes: Sequence[TraceNode], tasks: Sequence[TraceTask]) -> None:
    steps = timeline(tasks)
    clock, agents, now = ManualClock(), SimulatedNodes(auto_health=False), 0
    async with Engine(store, config=CONFIG, clock=clock) as engine:
        for each in nodes:
            await engine.register_node(each.node())
        for second, step, task in steps:
            await clock.advance(timedelta(seconds=second - now))
            now = second
            await agents.settle(engine)
            if step == _ARRIVE:
                await engine.submit(task.job(task.name, priority=PRIORITIES[task.qos]))
            else:
                await _end(engine, task)
            await agents.settle(engine)


async def _end(engine: Engine, task: TraceTask) -> None:
    running = [each for each in engine.state.allocations(task.name) if each.is_active]
    if running and (ending := _ENDINGS.get(task.pod_phase)):
        await engine.report(running[0].id, ending, exit_code=int(ending == "failed"))
    elif (job := engine.state.jobs.get(task.name)) and job.outcome is None:
        await engine.stop_job(task.name)


async def _report(store: Path) -> bool:
    async with History(store) as history:
        for kind in COUNTED:
            print(f"{kind}: {sum([1 async for _ in history.records(types=[kind])]):,}")
        result = await history.verify(strict=True)
    print(result.fault or f"Verified {result.position:,} events and {result.plans_checked:,} plans")
    return result.ok


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.trace_replay", description=__doc__)
    add_trace_arguments(parser)
    parser.add_argument("store", type=Path, help="the SQLite file to create")
    parser.add_argument("--gpus", type=int, default=32, help="the cluster's size (%(default)s)")
    arguments = parser.parse_args(argv)
    if arguments.store.exists():
        parser.error(f"{arguments.store} exists already")
    if arguments.gpus < 1:
        parser.error("--gpus must be at least 1")
    try:
        nodes, tasks = read_trace(arguments)
        cluster = small_cluster(nodes, arguments.gpus)
        print(f"{len(cluster)} nodes with {sum(each.gpu for each in cluster)} GPUs", flush=True)
        asyncio.run(replay(arguments.store, cluster, tasks))
        return 0 if asyncio.run(_report(arguments.store)) else 1
    except RotaError as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    raise SystemExit(main())
