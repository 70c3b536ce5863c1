"""What Rota's own scheduler would make of a job. Nothing comes of these plans."""

from rota.projections.evaluations import Evaluation
from rota.projections.job_state import JobState
from rota.projections.plans import Plan
from rota.projections.reasons import Trigger
from rota.projections.state import State
from rota.scheduler.builtin import BuiltinScheduler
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
