"""Checking that an archive is the one that a store's catalogue describes."""

from collections.abc import Iterator

from rota.eventstore.archive.catalogue import (
    Catalogue,
    IsName,
    NameFilter,
    Part,
    state_name,
)
from rota.eventstore.archive.folder import Folder
from rota.eventstore.archive.index import Index, Keys, encode_index, keys_of
from rota.eventstore.archive.reader import read_segment
from rota.eventstore.errors import StoreFormatError
from rota.eventstore.merkle import Tree


class ArchiveCheck:
    """Every byte of every file against the catalogue, and both against the entries.

    Iterating checks one file at a time, and gives `position`: all up to there is sound.
    """

    def __init__(self, folder: Folder, catalogue: Catalogue, is_name: IsName) -> None:
        self._folder, self._catalogue, self._is_name = folder, catalogue, is_name
        self._tree, self._names = Tree(), NameFilter(b"")
        self._types: set[str] = set()
        self._kept = {each.position: each for each in catalogue.kept}
        self.position = self.files = 0

    def __iter__(self) -> Iterator[int]:
        catalogue, loose = self._catalogue, []
        for part in catalogue.parts:
            keys: list[Keys] = []
            yield from self._check(part, keys)
            loose += [keys[0].tobytes()] if part.level == 0 else []
        is_true = (
            tuple(loose) == catalogue.keys
            and tuple(self._tree.peaks) == catalogue.peaks
            and self._names.bits == NameFilter(catalogue.names).bits
            and self._types == set(catalogue.types)
            and not self._kept
        )
        if not is_true:
            raise StoreFormatError("the store's catalogue does not agree with its archive")

    def _check(self, part: Part, found: list[Keys]) -> Iterator[int]:
        """It adds the part's keys to `found`."""
        if part.level == 0:
            found.append(self._check_segment(part))
        else:
            index, keys = Index(self._folder, part), list[Keys]()
            for each in index.parts:
                yield from self._check(each, keys)
            if encode_index(index.parts, keys) != (part, self._folder.read(part.name)):
                raise self._folder.not_ours(part.name)
            found.append(index.keys())
        self.files += 1 + (part.state is not None)
        self.position = part.last
        yield part.last

    def _check_segment(self, part: Part) -> Keys:
        segment, tree = read_segment(self._folder, part), self._tree
        last = segment.entries[-1]
        said = (tree.size, tree.size + 1, tree.peaks, part.last, part.time_us, part.hash)
        start = (segment.before.position, part.first, segment.peaks)
        if said != (*start, last.position, last.time_us, last.hash.hex()):
            raise self._folder.not_ours(part.name)
        if part.state is not None:
            self._folder.read(state_name(part.last), part.state)
        for entry in segment.entries:
            tree.add(entry.hash)
            self._types.add(entry.type)
            if self._kept.get(entry.position) == entry:
                del self._kept[entry.position]
        self._names.add(segment.entries, self._is_name)
        return keys_of(segment.entries)
