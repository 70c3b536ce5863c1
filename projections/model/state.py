"""Everything that the log says at one position."""

from __future__ import annotations

from datetime import UTC, datetime
from operator import attrgetter

from msgspec import Struct
from rpds import HashTrieMap, HashTrieSet

from rota.projections.errors import NotFoundError
from rota.projections.model.allocations import Allocation
from rota.projections.model.arrays import ArrayIndex
from rota.projections.model.config import Config
from rota.projections.model.evaluations import Evaluation
from rota.projections.model.job_state import JobState
from rota.projections.model.node_state import UNUSED, NodeState, NodeUse
from rota.projections.model.paged import NO_ALLOCATIONS, PagedAllocations, PagedJobs, PagedRanks
from rota.projections.model.receipts import RememberedKey
from rota.projections.model.recording import Recording, Sighting
from rota.projections.model.resources import NOTHING, Resources
from rota.projections.model.rosters import NO_ROSTER, Condition, Roster

BEGINNING = datetime(1970, 1, 1, tzinfo=UTC)

_by_position = attrgetter("position")


class State(Struct, frozen=True, gc=False, kw_only=True):
    """The whole cluster at one position of the log.

    It is deeply immutable, cheap to keep, and compares by value. Its maps iterate in no particular
    order. Its members that have no docstring serve the scheduler, and may change.
    """

    position: int = 0
    """That of the last event in it. 0 is the empty state."""
    time: datetime = BEGINNING
    """The time of that event."""
    epoch: int = 0
    rules: int = 1  # the version of the planning rules in force
    config: Config = Config()
    """The settings."""
    nodes: HashTrieMap[str, NodeState] = HashTrieMap()
    """By name."""
    jobs: HashTrieMap[str, JobState] = HashTrieMap()
    """By id, without those that have been retired."""
    evaluations: HashTrieMap[str, Evaluation] = HashTrieMap()
    """By id."""
    allocations_by_id: HashTrieMap[str, Allocation] = HashTrieMap()

    # The rest serves the scheduler, and is not public.
    keys: HashTrieMap[str, RememberedKey] = HashTrieMap()
    opened_position: int = 0  # the last event that may have made room on any node
    eased_position: int = 0  # the last event that lowered a queue's use
    capacity: Resources = NOTHING
    draining: tuple[str, ...] = ()
    system_jobs: tuple[str, ...] = ()
    holds: tuple[str, ...] = ()
    expired_position: int = 0  # the last event that let content expire

    # Only in a store that records a Nomad cluster.
    recording: Recording | None = None
    sightings: HashTrieMap[str, Sighting] = HashTrieMap()

    # Indexes, which snapshots leave out.
    node_use: HashTrieMap[str, NodeUse] = HashTrieMap()
    queue_use: HashTrieMap[str, Resources] = HashTrieMap()
    waiting: HashTrieMap[str, int] = HashTrieMap()  # by queue, the jobs that `waits_in` it
    queue_waiting: HashTrieMap[str, Resources] = HashTrieMap()  # the sum of its jobs' `wanted`
    hold_lines: HashTrieMap[str, PagedRanks] = HashTrieMap()  # by queue, the jobs that await a hold
    allocations_by_job: HashTrieMap[str, PagedAllocations] = HashTrieMap()  # by job
    ended_on: HashTrieMap[str, HashTrieSet[str]] = HashTrieMap()  # by node; `node_use` has the rest
    children_under_way: HashTrieMap[str, HashTrieSet[str]] = HashTrieMap()  # by parent
    arrays: HashTrieMap[str, ArrayIndex] = HashTrieMap()  # by job
    rosters: HashTrieMap[str, Roster] = HashTrieMap()  # by job, for the large ones
    dependents: HashTrieMap[str, PagedJobs] = HashTrieMap()  # by the job that they still wait for
    key_holders: HashTrieMap[str, HashTrieSet[str]] = HashTrieMap()  # by concurrency key

    def __repr__(self) -> str:
        return (
            f"<State at {self.position}: {len(self.nodes)} nodes, {len(self.jobs)} jobs, "
            f"{len(self.allocations_by_id)} allocations>"
        )

    def job(self, id: str) -> JobState:
        """The job with this id, or `NotFoundError`."""
        if (job := self.jobs.get(id)) is None:
            raise NotFoundError(f"there is no job {id!r}")
        return job

    def node(self, name: str) -> NodeState:
        """The node with this name, or `NotFoundError`."""
        if (node := self.nodes.get(name)) is None:
            raise NotFoundError(f"there is no node {name!r}")
        return node

    def allocation(self, id: str) -> Allocation:
        """The allocation with this id, or `NotFoundError`."""
        if (allocation := self.allocations_by_id.get(id)) is None:
            raise NotFoundError(f"there is no allocation {id!r}")
        return allocation

    def allocations(self, job: str | None = None, *, node: str | None = None) -> list[Allocation]:
        """Those of a job, on a node, both or all; oldest first. Retired ones are in `History`."""
        if node is not None:
            ids = (*self.use(node).holders, *self.ended_on.get(node, ()))
            found = [each for id in ids if job in (None, (each := self.allocations_by_id[id]).job)]
        elif job is not None:
            return list(self.allocations_by_job.get(job, NO_ALLOCATIONS))
        else:
            found = [each for paged in self.allocations_by_job.values() for each in paged]
        return sorted(found, key=_by_position)

    def open_allocations(self, job: str) -> list[Allocation]:
        """The job's allocations, without those of an array that are over and done with."""
        array = self.arrays.get(job)
        return list(self.allocations_by_job.get(job, ()) if array is None else array.open)

    def irregular_allocations(self, job: str) -> list[Allocation]:
        """Its open allocations, though perhaps none that is in a cohort or has been released."""
        roster = self.rosters.get(job)
        return self.open_allocations(job) if roster is None else list(roster.others)

    def live_in_group(self, job: str, group: str) -> int:
        cohorts = self.rosters.get(job, NO_ROSTER).cohorts.items()
        running = (m.size for c, m in cohorts if c.group == group and c.condition is Condition.RUNS)
        others = self.irregular_allocations(job)
        return sum(running) + sum(each.is_live and each.group == group for each in others)

    def settled_indexes(self, job: str, group: str) -> int:
        """A bit for each index of the group whose allocation `open_allocations` leaves out."""
        array = self.arrays.get(job)
        return 0 if array is None else array.settled.get(group, 0)

    def use(self, node: str) -> NodeUse:
        """What the node's live allocations hold together."""
        return self.node_use.get(node, UNUSED)

    def holders(self, node: str) -> list[Allocation]:
        """The node's live allocations, oldest first."""
        return [self.allocations_by_id[id] for id in self.use(node).holders]

    def may_start(self, allocation: Allocation) -> bool:
        """Whether everything that it `waits_for` has ended."""
        awaited = (self.allocations_by_id.get(id) for id in allocation.waits_for)
        return not any(each is not None and each.is_live for each in awaited)
