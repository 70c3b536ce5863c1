"""The first level: the stored entries are the ones that were written, in their order."""

from collections.abc import AsyncGenerator, Iterable

from rota.audit.findings import FaultFoundError, Level
from rota.eventstore import Entry, EventStore, StoreFormatError, Tip
from rota.eventstore.contract import PAGE_SIZE
from rota.eventstore.merkle import Tree, join
from rota.projections.events import Event


async def read_in_order(
    store: EventStore, after: int, until: int
) -> AsyncGenerator[list[Entry], None]:
    """Pages without gaps. A row that is missing or unreadable is a fault, after all before it."""
    position, limit = after, PAGE_SIZE
    while position < until:
        try:
            page = await store.read(after=position, until=until, limit=limit)
        except StoreFormatError as error:
            if limit == 1:
                raise _fault(position + 1, "unreadable", str(error)) from error
            limit = 1
            continue
        whole = [each for at, each in enumerate(page, position + 1) if each.position == at]
        if not whole:
            raise _fault(position + 1, "missing", "the entry is missing")
        yield whole
        position = whole[-1].position


class ChainCheck:
    """Give it every entry past `tip` in turn, and then call `finish`. `tree` grows with them."""

    def __init__(
        self,
        anchors: Iterable[tuple[int, bytes]],
        roots: Iterable[tuple[int, bytes]],
        index_fault: int | None,
        tip: Tip,
        tree: Tree,
    ) -> None:
        marks = [*((*each, "anchor") for each in anchors), *((*each, "root") for each in roots)]
        self._anchors = sorted(marks, reverse=True)
        self._index_fault = index_fault
        self._last: Entry | None = None
        self.tip, self.tree = tip, tree

    def check(self, entry: Entry) -> None:
        self._check_anchors()
        position = entry.position
        if not entry.follows(self.tip):
            raise _fault(position, "hash", "the entry does not match its hash")
        if self._index_fault is not None and self._index_fault <= position:
            raise _index_fault(self._index_fault)
        if not all(0 < cause < position for cause in entry.causes):
            raise _fault(position, "causes", "it names a cause that does not come before it")
        if self._last is not None:
            _check_order(self._last, entry)
        self._last, self.tip = entry, entry.tip
        self.tree.add(entry.hash)

    def finish(self) -> None:
        self._check_anchors()
        end = self.tip.position
        if self._anchors:
            wanted, _, kind = self._anchors[-1]
            message = f"the log ends at {end}, before the {kind} at {wanted}: it was cut short"
            raise _fault(end + 1, "cut_short", message)
        if self._last is not None and not self._last.ends_commit:
            raise _fault(end + 1, "cut_short", "the log ends in the middle of a commit")
        if self._index_fault is not None:
            raise _index_fault(self._index_fault)

    def _check_anchors(self) -> None:
        while self._anchors and self._anchors[-1][0] == self.tip.position:
            _, wanted, kind = self._anchors.pop()
            if wanted != (self.tip.hash if kind == "anchor" else join(self.tree.peaks)):
                message = f"the hash is not the {kind}'s: the log was rewritten here or earlier"
                raise _fault(self.tip.position, kind, message)


def check_subjects(entry: Entry, event: Event) -> None:
    """Filters go by the subjects, so wrong ones would hide an event from its readers."""
    if entry.subjects != event.subjects():
        message = f"its subjects are {list(entry.subjects)}, and not {list(event.subjects())}"
        raise _fault(entry.position, "subjects", message)


def _check_order(last: Entry, entry: Entry) -> None:
    if entry.time_us < last.time_us:
        raise _fault(entry.position, "time", "its time is earlier than that of the entry before")
    if not last.ends_commit and (entry.time_us, entry.actor) != (last.time_us, last.actor):
        raise _fault(entry.position, "commit", "its time or actor is not that of its commit")


def _index_fault(position: int) -> FaultFoundError:
    return _fault(position, "index", "the subject index does not agree with the log")


def _fault(position: int, code: str, message: str) -> FaultFoundError:
    return FaultFoundError(position, Level.CHAIN, code, message)
