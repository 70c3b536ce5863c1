"""Letting a job start, or giving it up, as its dependencies end and its times come."""

from itertools import islice

from rota.projections import events
from rota.projections.model.job_state import GivenUp
from rota.projections.model.reasons import Reason, Trigger
from rota.scheduler.reactions.stopping import give_up
from rota.scheduler.reactions.triggers import resume
from rota.scheduler.rules.dependencies import is_met, let_down
from rota.scheduler.transaction import Transaction

# How many dependents one commit tells. A timer tells the rest, so that the loop stays free.
DEPENDENTS_AT_ONCE = 32


def tell_dependents(tx: Transaction, job_id: str, most: int | None) -> list[str]:
    """If the job has ended, pass that on to the oldest of those that wait for it, and name them."""
    waiting = tx.state.dependents.get(job_id)
    if waiting is None or (ended := tx.state.jobs[job_id]).outcome is None:
        return []
    told, cause = [id for _, id in islice(waiting, most)], ended.finished_position
    for id in told:
        _, dependency = tx.state.jobs[id].dependency_on(job_id)
        if is_met(dependency.when, ended.outcome):
            met = tx.emit(events.DependencyMet(id, dependency=job_id, met_at=cause), cause)
            if not tx.state.jobs[id].is_gated:
                resume(tx, id, Trigger.DEPENDENCIES_MET, met)
        else:
            give_up(tx, id, let_down(dependency), cause)
    return told


def start_on_time(tx: Transaction, job_id: str) -> None:
    cause = tx.state.jobs[job_id].changed_position
    resume(tx, job_id, Trigger.START_TIME, tx.emit(events.StartTimeReached(job_id), cause))


def expire_if_due(tx: Transaction, job_id: str) -> bool:
    job = tx.state.jobs[job_id]
    if job.expires_at is None or job.expires_at > tx.now or job.given_up or job.stopped:
        return False
    give_up(tx, job_id, GivenUp(Reason.EXPIRED), job.changed_position)
    return True
