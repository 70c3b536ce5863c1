"""Why a job was given up, and what brought it back. Both are told as they were recorded."""

import re
from typing import cast

from rota.explain.indexes import index_map, tally
from rota.explain.lookup.records import backwards, latest
from rota.explain.narrator import signed
from rota.explain.results import Finding
from rota.explain.views import spelt_out
from rota.explain.why import allocations, gates
from rota.explain.why.steps import StepCollector
from rota.explain.wording.codes import chain_clause, ending_clause, rule_clause
from rota.explain.wording.words import counted, listed, moment
from rota.projections import events as ev
from rota.projections.model.job_state import GivenUp, JobState, OutcomeStatus
from rota.projections.model.reasons import Reason
from rota.projections.model.state import State
from rota.projections.reading.log_reader import LogReader

_MOST_NAMED = 10


async def findings(
    log: LogReader, state: State, job: JobState, steps: StepCollector
) -> list[Finding]:
    found = [*await _given_up(log, state, job), *_failed_indexes(state, job)]
    found += await _retried(log, state, job)
    await steps.add_positions(*(each.position for each in found), pin=True)
    return found


async def _given_up(log: LogReader, state: State, job: JobState) -> list[Finding]:
    if (why := job.given_up) is None or job.stopped:
        return []
    position = job.changed_position
    if why.dependency is not None:
        return [await _let_down(log, state, job, why.dependency)]
    if why.allocation is not None:
        return await _failed_by_rule(log, state, why.allocation)
    if why.reason == Reason.EXPIRED and job.expires_at is not None:
        before = await log.state_at(position - 1)
        clause = await gates.wait_clause(before, before.job(job.id))
        text = f"It had to start by {moment(job.expires_at)}. How it stood then: it {clause}"
        return [Finding("expired", f"{text}.", position, {"at": spelt_out(job.expires_at)})]
    for group in job.spec.groups if job.id in state.arrays else ():
        failed, limit = index_map(state, job, group).count("f"), group.max_failures
        if limit is not None and failed > limit:
            text = (
                f"{counted(failed, 'index', 'indexes')} of group {group.name} failed for good, "
                f"and its max_failures is {limit:,}, so the rest was given up."
            )
            facts = {"group": group.name, "failed": failed, "limit": limit}
            return [Finding("max_failures", text, position, facts)]
    return []


async def _failed_by_rule(log: LogReader, state: State, id: str) -> list[Finding]:
    async for position, verdict in backwards(
        log, state.position, ev.RescheduleDecided, allocation=id
    ):
        if verdict.matched is not None:
            culprit = allocations.title(state.allocation(id))
            text = (
                f"The failure of {culprit} ended the whole job, by {rule_clause(verdict.matched)}."
            )
            facts = {"allocation": id, "matched": spelt_out(verdict.matched)}
            return [Finding("failed_by_rule", text, position, facts)]
    return []


async def _let_down(log: LogReader, state: State, job: JobState, first: str) -> Finding:
    """Back through the jobs that were let down in turn, to the one that ended by itself."""
    chain, until = [first], job.changed_position
    while True:
        ended, why = await _last_ending(log, state, chain[-1], until)
        if why is None or why.dependency is None:
            break
        chain.append(why.dependency)
        until = ended
    root = cast(ev.JobFinished, (await log.record(ended)).event)
    wanted = job.dependency_on(first)[1].when
    text = f"It needed {first} to have {wanted}, but {first}"
    if len(chain) > 1:
        text += f" {chain_clause('was let down by', chain[1:])}, which"
    culprit = next((failure.allocation for _, failure in root.failures), None)
    facts = {
        "job": first,
        "root": root.job,
        "depth": len(chain),
        "outcome": root.outcome.value,
        "reason": root.reason,
        "allocation": why.allocation if why and why.allocation else culprit,
    }
    text += f" {ending_clause(root)}."
    if (anew := await _submitted_anew(log, state, root.job, ended)) is not None:
        text += f" {root.job} has been submitted again since, which revives no other job."
        is_same_life = anew.life < ended
        facts["to_retry"] = [job.id, *chain][-2] if is_same_life else None
    return Finding("dependency_failed", text, ended, facts)


async def _submitted_anew(
    log: LogReader, state: State, id: str, ended: int
) -> ev.JobSubmitted | None:
    """Its last submission since `ended`, unless a retry of it would still revive its dependents."""
    found = await latest(log, state.position, [ev.JobSubmitted], job=id, after=ended)
    if not found or (submitted := cast(ev.JobSubmitted, found[0].event)).job != id:
        return None
    endings = await latest(log, state.position, [ev.JobFinished], job=id, after=found[0].position)
    outcomes = {cast(ev.JobFinished, each.event).outcome for each in endings}
    return None if outcomes - {OutcomeStatus.SUCCEEDED} and submitted.life < ended else submitted


async def _last_ending(
    log: LogReader, state: State, id: str, until: int
) -> tuple[int, GivenUp | None]:
    """Where the job last ended up to `until`, and why it was given up then, if it was."""
    job = state.jobs.get(id)
    if job is not None and job.outcome is not None and job.finished_position <= until:
        return job.finished_position, None if job.stopped else job.given_up
    position, finished = await anext(backwards(log, until, ev.JobFinished, job=id))
    if finished.reason == Reason.DEPENDENCY_FAILED:
        async for _, event in backwards(log, position, ev.JobGivenUp, job=id):
            if event.job == id:
                return position, event.why
    return position, None


def _failed_indexes(state: State, job: JobState) -> list[Finding]:
    if job.id not in state.arrays or "failed" not in (counts := tally(state, job)):
        return []
    names = [
        f"{group.name}[{each.start()}]"
        for group in job.spec.groups
        for each in re.finditer("f", index_map(state, job, group))
    ]
    facts = {"count": counts["failed"], "first": names[:_MOST_NAMED]}
    return [Finding("failed_indexes", f"Failed for good: {listed(names, most=6)}.", None, facts)]


async def _retried(log: LogReader, state: State, job: JobState) -> list[Finding]:
    """Only if nothing was submitted since, as that starts afresh."""
    kinds = (ev.JobSubmitted, ev.JobRetried)
    for record in await latest(log, state.position, kinds, job=job.id, after=job.life):
        origin = getattr(record.event, "origin", ev.Origin.RETRY)
        if origin not in (ev.Origin.RETRY, ev.Origin.REVIVAL):
            break
        # The call's own event opens the commit.
        (call,) = await latest(log, record.position, [ev.JobRetried])
        if origin is ev.Origin.REVIVAL:
            root = getattr(call.event, "job", None)
            text = signed(f"It was revived when {root} was retried.", call)
            return [Finding("revived", text, call.position, {"job": root})]
        text = "It was retried: what had succeeded was kept, and the rest got fresh budgets."
        return [Finding("retried", signed(text, call), call.position)]
    return []
