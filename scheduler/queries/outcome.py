"""How a job ended, as `Engine.wait` tells it."""

from collections.abc import Mapping
from typing import Any, cast

import msgspec
from msgspec.structs import replace

from rota.eventstore import Entry, EventStore
from rota.projections import events
from rota.projections.errors import NotFoundError
from rota.projections.model.allocations import Failure
from rota.projections.model.frozen import EMPTY, Value
from rota.projections.model.job_state import OutcomeStatus
from rota.projections.model.state import State
from rota.projections.reading.records import decode_event


class Outcome(Value, frozen=True, kw_only=True, omit_defaults=False):
    """How a job ended."""

    job: str
    """Its id."""
    status: OutcomeStatus
    """Whether it succeeded, failed or was stopped."""
    reason: str
    """Why, as a code."""
    message: str
    """That of the failure which ended it, if any."""
    results: Mapping[str, Any]
    """What its runs returned, by names such as `squares.main[2]`. None is left out."""
    position: int
    """Where in the log it ended."""
    failures: Mapping[str, Failure] = EMPTY
    """The indexes that failed for good, by the same names."""
    erased: tuple[str, ...] = ()
    """The names whose results were erased, and so are left out."""

    @property
    def result(self) -> Any:
        """The result of a job that has just one, else None."""
        return next(iter(self.results.values())) if len(self.results) == 1 else None


def has_ended(state: State, id: str, exited: bool) -> bool:
    """A job that is not in the state has been retired, or never was."""
    job = state.jobs.get(id)
    return job is None or (job.outcome is not None and not (exited and job.live))


async def last_outcome(store: EventStore, job: str, state: State) -> Outcome:
    """The store keeps the ending of a job that is in the state, even if that is archived."""
    if (known := state.jobs.get(job)) is not None:
        return await outcome_at(store, known.finished_position, results=True)
    found = await store.read(
        until=state.position,
        subject=f"job:{job}",
        types=["JobFinished"],
        limit=1,
        newest_first=True,
    )
    if not found:
        raise NotFoundError(f"there is no job {job!r}")
    return await _outcome(store, found[0], results=True)


async def outcome_at(store: EventStore, position: int, *, results: bool) -> Outcome:
    [entry] = await store.read(after=position - 1, until=position)
    return await _outcome(store, entry, results=results)


async def _outcome(store: EventStore, entry: Entry, *, results: bool) -> Outcome:
    finished = cast(events.JobFinished, decode_event(entry))
    finished = finished if results else replace(finished, results=())
    contents = await store.read_attachments([digest for _, digest in finished.results])
    return outcome_of(finished, entry.position, contents)


def outcome_of(
    finished: events.JobFinished, position: int, contents: Mapping[str, bytes]
) -> Outcome:
    digests = dict(finished.results)
    return Outcome(
        job=finished.job,
        status=finished.outcome,
        reason=finished.reason,
        message=finished.message,
        results={n: msgspec.json.decode(contents[d]) for n, d in digests.items() if d in contents},
        position=position,
        failures=dict(finished.failures),
        erased=tuple(name for name, digest in digests.items() if digest not in contents),
    )
