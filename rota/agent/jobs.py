"""Fetching the jobs that allocations run, and what those are given."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from msgspec.structs import replace

from rota.agent.contact import Contact
from rota.agent.link import Link, with_inputs
from rota.projections.errors import ConflictError
from rota.projections.model.allocations import Allocation
from rota.projections.model.frozen import FrozenDict
from rota.projections.model.jobs import Job, with_memory_scaled
from rota.scheduler.queries.outcome import Outcome

T = TypeVar("T")


class Input:
    """How a job ended that this task's job waited for. Its results are fetched when asked for."""

    def __init__(self, outcome: Outcome, fetch: Callable[[str], Awaitable[Outcome]]) -> None:
        self.job = outcome.job
        """The job's id."""
        self.status = outcome.status
        """Whether it succeeded, failed or was stopped."""
        self.reason = outcome.reason
        """Why, as a code."""
        self.message = outcome.message
        """That of the failure which ended it, if any."""
        self.failures = outcome.failures
        """Its indexes that failed for good, by name."""
        self._fetch = fetch

    def __repr__(self) -> str:
        return f"<Input {self.job!r}: {self.status}>"

    async def outcome(self) -> Outcome:
        """All of it, as `wait` gave it when the job ended."""
        return await self._fetch(self.job)

    async def results(self) -> Mapping[str, Any]:
        """By allocation name. `ConflictError` means that some have been erased."""
        if (outcome := await self.outcome()).erased:
            raise ConflictError(f"the results of job {self.job!r} were erased")
        return outcome.results

    async def result(self) -> Any:
        """The result of a job that has just one, else None."""
        results = await self.results()
        return next(iter(results.values())) if len(results) == 1 else None


@dataclass
class _Fetch:
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    answer: Any = None


class Jobs:
    """Allocations that ask together share one answer. None is kept, so a redaction takes hold."""

    def __init__(self, contact: Contact) -> None:
        self._ask = contact.ask
        self._fetches: dict[tuple[str, str, int, str], _Fetch] = {}

    async def fetch(self, allocation: Allocation) -> Job:
        """With the memory that the allocation's line has grown to."""
        job = await self._shared("job", allocation, lambda link: link.job_of(allocation.id))
        if (factor := allocation.tracker.memory_factor) == 1:
            return job
        groups = [
            with_memory_scaled(each, factor) if each.name == allocation.group else each
            for each in job.groups
        ]
        return replace(job, groups=groups)

    async def item(self, allocation: Allocation) -> Any:
        return await self._ask(lambda link: with_inputs(link).item_of(allocation.id))

    async def inputs(self, allocation: Allocation) -> Mapping[str, Input]:
        async def fetch(job: str) -> Outcome:
            return await self._ask(lambda link: with_inputs(link).input_of(allocation.id, job))

        outcomes = await self._shared(
            "inputs", allocation, lambda link: with_inputs(link).inputs_of(allocation.id)
        )
        return FrozenDict({job: Input(outcome, fetch) for job, outcome in outcomes.items()})

    async def _shared(
        self, what: str, allocation: Allocation, call: Callable[[Link], Awaitable[T]]
    ) -> T:
        key = (what, allocation.job, allocation.version, allocation.group)
        while (shared := self._fetches.get(key)) is not None:
            await shared.ended.wait()
            if shared.answer is not None:  # a refusal may concern the other allocation alone
                return cast(T, shared.answer)
        own = self._fetches[key] = _Fetch()
        try:
            own.answer = answer = await self._ask(call)
            return answer
        finally:
            del self._fetches[key]
            own.ended.set()
