"""A job's results while it runs, in the order in which its indexes came to an end."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from rota.eventstore import ArchivedError, EventStore
from rota.projections import events
from rota.projections.errors import InvalidInputError, NotFoundError
from rota.projections.model.allocations import Allocation, Failure, Slot
from rota.projections.model.frozen import Value
from rota.projections.model.job_state import JobState
from rota.projections.model.jobs import traits
from rota.projections.model.state import State
from rota.projections.reading.past_jobs import last_word, past_job
from rota.projections.reading.records import decode_event
from rota.scheduler.reactions.outcomes import failure_of, result_name
from rota.scheduler.rules.slots import is_kept
from rota.scheduler.validation import arguments as check

PAGE, _LARGEST_PAGE = 500, 1000

# A failure is final at its verdict, since a task that hangs may never exit. Sysbatch gets none.
_VERDICTS = (events.RescheduleDecided, events.PreemptionRetryDecided)
_UNJUDGED = (events.AllocationFailed, events.AllocationLost)

_Found = tuple[JobState, Mapping[str, Allocation]]


class Result(Value, frozen=True, kw_only=True, omit_defaults=False):
    """How one index ended: with a `value`, or for good with a `failure`."""

    name: str
    """Such as `squares.main[2]`."""
    group: str
    """The group's name."""
    index: int
    """The index there."""
    allocation: str
    """The id of its last run."""
    value: Any = None
    """What it returned."""
    failure: Failure | None = None
    """Why it failed for good, if it did."""
    is_erased: bool = False
    """Whether its value has been erased."""


class ResultPage(Value, frozen=True, kw_only=True, omit_defaults=False):
    """Some of a job's results."""

    results: tuple[Result, ...]
    """In the order in which they came."""
    position: int
    """Pass this as the next `after`. It stays good across restarts and retirement."""
    has_ended: bool
    """If set, no more come unless the job runs again."""


def page_size(limit: object) -> int:
    if not 1 <= (size := check.whole_number(limit, "limit")) <= _LARGEST_PAGE:
        raise InvalidInputError(f"limit must be from 1 to {_LARGEST_PAGE:,}")
    return size


def is_unchanged(job: str, before: State, now: State) -> bool:
    same_runs = before.allocations_by_job.get(job) is now.allocations_by_job.get(job)
    return same_runs and before.jobs.get(job) is now.jobs.get(job)


class ResultReader:
    """The log gives the order, and the job's allocations say which endings still stand."""

    def __init__(self, store: EventStore) -> None:
        self._store = store
        self._retired: tuple[int, _Found] | None = None  # the last one read, by where it finished

    async def page(self, state: State, id: str, after: int, limit: int) -> ResultPage:
        try:
            return await self._page(state, id, after, limit)
        except ArchivedError:
            if (job := state.jobs.get(id)) is None or after > job.life:
                raise
        # Their order is in the archive, but the state has them all, to give in one page.
        ended = [each for each in state.allocations(id) if _stands(job, each)]
        results = await self._results(job, sorted(ended, key=lambda e: e.ended_at or state.time))
        return ResultPage(results=results, position=state.position, has_ended=bool(job.outcome))

    async def _results(self, job: JobState, ended: Sequence[Allocation]) -> tuple[Result, ...]:
        digests = [each.result_digest for each in ended if each.result_digest]
        contents = await self._store.read_attachments(digests)
        return tuple(_result(job, each, contents) for each in ended)

    async def _page(self, state: State, id: str, after: int, limit: int) -> ResultPage:
        job, allocations = await self._find(state, id)
        failing = _UNJUDGED if traits(job.spec).runs_once else _VERDICTS
        entries = await self._store.read(
            after=max(after, job.life),
            until=state.position,
            subject=f"job:{id}",
            types=[kind.__name__ for kind in (events.AllocationCompleted, *failing)],
            limit=limit,
        )
        ended = [
            each
            for event in map(decode_event, entries)
            if isinstance(event, events.AllocationEvent)
            and (each := allocations.get(event.allocation))
            and _is_last_word(job, each, event)
        ]
        is_last = len(entries) < limit
        return ResultPage(
            results=await self._results(job, ended),
            position=max(after, state.position) if is_last else entries[-1].position,
            has_ended=is_last and job.outcome is not None,
        )

    async def _find(self, state: State, id: str) -> _Found:
        if (job := state.jobs.get(id)) is not None:
            return job, state.allocations_by_id
        if (word := await last_word(self._store, id, None, state.position)) is None:
            raise NotFoundError(f"there is no job {id!r}")
        if self._retired is None or self._retired[0] != word.position:
            past = await past_job(self._store, id, word.submitted.life, state.position)
            self._retired = word.position, (past.job, {e.id: e for e in past.allocations})
        return self._retired[1]


def _is_last_word(job: JobState, allocation: Allocation, event: events.Event) -> bool:
    if allocation.slot is Slot.DENIED and isinstance(event, _VERDICTS):
        is_current = traits(job.spec).finishes and allocation.version >= job.results_since
        return is_current and not event.verdict.retries
    if allocation.slot is Slot.RELEASED or not is_kept(job, allocation):
        return False
    if isinstance(event, events.AllocationCompleted):
        return allocation.has_succeeded and allocation.slot is Slot.HELD
    return isinstance(event, _UNJUDGED)


def _stands(job: JobState, allocation: Allocation) -> bool:
    """Whether one of its events is the last word on its index."""
    if allocation.slot is Slot.DENIED and not traits(job.spec).runs_once:
        return traits(job.spec).finishes and allocation.version >= job.results_since
    if allocation.slot is Slot.RELEASED or not is_kept(job, allocation):
        return False
    if allocation.has_succeeded:
        return allocation.slot is Slot.HELD
    return traits(job.spec).runs_once and not allocation.is_live


def _result(job: JobState, allocation: Allocation, contents: Mapping[str, bytes]) -> Result:
    content = contents.get(allocation.result_digest or "")
    has_succeeded = allocation.has_succeeded and allocation.slot is Slot.HELD
    return Result(
        name=result_name(job, allocation),
        group=allocation.group,
        index=allocation.index,
        allocation=allocation.id,
        value=msgspec.json.decode(content) if content else None,
        failure=None if has_succeeded else failure_of(allocation),
        is_erased=allocation.result_digest is not None and content is None,
    )
