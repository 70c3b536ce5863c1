"""Why a job waits: for a node, for its turn, or for an evaluation to be tried again."""

from collections.abc import Iterator

from rota.explain import unplaced
from rota.explain.codes import TRIGGERS
from rota.explain.lookup import last_position
from rota.explain.results import Finding
from rota.explain.views import spelt_out
from rota.explain.words import moment
from rota.projections import events as ev
from rota.projections.model.evaluations import Evaluation, EvaluationStatus
from rota.projections.model.job_state import JobState
from rota.projections.model.reasons import Trigger
from rota.projections.model.state import State
from rota.projections.reading.log_reader import LogReader


async def findings(log: LogReader, state: State, job: JobState) -> list[Finding]:
    found = await unplaced.findings(log, state, job)
    if (evaluation := state.evaluations.get(job.evaluation or "")) is not None:
        found += _evaluation(state, job, evaluation)
    for id in job.follow_ups:
        follow_up = state.evaluations[id]
        if follow_up.trigger is Trigger.FAILED_FOLLOW_UP and follow_up.wait_until:
            text = f"Its last evaluation failed; the next try is at {moment(follow_up.wait_until)}."
            found.append(Finding("evaluation_failed", text, follow_up.requested_position))
    if job.id in state.holds:
        position = await last_position(log, state.position, [ev.RoomHeld], job=job.id)
        text = "Room is held for it: later work of no higher priority waits until it is placed."
        found.append(Finding("room_held", text, position))
    return found


def _evaluation(state: State, job: JobState, evaluation: Evaluation) -> Iterator[Finding]:
    facts = {"evaluation": evaluation.id, "since": spelt_out(evaluation.blocked_since)}
    if state.config.paused:
        yield Finding("paused", "Scheduling is paused in the settings, so no evaluation runs.")
    if evaluation.status is EvaluationStatus.PENDING:
        text = f"Evaluation {evaluation.id} waits for its turn, as {TRIGGERS[evaluation.trigger]}."
        yield Finding("evaluation_pending", text, evaluation.requested_position, facts)
    elif evaluation.blocked_since is not None:
        text = f"It has been blocked since {moment(evaluation.blocked_since)}, and wakes by itself"
        if job.spec.gang and evaluation.wait_until is not None:
            text += f"; from {moment(evaluation.wait_until)}, room may be held for the gang"
        yield Finding("blocked", f"{text}.", evaluation.changed_position, facts)
