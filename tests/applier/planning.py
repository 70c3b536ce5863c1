"""Plans that are written by hand, and put straight to the applier."""

from rota import events
from rota.scheduler import Placement, Plan, PlanRequest
from rota.scheduler.applier.plans import apply_plan
from tests.handmade import only
from tests.support import Scripted


def on(node="n1", index=0, **options):
    return Placement(**{"group": "main", "index": index, "node": node, **options})


def request_for(log, job, **options):
    """What a scheduler would be asked now. The log may go on before the plan is applied."""
    id = log.state.job(job).evaluation or log.evaluate(job)
    return PlanRequest(
        state=log.state, evaluation=log.state.evaluations[id], now=log.now, **options
    )


class Answer:
    """The events of a plan's commit."""

    def __init__(self, happened):
        self.events = happened
        self.kinds = [type(each).__name__ for each in happened]
        self.refusals = [r for each in self.all(events.PlanRejected) for r in each.refusals]
        self.misfits = [each.misfit for each in self.refusals]
        self.checks = [each.check for each in self.misfits]
        self.placed = self.all(events.AllocationPlaced)

    def all(self, kind):
        return only(kind, self.events)

    def one(self, kind):
        (event,) = self.all(kind)
        return event


def propose(log, job, *placements, **parts):
    """`job` is an id, or a request that was made earlier."""
    request = request_for(log, job) if isinstance(job, str) else job
    plan = Plan(**{"position": request.state.position, "placements": placements, **parts})
    return Answer(log.decide(apply_plan, request, plan, Scripted()))
