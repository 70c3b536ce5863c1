"""Users' commands on jobs."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated

from msgspec.structs import replace

from rota.eventstore import EventStore
from rota.projections import events
from rota.projections.errors import ConflictError, InvalidInputError, NotFoundError
from rota.projections.events import Origin, Verdict
from rota.projections.model.allocations import Allocation, AllocationStatus, DesiredStatus, Slot
from rota.projections.model.config import ARMADA_CLASSES, Config
from rota.projections.model.deployments import DeploymentReason, DeploymentStatus
from rota.projections.model.frozen import EMPTY
from rota.projections.model.job_state import JobState
from rota.projections.model.jobs import Job, carriers, has_items, is_template, reschedule_policy
from rota.projections.model.reasons import Reason, Trigger
from rota.projections.model.state import State
from rota.scheduler.commands.command import Access, IfVersion, JobId, Refresh, UserCommand
from rota.scheduler.commands.recalling import recall, standing
from rota.scheduler.commands.sealing import (
    check_digests,
    check_not_erased,
    seal_job,
)
from rota.scheduler.reactions.deployments import groups_short_of_canaries, promote_groups
from rota.scheduler.reactions.outcomes import finish_if_dead
from rota.scheduler.reactions.retries import displace, has_had_its_turn
from rota.scheduler.reactions.stopping import about, dismiss, end_deployment
from rota.scheduler.reactions.triggers import cancel_evaluations, evaluate
from rota.scheduler.reactions.versions import add_version
from rota.scheduler.rules.dependencies import Recalled, has_another_chance, in_order
from rota.scheduler.rules.rescheduling import decide_reschedule
from rota.scheduler.rules.slots import fills_slot
from rota.scheduler.transaction import Command, Transaction
from rota.scheduler.validation import arguments as check
from rota.scheduler.validation.specs import validate_job, validate_jobs

_PREEMPTION_DENIALS = (Reason.PREEMPTION_RETRIES_EXHAUSTED, Reason.PREEMPTION_RETRY_DISABLED)


class Submit(UserCommand, frozen=True, tag="submit"):
    job: Annotated[Job, validate_job]
    if_version: IfVersion = None
    once: Annotated[bool, check.flag, "once"] = False

    roles = ("submit",)

    async def authorize(self, access: Access) -> None:
        await access.check_spec(self.job)

    async def informed(self, store: EventStore, refresh: Refresh) -> Command:
        if not (self.job.after or self.once):
            return self.decide
        recalled = dict(await recall(store, state := await refresh(), [self.job]))
        if self.once:
            recalled[self.job.id, None] = await standing(store, state, self.job.id, None)
        return partial(self.decide, recalled=recalled)

    def decide(self, tx: Transaction, recalled: Recalled = EMPTY) -> str:
        old = tx.state.jobs.get(self.job.id)
        _check_version(self.job.id, old, self.if_version)
        check_digests(self.job, old)
        if self.once and (first := old or recalled[self.job.id, None]):
            _check_same_work(tx, self.job, first.spec)
            return self.job.id
        return register(tx, self.job, recalled)


class SubmitAll(UserCommand, frozen=True, tag="submit_all"):
    jobs: Annotated[Sequence[Job], validate_jobs]

    roles = ("submit",)

    async def authorize(self, access: Access) -> None:
        for job in self.jobs:
            await access.check_spec(job)

    async def informed(self, store: EventStore, refresh: Refresh) -> Command:
        ordered, recalled = in_order(self.jobs), await recall(store, await refresh(), self.jobs)

        def decide(tx: Transaction) -> None:
            for job in ordered:
                Submit(job).decide(tx, recalled)
                finish_if_dead(tx, job.id)  # so that the next one sees how it ended

        return decide


def register(tx: Transaction, job: Job, recalled: Recalled = EMPTY) -> str:
    """Submit a job whose digests are to be trusted, such as one that is read from a log."""
    old = tx.state.jobs.get(job.id)
    spec = sealed_successor(tx, job, old)
    is_new = old is None or old.stopped or old.redacted or old.spec != spec
    if is_new or has_another_chance(tx.state, tx.state.jobs[job.id]):
        add_version(tx, spec, Origin.SUBMIT, recalled=recalled)
    return job.id


def sealed_successor(tx: Transaction, job: Job, old: JobState | None) -> Job:
    """The spec that the log gets, if it may follow the old one."""
    if old is not None and _kind(old.spec) != _kind(job):
        raise ConflictError(
            f"job {job.id!r} is a {_kind(old.spec)} job and cannot become a {_kind(job)} one; "
            "submit it under another id"
        )
    return seal_job(tx, _with_class(job, tx.state.config))


class Scale(UserCommand, frozen=True, tag="scale"):
    job: JobId
    group: Annotated[str, check.name, "the group"]
    count: Annotated[int, check.whole_number, "the count"]
    if_version: IfVersion = None

    roles = ("submit",)

    async def authorize(self, access: Access) -> None:
        await access.check_job(self.job)

    def decide(self, tx: Transaction) -> str:
        job = _job_at(tx, self.job, self.if_version)
        if job.stopped:
            raise ConflictError(f"job {job.id!r} is stopped; submit it again instead of scaling it")
        if (group := job.spec.group(self.group)) is None:
            raise NotFoundError(f"job {job.id!r} has no group {self.group!r}")
        if has_items(group) and self.count != group.count:
            raise ConflictError(
                f"the count of group {group.name!r} is set by its items; submit other items"
            )
        check_not_erased(job)
        _check_not_given_up(job)
        groups = [
            replace(each, count=self.count) if each.name == self.group else each
            for each in job.spec.groups
        ]
        if (spec := validate_job(replace(job.spec, groups=groups))) != job.spec:
            add_version(tx, spec, Origin.SCALE)
        return job.id


class Revert(UserCommand, frozen=True, tag="revert"):
    job: JobId
    version: Annotated[int, check.whole_number, "the version"]
    if_version: IfVersion = None

    roles = ("submit",)

    async def authorize(self, access: Access) -> None:
        await access.check_job(self.job)
        for spec in self._specs(access.state):
            await access.check_spec(spec)

    async def informed(self, store: EventStore, refresh: Refresh) -> Command:
        state = await refresh()
        return partial(self.decide, recalled=await recall(store, state, self._specs(state)))

    def _specs(self, state: State) -> list[Job]:
        job = state.jobs.get(self.job)
        return [each.spec for each in job.versions if each.version == self.version] if job else []

    def decide(self, tx: Transaction, recalled: Recalled = EMPTY) -> str:
        job = _job_at(tx, self.job, self.if_version)
        kept = [each.version for each in job.versions]
        if self.version not in kept:
            raise NotFoundError(
                f"job {job.id!r} has no version {self.version!r} to revert to; it has {kept}"
            )
        spec = job.spec_of(self.version)
        check_not_erased(job, self.version)
        if job.stopped or spec != job.spec:
            add_version(tx, spec, Origin.REVERT, recalled=recalled)
        return job.id


class StopJob(UserCommand, frozen=True, tag="stop_job"):
    job: JobId
    if_version: IfVersion = None

    roles = ("submit",)

    async def authorize(self, access: Access) -> None:
        await access.check_job(self.job)

    def decide(self, tx: Transaction) -> str:
        id, job = self.job, _job_at(tx, self.job, self.if_version)
        if job.stopped:
            return id
        tx.emit(events.JobStopped(id, version=job.version + 1))
        for each in tx.state.allocations(id):
            if has_had_its_turn(job, each):
                if each.is_active:
                    displace(tx, each, Reason.JOB_STOPPED)
            # What ended by itself keeps its slot, so stopping and resubmitting renews no budget.
            elif each.is_live or each.desired is not DesiredStatus.RUN or job.spec.gang:
                dismiss(tx, each, Reason.JOB_STOPPED)
        end_deployment(tx, id, DeploymentStatus.CANCELLED, DeploymentReason.JOB_STOPPED)
        cancel_evaluations(tx, id)
        return id


class Evaluate(UserCommand, frozen=True, tag="evaluate"):
    job: JobId
    force_reschedule: Annotated[bool, check.flag, "force_reschedule"] = False

    roles = ("submit",)

    async def authorize(self, access: Access) -> None:
        await access.check_job(self.job)

    def decide(self, tx: Transaction) -> str:
        id, job = self.job, tx.state.job(self.job)
        if is_template(job.spec):
            raise ConflictError(f"job {id!r} only launches children, so it has nothing to evaluate")
        if not job.stopped:
            check_not_erased(job)
            _check_not_given_up(job)
            if self.force_reschedule:
                _force(tx, job)
        evaluate(tx, id, Trigger.REQUESTED)
        return id


class Promote(UserCommand, frozen=True, tag="promote"):
    job: JobId
    groups: Annotated[Sequence[str] | None, check.names, "groups", "a group"] = None

    roles = ("submit",)

    async def authorize(self, access: Access) -> None:
        await access.check_job(self.job)

    def decide(self, tx: Transaction) -> str:
        id, job = self.job, tx.state.job(self.job)
        deployment = job.deployment
        if deployment is None or not deployment.is_running:
            raise ConflictError(f"job {id!r} has no running deployment to promote")
        for name in self.groups or ():
            if job.spec.group(name) is None:
                raise NotFoundError(f"job {id!r} has no group {name!r}")
        waiting = [each.group for each in deployment.groups if each.awaits_promotion]
        chosen = [name for name in waiting if self.groups is None or name in self.groups]
        for name in groups_short_of_canaries(tx.state, id, deployment):
            if name in chosen:
                raise ConflictError(f"not all canaries of group {name!r} in job {id!r} are healthy")
        if chosen:
            promote_groups(tx, id, deployment, chosen, automatic=False)
        return id


def _force(tx: Transaction, job: JobState) -> None:
    """Skip the delay and the limit of each failure that has no replacement yet."""
    obstacle, forced = None, False
    for each in tx.state.allocations(job.id):
        group = job.spec.group(each.group)
        if group is None or not _is_unreplaced_failure(job, each):
            continue
        policy, deployment = reschedule_policy(job.spec, group), job.current_deployment
        if policy is None:
            obstacle = "a sysbatch job runs once on each node"
        elif policy.attempts == 0:
            obstacle = f"group {group.name!r} has a reschedule policy of 0 attempts"
        elif (
            deployment is not None
            and deployment.id == each.deployment
            and deployment.status is DeploymentStatus.FAILED
        ):
            obstacle = "its deployment has failed"
        else:
            decision = decide_reschedule(policy, each.tracker, each.ended_at or tx.now)
            verdict = events.RescheduleDecided(
                *about(each),
                verdict=Verdict.FORCED,
                used=decision.used,
                limit=decision.limit,
                in_total=decision.in_total,
                delay=decision.delay,
            )
            tx.emit(verdict)
            forced = True
    if obstacle and not forced:
        raise ConflictError(
            f"no failure of job {job.id!r} can be rescheduled, as {obstacle}; submit a new version"
        )


def _is_unreplaced_failure(job: JobState, each: Allocation) -> bool:
    if not fills_slot(job, each) or each.reason in _PREEMPTION_DENIALS:
        return False
    if has_had_its_turn(job, each):
        return each.status is AllocationStatus.FAILED
    judged = each.slot is Slot.DENIED or each.attempt_delay is not None
    return judged and each.status is not AllocationStatus.UNKNOWN


def _check_same_work(tx: Transaction, job: Job, first: Job) -> None:
    """Digests are compared, so it can tell after the content was erased, and stores none again."""
    kept = len(tx.attachments)
    sealed = seal_job(tx, job)
    del tx.attachments[kept:]
    if _work(sealed) != _work(first):
        raise ConflictError(f"the id {job.id!r} was already used for different work")


def _work(job: Job) -> object:
    shape = [(group.name, group.count, [t.driver for t in group.tasks]) for group in job.groups]
    return job.type, shape, [each.sealed for each in carriers(job)]


def _check_not_given_up(job: JobState) -> None:
    if job.given_up is not None:
        raise ConflictError(f"job {job.id!r} was given up ({job.given_up.reason}); retry it first")


def _job_at(tx: Transaction, id: str, version: int | None) -> JobState:
    job = tx.state.job(id)
    _check_version(id, job, version)
    return job


def _check_version(id: str, job: JobState | None, expected: int | None) -> None:
    if expected is not None and (job is None or job.version != expected):
        found = "does not exist" if job is None else f"is at version {job.version}"
        raise ConflictError(f"job {id!r} {found}, not at version {expected!r}")


def _kind(job: Job) -> str:
    periodic = "periodic " if job.periodic else ""
    return f"{periodic}{'parameterized ' if job.parameterized else ''}{job.type}"


def _with_class(job: Job, config: Config) -> Job:
    if job.priority_class is None:
        return job
    classes = {**ARMADA_CLASSES, **config.priority_classes}
    if (found := classes.get(job.priority_class)) is None:
        raise InvalidInputError(
            f"job {job.id!r} names the priority class {job.priority_class!r}, which is not in "
            f"Config.priority_classes; the known ones are {', '.join(sorted(classes))}",
            path=("priority_class",),
        )
    return replace(job, priority=found.priority, preemptible=found.preemptible)
