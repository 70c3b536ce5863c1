"""Telling what came from outside from what the engine did itself, and doing the former again."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial

from msgspec import Struct

from rota.eventstore import EventStore
from rota.projections import events
from rota.projections.errors import ConflictError, NotFoundError
from rota.projections.events import Origin, Verdict
from rota.projections.model.node_state import NodeStatus
from rota.projections.model.state import State
from rota.projections.reading.records import Record
from rota.scheduler.commands import jobs, launches, nodes, platform, redaction
from rota.scheduler.commands.recalling import recall
from rota.scheduler.commands.retrying import Rerun
from rota.scheduler.reactions.outcomes import finish_if_dead
from rota.scheduler.reactions.triggers import evaluate_for_node
from rota.scheduler.reactions.versions import add_version
from rota.scheduler.rules.dependencies import Recalled, StaleFactsError, in_order
from rota.scheduler.transaction import Command, Transaction

_ENGINE_ACTORS = ("scheduler", "timer", "leader")

# No commit of the engine's begins with one of these, so a node or user that has the name of one
# of its actors is still heard. A lapsed heartbeat is the timer's commit, but the node's doing.
_ONLY_FROM_OUTSIDE = (
    events.AllocationEnded,
    events.AllocationHealthReported,
    events.AllocationReconnected,
    events.AllocationStarted,
    events.ConfigChanged,
    events.DeploymentPromoted,
    events.JobRetried,
    events.JobStopped,
    events.JobSubmitted,
    events.NodeDrainStarted,
    events.NodeEligibilityChanged,
    events.NodeRegistered,
    events.NodeRemoved,
    events.NodeStatusChanged,
)
_ASKED_FOR = (Origin.SUBMIT, Origin.SCALE, Origin.REVERT, Origin.DISPATCH, Origin.RETRY)
_WITHOUT_EFFECT = (events.Annotated, events.KeyRemembered)


class Call(Struct, frozen=True):
    """A recorded command, by the event that says most about it. It keeps its time.

    `submissions` are all that it made: several for a `submit_all`, and at most one for a retry.
    A `turn` is a series of calls, or of reports, with no commit of the engine's between them.
    """

    time: datetime
    position: int
    turn: int
    actor: str
    event: events.Event
    submissions: tuple[events.JobSubmitted, ...] = ()

    @property
    def renewed(self) -> list[str]:
        """The jobs whose later runs are told apart from their earlier ones."""
        if isinstance(self.event, events.JobStopped | events.JobRetried):
            return [self.event.job]
        return [each.job for each in self.submissions]


def is_from_outside(first: Record) -> bool:
    if isinstance(first.event, events.LaunchDecided):
        return first.event.requested
    return first.actor not in _ENGINE_ACTORS or isinstance(first.event, _ONLY_FROM_OUTSIDE)


def telling_event(commit: Sequence[Record]) -> events.Event | None:
    """The event that names an outside commit's call. Reports on allocations are not calls."""
    removals = (each.event for each in commit if isinstance(each.event, events.NodeRemoved))
    event = next(removals, commit[0].event)
    if isinstance(event, events.AllocationEvent):
        forced = isinstance(event, events.RescheduleDecided) and event.verdict is Verdict.FORCED
        return event if forced or isinstance(event, events.AllocationStopped) else None
    return None if isinstance(event, _WITHOUT_EFFECT) else event


def submissions_in(commit: Sequence[Record]) -> tuple[events.JobSubmitted, ...]:
    """Those that the caller made, and not those that followed, such as a revival."""
    submitted = (each.event for each in commit if isinstance(each.event, events.JobSubmitted))
    return tuple(each for each in submitted if each.origin in _ASKED_FOR)


async def informed(store: EventStore, state: State, call: Call) -> Command:
    """The call as a command, with what it needs to know of retired jobs."""
    specs = [each.spec for each in call.submissions]
    if isinstance(call.event, events.JobRetried):
        try:
            rerun = await Rerun.read(
                store, state, call.event.job, next(iter(specs), None), trusted=True
            )
        except NotFoundError:
            return partial(_retry_unknown, id=call.event.job)
        return partial(_retry, rerun=rerun)
    if isinstance(call.event, events.JobSubmitted):
        earlier = [state.jobs[each.id] for each in specs if each.id in state.jobs]
        recalled = await recall(store, state, specs, earlier)
        return partial(_submit, submissions=call.submissions, recalled=recalled)
    return partial(call_again, event=call.event)


def _submit(
    tx: Transaction, submissions: Sequence[events.JobSubmitted], recalled: Recalled
) -> None:
    by_id = {each.job: each for each in submissions}
    for spec in in_order([each.spec for each in submissions]):
        if (event := by_id[spec.id]).origin is Origin.SUBMIT:
            jobs.register(tx, spec, recalled)
        else:  # version numbers and children's ids may differ here, so the recorded spec is used
            add_version(tx, spec, event.origin, event.parent, recalled=recalled)
        if len(submissions) > 1:
            finish_if_dead(tx, spec.id)


def _retry(tx: Transaction, rerun: Rerun) -> None:
    rerun(tx)
    if not tx.events:
        raise ConflictError(f"nothing of job {rerun.id!r} is to run again here")


def _retry_unknown(tx: Transaction, id: str) -> None:
    tx.state.job(id)
    raise StaleFactsError  # it was submitted since the log was read


def call_again(tx: Transaction, event: events.Event) -> None:
    """Make the call that led to `event`. It raises a `RotaError` if it no longer applies."""
    if isinstance(event, events.NodeEvent):
        _call_on_node(tx, event)
    elif isinstance(event, events.JobEvent):
        _call_on_job(tx, event)
    elif isinstance(event, events.ConfigChanged):
        platform.Configure(event.config).decide(tx)
    else:
        raise _unknown(event)


def _unknown(event: events.Event) -> ConflictError:
    """The replay goes on without the call, and counts it as skipped."""
    return ConflictError(f"a replay knows no call that leads to {type(event).__name__}")


def _call_on_node(tx: Transaction, event: events.NodeEvent) -> None:
    match event:
        case events.NodeRegistered():
            nodes.RegisterNode(event.spec).decide(tx)
            if not tx.events:  # only its heartbeat_ttl changed, which a replay leaves out
                tx.emit(event)
                evaluate_for_node(tx, gained=False)
        case events.NodeRemoved():
            nodes.RemoveNode(event.node).decide(tx)
        case events.NodeStatusChanged(status=NodeStatus.READY):
            nodes.HearFrom(event.node).decide(tx)
        case events.NodeStatusChanged():
            nodes.TakeDown(event.node, event.cause).decide(tx)
        case events.NodeEligibilityChanged():
            if event.eligible:  # a drain that was over by then may still be under way here
                nodes.CancelDrain(event.node).decide(tx)
            nodes.SetEligible(event.node, event.eligible).decide(tx)
        case events.NodeDrainStarted(drain=drain):
            left = None if drain.deadline is None else drain.deadline - tx.now
            nodes.Drain(event.node, left, drain.ignore_system_jobs).decide(tx)
        case events.NodeDrainEnded():
            nodes.CancelDrain(event.node).decide(tx)
            nodes.SetEligible(event.node, True).decide(tx)
        case _:
            raise _unknown(event)


def _call_on_job(tx: Transaction, event: events.JobEvent) -> None:
    match event:
        case events.LaunchDecided():
            launches.Launch(event.job).decide(tx, event.child)
        case events.JobStopped():
            jobs.StopJob(event.job).decide(tx)
        case events.JobRedacted():
            redaction.Erase(event.job).decide(tx)
        case events.DeploymentPromoted():
            jobs.Promote(event.job, event.groups).decide(tx)
        case events.RescheduleDecided():
            jobs.Evaluate(event.job, True).decide(tx)
        case events.EvaluationEvent():
            jobs.Evaluate(event.job, False).decide(tx)
        case _:
            raise _unknown(event)
