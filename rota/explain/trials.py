"""What Rota's own scheduler would make of a job. Nothing comes of these plans."""

from rota.projections.model.evaluations import Evaluation
from rota.projections.model.job_state import JobState
from rota.projections.model.plans import Plan
from rota.projections.model.reasons import Trigger
from rota.projections.model.state import State
from rota.scheduler.builtin.scheduler import BuiltinScheduler
from rota.scheduler.contract import PlanRequest


async def trial_plan(state: State, job: JobState) -> Plan:
    evaluation = Evaluation(
        id="trial",
        job=job.id,
        trigger=Trigger.REQUESTED,
        created_at=state.time,
        requested_position=state.position,
        changed_position=state.position,
    )
    request = PlanRequest(state=state, evaluation=evaluation, now=state.time)
    return await BuiltinScheduler().plan(request)
