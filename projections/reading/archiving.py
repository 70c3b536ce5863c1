"""Moving the beginning of a log into its archive.

Each step writes segments and reads them back, then gives the store a new base, and only then
deletes. A kill leaves files that the next run takes over, or entries that it deletes.
"""

from collections.abc import Collection
from pathlib import Path

from anyio.lowlevel import checkpoint
from msgspec import Struct
from msgspec.structs import replace

from rota.eventstore import AppendConflictError, ArchivedError, Entry, EventStore, StoreFormatError
from rota.eventstore.archive.catalogue import Catalogue, state_name
from rota.eventstore.archive.reader import ArchiveReader, read_segment
from rota.eventstore.archive.writer import Written, extended, write_segment
from rota.eventstore.entry import Base
from rota.eventstore.tasks import in_thread
from rota.projections import events
from rota.projections.model.state import State
from rota.projections.reading.base import decode_base, differing, encode_base, load_base
from rota.projections.reading.leftovers import note_leftovers
from rota.projections.reading.log_reader import Progress
from rota.projections.reading.records import decode_event, fold_entries
from rota.projections.reading.whole_log import is_name

SEGMENT_ENTRIES = 5_000
_SEGMENT_BYTES = 16 * 2**20
# A state spares a reader the entries before it. States get what the entries leave of this many
# bytes an entry, and at least the second number.
_BYTES_AN_ENTRY, _LEAST_FOR_STATES = 48, 15
_SLICE = 200  # entries or jobs between two turns for the host's loop
_PLANS_AHEAD = 64


class Archived(Struct, frozen=True):
    """What one run of archiving did."""

    position: int
    """Where the log is cut now."""
    entries: int
    """How many events it moved."""
    segments: int
    """How many files they went into."""


async def archive_log(
    store: EventStore, folder: Path, until: int, now: State, progress: Progress | None = None
) -> Archived:
    """Cut the log at the last commit that is whole at `until`. `now` is a state no older."""
    archiver = _Archiver(store, folder, now, progress)
    while True:
        cut = await store.cut_point()
        try:
            return await archiver.run(until)
        except (AppendConflictError, ArchivedError):
            if await store.cut_point() == cut:  # else another run got there first
                raise


class _Archiver:
    def __init__(
        self, store: EventStore, folder: Path, now: State, progress: Progress | None
    ) -> None:
        self._store, self._now, self._progress = store, now, progress
        self._reader = ArchiveReader(folder)
        self._folder = self._reader.folder
        self._entries = self._segments = 0

    async def run(self, until: int) -> Archived:
        await self._trim()
        catalogue = Catalogue.decode(await self._store.catalogue())
        start = catalogue.tip.position
        if start:  # or the archive would end up in two folders
            await in_thread(self._check_last_segment, catalogue)
        if (goal := await self._goal(start, until)) > start:
            state = await load_base(self._store, start) or State()
            while state.position < goal:
                catalogue, state = await self._step(catalogue, state, goal)
                if self._progress is not None:
                    self._progress(min(state.position, goal) - start, goal - start)
            await in_thread(self._folder.sweep)
        return Archived(catalogue.tip.position, self._entries, self._segments)

    def _check_last_segment(self, catalogue: Catalogue) -> None:
        end = catalogue.tip.position
        for part in self._reader.segments(catalogue, end - 1, end):
            read_segment(self._folder, part)

    async def _goal(self, start: int, until: int) -> int:
        """The end of a commit. If it can be, one before which no later plan has looked."""
        goal = until
        while goal > start:
            page = await self._store.read(after=start, until=goal, newest_first=True)
            if end := next((each for each in page if each.ends_commit), None):
                goal = end.position
                break
            goal = page[-1].position - 1 if page else start
        clean = goal
        while clean > start:
            ahead = await self._store.read(after=clean, types=["PlanProposed"], limit=_PLANS_AHEAD)
            plans = [e.plan for e in map(decode_event, ahead) if isinstance(e, events.PlanProposed)]
            if (seen := min((each.position for each in plans), default=clean)) >= clean:
                return clean
            if goal - (clean := seen) > SEGMENT_ENTRIES:
                break
        return goal

    async def _step(self, catalogue: Catalogue, state: State, goal: int) -> tuple[Catalogue, State]:
        """Segments up to the next state that the archive keeps, since each base costs as much."""
        after, segments, base = state.position, 0, None
        while base is None:
            part, entries, size = await self._next_segment(catalogue, goal)
            for at in range(0, len(entries), _SLICE):
                state = fold_entries(state, entries[at : at + _SLICE])
                await checkpoint()
            spare, kept = max(_BYTES_AN_ENTRY - size / len(entries), _LEAST_FOR_STATES), None
            if (part.last - catalogue.state_position) * spare >= catalogue.state_bytes:
                base = kept = await self._publish_state(state, entries[-1])
            elif part.last >= goal:
                base = await encode_base(state, entries[-1].tip)
            added = (part, entries, kept, is_name)
            catalogue = await in_thread(extended, self._folder, catalogue, *added)
            segments += 1
        # A segment that was taken over may end past what this run knew of.
        needed = await _endings_needed(max(self._now, state, key=lambda each: each.position))
        catalogue = await in_thread(self._with_endings, catalogue, needed)
        await note_leftovers(self._store, state.position)
        new = Base(entries[-1], str(self._folder.path), catalogue.encode(), base)
        await self._store.cut(new, after=after)
        self._entries += state.position - after
        self._segments += segments
        await self._trim()
        return catalogue, state

    async def _next_segment(self, catalogue: Catalogue, goal: int) -> Written:
        entries = await self._whole_commits(catalogue.tip.position, goal)
        part, entries, size = await in_thread(write_segment, self._folder, catalogue, entries)
        in_store = await self._store.read(after=part.last - 1, until=part.last)
        if in_store != entries[-1:] or not entries[-1].ends_commit:
            raise self._folder.not_ours(part.name)
        return Written(part, entries, size)

    async def _whole_commits(self, after: int, goal: int) -> list[Entry]:
        entries, size = [], 0
        async for page in self._store.scan(after=after, until=goal):
            for entry in page:
                entries.append(entry)
                size += len(entry.payload)
                # A short rest would make a segment of its own, so it goes along.
                is_full = min(len(entries), 2 * (goal - entry.position)) >= SEGMENT_ENTRIES
                if entry.ends_commit and (is_full or size >= _SEGMENT_BYTES):
                    return entries
        return entries

    async def _publish_state(self, state: State, last: Entry) -> bytes:
        content, name = await encode_base(state, last.tip), state_name(state.position)
        found = await in_thread(self._folder.publish, name, content)
        if found != content:  # rows come in no fixed order
            try:
                theirs, tip = await decode_base(found)
            except StoreFormatError as error:
                raise self._folder.not_ours(name) from error
            if tip != last.tip or differing(theirs, state):
                raise self._folder.not_ours(name)
        return found

    def _with_endings(self, catalogue: Catalogue, needed: Collection[int]) -> Catalogue:
        """The last entry goes along too, since no hash in the store vouches for its copy."""
        known, cut = {each.position: each for each in catalogue.kept}, catalogue.tip.position
        kept = (
            known.get(at) or self._reader.read(catalogue, at - 1, at)[0]
            for at in (*(each for each in needed if each < cut), cut)
        )
        return replace(catalogue, kept=tuple(kept))

    async def _trim(self) -> None:
        while await self._store.trim():
            pass


async def _endings_needed(state: State) -> list[int]:
    """Where the jobs finished that are still in the state, or that those depend on."""
    positions: set[int | None] = set()
    for number, job in enumerate(state.jobs.values()):
        positions.add(job.finished_position if job.outcome else None)
        positions.update(each.met_at for each in job.dependencies)
        if number % _SLICE == 0:
            await checkpoint()
    return sorted(filter(None, positions))
