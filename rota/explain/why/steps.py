"""Gathering the few records that tell how something came about."""

from collections.abc import Collection, Iterable
from typing import Any

from rota.explain.lookup.records import latest, placement_record
from rota.explain.narrator import Narrator, is_submission, signed
from rota.explain.results import Step
from rota.projections import events as ev
from rota.projections.model.reasons import Reason
from rota.projections.observations import NodesSearched
from rota.projections.reading.log_reader import LogReader
from rota.projections.reading.records import Record

# From a placement through one spell of waiting, and on to the failure before it.
_LONGEST_CHAIN = 8
_LENGTH_OF_A_LIFE = 16  # more records than an allocation usually has
_BOOKKEEPING = (
    ev.PlanApplied,
    ev.EvaluationMerged,
    ev.EvaluationCompleted,
    ev.EvaluationCanceled,
    ev.DeploymentDeadlineSet,
    ev.KeyRemembered,
    ev.LeaderElected,
    ev.Retired,
    NodesSearched,
)


class StepCollector:
    """Causes are followed within `job`. One that lies outside it is told, but not pursued."""

    def __init__(self, log: LogReader, until: int, limit: int, job: str | None = None) -> None:
        self._log, self._until, self._limit, self._job = log, until, limit, job
        self._records: dict[int, Record] = {}
        self._reach: dict[int, int] = {}
        self._pinned: set[int] = set()
        self._cut = False

    async def add(self, records: Iterable[Record], *, reach: int = _LONGEST_CHAIN) -> None:
        """Take them in, with their causes up to `reach` links back."""
        for record in records:
            if self._reach.get(record.position, -1) >= reach:
                continue
            self._records[record.position], self._reach[record.position] = record, reach
            if reach and self._is_own(record.event) and not is_submission(record.event):
                await self.add([await self._at(cause) for cause in record.causes], reach=reach - 1)

    async def add_positions(self, *positions: int | None, pin: bool = False) -> None:
        """What is pinned is told however many steps there are."""
        known = [each for each in positions if each is not None]
        await self.add([await self._at(each) for each in known])
        if pin:
            self._pinned.update(known)

    async def add_line(self, allocation: str) -> None:
        """The allocation's life, and those of as many predecessors as there is room for."""
        id, told, most = allocation, 0, max(self._limit, _LENGTH_OF_A_LIFE)
        while told < self._limit:
            if (placement := await placement_record(self._log, id, self._until)) is None:
                return
            before = placement.position - 1
            records = await latest(self._log, self._until, allocation=id, after=before, most=most)
            await self.add([*records, placement])
            for record in records:
                await self._add_unrecorded_cause(record)
            told += len(records)
            if (previous := getattr(placement.event, "replaces", None)) is None:
                return
            id = previous
        self._cut = True

    async def add_latest(
        self, kinds: Collection[type[ev.Event]], *, reach: int = _LONGEST_CHAIN, **filters: Any
    ) -> None:
        """The last records of these kinds, to fill at most half of the steps."""
        most = max(1, self._limit // 2)
        recent = await latest(self._log, self._until, kinds, most=most + 1, **filters)
        await self.add(recent[:most], reach=reach)
        self._cut |= len(recent) > most

    async def finish(self, narrator: Narrator) -> tuple[tuple[Step, ...], bool]:
        """The steps, oldest first, and whether any were left out."""
        telling = [r for _, r in sorted(self._records.items()) if self._is_telling(r)]
        ranked = sorted(telling, key=self._worth)
        kept = sorted(ranked[-self._limit :], key=lambda each: each.position)
        texts = await narrator.sentences(kept)
        steps = tuple(
            Step(r.position, r.time, r.type, signed(text, r), r.actor, r.causes)
            for r, text in zip(kept, texts, strict=True)
        )
        return steps, self._cut or len(kept) < len(telling)

    def _worth(self, record: Record) -> tuple[bool, bool, int]:
        """Of too many steps, routine news goes first, and then the oldest."""
        routine = isinstance(record.event, ev.AllocationStarted)
        return record.position in self._pinned, not routine, record.position

    async def _at(self, position: int) -> Record:
        return self._records.get(position) or await self._log.record(position)

    async def _add_unrecorded_cause(self, record: Record) -> None:
        """A drain moves work as others turn healthy or time passes, and names those as causes."""
        event = record.event
        if isinstance(event, ev.AllocationStopped) and event.reason is Reason.DRAINED:
            kinds = [ev.NodeDrainStarted]
            await self.add(await latest(self._log, record.position, kinds, node=event.node))

    def _is_own(self, event: ev.Event) -> bool:
        return isinstance(event, ev.JobEvent) and event.job == self._job

    def _is_telling(self, record: Record) -> bool:
        match event := record.event:
            case ev.EvaluationCreated():
                return event.wait_until is not None
            case ev.AllocationStarted():
                return not self._was_replaced(event.allocation)
            case ev.AllocationStopped():
                return event.reason is not Reason.RESCHEDULED
            case ev.AllocationHealthReported():
                return not event.healthy
            case ev.PlanProposed():
                return not self._is_own(event) or self._led_to_annotation(record.position)
        return not isinstance(event, _BOOKKEEPING)

    def _was_replaced(self, allocation: str) -> bool:
        return any(getattr(r.event, "replaces", None) == allocation for r in self._records.values())

    def _led_to_annotation(self, plan: int) -> bool:
        return any(
            isinstance(each.event, ev.RescheduleAnnotated) and plan in each.causes
            for each in self._records.values()
        )
