"""A log that is written by hand, and audited a commit at a time."""

from rota import events
from rota.audit.invariants import Invariants
from rota.scheduler import Placement, Plan
from tests.handmade import Log


class Audited(Log):
    """Only what goes through `commit` is audited. The rest is taken on trust."""

    def commit(self, *happened, audit=None):
        """The codes of the breaches. An event may be a function, to be made when its turn comes."""
        audit, self.found = audit or Invariants(self.state), []
        for number, event in enumerate(happened, 1):
            before, event = self.state, event() if callable(event) else event
            self.add(event)
            self.found += audit.check(
                before, event, self.state, ends_commit=number == len(happened)
            )
        return [each.code for each in self.found]

    def proposal(self, job, *placements):
        plan = Plan(position=self.state.position, placements=placements)
        made = {"scheduler": "s", "scheduler_version": "1", "decided_at": self.now}
        return events.PlanProposed(job, "e1", plan=plan, **made)

    def planned(self, job, node="n1", index=0, *, group="main", first=(), audit=None, **fields):
        """Audit one placement, under a plan that asks for it, after the events in `first`."""
        wish = Placement(group=group, index=index, node=node, evicts=fields.get("waits_for", ()))

        def placement():
            return self.placement(job, node, index, group=group, **fields)

        return self.commit(self.proposal(job, wish), *first, placement, audit=audit)

    @property
    def said(self):
        (violation,) = self.found
        return violation.message
