"""Rules for the state after a whole commit. Within one, they may be broken for a moment."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rota.audit.invariants import batch_work, gates, sharing, verdicts
from rota.audit.invariants.ledger import Ledger
from rota.audit.invariants.placements import reserved_ports
from rota.audit.invariants.transition import Breaches, Transition
from rota.projections import events
from rota.projections.model.allocations import AllocationStatus, Slot
from rota.projections.model.job_state import JobState, is_erased
from rota.projections.model.jobs import is_array, runs_on_every_node
from rota.projections.model.node_state import NodeStatus
from rota.projections.model.resources import POOLED
from rota.projections.model.state import State

_PLANNED = (events.AllocationPlaced, events.AllocationPreempted, events.AllocationUpdated)
_RETRY_VERDICTS = (events.RescheduleDecided, events.PreemptionRetryDecided)


def check(transitions: Sequence[Transition], ledger: Ledger) -> Iterator[tuple[int, str, str]]:
    """Each breach comes with the position of the event that is most to blame."""
    state, first = transitions[-1].after, transitions[0].event
    placed = [
        transition.event
        for transition in transitions
        if isinstance(transition.event, events.AllocationPlaced)
    ]
    awaited = {id for each in placed for id in each.waits_for}
    jobs: dict[str, int] = {}
    nodes: dict[str, int] = {}
    for _, event, after in transitions:
        if isinstance(event, _PLANNED) and not isinstance(first, events.PlanProposed):
            yield after.position, "unplanned", f"no plan asks for this {type(event).__name__}"
        yield from _at(after.position, _check_outcome(state, event, awaited, ledger))
        if isinstance(event, events.JobEvent):
            jobs[event.job] = after.position
        if isinstance(event, events.NodeEvent | events.AllocationEvent):
            nodes[event.node] = after.position
    for id, position in jobs.items():
        yield from _at(position, _check_job(state, id, ledger))
    for name, position in nodes.items():
        yield from _at(position, _check_node(state, name, ledger))
    for rules in (gates, batch_work, verdicts, sharing):
        yield from _at(transitions[0].after.position, rules.check_commit(transitions))
    if isinstance(first, events.PlanProposed):
        yield from _check_plan(first, transitions)
        if placed and (job := state.jobs.get(first.job)) and job.spec.gang:
            yield from _at(transitions[0].after.position, _check_gang(state, job))


def _at(position: int, breaches: Breaches) -> Iterator[tuple[int, str, str]]:
    return ((position, *each) for each in breaches)


def _check_outcome(
    state: State, event: events.Event, awaited: set[str], ledger: Ledger
) -> Breaches:
    if isinstance(event, events.AllocationPlaced):
        yield from _check_place(state, event, ledger)
    elif isinstance(event, events.AllocationPreempted) and event.allocation not in awaited:
        yield "preemption", f"{event.allocation} is preempted, and nothing waits for its room"
    elif isinstance(event, _RETRY_VERDICTS):
        allocation, job = state.allocations_by_id.get(event.allocation), state.jobs.get(event.job)
        owed = allocation is not None and allocation.slot is Slot.OWED
        if (
            owed
            and job
            and not (job.evaluation or job.follow_ups or job.is_gated or is_erased(job))
        ):
            yield "forgotten", f"{event.allocation} is owed a replacement that nothing will place"
    elif isinstance(event, events.NodeRegistered):
        yield from _check_collisions(state, event.node)


def _check_place(state: State, placed: events.AllocationPlaced, ledger: Ledger) -> Breaches:
    new, job = state.allocations_by_id.get(placed.allocation), state.jobs.get(placed.job)
    if new is None or job is None:
        return
    per_node, group = runs_on_every_node(job.spec), job.spec.group(new.group)
    if ledger.namesakes(new, per_node=per_node) > 1:
        yield "duplicate", f"{new.id} is placed while another allocation runs as {new.name}"
    adds_one = not (per_node or new.canary or new.replaces)
    if adds_one and ledger.seated(job.id, new.group) > (count := group.count if group else 0):
        yield "count", f"{new.id} takes group {new.group!r} past its count of {count}"
    for id in new.waits_for:
        if (other := state.allocations_by_id.get(id)) and other.is_active:
            yield "waits_for", f"{new.id} waits for {id}, which nothing has told to stop"


def _check_collisions(state: State, name: str) -> Breaches:
    if (node := state.nodes.get(name)) is None or node.colliding_ports:
        return
    for holder in state.holders(name):
        for binding in holder.claim.ports:
            if binding.port in reserved_ports(node.spec, binding.address):
                yield "port", f"the collision on port {binding.port} of {name!r} goes unnoticed"


def _check_job(state: State, id: str, ledger: Ledger) -> Breaches:
    job, counted = state.jobs.get(id), (ledger.live_of(id), ledger.active_of(id))
    if counted != ((job.live, job.active) if job else (0, 0)):
        yield "totals", f"the state miscounts the allocations of job {id!r}"
    if job and (job.stopped or job.outcome or job.given_up) and ledger.active_of(id):
        yield "stopped_job", f"job {id!r} is over, and still has allocations that are meant to run"
    if (
        job
        and not (job.stopped or job.given_up)
        and is_array(job.spec)
        and batch_work.failed_too_often(job, ledger)
    ):
        yield "max_failures", f"job {id!r} goes on past its max_failures"


def _check_node(state: State, name: str, ledger: Ledger) -> Breaches:
    node, use = state.nodes.get(name), state.use(name)
    agree = all(use.held.of(each) == ledger.held(name, each.word) for each in POOLED)
    if not agree or len(use.holders) != ledger.live_on(name):
        yield "totals", f"the state miscounts what is held on {name!r}"
    if node is None or node.status is not NodeStatus.READY:
        for each in state.holders(name):
            if node is None or each.status is not AllocationStatus.UNKNOWN:
                yield "closed_node", f"{each.id} is still {each.status} on {name!r}, which is gone"


def _check_plan(
    proposed: events.PlanProposed, transitions: Sequence[Transition]
) -> Iterator[tuple[int, str, str]]:
    """What was committed is what was planned, or a part of it with the refusal on record."""
    plan, refused = proposed.plan, False
    left = Counter((proposed.job, each.group, each.index, each.node) for each in plan.placements)
    victims = {id for each in plan.placements for id in each.evicts}
    for _, event, after in transitions:
        if isinstance(event, events.AllocationPlaced):
            left[where := (event.job, event.group, event.index, event.node)] -= 1
            if left[where] < 0:
                yield after.position, "unplanned", f"{event.allocation} is not in its plan"
        elif isinstance(event, events.AllocationPreempted) and event.allocation not in victims:
            yield after.position, "unplanned", f"its plan does not evict {event.allocation}"
        refused = refused or isinstance(event, events.PlanRejected)
    if not refused and left.total() > 0:
        yield transitions[0].after.position, "unplanned", "a placement is neither made nor refused"


def _check_gang(state: State, job: JobState) -> Breaches:
    whole = sum(each.slot is Slot.HELD for each in state.allocations(job.id))
    if whole < (size := sum(group.count for group in job.spec.groups)):
        yield "gang", f"only {whole} of the {size} members of the gang {job.id!r} are placed"
