"""Finding entries and states in an archive, through as few of its files as can be."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache, partial, reduce
from itertools import islice
from operator import or_
from pathlib import Path

from rota.eventstore.archive.catalogue import Catalogue, Part, state_name
from rota.eventstore.archive.folder import Folder
from rota.eventstore.archive.index import Index, has_key, key_of, unpacked
from rota.eventstore.archive.segments import Segment, decode_segment
from rota.eventstore.entry import Entry
from rota.eventstore.merkle import Tree

_SEGMENTS_KEPT, _INDEXES_KEPT = 6, 64

# A part is wanted if it has one of the keys of each list.
_Wanted = Sequence[Sequence[int]]


def read_segment(folder: Folder, part: Part) -> Segment:
    try:
        return decode_segment(folder.read(part.name, part.digest))
    except ValueError as error:
        raise folder.not_ours(part.name) from error


class ArchiveReader:
    """Files never change, so what it remembers holds under any later catalogue."""

    def __init__(self, path: Path) -> None:
        self.folder = Folder(path)
        self._segment = lru_cache(_SEGMENTS_KEPT)(partial(read_segment, self.folder))
        self._index = lru_cache(_INDEXES_KEPT)(partial(Index, self.folder))

    def read(
        self,
        catalogue: Catalogue,
        after: int,
        until: int,
        subject: str | None = None,
        types: Collection[str] | None = None,
        limit: int = 1,
        newest_first: bool = False,
    ) -> list[Entry]:
        """As `EventStore.read`, but a page ends with its segment."""
        lists = (None if subject is None else [subject], types)
        wanted = [list(map(key_of, names)) for names in lists if names is not None]
        for part in self.segments(catalogue, after, until, wanted, newest_first):
            start = max(0, after + 1 - part.first)
            entries = self._segment(part).entries[start : until + 1 - part.first]
            matching = (
                each
                for each in (reversed(entries) if newest_first else entries)
                if (subject is None or subject in each.subjects)
                and (types is None or each.type in types)
            )
            if page := list(islice(matching, max(0, min(limit, len(entries))))):
                return page
        return []

    def position_at(self, catalogue: Catalogue, time_us: int) -> int:
        parts: Sequence[Part] = catalogue.parts
        while part := next((each for each in parts if each.time_us > time_us), None):
            if part.level == 0:
                entries = self._segment(part).entries
                return part.first - 1 + bisect_right(entries, time_us, key=lambda e: e.time_us)
            parts = self._index(part).parts
        return catalogue.tip.position

    def state(self, catalogue: Catalogue, after: int, until: int) -> bytes | None:
        """The newest with `after < position <= until`."""
        for part in self.segments(catalogue, after, until, newest_first=True):
            if part.state is not None and part.last <= until:
                return self.folder.read(state_name(part.last), part.state)
        return None

    def tree_before(self, catalogue: Catalogue, position: int) -> Tree:
        """The log's tree where the segment begins that holds `position`."""
        segment = self._segment(next(self.segments(catalogue, position - 1, position)))
        return Tree(segment.before.position, segment.peaks)

    def segments(
        self,
        catalogue: Catalogue,
        after: int,
        until: int,
        wanted: _Wanted = (),
        newest_first: bool = False,
    ) -> Iterator[Part]:
        """Those that reach into the range, and may have what is wanted."""

        def walk(parts: Sequence[Part], mask_of: Callable[[int], int]) -> Iterator[Part]:
            mask = -1
            for keys in wanted:
                mask = mask and mask & reduce(or_, map(mask_of, keys), 0)
            chosen = [
                part
                for number, part in enumerate(parts)
                if part.last > after and part.first <= until and mask >> number & 1
            ]
            for part in reversed(chosen) if newest_first else chosen:
                if part.level == 0:
                    yield part
                else:
                    yield from walk((index := self._index(part)).parts, index.mask)

        gathered = len(catalogue.parts) - len(catalogue.keys)

        def top_mask(key: int) -> int:
            loose = enumerate(catalogue.keys, gathered)
            return sum(has_key(unpacked(keys), key) << n for n, keys in loose) | (1 << gathered) - 1

        return walk(catalogue.parts, top_mask) if after < until else iter(())
