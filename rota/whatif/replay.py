"""Playing a recording on the real engine, in simulated time."""

from collections import deque
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import partial
from itertools import takewhile

from msgspec.structs import replace

from rota.eventstore import EventStore
from rota.projections import events
from rota.projections.errors import ConflictError, InvalidInputError, NotFoundError
from rota.projections.model.node_state import NodeStatus
from rota.projections.model.receipts import Receipt
from rota.projections.model.state import State
from rota.projections.reading.records import decode_event
from rota.scheduler.clock import ManualClock
from rota.scheduler.commands import reports
from rota.scheduler.commands.decide import decide
from rota.scheduler.engine import EngineCore
from rota.scheduler.rules.dependencies import StaleFactsError
from rota.scheduler.transaction import Command, Transaction
from rota.whatif.calls import Call, call_again, informed
from rota.whatif.recording import Recording
from rota.whatif.reports import ReportSchedule
from rota.whatif.variation import Variation

ACTOR = "whatif"
_LONGEST_TURN = 10_000  # events, as many as an engine lets wait for one write


class _Clock(ManualClock):
    @property
    def next_deadline(self) -> datetime | None:
        return self._sleepers[0][0] if self._sleepers else None


class _Engine(EngineCore):
    def decide_now(self, command: Command, actor: str) -> list[events.Event]:
        """Decide without yielding, so that no plan gets between inputs that had none between."""
        decided: list[events.Event] = []

        def keeping_events(tx: Transaction) -> Receipt:
            receipt = decide(tx, command)
            decided.extend(tx.events)
            return receipt

        self._runtime.journal.prompts += 1
        self._runtime.journal.propose(keeping_events, actor)
        return decided


class Replay:
    """`store` holds the log up to `state`. `skipped` counts calls that no longer applied."""

    def __init__(
        self, store: EventStore, state: State, recording: Recording, change: Variation
    ) -> None:
        self._store, self._start, self._recording, self._change = store, state, recording, change
        self._clock = _Clock(recording.start)
        self._engine = _Engine(store, clock=self._clock, schedulers=change.schedulers)
        self._calls = deque(filter(None, map(change.adapt, recording.calls)))
        self._promotions: dict[str, Call] = {}
        self._seen = state.position
        self._reports = ReportSchedule(recording, state)
        self._skipped = 0

    @property
    def guessed(self) -> int:
        return len(self._reports.guessed)

    @property
    def skipped(self) -> int:
        return self._skipped + len(self._promotions)

    async def play(self, progress: Callable[[int], None]) -> None:
        """`progress` is told the recorded position that has been reached."""
        end = (self._recording.end, self._recording.end_position)
        async with self._engine:
            self._stop_watching(sorted(self._start.nodes))
            for event in self._change.opening(self._start):
                self._decide(partial(call_again, event=event), ACTOR)
            while True:
                await self._settle()
                due, now = self._next_input(), self._clock.now()
                if due is not None and due[0] <= now and due[:2] <= end:
                    await self._play_turn(due[2], end)
                    progress(int(due[1]))
                elif now < end[0]:
                    stops = (due and due[0], self._clock.next_deadline, end[0])
                    await self._clock.advance(max(now, min(filter(None, stops))) - now)
                else:
                    return

    async def _settle(self) -> None:
        while True:
            await self._engine.settle(timeout=None)
            if self._seen < (position := self._engine.state.position):
                async for page in self._store.scan(after=self._seen, until=position):
                    self._follow(map(decode_event, page))
            # Canaries may turn healthy later here, so a promotion waits for them.
            for job, call in list(self._promotions.items()):
                del self._promotions[job]
                self._make(call, partial(call_again, event=call.event))
            if self._seen == position:
                return

    def _next_input(self) -> tuple[datetime, float, int] | None:
        """The time, recorded position and turn of the call or report that comes next."""
        candidates: list[tuple[datetime, float, int]] = []
        if self._calls:
            call = self._calls[0]
            candidates.append((call.time, call.position, call.turn))
        if report := self._reports.peek():
            candidates.append((report.time, report.position, report.timed.turn))
        return min(candidates, default=None)

    async def _play_turn(self, turn: int, end: tuple[datetime, int]) -> None:
        """The log is read first, since nothing may get between the inputs of a turn."""
        now, full, state = self._clock.now(), self._seen + _LONGEST_TURN, self._engine.state
        coming = takewhile(lambda call: call.turn == turn and call.time <= now, self._calls)
        commands = deque([await informed(self._store, state, call) for call in coming])
        while (due := self._next_input()) and self._seen < full:
            if due[0] > now or due[2] != turn or due[:2] > end:
                return
            if commands and (self._calls[0].time, self._calls[0].position) == due[:2]:
                try:
                    self._make(self._calls[0], commands.popleft())
                except StaleFactsError:
                    return  # an earlier call of the turn changed what was read
                self._calls.popleft()
            elif heard := self._reports.take(now):
                run, report, actor = heard
                self._decide(replace(report, allocation=run.id).decide, actor)

    def _make(self, call: Call, command: Command) -> None:
        event = call.event
        for job in call.renewed:
            self._reports.submissions[job] = call.position
            self._skipped += self._promotions.pop(job, None) is not None
        try:
            if isinstance(event, events.AllocationStopped):
                command = self._stop(event.allocation)
            self._decide(command, call.actor)
        except (ConflictError, NotFoundError):
            if isinstance(event, events.DeploymentPromoted):
                self._promotions[event.job] = call
            else:
                self._skipped += 1
        except InvalidInputError as error:
            if error.path[:1] != ("after",):  # else it waits for a job that was skipped here
                raise
            self._skipped += 1
        if isinstance(event, events.NodeStatusChanged):
            self._stop_watching([event.node])

    def _stop(self, recorded: str) -> Command:
        if (run := self._reports.standing_for(recorded)) is None:
            raise NotFoundError(f"nothing runs in the place of {recorded}")
        return reports.StopAllocation(run.id).decide

    def _stop_watching(self, nodes: Iterable[str]) -> None:
        for name in nodes:
            self._decide(partial(_waive_heartbeats, name=name), ACTOR)

    def _decide(self, command: Command, actor: str) -> None:
        self._follow(self._engine.decide_now(command, actor))

    def _follow(self, committed: Iterable[events.Event]) -> None:
        for event in committed:
            self._reports.follow(event, self._clock.now())
            self._seen += 1


def _waive_heartbeats(tx: Transaction, name: str) -> None:
    node = tx.state.nodes.get(name)
    if node is not None and node.status is NodeStatus.READY and node.spec.heartbeat_ttl:
        tx.emit(events.NodeRegistered(name, spec=replace(node.spec, heartbeat_ttl=None)))
