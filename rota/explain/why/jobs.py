"""How a job stands. Allocations in the same situation are told through one of them."""

from collections import Counter
from collections.abc import Sequence

from rota.explain.indexes import tally
from rota.explain.lookup.records import last_change, last_position
from rota.explain.results import Finding
from rota.explain.why import (
    allocations,
    choice_of_node,
    deployments,
    endings,
    gates,
    launches,
    remedies,
    waiting,
)
from rota.explain.why.allocations import is_stranded
from rota.explain.why.gates import Gate
from rota.explain.why.steps import StepCollector
from rota.explain.wording.codes import rejection_clause
from rota.explain.wording.sentences import sentence
from rota.explain.wording.words import counted, listed, tallied
from rota.projections import events as ev
from rota.projections.fold import EVENT_TYPES
from rota.projections.model.allocations import Allocation, AllocationStatus, Slot
from rota.projections.model.functions import driver_of, function_of
from rota.projections.model.job_state import JobState, JobStatus
from rota.projections.model.jobs import is_template
from rota.projections.model.node_state import NodeStatus
from rota.projections.model.reasons import Check
from rota.projections.model.state import State
from rota.projections.reading.log_reader import LogReader

_MOST_SITUATIONS = 3
_DETAILS = (ev.AllocationEvent, ev.EvaluationEvent, ev.DeploymentDeadlineSet, ev.JobRetired)
_FAULTS = (ev.SchedulerFailed, ev.EvaluationFailed, ev.PlanRejected)
_MILESTONES = [
    kind
    for kind in EVENT_TYPES
    if kind in _FAULTS or (issubclass(kind, ev.JobEvent) and not issubclass(kind, _DETAILS))
]


async def summary(log: LogReader, state: State, job: JobState, gate: Gate | None) -> str:
    indexes = tallied(tally(state, job)) if job.id in state.arrays else ""
    if job.outcome is not None:
        ending = sentence((await log.record(job.finished_position)).event)
        return f"{ending} Of its indexes: {indexes}." if indexes else ending
    what = f"The {job.spec.type} job {job.id}"
    if job.stopped:
        return f"{what} was stopped."
    if is_template(job.spec):
        how = "on a schedule" if job.spec.periodic else "when it is dispatched"
        return f"{what} never runs itself; it launches children {how}."
    if gate is not None:
        return gate.finding.sentence
    if lack := _no_worker(state, job):
        return f"{lack.sentence} Of its indexes: {indexes}." if indexes else lack.sentence
    counts = indexes or _tally(state, job)
    status = "waiting" if job.status is JobStatus.PENDING else job.status.value
    text = f"{what} is {status} at version {job.version}" + (f", with {counts}" if counts else "")
    shortfalls = waiting.roomless(job.shortfalls)
    if not (missing := sum(each.count for each in shortfalls)):
        return f"{text}."
    now = await waiting.first_shortfall(state, job) if len(shortfalls) == 1 else None
    causes = now.rejections if now else ()
    cause = f": {rejection_clause(causes[0])}" if len(causes) == 1 else ""  # several are findings
    return f"{text}; no node was found for {missing:,}{cause}."


def _no_worker(state: State, job: JobState) -> Finding | None:
    """For a call that nothing can run, what each node lacks is beside the point."""
    if not job.shortfalls or (function := function_of(job.spec)) is None:
        return None
    driver = driver_of(function)
    had_it = [each for each in state.nodes.values() if driver in each.spec.drivers]
    if any(each.status is NodeStatus.READY for each in had_it):
        return None
    down = sorted(each.spec.name for each in had_it)
    text = f"The call {job.id} is waiting, because no worker has the function {function}"
    text += f"; {listed(down)} had it, but cannot be reached." if down else "."
    return Finding("no_worker", text, facts={"function": function, "nodes": down})


def _tally(state: State, job: JobState) -> str:
    seated = (each for each in state.allocations(job.id) if each.slot is not Slot.RELEASED)
    counts = Counter(_standing(state, each) for each in seated)
    return tallied(dict(sorted(counts.items())))


def _standing(state: State, allocation: Allocation) -> str:
    if allocation.slot is not Slot.OWED:
        return "stopped" if allocations.was_cut_short(allocation) else allocation.status.value
    return "left vacant" if is_stranded(state, allocation) else "to be replaced"


async def findings(
    log: LogReader,
    state: State,
    job: JobState,
    gate: Gate | None,
    steps: StepCollector,
    *,
    retired: bool,
) -> list[Finding]:
    """`retired` says that the job has left since `state`, so nothing more will be done for it."""
    lack = None if gate else _no_worker(state, job)
    found = [
        *await endings.findings(log, state, job, steps),
        *gates.findings(state, job, gate),
        *([lack] if lack else await waiting.findings(log, state, job)),
        *await launches.findings(log, state, job, steps),
        *await deployments.findings(log, state, job),
    ]
    await steps.add_positions(*(e.position for e in found if e.code == "unhealthy"), pin=True)
    if any(e.code == "turned_away" and e.facts["check"] == Check.QUEUE_LIMIT for e in found):
        await steps.add([await last_change(log, state, lambda c: c.queues.get(job.spec.queue))])
    situations = _situations(state, job)
    for alike in situations[:_MOST_SITUATIONS]:
        found += await _example(log, state, job, alike, retired)
        await steps.add_line(alike[-1].id)
    if rest := sum(map(len, situations[_MOST_SITUATIONS:])):
        text = f"The job has {counted(rest, 'more allocation')}; ask about one by its name."
        found.append(Finding("more_allocations", text, facts={"count": rest}))
    await steps.add_positions(job.life, pin=True)
    await steps.add_positions(job.finished_position if job.outcome else None, pin=True)
    if job.stopped:
        stop = await last_position(log, state.position, [ev.JobStopped], job=job.id)
        await steps.add_positions(stop, pin=True)
    await steps.add_latest(_MILESTONES, reach=1, job=job.id, after=job.life)
    await add_waiting(state, job, steps)
    return found if lack else found + remedies.findings(state, job, gate, found)


async def add_waiting(state: State, job: JobState, steps: StepCollector) -> None:
    for id in filter(None, (job.evaluation, *job.follow_ups[:1])):
        evaluation = state.evaluations[id]
        await steps.add_positions(evaluation.requested_position, evaluation.changed_position)


def examples(state: State, job: JobState) -> list[Allocation]:
    """The allocations that `findings` tells of."""
    return [alike[-1] for alike in _situations(state, job)[:_MOST_SITUATIONS]]


def _situations(state: State, job: JobState) -> list[list[Allocation]]:
    """The allocations that matter now, grouped by how they stand, the most troubled first."""
    everything = state.allocations(job.id)
    seated = [each for each in everything if each.slot is not Slot.RELEASED]
    if job.id in state.arrays:  # the summary counts what is done
        seated = [each for each in seated if not each.has_succeeded] or seated[-1:]
    alike: dict[tuple[object, ...], list[Allocation]] = {}
    for each in seated or [each for each in everything if each.replaced_by is None]:
        cause = (each.reason, each.errors[:1])
        key = (_trouble(state, each), each.status, cause, each.canary, each.version)
        alike.setdefault(key, []).append(each)
    return sorted(alike.values(), key=lambda group: _trouble(state, group[0]), reverse=True)


def _trouble(state: State, allocation: Allocation) -> tuple[bool, ...]:
    return (
        allocation.slot is Slot.DENIED,
        allocation.slot is Slot.OWED,
        allocation.is_active and not state.may_start(allocation),
        allocation.status not in (AllocationStatus.RUNNING, AllocationStatus.COMPLETE),
        allocation.healthy is False,
        allocation.is_active and allocation.node in state.draining,
        allocation.preemptions > 0,
        allocation.tracker.total > 0,
        allocation.replaces is not None,
    )


async def _example(
    log: LogReader, state: State, job: JobState, alike: Sequence[Allocation], retired: bool
) -> list[Finding]:
    example = alike[-1]
    found = await choice_of_node.why_this_node(log, job, example) if example.is_active else []
    found += await allocations.findings(log, state, example, retired=retired)
    budgets = await allocations.budgets(log, state, example)
    found += [each for each in budgets if each.facts["used"]]
    if others := len(alike) - 1:
        text = f"{allocations.title(example)} stands for {counted(others, 'other')} like it."
        found.append(Finding("alike", text, facts={"allocation": example.id, "others": others}))
    return found
