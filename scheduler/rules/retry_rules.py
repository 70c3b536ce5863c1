"""Retry rules: a failure's cause picks a rule, and the rule gives a verdict.

The group's rules are asked first, then its queue's, then the platform's. The first that matches
decides. A rule's limit counts runs again, so N allows N + 1 runs, and 0 none.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from rota.projections.events import Verdict
from rota.projections.model.allocations import Failure, Tracker
from rota.projections.model.config import Config
from rota.projections.model.durations import kept
from rota.projections.model.jobs import Group, Job, with_memory_scaled
from rota.projections.model.policies import (
    MatchedRule,
    Reschedule,
    RetryAction,
    RetryRule,
    RuleSource,
)
from rota.projections.model.resources import node_limit, queue_limit
from rota.projections.model.state import State
from rota.scheduler.rules.feasibility import requirements_of, unsuitable
from rota.scheduler.rules.fit import demand_of
from rota.scheduler.rules.rescheduling import Decision, decide_reschedule, within_limit

_LEAST_PACE = timedelta(seconds=1)  # of what nothing bounds, unless its rule gives a delay


def matching_rule(config: Config, job: Job, group: Group, failure: Failure) -> MatchedRule | None:
    queue = config.queues.get(job.queue)
    lists: Sequence[tuple[RuleSource, Sequence[RetryRule]]] = (
        (RuleSource.GROUP, group.retry_rules),
        (RuleSource.QUEUE, queue.retry_rules if queue else ()),
        (RuleSource.PLATFORM, config.retry_rules),
    )
    for source, rules in lists:
        for index, rule in enumerate(rules):
            if _matches(rule, failure):
                return MatchedRule(rule, source, index)
    return None


def _matches(rule: RetryRule, failure: Failure) -> bool:
    return (
        (not rule.exit_codes or failure.exit_code in rule.exit_codes)
        and (not rule.errors or any(name in rule.errors for name in failure.errors))
        and (not rule.reasons or failure.reason in rule.reasons)
        and rule.message in failure.message
    )


def decide_by_rule(
    rule: RetryRule, policy: Reschedule, line: Sequence[Tracker], failed_at: datetime
) -> Decision:
    """`line` has the tracker of each allocation that the verdict goes for, as in a gang."""
    usual = decide_reschedule(policy, max(line, key=lambda each: each.total), failed_at)
    if rule.action in (RetryAction.FAIL, RetryAction.FAIL_JOB):
        return replace(usual, verdict=Verdict.FAIL)
    delay = kept(rule.delay)
    if rule.limit is not None:
        used = max(each.uses_of(rule) for each in line)
        delay = usual.delay if delay is None else delay
        return Decision(within_limit(used, rule.limit), used, delay, rule.limit, is_free=True)
    if rule.action is RetryAction.IGNORE:
        delay = delay or max(usual.delay, _LEAST_PACE)
        return replace(usual, verdict=Verdict.RETRY, delay=delay, is_free=True)
    return usual if delay is None else replace(usual, delay=delay)


def could_ever_hold(state: State, job: Job, group: Group, memory_factor: float) -> bool:
    """Whether its queue's limits, and some suitable node if it were empty, allow that memory."""
    demand = demand_of(with_memory_scaled(group, memory_factor))
    queue, needs = state.config.queues.get(job.queue), requirements_of(job, group)
    if queue is not None and not demand.size.fits(queue_limit(queue)):
        return False
    return any(
        demand.size_on(node.spec).fits(node_limit(node.spec)) and not unsuitable(needs, node.spec)
        for node in state.nodes.values()
    )
