"""Fetching the jobs that allocations run."""

from dataclasses import dataclass, field

import anyio

from rota.agent.contact import Contact
from rota.projections.model.allocations import Allocation
from rota.projections.model.jobs import Job


@dataclass
class _Fetch:
    ended: anyio.Event = field(default_factory=anyio.Event)
    job: Job | None = None


class Jobs:
    """Allocations that ask together share one answer. None is kept, so a redaction takes hold."""

    def __init__(self, contact: Contact) -> None:
        self._contact = contact
        self._fetches: dict[tuple[str, int, str], _Fetch] = {}

    async def fetch(self, allocation: Allocation) -> Job:
        key = (allocation.job, allocation.version, allocation.group)
        while (shared := self._fetches.get(key)) is not None:
            await shared.ended.wait()
            if shared.job is not None:  # a refusal may concern the other allocation alone
                return shared.job
        own = self._fetches[key] = _Fetch()
        try:
            own.job = await self._contact.ask(lambda link: link.job_of(allocation.id))
            return own.job
        finally:
            del self._fetches[key]
            own.ended.set()
