"""The questions that can be put to a log."""

from collections.abc import AsyncIterator, Callable, Collection, Iterable
from datetime import UTC, datetime
from functools import cached_property
from typing import TypeVar

from rota.explain.lookup.points import point_of, range_of, rounded_off
from rota.explain.narrator import Narrator
from rota.explain.questions import conditions
from rota.explain.questions.diff import diff
from rota.explain.questions.output import OutputReader, read_output
from rota.explain.questions.projection import Projection
from rota.explain.questions.runs import runs
from rota.explain.questions.usage import usage
from rota.explain.results import STEPS, Diff, Explanation, Run, Span, Usage
from rota.explain.why.answer import why
from rota.projections.errors import InvalidInputError
from rota.projections.model.output import Output
from rota.projections.reading.log_reader import LogReader, Progress, When
from rota.projections.reading.records import Record

V = TypeVar("V")

MOST_STEPS = 1_000


class Explainer(LogReader, OutputReader):
    """Read-only, so it works beside a running engine, and on work long since retired.

    A point in the log is a position, an aware time, None for its end, or text such as `15m ago`.
    """

    async def position_at(self, at: When = None) -> int:
        """The position that `at` stands for. A time stands for the last event up to it."""
        point = await point_of(self, at)
        position = await super().position_at(point)
        # A datetime may come from the engine's own clock. Typed text that is ahead is a slip.
        if isinstance(at, str) and isinstance(point, datetime):
            typed = point - rounded_off(at)
            if typed > datetime.now(UTC) and typed > (await self.record(await self._end())).time:
                raise await self._outside(typed.isoformat())
        return position

    async def why(
        self, name: str, *, at: When = None, not_on: str | None = None, steps: int = STEPS
    ) -> Explanation:
        """How a job, an allocation or a node stands, and the chain of causes that led there.

        An allocation goes by its id, or by a name like `web.app[0]` for the newest of that name.
        With `not_on`, the answer is why the work did not go to that node. For a point inside a
        commit, it is about the end of that commit, and says so.

        If a name could mean several things, put `job:`, `node:` or `allocation:` in front.
        `agent.main[0]@n1` is the allocation of that name on one node. `steps` is the most events to
        show, up to 1,000.

        The reasons for waiting, and `not_on`, come from running the installed release's checks
        again. Work that was placed is tried on the state that its plan saw. Your own filters and
        scores are not in the log, so they are not run.
        """
        if type(steps) is not int or not 1 <= steps <= MOST_STEPS:
            raise InvalidInputError(f"steps must be from 1 to {MOST_STEPS}, not {steps!r}")
        return await why(self, self._narrator, await self.position_at(at), name, not_on, steps)

    async def runs(self, job: str, *, at: When = None) -> list[Run]:
        """Every run that the job had up to `at`, oldest first, under every use of its id.

        Those of a periodic or parameterized job are its children's.
        """
        return await runs(self, job, await self.position_at(at))

    async def usage(
        self,
        by: str = "queue",
        *,
        after: When = 0,
        until: When = None,
        queue: str | None = None,
        progress: Progress | None = None,
    ) -> Usage:
        """What each `queue`, `job` or `actor` held, waited and lost past `after` and up to `until`.

        Only the part of a run that lies in the period counts. With no `until` it ends with the
        last event, and with `now` at this moment. `queue` narrows it to one.

        Hours and counts of adjacent periods add up, and a past period's never change. A run that
        moves to another queue in place is split at that moment. A job's actor is whoever last
        submitted or dispatched it, and a periodic job's children have its actor.
        """
        return await usage(self, by, after, until, queue, progress)

    async def read_output(self, allocation: str, *, after: int = 0) -> Output:
        """A run's text past the offset `after`, with its last progress and any failure."""
        return await read_output(self, allocation, after)

    async def diff(
        self, before: When, after: When = None, *, job: str | None = None, node: str | None = None
    ) -> Diff:
        """What differs between two states. `job` and `node` narrow it to what belongs to them.

        The two points may come in either order. What came and went between them does not show.
        """
        start, end = await self.position_at(before), await self.position_at(after)
        return await diff(self, start, end, job, node)

    async def names(self, records: Iterable[Record]) -> dict[str, str]:
        """The names, like `web.app[0]`, of the allocations that these records mention by id."""
        return await self._narrator.names(records)

    async def bisect(
        self,
        predicate: conditions.Predicate,
        *,
        after: When = 0,
        until: When = None,
        progress: Progress | None = None,
    ) -> int | None:
        """The position of the event that made a condition on the state true.

        It is None if the condition is false at `until`, and `after` if it is true there already.
        Of a condition that comes and goes it finds one beginning, where `scan` finds them all. A
        predicate that raises `NotFoundError` counts as false.

        It looks at about twenty states for a million events.
        """
        low, high = await range_of(self, after, until)
        return await conditions.bisect(self, predicate, low, high, progress)

    async def scan(
        self,
        predicate: conditions.Predicate,
        *,
        after: When = 0,
        until: When = None,
        progress: Progress | None = None,
    ) -> AsyncIterator[Span]:
        """Each stretch over which a condition on the state held, judged after every commit."""
        low, high = await range_of(self, after, until)
        async for span in conditions.scan(self, predicate, low, high, progress):
            yield span

    def project(
        self,
        fold: Callable[[V, Record], V],
        initial: V,
        *,
        after: int = 0,
        job: str | None = None,
        node: str | None = None,
        types: Collection[str] | None = None,
    ) -> Projection[V]:
        """Fold the records past `after` into a value, which `async with` then keeps live.

        `fold(value, record)` returns the next value, and must leave the old one as it was. `job`,
        `node` and `types` filter the records. To resume, pass a saved value as `initial` and its
        position as `after`. It reads the store at its own pace, so it never holds the engine up.
        """
        if not conditions.is_plain_function(fold):
            raise InvalidInputError("the fold must be a plain function of a value and a record")
        if type(after) is not int or after < 0:
            raise InvalidInputError(f"after must be a position, not {after!r}")

        def read(low: int, high: int) -> AsyncIterator[Record]:
            return self.records(after=low, until=high, job=job, node=node, types=types)

        return Projection(
            fold, initial, after, read=read, end=self._end, grown_past=self._grown_past
        )

    @cached_property
    def _narrator(self) -> Narrator:
        return Narrator(self)

    async def _bound(self, at: When) -> int:
        return await super()._bound(await point_of(self, at))
