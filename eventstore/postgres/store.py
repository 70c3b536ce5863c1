"""The store contract on a PostgreSQL database."""

import asyncio
import os
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from rota.eventstore.checks import (
    LARGEST_INTEGER,
    Batch,
    check_append,
    checked_batches,
    conflict,
    cut_elsewhere,
    not_empty,
)
from rota.eventstore.contract import PAGE_SIZE, TURN_ROW, EventStore
from rota.eventstore.entry import Attachment, Base, Cut, Entry, Holding, Leftover, Piece, Tip
from rota.eventstore.errors import StoreError
from rota.eventstore.extras import advice
from rota.eventstore.forks import inherited
from rota.eventstore.postgres import sql, standby
from rota.eventstore.postgres.url import public_name
from rota.eventstore.rows import (
    ATTACHMENTS_PER_PAGE,
    clamp,
    columns,
    decode_heartbeats,
    decode_holdings,
    decode_leftovers,
    decode_page,
    decode_pieces,
    decode_singly,
    decode_tip,
    encode_heartbeats,
    encode_leftovers,
    escape,
    in_batches,
    in_order,
    prefix_range,
    to_json,
    unescape,
)
from rota.eventstore.tasks import to_the_end
from rota.eventstore.tip_watch import TipWatch

if TYPE_CHECKING:
    from rota.eventstore.postgres.connection import Connection
    from rota.eventstore.postgres.session import Session


class PostgresStore(EventStore):
    """A log in the schema `rota` of a PostgreSQL database, which any machines can share.

    The schema is made if it is missing, unless `create` is false or `read_only` is true.
    `timeout` is how many seconds a call waits for a lock, or for a lost server to return.
    """

    def __init__(
        self, url: str, *, read_only: bool = False, create: bool = True, timeout: float = 10.0
    ) -> None:
        if missing := advice("postgres", "psycopg"):
            raise StoreError(f"PostgreSQL needs {missing}")
        self._url = url
        self._name = public_name(url)
        self._read_only = read_only
        self._create = create
        self._timeout = timeout
        self._current: Session | None = None
        self._pid = os.getpid()
        self._opening = asyncio.Lock()
        self._salt: bytes | None = None
        self._format = 1
        self._watch = TipWatch(self.tip, 0)  # the session says how often to poll

    def __repr__(self) -> str:
        return f"PostgresStore({self._name!r})"

    async def open(self) -> None:
        from rota.eventstore.postgres.session import Session  # this imports psycopg

        async with self._opening:
            if self._current is not None:
                return
            session = Session(
                self._url,
                self._name,
                timeout=self._timeout,
                read_only=self._read_only,
                watch=self._watch,
            )
            try:
                await session.open(create=self._create)
                await self._tip_from(session)
                self._format = await session.read(lambda db: db.value(sql.FORMAT))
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
    def _session(self) -> "Session":
        if self._current is None:
            raise StoreError(f"{self._name} is not open")
        if self._pid != os.getpid():
            raise inherited(self._name)
        return self._current

    async def _select(self, query: str, *values: object) -> list[Any]:
        return list(await self._session.read(lambda db: db.rows(query, *values)))

    async def _change(self, statement: str, *values: object) -> None:
        await self._session.write(lambda db: db.rows(statement, *values))

    async def _is_migrated(self) -> bool:
        """A store that could not be migrated as it was opened may have been since, by another."""
        if self._format == 1:
            [(self._format,)] = await self._select(sql.FORMAT)
        return self._format > 1

    async def _of_format_2(self, query: str, *values: object) -> list[Any]:
        return await self._select(query, *values) if await self._is_migrated() else []

    async def _write_format_2(self, statement: str, *values: object) -> list[Any]:
        self._session.check_writable()
        if not await self._is_migrated():
            raise StoreError(f"{self._name} has format 1 until its owner has opened it")
        return await self._session.write(lambda db: db.rows(statement, *values))

    @property
    def salt(self) -> bytes:
        if self._salt is None:
            raise StoreError(f"{self._name} is not open")
        return self._salt

    async def tip(self) -> Tip:
        return await self._tip_from(self._session)

    async def _tip_from(self, session: "Session") -> Tip:
        # The salt comes along, since another process may have restored into this store.
        rows = await session.read(lambda db: db.rows(standby.TIP, session.shown))
        self._salt, tip = decode_tip(self._name, [row[:3] for row in rows])
        session.shown = max(session.shown, tip.position)
        session.saw_mark(rows[0][3])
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
        arguments = sql.append_arguments(after, entries, attachments, erase)
        end = entries[-1].tip if entries else after
        session, sent = self._session, False

        async def attempt(db: "Connection") -> bool:
            nonlocal sent
            if after.position > session.shown:  # a new mark must not uncover what an old one hid
                await standby.confirm(db)
            is_repeat, sent = sent, True
            [(appended, has_standbys)] = await db.rows(standby.APPEND, *arguments)
            if appended:
                if has_standbys and entries:
                    await standby.unmark(db, after.position)
                return True
            if is_repeat and end == after:
                raise StoreError(f"{self._name} was lost during a write that may have landed")
            if has_standbys:  # the caller is about to read what it lost to
                await standby.confirm(db)
            # If the connection dropped during an earlier attempt, that one may be the conflict.
            query = "SELECT hash FROM rota.entries WHERE position = $1"
            return is_repeat and await db.value(query, end.position) == end.hash

        if not await session.append(attempt):
            raise conflict(after)
        session.shown = max(session.shown, end.position)
        self._watch.reached(end.position)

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
        session = self._session
        query = sql.select_page(
            standby.last_shown("$2::bigint", "$4"),
            by_subject=subject is not None,
            by_type=types is not None,
            newest_first=newest_first,
        )
        values = (
            clamp(after),
            LARGEST_INTEGER if until is None else clamp(until),
            clamp(max(limit, 0)),
            session.shown,
            *([] if subject is None else [escape(subject)]),
            *([] if types is None else [[escape(name) for name in set(types)] or None]),
        )
        whole = f"SELECT {sql.PAGE} FROM ({query}) AS page"
        [page] = await session.read(lambda db: db.rows(whole, *values, prepare=False), until=until)
        try:
            entries = decode_page(page)
        except ValueError:
            singly = f"SELECT position, {sql.PAGE} FROM ({query}) AS page GROUP BY 1 ORDER BY 1"
            entries = decode_singly(self._name, await self._select(singly, *values))
        entries = in_order(entries, newest_first=newest_first)
        return await self._unless_cut(entries, after, until, newest_first)

    async def position_at(self, time_us: int) -> int:
        last = "SELECT position FROM rota.entries WHERE time_us <= $1"
        found = f"coalesce(({last} ORDER BY time_us DESC, position DESC LIMIT 1), 0)"
        query = f"SELECT {standby.last_shown(found, '$2')}"
        [(position,)] = await self._select(query, clamp(time_us), self._session.shown)
        return int(position) or await self._check_kept(0)

    async def wait(self, after: int) -> None:
        await self._watch.wait(after)

    async def first_index_fault(self) -> int | None:
        async with self._session.spare_link() as run:
            position: int | None = await run(lambda db: db.value(sql.FIRST_INDEX_FAULT))
        return position

    async def attachment(self, digest: str) -> bytes | None:
        query = "SELECT content FROM rota.attachments WHERE digest = $1"
        rows = await self._select(query, escape(digest))
        return rows[0][0] if rows else None

    async def owner_of(self, digest: str) -> str | None:
        query = "SELECT owner FROM rota.attachments WHERE digest = $1"
        rows = await self._select(query, escape(digest))
        return unescape(rows[0][0]) if rows else None

    async def read_attachments(self, digests: Collection[str]) -> dict[str, bytes]:
        query = "SELECT digest, content FROM rota.attachments WHERE digest = ANY($1::text[])"
        return {
            unescape(digest): content
            for some in in_batches(digests)
            for digest, content in await self._select(query, list(map(escape, some)))
        }

    async def attachments(self) -> AsyncIterator[Attachment]:
        comparison, last = ">=", ""
        while rows := await self._select(
            "SELECT digest, owner, content FROM rota.attachments"
            f" WHERE digest {comparison} $1 ORDER BY digest LIMIT {ATTACHMENTS_PER_PAGE}",
            last,
        ):
            for digest, owner, content in rows:
                yield Attachment(unescape(digest), unescape(owner), content)
            comparison, last = ">", rows[-1][0]

    async def add_output(self, pieces: Sequence[Piece]) -> None:
        self._session.check_writable()
        if pieces and await self._is_migrated():
            await self._change(sql.ADD_OUTPUT, *sql.output_arguments(pieces))

    async def read_output(self, run: int, stream: str, *, after: int = 0) -> list[Piece]:
        rows = await self._of_format_2(sql.READ_OUTPUT, clamp(run), escape(stream), clamp(after))
        return decode_pieces(run, stream, rows)

    async def restore(self, source: AsyncIterator[Entry | Attachment], *, salt: bytes) -> None:
        async def begin(db: "Connection") -> None:
            await db.rows("BEGIN")
            await db.rows("UPDATE rota.store SET salt = $1", salt)  # this keeps writers out
            if await db.value("SELECT EXISTS (SELECT FROM rota.entries)"):
                raise not_empty()

        async def add(batch: Batch, db: "Connection") -> None:
            values = sql.append_arguments(batch.after, batch.entries, batch.attachments, ())
            await db.rows(sql.APPEND, *values)

        async def commit(db: "Connection") -> None:
            await db.rows(standby.PUT_MARK, 0)
            await db.rows("COMMIT")
            await standby.unmark(db, 0)

        session = self._session
        session.check_writable()
        async with session.spare_link() as run:
            await run(session.update("store", "UPDATE rota.store SET salt = salt WHERE false"))
            await run(begin)
            async for batch in checked_batches(source):
                await run(partial(add, batch))
            await to_the_end(run(commit))
        self._salt = salt
        self._watch.nudge()

    async def save_snapshot(self, position: int, chunks: Sequence[bytes]) -> None:
        if chunks:
            await self._change(sql.SAVE_SNAPSHOT, position, [bytes(each) for each in chunks])
        else:
            await self.drop_snapshot(position)

    async def snapshot_positions(self) -> list[int]:
        query = "SELECT position FROM rota.snapshots ORDER BY position"
        return [position for (position,) in await self._select(query)]

    async def load_snapshot(self, position: int) -> list[bytes]:
        query = "SELECT array_remove(chunks, NULL) FROM rota.snapshots WHERE position = $1"
        rows = await self._select(query, clamp(position))
        return rows[0][0] if rows else []

    async def drop_snapshot(self, position: int) -> None:
        await self._change("DELETE FROM rota.snapshots WHERE position = $1", clamp(position))

    async def hold_lease(self, holder: str, seconds: float) -> bool:
        values = (escape(holder), self._session.lease_token, seconds)
        return bool(await self._session.lease(sql.HOLD_LEASE, *values))

    async def release_lease(self, holder: str) -> None:
        statement = "UPDATE rota.lease SET holder = NULL WHERE holder = $1"
        await self._session.lease(statement, escape(holder))

    async def beat(self, beats: Mapping[str, int]) -> None:
        await self._change(sql.BEAT, encode_heartbeats(beats))

    async def heartbeats(self) -> dict[str, int]:
        [(times,)] = await self._select(
            "SELECT json_object_agg(name, time_us)::text FROM rota.heartbeats"
        )
        return decode_heartbeats(times or "{}")

    async def forget_heartbeats(self, names: Collection[str]) -> None:
        await self._change(sql.FORGET_HEARTBEATS, to_json([escape(name) for name in names]))

    async def turn_asked_at(self) -> int | None:
        rows = await self._select("SELECT time_us FROM rota.heartbeats WHERE name = $1", TURN_ROW)
        return rows[0][0] if rows else None

    async def cut_point(self) -> Cut:
        rows = await self._of_format_2("SELECT position, location FROM rota.base")
        return Cut(rows[0][0], unescape(rows[0][1])) if rows else Cut()

    async def cut(self, base: Base, *, after: int) -> None:
        last = (*columns(base.last), base.last.payload.decode(), base.last.hash)
        kept = (escape(base.location), base.catalogue, base.state)
        if not await self._write_format_2(sql.CUT, *last, *kept, after):
            raise cut_elsewhere()

    async def trim(self) -> bool:
        return any(is_more for (is_more,) in await self._write_format_2(sql.TRIM))

    async def catalogue(self) -> bytes:
        rows = await self._of_format_2("SELECT catalogue FROM rota.base")
        return rows[0][0] if rows else b""

    async def load_base(self, *, after: int = 0, until: int) -> bytes | None:
        query = "SELECT state FROM rota.base WHERE position > $1 AND position <= $2"
        if rows := await self._of_format_2(query, clamp(after), clamp(until)):
            return bytes(rows[0][0])
        await self._check_kept(until)
        return None

    async def holdings(self, owners: Collection[str]) -> dict[str, Holding]:
        names = to_json([escape(each) for each in owners])
        return decode_holdings(await self._of_format_2(sql.HOLDINGS, names))

    async def owners(self, prefix: str) -> list[str]:
        rows = await self._of_format_2(sql.OWNERS, *prefix_range(prefix))
        return [unescape(owner) for (owner,) in rows]

    async def leftovers(self, *, after: int, limit: int) -> list[Leftover]:
        query = "SELECT * FROM rota.leftovers WHERE position > $1 ORDER BY position LIMIT $2"
        return decode_leftovers(await self._of_format_2(query, after, limit))

    async def change_leftovers(self, add: Sequence[Leftover], drop: Collection[int]) -> None:
        await self._write_format_2(sql.CHANGE_LEFTOVERS, encode_leftovers(add), to_json(list(drop)))
