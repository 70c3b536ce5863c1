"""How much of a GPU cluster gets allocated: the experiment of Weng et al., through the engine.

Tasks arrive one at a time until they have asked for 130% of the GPUs. Nothing ends, nothing is
preempted, and a task that does not fit is left out.
"""

import argparse
import asyncio
from collections.abc import Sequence
from pathlib import Path
from random import Random
from statistics import mean, stdev
from tempfile import TemporaryDirectory
from time import perf_counter

from benchmarks.packing_baselines import FragmentationGradientDescent, best_fit
from benchmarks.packing_mixes import MIXES, arrivals
from benchmarks.trace_files import (
    TraceNode,
    TraceTask,
    add_trace_arguments,
    capacity_of,
    read_trace,
)
from rota import Algorithm, Config, Engine, ManualClock, RotaError
from rota.scheduler import BuiltinScheduler

POLICIES = ("devicepack", "binpack", "best-fit", "fgd")


async def allocated(
    store: str | Path,
    nodes: Sequence[TraceNode],
    tasks: Sequence[TraceTask],
    *,
    mix: str,
    policy: str,
    seed: int,
) -> float:
    """The percentage of the cluster's GPU thousandths that allocations hold at the end."""
    random = Random(seed)
    tasks = MIXES[mix](tasks, nodes, random)
    config = Config(algorithm=Algorithm.DEVICEPACK if policy == "devicepack" else Algorithm.BINPACK)
    scheduler = _scheduler(policy, nodes, tasks)
    async with Engine(store, config=config, clock=ManualClock(), schedulers=scheduler) as engine:
        await asyncio.gather(*(engine.register_node(each.node()) for each in nodes))
        for number, task in enumerate(arrivals(tasks, nodes, random)):
            job = task.job(f"task-{number}")
            await engine.submit(job)
            await engine.settle()
            if not engine.state.allocations(job.id):
                await engine.stop_job(job.id)
        await engine.settle()
        held = sum(g.share for each in engine.state.allocations() for g in each.claim.devices)
    return 100 * held / capacity_of(nodes)


def _scheduler(
    policy: str, nodes: Sequence[TraceNode], tasks: Sequence[TraceTask]
) -> BuiltinScheduler:
    if policy == "fgd":
        return BuiltinScheduler(scores={"fit": FragmentationGradientDescent(tasks, nodes)})
    return BuiltinScheduler(scores={"fit": best_fit} if policy == "best-fit" else {})


def _measure(
    nodes: Sequence[TraceNode],
    tasks: Sequence[TraceTask],
    mix: str,
    policy: str,
    options: argparse.Namespace,
) -> list[float]:
    """Runs take a while, so each is printed as it ends."""
    figures = []
    for seed in range(options.first_seed, options.first_seed + options.seeds):
        start = perf_counter()
        with TemporaryDirectory() as folder:
            store = ":memory:" if options.in_memory else Path(folder, "rota.db")
            run = allocated(store, nodes, tasks, mix=mix, policy=policy, seed=seed)
            figures.append(asyncio.run(run))
        took = perf_counter() - start
        print(f"{mix}, {policy}, seed {seed}: {figures[-1]:.2f}% in {took:.0f} s", flush=True)
    return figures


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.packing", description=__doc__)
    add_trace_arguments(parser)
    parser.add_argument("--mix", nargs="+", choices=MIXES, default=["listed"])
    parser.add_argument("--policy", nargs="+", choices=POLICIES, default=["devicepack"])
    parser.add_argument("--seeds", type=int, default=10, help="how many (%(default)s)")
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument("--in-memory", action="store_true", help="quicker than a SQLite file")
    arguments = parser.parse_args(argv)
    if arguments.seeds < 1:
        parser.error("--seeds must be at least 1")
    try:
        nodes, tasks = read_trace(arguments)
        results = {
            (mix, policy): _measure(nodes, tasks, mix, policy, arguments)
            for mix in arguments.mix
            for policy in arguments.policy
        }
    except RotaError as error:
        parser.exit(2, f"{error}\n")
    print("\n| Mix | Policy | GPUs allocated | Standard deviation | Range |\n|---|---|---|---|---|")
    for (mix, policy), figures in results.items():
        spread = f"{stdev(figures):.2f}" if len(figures) > 1 else "-"
        extremes = f"{min(figures):.2f} to {max(figures):.2f}"
        print(f"| {mix} | {policy} | {mean(figures):.2f}% | {spread} | {extremes} |")


if __name__ == "__main__":
    main()
