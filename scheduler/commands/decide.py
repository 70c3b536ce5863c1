"""The one door: every change is a command that is decided here."""

from rota.projections.model.receipts import Receipt
from rota.scheduler.reactions.drains import advance_drains
from rota.scheduler.reactions.gates import DEPENDENTS_AT_ONCE, tell_dependents
from rota.scheduler.reactions.holds import review_holds
from rota.scheduler.reactions.outcomes import finish_if_dead
from rota.scheduler.transaction import Command, Transaction


def decide(tx: Transaction, command: Command) -> Receipt:
    """Run the command, and then what follows from any change."""
    job_id = command(tx)
    if tx.events:
        if tx.state.draining:
            advance_drains(tx)
        if tx.state.holds or tx.state.hold_lines:
            review_holds(tx)
        concerned, to_tell = list(tx.touched.jobs), DEPENDENTS_AT_ONCE
        for id in concerned:  # it grows as it is walked
            finish_if_dead(tx, id)
            if id in tx.state.dependents:
                concerned += (told := tell_dependents(tx, id, to_tell))
                to_tell -= len(told)
    job = None if job_id is None else tx.state.jobs.get(job_id)
    return Receipt(tx.state.position, bool(tx.events), job_id, job.version if job else None)
