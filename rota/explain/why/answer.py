"""Answering `why` for a job, an allocation or a node."""

from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from rota.eventstore import ArchivedError
from rota.explain.lookup.commits import end_of_commit
from rota.explain.lookup.recording import is_recording
from rota.explain.lookup.records import last_position, latest, position_of
from rota.explain.lookup.subjects import Subject, job_with_index, resolve
from rota.explain.narrator import Narrator, signed
from rota.explain.results import Explanation, Finding
from rota.explain.why import allocations, choice_of_node, gates, jobs, nodes, recorded, waiting
from rota.explain.why.steps import StepCollector
from rota.explain.wording.words import printable
from rota.projections import events as ev
from rota.projections.errors import InvalidInputError, NotFoundError
from rota.projections.model.allocations import Allocation, Slot
from rota.projections.model.job_state import JobState
from rota.projections.model.jobs import runs_on_every_node
from rota.projections.model.state import State
from rota.projections.reading.log_reader import LogReader

_MOST_GROUPS = 5
_ERASURES, _AFTER_RETIREMENT = (ev.JobRedacted, ev.AttachmentsExpired), 3


@dataclass(frozen=True, slots=True)
class _SubjectState:
    """The subject in the state asked about, or in one from before it was `retired`."""

    state: State
    job: JobState
    allocation: Allocation | None
    retired: list[Finding]
    job_retired: bool


async def _state_to_ask(log: LogReader, name: str, position: int) -> State:
    """A retired job is told from the state that it left, so of this one the position will do."""
    id = name.removeprefix("job:") if isinstance(name, str) and name.isprintable() else ""
    with suppress(ArchivedError):
        last = await latest(log, position, job=id, most=_AFTER_RETIREMENT) if id else []
        news = (each.event for each in last if not isinstance(each.event, _ERASURES))
        if next(news, None) == ev.JobRetired(id) and not await is_recording(log):
            bare = State(position=position, time=(await log.record(position)).time)
            if await resolve(log, name, bare) == Subject("job", id):
                return bare
    return await log.state_at(position)


async def _subject(log: LogReader, name: str, state: State) -> tuple[Subject, list[Finding]]:
    """An index that was never placed left no event, so its job answers for it."""
    try:
        return await resolve(log, name, state), []
    except NotFoundError:
        if (job := job_with_index(name, state)) is None:
            raise
    text = f"{name} has never been placed, so this answer is about its job."
    return Subject("job", job), [Finding("never_placed", text, facts={"name": name})]


async def why(
    log: LogReader, narrator: Narrator, at: int, name: str, node: str | None, limit: int
) -> Explanation:
    state = await _state_to_ask(log, name, await end_of_commit(log, at))
    subject, preface = await _subject(log, name, state)
    if state.recording is not None:
        if node is not None:
            raise InvalidInputError(recorded.NOT_ON)
        steps, summary, findings = await _recorded(log, state, subject, limit)
    elif subject.kind == "node":
        if node is not None:
            raise InvalidInputError(f"{subject.id!r} is a node; ask why work is not on one")
        steps = StepCollector(log, state.position, limit)
        summary = nodes.summary(state, subject.id)
        findings = await nodes.findings(log, state, subject.id, steps)
    else:
        about = await _find(log, state, subject)
        steps = StepCollector(log, state.position, limit, about.job.id)
        if node is not None:
            summary, findings = await _not_on(log, about, node, steps)
        elif about.allocation is not None:
            summary, findings = await _allocation(log, about, about.allocation, steps)
        else:
            gate = await gates.gate_of(about.state, about.job)
            summary = await jobs.summary(log, about.state, about.job, gate)
            findings = await jobs.findings(
                log, about.state, about.job, gate, steps, retired=about.job_retired
            )
        findings = preface + findings
        findings += await _redaction(log, about, state.position) + about.retired
    if state.position != at:
        text = f"Position {at} is inside a commit. This is how things stood at its end."
        findings.append(Finding("inside_commit", text, state.position, {"asked": at}))
    told, earlier = await steps.finish(narrator)
    return Explanation(
        kind=subject.kind,
        name=subject.id,
        position=state.position,
        time=state.time,
        summary=printable(summary),
        findings=tuple(replace(each, sentence=printable(each.sentence)) for each in findings),
        steps=told,
        earlier=earlier,
    )


async def _recorded(
    log: LogReader, state: State, subject: Subject, limit: int
) -> tuple[StepCollector, str, list[Finding]]:
    if subject.kind == "node":
        steps = StepCollector(log, state.position, limit)
        return steps, *await recorded.about_node(log, state, subject.id, steps)
    about = await _find(log, state, subject)
    steps = StepCollector(log, state.position, limit, about.job.id)
    if (allocation := about.allocation) is None:
        summary, findings = await recorded.about_job(log, about.state, about.job, steps)
    else:
        summary, findings = await recorded.about_allocation(log, about.state, allocation, steps)
        until = state if allocation.is_live else about.state
        findings += await recorded.doubts_about(log, until, allocation)
    return steps, summary, findings + about.retired


async def last_state(log: LogReader, state: State, subject: Subject) -> State:
    """`state`, or one from before the job or allocation was retired."""
    return (await _find(log, state, subject)).state


async def _find(log: LogReader, state: State, subject: Subject) -> _SubjectState:
    id, retired = subject.id, []
    text = "It has since been retired from the state; this answer comes from the log."
    if subject.kind == "job":
        if id not in state.jobs:
            position = await last_position(log, state.position, [ev.JobRetired], job=id)
            if position is None:
                raise NotFoundError(f"there is no job {id!r} up to position {state.position}")
            state, retired = await log.state_at(position - 1), [Finding("retired", text, position)]
        return _SubjectState(state, state.job(id), None, retired, job_retired=bool(retired))
    if id not in state.allocations_by_id:
        (last,) = await latest(log, state.position, allocation=id)
        state, retired = await log.state_at(last.position), [Finding("retired", text)]
    allocation = state.allocation(id)
    # One that still counts for its group leaves only together with its job.
    job_retired = bool(retired) and allocation.slot is not Slot.RELEASED
    return _SubjectState(state, state.job(allocation.job), allocation, retired, job_retired)


async def _redaction(log: LogReader, about: _SubjectState, until: int) -> list[Finding]:
    """A job can be redacted after its retirement, and a child with the parent that it copied."""
    job, kinds = about.job, [ev.JobRedacted]
    after = job.life if job.redacted else about.state.position
    if own := await last_position(log, until, kinds, job=job.id, after=after):
        who, position = "The job", own
    elif job.parent and (of_parent := await _parents_redaction(log, job, until)):
        who, position = f"Its parent {job.parent}", of_parent
    else:
        return []
    text = f"{who} was redacted; work that needs the erased env, config or payload cannot start."
    return [Finding("redacted", signed(text, await log.record(position)), position)]


async def _parents_redaction(log: LogReader, child: JobState, until: int) -> int | None:
    position = await last_position(log, until, [ev.JobRedacted], job=child.parent)
    if position is None or position > child.life:
        return position
    parent = (await log.state_at(child.life)).jobs.get(child.parent or "")
    return position if parent and parent.redacted else None


async def _allocation(
    log: LogReader, about: _SubjectState, allocation: Allocation, steps: StepCollector
) -> tuple[str, list[Finding]]:
    state, job = about.state, about.job
    findings = await choice_of_node.why_this_node(log, job, allocation)
    findings += await allocations.findings(log, state, allocation, retired=about.job_retired)
    await steps.add_line(allocation.id)
    if allocation.slot is Slot.OWED and not about.job_retired:
        findings += gates.findings(state, job, await gates.gate_of(state, job))
        findings += await waiting.findings(log, state, job)
        await jobs.add_waiting(state, job, steps)
    findings += await allocations.budgets(log, state, allocation)
    return allocations.summary(allocation), findings


async def _not_on(
    log: LogReader, about: _SubjectState, node: str, steps: StepCollector
) -> tuple[str, list[Finding]]:
    """Work that waits is tried on the node now, and work that was placed as it was then."""
    state, job = about.state, about.job
    if not await latest(log, await log.position_at(), node=node):
        raise NotFoundError(f"there is no node {node!r}")
    findings = []
    if (allocation := about.allocation) is not None:
        findings.append(await choice_of_node.not_on_when_placed(log, allocation, node))
        if allocation.slot is Slot.OWED:
            findings.append(
                await choice_of_node.not_on_now(state, job, allocation.group, node, allocation)
            )
    else:
        for group in sorted(job.spec.groups, key=lambda g: not job.unplaced[g.name])[:_MOST_GROUPS]:
            findings.append(await _group_not_on(log, state, job, group.name, node))
    seen = findings[0].position or state.position
    await steps.add(await latest(log, seen, [ev.NodeEvent], node=node))
    for id in {each.facts.get("allocation") for each in findings} - {None}:
        await steps.add([await log.record(position_of(str(id)))], reach=0)
    return findings[0].sentence, findings


async def _group_not_on(
    log: LogReader, state: State, job: JobState, group: str, node: str
) -> Finding:
    members = [each for each in state.allocations(job.id) if each.group == group]
    owed = next((each for each in members if each.slot is Slot.OWED), None)
    there = [each for each in members if each.is_active and each.node == node]
    per_node = runs_on_every_node(job.spec)
    if there and (per_node or not job.unplaced[group]):
        return await choice_of_node.not_on_when_placed(log, there[-1], node)
    if job.unplaced[group] or job.is_gated or owed or per_node or not members:
        return await choice_of_node.not_on_now(state, job, group, node, None if per_node else owed)
    return await choice_of_node.not_on_when_placed(log, members[-1], node)
