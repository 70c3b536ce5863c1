"""Following a live cluster.

Each subscription starts with Nomad's lists, for what the stream will not bring. From then on frames
are recorded as they come, and the lists are read again for what Nomad deletes without a word.
"""

from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from functools import partial
from typing import NoReturn

import anyio

from rota.projections.errors import ConflictError
from rota.projections.model.recording import GapCause
from rota.projections.model.state import BEGINNING
from rota.recorder import nomad
from rota.recorder.api import STREAM_ACL, Api, DeniedError, UnreachableError
from rota.recorder.backlog import Backlog, beside
from rota.recorder.listing import Listing, is_level, last_true_at
from rota.recorder.nomad import Topic
from rota.recorder.translation import frames
from rota.recorder.translation.pictures import steps_of
from rota.recorder.writer import Writer

_MOST_REST = 300


@dataclass(frozen=True)
class Pace:
    """In seconds."""

    heartbeat: float = 10  # for the first, which Nomad sends at once
    settle: float = 1  # for frames that are on their way
    look: float = 1  # between looks for new namespaces
    relist: float = 3  # between two readings of the lists, at least
    rests: float = 20  # and at least this many times as long as one takes
    retry: float = 1


class Follower:
    def __init__(self, api: Api, writer: Writer, pace: Pace, tell: Callable[[str], None]) -> None:
        self._api, self._writer, self._pace, self._tell = api, writer, pace, tell
        self._trouble: str | None = "it has not begun"
        self._listed: dict[Topic, int] = {}
        self._list_at = 0.0
        self._awaited = 0  # the last index for which a subscription was given up
        recording = writer.state.recording
        if recording is not None and recording.namespace != api.namespace:
            raise ConflictError(
                f"this store records the namespace {recording.namespace!r}, not {api.namespace!r}; "
                "set NOMAD_NAMESPACE as it was, or record into a new store"
            )

    async def run(self) -> NoReturn:
        """Until it is cancelled. Once a recording has begun, it outwaits any outage."""
        while True:
            try:
                await self._subscribe()
            except UnreachableError as error:
                if self._writer.state.recording is None:
                    raise
                if self._trouble != str(error):
                    self._tell(f"{error}; trying again")
                self._trouble = str(error)
                await anyio.sleep(self._pace.retry)

    async def _subscribe(self) -> None:
        """Return when it is time for another subscription."""
        namespaces, backlog = await self._api.namespaces(), Backlog()
        async with (
            self._api.stream(self._writer.recording.cursor) as pieces,
            beside(partial(_read, pieces, backlog)),
        ):
            await self._follow(backlog, namespaces)

    async def _follow(self, backlog: Backlog, namespaces: set[str]) -> None:
        await self._await_heartbeat(backlog)
        await _until(backlog, lambda: bool(backlog), self._pace.settle)
        await self._catch_up(listing := await self._list(), backlog)
        if self._trouble is not None:
            self._tell(f"recording {self._api.address} from index {self._writer.recording.index}")
            self._trouble = None
        try:
            await self._reconcile(listing, backlog)
            await self._keep_up(backlog, namespaces)
        except (anyio.get_cancelled_exc_class(), UnreachableError, DeniedError):
            with anyio.CancelScope(shield=True):  # Nomad may not have these frames any more
                await backlog.record(self._writer, until=backlog.last_index)
            raise

    async def _await_heartbeat(self, backlog: Backlog) -> None:
        """Nomad accepts any subscription, and is silent if it will not serve it."""
        await _until(backlog, lambda: backlog.lines > 0, self._pace.heartbeat)
        if not backlog.lines or (backlog and not backlog.last_index):
            for topic in Topic:  # these do say what is wrong
                await self._api.list(topic, per_page=1)
            raise UnreachableError(
                f"the event stream of {self._api.address} sends no heartbeat; the server needs "
                f"enable_event_broker, and with ACLs the token needs {STREAM_ACL}"
            )

    async def _catch_up(self, listing: Listing, backlog: Backlog) -> None:
        """Record what happened before the subscription's first frame, or so far if it has none.

        Only a frame that is already held shows that none was missed.
        """
        writer, recording, first = self._writer, self._writer.state.recording, backlog.first()
        if listing.is_of_another_cluster():
            raise ConflictError(
                f"{self._api.address} has none of this store's nodes, and older ones that it never "
                "saw, so it is another cluster; record it into a new store"
            )
        is_unbroken = first is not None and first.raft_index <= writer.recording.cursor
        if first is None:
            index, missed = listing.index, listing.differing
        elif is_unbroken:
            frames.is_recorded(writer.state, first)  # it refuses another cluster's
            await self._mend(listing, listing.missed(writer.recording.cursor))
            return
        else:
            index, missed = first.raft_index - 1, listing.missed(first.raft_index, first.objects)
        objects, unread = await listing.fetch(self._api, missed)
        until_index = max([index, *(each.modify_index for each in objects)])
        time = nomad.if_set(first and first.time) or self._api.now() or BEGINNING
        steps = steps_of(writer.state, objects)
        if recording is None:
            began = min(time, steps[0][0]) if steps else time
            listed = until_index if objects else None
            writer.start(self._api.address, self._api.namespace, began, listed)
        elif recording.cursor or objects or first:
            writer.gap(GapCause.BUFFER, until_index, time, mended=True)
            self._tell(f"there is a gap from index {recording.index} to {until_index}")
        gone = set(listing.gone(writer.state))
        await writer.picture(steps, unread, index, gone and gone - backlog.keys())

    async def _keep_up(self, backlog: Backlog, namespaces: set[str]) -> None:
        while not backlog.has_ended:
            look_at = anyio.current_time() + self._pace.look
            while (left := look_at - anyio.current_time()) > 0 and not backlog.has_ended:
                await _until(backlog, lambda: bool(backlog), left)
                await backlog.record(self._writer, until=backlog.last_index, clock=self._api.now)
            if backlog.has_ended:
                break
            if await self._api.namespaces() - namespaces or not await self._relist(backlog):
                await backlog.record(self._writer, until=backlog.last_index)
                return
        raise UnreachableError(f"the event stream of {self._api.address} ended")

    async def _relist(self, backlog: Backlog) -> bool:
        """Read the lists, if that is due. False means that the stream has fallen silent."""
        if anyio.current_time() < self._list_at:
            return True
        self._list_at = anyio.current_time() + self._pace.relist
        indexes = {topic: (await self._api.list(topic, per_page=1))[1] for topic in Topic}
        if indexes == self._listed and any(indexes.values()):
            return True
        listing = await self._list()
        await self._reconcile(listing, backlog)
        untold = listing.untold(self._writer.state)
        latest = max((each.modify_index for each in untold), default=0)
        if latest <= max(self._writer.recording.cursor, backlog.last_index, self._awaited):
            return True
        self._awaited = latest
        return False

    async def _list(self) -> Listing:
        began = anyio.current_time()
        listing = await Listing.take(self._api, self._writer.state)
        rest = max(self._pace.relist, self._pace.rests * (anyio.current_time() - began))
        self._listed, self._list_at = listing.indexes, anyio.current_time() + min(rest, _MOST_REST)
        return listing

    async def _reconcile(self, listing: Listing, backlog: Backlog) -> None:
        """Record the frames up to the lists, and then what only the lists tell.

        A write has no frame if the stream has gone past it, or if two subscriptions brought none.
        """
        writer = self._writer
        with anyio.move_on_after(self._pace.settle) as patience:
            while backlog.last_index < listing.index and not backlog.has_ended:
                patience.deadline = anyio.current_time() + self._pace.settle
                await backlog.changed.wait()
        await backlog.record(writer, until=listing.index, clock=self._api.now)
        untold, reached = listing.untold(writer.state), max(writer.recording.cursor, self._awaited)
        await self._mend(listing, [each for each in untold if each.modify_index <= reached])
        if gone := list(listing.gone(writer.state)):
            index = max(listing.indexes[Topic.of(key)] for key in gone)
            writer.collect(gone, index, None if backlog else self._api.now())
            await writer.flush()

    async def _mend(self, listing: Listing, missed: list[nomad.Object]) -> None:
        """For objects that the stream has gone past without a frame, as in a new namespace."""
        if not missed:
            return
        writer = self._writer
        objects, unread = await listing.fetch(self._api, missed)
        # Of these only the version was wrong. If one has changed since, its frame is on its way.
        level = {e.key: e.modify_index for e in missed if is_level(writer.state, e)}
        objects = [e for e in objects if level.get(e.key, e.modify_index) == e.modify_index]
        steps = steps_of(writer.state, objects)
        if news := frames.news_among(writer.state, objects):
            after = min(last_true_at(writer.state, each) for each in news)
            until_index, until = max(each.modify_index for each in news), frames.latest_time(news)
            cause, since = GapCause.NOT_STREAMED, steps[0][0]
            writer.gap(cause, until_index, until, after_index=after, since=since, mended=True)
            self._tell(f"there is a gap from index {after} to {until_index}")
        await writer.picture(steps, unread, writer.recording.index)


async def _read(pieces: AsyncIterator[bytes], backlog: Backlog) -> None:
    async for piece in pieces:
        await backlog.feed(piece)
    backlog.end()


async def _until(backlog: Backlog, holds: Callable[[], bool], seconds: float) -> None:
    with anyio.move_on_after(seconds):
        while not holds() and not backlog.has_ended:
            await backlog.changed.wait()
