"""What this process wrote lately, so that a small job's payload and ending need no reading back."""

import asyncio
from collections.abc import Iterable, Mapping

from rota.eventstore import EventStore, StoreError
from rota.projections import events
from rota.scheduler.runtime.batches import Batch

_MOST_ENDINGS = 5000
_MOST_ATTACHMENTS, _LARGEST_ATTACHMENT = 10_000, 2048
_MOST_RESULTS = 8  # in an ending that is kept


class RecentWrites:
    """Another process may have erased what is here, so use it only once `is_current` says yes."""

    def __init__(self) -> None:
        self.endings: dict[int, events.JobFinished] = {}  # by position
        self._contents: dict[str, bytes] = {}

    def note(self, batch: Batch) -> None:
        """The batch is durable."""
        if batch.erase:
            self.forget_contents()
        else:
            small = (e for e in batch.attachments if len(e.content) <= _LARGEST_ATTACHMENT)
            self._contents.update((each.digest, each.content) for each in small)
        for entry, event in zip(batch.entries, batch.events, strict=True):
            if (
                type(event) is events.JobFinished
                and len(event.results) + len(event.failures) <= _MOST_RESULTS
            ):
                self.endings[entry.position] = event
        if len(self._contents) > _MOST_ATTACHMENTS:
            self._contents = dict(list(self._contents.items())[-_MOST_ATTACHMENTS // 2 :])
        if len(self.endings) > _MOST_ENDINGS:
            self.endings = dict(list(self.endings.items())[-_MOST_ENDINGS // 2 :])

    def forget_contents(self) -> None:
        self._contents = {}

    def contents(self, digests: Iterable[str]) -> Mapping[str, bytes] | None:
        """None unless it has them all."""
        found = {digest: self._contents.get(digest, b"") for digest in digests}
        return found if all(found.values()) else None


class TipReader:
    """Where the log ends now. Those who ask in one turn of the loop share one reading."""

    def __init__(self, store: EventStore) -> None:
        self._store = store
        self._joining: list[asyncio.Future[int | None]] | None = None

    async def position(self) -> int | None:
        """None if the reading failed, or was another's who was cancelled."""
        if self._joining is not None:
            answer: asyncio.Future[int | None] = asyncio.get_running_loop().create_future()
            self._joining.append(answer)
            return await answer
        position = None
        others = self._joining = list[asyncio.Future[int | None]]()
        try:
            await asyncio.sleep(0)
            self._joining = None
            position = (await self._store.tip()).position
        except StoreError:
            pass
        finally:
            if self._joining is others:
                self._joining = None
            for each in others:
                if not each.done():
                    each.set_result(position)
        return position
