"""Whether a plan may take another job's room: by priority, from backfill, or for a fair share."""

from collections.abc import Sequence
from functools import cached_property

from rota.projections import events
from rota.projections.model.allocations import Allocation
from rota.projections.model.job_state import JobState
from rota.projections.model.reasons import Check, Misfit
from rota.projections.model.resources import total
from rota.scheduler.reactions.retries import charge_preemption
from rota.scheduler.reactions.stopping import about
from rota.scheduler.rules import shares
from rota.scheduler.rules.holds import gives_way_to
from rota.scheduler.rules.queues import share_of
from rota.scheduler.rules.victims import yields_to
from rota.scheduler.transaction import Transaction


class Evictor:
    """For one plan. What is due to the queues is as it was before that."""

    def __init__(self, tx: Transaction, job: JobState) -> None:
        self._tx, self._job = tx, job

    def may_name(self, victim: Allocation) -> bool:
        """Whether it is of a kind that the job may evict."""
        state, spec = self._tx.state, self._job.spec
        for_share = shares.may_claim(state, spec) and shares.may_reclaim(state, spec, victim)
        return for_share or self._yields(victim)

    def check_shares(self, awaited: Sequence[Allocation]) -> Misfit | None:
        """For all that one placement waits for, taken together."""
        state, spec = self._tx.state, self._job.spec
        victims = [each for each in awaited if each.is_active and each.job != spec.id]
        if not (claimed := [each for each in victims if not self._yields(each)]):
            return None
        # A gang claims its room as one.
        floors = shares.floors_for(self._tx.before if spec.gang else state, self._due, spec.queue)
        if floors is None:
            return Misfit(Check.VICTIM, "its own queue has its share", holder=claimed[0].id)
        for victim in claimed:
            if not shares.is_above(state, self._due, victim.queue):
                return Misfit(Check.VICTIM, "its queue is not above its share", holder=victim.id)
            units = {
                each.job if state.jobs[each.job].spec.gang else (each.id,): each
                for each in victims
                if each.queue == victim.queue
            }
            lost = total(shares.lost_with(state, each) for each in units.values())
            if not shares.can_spare(state, floors, victim.queue, lost):
                return Misfit(Check.VICTIM, "its queue would be below its share", holder=victim.id)
        return None

    def evict(self, id: str) -> None:
        tx, job = self._tx, self._job
        if not (victim := tx.state.allocations_by_id[id]).is_active:
            return
        preempted = events.AllocationPreempted(
            *about(victim),
            by_job=job.id,
            shares=None if self._yields(victim) else self._shares(victim.queue),
            was_backfill=gives_way_to(tx.state, job, victim),
        )
        position = tx.emit(preempted)
        charge_preemption(tx, tx.state.allocations_by_id[id], position)

    @cached_property
    def _due(self) -> shares.Due:
        return shares.due_shares(self._tx.before, self._job.spec.queue)

    def _yields(self, victim: Allocation) -> bool:
        return yields_to(self._tx.state, self._job, victim)

    def _shares(self, queue: str) -> events.ShareTaken:
        state, own = self._tx.state, self._job.spec.queue
        share, by_share = (share_of(state, shares.use_of(state, each)) for each in (queue, own))
        due, by_due = self._due[queue], self._due[own]
        return events.ShareTaken(
            queue, round(share, 6), round(due, 6), own, round(by_share, 6), round(by_due, 6)
        )
