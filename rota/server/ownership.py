"""Which jobs belong to a caller with the role `submit`.

Each life of a job belongs to the queue of its last version, after its retirement too.
"""

import re
from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import quote

from msgspec.structs import replace

from rota.client.errors import AccessError
from rota.engine import History
from rota.eventstore import ArchivedError
from rota.explain.lookup.records import placement_record
from rota.projections.errors import NotFoundError, shown
from rota.projections.events import JobEvent, JobSubmitted
from rota.projections.model.jobs import Job, awaited
from rota.projections.model.state import State
from rota.projections.reading.log_reader import store_of
from rota.projections.reading.past_jobs import last_word
from rota.scheduler.commands.redaction import descendants
from rota.server.source import Source
from rota.server.tokens import Caller, Role

_UNKNOWN = ""  # the queue of a job that is archived out of reach, and has left content behind
_CHILD = re.compile(r"/(?:periodic|dispatch)-[0-9]")


class Ownership:
    """Its answers are as of `state`. They hold until a job in `consulted` gets a spec or goes."""

    def __init__(self, caller: Caller, history: History) -> None:
        self._caller, self._history = caller, history
        self._queues: dict[str, str | None] = {}
        self.state = State()
        self.consulted = self._queues.keys()

    async def look_at(self, state: State) -> None:
        """Only what has been submitted since the last look needs to be found out again."""
        if self._queues:
            span: dict[str, Any] = {"after": self.state.position, "until": state.position}
            async for record in self._history.records(**span, types=[JobSubmitted.__name__]):
                if isinstance(record.event, JobEvent):
                    self._queues.pop(record.event.job, None)
        self.state = state

    async def check_job(self, job: str) -> None:
        """An id that nobody has used passes."""
        if self._caller.role is not Role.SUBMIT:
            raise AccessError(f"{self._caller.name!r} has no queue, and so may change no job")
        if job not in self._queues:
            _, self._queues[job] = await anext(self._lives(job))
        self._check(job, self._queues[job])

    async def check_spec(self, spec: Job) -> None:
        """A job gets the results of those that it waits for, so they must be the caller's too."""
        if spec.queue not in self._caller.queues:
            raise self._refusal(f"job {shown(spec.id)} names the queue {shown(spec.queue)}")
        for job in (spec.id, *(each.job for each in awaited(spec))):
            await self.check_job(job)
        if self._queues[spec.id] is None and _CHILD.search(spec.id):
            raise AccessError(f"an id like {shown(spec.id)} is kept for the children of a job")

    async def check_family(self, job: str) -> None:
        """All that a redaction erases."""
        await self.check_all_lives(job)
        for child in await descendants(store_of(self._history), self.state, job):
            await self.check_all_lives(child)

    async def check_all_lives(self, job: str) -> None:
        """Attachments are kept by the job's id, whichever life of it they came from."""
        await self.check_job(job)
        async for life, queue in self._lives(job):
            if life:
                self._check(job, queue, "has been")

    async def check_life(self, job: str, position: int) -> None:
        async for life, queue in self._lives(job):
            if life <= position:
                self._check(job, queue)
                return

    async def _lives(self, job: str) -> AsyncIterator[tuple[int, str | None]]:
        """Each with its queue, newest first. Life 0 comes last, for what lies before."""
        store, until = store_of(self._history), self.state.position
        if (known := self.state.jobs.get(job)) is not None:
            yield known.life, known.spec.queue
            until = known.life - 1
        try:
            while (word := await last_word(store, job, None, until)) is not None:
                yield word.submitted.life, word.submitted.spec.queue
                until = word.submitted.life - 1
        except ArchivedError:
            yield 0, _UNKNOWN if await store.holdings([job]) else None
        else:
            yield 0, None

    def _check(self, job: str, queue: str | None, verb: str = "is") -> None:
        if queue == _UNKNOWN:
            raise self._refusal(f"only the archive knows whose job {shown(job)} was")
        if queue is not None and queue not in self._caller.queues:
            raise self._refusal(f"job {shown(job)} {verb} in the queue {shown(queue)}")

    def _refusal(self, cause: str) -> AccessError:
        name, queues = self._caller.name, ", ".join(map(shown, self._caller.queues))
        return AccessError(f"{cause}, and {name!r} may act only in {queues}")


class Secrets:
    """Who may see what was just read. Asked afterwards, it cannot be outrun by a job that moves."""

    def __init__(self, source: Source) -> None:
        self._source = source

    async def check_life(self, caller: Caller, job: str, position: int | None = None) -> None:
        """The life of the job at a position, by default its latest."""
        if (ownership := await self._of(caller)) is not None:
            await ownership.check_life(job, position or ownership.state.position)

    async def check_run(self, caller: Caller, allocation: str) -> None:
        if (ownership := await self._of(caller)) is not None:
            found = await placement_record(
                self._source.history, allocation, ownership.state.position
            )
            if found is None or not isinstance(found.event, JobEvent):
                raise NotFoundError(f"there is no allocation {allocation!r}")
            await ownership.check_life(found.event.job, found.position)

    async def check_attachment(self, caller: Caller, digest: str) -> None:
        if (ownership := await self._of(caller)) is not None:
            if (job := await store_of(self._source.history).owner_of(digest)) is None:
                raise NotFoundError(f"the attachment {digest} was redacted")
            await ownership.check_all_lives(job)

    async def _of(self, caller: Caller) -> Ownership | None:
        """None for an admin."""
        if caller.role is Role.ADMIN:
            return None
        if caller.role is not Role.SUBMIT:
            raise AccessError("a job's results are for its queue and for admins; ask without them")
        ownership = Ownership(caller, self._source.history)
        await ownership.look_at(await self._source.now())
        return ownership


def with_own_keys(value: Any) -> Any:
    """An argument, with each job's concurrency key under the name of its queue.

    Keys are shared by the whole store, and one team must not hold another's.
    """
    if isinstance(value, list | tuple) and value and isinstance(value[0], Job):
        return [with_own_keys(each) for each in value]
    if not isinstance(value, Job) or value.concurrency is None:
        return value
    prefix = f"{quote(value.queue, safe='')}/"
    key = prefix + value.concurrency.key.removeprefix(prefix)
    return replace(value, concurrency=replace(value.concurrency, key=key))
