"""Small questions to a log that records a Nomad cluster: its indexes, its gaps and its ids."""

import re
from typing import cast

from rota.eventstore import ArchivedError, EventStore
from rota.eventstore.checks import archived
from rota.explain.lookup.records import backwards, placement_of
from rota.explain.wording.sentences import sentence
from rota.projections import events as ev
from rota.projections.errors import InvalidInputError, NotFoundError
from rota.projections.model.recording import NODE_ID, SHORT_ID, Gap
from rota.projections.observations import GapFound, IndexReached, NodesSearched, RecordingStarted
from rota.projections.reading.log_reader import LogReader, store_of
from rota.projections.reading.records import decode_event
from rota.projections.reading.whole_log import WholeLog

_MARKS = [IndexReached.__name__]
_ID = re.compile(r"[0-9a-f]{8}[0-9a-f-]{0,28}")


async def is_recording(log: LogReader) -> bool:
    try:
        return bool(await store_of(log).read(until=1, types=[RecordingStarted.__name__]))
    except ArchivedError:  # an archive that lacks the type gives no error
        return True


async def position_of_index(log: LogReader, index: int) -> int:
    """Where every frame up to that index is in. For one that was missed, that is at its gap."""
    if not await is_recording(log):
        raise InvalidInputError("an index is a point in a recording of Nomad, and this is none")
    if (found := await _last_mark(store_of(log), index)) is None:
        raise NotFoundError(f"index {index} is from before the recording began")
    position, mark = found
    if mark.index < index:
        async for record in log.records(after=position, until=position + 1):
            return record.position if isinstance(record.event, GapFound) else position
    return position


async def has_frame(store: EventStore, index: int, digest: str) -> bool:
    """Whether that frame was recorded, or may have been: in a gap, or in what is archived."""
    try:
        found = await _last_mark(WholeLog(store), index)
        while found is not None and found[1].index == index:
            if found[1].frame == digest:
                return True
            found = await _mark_before(store, found[0] - 1)
        async for page in store.scan(types=[GapFound.__name__]):
            for gap in (cast(GapFound, decode_event(entry)) for entry in page):
                if gap.after_index < index <= gap.until_index:
                    return True
    except ArchivedError:
        return True
    return False


async def gaps(log: LogReader, low: int, high: int) -> list[Gap]:
    """Those that touch the states from the position `low` to `high`, oldest first."""
    if not await is_recording(log):
        return []
    store, start, end = store_of(log), 0, float("inf")
    readable = min(low, await store.start())
    records = [each async for each in log.records(after=readable, types=[GapFound.__name__])]
    if records and (first := await _mark_before(store, low, after=readable)):
        start = first[1].index
    for entry in await store.read(after=max(high - 1, readable), types=_MARKS, limit=1):
        end = cast(IndexReached, decode_event(entry)).index
    return [
        Gap(r.position, e.cause, e.after_index, e.until_index, e.since, e.until, sentence(e))
        for r in records
        if isinstance(e := r.event, GapFound)
        and (low <= r.position <= high or (e.after_index < end and start < e.until_index))
    ]


async def pieced_together(log: LogReader, position: int) -> int | None:
    """Where the recording began, if the event at `position` is part of its first picture."""
    if await store_of(log).start() or await _mark_before(store_of(log), position):
        return None
    async for at, event in backwards(log, position, RecordingStarted):
        return None if event.listed_until is None else at
    return None


async def allocation_by_prefix(log: LogReader, text: str, until: int) -> ev.AllocationPlaced | None:
    """The placement of the one whose id begins with these eight or more characters."""
    if not _ID.fullmatch(text):
        return None
    ids = {
        search.allocation
        async for _, event in backwards(log, until, NodesSearched, allocation=text[:SHORT_ID])
        for search in event.searches
        if search.allocation is not None and search.allocation.startswith(text)
    }
    if len(ids) > 1:
        raise InvalidInputError(f"{text!r} begins more than one id: {', '.join(sorted(ids))}")
    return await placement_of(log, ids.pop(), until) if ids else None


async def node_by_prefix(log: LogReader, text: str, until: int) -> str | None:
    """The name of the node whose id begins with these eight or more characters."""
    if _ID.fullmatch(text) and await is_recording(log):
        async for _, event in backwards(log, until, ev.NodeRegistered):
            if event.spec.attributes.get(NODE_ID, "").startswith(text):
                return event.node
    return None


async def _mark_before(
    store: EventStore, position: int, *, after: int = 0
) -> tuple[int, IndexReached] | None:
    """The last one up to that position."""
    last = await store.read(after=after, until=position, types=_MARKS, limit=1, newest_first=True)
    return (last[0].position, cast(IndexReached, decode_event(last[0]))) if last else None


async def _last_mark(store: WholeLog, index: int) -> tuple[int, IndexReached] | None:
    """The last one up to that index. Indexes never fall along the log."""
    start = await store.start()
    low, high, found = start, (await store.tip()).position, None
    while low < high:
        middle = (low + high + 1) // 2
        mark = await _mark_before(store, middle, after=start)
        if mark is None or mark[1].index <= index:
            low, found = middle, mark
        else:
            high = mark[0] - 1
    if found is None and start:
        raise archived(await store.cut_point())
    return found
