"""Reading the past: states, records and attachments."""

from collections import deque
from collections.abc import AsyncIterator, Collection
from datetime import datetime
from os import PathLike
from typing import Any, Self, TypeVar

import msgspec
from msgspec.structs import replace

from rota.eventstore import EventStore, open_store
from rota.projections.errors import ClosedError, InvalidInputError, NotFoundError
from rota.projections.jobs import Group, Job, Task
from rota.projections.records import Record, decode_record, to_microseconds
from rota.projections.replay import nearest_snapshot, replay
from rota.projections.state import State

Carrier = TypeVar("Carrier", Job, Group, Task)

_CACHED_STATES = 8


class LogReader:
    """Read-only, so it can stand beside a running engine."""

    def __init__(self, store: str | PathLike[str] | EventStore) -> None:
        self._target = open_store(store, read_only=True, create=False)
        self._is_open = False
        self._recent: deque[State] = deque(maxlen=_CACHED_STATES)

    async def __aenter__(self) -> Self:
        await self._target.open()
        self._is_open = True
        return self

    async def __aexit__(self, *_: object) -> None:
        self._is_open = False
        await self._target.close()

    @classmethod
    def _over(cls, store: EventStore) -> Self:
        """A reader of a store that someone else opens and closes."""
        reader = cls(store)
        reader._is_open = True
        return reader

    @property
    def _store(self) -> EventStore:
        if not self._is_open:
            raise ClosedError("the history is not open; use it in `async with`")
        return self._target

    async def state_at(self, at: int | datetime | None = None) -> State:
        """The state after a position, at an aware time, or with None at the end of the log."""
        position = await self._position(at)
        earlier = (each for each in self._recent if each.position <= position)
        start = max(earlier, key=lambda each: each.position, default=State())
        start = await nearest_snapshot(self._store, position, after=start.position) or start
        state = await replay(self._store, start, until=position)
        self._recent.append(state)
        return state

    async def records(
        self,
        *,
        after: int = 0,
        until: int | None = None,
        job: str | None = None,
        node: str | None = None,
        allocation: str | None = None,
        types: Collection[str] | None = None,
    ) -> AsyncIterator[Record]:
        """The records with `after < position <= until` that pass every filter, oldest first."""
        named = (("allocation", allocation), ("job", job), ("node", node))
        subjects = [f"{kind}:{name}" for kind, name in named if name is not None]
        indexed = subjects[0] if subjects else None
        async for page in self._store.scan(after=after, until=until, subject=indexed, types=types):
            for entry in page:
                if all(subject in entry.subjects for subject in subjects):
                    yield decode_record(entry)

    async def attachment(self, digest: str) -> Any:
        """The content that a digest in an event or in the state stands for."""
        if (content := await self._store.attachment(digest)) is None:
            raise NotFoundError(f"the attachment {digest} was redacted, or is not in this store")
        return msgspec.json.decode(content)

    async def unseal(self, job: Job) -> Job:
        """The job with all that it carries, as it was submitted."""
        groups = [
            await self._unseal(replace(group, tasks=[await self._unseal(t) for t in group.tasks]))
            for group in job.groups
        ]
        return await self._unseal(replace(job, groups=groups))

    async def _unseal(self, carrier: Carrier) -> Carrier:
        fields = {name: await self.attachment(digest) for name, digest in carrier.sealed.items()}
        return replace(carrier, **fields, sealed={})

    async def _position(self, at: int | datetime | None) -> int:
        if isinstance(at, datetime):
            if at.utcoffset() is None:
                raise InvalidInputError(f"the time {at} has no zone")
            return await self._store.position_at(to_microseconds(at))
        last = (await self._store.tip()).position
        if at is not None and not 0 <= at <= last:
            raise NotFoundError(f"position {at} is outside the log, which runs from 0 to {last}")
        return last if at is None else at
