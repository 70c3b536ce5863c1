"""How a job ended, as `Engine.wait` tells it."""

from collections.abc import Mapping
from typing import Any

import msgspec

from rota.eventstore import EventStore
from rota.projections import events
from rota.projections.errors import NotFoundError
from rota.projections.model.allocations import Failure
from rota.projections.model.frozen import EMPTY, Value
from rota.projections.model.job_state import OutcomeStatus
from rota.projections.model.state import State
from rota.projections.reading.records import decode_event


class Outcome(Value, frozen=True, kw_only=True, omit_defaults=False):
    """`results` maps allocations' names to what they reported. A redacted one is left out.

    `failures` has those that failed for good, by the same names.
    """

    job: str
    status: OutcomeStatus
    reason: str
    message: str
    results: Mapping[str, Any]
    position: int
    failures: Mapping[str, Failure] = EMPTY

    @property
    def result(self) -> Any:
        """The result of a job that has just one, else None."""
        return next(iter(self.results.values())) if len(self.results) == 1 else None


def has_ended(state: State, id: str, exited: bool) -> bool:
    """A job that is not in the state has been retired, or never was."""
    job = state.jobs.get(id)
    return job is None or (job.outcome is not None and not (exited and job.live))


async def last_outcome(store: EventStore, job: str, until: int) -> Outcome:
    found = await store.read(
        until=until, subject=f"job:{job}", types=["JobFinished"], limit=1, newest_first=True
    )
    if not found or not isinstance(finished := decode_event(found[0]), events.JobFinished):
        raise NotFoundError(f"there is no job {job!r}")
    contents = {name: await store.attachment(digest) for name, digest in finished.results}
    return Outcome(
        job=job,
        status=finished.outcome,
        reason=finished.reason,
        message=finished.message,
        results={name: msgspec.json.decode(data) for name, data in contents.items() if data},
        position=found[0].position,
        failures=dict(finished.failures),
    )
