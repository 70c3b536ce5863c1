"""Rules for evictions for a fair share, for holds, and for the backfill on held nodes."""

from collections.abc import Sequence
from fractions import Fraction

from rota.audit.invariants.transition import Breaches, Transition
from rota.projections import events
from rota.projections.model.durations import kept
from rota.projections.model.job_state import JobState
from rota.projections.model.jobs import JobType, runs_on_every_node
from rota.projections.model.resources import NO_LIMIT, NOTHING, Resources, queue_limit
from rota.projections.model.state import State

_TOLERANCE = 1e-9
_AS_RECORDED = 1e-6


def check_commit(transitions: Sequence[Transition]) -> Breaches:
    """What is due to the queues, and whose holds go first, is as it was before the commit."""
    start, due = transitions[0].before, dict[str, float]()
    last = start  # the state before the victims of the next placement
    pushed: dict[str, tuple[str, float]] = {}  # their queues: a victim, and what must be left
    for before, event, after in transitions:
        if isinstance(event, events.AllocationPreempted) and event.shares is not None:
            winner = before.jobs[event.by_job]
            due = due or _due(start, winner.spec.queue)
            own = start if winner.spec.gang else before
            yield from _check_claim(own, last, before, event, event.shares, due)
            queue = before.allocations_by_id[event.allocation].queue
            pushed[queue] = event.allocation, _floor(own, due, winner.spec.queue, queue)
        elif isinstance(event, events.AllocationPreempted) and event.was_backfill:
            yield from _check_backfill_evicted(before, event)
        elif isinstance(event, events.JobGivenUp):  # its own `max_failures` stops the rest of it
            for each in before.allocations(event.job) if pushed else ():
                pushed.pop(each.queue, None)
        elif isinstance(event, events.AllocationPlaced):
            for queue, (victim, floor) in pushed.items():
                if _share(before, queue) < floor - _TOLERANCE:
                    yield "fair_share", f"evicting {victim} pushes {queue!r} below its share"
            pushed, last = {}, after
            if start.holds:
                yield from _check_held(start, event, after)
        elif isinstance(event, events.RoomHeld) and event.hold is not None:
            yield from _check_patience(after, after.jobs[event.job])


def _floor(state: State, due: dict[str, float], claimant: str, queue: str) -> float:
    """A queue keeps what is due to it, but only its fair share from one that lacks its own."""
    weights = {name: _weight(state, name) for name in due}
    whole = sum(weights.values())
    is_short = _share(state, claimant) < weights[claimant] / whole - _TOLERANCE
    return float(weights[queue] / whole) if is_short else due[queue]


def _check_claim(
    claimed_at: State,
    placed_at: State,
    state: State,
    event: events.AllocationPreempted,
    recorded: events.ShareTaken,
    due: dict[str, float],
) -> Breaches:
    victim, winner = state.jobs[event.job].spec, state.jobs[event.by_job].spec
    queue, own = state.allocations_by_id[event.allocation].queue, winner.queue
    takes = f"job {winner.id!r} takes the room of {event.allocation} for a fair share"
    if not state.config.preemption.fair_share or runs_on_every_node(winner):
        yield "fair_share", f"{takes}, which it may not"
    elif not victim.preemptible or victim.priority > winner.priority or runs_on_every_node(victim):
        yield "fair_share", f"{takes}, to which that does not yield"
    elif _share(claimed_at, own) >= due[own] - _TOLERANCE:
        yield "fair_share", f"{takes}, though {own!r} has its share"
    elif _share(placed_at, queue) <= due[queue] + _TOLERANCE:
        yield "fair_share", f"{takes}, though {queue!r} is not above its share"
    else:
        said = (recorded.share, recorded.due, recorded.by_share, recorded.by_due)
        true = (_share(state, queue), due[queue], _share(state, own), due[own])
        differ = any(abs(a - b) > _AS_RECORDED for a, b in zip(said, true, strict=True))
        if differ or (recorded.queue, recorded.by_queue) != (queue, own):
            yield "fair_share", f"{takes}, and records other shares than the queues have"


def _check_backfill_evicted(state: State, event: events.AllocationPreempted) -> Breaches:
    run, holder = state.allocations_by_id[event.allocation], state.jobs[event.by_job]
    spec, held = state.jobs[run.job].spec, holder.hold is not None and run.node in holder.hold.nodes
    yields = spec.preemptible and spec.priority <= holder.spec.priority
    if not (held and yields and holder.id in run.backfills):
        yield "hold", f"job {holder.id!r} preempts {run.id}, which is no backfill of its"


def _check_held(start: State, placed: events.AllocationPlaced, after: State) -> Breaches:
    """A hold that names no nodes is checked only by deciding the plans again."""
    job, ahead = after.jobs[placed.job], set[str]()
    group = job.spec_of(placed.version).group(placed.group)
    for holder in (start.jobs[id] for id in start.holds):
        hold = holder.hold
        if hold is None or placed.node not in hold.nodes or not _goes_before(start, holder, job):
            continue
        ahead.add(holder.id)
        limit = kept(group.time_limit) if group and job.spec.preemptible else None
        if group is None or limit is None or hold.start is None:
            yield "hold", f"{placed.allocation} takes a node that is held for {holder.id!r}"
        elif after.time + limit + max(task.kill_timeout for task in group.tasks) > hold.start:
            yield "hold", f"{placed.allocation} may not have ended when {holder.id!r} could start"
    if ahead != set(placed.backfills):
        yield "hold", f"{placed.allocation} does not yield to the jobs that its node is held for"


def _goes_before(state: State, holder: JobState, job: JobState) -> bool:
    theirs, ours = holder.spec, job.spec
    if ours.type is JobType.SYSTEM or theirs.priority != ours.priority:
        return ours.type is not JobType.SYSTEM and theirs.priority > ours.priority
    if theirs.queue != ours.queue:
        due = _due(state, ours.queue)
        above = [_share(state, e) > due.get(e, 0) + _TOLERANCE for e in (theirs.queue, ours.queue)]
        if above[0] != above[1]:
            return above[1]
    return holder.queued_position < job.queued_position


def _check_patience(state: State, job: JobState) -> Breaches:
    config, evaluation = state.config, state.evaluations.get(job.evaluation or "")
    since = None if evaluation is None else evaluation.blocked_since or state.time
    stated = (kept(config.patience), config.gang_patience if job.spec.gang else None)
    if since is None or not any(e is not None and state.time - since >= e for e in stated):
        yield "hold", f"job {job.id!r} gets a hold before it has waited long enough"


def _due(state: State, claimant: str) -> dict[str, float]:
    """In exact fractions, and round by round: each gives away what the last one left over."""
    weights, demands = dict[str, Fraction](), dict[str, Fraction]()
    for name in {claimant, *state.queue_use, *state.queue_waiting}:
        queue = state.config.queues.get(name)
        wanted = state.queue_use.get(name, NOTHING).plus(state.queue_waiting.get(name, NOTHING))
        weights[name] = _weight(state, name)
        demands[name] = _cost(state, wanted.within(queue_limit(queue) if queue else NO_LIMIT))
    adjusted, hungry = dict[str, Fraction](), set(weights)
    while hungry:
        rate = (1 - sum(adjusted.values())) / sum((weights[name] for name in hungry), Fraction())
        sated = {name for name in hungry if demands[name] <= rate * weights[name]}
        adjusted |= {name: min(demands[name], rate * weights[name]) for name in sated or hungry}
        hungry -= sated or hungry
    whole = sum(weights.values())
    return {name: float(max(weights[name] / whole, adjusted[name])) for name in weights}


def _weight(state: State, name: str) -> Fraction:
    queue = state.config.queues.get(name)
    return Fraction(queue.weight if queue else 1)


def _share(state: State, queue: str) -> float:
    return float(_cost(state, state.queue_use.get(queue, NOTHING)))


def _cost(state: State, size: Resources) -> Fraction:
    pairs = zip(size.amounts(), state.capacity.amounts(), strict=True)
    return max((Fraction(part, whole) for part, whole in pairs if whole), default=Fraction())
