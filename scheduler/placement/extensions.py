"""How users add filters and scores to the built-in scheduler."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from numpy.typing import ArrayLike

from rota.projections.jobs import Group, Job
from rota.projections.nodes import Node
from rota.projections.state import State
from rota.scheduler.placement.fleet import Floats


@dataclass(frozen=True, slots=True, kw_only=True)
class Candidates:
    """The nodes as a score sees them before one placement. Columns follow the order of `nodes`.

    `free_devices` has a row for each node, with the free thousandths of each of its devices.
    """

    state: State
    job: Job
    group: Group
    nodes: Sequence[Node]
    cpu: Floats
    memory_mb: Floats
    free_cpu: Floats
    free_memory_mb: Floats
    free_devices: Floats


# Whether a node may be used at all.
Filter = Callable[[Job, Group, Node], bool]
# A term from -1 to 1 for each node, which joins the mean. NaN leaves it out for that node.
Score = Callable[[Candidates], ArrayLike]


@dataclass(frozen=True, slots=True)
class Extensions:
    filters: Mapping[str, Filter] = field(default_factory=dict)
    scores: Mapping[str, Score] = field(default_factory=dict)
