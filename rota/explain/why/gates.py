"""What keeps a job from being planned at all: other jobs, its start time, or a concurrency key."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from anyio.lowlevel import checkpoint

from rota.explain.indexes import tally
from rota.explain.results import Finding
from rota.explain.views import spelt_out
from rota.explain.why import waiting
from rota.explain.why.waiting import Wait, wait_of
from rota.explain.wording.codes import chain_clause, shortfall_clause
from rota.explain.wording.words import counted, listed, moment, quoted, tallied
from rota.projections.model.allocations import AllocationStatus
from rota.projections.model.job_state import JobState
from rota.projections.model.jobs import is_template, runs_to_completion
from rota.projections.model.policies import Ending
from rota.projections.model.state import State

_MOST_NAMED, _BETWEEN_PAUSES = 10, 1000
_URGENCY = {wait: rank for rank, wait in enumerate(Wait)}


class Gate(NamedTuple):
    """`clause` follows the job's name. `root` is the job that it all comes down to."""

    clause: str
    root: JobState
    finding: Finding


async def gate_of(state: State, job: JobState) -> Gate | None:
    wait, root = wait_of(state, job), job
    if wait is Wait.DEPENDENCY:
        chain = await _way_to_root(state, job)
        root = chain[-1]
        ids = [each.id for each in chain]
        clause = f"{chain_clause('waits for', ids)}, which {await _standing(state, root)}"
        code, facts = "waits_for_job", {"job": ids[0], "root": root.id, "depth": len(ids)}
    elif wait is Wait.TIME:
        clause = await _standing(state, job)
        code, facts = "waits_for_time", {"at": spelt_out(job.starts_at)}
    elif wait is Wait.KEY and (wanted := job.spec.concurrency):
        clause, holders = await _standing(state, job), key_holders(state, job)
        code, facts = "waits_for_key", {**spelt_out(wanted), "holders": holders[:_MOST_NAMED]}
    else:
        return None
    text = f"The {job.spec.type} job {job.id} {clause}."
    return Gate(clause, root, Finding(code, text, None, facts))


async def wait_clause(state: State, job: JobState) -> str:
    """What any job that is not over waits for."""
    gate = await gate_of(state, job)
    return gate.clause if gate else await _standing(state, job)


def findings(state: State, job: JobState, gate: Gate | None) -> Iterator[Finding]:
    if gate is not None:
        yield gate.finding
    if job.is_gated and job.unmet:
        yield from _dependencies(job)
        if job.starts_at is not None:
            text = f"It also waits for its start time, {moment(job.starts_at)}."
            yield Finding("waits_for_time", text, facts={"at": spelt_out(job.starts_at)})
    if job.expires_at is not None and job.outcome is None and not job.given_up:
        text = f"It fails as expired unless it starts by {moment(job.expires_at)}."
        yield Finding("expires", text, facts={"at": spelt_out(job.expires_at)})
    if job.live and (held := job.spec.concurrency):
        text = f"It holds the concurrency key {quoted(held.key)} until its last task has exited."
        yield Finding("holds_key", text, facts=spelt_out(held))


def key_holders(state: State, job: JobState) -> list[str]:
    wanted = job.spec.concurrency
    return sorted(state.key_holders.get(wanted.key, ())) if wanted else []


def _dependencies(job: JobState) -> Iterator[Finding]:
    """The chain says all about a lone dependency that is to succeed."""
    unmet = [each for each in job.dependencies if each.met_at is None]
    if len(job.dependencies) > 1 or unmet[0].when is not Ending.SUCCEEDED:
        total = len(job.dependencies)
        wanted = listed(f"{each.job} to have {each.when}" for each in unmet)
        has = counted(total, "dependency", "dependencies")
        text = f"It has {has}, with {len(unmet):,} not met: it needs {wanted}."
        named = [each.job for each in unmet[:_MOST_NAMED]]
        yield Finding("dependencies", text, facts={"of": total, "unmet": len(unmet), "jobs": named})


async def _way_to_root(state: State, job: JobState) -> Sequence[JobState]:
    """Through what it waits for, to the job in most trouble that waits for no other."""
    reached_from, frontier, roots = {job.id: job}, [job], []
    for number, each in enumerate(frontier):  # it grows as it is walked
        if not (each.is_gated and each.unmet):
            roots.append(each)
            continue
        for dependency in each.dependencies:
            if dependency.met_at is None and dependency.job not in reached_from:
                reached_from[dependency.job] = each
                frontier.append(state.jobs[dependency.job])
        if number % _BETWEEN_PAUSES == 0:
            await checkpoint()
    chain = [min(roots, key=lambda root: _urgency(state, root))]
    while (before := reached_from[chain[-1].id]) is not job:
        chain.append(before)
    return chain[::-1]


def _urgency(state: State, job: JobState) -> int:
    if never_ends(job):
        return -1
    wait = wait_of(state, job)
    return len(_URGENCY) if wait is None else _URGENCY[wait]


def never_ends(job: JobState) -> bool:
    """Whether only a stop is meant to end it."""
    return job.outcome is None and (is_template(job.spec) or not runs_to_completion(job.spec))


async def _standing(state: State, job: JobState) -> str:
    """Of a job that waits for no other."""
    wait = wait_of(state, job)
    if job.outcome is not None:
        return "has just ended"
    if wait is Wait.TIME and job.starts_at is not None:
        return f"waits for its start time, {moment(job.starts_at)}"
    if wait is Wait.KEY and (wanted := job.spec.concurrency):
        key = f"the concurrency key {quoted(wanted.key)} (limit {wanted.limit:,})"
        return f"waits for {key}, held by {listed(key_holders(state, job))}"
    if wait is Wait.BLOCKED and (short := await waiting.first_shortfall(state, job)):
        return f"has {shortfall_clause(short)}{waiting.if_empty(state)}"
    if never_ends(job):
        return "goes on until it is stopped"
    if job.active and job.id in state.arrays:
        return f"is running: {tallied(tally(state, job))}"
    if job.active:
        statuses = {each.status for each in state.allocations(job.id) if each.is_active}
        is_starting = statuses == {AllocationStatus.PENDING}
        return "is placed, and has not started" if is_starting else "is running"
    if wait is Wait.BACKOFF and (due := waiting.next_follow_up(state, job)):
        return f"is to be tried again at {moment(due)}"
    return "waits for the scheduler" + (", but scheduling is paused" * state.config.paused)
