"""A server's store, to read. A `History` on it answers as it does on the store itself."""

from collections.abc import AsyncIterator, Collection
from typing import Any, TypeVar

from rota.client.address import Address
from rota.client.connection import Connection
from rota.client.decoding import decode
from rota.eventstore import Attachment, Entry, Piece, StoreError, Tip
from rota.eventstore.contract import PAGE_SIZE, ReadOnlyStore
from rota.eventstore.entry import Cut

T = TypeVar("T")


class RemoteStore(ReadOnlyStore):
    """The salt is for admins, so it is fetched only with `secrets`."""

    def __init__(self, address: Address, *, secrets: bool) -> None:
        self._connection = Connection(address)
        self._secrets = secrets
        self._salt: bytes | None = None

    async def open(self) -> None:
        self._connection.open()
        try:
            await self.tip()  # so that a wrong address shows now, as a missing file does
            self._salt = await self._get("salt", bytes) if self._secrets else None
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        await self._connection.close()

    @property
    def salt(self) -> bytes:
        if self._salt is None:
            raise StoreError("the server's store was opened without its secrets")
        return self._salt

    async def tip(self) -> Tip:
        return await self._get("tip", Tip)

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
        if types is not None and not types:  # a query cannot say "none of them"
            return []
        span = {"after": after, "until": until, "limit": limit, "newest_first": newest_first}
        kinds = None if types is None else list(types)
        return await self._get("entries", list[Entry], subject=subject, type=kinds, **span)

    async def position_at(self, time_us: int) -> int:
        return await self._get("position", int, time_us=time_us)

    async def wait(self, after: int) -> None:
        while (await self._get("tip", Tip, past=after)).position <= after:
            pass

    async def first_index_fault(self) -> int | None:
        return await self._get("index_fault", int) or None

    async def attachment(self, digest: str) -> bytes | None:
        return await self._get("attachment", bytes, digest=digest) or None

    async def attachments(self) -> AsyncIterator[Attachment]:
        async for line in self._connection.lines("v1/store/attachments"):
            yield decode(line, Attachment)

    async def read_output(self, run: int, stream: str, *, after: int = 0) -> list[Piece]:
        return await self._get("output", list[Piece], run=run, stream=stream, after=after)

    async def snapshot_positions(self) -> list[int]:
        return await self._get("snapshots", list[int])

    async def load_snapshot(self, position: int) -> list[bytes]:
        lines = self._connection.lines("v1/store/snapshot", position=position)
        return [decode(line, bytes) async for line in lines]

    async def cut_point(self) -> Cut:
        return await self._get("cut", Cut)

    async def catalogue(self) -> bytes:
        return await self._get("catalogue", bytes)

    async def load_base(self, *, after: int = 0, until: int) -> bytes | None:
        return await self._get("base", bytes, after=after, until=until) or None

    async def _get(self, route: str, kind: type[T], **query: Any) -> T:
        return decode(await self._connection.get(f"v1/store/{route}", query, held=True), kind)
