"""Running again what did not succeed, and bringing back the jobs that its failure ended."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Self

from msgspec.structs import replace

from rota.eventstore import ArchivedError, EventStore
from rota.projections import events
from rota.projections.errors import ConflictError, InvalidInputError, NotFoundError
from rota.projections.events import Origin
from rota.projections.model.allocations import Allocation, Slot
from rota.projections.model.job_state import JobState, OutcomeStatus, is_erased
from rota.projections.model.jobs import Job, digests_of, is_template, traits
from rota.projections.model.reasons import Reason, Trigger
from rota.projections.model.state import State
from rota.projections.reading.items import shifted_indexes
from rota.projections.reading.past_jobs import Past, last_word, past_job
from rota.projections.reading.records import decode_event
from rota.scheduler.commands.command import Access, JobId, Refresh, UserCommand
from rota.scheduler.commands.jobs import sealed_successor
from rota.scheduler.commands.recalling import recall
from rota.scheduler.commands.sealing import check_digests, check_not_erased
from rota.scheduler.reactions.outcomes import finish_if_dead
from rota.scheduler.reactions.stopping import about, dismiss
from rota.scheduler.reactions.triggers import evaluate
from rota.scheduler.reactions.versions import add_version
from rota.scheduler.rules.admission import check_admitted
from rota.scheduler.rules.dependencies import Recalled, StaleFactsError, in_order
from rota.scheduler.rules.slots import held_by_deployment, is_kept
from rota.scheduler.transaction import Command, Transaction
from rota.scheduler.validation.specs import validate_job


class Retry(UserCommand, frozen=True, tag="retry"):
    job: JobId
    spec: Annotated[Job | None, validate_job] = None

    roles = ("submit",)

    async def authorize(self, access: Access) -> None:
        await access.check_job(self.job)
        if self.spec is not None:
            await access.check_spec(self.spec)

    async def informed(self, store: EventStore, refresh: Refresh) -> Command:
        if self.spec is not None and self.spec.id != self.job:
            raise InvalidInputError(f"the spec is for job {self.spec.id!r}, and not {self.job!r}")
        return await Rerun.read(store, await refresh(), self.job, self.spec)


@dataclass(frozen=True, slots=True)
class Rerun:
    """`family` has the job and all that its ending ended, as in `seen` or when retired.

    A replay has digests without their content, and says that they are `trusted`. `shifted` has, by
    group, the indexes whose items `spec` moves.
    """

    id: str
    spec: Job | None
    seen: State
    family: dict[str, Past]
    recalled: Recalled
    trusted: bool
    shifted: dict[str, set[int]]

    @classmethod
    async def read(
        cls, store: EventStore, seen: State, id: str, spec: Job | None, *, trusted: bool = False
    ) -> Self:
        family = await _family(store, seen, id, trusted)
        jobs = [each.job for each in family.values()]
        recalled = await recall(store, seen, [] if spec is None else [spec], jobs)
        shifted = {} if spec is None else await _shifted(store, family[id].job.spec, spec)
        return cls(id, spec, seen, family, recalled, trusted, shifted)

    def lacks(self, job: JobState) -> bool:
        """Whether it belongs to the family, and came after that was read."""
        if job.given_up is None or job.id in self.family:
            return False
        cause = self.family.get(job.given_up.dependency or "")
        return cause is not None and _was_ended_by(job, cause.job)

    def __call__(self, tx: Transaction) -> str:
        if any(_ending(tx.state, id) != _ending(self.seen, id) for id in self.family):
            raise StaleFactsError
        has_retired = any(id not in tx.state.jobs for id in self.family)
        if has_retired and tx.state.expired_position != self.seen.expired_position:
            raise StaleFactsError
        if self._retry(tx):
            others = [each.job.spec for id, each in self.family.items() if id != self.id]
            for spec in in_order(others):
                self._new_version(tx, spec, Origin.REVIVAL)
                finish_if_dead(tx, spec.id)  # another of its dependencies may have failed too
        return self.id

    def _retry(self, tx: Transaction) -> bool:
        """False if there is nothing to run again."""
        job = tx.state.jobs.get(self.id) or self.family[self.id].job
        spec, retired = self._spec(tx, job), self.id not in tx.state.jobs
        unfinished = [e for e in tx.state.allocations(job.id) if _is_unfinished(job, e)]
        over = job.outcome in (OutcomeStatus.FAILED, OutcomeStatus.STOPPED)
        mended = spec != job.spec or (is_erased(job) and self.spec is not None)
        if not (unfinished or over or mended):
            return False
        check_admitted(tx.state, spec)
        self._check_results_fit(
            job, self.family[job.id].allocations if retired else tx.state.allocations(job.id)
        )
        position = tx.emit(events.JobRetried(job.id))
        for each in unfinished:
            if traits(spec).finishes:
                dismiss(tx, each, Reason.RETRIED)
            else:  # a failed deployment fills no gap, but lets a replacement be placed
                tx.emit(events.AllocationRetried(*about(each)))
        if mended or retired or job.stopped or job.given_up:
            self._new_version(tx, spec, Origin.RETRY)
            _check_can_start(tx.state.jobs[job.id])
        else:
            evaluate(tx, job.id, Trigger.RETRY, position)
        return True

    def _spec(self, tx: Transaction, job: JobState) -> Job:
        if is_template(job.spec):
            raise ConflictError(f"job {job.id!r} only launches children; retry one of those")
        if self.spec is None:
            check_not_erased(job)
            return job.spec
        if not self.trusted:
            check_digests(self.spec, job)
        return sealed_successor(tx, self.spec, job)

    def _check_results_fit(self, job: JobState, runs: Iterable[Allocation]) -> None:
        """Results go by index, so one that is kept must not come to stand for another item."""
        for each in runs:
            is_shifted = each.index in self.shifted.get(each.group, ())
            if is_shifted and each.has_succeeded and each.slot is Slot.HELD and is_kept(job, each):
                raise ConflictError(
                    f"the spec moves the items of job {job.id!r}, so the result that is kept for "
                    f"{each.group}[{each.index}] would stand for another item; leave each item at "
                    "its index, or submit the spec to run them all"
                )

    def _new_version(self, tx: Transaction, spec: Job, origin: Origin) -> None:
        past = self.family[spec.id]
        retired = None if spec.id in tx.state.jobs else past
        add_version(tx, spec, origin, past.job.parent, recalled=self.recalled, retired=retired)


async def _shifted(store: EventStore, old: Job, new: Job) -> dict[str, set[int]]:
    digests = {group.name: group.sealed.get("items") for group in old.groups}
    return {
        group.name: await shifted_indexes(store, digest, group.items)
        for group in new.groups
        if group.items and (digest := digests.get(group.name))
    }


def _ending(state: State, id: str) -> object:
    """It changes when the job ends, comes back or goes, and when it passes its ending on."""
    if (job := state.jobs.get(id)) is None:
        return None
    untold = state.dependents.get(id) if job.outcome else None
    return job.version, job.outcome, job.finished_position, untold


def _is_unfinished(job: JobState, last: Allocation) -> bool:
    """Whether it is the end of a line that has not succeeded, and does not run."""
    if last.is_active or last.slot is Slot.RELEASED:
        return False
    if traits(job.spec).finishes:
        return not last.has_succeeded
    return last.slot is Slot.DENIED or (last.slot is Slot.OWED and held_by_deployment(job, last))


def _check_can_start(job: JobState) -> None:
    if (why := job.given_up) is None:
        return
    if why.dependency is None:
        raise ConflictError(f"job {job.id!r} has expired; retry it with a spec that expires later")
    wanted = job.dependency_on(why.dependency)[1].when
    raise ConflictError(
        f"job {job.id!r} needs {why.dependency!r} to have {wanted}, which it has not; "
        "retry that job, or this one with a spec that does not wait for it"
    )


async def _family(store: EventStore, state: State, root: str, trusted: bool) -> dict[str, Past]:
    if (first := await _last_known(store, state, root, trusted)) is None:
        raise NotFoundError(f"there is no job {root!r}")
    family, line = {root: first}, [first.job]
    for job in line:  # it grows as it is walked
        for id in await _let_down_by(store, state, job):
            found = None if id in family else await _last_known(store, state, id, trusted)
            if found is not None and _was_ended_by(found.job, job):
                family[id] = found
                line.append(found.job)
    return family


def _was_ended_by(dependent: JobState, job: JobState) -> bool:
    """One that was stopped or redacted since stays as it is."""
    why = dependent.given_up
    if why is None or why.dependency != job.id or dependent.stopped or is_erased(dependent):
        return False
    return dependent.dependency_on(job.id)[1].life == job.life


async def _let_down_by(store: EventStore, state: State, job: JobState) -> list[str]:
    types = [events.JobGivenUp.__name__]

    async def since(after: int) -> list[str]:
        pages = store.scan(after=after, until=state.position, subject=f"job:{job.id}", types=types)
        found = [decode_event(entry) async for page in pages for entry in page]
        return [each.job for each in found if isinstance(each, events.JobGivenUp)]

    try:
        return await since(job.life)
    except ArchivedError:  # those that it let down ended after it, so they were not retired before
        given_up = (each for each in state.jobs.values() if each.given_up is not None)
        in_state = sorted(each.id for each in given_up if _was_ended_by(each, job))
        return in_state + await since((await store.cut_point()).position)


async def _last_known(store: EventStore, state: State, id: str, trusted: bool) -> Past | None:
    """A job in the state comes without allocations. Content that is gone counts as erased."""
    if (job := state.jobs.get(id)) is not None:
        return Past(job, [])
    if (word := await last_word(store, id, None, state.position)) is None:
        return None
    past = await past_job(store, id, word.submitted.life, state.position)
    if trusted:
        return past
    gone = [d for d in sorted(digests_of(past.job.spec)) if await store.attachment(d) is None]
    return Past(replace(past.job, erased=(*past.job.erased, *gone)), past.allocations)
