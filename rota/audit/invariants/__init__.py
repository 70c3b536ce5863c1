"""What must hold in every log, whichever scheduler wrote it.

These rules are a second opinion. They import nothing from `rota.scheduler`, and keep their own
totals, so a mistake in the applier or in the fold's indexes cannot vouch for itself. Each looks
only at what an event touched, so the cost of an event does not grow with the cluster.
"""

from collections.abc import Iterator
from typing import NamedTuple

from rota.audit.invariants import (
    batch_work,
    budgets,
    commits,
    gates,
    lifecycle,
    placements,
    verdicts,
)
from rota.audit.invariants.ledger import Ledger
from rota.audit.invariants.transition import Breaches, Transition
from rota.projections import events
from rota.projections.model.state import State


class Violation(NamedTuple):
    position: int
    code: str
    message: str


class Invariants:
    """Give it each event that follows `start`, in turn, with the states on either side."""

    def __init__(self, start: State | None = None) -> None:
        self._ledger = Ledger()
        self._commit: list[Transition] = []
        for job in start.jobs.values() if start else ():
            self._ledger.note_key(job.id, job.spec.concurrency)
        for allocation in start.allocations() if start else ():
            self._ledger.change(None, allocation)

    def check(
        self, before: State, event: events.Event, after: State, *, ends_commit: bool
    ) -> list[Violation]:
        transition = Transition(before, event, after)
        found = [Violation(after.position, *each) for each in self._check_event(transition)]
        self._commit.append(transition)
        for id in _allocations_changed(before, event):
            self._ledger.change(before.allocations_by_id.get(id), after.allocations_by_id.get(id))
        if isinstance(event, events.JobSubmitted | events.JobRetired):
            job = after.jobs.get(event.job)
            self._ledger.note_key(event.job, job.spec.concurrency if job else None)
        if ends_commit:
            transitions, self._commit = self._commit, []
            found = found or sorted(
                Violation(*each) for each in commits.check(transitions, self._ledger)
            )
        return found

    def _check_event(self, transition: Transition) -> Breaches:
        try:
            yield from lifecycle.check(transition)
            yield from budgets.check(transition)
            yield from verdicts.check(transition)
            yield from gates.check(transition, self._ledger)
            yield from batch_work.check(transition, self._ledger)
            if isinstance(transition.event, events.AllocationPlaced):
                yield from placements.check(
                    transition.before, transition.event, transition.after, self._ledger
                )
        except KeyError as error:
            yield "sequence", f"it refers to {error}, which is not in the state"


def _allocations_changed(before: State, event: events.Event) -> Iterator[str]:
    if isinstance(event, events.AllocationEvent):
        yield event.allocation
    if isinstance(event, events.AllocationPlaced) and event.replaces is not None:
        yield event.replaces
    if isinstance(event, events.DeploymentPromoted):
        yield from event.canaries
    if isinstance(event, events.ResultsRestored):
        yield from (each.id for each in event.runs)
    if isinstance(event, events.JobRetired):
        yield from (each.id for each in before.allocations(event.job))
