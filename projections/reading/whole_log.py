"""A store and its archive, read as one log."""

import os
import re
from collections.abc import AsyncIterator, Collection
from pathlib import Path

from rota.eventstore import ArchivedError, Attachment, Entry, EventStore, Piece, Tip
from rota.eventstore.archive.catalogue import Catalogue, NameFilter, Part
from rota.eventstore.archive.reader import ArchiveReader
from rota.eventstore.checks import archived
from rota.eventstore.contract import PAGE_SIZE, ReadOnlyStore
from rota.eventstore.entry import Cut, Holding, Leftover
from rota.eventstore.merkle import Tree
from rota.eventstore.tasks import in_thread
from rota.projections.errors import InvalidInputError

ArchivePath = str | os.PathLike[str]

_ALLOCATION = re.compile(r"allocation:a([1-9][0-9]{0,17})")


def is_name(subject: str) -> bool:
    """The other subjects say where they began: an allocation's id holds that position."""
    return not _ALLOCATION.fullmatch(subject)


def archive_folder(path: object) -> Path:
    name = os.fspath(path) if isinstance(path, str | os.PathLike) else ""
    if not isinstance(name, str) or not name or "\0" in name:
        raise InvalidInputError("an archive is the path of a folder")
    return Path(name).absolute()


class WholeLog(ReadOnlyStore):
    """With no archive, it still answers what the store's catalogue can. The rest is refused."""

    def __init__(self, store: EventStore, archive: ArchivePath | None = None) -> None:
        self.store = store
        self.archive = None if archive is None else ArchiveReader(archive_folder(archive))
        self._forget()

    def _forget(self) -> None:
        self._cut, self._catalogue, self._kept = Cut(), Catalogue(), dict[int, Entry]()
        self._names: NameFilter | None = None

    async def current_catalogue(self) -> Catalogue:
        if (cut := await self.store.cut_point()) != self._cut:
            catalogue = Catalogue.decode(await self.store.catalogue())
            self._cut, self._catalogue = Cut(catalogue.tip.position, cut.location), catalogue
            self._kept, self._names = {each.position: each for each in catalogue.kept}, None
        return self._catalogue

    async def start(self) -> int:
        """The position after which every entry can be read. A server may have its own archive."""
        if self.archive is None and (cut := (await self.store.cut_point()).position):
            try:
                await self.store.load_base(after=cut, until=cut - 1)
            except ArchivedError:
                return (await self.store.cut_point()).position
        return 0

    async def read(
        self,
        *,
        after: int = 0,
        until: int | None = None,
        subject: str | None = None,
        types: Collection[str] | None = None,
        limit: int = PAGE_SIZE,
        newest_first: bool = False,
    ) -> list[Entry]:
        if placed := _ALLOCATION.fullmatch(subject or ""):
            after = max(after, int(placed[1]) - 1)
        while True:
            try:
                return await self.store.read(
                    after=after,
                    until=until,
                    subject=subject,
                    types=types,
                    limit=limit,
                    newest_first=newest_first,
                )
            except ArchivedError:
                catalogue = await self.current_catalogue()
            cut = catalogue.tip.position
            end = cut if until is None else min(until, cut)
            if self.archive is None:
                page = self._without_archive(after, end, subject, types)
            else:
                asked = (after, end, subject, types, limit, newest_first)
                page = await in_thread(self.archive.read, catalogue, *asked)
            if page or newest_first or end == until:
                return page
            after = cut

    def _without_archive(
        self, after: int, until: int, subject: str | None, types: Collection[str] | None
    ) -> list[Entry]:
        if until == after + 1 and (kept := self._kept.get(until)):
            passes = subject in (None, *kept.subjects) and (types is None or kept.type in types)
            return [kept] if passes else []
        if types is not None and set(types).isdisjoint(self._catalogue.types):
            return []
        self._names = self._names or NameFilter(self._catalogue.names)
        if subject is None or not is_name(subject) or self._names.may_have(subject):
            raise archived(self._cut)
        return []

    async def position_at(self, time_us: int) -> int:
        try:
            return await self.store.position_at(time_us)
        except ArchivedError:
            if self.archive is None:
                raise
        return await in_thread(self.archive.position_at, await self.current_catalogue(), time_us)

    async def load_base(self, *, after: int = 0, until: int) -> bytes | None:
        try:
            return await self.store.load_base(after=after, until=until)
        except ArchivedError:
            if self.archive is None:
                raise
        return await in_thread(self.archive.state, await self.current_catalogue(), after, until)

    async def base_positions(self, after: int) -> list[int]:
        """Those past `after` for which `load_base` has a state."""
        catalogue = await self.current_catalogue()
        found = {cut := catalogue.tip.position}
        if self.archive is not None:
            parts: list[Part] = await in_thread(list, self.archive.segments(catalogue, after, cut))
            found.update(each.last for each in parts if each.state is not None)
        return sorted(each for each in found if each > after)

    async def tree_before(self, position: int) -> Tree:
        """The log's Merkle tree at the nearest point before `position` for which it is kept."""
        catalogue = await self.current_catalogue()
        if position > catalogue.tip.position:
            return Tree(catalogue.tip.position, catalogue.peaks)
        if self.archive is None:
            return Tree()
        return await in_thread(self.archive.tree_before, catalogue, position)

    # The rest is the store's own.

    async def open(self) -> None:
        await self.store.open()

    async def close(self) -> None:
        self._forget()
        await self.store.close()

    @property
    def salt(self) -> bytes:
        return self.store.salt

    async def tip(self) -> Tip:
        return await self.store.tip()

    async def wait(self, after: int) -> None:
        await self.store.wait(after)

    async def first_index_fault(self) -> int | None:
        return await self.store.first_index_fault()

    async def attachment(self, digest: str) -> bytes | None:
        return await self.store.attachment(digest)

    async def read_attachments(self, digests: Collection[str]) -> dict[str, bytes]:
        return await self.store.read_attachments(digests)

    async def owner_of(self, digest: str) -> str | None:
        return await self.store.owner_of(digest)

    def attachments(self) -> AsyncIterator[Attachment]:
        return self.store.attachments()

    async def read_output(self, run: int, stream: str, *, after: int = 0) -> list[Piece]:
        return await self.store.read_output(run, stream, after=after)

    async def snapshot_positions(self) -> list[int]:
        return await self.store.snapshot_positions()

    async def load_snapshot(self, position: int) -> list[bytes]:
        return await self.store.load_snapshot(position)

    async def cut_point(self) -> Cut:
        return await self.store.cut_point()

    async def catalogue(self) -> bytes:
        return await self.store.catalogue()

    async def holdings(self, owners: Collection[str]) -> dict[str, Holding]:
        return await self.store.holdings(owners)

    async def owners(self, prefix: str) -> list[str]:
        return await self.store.owners(prefix)

    async def leftovers(self, *, after: int, limit: int) -> list[Leftover]:
        return await self.store.leftovers(after=after, limit=limit)
