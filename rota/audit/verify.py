"""One pass over the log, which feeds every check and stops at the first fault."""

from collections.abc import Awaitable, Callable, Collection, Iterable
from contextlib import aclosing, suppress
from dataclasses import dataclass
from pathlib import Path

from anyio.lowlevel import checkpoint

from rota.audit.archive import check_archive
from rota.audit.attachments import AttachmentCheck
from rota.audit.chain import ChainCheck, check_subjects, read_in_order
from rota.audit.findings import (
    Fault,
    FaultFoundError,
    Level,
    Verification,
    parse_anchor,
    parse_root,
)
from rota.audit.invariants import Invariants
from rota.audit.origins import Origin, first_origin, read_checkpoint, write_checkpoint
from rota.audit.plans import PlanCheck
from rota.audit.snapshots import SnapshotCheck
from rota.eventstore import Entry, StoreFormatError, Tip
from rota.eventstore.checks import LARGEST_INTEGER, archived
from rota.projections import events
from rota.projections.errors import InvalidInputError
from rota.projections.fold import fold
from rota.projections.model.state import State
from rota.projections.reading.log_reader import Progress
from rota.projections.reading.records import decode_event, from_microseconds
from rota.projections.reading.whole_log import WholeLog
from rota.scheduler.contract import Scheduler

_SLICE = 100  # entries between two turns for the host's loop


async def verify(
    store: WholeLog,
    state_at: Callable[[int], Awaitable[State]],
    *,
    levels: Collection[str],
    anchors: Collection[str],
    schedulers: Iterable[Scheduler],
    strict: bool,
    roots: Collection[str],
    checkpoint: Path | None,
    progress: Progress | None,
) -> Verification:
    chosen, parsed = _levels(levels), [parse_anchor(each) for each in _listed(anchors)]
    sizes = [parse_root(each) for each in _listed(roots)]
    if (parsed or sizes) and Level.CHAIN not in chosen:
        what = "an anchor" if parsed else "a root"
        raise InvalidInputError(f"{what} is checked by the level 'chain', which was left out")
    if checkpoint is not None and chosen != tuple(Level):
        raise InvalidInputError("a checkpoint vouches for every level, so none can be left out")
    if strict and Level.PLANS not in chosen:
        raise InvalidInputError("strict applies to the level 'plans', which was left out")
    earliest = min((position for position, _ in (*parsed, *sizes)), default=LARGEST_INTEGER)
    resumed = checkpoint and await read_checkpoint(checkpoint)
    # A checkpoint that trusted the base does not stand in for an archive that is at hand now.
    if resumed and (resumed.tip.position > earliest or resumed.trusted > await store.start()):
        resumed = None
    try:
        origin, fault = resumed or await first_origin(store), None
    except FaultFoundError as found:
        origin, fault = Origin(), found.fault
    if earliest < (since := origin.tip.position):
        raise archived(await store.cut_point())
    # These are listed before the end is read, so that what an engine adds meanwhile lies within.
    saved = [each for each in await store.snapshot_positions() if each > since]
    index_fault = await store.first_index_fault() if Level.CHAIN in chosen else None
    audit = _Audit(
        chosen,
        since,
        ChainCheck(parsed, sizes, index_fault, origin.tip, origin.tree),
        AttachmentCheck(store),
        SnapshotCheck(store, saved),
        PlanCheck(
            schedulers, state_at, strict=strict, start=origin.state, unchecked=origin.unchecked
        ),
        Invariants(origin.state),
        origin.state,
    )
    if fault is None:
        try:
            await audit.run(store, progress, is_resumed=bool(resumed))
        except FaultFoundError as found:
            fault = found.fault
    if fault is None and checkpoint is not None:
        await write_checkpoint(checkpoint, audit.reached(origin.trusted))
    return audit.result(audit.end or (await store.tip()).position, fault)


@dataclass
class _Audit:
    _levels: tuple[Level, ...]
    _since: int
    _chain: ChainCheck
    _attachments: AttachmentCheck
    _snapshots: SnapshotCheck
    _plans: PlanCheck
    _invariants: Invariants
    _state: State
    _commits: int = 0
    _files: int = 0
    end: int = 0

    async def run(self, store: WholeLog, progress: Progress | None, *, is_resumed: bool) -> None:
        since = self._since
        if Level.CHAIN in self._levels and not is_resumed:
            self._files = await check_archive(store)
        with suppress(StoreFormatError):  # the pass finds that damage, and says where it is
            self._snapshots.add_bases(await store.base_positions(since))
        self.end = end = (await store.tip()).position
        if is_resumed:
            await _check_resumed(store, self._chain.tip, end)
        if Level.CHAIN in self._levels:
            await self._attachments.start()
            with suppress(StoreFormatError):
                await self._attachments.note_erasures(since)
        async with aclosing(read_in_order(store, since, end)) as pages:
            async for page in pages:
                for entry in page:
                    await self._check(entry)
                if progress is not None:
                    progress(page[-1].position - since, end - since)
        if Level.CHAIN in self._levels:
            self._chain.finish()
            self._attachments.finish(end)
        if Level.INVARIANTS in self._levels:
            self._snapshots.finish(end)
        self._plans.finish()

    def reached(self, trusted: int) -> Origin:
        unchecked = tuple(self._plans.unchecked.values())
        return Origin(self._state, self._chain.tip, self._chain.tree, unchecked, trusted)

    def result(self, end: int, fault: Fault | None) -> Verification:
        sound = fault is None and Level.CHAIN in self._levels
        return Verification(
            ok=fault is None,
            fault=fault,
            levels=self._levels,
            position=end,
            anchor=f"{end}:{self._chain.tip.hash.hex()}" if sound else None,
            root=self._chain.tree.root if sound else None,
            since=self._since,
            archive_files_checked=self._files,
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


async def _check_resumed(store: WholeLog, tip: Tip, end: int) -> None:
    if (at := tip.position) > end:
        message = f"the log ends at {end}, before the checkpoint at {at}: it was cut short"
        raise FaultFoundError(end + 1, Level.CHAIN, "cut_short", message)
    if at and [each.tip for each in await store.read(after=at - 1, until=at)] != [tip]:
        message = "the hash is not the checkpoint's: the log was rewritten, or is another"
        raise FaultFoundError(at, Level.CHAIN, "anchor", message)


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
