"""What reconciling yields."""

from dataclasses import dataclass, field

from msgspec import Struct

from rota.projections.model.allocations import Allocation
from rota.projections.model.plans import Rollout, Stop


class Want(Struct, frozen=True, gc=False):
    """An allocation that should exist. A system job or a gang's search names its `node`."""

    group: str
    index: int
    version: int
    previous: Allocation | None = None
    canary: bool = False
    node: str | None = None
    device: int | None = None


@dataclass(slots=True)
class Changes:
    """`rolled_out` says that the job's deployment has nothing left to wait for.

    `overshoots` says that another plan must follow: to stop the surplus that placing all that is
    wanted leaves, or to place what was put off.
    """

    wants: list[Want] = field(default_factory=list)
    stops: list[Stop] = field(default_factory=list)
    updates: list[str] = field(default_factory=list)
    rollouts: list[Rollout] = field(default_factory=list)
    rolled_out: bool = True
    overshoots: bool = False

    def add(self, other: "Changes") -> None:
        self.wants += other.wants
        self.stops += other.stops
        self.updates += other.updates
        self.rollouts += other.rollouts
        self.rolled_out &= other.rolled_out
        self.overshoots |= other.overshoots
