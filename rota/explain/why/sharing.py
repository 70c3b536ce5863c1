"""What the queues' shares and the holds on nodes mean for a job, a victim or a node."""

from collections.abc import Iterator

from rota.explain.results import Finding
from rota.explain.views import spelt_out
from rota.explain.wording.codes import shares_clause
from rota.explain.wording.words import listed, moment
from rota.projections import events as ev
from rota.projections.model.allocations import Allocation
from rota.projections.model.job_state import JobState
from rota.projections.model.node_state import NodeState
from rota.projections.model.state import State
from rota.scheduler.rules.holds import MOST_HOLDS, covers, gives_way_to, held_for, holds_against
from rota.scheduler.rules.shares import TOLERANCE, may_claim, queue_shares


def of_hold(state: State, job: JobState, position: int | None) -> Finding:
    if (hold := job.hold) is None:
        text = "Room is held for it: later work of no higher priority waits until it is placed."
        return Finding("room_held", text, position)
    nodes = [state.nodes[name].spec for name in hold.nodes if name in state.nodes]
    ahead = [e.id for e in holds_against(state, job) if any(covers(e, node) for node in nodes)]
    text = f"Room is held for it on {listed(hold.nodes)}, against later work of no higher priority"
    if ahead:
        text += f", once {listed(ahead)} has had its turn there"
    if hold.start is not None:
        when = "no sooner than" if ahead else "by"
        text += f"; going by time limits, it is expected to start {when} {moment(hold.start)}"
    elif not ahead:
        text += "; no start can be told, as work in its way has no time limit"
    facts = {"nodes": list(hold.nodes), "expected_start": spelt_out(hold.start), "behind": ahead}
    return Finding("room_held", f"{text}.", position, facts)


def awaiting_hold(job: JobState) -> Finding:
    text = (
        f"It has waited long enough for a hold, but {MOST_HOLDS} jobs of the queue "
        f"{job.spec.queue} that go before it have one, and that is the most."
    )
    return Finding("awaits_hold", text, facts={"queue": job.spec.queue})


def of_share(state: State, job: JobState) -> Iterator[Finding]:
    """Why a job that lacks room takes none for its queue."""
    shares = queue_shares(state) if may_claim(state, job.spec) else {}
    if len(shares) < 2 or (own := shares.get(queue := job.spec.queue)) is None:
        return
    above = [name for name, each in shares.items() if each.share > each.due + TOLERANCE]
    text = f"The queue {queue} has {own.share:.1%} of the cluster and is due {own.due:.1%}"
    if own.share >= own.due - TOLERANCE:
        code, text = "has_its_share", f"{text}, so it takes no room from others."
    elif not above:
        code, text = "below_its_share", f"{text}, but no other queue is above its share."
    else:
        code = "below_its_share"
        text += (
            f", but {listed(above)} cannot spare the room: a victim must be preemptible, of no "
            "higher priority, and leave its queue its share."
        )
    facts = {"queue": queue, "share": own.share, "due": own.due, "above": above}
    yield Finding(code, text, facts=facts)


def of_victim(position: int, event: ev.AllocationPreempted) -> Finding | None:
    """None if it was preempted by priority."""
    text = f"{event.allocation} was preempted by {event.by_job}"
    facts = {"allocation": event.allocation, "by_job": event.by_job}
    if event.shares is not None:
        text += f" for a fair share: {shares_clause(event.shares)}."
        return Finding("preempted", text, position, {**facts, "shares": spelt_out(event.shares)})
    if event.was_backfill:
        text += f", since it was backfill on {event.node}, and that job could start."
        return Finding("preempted", text, position, {**facts, "was_backfill": True})
    return None


def of_backfill(state: State, run: Allocation) -> Iterator[Finding]:
    holders = (state.jobs[id] for id in run.backfills if id in state.holds)
    if jobs := [each.id for each in holders if gives_way_to(state, each, run)]:
        text = (
            f"{run.id} is backfill: {run.node} is held for {listed(jobs)}, which preempts it if "
            "nothing else is in the way."
        )
        yield Finding("backfill", text, run.position, {"allocation": run.id, "jobs": jobs})


def of_node(state: State, node: NodeState) -> Iterator[Finding]:
    for job in (each for id in state.holds if covers(each := state.jobs[id], node.spec)):
        kind = "gang" if job.spec.gang else "job"
        text = f"Its room is held for the {kind} {job.id}, against later work that ranks no higher"
        if start := job.hold.start if job.hold else None:
            text += f", unless that has ended by {moment(start)}"
        yield Finding(held_for(job).check.value, f"{text}.", facts={"job": job.id})
