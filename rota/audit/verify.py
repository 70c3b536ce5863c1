"""One pass over the log, which feeds every check and stops at the first fault."""

from collections.abc import Awaitable, Callable, Collection, Iterable
from contextlib import aclosing, suppress
from dataclasses import dataclass, field

from anyio.lowlevel import checkpoint

from rota.audit.attachments import AttachmentCheck
from rota.audit.chain import ChainCheck, check_subjects, read_in_order
from rota.audit.findings import Fault, FaultFoundError, Level, Verification, parse_anchor
from rota.audit.invariants import Invariants
from rota.audit.plans import PlanCheck
from rota.audit.snapshots import SnapshotCheck
from rota.eventstore import Entry, EventStore, StoreFormatError
from rota.projections import events
from rota.projections.errors import InvalidInputError
from rota.projections.fold import fold
from rota.projections.model.state import State
from rota.projections.reading.log_reader import Progress
from rota.projections.reading.records import decode_event, from_microseconds
from rota.scheduler.contract import Scheduler

_SLICE = 100  # entries between two turns for the host's loop


async def verify(
    store: EventStore,
    state_at: Callable[[int], Awaitable[State]],
    *,
    levels: Collection[str],
    anchors: Collection[str],
    schedulers: Iterable[Scheduler],
    strict: bool,
    progress: Progress | None,
) -> Verification:
    chosen, parsed = _levels(levels), [parse_anchor(each) for each in _listed(anchors)]
    if parsed and Level.CHAIN not in chosen:
        raise InvalidInputError("an anchor is checked by the level 'chain', which was left out")
    if strict and Level.PLANS not in chosen:
        raise InvalidInputError("strict applies to the level 'plans', which was left out")
    # In this order, so that all that a running engine adds meanwhile lies within `end`.
    snapshots = SnapshotCheck(store, await store.snapshot_positions())
    chain = ChainCheck(parsed, await store.first_index_fault() if Level.CHAIN in chosen else None)
    end = (await store.tip()).position
    plans = PlanCheck(schedulers, state_at, strict=strict)
    audit = _Audit(chosen, chain, AttachmentCheck(store), snapshots, plans)
    try:
        await audit.run(store, end, progress)
    except FaultFoundError as found:
        return audit.result(end, found.fault)
    return audit.result(end, None)


@dataclass
class _Audit:
    _levels: tuple[Level, ...]
    _chain: ChainCheck
    _attachments: AttachmentCheck
    _snapshots: SnapshotCheck
    _plans: PlanCheck
    _invariants: Invariants = field(default_factory=Invariants)
    _state: State = field(default_factory=State)
    _commits: int = 0

    async def run(self, store: EventStore, end: int, progress: Progress | None) -> None:
        if Level.CHAIN in self._levels:
            await self._attachments.start()
            with suppress(StoreFormatError):  # the pass finds that damage, and says where it is
                await self._attachments.note_redactions()
        async with aclosing(read_in_order(store, end)) as pages:
            async for page in pages:
                for entry in page:
                    await self._check(entry)
                if progress is not None:
                    progress(page[-1].position, end)
        if Level.CHAIN in self._levels:
            self._chain.finish()
            self._attachments.finish(end)
        if Level.INVARIANTS in self._levels:
            self._snapshots.finish(end)
        self._plans.finish()

    def result(self, end: int, fault: Fault | None) -> Verification:
        sound = fault is None and Level.CHAIN in self._levels
        return Verification(
            ok=fault is None,
            fault=fault,
            levels=self._levels,
            position=end,
            anchor=f"{end}:{self._chain.tip.hash.hex()}" if sound else None,
            commits=self._commits,
            attachments_checked=self._attachments.checked,
            attachments_missing=self._attachments.missing,
            snapshots_checked=self._snapshots.checked,
            plans_checked=self._plans.checked,
            plans_not_checked=tuple(self._plans.unchecked.values()),
        )

    async def _check(self, entry: Entry) -> None:
        if Level.CHAIN in self._levels:
            self._chain.check(entry)
        event = _decode(entry)
        if Level.CHAIN in self._levels:
            check_subjects(entry, event)
            if isinstance(event, events.JobSubmitted):
                await self._attachments.check(entry.position, event, event.parent)
            elif isinstance(event, events.AllocationEnded):
                await self._attachments.check(entry.position, event, None)
        if self._levels != (Level.CHAIN,):
            await self._replay(entry, event)
        self._commits += entry.ends_commit
        if entry.position % _SLICE == 0:
            await checkpoint()

    async def _replay(self, entry: Entry, event: events.Event) -> None:
        before = self._state
        self._state = after = _fold(before, entry, event)
        if Level.INVARIANTS in self._levels:
            if after.recording is None:  # Nomad keeps rules of its own
                for position, code, message in self._invariants.check(
                    before, event, after, ends_commit=entry.ends_commit
                ):
                    raise FaultFoundError(position, Level.INVARIANTS, code, message)
            if entry.position in self._snapshots.waiting:
                await self._snapshots.check(after)
        if Level.PLANS in self._levels:
            if isinstance(event, events.PlanProposed):
                await self._plans.check(entry.position, event)
                await checkpoint()
            self._plans.note(event, after, ends_commit=entry.ends_commit)


def _decode(entry: Entry) -> events.Event:
    try:
        return decode_event(entry)
    except StoreFormatError as error:
        raise FaultFoundError(entry.position, Level.CHAIN, "unreadable", str(error)) from error


def _fold(state: State, entry: Entry, event: events.Event) -> State:
    try:
        return fold(state, event, from_microseconds(entry.time_us))
    except (LookupError, ValueError, OverflowError) as error:
        message = f"the {entry.type} does not follow from what came before ({error})"
        raise FaultFoundError(entry.position, Level.INVARIANTS, "sequence", message) from error


def _levels(given: Collection[str]) -> tuple[Level, ...]:
    names = _listed(given)
    if not names or any(name not in tuple(Level) for name in names):
        raise InvalidInputError(f"the levels are some of {', '.join(Level)}, and not {names}")
    return tuple(level for level in Level if level in names)


def _listed(given: Collection[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)
