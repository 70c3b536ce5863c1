"""Erasing what a job and its children carry."""

from collections.abc import Sequence
from contextlib import suppress

from rota.eventstore import ArchivedError, EventStore
from rota.projections import events
from rota.projections.errors import NotFoundError
from rota.projections.model.deployments import DeploymentReason, DeploymentStatus
from rota.projections.model.frozen import Value
from rota.projections.model.job_state import is_erased
from rota.projections.model.jobs import is_template
from rota.projections.model.state import State
from rota.projections.reading.records import decode_event
from rota.scheduler.commands.command import Access, JobId, Refresh, UserCommand
from rota.scheduler.reactions.stopping import end_deployment
from rota.scheduler.reactions.triggers import cancel_evaluations
from rota.scheduler.transaction import Command, Transaction


class Redact(UserCommand, frozen=True, tag="redact"):
    job: JobId

    roles = ("submit",)

    async def authorize(self, access: Access) -> None:
        await access.check_family(self.job)

    async def informed(self, store: EventStore, refresh: Refresh) -> Command:
        state = await refresh()
        with suppress(ArchivedError):
            if not await store.read(subject=f"job:{self.job}", limit=1):
                raise NotFoundError(f"there is no job {self.job!r}")
        return Erase(self.job, await descendants(store, state, self.job)).decide


class Erase(Value, frozen=True):
    """`descendants` are those that the log knew of, retired ones too. The state has newer ones."""

    job: str
    descendants: Sequence[str] = ()

    def decide(self, tx: Transaction) -> str:
        family = [self.job, *self.descendants]
        for id in family:  # it grows as it is walked
            family += sorted(tx.state.children_under_way.get(id, ()))
        for id in dict.fromkeys(family):
            tx.emit(events.JobRedacted(id))
            tx.erased.append(id)
            if (job := tx.state.jobs.get(id)) is not None and is_erased(job):
                end_deployment(tx, id, DeploymentStatus.CANCELLED, DeploymentReason.REDACTED)
                cancel_evaluations(tx, id)
        return self.job


async def descendants(store: EventStore, state: State, parent: str) -> list[str]:
    try:
        return await _launched_by(store, parent)
    except ArchivedError:  # erasing must not depend on the archive
        return await _named_as_children(store, state, parent)


async def _launched_by(store: EventStore, parent: str) -> list[str]:
    found = []
    async for page in store.scan(subject=f"job:{parent}", types=["JobSubmitted"]):
        for event in map(decode_event, page):
            if isinstance(event, events.JobSubmitted) and event.parent == parent:
                found.append(event.job)
                if is_template(event.spec):
                    found += await _launched_by(store, event.job)
    return found


async def _named_as_children(store: EventStore, state: State, parent: str) -> list[str]:
    """Those with anything to erase, or in the state, whose ids are such as launches give."""
    prefixes = (f"{parent}/periodic-", f"{parent}/dispatch-")
    ids = {id for prefix in prefixes for id in await store.owners(prefix)}
    ids.update(id for id in state.jobs if id.startswith(prefixes))
    return sorted(id for id in ids if id not in state.jobs or state.jobs[id].parent is not None)
