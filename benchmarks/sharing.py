"""What fair shares and patience do to three queues, and what a decision on shares costs."""

import argparse
import heapq
from collections import defaultdict
from dataclasses import dataclass
from datetime import timedelta
from random import Random
from statistics import mean, median
from time import process_time

from benchmarks.instruments import Figures, by_clients, here, require
from benchmarks.workloads import scaled
from rota import Allocation, Config, Engine, Job, ManualClock, Node, Preemption
from rota.simulator.nodes import SimulatedNodes, report_together

_NODES, _NODE_CPU = 8, 16_000
_LOAD = 1.25  # the work that arrives, over what the nodes could do meanwhile
_MINUTE = timedelta(minutes=1)
_PATIENCE = 10 * _MINUTE
_ALLOCATIONS_A_NODE = 20


@dataclass(frozen=True)
class Team:
    """It brings a `part` of all the work, in bursts of like jobs."""

    queue: str
    part: float
    cpu: int
    minutes: tuple[int, int]
    burst: int


@dataclass(frozen=True)
class Work:
    id: str
    team: Team
    arrives: int  # in minutes, like the two below
    takes: int
    limit: int


@dataclass(frozen=True)
class Setting:
    """Work that is not preemptible is never backfill, so that is how holds are had alone."""

    fair_share: bool = False
    patience: timedelta | None = None
    preemptible: bool = True


TEAMS = (
    Team("sweeps", 0.5, 2000, (20, 90), 30),
    Team("training", 0.35, _NODE_CPU, (45, 120), 1),
    Team("ci", 0.15, 4000, (4, 15), 2),
)
SETTINGS = {
    "neither": Setting(),
    "`fair_share`": Setting(fair_share=True),
    "`patience`, holds alone": Setting(patience=_PATIENCE, preemptible=False),
    "`patience`, with backfill": Setting(patience=_PATIENCE),
    "both": Setting(fair_share=True, patience=_PATIENCE),
}


def workload(seed: int, minutes: int) -> list[Work]:
    """A job's time limit is 1.1 to 1.5 times what it takes."""
    random, works = Random(seed), list[Work]()
    for team in TEAMS:
        cpu_minutes = team.part * _LOAD * _NODES * _NODE_CPU * minutes
        for _ in range(round(cpu_minutes / (team.cpu * mean(team.minutes) * team.burst))):
            arrives = random.randrange(minutes)
            for takes in [random.randint(*team.minutes) for _ in range(team.burst)]:
                limit = int(takes * random.uniform(1.1, 1.5)) + 1
                works.append(Work(f"{team.queue}-{len(works)}", team, arrives, takes, limit))
    return sorted(works, key=lambda each: each.arrives)


class _Player:
    """Nodes that start and stop at once. A run that is preempted starts again from nothing."""

    def __init__(self, engine: Engine, works: list[Work]) -> None:
        self._engine, self._works = engine, {each.id: each for each in works}
        self._running: dict[str, tuple[Allocation, int]] = {}  # each with when it started
        self._ends: list[tuple[int, str]] = []
        self.runs: list[tuple[Work, int, int, bool]] = []  # from, until, and whether it finished
        self.unfinished = len(works)

    async def finish(self, now: int) -> None:
        done = []
        while self._ends and self._ends[0][0] <= now:
            if running := self._running.pop(heapq.heappop(self._ends)[1], None):
                done.append((running[0], {"status": "complete"}))
                self.runs.append((self._works[running[0].job], running[1], now, True))
        self.unfinished -= len(done)
        await report_together(self._engine, done)

    async def start_and_stop(self, now: int) -> None:
        await SimulatedNodes(auto_health=False).settle(self._engine)
        state = self._engine.state
        live = {each.id: each for node in state.node_use for each in state.holders(node)}
        for id in [id for id in self._running if id not in live]:
            run, since = self._running.pop(id)
            self.runs.append((self._works[run.job], since, now, False))
        for id in live.keys() - self._running.keys():
            self._running[id] = live[id], now
            heapq.heappush(self._ends, (now + self._works[live[id].job].takes, id))


async def mixed(setting: Setting, seed: int, minutes: int) -> Figures:
    """Jobs arrive for that long, and then all are run to their end."""
    clock, works = ManualClock(), workload(seed, minutes)
    config = Config(preemption=Preemption(fair_share=setting.fair_share), patience=setting.patience)
    arrivals = defaultdict[int, list[Job]](list)
    for work in works:
        arrivals[work.arrives].append(_job(work, setting))
    async with Engine(":memory:", config=config, clock=clock) as engine:
        for number in range(_NODES):
            await engine.register_node(Node(f"n{number}", cpu=_NODE_CPU, memory_mb=65_536))
        player, now = _Player(engine, works), 0
        while player.unfinished:
            await player.finish(now)
            if arrivals[now]:
                await engine.submit_all(arrivals[now])
            await player.start_and_stop(now)
            await clock.advance(_MINUTE)
            now += 1
            require("work left after ten times as long", now < 10 * minutes + 240, True)
    return _figures(player.runs, minutes)


def _job(work: Work, setting: Setting) -> Job:
    return Job.single(
        work.id,
        type="batch",
        queue=work.team.queue,
        cpu=work.team.cpu,
        time_limit=work.limit * _MINUTE,
        preemptible=setting.preemptible,
    )


def _figures(runs: list[tuple[Work, int, int, bool]], minutes: int) -> Figures:
    """Utilisation is over the time of arrivals, and leaves lost work out."""
    useful = lost = 0
    waited = defaultdict[Work, int](int)  # all the time that it was in, and did not run
    for work, since, until, finished in runs:
        waited[work] += (until - work.arrives if finished else 0) - (until - since)
        useful += finished * work.team.cpu * max(0, min(until, minutes) - since)
        lost += (not finished) * work.team.cpu * (until - since)
    waits = {t.queue: [wait for work, wait in waited.items() if work.team is t] for t in TEAMS}
    return {
        "utilisation": useful / (_NODES * _NODE_CPU * minutes),
        "lost": lost / sum(work.team.cpu * work.takes for work in waited),
        **{f"{queue} median": median(each or [0]) for queue, each in waits.items()},
        **{f"{queue} longest": max(each, default=0) for queue, each in waits.items()},
    }


async def decision(queues: int, running: int, rounds: int) -> Figures:
    """On a full cluster, a queue with nothing submits a job of a new size, which takes one victim.

    The figure is the median CPU time from that call until the engine is at rest.
    """
    config, times = Config(preemption=Preemption(fair_share=True)), []
    size = 1000 * _ALLOCATIONS_A_NODE
    nodes = [Node(f"n{n}", cpu=size, memory_mb=size) for n in range(running // _ALLOCATIONS_A_NODE)]
    async with Engine(":memory:", config=config, clock=ManualClock()) as engine:
        await by_clients(engine.register_node, nodes)
        for at in range(len(nodes)):
            job = _batch(f"j{at}", f"q{at % (queues - 1)}", 1000, _ALLOCATIONS_A_NODE)
            await engine.submit(job)
        await engine.settle(timeout=None)
        require("allocations", len(engine.state.allocations()), len(nodes) * _ALLOCATIONS_A_NODE)
        for number in range(rounds):
            start = process_time()
            await engine.submit(_batch(id := f"claim{number}", "newcomer", 1000 - number, 1))
            await engine.settle()
            times.append(1000 * (process_time() - start))
            (run,) = engine.state.allocations(id)
            require("victims", len(run.waits_for), 1)
            for each in (*run.waits_for, run.id):
                await engine.report(each, "complete")
                await engine.settle()
    return {"median_ms": median(times), "first_ms": times[0]}


def _batch(id: str, queue: str, cpu: int, count: int) -> Job:
    return Job.single(id, type="batch", queue=queue, cpu=cpu, count=count)


def _print_mixed(seeds: int, minutes: int) -> None:
    print("| Setting | Utilisation | Lost work |", *(f"`{each.queue}` |" for each in TEAMS))
    print("|---" * (3 + len(TEAMS)) + "|")
    for name, setting in SETTINGS.items():
        runs = [here(mixed, setting, seed, minutes) for seed in range(seeds)]
        of = {key: mean(run[key] for run in runs) for key in runs[0]}
        waits = (f"{of[f'{t.queue} median']:.0f} / {of[f'{t.queue} longest']:.0f} |" for t in TEAMS)
        print(f"| {name} | {of['utilisation']:.1%} | {of['lost']:.1%} |", *waits, flush=True)


def _print_decision(scale: float) -> None:
    costs = []
    for queues, running in ((10, 5000), (100, 50_000)):
        running = max(scaled(running, scale), 2 * _ALLOCATIONS_A_NODE)
        figures = here(decision, queues, running, scaled(60, scale))
        costs.append(figures["median_ms"])
        first = f"the first took {figures['first_ms']:.0f} ms"
        print(f"{queues} queues, {running:,} allocations: {costs[-1]:.2f} ms; {first}", flush=True)
    print(f"Ratio {costs[1] / costs[0]:.2f}; the target is at most 3")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.sharing", description=__doc__)
    parser.add_argument("part", choices=["mixed", "decision"])
    parser.add_argument("--scale", type=float, default=1, help="multiply every size by this")
    parser.add_argument("--seeds", type=int, default=3, help="workloads to average (default: 3)")
    options = parser.parse_args()
    if options.part == "mixed":
        _print_mixed(options.seeds, scaled(480, options.scale))
    else:
        _print_decision(options.scale)


if __name__ == "__main__":
    main()
