"""How users add filters and scores to the built-in scheduler."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from numpy.typing import ArrayLike

from rota.projections.model.jobs import Group, Job
from rota.projections.model.nodes import Node
from rota.projections.model.state import State
from rota.scheduler.builtin.columns.specs import Floats, SpecColumns

T = TypeVar("T")

# A score of this name takes the place of the algorithm's term, wherever it is not NaN.
FIT = "fit"


@dataclass(frozen=True, slots=True, kw_only=True)
class Candidates:
    """The nodes as a score sees them before one placement. Columns follow the order of `nodes`."""

    state: State
    """The state that is planned on."""
    job: Job
    """The job that is placed."""
    group: Group
    """Its group that is placed."""
    nodes: Sequence[Node]
    """The nodes."""
    cpu: Floats
    """What each node offers."""
    memory_mb: Floats
    """What each node offers."""
    free_cpu: Floats
    """What is free of that."""
    free_memory_mb: Floats
    """What is free of that."""
    free_devices: Floats
    """A row for each node: the free thousandths of each device, model after model, and then zeros.
    """
    _specs: SpecColumns

    def remembered(self, key: Hashable, compute: Callable[[], T]) -> T:
        """An answer that depends only on `key` and `nodes`, kept while they stay the same."""
        return self._specs.remembered((Candidates, key), compute)


@dataclass(frozen=True, slots=True, kw_only=True)
class DeviceScores:
    """A score's terms, with the column of `free_devices` that it would use on each node.

    A negative column leaves the choice open. If several scores choose, the last one counts.
    """

    terms: ArrayLike
    """The score for each node."""
    devices: ArrayLike
    """A column for each node, or -1. It is used if it has room and the request's rules allow it."""


# Whether a node may be used at all.
Filter = Callable[[Job, Group, Node], bool]
# A term from -1 to 1 for each node, which joins the mean. NaN leaves it out for that node.
Score = Callable[[Candidates], ArrayLike | DeviceScores]


@dataclass(frozen=True, slots=True)
class Extensions:
    filters: Mapping[str, Filter] = field(default_factory=dict)
    scores: Mapping[str, Score] = field(default_factory=dict)
