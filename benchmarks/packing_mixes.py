"""The order in which tasks arrive, and other mixes of work derived from a task list.

The mixes vary what the paper's do. They are not the paper's own lists, which `--tasks` takes.
"""

from collections.abc import Callable, Sequence
from functools import partial
from random import Random

from msgspec.structs import replace

from benchmarks.trace_files import TraceError, TraceNode, TraceTask, capacity_of

OVERLOAD = 1.3

Tasks = Sequence[TraceTask]
Nodes = Sequence[TraceNode]


def arrivals(tasks: Tasks, nodes: Nodes, random: Random) -> list[TraceTask]:
    """The list shuffled, and then draws from it, until 130% of the GPUs have been asked for."""
    waiting = random.sample(tasks, len(tasks))
    order, wanted = [], OVERLOAD * capacity_of(nodes)
    while wanted > 0:
        order.append(waiting.pop() if waiting else random.choice(tasks))
        wanted -= order[-1].demand
    return order


def _boosted(
    tasks: Tasks,
    nodes: Nodes,
    random: Random,
    *,
    chosen: Callable[[TraceTask], bool],
    part: float,
    weight: Callable[[TraceTask], int] = lambda task: task.demand,
) -> Tasks:
    """With the chosen tasks drawn afresh, until they are `part` of the list by weight."""
    pool = [task for task in tasks if chosen(task)]
    if not pool:
        raise TraceError("the task list has none of the tasks that this mix wants more of")
    mix = [task for task in tasks if not chosen(task)]
    wanted = sum(map(weight, mix)) * part / (1 - part)
    while wanted > 0:
        mix.append(random.choice(pool))
        wanted -= weight(mix[-1])
    return mix


def _restricted(tasks: Tasks, nodes: Nodes, random: Random, *, part: float) -> Tasks:
    """With `part` of the GPU tasks bound to the models of one or two nodes that could hold them.

    Nodes are drawn evenly, so the models of the many small nodes are in short supply.
    """

    def restrict(task: TraceTask) -> TraceTask:
        models = [node.model for node in nodes if node.gpu >= task.num_gpu] or [""]
        drawn = set(random.choices(models, k=random.randint(1, 2)))
        return replace(task, gpu_spec="|".join(sorted(drawn)))

    return [restrict(task) if task.demand and random.random() < part else task for task in tasks]


MIXES: dict[str, Callable[[Tasks, Nodes, Random], Tasks]] = {
    "listed": lambda tasks, nodes, random: tasks,
    "sharing": partial(_boosted, chosen=lambda task: 0 < task.demand < 1000, part=0.6),
    "multi-gpu": partial(_boosted, chosen=lambda task: task.num_gpu > 1, part=0.4),
    "models": partial(_restricted, part=1 / 3),
    "cpu-only": partial(_boosted, chosen=lambda task: not task.demand, part=0.25, weight=bool),
}
