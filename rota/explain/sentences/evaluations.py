"""Sentences about evaluations and plans."""

from rota.explain import codes
from rota.explain.sentences.wording import word, word_with_names
from rota.explain.words import Names, listed, moment, quoted
from rota.projections import events as ev
from rota.projections.model.reasons import Trigger


def _evaluation(e: ev.EvaluationEvent) -> str:
    return f"Evaluation {e.evaluation} of {e.job}"


def _created(e: ev.EvaluationCreated) -> str:
    if e.wait_until is None:
        return f"{_evaluation(e)} was created, as {codes.TRIGGERS[e.trigger]}"
    return f"Follow-up {e.evaluation} of {e.job} was set for {moment(e.wait_until)}"


def _woken(e: ev.EvaluationWoken) -> str:
    if e.node is not None and e.trigger is Trigger.QUEUED_ALLOCS:
        return f"{_evaluation(e)} woke, as room appeared on {e.node}"
    if e.trigger is Trigger.ALLOC_FAILURE:
        return f"{_evaluation(e)} woke, to deal with a failed allocation"
    return f"{_evaluation(e)} woke, as {codes.TRIGGERS[e.trigger]}"


def _blocked(e: ev.EvaluationBlocked) -> str:
    clauses = [codes.shortfall_clause(each) for each in e.unplaced]
    return f"{_evaluation(e)} is blocked, with {listed(clauses, most=3) or 'work unplaced'}"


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
    if missing := sum(each.count for each in plan.unplaced):
        parts.append(f"found no room for {missing:,}")
    outcome = ", and ".join(parts) or "found nothing to do"
    return f"For {e.job}, the scheduler {e.scheduler} {outcome}"


def _applied(e: ev.PlanApplied) -> str:
    amounts = ((e.placed, "placed"), (e.stopped, "stopped"), (e.updated, "updated"))
    done = listed(f"{number:,} {verb}" for number, verb in amounts if number)
    return f"The plan for {e.job} was applied: {done or 'no allocation changed'}"


def _rejected(e: ev.PlanRejected, names: Names) -> str:
    refusals = listed((codes.refusal_clause(each, names) for each in e.refusals), most=3)
    return f"The applier refused, in the plan for {e.job}, {refusals}"


WORDINGS = (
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
    word_with_names(ev.PlanRejected, _rejected),
)
