"""Handles on submitted calls. They hold only an id, so any process can make one."""

from __future__ import annotations

from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Generic, Literal, NamedTuple, TypeVar, cast, overload

from rota.eventstore import RotaError
from rota.functions import values
from rota.functions.cluster import Cluster, Hub
from rota.projections.errors import InvalidInputError, NotFoundError
from rota.projections.model.allocations import Failure
from rota.projections.model.functions import function_of
from rota.projections.model.job_state import OutcomeStatus
from rota.projections.model.jobs import awaited, has_items
from rota.projections.model.output import TaskProgress
from rota.projections.model.reasons import Reason

if TYPE_CHECKING:
    from rota.explain.results import Explanation
    from rota.scheduler.queries.outcome import Outcome

R = TypeVar("R")

_LINKS_FOLLOWED = 100
_ERASED = Failure("erased", "its result was redacted, or has expired")


class CallError(RotaError):
    """A call has no result, for the `reason` that its job or its run gives."""

    def __init__(
        self,
        reason: str,
        error: str | None = None,
        message: str = "",
        traceback: str = "",
        id: str = "",
        index: int | None = None,
    ) -> None:
        super().__init__(reason, error, message, traceback, id, index)
        self.reason = reason
        """Why, as a code such as `task_failed` or `time_limit`."""
        self.error = error
        """The name of the exception's class, if the function raised."""
        self.message = message
        """The exception's text. It is empty once that is erased."""
        self.traceback = traceback
        """Its traceback in the worker, as text. It is empty once that is erased."""
        self.id = id
        """The call's id."""
        self.index = index
        """Which item of a map it was."""
        if traceback:
            self.add_note(f"\nIn the worker:\n{traceback.rstrip()}")

    def __str__(self) -> str:
        which = f"call {self.id!r}" if self.index is None else f"item {self.index} of {self.id!r}"
        if self.reason == Reason.JOB_STOPPED:
            return f"{which} was cancelled"
        return ": ".join(filter(None, (f"{which} failed", self.error or self.reason, self.message)))


class Shape(NamedTuple):
    """`items` is the length of a map."""

    function: str
    items: int | None


class Call(values.Deferred, Generic[R]):
    """One call of a function. `id` is that of its job."""

    def __init__(self, hub: Hub, id: str, shape: Shape | None = None) -> None:
        self._hub, self._shape = hub, shape
        self.id = id
        """The id of its job, by which `App.call` finds it again."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id!r}>"

    @property
    def value(self) -> R:
        """Stands for the result, as an argument of another call, which then waits for this one."""
        return cast(R, self)

    async def result(self) -> R:
        """Wait for what the function returns, or raise `CallError`.

        Cancelling the wait leaves the call running: see `cancel`.
        """
        found = await self._settled(first_failure=True)
        return cast(R, found[0] if (await self.shape()).items is None else found)

    async def status(self) -> str:
        """`pending`, `running`, `succeeded`, `failed` or `stopped`. It does not wait."""
        row = await self._hub.ask(Cluster.summary, self.id)
        return str(row["outcome"] or ("running" if row["running"] else "pending"))

    async def progress(self) -> TaskProgress | None:
        """The last that its latest run told. For a map, the share of its items that have ended."""
        if (count := (await self.shape()).items) is None:
            output = await self._hub.ask(Cluster.output, run_name(self.id, 0), False)
            return output.progress if output else None
        row = await self._hub.ask(Cluster.summary, self.id)
        if "done" in row and count:
            ended = row["done"] + row["failed"]
            return TaskProgress(ended / count, f"{ended:,} of {count:,}")
        return TaskProgress(1.0, row["outcome"] or "")

    async def output(self, index: int = 0) -> str:
        """What its latest run has logged so far. `index` picks an item of a map."""
        await self.shape()
        output = await self._hub.ask(Cluster.output, run_name(self.id, index), True)
        return output.text if output else ""

    async def why(self) -> Explanation:
        """How it stands, and what led there. Its `summary` is one sentence."""
        return await self._hub.ask(Cluster.why, self.id)

    async def cancel(self) -> None:
        """Stop it, which fails the calls that wait for it. One that has ended stays as it is."""
        await self._hub.ask(Cluster.cancel, self.id)

    async def retry(self) -> None:
        """Run again what failed or was cancelled, and then the calls that failed because of it."""
        await self._hub.ask(Cluster.retry, self.id)

    async def shape(self) -> Shape:
        """Internal: the name of its `function`, and for a map the number of `items`."""
        if self._shape is None:
            job = await self._hub.ask(Cluster.spec, self.id)
            if (function := function_of(job)) is None or job.periodic:
                raise InvalidInputError(f"job {self.id!r} is not a call of a function")
            group = job.groups[0]
            self._shape = Shape(function, group.count if has_items(group) else None)
        return self._shape

    async def _settled(self, *, first_failure: bool) -> list[Any]:
        """For each index its result or its `CallError`, or raise the first of those."""
        shape = await self.shape()
        outcome = await self._hub.ask(Cluster.outcome, self.id)
        count = 1 if shape.items is None else shape.items
        failures = {**dict.fromkeys(outcome.erased, _ERASED), **outcome.failures}
        if outcome.status is OutcomeStatus.SUCCEEDED and not failures:
            plain = in_order(self.id, count, outcome.results)
            return [self._decoded(shape, each) for each in plain]
        if first_failure:
            raise await self._first_error(outcome, failures)
        found = {index: each async for index, each in self._endings(shape)}
        rest = await self._whole_error(outcome) if len(found) < count else None
        return [found.get(index, rest) for index in range(count)]

    async def _first_error(self, outcome: Outcome, failures: Mapping[str, Failure]) -> CallError:
        shape = await self.shape()
        for index in range(shape.items or 1) if failures else ():
            if failure := failures.get(run_name(self.id, index)):
                return await self._error(shape, index, failure)
        return await self._whole_error(outcome)

    async def _whole_error(self, outcome: Outcome) -> CallError:
        """If a call that it waited for let it down, the first such call's error is its cause."""
        error, root = CallError(outcome.reason, None, outcome.message, "", self.id), outcome
        with suppress(NotFoundError, InvalidInputError):
            for _ in range(_LINKS_FOLLOWED if root.reason == Reason.DEPENDENCY_FAILED else 0):
                after = awaited(await self._hub.ask(Cluster.spec, root.job))
                if not (named := [each.job for each in after if repr(each.job) in root.message]):
                    break
                ended = await self._hub.ask(Cluster.outcome_so_far, named[0])
                if ended is None or (root := ended).status is OutcomeStatus.SUCCEEDED:  # retried
                    break
                if root.reason != Reason.DEPENDENCY_FAILED:
                    first = Call[Any](self._hub, root.job)
                    error.__cause__ = await first._first_error(root, root.failures)
                    error.message = str(error.__cause__)
                    break
        return error

    async def _endings(self, shape: Shape) -> AsyncIterator[tuple[int, Any]]:
        after = 0
        while True:
            page = await self._hub.ask(Cluster.results, self.id, after)
            for each in page.results:
                if failure := each.failure or (each.is_erased and _ERASED):
                    yield each.index, await self._error(shape, each.index, failure)
                else:
                    yield each.index, self._decoded(shape, each.value)
            if page.has_ended:
                return
            after = page.position

    def _decoded(self, shape: Shape, plain: Any) -> Any:
        if (signature := self._hub.signatures.get(shape.function)) is None:
            return values.decode(plain, Any, "the result")
        return signature.decode_result(plain)

    async def _error(self, shape: Shape, item: int, failure: Failure) -> CallError:
        index = None if shape.items is None else item
        if not failure.errors:
            return CallError(failure.reason, None, failure.message, "", self.id, index)
        output = await self._hub.ask(Cluster.output, failure.allocation, False)
        kept = output.failure if output else None
        texts = (kept.message, kept.traceback) if kept else ("", "")
        return CallError(failure.reason, failure.errors[0], *texts, self.id, index)


class Map(Call[list[R]]):
    """One job that calls a function for each of many items."""

    @overload
    async def results(self, *, return_exceptions: Literal[False] = False) -> list[R]: ...
    @overload
    async def results(self, *, return_exceptions: bool) -> list[R | CallError]: ...
    async def results(self, *, return_exceptions: bool = False) -> list[Any]:
        """Wait for all, and give them in the order of the items.

        It raises the `CallError` of the first item that has one, or else puts each in its place.
        """
        return await self._settled(first_failure=not return_exceptions)

    async def as_completed(self) -> AsyncIterator[R]:
        """Each result as it comes, from the first. It raises at an item that has failed."""
        async for _, each in self.by_index():
            if isinstance(each, CallError):
                raise each
            yield each

    async def by_index(self) -> AsyncIterator[tuple[int, R | CallError]]:
        """As `as_completed`, with each item's index, and with failures among the results.

        It raises only if the map ends with items that were never decided, as when it is cancelled.
        """
        shape, seen = await self.shape(), set[int]()
        async for index, each in self._endings(shape):
            seen.add(index)
            yield index, each
        if len(seen) < (1 if shape.items is None else shape.items):
            outcome = await self._hub.ask(Cluster.outcome, self.id)
            raise await self._whole_error(outcome)


class AnyCall(Map[Any]):
    """A call or a map, known only by its id."""

    @property
    def value(self) -> Any:
        return self

    async def result(self) -> Any:
        return await super().result()


def run_name(id: str, index: int) -> str:
    return f"{id}.main[{index}]"


def in_order(id: str, count: int, results: Mapping[str, Any]) -> list[Any]:
    """An outcome leaves out the results that are None."""
    return [results.get(run_name(id, index)) for index in range(count)]
