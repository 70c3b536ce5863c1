"""What the log says of one job that has left the state, read by its subject alone."""

from collections.abc import AsyncIterator

from anyio.lowlevel import checkpoint
from msgspec import Struct
from msgspec.structs import replace

from rota.eventstore import Entry, EventStore
from rota.projections import events
from rota.projections.fold import EVENT_TYPES, fold
from rota.projections.model.allocations import Allocation
from rota.projections.model.job_state import JobState
from rota.projections.model.node_state import NodeState
from rota.projections.model.nodes import Node
from rota.projections.model.state import State
from rota.projections.reading.records import decode_event, from_microseconds

_ENDS = [events.JobSubmitted.__name__, events.JobFinished.__name__]
# Evaluations and holds leave no trace in a job that has ended.
_PASSING = (events.EvaluationEvent, events.RoomHeld, events.RoomReleased)
_LASTING = [
    kind.__name__
    for kind in EVENT_TYPES
    if issubclass(kind, events.JobEvent) and not issubclass(kind, _PASSING)
]
_FIRST_PAGE = 4


class Past(Struct, frozen=True):
    """A job as it was when it was retired, with every allocation of that life, oldest first."""

    job: JobState
    allocations: list[Allocation]


class LastWord(Struct, frozen=True):
    """The last version of one life of a job, and how that ended, at `position`, if it has."""

    submitted: events.JobSubmitted
    finished: events.JobFinished | None
    position: int


async def last_word(store: EventStore, id: str, life: int | None, until: int) -> LastWord | None:
    """A `life` of None is the latest."""
    finished, position = None, 0
    async for entry in _backwards(store, id, until):
        event = decode_event(entry)
        if isinstance(event, events.JobFinished) and finished is None:
            finished, position = event, entry.position
        elif isinstance(event, events.JobSubmitted) and event.job == id:
            if life in (None, event.life):
                return LastWord(event, finished, position)
            finished = None
    return None


async def _backwards(store: EventStore, id: str, until: int) -> AsyncIterator[Entry]:
    limit = _FIRST_PAGE
    while page := await store.read(
        until=until, subject=f"job:{id}", types=_ENDS, limit=limit, newest_first=True
    ):
        for entry in page:
            yield entry
        until, limit = page[-1].position - 1, min(4 * limit, 256)


async def past_job(store: EventStore, id: str, life: int, until: int) -> Past:
    """Fold the job's own events on a state that has nothing else, but for names of nodes."""
    state, retired = State(), False
    async for page in store.scan(after=life - 1, until=until, subject=f"job:{id}", types=_LASTING):
        for entry in page:
            event = decode_event(entry)
            if not isinstance(event, events.JobEvent) or event.job != id:
                continue
            if isinstance(event, events.JobRetired):
                retired = True
                continue
            if retired and isinstance(event, events.JobSubmitted):  # a retry brought it back
                state, retired = State(), False
            if isinstance(event, events.AllocationPlaced) and event.node not in state.nodes:
                node = NodeState(spec=Node(event.node), opened_position=0)
                state = replace(state, nodes=state.nodes.insert(event.node, node))
            state = replace(state, position=entry.position - 1)
            state = fold(state, event, from_microseconds(entry.time_us))
        await checkpoint()
    return Past(state.jobs[id], state.allocations(id))
