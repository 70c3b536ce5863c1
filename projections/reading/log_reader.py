"""Reading the past: states, records and attachments."""

from collections.abc import AsyncIterator, Callable, Collection, Iterator
from contextlib import contextmanager
from datetime import datetime
from difflib import get_close_matches
from os import PathLike
from typing import Any, Self

import anyio
import msgspec
from msgspec.structs import replace

from rota.eventstore import (
    ArchivedError,
    Entry,
    EventStore,
    StoreError,
    StoreFormatError,
    open_store,
)
from rota.projections.errors import ClosedError, InvalidInputError, NotFoundError
from rota.projections.fold import EVENT_TYPES
from rota.projections.model.jobs import Group, Job
from rota.projections.model.state import State
from rota.projections.reading.base import load_base
from rota.projections.reading.items import all_items
from rota.projections.reading.past_states import PastStates, waypoints
from rota.projections.reading.read_ahead import ReadAhead
from rota.projections.reading.records import (
    Record,
    decode_record,
    from_microseconds,
    to_microseconds,
    with_zone,
)
from rota.projections.reading.replay import nearest_snapshot, replay_through
from rota.projections.reading.sealed import carried_digests, unsealed
from rota.projections.reading.whole_log import ArchivePath, WholeLog

# A position, an aware time, or None for the end of the log. `History` also reads text.
When = int | datetime | str | None
# It is told how much is done, and how much there is in all.
Progress = Callable[[int, int], None]

_TYPE_NAMES = frozenset(kind.__name__ for kind in EVENT_TYPES)
_NEAR = 512  # up to this many events are folded without looking for a snapshot, or queueing
_NOTICE_CLOSING_SECONDS = 0.25
_STRIDE = 10_000  # between reports of progress
_FIRST_PAGE, _LARGEST_PAGE = 32, 1000  # a reader that wants one record should not pay for many


class LogReader:
    """Read-only, so it can stand beside a running engine. `archive` is its archive's folder."""

    def __init__(
        self, store: str | PathLike[str] | EventStore, *, archive: ArchivePath | None = None
    ) -> None:
        target = open_store(store, read_only=True, create=False)
        self._target = target if isinstance(target, WholeLog) else WholeLog(target, archive)
        self._is_open = False
        self._past = PastStates()
        self._ahead = ReadAhead(self._past)
        self._far_travel = anyio.Lock()
        self._known_end = 0

    async def __aenter__(self) -> Self:
        if self._is_open:
            raise InvalidInputError("this history is open already")
        await self._target.open()
        self._is_open = True
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._is_open:
            self._is_open, self._known_end = False, 0
            self._past.clear()
            self._ahead = ReadAhead(self._past)
            await self._target.close()

    @property
    def _store(self) -> WholeLog:
        self._check_open()
        return self._target

    async def position_at(self, at: When = None) -> int:
        """The position that `at` stands for. A time stands for the last event up to it."""
        if isinstance(at, datetime):
            if (position := await self._last_until(at)) == 0:
                raise await self._outside(at.isoformat())
            return position
        if at is None:
            return await self._end()
        if isinstance(at, bool) or not isinstance(at, int):
            raise InvalidInputError(f"a point in the log is a position or a time, not {at!r}")
        self._check_open()
        if at < 0 or (at > self._known_end and at > await self._end()):
            raise await self._outside(f"position {at}")
        return at

    async def state_at(self, at: When = None, *, progress: Progress | None = None) -> State:
        """The state after a position, at an aware time, or with None at the end of the log.

        It starts from the nearest snapshot, and keeps states around the last three places asked
        about, so a step either way is cheap. A position inside a commit gives a state that no
        reader of the engine ever saw.
        """
        position = await self.position_at(at)
        while True:
            try:
                return await self._state_at(position, progress)
            except ArchivedError:  # what it set out from may lie before the cut
                if (base := await load_base(self._store, position)) is None:
                    raise
                self._past.keep(base, [])

    async def _state_at(self, position: int, progress: Progress | None) -> State:
        start = self._past.nearest(position) or State()
        with self._reading() as store:
            if position - start.position <= (_NEAR if start.position else 0):
                state = await self._travel(start, position, None)
                await self._ahead.after_step(store, position)
                return state
            # One at a time, so that many readers cannot each be building a state of their own.
            async with self._far_travel:
                start = self._past.nearest(position) or State()
                # Loading a row of a snapshot costs about as much as folding an event.
                worthwhile = start.position + len(start.allocations_by_id)
                start = await nearest_snapshot(store, position, after=worthwhile) or start
                return await self._travel(start, position, progress)

    async def record(self, position: int) -> Record:
        """The record at a position, such as one of another's `causes`."""
        if (found := await self.position_at(position)) == 0:
            raise NotFoundError("position 0 is the state before the first record")
        with self._reading() as store:
            entries = await store.read(after=found - 1, until=found)
        if not entries:
            raise StoreFormatError(f"the log is damaged: position {found} is missing")
        return decode_record(entries[0])

    async def records(
        self,
        *,
        after: When = 0,
        until: When = None,
        job: str | None = None,
        node: str | None = None,
        allocation: str | None = None,
        types: Collection[str] | None = None,
        actor: str | None = None,
        newest_first: bool = False,
        follow: bool = False,
    ) -> AsyncIterator[Record]:
        """The records past `after` and up to `until` that pass every filter, a page at a time.

        The range may reach outside the log. With `follow`, it waits for new records until the
        history is closed.

        - `job`, `node` and `allocation` keep what concerns that one. A preemption concerns both
          jobs. Of a job's children, only their submissions concern it.
        - `types` keeps the events of these names, such as `AllocationFailed`.
        - `actor` keeps what that actor's commands did.
        """
        if follow and (newest_first or until is not None):
            raise InvalidInputError("a log is followed oldest first, and has no end to read until")
        named = (("allocation", allocation), ("job", job), ("node", node))
        subjects = [f"{kind}:{name}" for kind, name in named if name is not None]
        indexed, kinds = next(iter(subjects), None), _known_types(types)
        low, high = await self._bound(after or 0), await self._bound(until)

        def wanted(entry: Entry) -> bool:
            return actor in (None, entry.actor) and all(s in entry.subjects for s in subjects)

        while True:
            async for page in self._pages(low, high, indexed, kinds, newest_first):
                for entry in page if actor is None and not subjects else filter(wanted, page):
                    yield decode_record(entry)
            low = max(low, high)
            if not follow or (high := await self._grown_past(low)) == low:
                return

    async def attachment(self, digest: str) -> Any:
        """The content that a digest in an event or in the state stands for."""
        with self._reading() as store:
            content = await store.attachment(digest)
        if content is None:
            raise _gone(digest)
        return msgspec.json.decode(content)

    async def unseal(self, job: Job, *, items: bool = True) -> Job:
        """The job with all that it carries, as it was submitted, or with all but its `items`."""
        digests = carried_digests(job)
        with self._reading() as store:
            contents = await store.read_attachments(digests)
        if missing := digests - contents.keys():
            raise _gone(min(missing))
        job = unsealed(job, contents)
        return (
            replace(job, groups=[await self._with_items(e) for e in job.groups]) if items else job
        )

    async def _with_items(self, group: Group) -> Group:
        if (digest := group.sealed.get("items")) is None:
            return group
        items = await all_items(await self.attachment(digest), self.attachment)
        return replace(group, items=items, sealed={})

    async def _travel(self, start: State, goal: int, progress: Progress | None) -> State:
        state, stops, kept = start, waypoints(start.position, goal), list[State]()
        while state.position < goal:
            end = min(goal, state.position + _STRIDE)
            some = [each for each in stops if state.position < each < end]
            kept += await replay_through(self._store, state, [*some, end])
            state = kept[-1]
            if progress is not None:
                progress(state.position - start.position, goal - start.position)
        self._past.keep(start, kept)
        return state

    async def _pages(
        self, low: int, high: int, subject: str | None, types: list[str] | None, backwards: bool
    ) -> AsyncIterator[list[Entry]]:
        limit = _FIRST_PAGE
        while low < high:
            with self._reading() as store:
                page = await store.read(
                    after=low,
                    until=high,
                    subject=subject,
                    types=types,
                    limit=limit,
                    newest_first=backwards,
                )
            if not page:
                return
            yield page
            low, high = (low, page[-1].position - 1) if backwards else (page[-1].position, high)
            limit = min(4 * limit, _LARGEST_PAGE)

    async def _bound(self, at: When) -> int:
        """An end of a range. Unlike a point, it may lie outside the log."""
        if isinstance(at, datetime):
            return await self._last_until(at)
        if type(at) is int and at > self._known_end:
            return min(at, await self._end())
        return await self.position_at(at)

    async def _last_until(self, time: datetime) -> int:
        time_us = to_microseconds(with_zone(time))
        with self._reading() as store:
            return await store.position_at(time_us)

    async def _end(self) -> int:
        with self._reading() as store:
            end = (await store.tip()).position
        self._known_end = max(self._known_end, end)
        return end

    async def _grown_past(self, position: int) -> int:
        """The end of the log once it has grown, or `position` if the history is closed first."""
        try:
            while (end := await self._end()) <= position:
                # Not every store wakes its waiters when it closes.
                with self._reading() as store, anyio.move_on_after(_NOTICE_CLOSING_SECONDS):
                    await store.wait(position)
            return end
        except ClosedError:
            return position

    async def _outside(self, point: str) -> NotFoundError:
        if (end := await self._end()) == 0:
            return NotFoundError(f"{point} is outside the log, which is empty")
        start = await self._store.start()
        first, last = [
            from_microseconds(entry.time_us).isoformat()
            for at in (start or 1, end)
            for entry in await self._store.read(after=at - 1, limit=1)
        ]
        return NotFoundError(
            f"{point} is outside the log, which runs from {start} to {end}, "
            f"and from {first} to {last}"
        )

    @contextmanager
    def _reading(self) -> Iterator[EventStore]:
        """A read that fails because it was closed meanwhile says that, and blames no store."""
        try:
            yield self._store
        except StoreError:
            self._check_open()
            raise

    def _check_open(self) -> None:
        if not self._is_open:
            raise ClosedError("the history is not open; use it in `async with`")


def _gone(digest: str) -> NotFoundError:
    return NotFoundError(f"the attachment {digest} was redacted, or is not in this store")


def store_of(log: LogReader) -> WholeLog:
    """For Rota's own readers of raw entries. As a method it would be public, on `History`."""
    return log._store  # noqa: SLF001


def _known_types(types: Collection[str] | None) -> list[str] | None:
    if isinstance(types, str):
        raise InvalidInputError("types must be a list of names, not one name")
    for name in types or ():
        if name not in _TYPE_NAMES:
            near = get_close_matches(str(name), _TYPE_NAMES, cutoff=0.5)
            hint = f"; the closest are {', '.join(near)}" if near else ""
            raise InvalidInputError(f"there is no type of event {name!r}{hint}")
    return None if types is None else list(types)
