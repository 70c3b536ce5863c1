"""Making a new version of a job."""

from collections.abc import Iterable
from datetime import datetime

from rota.projections import events
from rota.projections.errors import ConflictError
from rota.projections.events import Origin
from rota.projections.model.allocations import Allocation, FinishedRun, Slot
from rota.projections.model.deployments import DeploymentReason, DeploymentStatus
from rota.projections.model.frozen import EMPTY
from rota.projections.model.job_state import JobState, is_erased
from rota.projections.model.jobs import Job
from rota.projections.model.reasons import Trigger
from rota.projections.model.state import State
from rota.projections.reading.past_jobs import Past
from rota.scheduler.reactions.gates import expire_if_due
from rota.scheduler.reactions.retries import check_max_failures
from rota.scheduler.reactions.stopping import abandon_canaries, end_deployment, give_up
from rota.scheduler.reactions.triggers import cancel_evaluations, evaluate, resume
from rota.scheduler.rules.admission import check_admitted
from rota.scheduler.rules.cron import next_launch
from rota.scheduler.rules.dependencies import Recalled, bind, let_down
from rota.scheduler.rules.in_place import changes_only_limits
from rota.scheduler.rules.slots import is_kept
from rota.scheduler.transaction import Transaction

KEPT_VERSIONS = 6
_RUNS_IN_AN_EVENT = 1000
_RETRIES = (Origin.RETRY, Origin.REVIVAL)
_IN_ALREADY = (Origin.SCALE, Origin.AUTO_REVERT, Origin.REVIVAL)
_TRIGGERS = {
    Origin.SCALE: Trigger.JOB_SCALING,
    Origin.PERIODIC: Trigger.PERIODIC_JOB,
    **dict.fromkeys(_RETRIES, Trigger.RETRY),
}


def add_version(
    tx: Transaction,
    spec: Job,
    origin: Origin,
    parent: str | None = None,
    *,
    recalled: Recalled = EMPTY,
    retired: Past | None = None,
) -> None:
    """`recalled` tells of dependencies that left the state, and `retired` of the job itself."""
    if origin not in _IN_ALREADY:
        check_admitted(tx.state, spec)
    old = tx.state.jobs.get(spec.id)
    last = retired.job if retired else old
    goes_on = origin in _RETRIES or (last is not None and _is_unfinished(last))
    earlier = last.dependencies if last and (goes_on or origin is Origin.SCALE) else ()
    dependencies, hopeless = bind(tx.state, spec, earlier, recalled) if spec.after else ((), None)
    runs = retired.allocations if retired else tx.state.allocations_by_job.get(spec.id, ())
    may_expire = spec.expires_at and not (goes_on and _has_started(last, runs))
    submitted = events.JobSubmitted(
        spec.id,
        spec=spec,
        version=last.version + 1 if last else 0,
        life=last.life if last else tx.state.position + 1,
        origin=origin,
        parent=parent,
        next_launch=_next_launch(spec, old, tx.now),
        forgets=_unneeded_versions(tx.state, old) if old else (),
        keeps_finished=origin in _RETRIES
        or bool(old and goes_on and changes_only_limits(old.spec, spec)),
        dependencies=dependencies,
        starts_at=spec.start_at if spec.start_at and spec.start_at > tx.now else None,
        expires_at=spec.expires_at if may_expire else None,
    )
    position = tx.emit(submitted)
    if retired is not None:
        _restore_results(tx, retired)
    end_deployment(tx, spec.id, DeploymentStatus.CANCELLED, DeploymentReason.SUPERSEDED)
    if old is not None:
        _check_may_go_on(tx.state, old)
    if hopeless is not None:
        give_up(tx, spec.id, let_down(hopeless), position)
    elif not expire_if_due(tx, spec.id):
        _set_going(tx, old, submitted, position)


def _set_going(tx: Transaction, old: JobState | None, new: events.JobSubmitted, cause: int) -> None:
    trigger = _TRIGGERS.get(new.origin, Trigger.JOB_REGISTER)
    if old is None:
        evaluate(tx, new.job, trigger, cause)
    elif tx.state.jobs[new.job].is_gated:
        cancel_evaluations(tx, new.job)
    elif old.stopped or old.is_gated or is_erased(old):
        resume(tx, new.job, trigger, cause)
    else:
        evaluate(tx, new.job, trigger, cause)
    if old is not None and (old.stopped or is_erased(old)):
        abandon_canaries(tx, new.job, cause)
    if new.keeps_finished:
        check_max_failures(tx, new.job, cause)


def _is_unfinished(job: JobState) -> bool:
    return job.outcome is None and not job.stopped and not is_erased(job)


def _has_started(job: JobState | None, runs: Iterable[Allocation]) -> bool:
    if job is not None and job.spec.expires_at is not None:
        return job.expires_at is None
    return any(each.started_at or each.has_succeeded for each in runs)


def _check_may_go_on(state: State, old: JobState) -> None:
    """What holds room cannot be made to wait."""
    job = state.jobs[old.id]
    if job.active and job.is_gated:
        raise ConflictError(
            f"job {job.id!r} runs already, so it cannot wait for a dependency or a start time; "
            "stop it first"
        )
    wanted, held = job.spec.concurrency, old.spec.concurrency
    takes_key = wanted is not None and job.live and (held is None or held.key != wanted.key)
    if wanted is not None and takes_key and len(state.key_holders[wanted.key]) > wanted.limit:
        raise ConflictError(
            f"job {job.id!r} holds room, so it cannot take the concurrency key {wanted.key!r} "
            "while others hold all of it; stop it first, and let its tasks exit"
        )


def _restore_results(tx: Transaction, retired: Past) -> None:
    job = retired.job
    runs = [
        FinishedRun(*(getattr(each, field) for field in FinishedRun.__struct_fields__))
        for each in retired.allocations
        if each.has_succeeded and each.slot is Slot.HELD and is_kept(job, each)
    ]
    for at in range(0, len(runs), _RUNS_IN_AN_EVENT):
        tx.emit(events.ResultsRestored(job.id, runs=tuple(runs[at : at + _RUNS_IN_AN_EVENT])))


def _next_launch(spec: Job, old: JobState | None, now: datetime) -> datetime | None:
    """A launch that is due stays due. Of a parameterized job, only the children launch."""
    if spec.periodic is None or not spec.periodic.enabled or spec.parameterized:
        return None
    if old is not None and old.next_launch is not None and old.next_launch <= now:
        return old.next_launch
    return next_launch(spec.periodic, now)


def _unneeded_versions(state: State, job: JobState) -> tuple[int, ...]:
    """All but the newest few, the latest stable one, and those that allocations run."""
    if not (older := job.versions[: 1 - KEPT_VERSIONS]):
        return ()
    needed = {each.version for each in state.allocations(job.id)}
    needed.add(max((each.version for each in job.versions if each.stable), default=-1))
    return tuple(each.version for each in older if each.version not in needed)
