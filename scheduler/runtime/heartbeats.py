"""Which nodes have been silent for too long.

Silence counts only while this process was able to listen. It looks at short intervals, and if a
look comes late (a stalled loop, a jump of the clock), each node for whose limit that matters gets
a fresh grace period.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from anyio.lowlevel import checkpoint

from rota.eventstore import EventStore, StoreError
from rota.eventstore.tasks import Signal
from rota.projections.model.node_state import NodeStatus
from rota.projections.model.state import BEGINNING, State
from rota.projections.reading.records import from_microseconds

_LOOKS_IN_A_TTL = 4
_SHORTEST_TTL = timedelta(milliseconds=100)  # so that no node can make the looks continuous


@dataclass(slots=True)
class _Write:
    beats: dict[str, int] = field(default_factory=dict)
    done: bool = False
    error: StoreError | None = None


class HeartbeatWriter:
    """Those that arrive during one write share the next, and are answered in one turn."""

    def __init__(self, store: EventStore) -> None:
        self._store = store
        self._next = _Write()
        self._is_writing = False
        self._written = Signal()

    async def note(self, name: str, time_us: int) -> None:
        write = self._next
        write.beats[name] = time_us
        await checkpoint()  # for the others that are ready to run to join
        while not write.done:
            await (self._written.wait() if self._is_writing else self._write(write))
        if write.error is not None:
            raise write.error

    async def _write(self, write: _Write) -> None:
        """If its caller is cancelled, another who waits for it takes over."""
        self._is_writing = True
        if write is self._next:
            self._next = _Write()
        try:
            await self._store.beat(write.beats)
        except StoreError as error:
            write.error = error
        finally:
            self._is_writing = False
            self._written.notify()
        write.done = True


class Silences:
    """When each node that promises heartbeats was last heard, and when to look next."""

    def __init__(self) -> None:
        self._ttls: dict[str, timedelta] = {}
        self._heard: dict[str, datetime] = {}
        self._overdue: dict[str, None] = {}  # by the last look, in reverse order of name
        self._lapsed: dict[str, tuple[datetime, int]] = {}
        self._beats: Mapping[str, int] = {}
        self._looked_at: datetime | None = None
        self._latest = BEGINNING
        self.next_look: datetime | None = None

    def review(self, state: State, names: Iterable[str], now: datetime) -> None:
        """Watch the ready nodes that promise heartbeats, from now if they are new."""
        for name in names:
            if (node := state.nodes.get(name)) is None:  # a look drops what the store has noted
                self.next_look = self.next_look or now
            if node is None or node.status is not NodeStatus.READY or not node.spec.heartbeat_ttl:
                self._ttls.pop(name, None)
                self._heard.pop(name, None)
                self._overdue.pop(name, None)
            elif self._ttls.get(name) != (ttl := max(node.spec.heartbeat_ttl, _SHORTEST_TTL)):
                self._ttls[name], self._heard[name] = ttl, now
                self._overdue.pop(name, None)
                self._latest = max(self._latest, now)
                soon = now + ttl / _LOOKS_IN_A_TTL
                self.next_look = min(self.next_look or soon, soon)

    def hear(self, name: str, now: datetime) -> None:
        """A heartbeat to this process counts at once, however long the store takes to note it."""
        if name in self._heard:
            self._heard[name] = now
            self._overdue.pop(name, None)

    def notice_step_back(self, now: datetime) -> None:
        """After the clock is set back, the next look would be as far off as the step was long."""
        if now < self._latest:
            self.forgive(now)
        self._latest = max(self._latest, now)

    def recall_lapses(self, rewound_to: int, now: datetime) -> None:
        """Where the write of a lapse was lost, the node's silence does not start afresh."""
        for name, (heard, position) in self._lapsed.items():
            if position >= rewound_to and name in self._heard:
                self._heard[name], self.next_look = heard, now
        self._lapsed = {}

    def suspects_any(self, now: datetime) -> bool:
        return any(heard + self._ttls[name] / 2 < now for name, heard in self._heard.items())

    def forgive(self, now: datetime) -> None:
        self._overdue, self._lapsed, self._looked_at, self._latest = {}, {}, None, now
        self._heard = dict.fromkeys(self._heard, now)
        self._plan_next_look(now)

    def look(self, beats: Mapping[str, int], now: datetime) -> None:
        """Find the nodes that are overdue. `beats` may come from processes whose clocks are off."""
        late = now - (self.next_look or now)
        for name in self._heard:
            if late * _LOOKS_IN_A_TTL > self._ttls[name] and name not in self._overdue:
                self._heard[name] = now
            elif (beat := beats.get(name)) is not None and beat != self._beats.get(name):
                floor = max(self._heard[name], self._looked_at or self._heard[name])
                self._heard[name] = min(now, max(floor, from_microseconds(beat)))
        self._beats, self._looked_at = beats, now
        overdue = (name for name, heard in self._heard.items() if heard + self._ttls[name] <= now)
        self._overdue, self._lapsed = dict.fromkeys(sorted(overdue, reverse=True)), {}
        self._plan_next_look(now)

    @property
    def has_overdue(self) -> bool:
        return bool(self._overdue)

    def take_overdue(self, position: int) -> str:
        """The next node to take down, after `position`. Until its turn, it can still be heard."""
        name, _ = self._overdue.popitem()
        self._lapsed[name] = (self._heard.pop(name), position)
        del self._ttls[name]
        return name

    def _plan_next_look(self, now: datetime) -> None:
        ttls, overdue = self._ttls, self._overdue
        ends = [heard + ttls[name] for name, heard in self._heard.items() if name not in overdue]
        self.next_look = min([now + min(ttls.values()) / _LOOKS_IN_A_TTL, *ends]) if ttls else None
