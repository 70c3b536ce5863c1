"""A random run that touches most features, with the live state after each of its commits."""

from random import Random

from rota import (
    Config,
    ConflictError,
    Gang,
    Job,
    Node,
    NotFoundError,
    Port,
    Preemption,
    PreemptionRetry,
    Reschedule,
    Update,
)
from rota.scheduler.runtime import journal
from tests.support import seconds

CONFIG = Config(
    preemption=Preemption(service=True, batch=True),
    retire_after=seconds(120),
    gang_patience=seconds(30),
)
JOBS = {
    "web": {"update": Update(canary=1, auto_promote=True), "ports": [Port("http")]},
    "db": {"priority": 90, "ports": [Port("sql", static=5432)]},
    "etl": {"type": "batch", "priority": 20, "preemption_retry": PreemptionRetry(True, 1)},
    "train": {"type": "batch", "gang": Gang(), "reschedule": Reschedule(attempts=1)},
    "agent": {"type": "system"},
}
NODES = ["n1", "n2", "n3"]


async def run_at_random(cluster, seed, steps, monkeypatch):
    """Return the states that the engine itself held, by position."""
    live, random = {}, Random(seed)

    class Watched(journal.Transaction):
        def __init__(self, state, *rest):
            live[state.position] = state  # the head, as the last commit left it
            super().__init__(state, *rest)

    monkeypatch.setattr(journal, "Transaction", Watched)
    await cluster.start(*(Node(name, cpu=2000) for name in NODES), config=CONFIG)
    for _ in range(steps):
        try:
            await _act(cluster, random)
        except (ConflictError, NotFoundError):
            continue
        await (cluster.acknowledge() if random.random() < 0.7 else cluster.engine.settle())
    return live | {cluster.state.position: cluster.state}


async def _act(cluster, random):
    engine, job, node = cluster.engine, random.choice(list(JOBS)), random.choice(NODES)
    count, cpu = 1 if job == "agent" else random.randint(1, 3), random.choice([300, 900])
    allocation = random.choice([a.id for a in cluster.state.allocations() if a.is_live] or ["a1"])
    reserved = random.choice([[], [], [5432]])
    actions = [
        (5, lambda: engine.submit(Job.single(job, count=count, cpu=cpu, **JOBS[job]))),
        (3, lambda: engine.report(allocation, random.choice(["failed", "complete"]))),
        (3, lambda: cluster.advance(random.choice([10, 200]))),
        (3, lambda: engine.register_node(Node(node, cpu=2000, reserved_ports=reserved))),
        (1, lambda: engine.stop_job(job)),
        (1, lambda: engine.stop_allocation(allocation)),
        (1, lambda: engine.mark_down(node)),
        (1, lambda: engine.remove_node(node)),
        (1, lambda: engine.drain(node, deadline=seconds(60))),
        (1, lambda: engine.set_eligible(node, True)),
        (1, lambda: engine.annotate("note", job, allocation=allocation, key=f"k{random.random()}")),
    ]
    weights, calls = zip(*actions, strict=True)
    await random.choices(calls, weights)[0]()
