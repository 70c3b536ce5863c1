"""Records as sentences, with what the log before them adds: names, changes and who asked."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from rota.eventstore import ArchivedError
from rota.explain.lookup.records import latest, name_of, placement_of, position_of, submission_of
from rota.explain.wording.sentences import Context, sentence
from rota.explain.wording.words import printable
from rota.projections import events as ev
from rota.projections.model import recording
from rota.projections.model.reasons import Reason
from rota.projections.reading.log_reader import LogReader
from rota.projections.reading.records import Record

_CAPACITY = 50_000
_STOPS = (ev.AllocationStopped, ev.AllocationPreempted)
_UNNAMED_ACTORS = ("user", "scheduler", "timer", "leader", recording.ACTOR)


class Narrator:
    """It remembers recent names and stops, so that a reader in order seldom looks anything up."""

    def __init__(self, log: LogReader) -> None:
        self._log = log
        self._known: dict[str, str] = {}
        self._unbroken = range(0)  # positions that were all seen, so `_stops` has all of theirs
        self._stops: dict[str, Record] = {}

    async def sentences(self, records: Sequence[Record]) -> list[str]:
        names = await self.names(records)
        return [sentence(r.event, Context(names, await self._earlier(r))) for r in records]

    async def sentence(self, record: Record) -> str:
        return (await self.sentences([record]))[0]

    async def names(self, records: Iterable[Record]) -> dict[str, str]:
        found = {}
        for record in records:
            if isinstance(event := record.event, ev.AllocationPlaced):
                self._remember(event)
            for id in _mentioned(event):
                if id not in self._known:
                    with suppress(ArchivedError):  # the id then stands for the name
                        self._remember(await placement_of(self._log, id, record.position))
                if (name := self._known.get(id)) is not None:
                    found[id] = name
        return found

    def _remember(self, placed: ev.AllocationPlaced | None) -> None:
        if len(self._known) >= _CAPACITY:
            self._known = dict(list(self._known.items())[_CAPACITY // 2 :])
        if placed is not None:
            self._known[placed.allocation] = name_of(placed)

    async def _earlier(self, record: Record) -> ev.Event | None:
        """A sentence is true without it, if less exact."""
        self._note(record)
        with suppress(ArchivedError):
            return await self._look_back(record)
        return None

    async def _look_back(self, record: Record) -> ev.Event | None:
        log, until, found = self._log, record.position - 1, list[Record]()
        match event := record.event:
            case ev.ConfigChanged():
                found = await latest(log, until, [ev.ConfigChanged])
            case ev.NodeRegistered():
                found = await latest(log, until, [ev.NodeRegistered], node=event.node)
            case ev.JobSubmitted() if event.version:
                return await submission_of(log, event.job, until)
            case ev.AllocationCompleted(reason=Reason.COMPLETED, allocation=id):
                if position_of(id) not in self._unbroken or until not in self._unbroken:
                    found = await latest(log, until, _STOPS, allocation=id, after=position_of(id))
                elif (stop := self._stops.get(id)) and stop.position <= until:
                    found = [stop]
        return found[0].event if found else None

    def _note(self, record: Record) -> None:
        position, seen = record.position, self._unbroken
        if position < seen.stop:
            return
        if position > seen.stop or len(self._stops) >= _CAPACITY:
            seen, self._stops = range(position, position), {}
        self._unbroken = range(seen.start, position + 1)
        if isinstance(record.event, _STOPS):
            self._stops.setdefault(record.event.allocation, record)


def signed(text: str, record: Record) -> str:
    """The sentence with the actor who asked for the record's event, if one gave its name."""
    event, actor = record.event, record.actor
    if actor in (*_UNNAMED_ACTORS, getattr(event, "node", None)):
        return text
    # The other events of a commit are what the engine made of the call.
    is_asked = (
        not record.causes
        or is_submission(event)
        or isinstance(event, ev.NodeRemoved)
        or getattr(event, "verdict", None) is ev.Verdict.FORCED
        or (isinstance(event, ev.AllocationStopped) and event.reason is Reason.JOB_STOPPED)
    )
    return f"{text.removesuffix('.')} (by {printable(actor)})." if is_asked else text


def is_submission(event: ev.Event) -> bool:
    """A caller's own. In a `submit_all` its recorded cause is only the job that came first."""
    return isinstance(event, ev.JobSubmitted) and event.origin is ev.Origin.SUBMIT


def _mentioned(event: ev.Event) -> list[str]:
    ids: list[str | None] = [getattr(event, "allocation", None)]
    if isinstance(event, ev.AllocationPlaced):
        ids += event.waits_for
    elif isinstance(event, ev.PortCollisionDetected):
        ids += [hold.holder for hold in event.colliding]
    elif isinstance(event, ev.PlanRejected):
        ids += [id for each in event.refusals for id in (each.subject, each.misfit.holder)]
    return [id for id in ids if id is not None]
