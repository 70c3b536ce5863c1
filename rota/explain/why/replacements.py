"""Whether an allocation is replaced, and when."""

from rota.explain.lookup.records import last_position, latest, position_of
from rota.explain.results import Finding
from rota.explain.views import spelt_out
from rota.explain.wording import codes
from rota.explain.wording.sentences import sentence
from rota.explain.wording.words import moment
from rota.projections import events as ev
from rota.projections.model.allocations import Allocation, AllocationStatus, DesiredStatus, Slot
from rota.projections.model.evaluations import EvaluationStatus
from rota.projections.model.job_state import JobState
from rota.projections.model.jobs import JobType, runs_on_every_node, runs_to_completion
from rota.projections.model.state import State
from rota.projections.reading.log_reader import LogReader
from rota.scheduler.commands.timers import Kind, retirement
from rota.scheduler.rules.slots import fills_slot, gang_is_waiting, held_by_deployment

_DECISIONS = (ev.RescheduleDecided, ev.PreemptionRetryDecided)


async def findings(
    log: LogReader, state: State, job: JobState, allocation: Allocation, *, retired: bool
) -> list[Finding]:
    """`retired` says that the job has left since `state`, so nothing more will be done for it."""
    id, facts = allocation.id, {"allocation": allocation.id}
    if (successor := allocation.replaced_by) is not None:
        facts |= {"replaced_by": successor}
        return [
            Finding("replaced", f"{id} was replaced by {successor}.", position_of(successor), facts)
        ]
    if allocation.slot is Slot.DENIED:
        return [
            Finding("not_replaced", sentence(r.event), r.position, spelt_out(r.event))
            for r in await latest(log, state.position, _DECISIONS, allocation=id)
        ]
    if allocation.slot is Slot.RELEASED:
        return await _released(log, state, allocation)
    if _leaves_a_gap(job, allocation):
        if retired:
            text = f"{id} was never replaced: the job was retired before it was evaluated again."
            return [Finding("not_replaced", text, facts=facts)]
        if is_stranded(state, allocation):
            text = (
                f"{id} is not moved: a {job.spec.type} job has one for each node, "
                f"and {allocation.node} takes no work."
            )
            return [Finding("not_moved", text, facts=facts | {"node": allocation.node})]
    if allocation.slot is Slot.OWED:
        code, clause = _delay(state, job, allocation)
        position = await last_position(log, state.position, _DECISIONS, allocation=id)
        facts |= {"due_at": spelt_out(allocation.due_at)}
        return [Finding(code, f"The replacement of {id} {clause}.", position, facts)]
    if allocation.is_live:
        return []
    code, clause = _ended_by_itself(job, allocation)
    return [Finding(code, f"{id} {clause}.", facts=facts)]


def is_stranded(state: State, allocation: Allocation) -> bool:
    """Whether only its own node could run its successor, and that node takes no work."""
    node = state.nodes.get(allocation.node)
    return runs_on_every_node(state.jobs[allocation.job].spec) and not (node and node.takes_work)


def _leaves_a_gap(job: JobState, allocation: Allocation) -> bool:
    if allocation.slot is Slot.OWED:
        return True
    is_refilled = job.spec.type is JobType.SYSTEM or not fills_slot(job, allocation)
    return is_refilled and not allocation.is_live


def _delay(state: State, job: JobState, allocation: Allocation) -> tuple[str, str]:
    if held_by_deployment(job, allocation):
        if job.deployment and job.deployment.is_running:
            return "held_by_deployment", "waits for its deployment, which is still running"
        return "held_by_deployment", "is held back until a new version, as its deployment failed"
    if allocation.due_at is not None and allocation.due_at > state.time:
        return "replacement_delayed", f"is due at {moment(allocation.due_at)}"
    if job.spec.gang and gang_is_waiting(job, state.allocations(job.id), state.time):
        return "gang_waiting", "waits for another member of its gang, which may not run yet"
    evaluation = state.evaluations.get(job.evaluation or "")
    if evaluation is None and runs_to_completion(job.spec):
        due = retirement(state, Kind.JOB, job.id)
        deadline = f", at {moment(due)}" if due else ""
        clause = "is placed only if the job is evaluated again before it is retired"
        return "replacement_owed", clause + deadline
    if evaluation is None:
        return "replacement_owed", "is owed, and is placed when the job is next evaluated"
    if evaluation.status is EvaluationStatus.BLOCKED:
        return "replacement_blocked", "is due, and waits for room"
    return "replacement_pending", f"is due, and waits for evaluation {evaluation.id} to run"


async def _released(log: LogReader, state: State, allocation: Allocation) -> list[Finding]:
    kinds = (ev.AllocationReleased, ev.AllocationStopped)
    records = await latest(log, state.position, kinds, allocation=allocation.id)
    reason = str(getattr(records[0].event, "reason", "") if records else allocation.reason or "")
    because = f", as {codes.reason_clause(reason)}" if reason else ""
    text = f"No replacement is owed for {allocation.id}{because}."
    facts = {"allocation": allocation.id, "reason": reason or None}
    return [Finding("not_needed", text, records[0].position if records else None, facts)]


def _ended_by_itself(job: JobState, allocation: Allocation) -> tuple[str, str]:
    if _leaves_a_gap(job, allocation):
        return "vacant", "ended, and its place is filled again when the job is next evaluated"
    if allocation.status is AllocationStatus.COMPLETE and allocation.desired is DesiredStatus.RUN:
        return "done", "has done its work, and needs no replacement"
    if runs_on_every_node(job.spec):
        return "not_replaced", f"will not be replaced: {job.spec.type} jobs are not rescheduled"
    return "not_replaced", "ended, and no replacement is owed"
