"""Users' commands on jobs."""

from collections.abc import Sequence

from msgspec.structs import replace

from rota.projections import events
from rota.projections.errors import ConflictError, InvalidInputError, NotFoundError
from rota.projections.events import Origin, Verdict
from rota.projections.model.allocations import AllocationStatus, DesiredStatus, Slot
from rota.projections.model.config import ARMADA_CLASSES, Config
from rota.projections.model.deployments import DeploymentReason, DeploymentStatus
from rota.projections.model.job_state import JobState
from rota.projections.model.jobs import Job, is_template, reschedule_policy
from rota.projections.model.reasons import Reason, Trigger
from rota.scheduler.commands.sealing import check_digests, check_not_erased, seal_job
from rota.scheduler.reactions.deployments import groups_short_of_canaries, promote_groups
from rota.scheduler.reactions.retries import about, dismiss, displace, has_had_its_turn
from rota.scheduler.reactions.triggers import evaluate
from rota.scheduler.reactions.versions import add_version, end_deployment
from rota.scheduler.rules.rescheduling import decide_reschedule
from rota.scheduler.rules.slots import fills_slot
from rota.scheduler.transaction import Transaction
from rota.scheduler.validation.specs import validate_job

_PREEMPTION_DENIALS = (Reason.PREEMPTION_RETRIES_EXHAUSTED, Reason.PREEMPTION_RETRY_DISABLED)


def submit(tx: Transaction, job: Job, if_version: int | None = None) -> str:
    """`job` has been validated."""
    old = tx.state.jobs.get(job.id)
    _check_version(job.id, old, if_version)
    check_digests(job, old)
    return register(tx, job)


def register(tx: Transaction, job: Job) -> str:
    """Submit a job whose digests are to be trusted, such as one that is read from a log."""
    old = tx.state.jobs.get(job.id)
    if old is not None and _kind(old.spec) != _kind(job):
        raise ConflictError(
            f"job {job.id!r} is a {_kind(old.spec)} job and cannot become a {_kind(job)} one; "
            "submit it under another id"
        )
    spec = seal_job(tx, _with_class(job, tx.state.config))
    if old is None or old.stopped or old.redacted or old.spec != spec:
        add_version(tx, spec, Origin.SUBMIT)
    return job.id


def scale(tx: Transaction, id: str, group: str, count: int, if_version: int | None) -> str:
    job = tx.state.job(id)
    _check_version(id, job, if_version)
    if job.stopped:
        raise ConflictError(f"job {id!r} is stopped; submit it again instead of scaling it")
    if job.spec.group(group) is None:
        raise NotFoundError(f"job {id!r} has no group {group!r}")
    check_not_erased(job, job.spec)
    groups = [
        replace(each, count=count) if each.name == group else each for each in job.spec.groups
    ]
    if (spec := validate_job(replace(job.spec, groups=groups))) != job.spec:
        add_version(tx, spec, Origin.SCALE)
    return id


def revert(tx: Transaction, id: str, version: int, if_version: int | None) -> str:
    job = tx.state.job(id)
    _check_version(id, job, if_version)
    kept = [each.version for each in job.versions]
    if version not in kept:
        raise NotFoundError(f"job {id!r} has no version {version!r} to revert to; it has {kept}")
    check_not_erased(job, job.spec_of(version))
    if job.stopped or job.spec_of(version) != job.spec:
        add_version(tx, job.spec_of(version), Origin.REVERT)
    return id


def stop_job(tx: Transaction, id: str, if_version: int | None) -> str:
    job = tx.state.job(id)
    _check_version(id, job, if_version)
    if job.stopped:
        return id
    tx.emit(events.JobStopped(id, version=job.version + 1))
    for allocation in tx.state.allocations(id):
        if has_had_its_turn(job, allocation):
            if allocation.is_active:
                displace(tx, allocation, Reason.JOB_STOPPED)
        # What ended by itself keeps its slot, so stopping and resubmitting renews no budget.
        elif allocation.is_live or allocation.desired is not DesiredStatus.RUN or job.spec.gang:
            dismiss(tx, allocation, Reason.JOB_STOPPED)
    end_deployment(tx, id, DeploymentStatus.CANCELLED, DeploymentReason.JOB_STOPPED)
    for evaluation in filter(None, (job.evaluation, *job.follow_ups)):
        tx.emit(events.EvaluationCanceled(id, evaluation))
    if id in tx.state.holds:
        tx.emit(events.RoomReleased(id))
    return id


def evaluate_job(tx: Transaction, id: str, force_reschedule: bool) -> str:
    job = tx.state.job(id)
    if is_template(job.spec):
        raise ConflictError(f"job {id!r} only launches children, so it has nothing to evaluate")
    if force_reschedule and not job.stopped:
        _force(tx, job)
    evaluate(tx, id, Trigger.REQUESTED)
    return id


def promote(tx: Transaction, id: str, groups: Sequence[str] | None) -> str:
    job = tx.state.job(id)
    deployment = job.deployment
    if deployment is None or not deployment.is_running:
        raise ConflictError(f"job {id!r} has no running deployment to promote")
    for name in groups or ():
        if job.spec.group(name) is None:
            raise NotFoundError(f"job {id!r} has no group {name!r}")
    waiting = [each.group for each in deployment.groups if each.awaits_promotion]
    chosen = [name for name in waiting if groups is None or name in groups]
    for name in groups_short_of_canaries(tx.state, id, deployment):
        if name in chosen:
            raise ConflictError(f"not all canaries of group {name!r} in job {id!r} are healthy")
    if chosen:
        promote_groups(tx, id, deployment, chosen, automatic=False)
    return id


def redact(tx: Transaction, id: str) -> str:
    tx.emit(events.JobRedacted(id))
    tx.erased.append(id)
    return id


def _force(tx: Transaction, job: JobState) -> None:
    """Skip the delay and the limit of each failure that has no replacement yet."""
    failures = [
        each
        for each in tx.state.allocations(job.id)
        if fills_slot(job, each)
        and each.reason not in _PREEMPTION_DENIALS
        and (each.slot is Slot.DENIED or each.attempt_delay is not None)
        and each.status is not AllocationStatus.UNKNOWN
    ]
    for each in failures:
        group = job.spec.group(each.group)
        policy = group and reschedule_policy(job.spec, group)
        if policy and policy.attempts != 0:
            decision = decide_reschedule(policy, each.tracker, each.ended_at or tx.now)
            tx.emit(
                events.RescheduleDecided(
                    *about(each),
                    verdict=Verdict.FORCED,
                    used=decision.used,
                    limit=policy.attempts,
                    delay=decision.delay,
                )
            )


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
