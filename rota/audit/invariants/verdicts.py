"""Rules for the verdict on a failure: which retry rule decides it, and within which budget."""

from collections.abc import Sequence
from math import isclose

from rota.audit.invariants.transition import Breaches, Transition
from rota.projections import events
from rota.projections.events import Verdict
from rota.projections.model.allocations import Allocation, DesiredStatus
from rota.projections.model.jobs import Job, reschedule_policy
from rota.projections.model.policies import MatchedRule, RetryAction, RetryRule, RuleSource
from rota.projections.model.reasons import Reason
from rota.projections.model.state import State

_FINAL = (RetryAction.FAIL, RetryAction.FAIL_JOB)


def check(transition: Transition) -> Breaches:
    before, event, after = transition
    if not isinstance(event, events.RescheduleDecided) or event.verdict is Verdict.FORCED:
        return
    failed = before.allocations_by_id[event.allocation]
    spec = before.jobs[event.job].spec_of(failed.version)
    taken_along = failed.reason == Reason.GANG_BROKEN and failed.desired is not DesiredStatus.RUN
    if not taken_along and event.matched != _first_match(before, spec, failed):
        yield "retry_rule", f"{failed.id} is not judged by the first rule that matches"
    rule = event.matched.rule if event.matched else None
    if (event.verdict is Verdict.FAIL) != (rule is not None and rule.action in _FINAL):
        yield "retry_rule", f"the verdict on {failed.id} is {event.verdict}, against its rules"
    elif event.verdict is Verdict.RETRY:
        yield from _check_budget(after, spec, failed, event, rule)
        is_dropped = before.jobs[event.job].spec.group(failed.group) is None
        factor = rule.memory_factor if rule and not (taken_along or is_dropped) else 1
        grown = after.allocations_by_id[failed.id].tracker.memory_factor
        if not isclose(grown, failed.tracker.memory_factor * factor):
            yield "memory", f"the memory of {failed.id} does not grow by its rule's {factor:g}"


def check_commit(transitions: Sequence[Transition]) -> Breaches:
    """A job is given up for an allocation exactly if a `fail_job` rule has judged that."""
    fatal, blamed = dict[str, str](), dict[str, str]()
    for _, event, _ in transitions:
        if isinstance(event, events.RescheduleDecided) and event.matched is not None:
            if event.matched.rule.action == RetryAction.FAIL_JOB:
                fatal.setdefault(event.job, event.allocation)
        elif isinstance(event, events.JobGivenUp) and event.why.allocation is not None:
            blamed[event.job] = event.why.allocation
    for job in sorted(fatal.keys() | blamed.keys()):
        if fatal.get(job) != blamed.get(job):
            yield "retry_rule", f"job {job!r} is not given up exactly as its fail_job rule says"


def _first_match(state: State, spec: Job, failed: Allocation) -> MatchedRule | None:
    if failed.reason is None:  # its node is silent, and nothing has failed yet
        return None
    group, queue = spec.group(failed.group), state.config.queues.get(spec.queue)
    lists = {
        RuleSource.GROUP: group.retry_rules if group else (),
        RuleSource.QUEUE: queue.retry_rules if queue else (),
        RuleSource.PLATFORM: state.config.retry_rules,
    }
    for source, rules in lists.items():
        for index, rule in enumerate(rules):
            stated = (
                (rule.exit_codes, [failed.exit_code]),
                (rule.errors, failed.errors),
                (rule.reasons, [failed.reason]),
            )
            missed = any(wanted and set(wanted).isdisjoint(found) for wanted, found in stated)
            if not missed and rule.message in failed.message:
                return MatchedRule(rule, source, index)
    return None


def _check_budget(
    state: State,
    spec: Job,
    failed: Allocation,
    event: events.RescheduleDecided,
    rule: RetryRule | None,
) -> Breaches:
    """In a gang the verdict may follow another member's policy, so its own figures must do."""
    tracker, group = failed.tracker, spec.group(failed.group)
    ignored = rule is not None and rule.action == RetryAction.IGNORE
    if event.is_free != (ignored or (rule is not None and rule.limit is not None)):
        yield "budget", f"the failure of {failed.id} is charged to the wrong budget"
    budgets = [(event.used, event.limit)]
    if rule is not None and rule.limit is not None:
        budgets = [(event.used, rule.limit)]
        if event.used < tracker.uses_of(rule):
            yield "budget", f"the earlier uses of the rule for {failed.id} are not counted"
    elif ignored:
        budgets = []
        if not event.delay:
            yield "budget", f"{failed.id} runs again with no limit and no delay"
    elif spec.gang is None and (policy := group and reschedule_policy(spec, group)):
        recent = sum(state.time - each.time < policy.interval for each in tracker.attempts)
        budgets = [(recent, policy.attempts)]
        if policy.max_total is not None:
            budgets.append((tracker.total, policy.max_total))
    for used, limit in budgets:
        if limit != "unlimited" and used >= limit:
            yield "budget", f"{failed.id} is rescheduled after {used} of {limit} attempts"
