"""Making ready the states that a reader who steps backwards is about to reach.

Past the start of its trail, such a reader needs an earlier snapshot and all that follows it. Each
of the steps that lead there does a little of that work, so that none has to do it all.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from rota.eventstore.contract import EventStore
from rota.projections.model.state import State
from rota.projections.reading.past_states import PastStates, waypoints
from rota.projections.reading.replay import replay
from rota.projections.reading.snapshots import UNUSABLE, decoding, snapshot_chunks

_LEAD = 1024  # events from the start of the trail, within which the work is done
_LONGEST_STEP = 64
_SLICES, _EVENTS = 2, 64  # for one step to decode, or to fold


class _Approach:
    """`states` begins with the snapshot's, and has those at the waypoints to `goal` so far."""

    def __init__(self, goal: int) -> None:
        self.goal, self.states = goal, list[State]()
        self._slices: Iterator[State | None] | None = None
        self._head = State()

    @property
    def has_arrived(self) -> bool:
        return bool(self.states) and self._head.position == self.goal

    async def advance(self, store: EventStore) -> None:
        if self._slices is None:
            at = max((e for e in await store.snapshot_positions() if e <= self.goal), default=0)
            self._slices = decoding(await snapshot_chunks(store, at)) if at else iter([State()])
        elif not self.states:
            if (whole := next(filter(None, islice(self._slices, _SLICES)), None)) is not None:
                self._head, self.states = whole, [whole]
        else:
            stop = waypoints(self._head.position, self.goal)[0]
            until = min(stop, self._head.position + _EVENTS)
            self._head = await replay(store, self._head, until=until)
            if until == stop:
                self.states.append(self._head)


class ReadAhead:
    def __init__(self, past: PastStates) -> None:
        self._past, self._last = past, 0
        self._goal: int | None = None  # of the latest approach, which is not made twice
        self._approach: _Approach | None = None

    async def after_step(self, store: EventStore, position: int) -> None:
        last, self._last, goal = self._last, position, self._past.edge() - 1
        if not (0 < last - position <= _LONGEST_STEP and 0 < goal < position <= goal + _LEAD):
            return
        known = self._past.nearest(goal)
        if known is not None and goal - known.position <= _LONGEST_STEP:
            return
        if goal != self._goal:
            self._goal, self._approach = goal, _Approach(goal)
        # While one reader has it, others go on without.
        approach, self._approach = self._approach, None
        if approach is not None:
            with suppress(*UNUSABLE):  # the step that needs it will find another way, or say why
                await approach.advance(store)
                if approach.has_arrived:
                    self._past.keep(approach.states[0], approach.states[1:])
                elif goal == self._goal:
                    self._approach = approach
