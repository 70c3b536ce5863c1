"""Every run that a job ever had, read from the log alone."""

from msgspec.structs import replace

from rota.explain.lookup.records import name_of, type_names
from rota.explain.results import Run
from rota.explain.wording.codes import exit_verb, reason_clause
from rota.explain.wording.words import printable, saying
from rota.projections import events as ev
from rota.projections.errors import NotFoundError
from rota.projections.model.allocations import AllocationStatus as Status
from rota.projections.model.reasons import Reason
from rota.projections.observations import AllocationRevised, AllocationVanished
from rota.projections.reading.log_reader import LogReader
from rota.projections.reading.records import Record

_TYPES = type_names(ev.JobSubmitted, ev.JobRetried, ev.AllocationEvent)
_STANDINGS = {
    Status.PENDING: "has not started",
    Status.RUNNING: "is running",
    Status.FAILED: "failed",
    Status.LOST: "was lost",
    Status.UNKNOWN: "is out of reach",
}


async def runs(log: LogReader, job: str, until: int) -> list[Run]:
    """A periodic or parameterized job runs through its children, so theirs count as its own."""
    found, children = await _own_runs(log, job, until)
    for child, lives in children.items():
        theirs, _ = await _own_runs(log, child, until)
        found += [run for run in theirs if run.life in lives]
    return sorted(found, key=lambda run: run.position)


async def _own_runs(log: LogReader, job: str, until: int) -> tuple[list[Run], dict[str, set[int]]]:
    """Also the job's children, each with the lives in which its id was a child's."""
    found: dict[str, Run] = {}
    children: dict[str, set[int]] = {}
    life, retried = None, set[str]()  # names whose next run is owed to a retry
    async for record in log.records(until=until, job=job, types=_TYPES):
        event = record.event
        if isinstance(event, ev.JobSubmitted) and event.parent == job:
            children.setdefault(event.job, set()).add(event.life)
        if not isinstance(event, ev.JobEvent) or event.job != job:
            continue  # a child's submission, or a preemption by this job
        if isinstance(event, ev.JobSubmitted):
            life, retried = event.life, retried if event.origin is ev.Origin.RETRY else set()
        elif isinstance(event, ev.JobRetried):
            latest = {run.name: run for run in found.values() if run.life == life}.values()
            retried = {run.name for run in latest if run.ended_at or run.reason}
        elif isinstance(event, ev.AllocationPlaced):
            previous = found.get(event.replaces or "")
            run = _begun(record, event, life or 0, previous)
            found[run.allocation] = (
                replace(run, cause=Reason.RETRIED) if run.name in retried else run
            )
            retried.discard(run.name)
            if previous is not None:
                found[previous.allocation] = replace(previous, replaced_by=event.allocation)
        elif isinstance(event, ev.AllocationEvent):
            found[event.allocation] = _continued(found[event.allocation], record)
    if life is None:
        raise NotFoundError(f"there is no job {job!r} up to position {until}")
    return [replace(run, sentence=printable(_sentence(run))) for run in found.values()], children


def _begun(record: Record, event: ev.AllocationPlaced, life: int, previous: Run | None) -> Run:
    if previous is None:
        cause = "canary" if event.canary else "new"
    elif previous.status is Status.UNKNOWN:
        cause = "disconnected"
    else:
        cause = previous.reason or Reason.UPDATED
    return Run(
        allocation=event.allocation,
        name=name_of(event),
        job=event.job,
        life=life,
        version=event.version,
        node=event.node,
        position=record.position,
        placed_at=record.time,
        cause=cause,
        replaces=event.replaces,
        reschedules=event.tracker.total,
        preemptions=event.preemptions,
        memory_factor=event.tracker.memory_factor,
    )


def _continued(run: Run, record: Record) -> Run:
    """As in the state, the reason is whichever came first: being told to stop, or exiting."""
    ended = {"ended_at": record.time, "ended_position": record.position}
    match event := record.event:
        case ev.AllocationUpdated():
            return replace(run, version=event.version)
        case ev.AllocationStarted():
            return replace(run, status=Status.RUNNING, started_at=record.time)
        case ev.AllocationEnded():
            return replace(
                run,
                **ended,
                status=Status.FAILED if isinstance(event, ev.AllocationFailed) else Status.COMPLETE,
                reason=run.reason or event.reason,
                exit_code=event.exit_code,
                message=event.message,
                errors=event.errors,
            )
        case AllocationVanished():
            return replace(run, **ended, status=Status.LOST, reason=run.reason or event.reason)
        case AllocationRevised():
            links = {"replaces": event.replaces, "replaced_by": event.replaced_by}
            return replace(run, **links, status=event.status, version=event.version)
        case ev.AllocationLost():
            return replace(run, **ended, status=Status.LOST, reason=run.reason or Reason.NODE_LOST)
        case ev.AllocationDisconnected():
            return replace(run, status=Status.UNKNOWN)
        case ev.AllocationReconnected():
            successor = None if event.kept else run.replaced_by
            return replace(run, status=Status.RUNNING, replaced_by=successor)
        case ev.AllocationStopped():
            return replace(run, reason=run.reason or event.reason)
        case ev.AllocationPreempted():
            return replace(run, reason=Reason.PREEMPTED, preempted_by=event.by_job)
        case ev.RescheduleDecided():
            run = replace(run, rule=event.matched)
            return replace(run, charged="reschedule", verdict=event.verdict, limit=event.limit)
        case ev.PreemptionRetryDecided():
            run = replace(run, reason=event.reason or run.reason)
            return replace(run, charged="preemption", verdict=event.verdict, limit=event.limit)
    return run


def _sentence(run: Run) -> str:
    text = f"{run.name} ({run.allocation}) on {run.node}"
    if run.replaces is not None:
        text += f", which replaced {run.replaces},"
    text += f" {_STANDINGS.get(run.status) or exit_verb(run.reason, run.exit_code)}"
    if run.exit_code:
        text += f" with exit code {run.exit_code}"
    elif run.errors:
        text += f" with {run.errors[0]}"
    if run.preempted_by is not None:
        text += f"; it was preempted by {run.preempted_by}"
    elif run.reason not in (None, Reason.COMPLETED, Reason.TASK_FAILED):
        text += f"; {reason_clause(str(run.reason))}"
    return f"{text}{saying(run.message)}."
