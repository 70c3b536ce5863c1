"""A dry run of a submission."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial

from anyio.lowlevel import checkpoint
from msgspec.structs import replace

from rota.projections import events
from rota.projections.events import Event
from rota.projections.model.allocations import Allocation
from rota.projections.model.evaluations import Shortfall
from rota.projections.model.frozen import Value
from rota.projections.model.jobs import Job
from rota.projections.model.state import State
from rota.scheduler.applier.plans import apply_plan
from rota.scheduler.changes import ChangeLog
from rota.scheduler.commands.decide import decide
from rota.scheduler.commands.jobs import Submit
from rota.scheduler.contract import PlanRequest, Scheduler
from rota.scheduler.rules.dependencies import Recalled, in_order
from rota.scheduler.rules.queues import lacks_key
from rota.scheduler.rules.versions import stepped_up
from rota.scheduler.runtime.workers import ask
from rota.scheduler.transaction import Transaction

_MOST_PLANS = 200


class Preview(Value, frozen=True, kw_only=True, omit_defaults=False):
    """What submitting a job would do, before any node reports."""

    job: str
    """The job's id."""
    version: int
    """The version that it would have."""
    position: int
    """That of the state which was planned on."""
    changed: bool
    """False if the job is the same as its current version."""
    placed: tuple[Allocation, ...]
    """The allocations that would be made."""
    updated: tuple[Allocation, ...]
    """Those that would change in place."""
    stopped: tuple[Allocation, ...]
    """Those that would be stopped."""
    preempted: tuple[Allocation, ...]
    """Those of other jobs that would be pushed out."""
    unplaced: tuple[Shortfall, ...]
    """What would find no node."""
    not_planned: str | None = None
    """If it would get no plan now, the code that `why` would give: `waits_for_job`,
    `waits_for_time`, `waits_for_key`, or the reason for which it would be given up.
    """


async def preview(
    changes: ChangeLog,
    job: Job,
    scheduler: Scheduler,
    now: datetime,
    salt: bytes,
    recalled: Recalled,
) -> Preview:
    """`job` has been validated. The real commands run, and their events are thrown away."""
    return (await _dry_run(changes, job, scheduler, now, salt, recalled))[0]


async def preview_in_turn(
    state: State,
    jobs: Sequence[Job],
    scheduler: Scheduler,
    now: datetime,
    salt: bytes,
    recalled: Recalled,
) -> list[Preview]:
    """Each job sees the room that those before it would take."""
    previews, changes = [], ChangeLog(state)
    for job in in_order(jobs):
        found, changes = await _dry_run(changes, job, scheduler, now, salt, recalled)
        previews.append(replace(found, position=state.position))
    return previews


async def _dry_run(
    changes: ChangeLog,
    job: Job,
    scheduler: Scheduler,
    now: datetime,
    salt: bytes,
    recalled: Recalled,
) -> tuple[Preview, ChangeLog]:
    state = changes.state
    tx = Transaction(stepped_up(state), now, salt)
    changed = decide(tx, partial(Submit(job).decide, recalled=recalled)).changed
    happened: list[Event] = list(tx.events)
    changes = changes.then(tx.state, tx.touched)
    for _ in range(_MOST_PLANS):
        evaluation = tx.state.evaluations.get(tx.state.jobs[job.id].evaluation or "")
        if (
            evaluation is None
            or not evaluation.is_ready
            or lacks_key(tx.state, tx.state.jobs[job.id])
        ):
            break
        request = PlanRequest(state=tx.state, evaluation=evaluation, now=tx.now, changes=changes)
        plan = await ask(scheduler, request)
        tx = Transaction(tx.state, now, salt)
        decide(tx, partial(apply_plan, request=request, plan=plan, scheduler=scheduler))
        happened += tx.events
        changes = changes.then(tx.state, tx.touched)
        await checkpoint()

    def subjects(*kinds: type[events.AllocationEvent]) -> tuple[Allocation, ...]:
        return tuple(tx.state.allocation(e.allocation) for e in happened if isinstance(e, kinds))

    ended = subjects(events.AllocationStopped, events.AllocationPreempted)
    found = Preview(
        job=job.id,
        version=tx.state.jobs[job.id].version,
        position=state.position,
        changed=changed,
        placed=subjects(events.AllocationPlaced),
        updated=subjects(events.AllocationUpdated),
        stopped=tuple(each for each in ended if each.job == job.id),
        preempted=tuple(each for each in ended if each.job != job.id),
        unplaced=tx.state.jobs[job.id].shortfalls,
        not_planned=_not_planned(tx.state, job.id),
    )
    return found, changes


def _not_planned(state: State, id: str) -> str | None:
    job = state.jobs[id]
    if job.given_up is not None:
        return str(job.given_up.reason)
    if job.is_gated:
        return "waits_for_job" if job.unmet else "waits_for_time"
    return "waits_for_key" if job.evaluation and lacks_key(state, job) else None
