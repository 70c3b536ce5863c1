"""Which nodes have been silent for too long.

Silence counts only while this process was able to listen. It looks at short intervals, and if a
look comes late (a stalled loop, a jump of the clock), every node gets a fresh grace period.
"""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta

import anyio

from rota.eventstore import EventStore
from rota.projections.model.node_state import NodeStatus
from rota.projections.model.state import State
from rota.projections.reading.records import from_microseconds

_LOOKS_IN_A_TTL = 4


class Beats:
    """Notes heartbeats in the store. Those that arrive during one write share the next."""

    def __init__(self, store: EventStore) -> None:
        self._store = store
        self._unwritten: dict[str, int] = {}
        self._writing = anyio.Lock()

    async def note(self, name: str, time_us: int) -> None:
        self._unwritten[name] = time_us
        async with self._writing:
            if name in self._unwritten:
                group, self._unwritten = self._unwritten, {}
                try:
                    await self._store.beat(group)
                except BaseException:
                    self._unwritten = group | self._unwritten
                    raise


class Silences:
    def __init__(self) -> None:
        self._ttls: dict[str, timedelta] = {}
        self._heard: dict[str, datetime] = {}
        self._lapsed: dict[str, tuple[datetime, int]] = {}
        self._beats: Mapping[str, int] = {}
        self._looked_at: datetime | None = None
        self.next_look: datetime | None = None

    def review(self, state: State, names: Iterable[str], now: datetime) -> None:
        """Watch the ready nodes that promise heartbeats, from now if they are new."""
        for name in names:
            node = state.nodes.get(name)
            if node is None or node.status is not NodeStatus.READY or not node.spec.heartbeat_ttl:
                self._ttls.pop(name, None)
                self._heard.pop(name, None)
            elif self._ttls.get(name) != (ttl := node.spec.heartbeat_ttl):
                self._ttls[name], self._heard[name] = ttl, now
                soon = now + ttl / _LOOKS_IN_A_TTL
                self.next_look = min(self.next_look or soon, soon)

    def recall_lapses(self, rewound_to: int, now: datetime) -> None:
        """Where the write of a lapse was lost, the node's silence does not start afresh."""
        for name, (heard, position) in self._lapsed.items():
            if position >= rewound_to and name in self._heard:
                self._heard[name], self.next_look = heard, now
        self._lapsed = {}

    def suspects_any(self, now: datetime) -> bool:
        return any(heard + self._ttls[name] / 2 < now for name, heard in self._heard.items())

    def forgive(self, now: datetime) -> None:
        self._lapsed = {}
        self._heard = dict.fromkeys(self._heard, now)
        self._plan_next_look(now)

    def look(self, beats: Mapping[str, int], now: datetime, position: int) -> list[str]:
        """The nodes that have lapsed. `beats` may come from processes whose clocks are off."""
        if self._ttls and self.next_look and now - self.next_look > self._interval():
            self.forgive(now)
        for name in self._heard:
            if (beat := beats.get(name)) is not None and beat != self._beats.get(name):
                floor = max(self._heard[name], self._looked_at or self._heard[name])
                self._heard[name] = min(now, max(floor, from_microseconds(beat)))
        self._beats, self._looked_at = beats, now
        lapsed = sorted(n for n, heard in self._heard.items() if heard + self._ttls[n] <= now)
        self._lapsed = {name: (self._heard[name], position) for name in lapsed}
        for name in lapsed:
            del self._ttls[name], self._heard[name]
        self._plan_next_look(now)
        return lapsed

    def _interval(self) -> timedelta:
        return min(self._ttls.values()) / _LOOKS_IN_A_TTL

    def _plan_next_look(self, now: datetime) -> None:
        ends = [heard + self._ttls[name] for name, heard in self._heard.items()]
        self.next_look = min(now + self._interval(), *ends) if ends else None
