"""`why` on a recording of Nomad. It tells Nomad's own evidence, and runs none of Rota's checks."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, cast

from msgspec.structs import replace

from rota.explain.lookup import recording
from rota.explain.lookup.records import backwards, latest, placement_record
from rota.explain.results import Finding
from rota.explain.views import spelt_out
from rota.explain.why import allocations, nodes
from rota.explain.why.steps import StepCollector
from rota.explain.wording import codes
from rota.explain.wording.observations import search_clause, task_clause
from rota.explain.wording.sentences import sentence
from rota.explain.wording.words import counted, listed, moment
from rota.projections import events as ev
from rota.projections import observations as seen
from rota.projections.model.allocations import Allocation, AllocationStatus, DesiredStatus, Slot
from rota.projections.model.deployments import DeploymentStatus
from rota.projections.model.evaluations import EvaluationStatus
from rota.projections.model.job_state import JobState
from rota.projections.model.node_state import NodeStatus
from rota.projections.model.recording import Search
from rota.projections.model.state import State
from rota.projections.reading.log_reader import LogReader
from rota.projections.reading.records import Record

NOT_ON = (
    "this store records Nomad, which counts the nodes that it turns away and never names them; "
    "ask without --not-on for those counts and the scores of the best nodes"
)
_MOST_SITUATIONS, _MOST_GAPS, _MOST_TASK_EVENTS = 3, 3, 5
_TROUBLES = (ev.AllocationFailed, ev.AllocationLost, ev.AllocationPreempted, ev.EvaluationBlocked)
_MILESTONES = (ev.JobSubmitted, ev.JobStopped, ev.JobFinished, ev.DeploymentEvent)
_STOPS = (ev.AllocationStopped, ev.AllocationPreempted, ev.AllocationLost)


async def about_job(
    log: LogReader, state: State, job: JobState, steps: StepCollector
) -> tuple[str, list[Finding]]:
    found = [*await unplaced(log, state, job), *await _deployment(log, state, job)]
    situations = _situations(state, job)
    for alike in situations[:_MOST_SITUATIONS]:
        found += (await about_allocation(log, state, alike[-1], steps))[1]
        if others := len(alike) - 1:
            text = f"{allocations.title(alike[-1])} stands for {counted(others, 'other')} like it."
            found.append(Finding("alike", text, facts={"allocation": alike[-1].id}))
    if rest := sum(map(len, situations[_MOST_SITUATIONS:])):
        text = f"The job has {counted(rest, 'more allocation')}; ask about one by its name."
        found.append(Finding("more_allocations", text, facts={"count": rest}))
    if not situations:
        found += await _last_collected(log, state, job, steps)
    await steps.add_positions(job.life, pin=True)
    for kinds in (_MILESTONES, _TROUBLES):
        await steps.add_latest(kinds, reach=1, job=job.id, after=job.life)
    return _job_summary(state, job), found + await _doubts(
        log, job.life, state.position, job=job.id
    )


async def about_allocation(
    log: LogReader, state: State, allocation: Allocation, steps: StepCollector
) -> tuple[str, list[Finding]]:
    await steps.add_line(allocation.id)
    if allocation.status is AllocationStatus.LOST or allocation.status is AllocationStatus.UNKNOWN:
        await steps.add(
            await latest(log, state.position, [ev.NodeStatusChanged], node=allocation.node)
        )
    stops = await latest(log, state.position, _STOPS, allocation=allocation.id)
    found = [
        *await _choice(log, allocation),
        *await _task_events(log, state, allocation),
        *(_told("stopped", each) for each in stops),
        *succession(state, allocation),
    ]
    if stops and isinstance(stops[0].event, seen.AllocationVanished):
        return sentence(stops[0].event), found
    return allocations.summary(allocation), found


async def about_node(
    log: LogReader, state: State, name: str, steps: StepCollector
) -> tuple[str, list[Finding]]:
    await steps.add_latest([ev.NodeEvent], node=name)
    await steps.add_latest([ev.AllocationPlaced, ev.AllocationEnded, *_STOPS], node=name)
    found, until = [], state.position
    if (node := state.nodes.get(name)) is not None:
        kinds: list[type[ev.Event]] = [ev.NodeStatusChanged]
        if node.status is not NodeStatus.READY:
            found += [_told("not_ready", r) for r in await latest(log, until, kinds, node=name)]
        if not node.eligible:
            kinds = [ev.NodeEligibilityChanged, ev.NodeDrainStarted]
            found += [_told("ineligible", r) for r in await latest(log, until, kinds, node=name)]
        found.append(nodes.use(state, node))
    first = await anext(log.records(node=name))
    return nodes.summary(state, name), found + await _doubts(log, first.position, state.position)


async def doubts_about(log: LogReader, state: State, allocation: Allocation) -> list[Finding]:
    return await _doubts(log, allocation.position, state.position, allocation=allocation.id)


async def _doubts(log: LogReader, begins: int, until: int, **subject: Any) -> list[Finding]:
    """Where the recording knows less than it might, in that stretch."""
    found = []
    if (start := await recording.pieced_together(log, begins)) is not None:
        text = "It was there before the recording began, so its early past is from Nomad's lists."
        found.append(Finding("before_recording", text, start))
    gaps = await recording.gaps(log, begins, until)
    found += [Finding("gap", e.sentence, e.position, spelt_out(e)) for e in gaps[-_MOST_GAPS:]]
    if earlier := len(gaps[:-_MOST_GAPS]):
        text = f"The recording has {counted(earlier, 'earlier gap')} too; `rota verify` lists all."
        found.append(Finding("more_gaps", text, facts={"count": earlier}))
    if subject:
        unread = await latest(log, until, [seen.NotUnderstood], after=begins, **subject)
        found += [_told("not_understood", each) for each in unread]
    return found


def _told(code: str, record: Record) -> Finding:
    return Finding(code, sentence(record.event), record.position, spelt_out(record.event))


def _job_summary(state: State, job: JobState) -> str:
    if not job.spec.groups:
        return f"The job {job.id} is known only from its allocations: its spec was never seen."
    counts = Counter(_standing(each) for alike in _situations(state, job) for each in alike)
    tally = listed((f"{number:,} {word}" for word, number in sorted(counts.items())), most=7)
    stopped = "was stopped, and " if job.stopped else ""
    text = f"Nomad's {job.spec.type} job {job.id} {stopped}is {job.status} at version {job.version}"
    text += f", with {tally}" if tally else ""
    missing = sum(job.unplaced.values())
    return f"{text}; no node was found for {missing:,}." if missing else f"{text}."


def _standing(allocation: Allocation) -> str:
    if allocation.preempted_by is not None:
        return "preempted"
    return "stopped" if allocations.was_cut_short(allocation) else allocation.status.value


def examples(state: State, job: JobState) -> list[Allocation]:
    """The allocations that `about_job` tells of."""
    return [alike[-1] for alike in _situations(state, job)[:_MOST_SITUATIONS]]


def _situations(state: State, job: JobState) -> list[list[Allocation]]:
    """The live allocations and the last of each name, grouped by how they stand, worst first."""
    everything = state.allocations(job.id)
    last = {each.name: each.id for each in everything}
    alike: dict[tuple[object, ...], list[Allocation]] = {}
    for each in everything:
        if each.is_live or last[each.name] == each.id:
            key = (_standing(each), each.desired, each.canary, each.version, each.tracker.total)
            alike.setdefault(key, []).append(each)
    well = ("running", "complete", "stopped")
    return sorted(alike.values(), key=lambda g: (_standing(g[0]) in well, -g[-1].position))


async def _last_collected(
    log: LogReader, state: State, job: JobState, steps: StepCollector
) -> list[Finding]:
    placements = backwards(log, state.position, ev.AllocationPlaced, job=job.id, after=job.life)
    async for _, placed in placements:
        (last,) = await latest(log, state.position, allocation=placed.allocation)
        then = await log.state_at(last.position)
        summary, found = await about_allocation(
            log, then, then.allocation(placed.allocation), steps
        )
        text = f"Nomad has collected its allocations. Of the last: {summary}"
        return [Finding("collected", text, last.position), *found]
    return []


async def unplaced(log: LogReader, state: State, job: JobState) -> list[Finding]:
    found = []
    searched = backwards(log, state.position, seen.NodesSearched, job=job.id, after=job.life)
    wanted = {each.group: each for each in job.shortfalls}
    while wanted and (pair := await anext(searched, None)):
        for search in (each for each in pair[1].searches if each.allocation is None):
            if (shortfall := wanted.pop(search.group, None)) is not None:
                text = f"For {shortfall.count:,} of group {search.group}, Nomad found no node: it "
                text += f"{search_clause(search)}."
                facts = {**spelt_out(search), "count": shortfall.count}
                found += [Finding("unplaced", text, pair[0], facts), *_turned_away(search, pair[0])]
    current = state.evaluations.get(job.evaluation or "")
    if current and current.status is EvaluationStatus.BLOCKED and current.blocked_since:
        text = f"Evaluation {current.id} has been blocked since {moment(current.blocked_since)}."
        found.append(Finding("blocked", text, current.changed_position, {"evaluation": current.id}))
    elif current:
        text = f"Evaluation {current.id} waits for its turn, as {codes.TRIGGERS[current.trigger]}."
        found.append(Finding("evaluation_pending", text, current.requested_position))
    return found


def _turned_away(search: Search, position: int) -> Iterator[Finding]:
    for rejection in search.rejections:
        text = f"Turned away: {codes.rejection_clause(rejection)}."
        yield Finding(
            "turned_away", text, position, {"group": search.group, **spelt_out(rejection)}
        )


async def _deployment(log: LogReader, state: State, job: JobState) -> list[Finding]:
    deployment = job.deployment
    if deployment is None or deployment.status is DeploymentStatus.SUCCESSFUL:
        return []
    (last,) = await latest(log, state.position, [ev.DeploymentEvent], job=job.id)
    if not deployment.is_running:
        return [_told(f"deployment_{deployment.status}", last)]
    groups = (
        f"{each.healthy} of {each.desired} healthy in {each.group}"
        + ", whose canaries await promotion" * each.awaits_promotion
        for each in deployment.groups
    )
    text = f"Deployment {deployment.id} of version {deployment.version} has {listed(groups)}."
    return [Finding("deployment_running", text, last.position, spelt_out(deployment))]


async def _choice(log: LogReader, allocation: Allocation) -> list[Finding]:
    placed = await placement_record(log, allocation.id, allocation.position)
    if placed is None or not placed.causes:
        return []
    position = placed.causes[0]
    searched = cast(seen.NodesSearched, (await log.record(position)).event)
    search = next(each for each in searched.searches if each.allocation == allocation.id)
    own = next((each for each in search.scores if each.node == allocation.node), None)
    others = [each for each in search.scores if each is not own]
    text = f"{allocation.id} went to {allocation.node}"
    if own is not None:
        telling = replace(own, terms=tuple(term for term in own.terms if term[1]))
        text += f", which Nomad scored {codes.score_clause(telling)}"
    if others:
        text += f", against {listed(f'{each.score:.3f} for {each.node}' for each in others)}"
    text += f"; it {search_clause(search)}" if search.evaluated else ""
    facts = {**spelt_out(search), "node": allocation.node, "evaluation": searched.evaluation}
    return [Finding("chosen", f"{text}.", position, facts), *_turned_away(search, position)]


async def _task_events(log: LogReader, state: State, allocation: Allocation) -> list[Finding]:
    found: list[Finding] = []
    reports = backwards(log, state.position, seen.TaskEventsReported, allocation=allocation.id)
    while len(found) < _MOST_TASK_EVENTS and (pair := await anext(reports, None)):
        for each in reversed(pair[1].events):
            text = f"At {moment(each.time)}, its task {task_clause(each)}."
            found.append(Finding("task_event", text, pair[0], spelt_out(each)))
    return found[:_MOST_TASK_EVENTS][::-1]


def succession(state: State, allocation: Allocation) -> Sequence[Finding]:
    id, tracker, found = allocation.id, allocation.tracker, []
    facts = {"allocation": id, "replaces": allocation.replaces, "tracker": spelt_out(tracker)}
    if allocation.replaces is not None:
        text = f"{id} replaces {allocation.replaces}, with {counted(tracker.total, 'reschedule')}"
        found.append(Finding("replaces", f"{text} on record.", allocation.position, facts))
    if allocation.replaced_by is not None:
        text = f"{id} was replaced by {allocation.replaced_by}."
        found.append(Finding("replaced", text, facts={"replaced_by": allocation.replaced_by}))
    elif allocation.slot is Slot.OWED and allocation.due_at is not None:
        is_due = allocation.due_at <= state.time or tracker.annotation is not None
        text = f"Nomad set its replacement for {moment(allocation.due_at)}"
        text += ", and has not placed it." if is_due else "."
        code = "replacement_owed" if is_due else "replacement_delayed"
        found.append(Finding(code, text, facts={"due_at": spelt_out(allocation.due_at)}))
    elif allocation.status is AllocationStatus.FAILED:
        how = "set no" if allocation.desired is DesiredStatus.RUN else "stopped it, and named no"
        found.append(Finding("not_replaced", f"{id} failed; Nomad {how} replacement.", facts=facts))
    return found
