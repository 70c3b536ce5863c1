"""How an allocation stands: who stopped it, what it waits for, and whether it is replaced."""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from rota.explain.lookup.records import backwards, last_position, latest, position_of, submission_of
from rota.explain.narrator import signed
from rota.explain.results import Finding
from rota.explain.views import spelt_out
from rota.explain.why import sharing
from rota.explain.why.waiting import Wait, wait_of
from rota.explain.wording import codes
from rota.explain.wording.sentences import sentence
from rota.explain.wording.words import counted, duration, listed, moment, saying
from rota.projections import events as ev
from rota.projections.model.allocations import Allocation, AllocationStatus, DesiredStatus, Slot
from rota.projections.model.durations import kept
from rota.projections.model.evaluations import EvaluationStatus
from rota.projections.model.functions import function_of
from rota.projections.model.job_state import JobState, is_erased
from rota.projections.model.jobs import (
    Group,
    Job,
    reschedule_policy,
    runs_on_every_node,
    runs_to_completion,
    traits,
)
from rota.projections.model.reasons import Reason
from rota.projections.model.state import State
from rota.projections.reading.log_reader import LogReader
from rota.projections.reading.records import Record
from rota.scheduler.commands.timers import Kind, retirement, time_is_up
from rota.scheduler.rules.preemption_retry import RetryPolicy, retry_policy
from rota.scheduler.rules.rescheduling import Decision, decide_reschedule
from rota.scheduler.rules.slots import fills_slot, gang_is_waiting, held_by_deployment

_DECISIONS = (ev.RescheduleDecided, ev.PreemptionRetryDecided)
_NOT_ITS_TURN: Mapping[Wait | None, str] = {
    Wait.DEPENDENCY: "the job's dependencies",
    Wait.TIME: "the job's start time",
    Wait.KEY: "the job's concurrency key",
    Wait.TURN: "its turn under max_running",
}


def title(allocation: Allocation) -> str:
    return f"{allocation.name} ({allocation.id})"


def was_cut_short(allocation: Allocation) -> bool:
    """Whether it is `complete` only because it was told to stop, with its work undone."""
    is_told = allocation.desired is not DesiredStatus.RUN and allocation.reason != Reason.COMPLETED
    return allocation.status is AllocationStatus.COMPLETE and is_told


def summary(allocation: Allocation) -> str:
    node, stopping = allocation.node, allocation.desired is not DesiredStatus.RUN
    stopped = was_cut_short(allocation)
    standing = {
        AllocationStatus.PENDING: f"is placed on {node}, and has not started",
        AllocationStatus.RUNNING: f"is running on {node}",
        AllocationStatus.COMPLETE: f"{'was stopped' if stopped else 'completed'} on {node}",
        AllocationStatus.FAILED: f"failed on {node}",
        AllocationStatus.LOST: f"was lost with the node {node}",
        AllocationStatus.UNKNOWN: f"is out of reach on {node}",
    }[allocation.status]
    if allocation.is_live and stopping:
        standing += "; it has been told to stop"
    if allocation.exit_code:
        standing += f" with exit code {allocation.exit_code}"
    elif allocation.errors:
        standing += f" with {allocation.errors[0]}"
    is_said = not allocation.exit_code and allocation.message in allocation.errors[:1]
    return f"{title(allocation)} {standing}{'' if is_said else saying(allocation.message)}."


async def findings(
    log: LogReader, state: State, allocation: Allocation, *, retired: bool
) -> list[Finding]:
    job = state.jobs[allocation.job]
    return [
        *await _interruption(log, state, allocation),
        *_output(job, allocation),
        *_limits(state, job, allocation),
        *_while_live(state, job, allocation),
        *await _rule(log, state, allocation),
        *await _replacement(log, state, job, allocation, retired=retired),
    ]


async def budgets(log: LogReader, state: State, allocation: Allocation) -> list[Finding]:
    """What its line has used of the two budgets.

    Once there is a verdict on it, the policy is the one that gave it, whatever has changed since.
    """
    job = state.jobs[allocation.job]
    policy = retry_policy(job.spec, state.config)
    if allocation.preemptions and allocation.slot is not Slot.HELD:
        kind = ev.PreemptionRetryDecided
        if found := await anext(
            backwards(log, state.position, kind, allocation=allocation.id), None
        ):
            then = found[1]
            enabled = then.verdict is not ev.Verdict.DISABLED
            sources = {"enabled_source": then.enabled_source, "limit_source": then.limit_source}
            policy = replace(policy, enabled=enabled, limit=then.limit, **sources)
    verdict = await _verdict(log, state, allocation)
    return [*_reschedules(state, job, allocation, verdict), _preemptions(policy, allocation)]


async def _verdict(
    log: LogReader, state: State, allocation: Allocation
) -> tuple[int, ev.RescheduleDecided] | None:
    if allocation.slot is Slot.HELD:
        return None
    span = {"allocation": allocation.id, "after": allocation.position}
    return await anext(backwards(log, state.position, ev.RescheduleDecided, **span), None)


async def _rule(log: LogReader, state: State, allocation: Allocation) -> list[Finding]:
    """The retry rule that let it run again. A refusal is told with its replacement."""
    if (found := await _verdict(log, state, allocation)) is None:
        return []
    position, verdict = found
    if verdict.matched is None or allocation.slot is Slot.DENIED:
        return []
    text = f"Its verdict was: {sentence(verdict)}"
    return [Finding("retry_rule", text, position, spelt_out(verdict))]


def _group_of(job: JobState, allocation: Allocation) -> tuple[Job, Group | None]:
    # The version of an allocation that has ended may have been forgotten.
    spec = next((e.spec for e in job.versions if e.version == allocation.version), job.spec)
    return spec, spec.group(allocation.group)


def _output(job: JobState, allocation: Allocation) -> Iterator[Finding]:
    """The log has only an error's class or an exit code, and the output has the rest."""
    spec, group = _group_of(job, allocation)
    if allocation.status is not AllocationStatus.FAILED or group is None or is_erased(job):
        return
    if allocation.errors and function_of(spec) is not None:
        what = "has the traceback"
    elif allocation.exit_code and any(each.driver == "raw_exec" for each in group.tasks):
        what = "may say why it failed"
    else:
        return
    command = f"rota logs STORE {allocation.id}"
    text = f"The output of {allocation.id} {what}: `{command}`."
    yield Finding("output", text, facts={"allocation": allocation.id, "command": command})


def _limits(state: State, job: JobState, allocation: Allocation) -> Iterator[Finding]:
    id, (_, group) = allocation.id, _group_of(job, allocation)
    if group is not None and (limit := kept(group.time_limit)) is not None:
        facts, of = {"allocation": id, "limit": spelt_out(limit)}, duration(limit)
        if (up := time_is_up(state, allocation)) is not None:
            text = f"{id} reaches its time limit of {of} at {moment(up)}."
            yield Finding("time_limit", text, facts={**facts, "at": spelt_out(up)})
        elif allocation.reason == Reason.TIME_LIMIT:
            text = f"{id} ran for its whole time limit of {of}, which counts as a failure."
            yield Finding("timed_out", text, facts=facts)
    if allocation.is_live and (factor := allocation.tracker.memory_factor) != 1:
        text = (
            f"{_line(allocation)} has grown to {factor:g} times its stated memory, by a retry rule."
        )
        yield Finding("memory_grown", text, facts={"allocation": id, "factor": factor})


def _line(allocation: Allocation) -> str:
    """Its successors may have used more."""
    return (
        f"Up to {allocation.id}, {allocation.name}" if allocation.replaced_by else allocation.name
    )


def _reschedules(
    state: State,
    job: JobState,
    allocation: Allocation,
    verdict: tuple[int, ev.RescheduleDecided] | None,
) -> Iterator[Finding]:
    spec, group = _group_of(job, allocation)
    if group is None or (policy := reschedule_policy(spec, group)) is None:
        return
    tracker, left = allocation.tracker, None
    decision: Decision | ev.RescheduleDecided
    decision = decide_reschedule(policy, tracker, allocation.ended_at or state.time)
    is_its_policy = True
    if verdict is not None and not verdict[1].is_free:
        decision, is_its_policy = verdict[1], verdict[1].limit == decision.limit
    used, limit = decision.used, decision.limit
    text = f"has used {codes.attempts_clause(used, limit)}"
    if limit == 0:
        text, used, left = "is allowed no reschedule attempts", tracker.total, 0
    elif limit != "unlimited":
        left = max(0, limit - used)
        per = f" per {duration(policy.interval)}" if is_its_policy else ""
        text += f"{' in all' if decision.in_total else per}, leaving {left}"
    facts = {"used": used, "limit": limit, "left": left, "tracker": spelt_out(tracker)}
    yield Finding("reschedule_budget", f"{_line(allocation)} {text}.", facts=facts)


def _preemptions(policy: RetryPolicy, allocation: Allocation) -> Finding:
    used, left, source = allocation.preemptions, None, policy.limit_source
    if not policy.enabled:
        left, source = 0, policy.enabled_source
        rule = f"retries are disabled by {codes.POLICY_SOURCES[source]}"
    elif policy.limit == "unlimited":
        rule = "its retries have no limit"
    else:
        left = max(0, policy.limit - used)
        allowed = counted(policy.limit, "retry", "retries")
        rule = f"{codes.POLICY_SOURCES[source]} allows {allowed}, leaving {left}"
    text = f"{_line(allocation)} has had {counted(used, 'preemption')}; {rule}."
    limit = policy.limit if policy.enabled else 0
    facts = {"used": used, "limit": limit, "left": left, "source": source.value}
    return Finding("preemption_budget", text, facts=facts)


async def _interruption(log: LogReader, state: State, allocation: Allocation) -> list[Finding]:
    if allocation.desired is DesiredStatus.RUN:
        return []
    kinds = (ev.AllocationPreempted, ev.AllocationStopped)
    for record in await latest(log, state.position, kinds, allocation=allocation.id):
        event = record.event
        if isinstance(event, ev.AllocationPreempted):
            return [await _preempted(log, record.position, event)]
        if isinstance(event, ev.AllocationStopped) and event.reason is not Reason.RESCHEDULED:
            text = f"{allocation.id} was told to stop, as {codes.reason_clause(event.reason)}."
            facts = {"allocation": allocation.id, "reason": event.reason.value}
            stopped = Finding("stopped", signed(text, record), record.position, facts)
            return [stopped, *await _fellow_preempted(log, record)]
    return []


async def _fellow_preempted(log: LogReader, stop: Record) -> list[Finding]:
    """A gang is stopped whole when one member is preempted."""
    causes = [await log.record(position) for position in stop.causes]
    return [
        await _preempted(log, cause.position, cause.event)
        for cause in causes
        if isinstance(cause.event, ev.AllocationPreempted)
    ]


async def _preempted(log: LogReader, position: int, event: ev.AllocationPreempted) -> Finding:
    if (found := sharing.of_victim(position, event)) is not None:
        return found
    jobs = [await submission_of(log, id, position) for id in (event.by_job, event.job)]
    theirs, ours = [each and each.spec.priority for each in jobs]
    text = f"{event.allocation} was preempted by {event.by_job}, with priority {theirs} to {ours}."
    facts = {"allocation": event.allocation, "by_job": event.by_job, "priorities": [theirs, ours]}
    return Finding("preempted", text, position, facts)


def _while_live(state: State, job: JobState, allocation: Allocation) -> Iterator[Finding]:
    id, facts = allocation.id, {"allocation": allocation.id}
    if allocation.lost_at is not None:
        text = f"{id} is lost at {moment(allocation.lost_at)} unless {allocation.node} returns."
        yield Finding(
            "disconnected", text, facts=facts | {"lost_at": spelt_out(allocation.lost_at)}
        )
    if not allocation.is_active:
        return
    awaited = (state.allocations_by_id.get(each) for each in allocation.waits_for)
    if holders := [each for each in awaited if each is not None and each.is_live]:
        text = f"{id} cannot start before the end of {listed(map(title, holders))}."
        waits = {**facts, "waits_for": [each.id for each in holders]}
        yield Finding("waits_for", text, allocation.position, waits)
    yield from sharing.of_backfill(state, allocation)
    if allocation.node in state.draining:
        text = f"{id} is on the draining node {allocation.node}; {drain_clause(state, allocation)}."
        yield Finding("draining", text, facts=facts | {"node": allocation.node})
    deployment = job.deployment
    if deployment and deployment.is_running and deployment.id == allocation.deployment:
        health = {None: "has no verdict on its health", True: "is healthy", False: "is unhealthy"}
        role = "a canary" if allocation.canary else "part"
        text = f"{id} is {role} of deployment {deployment.id}, and {health[allocation.healthy]}."
        yield Finding("in_deployment", text, facts={**facts, "healthy": allocation.healthy})


def drain_clause(state: State, allocation: Allocation) -> str:
    """Why a drain has not moved it."""
    spec, drain = state.jobs[allocation.job].spec, state.nodes[allocation.node].drain
    if traits(spec).is_daemon:
        return "system jobs " + ("are spared" if drain and drain.ignore_system_jobs else "go last")
    if runs_to_completion(spec):
        return "batch work may finish, until any deadline"
    group = spec.group(allocation.group)
    at_once = f"only {group.migrate.max_parallel} of its group" if group else "only so many"
    return f"it moves once the others are available, as {at_once} may be down at a time"


async def _replacement(
    log: LogReader, state: State, job: JobState, allocation: Allocation, *, retired: bool
) -> list[Finding]:
    """`retired` says that the job has left since `state`, so nothing more will be done for it."""
    id, facts = allocation.id, {"allocation": allocation.id}
    if (successor := allocation.replaced_by) is not None:
        facts |= {"replaced_by": successor}
        return [
            Finding("replaced", f"{id} was replaced by {successor}.", position_of(successor), facts)
        ]
    if allocation.slot is Slot.DENIED:
        return [
            Finding("not_replaced", sentence(r.event), r.position, spelt_out(r.event))
            for r in await latest(log, state.position, _DECISIONS, allocation=id)
        ]
    if allocation.slot is Slot.RELEASED:
        return await _released(log, state, allocation)
    if _leaves_a_gap(job, allocation):
        if retired:
            text = f"{id} was never replaced: the job was retired before it was evaluated again."
            return [Finding("not_replaced", text, facts=facts)]
        if is_stranded(state, allocation):
            text = (
                f"{id} is not moved: a {job.spec.type} job has one for each node, "
                f"and {allocation.node} takes no work."
            )
            return [Finding("not_moved", text, facts=facts | {"node": allocation.node})]
    if allocation.slot is Slot.OWED:
        code, clause = _delay(state, job, allocation)
        position = await last_position(log, state.position, _DECISIONS, allocation=id)
        facts |= {"due_at": spelt_out(allocation.due_at)}
        return [Finding(code, f"The replacement of {id} {clause}.", position, facts)]
    if allocation.is_live:
        return []
    code, clause = _ended_by_itself(job, allocation)
    return [Finding(code, f"{id} {clause}.", facts=facts)]


def is_stranded(state: State, allocation: Allocation) -> bool:
    """Whether only its own node could run its successor, and that node takes no work."""
    node = state.nodes.get(allocation.node)
    return runs_on_every_node(state.jobs[allocation.job].spec) and not (node and node.takes_work)


def _leaves_a_gap(job: JobState, allocation: Allocation) -> bool:
    if allocation.slot is Slot.OWED:
        return True
    is_refilled = traits(job.spec).is_daemon or not fills_slot(job, allocation)
    return is_refilled and not allocation.is_live


def _delay(state: State, job: JobState, allocation: Allocation) -> tuple[str, str]:
    if held_by_deployment(job, allocation):
        if job.deployment and job.deployment.is_running:
            return "held_by_deployment", "waits for its deployment, which is still running"
        return "held_by_deployment", "is held back until a new version, as its deployment failed"
    if allocation.due_at is not None and allocation.due_at > state.time:
        return "replacement_delayed", f"is due at {moment(allocation.due_at)}"
    if job.spec.gang and gang_is_waiting(job, state.allocations(job.id), state.time):
        return "gang_waiting", "waits for another member of its gang, which may not run yet"
    if is_erased(job):
        return "replacement_erased", "cannot be placed, as the job was redacted"
    if (wait := wait_of(state, job)) in _NOT_ITS_TURN:
        return "replacement_pending", f"is due, and waits for {_NOT_ITS_TURN[wait]}"
    evaluation = state.evaluations.get(job.evaluation or "")
    if evaluation is None and runs_to_completion(job.spec):
        due = retirement(state, Kind.JOB, job.id)
        deadline = f", at {moment(due)}" if due else ""
        clause = "is placed only if the job is evaluated again before it is retired"
        return "replacement_owed", clause + deadline
    if evaluation is None:
        return "replacement_owed", "is owed, and is placed when the job is next evaluated"
    if evaluation.status is EvaluationStatus.BLOCKED:
        return "replacement_blocked", "is due, and waits for room"
    return "replacement_pending", f"is due, and waits for evaluation {evaluation.id} to run"


async def _released(log: LogReader, state: State, allocation: Allocation) -> list[Finding]:
    kinds = (ev.AllocationReleased, ev.AllocationStopped)
    records = await latest(log, state.position, kinds, allocation=allocation.id)
    reason = str(getattr(records[0].event, "reason", "") if records else allocation.reason or "")
    because = f", as {codes.reason_clause(reason)}" if reason else ""
    text = f"No replacement is owed for {allocation.id}{because}."
    facts = {"allocation": allocation.id, "reason": reason or None}
    return [Finding("not_needed", text, records[0].position if records else None, facts)]


def _ended_by_itself(job: JobState, allocation: Allocation) -> tuple[str, str]:
    if _leaves_a_gap(job, allocation):
        return "vacant", "ended, and its place is filled again when the job is next evaluated"
    if allocation.status is AllocationStatus.COMPLETE and allocation.desired is DesiredStatus.RUN:
        return "done", "has done its work, and needs no replacement"
    if runs_on_every_node(job.spec):
        return "not_replaced", f"will not be replaced: {job.spec.type} jobs are not rescheduled"
    return "not_replaced", "ended, and no replacement is owed"
