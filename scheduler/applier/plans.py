"""Deciding a whole plan: record it, commit what is valid, and record what is not."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from rota.projections import events
from rota.projections.model.evaluations import EvaluationStatus
from rota.projections.model.job_state import JobState
from rota.projections.model.plans import Plan, Refusal
from rota.projections.model.reasons import Check, Misfit
from rota.scheduler.applier.conclusion import (
    annotate,
    conclude,
    give_up_if_spent,
    missed_replacements,
)
from rota.scheduler.applier.parts import (
    apply_stop,
    apply_update,
    check_gang,
    review_deployment,
    start_deployment,
)
from rota.scheduler.applier.placements import PlacementApplier
from rota.scheduler.applier.slot_table import SlotTable
from rota.scheduler.contract import PlanRequest, Scheduler
from rota.scheduler.reactions.gates import expire_if_due
from rota.scheduler.transaction import Transaction


@dataclass(slots=True)
class _Tally:
    placed: int = 0
    stopped: int = 0
    updated: int = 0
    refusals: list[Refusal] = field(default_factory=list)

    def note(self, misfit: Misfit | None, subject: str, node: str | None = None) -> int:
        """1 if the part was committed, else 0."""
        if misfit is not None:
            self.refusals.append(Refusal(subject, misfit, node))
        return misfit is None


def apply_plan(tx: Transaction, request: PlanRequest, plan: Plan, scheduler: Scheduler) -> None:
    asked = request.evaluation
    if (job := _still_there(tx, request)) is None or expire_if_due(tx, job.id):
        return
    proposed = events.PlanProposed(
        job.id,
        asked.id,
        plan=plan,
        scheduler=scheduler.name,
        scheduler_version=scheduler.version,
        decided_at=request.now,
        limit=request.limit,
    )
    tx.emit(proposed, asked.requested_position)
    # It is no fault of a scheduler's that the job changed while it was at work.
    overtaken = job.changed_position > request.state.position or _halted_since(request.job, job)
    if overtaken or job.changed_position > plan.position or job.evaluation != asked.id:
        stale = Refusal(job.id, Misfit(Check.JOB_VERSION, str(job.version)))
        _reject(tx, asked.id, [stale], counts=not overtaken)
        return
    tally = _apply_parts(tx, job, plan)
    progressed = tally.placed + tally.stopped + tally.updated > 0
    if progressed or not tally.refusals:
        counts = {"placed": tally.placed, "stopped": tally.stopped, "updated": tally.updated}
        tx.emit(events.PlanApplied(job.id, asked.id, **counts))
    review_deployment(tx, job.id, done=plan.deployment_done and not tally.refusals)
    if plan.more and (tally.placed or tally.updated) and not tally.refusals:
        return
    missed = missed_replacements(tx, request, plan)
    annotate(tx, missed)
    if tally.refusals:
        _reject(tx, asked.id, tally.refusals, counts=not tally.placed)
    else:
        conclude(tx, request, plan, missed)


def record_failure(tx: Transaction, request: PlanRequest, scheduler: Scheduler, error: str) -> None:
    asked = request.evaluation
    if (job := _still_there(tx, request)) is not None and job.evaluation == asked.id:
        attempts = tx.state.evaluations[asked.id].attempts + 1
        failed = events.SchedulerFailed(
            job.id, asked.id, scheduler=scheduler.name, error=error, attempts=attempts
        )
        tx.emit(failed, asked.requested_position)
        give_up_if_spent(tx, asked.id)


def _still_there(tx: Transaction, request: PlanRequest) -> JobState | None:
    """The job, unless its evaluation was retired meanwhile, or blocked by another leader."""
    evaluation = tx.state.evaluations.get(request.evaluation.id)
    if evaluation is None or evaluation.status is EvaluationStatus.BLOCKED:
        return None
    return tx.state.jobs.get(evaluation.job)


def _halted_since(seen: JobState, job: JobState) -> bool:
    """Whether the deployment that the plan was to move on has ended."""
    then, now = seen.current_deployment, job.current_deployment
    return bool(then and then.is_running and now and not now.is_running)


def _apply_parts(tx: Transaction, job: JobState, plan: Plan) -> _Tally:
    start, tally, slots = tx.state, _Tally(), SlotTable(tx, job.id)
    for stop in plan.stops:
        before = tx.state
        tally.note(apply_stop(tx, job, slots, stop), stop.allocation)
        tally.stopped += tx.state is not before
    if plan.rollouts:
        tally.note(start_deployment(tx, job, plan.rollouts), job.id)
    for id in plan.updates:
        tally.updated += tally.note(apply_update(tx, job, id), id)
    applier = PlacementApplier(tx, job, slots)
    if job.spec.gang is not None:
        applier.stop_outdated(plan.placements)
    for each in plan.placements:
        if (misfit := applier.apply(each)) is None:
            tally.placed += 1
        else:
            tally.note(misfit, f"{job.id}.{each.group}[{each.index}]", each.node)
    if (broken := _broken_whole(tx, job, tally)) is None:
        return tally
    tx.rewind(start)
    return _Tally(refusals=[*tally.refusals, Refusal(job.id, broken)])


def _broken_whole(tx: Transaction, job: JobState, tally: _Tally) -> Misfit | None:
    """Why nothing of the plan may commit, if the job must be changed as a whole."""
    if job.spec.gang is not None:
        if tally.refusals:
            return Misfit(Check.GANG)
        changed = tally.placed or tx.state.jobs[job.id].active < job.active
        return check_gang(tx, job, grew=tally.placed > 0) if changed else None
    return Misfit(Check.ALL_AT_ONCE) if job.spec.all_at_once and tally.refusals else None


def _reject(
    tx: Transaction, evaluation_id: str, refusals: Sequence[Refusal], *, counts: bool
) -> None:
    evaluation = tx.state.evaluations[evaluation_id]
    refused = {
        each.node for each in refusals if each.node is not None and each.node in tx.state.nodes
    }
    tx.emit(
        events.PlanRejected(
            evaluation.job,
            evaluation.id,
            refusals=tuple(refusals),
            attempts=evaluation.attempts + 1 if counts else 0,
            avoid=tuple(sorted(refused.union(evaluation.avoid))),
        )
    )
    if evaluation.ended_at is None:
        give_up_if_spent(tx, evaluation_id)
