"""The children of a periodic or parameterized job. Only their submissions name the parent."""

from collections.abc import AsyncIterator, Collection
from typing import Any

from rota.explain.lookup.points import bound
from rota.explain.lookup.records import latest, submission_of, type_names
from rota.projections import events as ev
from rota.projections.model.jobs import is_template
from rota.projections.reading.log_reader import LogReader, When
from rota.projections.reading.records import Record

FAILURES = (ev.AllocationFailed, ev.AllocationLost)
_ENDINGS = (ev.JobFinished, *FAILURES)


async def records_with_children(
    log: LogReader,
    *,
    job: str | None,
    after: When = 0,
    until: When = None,
    types: Collection[str] | None = None,
    follow: bool = False,
    **options: Any,
) -> AsyncIterator[Record]:
    """As `records`, but a job's include the failures and outcomes of its children."""
    endings = [each for each in type_names(*_ENDINGS) if types is None or each in types]
    if job is None or not endings or not await _may_have_children(log, job, follow):
        options |= {"after": after, "until": until, "follow": follow}
        async for record in log.records(job=job, types=types, **options):
            yield record
        return
    low, high = await bound(log, after or 0), await bound(log, until)
    own = log.records(job=job, after=low, until=high, types=types, **options)
    ended = log.records(after=low, until=high, types=endings, **options)
    theirs = (each async for each in ended if await _ends_a_child(log, job, each))
    async for record in _merged(own, theirs, newest_first=options.get("newest_first", False)):
        yield record
    if follow:
        coming = log.records(after=max(low, high), until=until, types=types, follow=True, **options)
        async for record in coming:
            if f"job:{job}" in record.event.subjects() or await _ends_a_child(log, job, record):
                yield record


async def _may_have_children(log: LogReader, job: str, follow: bool) -> bool:
    """A follower may be early, and wait for a job that is yet to come."""
    for record in await latest(log, await log.position_at(), [ev.JobSubmitted], job=job):
        if isinstance(event := record.event, ev.JobSubmitted):
            return event.parent == job or is_template(event.spec)
    return follow


async def _ends_a_child(log: LogReader, parent: str, record: Record) -> bool:
    event = record.event
    if not (isinstance(event, _ENDINGS) and event.job.startswith(f"{parent}/")):
        return False
    # A later version of a child names no parent, and a user may choose such an id too.
    submitted = await submission_of(log, event.job, record.position)
    first = submitted and (await log.record(submitted.life)).event
    return getattr(first, "parent", None) == parent


async def _merged(
    left: AsyncIterator[Record], right: AsyncIterator[Record], *, newest_first: bool
) -> AsyncIterator[Record]:
    waiting = await anext(right, None)
    async for record in left:
        while waiting and (waiting.position > record.position) == newest_first:
            yield waiting
            waiting = await anext(right, None)
        yield record
    while waiting:
        yield waiting
        waiting = await anext(right, None)
