"""The store contract on a SQLite file."""

import asyncio
import os
import sqlite3
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from rota.eventstore.checks import LARGEST_INTEGER, check_append, checked_batches, not_empty
from rota.eventstore.contract import PAGE_SIZE, TURN_ROW, EventStore
from rota.eventstore.entry import Attachment, Base, Cut, Entry, Holding, Leftover, Piece, Tip
from rota.eventstore.errors import StoreError
from rota.eventstore.forks import inherited
from rota.eventstore.rows import (
    ATTACHMENTS_PER_PAGE,
    clamp,
    decode_heartbeats,
    decode_holdings,
    decode_leftovers,
    decode_pieces,
    encode_heartbeats,
    encode_leftovers,
    escape,
    in_batches,
    in_order,
    prefix_range,
    to_json,
    unescape,
)
from rota.eventstore.sqlite import contents, cutting, log
from rota.eventstore.sqlite.file import StoreFile
from rota.eventstore.sqlite.schema import format_of, transaction
from rota.eventstore.sqlite.session import Session
from rota.eventstore.tasks import to_the_end
from rota.eventstore.tip_watch import TipWatch

_POLL_SECONDS = 0.015


class SqliteStore(EventStore):
    """A log in one SQLite file, which the processes of one machine can share.

    A missing or empty file becomes a new store, unless `create` is false or `read_only` is true.
    `timeout` is how many seconds a call waits for a lock that another process holds.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        read_only: bool = False,
        create: bool = True,
        timeout: float = 10.0,
    ) -> None:
        self._name = os.fspath(path)
        if not self._name or "\0" in self._name:
            raise StoreError(f"{self._name!r} is not a path for a store")
        self._read_only = read_only
        self._create = create
        self._timeout = timeout
        self._current: Session | None = None
        self._pid = os.getpid()
        self._opening = asyncio.Lock()
        self._salt: bytes | None = None
        self._watch = TipWatch(self.tip, _POLL_SECONDS)

    def __repr__(self) -> str:
        return f"SqliteStore({self._name!r})"

    async def open(self) -> None:
        async with self._opening:
            if self._current is not None:
                return
            path = Path(os.path.realpath(self._name))
            session = Session(StoreFile(self._name, path, self._timeout))
            try:
                await to_the_end(session.open(read_only=self._read_only, create=self._create))
                self._salt, _ = await session.read(partial(log.salt_and_tip, name=self._name))
            except BaseException:
                await to_the_end(session.close())
                raise
            self._current, self._pid = session, os.getpid()
            self._watch.reset()

    async def close(self) -> None:
        session, self._current = self._current, None
        if session is not None and self._pid == os.getpid():
            self._watch.reset()
            await to_the_end(session.close())

    @property
    def _session(self) -> Session:
        if self._current is None:
            raise StoreError(f"{self._name} is not open")
        if self._pid != os.getpid():
            raise inherited(self._name)
        return self._current

    async def _select(self, query: str, *values: object) -> list[Any]:
        return await self._session.read(lambda db: db.execute(query, values).fetchall())

    async def _of_format_2(self, query: str, *values: object) -> list[Any]:
        return await self._session.read(
            lambda db: db.execute(query, values).fetchall() if format_of(db) > 1 else []
        )

    async def _contents(self, columns: str, table: str, rest: str, *values: object) -> list[Any]:
        return await self._session.read(
            lambda db: contents.select(db, columns, table, rest, *values)
        )

    async def _change(self, statement: str, *values: object) -> None:
        await self._session.write(lambda db: db.execute(statement, values).close())

    @property
    def salt(self) -> bytes:
        if self._salt is None:
            raise StoreError(f"{self._name} is not open")
        return self._salt

    async def tip(self) -> Tip:
        # The salt comes along, since another process may have restored into this store.
        self._salt, tip = await self._session.read(partial(log.salt_and_tip, name=self._name))
        return tip

    async def append(
        self,
        entries: Sequence[Entry],
        *,
        after: Tip,
        attachments: Sequence[Attachment] = (),
        erase: Collection[str] = (),
    ) -> None:
        check_append(entries, after)
        # Packed here, because a cancelled caller may change its lists while the thread runs.
        packed = log.pack(after, entries, attachments, erase)
        await self._session.write(lambda db: log.append(db, packed), erases=bool(erase))
        self._watch.appended(after.position + len(entries))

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
        query = log.select_page(
            by_subject=subject is not None, by_type=types is not None, newest_first=newest_first
        )
        values = {
            "after": clamp(after),
            "until": LARGEST_INTEGER if until is None else clamp(until),
            "subject": escape(subject or ""),
            "types": to_json([escape(name) for name in types or ()]),
            "limit": clamp(max(limit, 0)),
        }
        entries = await self._session.read(lambda db: log.read(db, self._name, query, values))
        page = in_order(entries, newest_first=newest_first)
        return await self._unless_cut(page, after, until, newest_first)

    async def position_at(self, time_us: int) -> int:
        rows = await self._select(
            "SELECT position FROM entries WHERE time_us <= ?"
            " ORDER BY time_us DESC, position DESC LIMIT 1",
            clamp(time_us),
        )
        return rows[0][0] if rows else await self._check_kept(0)

    async def wait(self, after: int) -> None:
        await self._watch.wait(after)

    async def first_index_fault(self) -> int | None:
        return await self._session.long_read(log.first_index_fault)

    async def attachment(self, digest: str) -> bytes | None:
        rows = await self._contents("digest", "attachments", "WHERE digest = ?", escape(digest))
        return rows[0][1] if rows else None

    async def owner_of(self, digest: str) -> str | None:
        rows = await self._contents("owner", "attachments", "WHERE digest = ?", escape(digest))
        return unescape(rows[0][0]) if rows else None

    async def read_attachments(self, digests: Collection[str]) -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        for some in in_batches(digests):
            found |= await self._session.read(partial(contents.by_digest, digests=some))
        return found

    async def attachments(self) -> AsyncIterator[Attachment]:
        comparison, last = ">=", ""
        while rows := await self._contents(
            "digest, owner",
            "attachments",
            f"WHERE digest {comparison} ? ORDER BY digest LIMIT {ATTACHMENTS_PER_PAGE}",
            last,
        ):
            for digest, owner, content in rows:
                yield Attachment(unescape(digest), unescape(owner), content)
            comparison, last = ">", rows[-1][0]

    async def add_output(self, pieces: Sequence[Piece]) -> None:
        await self._session.write(contents.adding(pieces))

    async def read_output(self, run: int, stream: str, *, after: int = 0) -> list[Piece]:
        rest = "WHERE run = ? AND stream = ? AND stop > ? ORDER BY stop"
        values = (clamp(run), escape(stream), clamp(after))
        rows = await self._contents("owner, start, stop, keep", "output", rest, *values)
        return decode_pieces(run, stream, rows)

    async def restore(self, source: AsyncIterator[Entry | Attachment], *, salt: bytes) -> None:
        def adopt_salt(db: sqlite3.Connection) -> None:
            if log.salt_and_tip(db, self._name)[1].position:
                raise not_empty()
            db.execute("UPDATE store SET salt = ?", [salt])

        async with self._session.long_transaction() as thread:
            await thread.run(adopt_salt)
            async for batch in checked_batches(source):
                packed = log.pack(batch.after, batch.entries, batch.attachments, erase=())
                await thread.run(partial(log.append, packed=packed))
        self._salt = salt
        self._watch.nudge()

    async def save_snapshot(self, position: int, chunks: Sequence[bytes]) -> None:
        rows = [(position, number, chunk) for number, chunk in enumerate(chunks)]

        def replace(db: sqlite3.Connection) -> None:
            with transaction(db):
                db.execute("DELETE FROM snapshots WHERE position = ?", [position])
                db.executemany("INSERT INTO snapshots VALUES (?, ?, ?)", rows)

        await self._session.write(replace)

    async def snapshot_positions(self) -> list[int]:
        [(positions,)] = await self._select(
            "SELECT group_concat(DISTINCT position) FROM snapshots"
            " WHERE typeof(position) = 'integer'"
        )
        return sorted(map(int, positions.split(","))) if positions else []

    async def load_snapshot(self, position: int) -> list[bytes]:
        rows = await self._select(
            "SELECT CAST(chunk AS BLOB) FROM snapshots WHERE position = ? ORDER BY number",
            clamp(position),
        )
        return [chunk for (chunk,) in rows]

    async def drop_snapshot(self, position: int) -> None:
        await self._change("DELETE FROM snapshots WHERE position = ?", clamp(position))

    async def hold_lease(self, holder: str, seconds: float) -> bool:
        session, name = self._session, escape(holder)
        if await session.read(lambda db: session.lease.is_refused(db, name)):
            return False
        return await session.write(lambda db: session.lease.hold(db, name, seconds))

    async def release_lease(self, holder: str) -> None:
        session, name = self._session, escape(holder)
        if await session.read(lambda db: session.lease.names(db, name)):
            await session.write(lambda db: session.lease.release(db, name))

    async def beat(self, beats: Mapping[str, int]) -> None:
        await self._change(
            "REPLACE INTO heartbeats SELECT key, value FROM json_each(?)",
            encode_heartbeats(beats),
        )

    async def heartbeats(self) -> dict[str, int]:
        [(times,)] = await self._select(
            "SELECT json_group_object(name, CAST(time_us AS INTEGER)) FROM heartbeats"
        )
        return decode_heartbeats(times)

    async def forget_heartbeats(self, names: Collection[str]) -> None:
        await self._change(
            "DELETE FROM heartbeats WHERE name IN (SELECT value FROM json_each(?))",
            to_json([escape(name) for name in names]),
        )

    async def turn_asked_at(self) -> int | None:
        query = "SELECT CAST(time_us AS INTEGER) FROM heartbeats WHERE name = ?"
        rows = await self._select(query, TURN_ROW)
        return rows[0][0] if rows else None

    async def cut_point(self) -> Cut:
        rows = await self._of_format_2("SELECT position, location FROM base")
        return Cut(rows[0][0], unescape(rows[0][1])) if rows else Cut()

    async def cut(self, base: Base, *, after: int) -> None:
        await self._session.write(lambda db: cutting.cut(db, base, after))

    async def trim(self) -> bool:
        return await self._session.write(cutting.trim)

    async def catalogue(self) -> bytes:
        rows = await self._of_format_2("SELECT CAST(catalogue AS BLOB) FROM base")
        return rows[0][0] if rows else b""

    async def load_base(self, *, after: int = 0, until: int) -> bytes | None:
        query = "SELECT CAST(state AS BLOB) FROM base WHERE position > ?1 AND position <= ?2"
        if rows := await self._of_format_2(query, clamp(after), clamp(until)):
            return bytes(rows[0][0])
        await self._check_kept(until)
        return None

    async def holdings(self, owners: Collection[str]) -> dict[str, Holding]:
        names = to_json([escape(each) for each in owners])
        return decode_holdings(await self._of_format_2(contents.HOLDINGS, names))

    async def owners(self, prefix: str) -> list[str]:
        rows = await self._of_format_2(contents.OWNERS, *prefix_range(prefix))
        return [unescape(owner) for (owner,) in rows]

    async def leftovers(self, *, after: int, limit: int) -> list[Leftover]:
        query = "SELECT * FROM leftovers WHERE position > ?1 ORDER BY position LIMIT ?2"
        return decode_leftovers(await self._of_format_2(query, after, limit))

    async def change_leftovers(self, add: Sequence[Leftover], drop: Collection[int]) -> None:
        added, dropped = encode_leftovers(add), to_json(list(drop))

        def change(db: sqlite3.Connection) -> None:
            with transaction(db):
                db.execute(contents.DROP_LEFTOVERS, [dropped])
                db.execute(contents.ADD_LEFTOVERS, [added])

        await self._session.write(change)
