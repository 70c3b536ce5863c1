"""What reconciling yields, and how far a deployment lets a group move on."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from msgspec import Struct

from rota.projections.model.allocations import Allocation
from rota.projections.model.deployments import DeploymentStatus, GroupProgress
from rota.projections.model.evaluations import Shortfall
from rota.projections.model.job_state import JobState
from rota.projections.model.plans import Rollout, Stop
from rota.projections.model.policies import SAME_MEMORY, Update
from rota.scheduler.builtin.reconcile.lineup import Unlisted


class Want(Struct, frozen=True, gc=False):
    """An allocation that should exist. A system job or a gang's search names its `node`."""

    group: str
    index: int
    version: int
    previous: Allocation | None = None
    canary: bool = False
    node: str | None = None
    device: int | None = None
    memory_factor: float = SAME_MEMORY

    @property
    def kind(self) -> "Kind":
        return self.group, self.version, self.memory_factor


Kind = tuple[str, int, float]  # wants of one kind ask the same of a node


class Gaps(Struct, frozen=True):
    """The first `count` of `wants`, which are of one kind and bring no room of their own.

    Only those that get a try are ever listed, so that an index that waits costs nothing.
    """

    count: int
    wants: Callable[[], Iterator[Want]]

    def __iter__(self) -> Iterator[Want]:
        return islice(self.wants(), self.count)


def listed(wants: Iterable[Want | Gaps]) -> list[Want]:
    return [want for each in wants for want in (each if isinstance(each, Gaps) else [each])]


@dataclass(slots=True)
class Changes:
    """`rolled_out` says that the job's deployment has nothing left to wait for.

    `overshoots` says that another plan must follow: to stop the surplus that placing all that is
    wanted leaves, or to place what was put off. `deferred` waits for `max_running`.
    """

    wants: list[Want | Gaps] = field(default_factory=list)
    deferred: list[Shortfall] = field(default_factory=list)
    stops: list[Stop] = field(default_factory=list)
    updates: list[str] = field(default_factory=list)
    rollouts: list[Rollout] = field(default_factory=list)
    rolled_out: bool = True
    overshoots: bool = False

    def add(self, other: "Changes") -> None:
        self.wants += other.wants
        self.deferred += other.deferred
        self.stops += other.stops
        self.updates += other.updates
        self.rollouts += other.rollouts
        self.rolled_out &= other.rolled_out
        self.overshoots |= other.overshoots


@dataclass(frozen=True, slots=True)
class Pace:
    """`allowance` bounds destructive updates, and is None where nothing does."""

    allowance: int | None = None
    canaries: int = 0  # how many are wanted; 0 once they are promoted
    failed: bool = False
    healthy: bool = True

    @property
    def halted(self) -> bool:
        return self.failed or self.canaries > 0


def pace_of(
    job: JobState,
    group: str,
    update: Update | None,
    members: Sequence[Allocation],
    unlisted: Unlisted,
    canaries_if_new: int,
) -> Pace:
    """`members` are the allocations that fill the group's slots and stay in them."""
    deployment = job.current_deployment
    if deployment is None:
        return Pace(update.max_parallel, canaries_if_new) if update else Pace()
    if deployment.status is DeploymentStatus.SUCCESSFUL:
        return Pace()
    progress = deployment.progress(group) or GroupProgress(group=group, desired=0)
    verdicts = unlisted.verdicts + Counter((each.deployment, each.healthy) for each in members)
    allowance = None
    if update is not None:
        unproven = verdicts[deployment.id, None]
        allowance = 0 if verdicts[deployment.id, False] else update.max_parallel - unproven
    return Pace(
        allowance,
        progress.canaries if progress.awaits_promotion else 0,
        failed=not deployment.is_running,
        healthy=not progress.is_behind,
    )


def rollouts_for(
    job: JobState, group: str, update: Update | None, desired: int, pace: Pace
) -> list[Rollout]:
    """A version gets one deployment, with its first plan that places or updates anything."""
    if update is None or not desired or job.current_deployment is not None:
        return []
    return [Rollout(group, desired, pace.canaries)]
