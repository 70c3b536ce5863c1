"""The way of a command: decided on the head at once, and answered when its batch is durable.

The journal does no I/O. The `Writer` takes its batches, and tells it what became of each.
"""

from collections import deque
from collections.abc import Callable, Sequence
from math import ceil

from anyio.lowlevel import checkpoint

from rota.eventstore import EventStore, RotaError, StoreError, StoreFormatError, Tip
from rota.eventstore.tasks import Signal
from rota.projections.errors import ClosedError
from rota.projections.events import Event
from rota.projections.model.receipts import Receipt
from rota.projections.model.state import State
from rota.scheduler.changes import ChangeLog, Touched
from rota.scheduler.clock import Clock
from rota.scheduler.runtime.batches import Batch, Call, Decide, entries_of
from rota.scheduler.runtime.recent import RecentWrites
from rota.scheduler.runtime.turns import Turns
from rota.scheduler.transaction import Transaction

_BURST = 96  # the engine's own events in one go, after which it leaves the loop to the host
_GROUP = 400  # how many of them are gathered for one write, while no caller waits
_MOST_WAITING_EVENTS = 10_000
_REWINDS_KEPT = 1024


class Journal:
    """`head` includes what is being written, and `durable` only what has been.

    `generation` changes whenever the head falls back, which voids all that was planned on it.
    """

    def __init__(
        self, store: EventStore, clock: Clock, turns: Turns, state: State, tip: Tip
    ) -> None:
        self.head = self.durable = state
        self.head_tip = self.durable_tip = tip
        self.changes = self.durable_changes = ChangeLog(state)  # they lead to those two states
        self.generation = 0
        self.prompts = 0  # counts calls, timers and others' writes: all that may stir the engine
        self.failure: StoreError | None = None
        self.is_stranded = False  # it cannot follow the log, and so must not lead
        self.is_resting = False  # a write has just failed, so it takes no proposals
        self.recent = RecentWrites()
        self.changed = Signal()
        self.committed = Signal()
        self.on_head: Callable[[Touched], None] = lambda _: None
        # It gets what the commits touched, and those of their events that this process wrote.
        self.on_durable: Callable[[Sequence[Touched], Sequence[Event]], None] = lambda *_: None
        self._store, self._clock, self._turns = store, clock, turns
        self.within_reach = turns.within_reach
        self._rewinds: deque[int] = deque(maxlen=_REWINDS_KEPT)
        self._next = Batch()
        self._writing: Batch | None = None
        self._work = Signal()
        self._closed: RotaError | None = None

    @property
    def is_idle(self) -> bool:
        return self._writing is None and not self._has_work()

    @property
    def takes_proposals(self) -> bool:
        """A busy loop starves the store's thread, so the engine holds back during a write."""
        has_room = self._next.burst < self.within_reach(_BURST)
        return self._writing is None and has_room and not self.is_resting

    @property
    def is_closed(self) -> bool:
        return self._closed is not None

    @property
    def calls_in_next_batch(self) -> int:
        return len(self._next.calls)

    def has_kept(self, position: int, generation: int) -> bool:
        """Whether the head of that generation, at `position`, is still part of the log."""
        since = self.generation - generation
        return since <= len(self._rewinds) and all(
            self._rewinds[-1 - back] >= position for back in range(since)
        )

    def check_open(self) -> None:
        if self._closed is not None:
            raise ClosedError(str(self._closed)) from self._closed.__cause__

    async def call(self, decide: Decide, actor: str) -> Receipt:
        """Answer once the head that the command read or wrote is durable."""
        while len(self._next.entries) > _MOST_WAITING_EVENTS and self._closed is None:
            await self.committed.wait()
        self.check_open()
        self.prompts += 1
        call = Call(decide, actor)
        self._decide_call(call)
        await call.answered.wait()
        if isinstance(call.outcome, Receipt):
            return call.outcome
        raise call.outcome or ClosedError("the engine was closed")

    def propose(self, decide: Decide, actor: str) -> None:
        """Add a decision of the engine's own. If it is lost, the state will ask for it again."""
        before = self.head.position
        self._decide(decide, actor)
        self._next.burst += self.head.position - before

    def spend(self, share: float) -> None:
        """Count that share of a burst for work which its events do not show."""
        if self._has_work():
            self._next.burst += ceil(share * _BURST)

    async def let_the_host_in(self) -> None:
        """End the engine's burst, after work that has made no events."""
        if self._has_work():
            self._next.burst = _BURST
            self._work.notify()
        else:
            for _ in range(3):
                await checkpoint()
        while not (self.takes_proposals or self.is_resting or self.is_closed):
            await self.changed.wait()

    async def drain(self) -> None:
        """Refuse new calls, and finish those that were made."""
        self._closed = self._closed or ClosedError("the engine was closed")
        while not self.is_idle:
            await self.changed.wait()

    def abandon(self, error: RotaError) -> None:
        """The writer is gone: answer all who wait."""
        self._closed = error
        self._refuse_all(error)
        self.changed.notify()
        self.committed.notify()

    def look_for_news(self) -> None:
        if self.is_idle:  # otherwise the next write finds out
            self._next.check_tip = True
            self._work.notify()

    async def take_batch(self) -> Batch:
        """The next one to write. It ends at the head."""
        while not self._has_work():
            await self._work.wait()
        # Let a busy engine go on, since one large write costs far less than many small ones.
        batch, most = self._next, 0 if self._turns.is_shared else _GROUP
        while batch.burst >= _BURST and len(batch.entries) < most and not batch.calls:
            await checkpoint()
            await checkpoint()  # a task that a timer or a socket wakes takes two turns to run
            batch.burst = 0
            self.changed.notify()
            await checkpoint()
        self._writing, self._next = self._next, Batch()
        return self._writing

    def confirm(self, batch: Batch, state: State, tip: Tip, changes: ChangeLog) -> None:
        """The batch is durable, and so is the head as it was when the batch was taken."""
        self.durable, self.durable_tip, self.durable_changes = state, tip, changes
        self._writing, self.is_stranded = None, False
        if batch.entries:
            self.recent.note(batch)
            self.on_durable(batch.touched, batch.events)
        for call in batch.calls:
            call.answered.set()

    def adopt(self, state: State, end: Tip, theirs: Touched, *, current: int) -> None:
        """Take over what others wrote, and decide the waiting calls again on top of it.

        The first `current` calls were made before `end` was read. Those of them that need no
        write are answered now, since the log may never stand still for another look.
        """
        calls, touched = self._discard()
        self.head = self.durable = state
        self.head_tip = self.durable_tip = end
        self.is_stranded = False
        self.prompts += 1
        self.recent.forget_contents()
        self.on_durable([theirs], ())
        self._head_moved(touched.include(theirs))
        for number, call in enumerate(calls):
            self._decide_call(call)
            if number < current and self.head is self.durable:
                self._next.calls.pop().answered.set()

    def fail(self, error: StoreError) -> None:
        self.failure, self.is_resting = error, True
        self.is_stranded = self.is_stranded or isinstance(error, StoreFormatError)
        self._head_moved(self._refuse_all(error))

    def resume(self) -> None:
        self.is_resting = False
        self.on_head(Touched())

    def _refuse_all(self, error: RotaError) -> Touched:
        calls, touched = self._discard()
        for call in calls:
            call.outcome = error
            call.answered.set()
        return touched

    def _has_work(self) -> bool:
        return bool(self._next.entries or self._next.calls or self._next.check_tip)

    def _decide_call(self, call: Call) -> None:
        self._next.calls.append(call)
        try:
            call.outcome = self._decide(call.decide, call.actor)
        except Exception as error:  # it reaches the caller, and has changed nothing
            call.outcome = error
        self._work.notify()

    def _decide(self, decide: Decide, actor: str) -> Receipt:
        tx = Transaction(self.head, self._clock.now(), self._store.salt)
        receipt = decide(tx)
        if tx.events:
            entries, batch = entries_of(tx, self.head_tip, actor), self._next
            self.head, self.head_tip = tx.state, entries[-1].tip
            batch.entries += entries
            batch.events += tx.events
            batch.touched.append(tx.touched)
            if tx.erased:
                batch.erase += tx.erased
                batch.attachments = [a for a in batch.attachments if a.owner not in tx.erased]
            batch.attachments += tx.attachments
            self._head_moved(tx.touched)
            self._work.notify()
        return receipt

    def _head_moved(self, touched: Touched) -> None:
        self.changes = self.changes.then(self.head, touched)
        if self.head is self.durable:
            self.durable_changes = self.changes
        self.on_head(touched)

    def _discard(self) -> tuple[list[Call], Touched]:
        """Let the head fall back to what is durable."""
        lost = [batch for batch in (self._writing, self._next) if batch is not None]
        touched = Touched(
            rewound_to=self.durable.position if self.head is not self.durable else None
        )
        for batch in lost:
            touched.add(batch.events)
        if touched.rewound_to is not None:
            self.generation += 1
            self._rewinds.append(touched.rewound_to)
        self.head, self.head_tip = self.durable, self.durable_tip
        self._writing, self._next = None, Batch()
        return [call for batch in lost for call in batch.calls], touched
