"""Sentences about allocations."""

from rota.explain import codes
from rota.explain.sentences.wording import word_about, word_with_names
from rota.explain.words import Names, called, counted, duration, listed, moment, quoted, saying
from rota.projections import events as ev
from rota.projections.model.allocations import Slot
from rota.projections.model.reasons import Reason


def _placed(e: ev.AllocationPlaced, names: Names) -> str:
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
        text += f"; it starts after the end of {listed(called(id, names) for id in e.waits_for)}"
    return text


def _ended(e: ev.AllocationEnded, verb: str) -> str:
    text = f"{verb} on {e.node}"
    if e.exit_code:
        text += f" with exit code {e.exit_code}"
    if e.reason not in (Reason.COMPLETED, Reason.TASK_FAILED):
        text += f", as {codes.reason_clause(e.reason)}"
    return text + saying(e.message)


def _owed(slot: Slot) -> str:
    return "; a replacement is owed" if slot is Slot.OWED else ""


def _stopped(e: ev.AllocationStopped) -> str:
    if e.reason is Reason.RESCHEDULED:
        return "was closed, to make way for its replacement"
    # Whether drained work runs again depends on the job's type, which the event does not have.
    owed = "" if e.reason in (Reason.UPDATED, Reason.DRAINED) else _owed(e.slot)
    return f"was told to stop on {e.node}, as {codes.reason_clause(e.reason)}{owed}"


def _reschedule(e: ev.RescheduleDecided) -> str:
    if e.verdict is ev.Verdict.DISABLED:
        return "will not be replaced: its reschedule policy allows no attempts"
    if e.verdict is ev.Verdict.EXHAUSTED:
        if e.limit != "unlimited" and e.used < e.limit:
            return "will not be replaced: its next delay would outlast its policy's interval"
        return f"will not be replaced: it has used {e.used} of {e.limit} reschedule attempts"
    if e.verdict is ev.Verdict.FORCED:
        return "is to be replaced now, as its reschedule was forced"
    when = f"in {duration(e.delay)}" if e.delay else "now"
    limit = ", with no limit" if e.limit == "unlimited" else f" of {e.limit}"
    return f"is to be replaced {when}: reschedule attempt {e.used + 1}{limit}"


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


WORDINGS = (
    word_with_names(ev.AllocationPlaced, _placed),
    word_about(ev.AllocationUpdated, lambda e: f"was updated in place to version {e.version}"),
    word_about(ev.AllocationStarted, lambda e: f"started on {e.node}"),
    word_about(
        ev.AllocationHealthReported,
        lambda e: ("is healthy" if e.healthy else "is unhealthy") + saying(e.message),
    ),
    word_about(ev.AllocationCompleted, lambda e: _ended(e, "exited cleanly")),
    word_about(ev.AllocationFailed, lambda e: _ended(e, "failed")),
    word_about(ev.AllocationLost, lambda e: f"was lost with the node {e.node}{_owed(e.slot)}"),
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
    word_about(
        ev.AllocationPreempted, lambda e: f"was preempted on {e.node} by the job {e.by_job}"
    ),
    word_about(ev.RescheduleDecided, _reschedule),
    word_about(
        ev.RescheduleAnnotated,
        lambda e: f"was annotated {quoted(e.annotation)}: waiting for room costs no attempt",
    ),
    word_about(ev.PreemptionRetryDecided, _retry),
)
