"""One plain sentence for each event. They are made when asked for, and never stored."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

from rota.explain.wording import codes, observations
from rota.explain.wording.changes import changes_clause
from rota.explain.wording.words import (
    MAIN_RESOURCES,
    Names,
    amount,
    called,
    counted,
    duration,
    listed,
    moment,
    printable,
    quoted,
    saying,
)
from rota.projections import events as ev
from rota.projections.model.allocations import Slot
from rota.projections.model.config import Config
from rota.projections.model.deployments import DeploymentStatus
from rota.projections.model.evaluations import Shortfall
from rota.projections.model.frozen import EMPTY
from rota.projections.model.reasons import Reason, Trigger
from rota.projections.model.resources import offered

E = TypeVar("E", bound=ev.Event)
A = TypeVar("A", bound=ev.AllocationEvent)


class Context(NamedTuple):
    """What a sentence tells beyond its event. The `Narrator` finds it in the log.

    `earlier` is the event whose settings or spec it changes, or the stop that led to its exit.
    """

    names: Names = EMPTY
    earlier: ev.Event | None = None


NO_CONTEXT = Context()
# A type of event, and the function that words it, less the full stop.
Wording = tuple[type[ev.Event], Callable[[Any, Context], str]]
_MOST_SETTINGS, _MOST_FIELDS = 50, 10


def word(kind: type[E], wording: Callable[[E], str]) -> Wording:
    return kind, lambda event, _: wording(event)


def word_in_context(kind: type[E], wording: Callable[[E, Context], str]) -> Wording:
    return kind, wording


def word_about(kind: type[A], predicate: Callable[[A], str]) -> Wording:
    """The sentence opens with the allocation."""
    return kind, lambda e, context: f"{called(e.allocation, context.names)} {predicate(e)}"


def _changed_spec(spec: object, context: Context) -> str:
    changes = changes_clause(getattr(context.earlier, "spec", spec), spec, most=_MOST_FIELDS)
    return changes and f"; it changed in {changes}"


# Allocations


def _placed(e: ev.AllocationPlaced, context: Context) -> str:
    text = f"{e.job}.{e.group}[{e.index}] ({e.allocation}) was placed on {e.node}"
    if e.canary:
        text += " as a canary"
    if e.replaces is not None:
        text += f", replacing {e.replaces}"
    carried = [counted(e.tracker.total, "reschedule")] if e.tracker.total else []
    carried += [counted(e.preemptions, "preemption")] if e.preemptions else []
    if carried:
        text += f", with {listed(carried)} on record"
    if e.waits_for:
        awaited = listed(called(id, context.names) for id in e.waits_for)
        text += f"; it starts after the end of {awaited}"
    return text


def _ended(e: ev.AllocationEnded, context: Context) -> str:
    reason: str = e.reason
    if reason == Reason.COMPLETED and context.earlier is not None:
        reason = getattr(context.earlier, "reason", Reason.PREEMPTED)
    failed = isinstance(e, ev.AllocationFailed)
    verb = "failed" if failed else codes.exit_verb(reason, e.exit_code)
    text = f"{called(e.allocation, context.names)} {verb} on {e.node}"
    if e.exit_code:
        text += f" with exit code {e.exit_code}"
    elif e.errors:
        text += f" with {e.errors[0]}"
    if reason not in (Reason.COMPLETED, Reason.TASK_FAILED):
        text += f", as {codes.reason_clause(reason)}"
    is_said = not e.exit_code and e.message in e.errors[:1]  # a function's message is its class
    return text if is_said else text + saying(e.message)


def _owed(slot: Slot, due_at: datetime | None = None) -> str:
    when = f" from {moment(due_at)}" if due_at else ""
    return f"; a replacement is owed{when}" if slot is Slot.OWED else ""


def _preempted(event: ev.AllocationPreempted) -> str:
    text = f"was preempted on {event.node} by the job {event.by_job}"
    if event.shares is not None:
        return f"{text}, as {codes.shares_clause(event.shares)}"
    return f"{text}, for which it was backfill" if event.was_backfill else text


def _stopped(e: ev.AllocationStopped) -> str:
    if e.reason is Reason.RESCHEDULED:
        return "was closed, to make way for its replacement"
    # Whether drained work runs again depends on the job's type, which the event does not have.
    owed = "" if e.reason in (Reason.UPDATED, Reason.DRAINED) else _owed(e.slot)
    return f"was told to stop on {e.node}, as {codes.reason_clause(e.reason)}{owed}"


def _reschedule(e: ev.RescheduleDecided) -> str:
    if e.matched is None:
        return _by_policy(e)
    rule, memory = codes.rule_clause(e.matched), f"{e.memory_factor or 1:g} times its stated memory"
    if e.verdict is ev.Verdict.FAIL:
        return f"will not be replaced, by {rule}"
    if e.verdict is ev.Verdict.OUTGROWN:
        return f"will not be replaced: by {rule} it would need {memory}, which it could never get"
    grown = f", with {memory}" if e.memory_factor else ""
    if not e.is_free:
        return f"{_by_policy(e)}{grown}, by {rule}"
    if not e.verdict.retries:
        return (
            f"will not be replaced: it has used the {counted(e.used, 'retry', 'retries')} of {rule}"
        )
    count = "not counted" if e.matched.rule.limit is None else f"retry {e.used + 1} of {e.limit}"
    return f"is to be replaced {_after_delay(e)}{grown}: {count}, by {rule}"


def _after_delay(e: ev.RescheduleDecided) -> str:
    return f"in {duration(e.delay)}" if e.delay else "now"


def _by_policy(e: ev.RescheduleDecided) -> str:
    if e.verdict is ev.Verdict.DISABLED:
        return "will not be replaced: its reschedule policy allows no attempts"
    if e.verdict is ev.Verdict.EXHAUSTED:
        if e.limit != "unlimited" and e.used < e.limit:
            return "will not be replaced: its next delay would outlast its policy's interval"
        return f"will not be replaced: it has used {codes.attempts_clause(e.used, e.limit)}"
    if e.verdict is ev.Verdict.FORCED:
        return "is to be replaced now, as its reschedule was forced"
    limit = ", with no limit" if e.limit == "unlimited" else f" of {e.limit}"
    return f"is to be replaced {_after_delay(e)}: reschedule attempt {e.used + 1}{limit}"


def _retry(e: ev.PreemptionRetryDecided) -> str:
    if e.verdict is ev.Verdict.DISABLED:
        source = codes.POLICY_SOURCES[e.enabled_source]
        return f"will not run again: retries after preemption are disabled by {source}"
    when = f" at {moment(e.due_at)}" if e.due_at else ""
    if e.limit == "unlimited":
        return f"is to run again{when}: preemption retry {e.count}, with no limit"
    source = codes.POLICY_SOURCES[e.limit_source]
    if not e.verdict.retries:
        allowed = counted(e.limit, "retry", "retries")
        return f"will not run again: this was preemption {e.count}, and {source} allows {allowed}"
    return f"is to run again{when}: preemption retry {e.count} of {e.limit}, as set by {source}"


_ALLOCATIONS = (
    word_in_context(ev.AllocationPlaced, _placed),
    word_about(ev.AllocationUpdated, lambda e: f"was updated in place to version {e.version}"),
    word_about(ev.AllocationRetried, lambda e: "is to be replaced now, with fresh budgets"),
    word_about(ev.AllocationStarted, lambda e: f"started on {e.node}"),
    word_about(
        ev.AllocationHealthReported,
        lambda e: ("is healthy" if e.healthy else "is unhealthy") + saying(e.message),
    ),
    word_in_context(ev.AllocationCompleted, _ended),
    word_in_context(ev.AllocationFailed, _ended),
    word_about(
        ev.AllocationLost, lambda e: f"was lost with the node {e.node}{_owed(e.slot, e.due_at)}"
    ),
    word_about(
        ev.AllocationDisconnected,
        lambda e: f"is out of reach, and is lost at {moment(e.lost_at)} unless {e.node} returns",
    ),
    word_about(
        ev.AllocationReconnected,
        lambda e: f"is back with {e.node}, " + ("and is kept" if e.kept else "but is not kept"),
    ),
    word_about(ev.AllocationStopped, _stopped),
    word_about(
        ev.AllocationReleased,
        lambda e: f"no longer counts for its group, as {codes.reason_clause(e.reason)}",
    ),
    word_about(ev.AllocationPreempted, _preempted),
    word_about(ev.RescheduleDecided, _reschedule),
    word_about(
        ev.RescheduleAnnotated,
        lambda e: f"was annotated {quoted(e.annotation)}: waiting for room costs no attempt",
    ),
    word_about(ev.PreemptionRetryDecided, _retry),
)


# Evaluations and plans


def _evaluation(e: ev.EvaluationEvent) -> str:
    return f"Evaluation {e.evaluation} of {e.job}"


def _created(e: ev.EvaluationCreated) -> str:
    if e.trigger is Trigger.QUEUED_ALLOCS:
        return f"{_evaluation(e)} was created, for work that waits for room"
    if e.wait_until is None:
        return f"{_evaluation(e)} was created, as {codes.TRIGGERS[e.trigger]}"
    follow_up = f"Follow-up {e.evaluation} of {e.job} was set for {moment(e.wait_until)}"
    return f"{follow_up}, as {codes.TRIGGERS[e.trigger]}"


def _woken(e: ev.EvaluationWoken) -> str:
    if e.node is not None and e.trigger is Trigger.QUEUED_ALLOCS:
        return f"{_evaluation(e)} woke, as room appeared on {e.node}"
    if e.trigger is Trigger.ALLOC_FAILURE:
        return f"{_evaluation(e)} woke, to deal with a failed allocation"
    return f"{_evaluation(e)} woke, as {codes.TRIGGERS[e.trigger]}"


def _blocked(e: ev.EvaluationBlocked) -> str:
    clauses = [codes.shortfall_clause(each) for each in e.unplaced]
    behind = f" behind the equal job {e.behind}" if e.behind else ""
    return f"{_evaluation(e)} is blocked{behind}, with {listed(clauses, most=3) or 'work unplaced'}"


def _proposed(e: ev.PlanProposed) -> str:
    plan = e.plan
    amounts = (
        ("place", len(plan.placements)),
        ("preempt", len({id for each in plan.placements for id in each.evicts})),
        ("stop", len(plan.stops)),
        ("update", len(plan.updates)),
    )
    changes = listed(f"{verb} {number:,}" for verb, number in amounts if number)
    parts = [f"planned to {changes}"] if changes else []
    if missing := sum(each.count for each in plan.unplaced if not each.is_at_max_running):
        parts.append(f"found no room for {missing:,}")
    if later := sum(each.count for each in plan.unplaced if each.is_at_max_running):
        parts.append(f"left {later:,} to wait for their turn")
    if plan.hold:
        parts.append("asked for room to be held")
    if not parts and (plan.rollouts or plan.deployment_done):
        parts.append(f"planned to {'begin a' if plan.rollouts else 'complete its'} deployment")
    outcome = ", and ".join(parts) or "found nothing to do"
    return f"For {e.job}, the scheduler {e.scheduler} {outcome}"


def _applied(e: ev.PlanApplied) -> str:
    amounts = ((e.placed, "placed"), (e.stopped, "stopped"), (e.updated, "updated"))
    done = listed(f"{number:,} {verb}" for number, verb in amounts if number)
    return f"The plan for {e.job} was applied: {done or 'no allocation changed'}"


def _rejected(e: ev.PlanRejected, context: Context) -> str:
    refusals = listed((codes.refusal_clause(each, context.names) for each in e.refusals), most=3)
    return f"The applier refused, in the plan for {e.job}, {refusals}"


_EVALUATIONS = (
    word(ev.EvaluationCreated, _created),
    word(
        ev.EvaluationMerged,
        lambda e: f"{_evaluation(e)} was asked for again, as {codes.TRIGGERS[e.trigger]}",
    ),
    word(ev.EvaluationWoken, _woken),
    word(ev.EvaluationBlocked, _blocked),
    word(ev.EvaluationCompleted, lambda e: f"{_evaluation(e)} is complete"),
    word(
        ev.EvaluationCanceled, lambda e: f"{_evaluation(e)} was cancelled, with nothing left to do"
    ),
    word(ev.EvaluationFailed, lambda e: f"{_evaluation(e)} ran out of attempts, and failed"),
    word(
        ev.SchedulerFailed,
        lambda e: f"The scheduler {e.scheduler} failed on {e.job}: {quoted(e.error)}",
    ),
    word(ev.PlanProposed, _proposed),
    word(ev.PlanApplied, _applied),
    word_in_context(ev.PlanRejected, _rejected),
)


# Jobs and deployments


def _submitted(e: ev.JobSubmitted, context: Context) -> str:
    parent = f" from {e.parent}" if e.parent else ""
    groups = (
        listed(f"{group.count:,} of {group.name}" for group in e.spec.groups) or "no known group"
    )
    kind = "periodic " * bool(e.spec.periodic) + "parameterized " * bool(e.spec.parameterized)
    what = f"The {kind}{e.spec.type} job {e.job} {codes.ORIGINS[e.origin]}{parent}"
    awaited = listed(each.job for each in e.dependencies if each.met_at is None)
    gates = f", to start after {awaited}" if awaited else ""
    gates += f", not before {moment(e.starts_at)}" if e.starts_at else ""
    return f"{what}: version {e.version}, with {groups}{gates}{_changed_spec(e.spec, context)}"


def _given_up(e: ev.JobGivenUp, context: Context) -> str:
    why = e.why
    if why.dependency is not None:
        cause = f"{why.dependency} did not end as it needed"
    elif why.allocation is not None:
        cause = f"a retry rule lets the failure of {called(why.allocation, context.names)} end it"
    else:
        cause = codes.reason_clause(why.reason)
    return f"The job {e.job} was given up, as {cause}"


def _held(event: ev.RoomHeld) -> str:
    where = f" on {listed(event.hold.nodes)}" if event.hold else ""
    start = event.hold.start if event.hold else None
    until = f", unless it ends by {moment(start)}" if start else ""
    return f"Room is held for the job {event.job}{where}, so later work waits behind it{until}"


def _launch(e: ev.LaunchDecided) -> str:
    if e.requested:
        return f"The job {e.job} was launched on request, as {e.child}"
    launch = f"The launch of {e.job} for {moment(e.scheduled_for)}"
    if e.erased:
        return f"{launch} was skipped, as the job was redacted"
    if e.refused_by:
        return f"{launch} was skipped, as the setting {e.refused_by} kept it out of its queue"
    return (
        f"{launch} made {e.child}"
        if e.child
        else f"{launch} was skipped, as an earlier child was in its way"
    )


def _deployment(e: ev.DeploymentEvent) -> str:
    return f"Deployment {e.deployment} of {e.job}"


def _deployment_started(e: ev.DeploymentStarted) -> str:
    canaries = sum(each.canaries for each in e.rollouts)
    first = f", with {counted(canaries, 'canary', 'canaries')} first" if canaries else ""
    wanted = counted(sum(each.desired for each in e.rollouts), "allocation")
    return f"{_deployment(e)} began to roll version {e.version} out to {wanted}{first}"


def _promoted(e: ev.DeploymentPromoted) -> str:
    how = " automatically" if e.automatic else ""
    return f"{_deployment(e)} was promoted{how} for {listed(e.groups)}"


def _deployment_ended(e: ev.DeploymentEnded) -> str:
    verbs = {DeploymentStatus.SUCCESSFUL: "succeeded", DeploymentStatus.FAILED: "failed"}
    verb = verbs.get(e.status, "was cancelled")
    return f"{_deployment(e)} {verb}, as {codes.DEPLOYMENT_REASONS[e.reason]}"


_JOBS = (
    word_in_context(ev.JobSubmitted, _submitted),
    word(ev.JobStopped, lambda e: f"The job {e.job} was stopped"),
    word(ev.JobFinished, lambda e: f"The job {e.job} {codes.ending_clause(e)}"),
    word_in_context(ev.JobGivenUp, _given_up),
    word(ev.JobRetried, lambda e: f"The job {e.job} was retried: what did not succeed runs again"),
    word(
        ev.ResultsRestored,
        lambda e: (
            f"{e.job} keeps {counted(len(e.runs), 'finished run')} from before its retirement"
        ),
    ),
    word(ev.DependencyMet, lambda e: f"The job {e.job} no longer waits for {e.dependency}"),
    word(ev.StartTimeReached, lambda e: f"The start time of {e.job} has come"),
    word(ev.AttachmentsExpired, lambda e: f"The attachments and output of {e.job} expired"),
    word(ev.JobRedacted, lambda e: f"The attachments of {e.job} were erased"),
    word(ev.JobRetired, lambda e: f"The job {e.job} was retired from the state"),
    word(ev.LaunchDecided, _launch),
    word(ev.RoomHeld, _held),
    word(ev.RoomReleased, lambda e: f"Room is no longer held for the job {e.job}"),
    word(ev.DeploymentStarted, _deployment_started),
    word(
        ev.DeploymentDeadlineSet,
        lambda e: f"{_deployment(e)} needs progress in {e.group} by {moment(e.deadline)}",
    ),
    word(ev.DeploymentPromoted, _promoted),
    word(ev.DeploymentEnded, _deployment_ended),
)


# Nodes


def _registered(e: ev.NodeRegistered, context: Context) -> str:
    size = listed(amount(offered(e.spec).of(each), each, named=True) for each in MAIN_RESOURCES)
    return f"The node {e.node} registered, with {size}{_changed_spec(e.spec, context)}"


def _drain_started(e: ev.NodeDrainStarted) -> str:
    deadline = f"until {moment(e.drain.deadline)}" if e.drain.deadline else "with no deadline"
    spared = ", sparing system jobs" if e.drain.ignore_system_jobs else ""
    return f"The node {e.node} began to drain, {deadline}{spared}"


def _collision(e: ev.PortCollisionDetected, context: Context) -> str:
    holders: dict[int, list[str]] = {}
    for hold in sorted(e.colliding, key=lambda hold: hold.port):
        who = called(hold.holder, context.names) if hold.holder else "the node's own reservation"
        holders.setdefault(hold.port, []).append(who)
    each = (f"{listed(dict.fromkeys(who))} collide on port {port}" for port, who in holders.items())
    return f"The node {e.node} takes no new work: {listed(each)}"


_NODES = (
    word_in_context(ev.NodeRegistered, _registered),
    word(
        ev.NodeStatusChanged,
        lambda e: f"The node {e.node} is {e.status}, as {codes.NODE_CAUSES[e.cause]}",
    ),
    word(
        ev.NodeEligibilityChanged,
        lambda e: f"The node {e.node} was made " + ("eligible" if e.eligible else "ineligible"),
    ),
    word(ev.NodeDrainStarted, _drain_started),
    word(
        ev.NodeDrainEnded,
        lambda e: f"The drain of {e.node} " + ("was cancelled" if e.cancelled else "is complete"),
    ),
    word(ev.NodeRemoved, lambda e: f"The node {e.node} was removed"),
    word_in_context(ev.PortCollisionDetected, _collision),
    word(ev.PortCollisionCleared, lambda e: f"The ports of {e.node} no longer collide"),
)


# The platform


def _configured(e: ev.ConfigChanged, context: Context) -> str:
    before = getattr(context.earlier, "config", Config())
    changes = changes_clause(before, e.config, most=_MOST_SETTINGS)
    paused = "; scheduling is paused" if e.config.paused else ""
    return f"The settings changed in {changes or 'nothing'}{paused}"


def _elected(e: ev.LeaderElected) -> str:
    rules = f", under version {e.rules} of the planning rules" if e.rules > 1 else ""
    return f"A leader took over, in epoch {e.epoch}{rules}"


def _annotated(e: ev.Annotated, context: Context) -> str:
    subject = called(e.allocation, context.names) if e.allocation else e.job or e.node
    if e.value is None:
        return f"The annotation {quoted(e.key)} was removed from {subject}"
    return f"{subject} was annotated with {quoted(e.key)} = {quoted(e.value)}"


def _retired(e: ev.Retired) -> str:
    kinds = ((e.allocations, "allocation"), (e.evaluations, "evaluation"), (e.keys, "key"))
    gone = listed(counted(len(ids), noun) for ids, noun in kinds if ids)
    return f"{gone or 'Nothing'} left the state, to be found in the log only"


_PLATFORM = (
    word_in_context(ev.ConfigChanged, _configured),
    word(ev.LeaderElected, _elected),
    word_in_context(ev.Annotated, _annotated),
    word(ev.KeyRemembered, lambda e: f"The call was remembered as {quoted(e.remembered.key)}"),
    word(ev.Retired, _retired),
)


def _observed(wording: Callable[[Any, Names], str]) -> Callable[[Any, Context], str]:
    return lambda event, context: wording(event, context.names)


_RECORDED = [(kind, _observed(wording)) for kind, wording in observations.WORDINGS.items()]

WORDINGS = dict((*_RECORDED, *_ALLOCATIONS, *_EVALUATIONS, *_JOBS, *_NODES, *_PLATFORM))


def sentence(event: ev.Event, context: Context = NO_CONTEXT) -> str:
    return printable(WORDINGS[type(event)](event, context)) + "."


def shortfall_sentence(shortfall: Shortfall) -> str:
    clause = codes.shortfall_clause(shortfall)
    return printable(f"{clause[0].upper()}{clause[1:]}.")
