"""No budget is exceeded or forgotten, and no finished work runs again."""

from collections import Counter
from datetime import timedelta

from tests.simulation.checker import room
from tests.simulation.checker.ledger import conditions, is_update, require

_EARLY = timedelta(seconds=6)  # failures of one incident are replaced together
_COUNT_ANNOTATION = "armadaproject.io/preemptionRetryCountMax"


def check_succession(ledger, run, event):
    """`run` is about to be placed, and holds what its line has really spent."""
    job = run.book
    require((run.slot, run.version) not in job.done, "finished work", f"{run} runs again")
    carried = event.tracker.total, event.preemptions
    spent = len(run.attempts), run.preemptions
    require(carried == spent, "forgotten budget", f"{run} carries {carried}, and not {spent}")
    uses = Counter({conditions(each.rule): each.count for each in event.tracker.rule_uses})
    require(uses == Counter(run.rule_uses), "forgotten budget", f"{run} carries the uses {uses}")
    if (previous := job.seats.get(run.slot)) is None:
        return
    is_done = previous.fate == "finished" and previous.is_kept
    require(not is_done, "finished work", f"{run} follows {previous}")
    require(event.replaces == previous.id, "forgotten budget", f"{run} does not name {previous}")
    if not is_update(previous, run):
        require(not previous.denied, "exceeded budget", f"{run} follows {previous}")
        due = previous.not_before is None or ledger.now >= previous.not_before - _EARLY
        require(due, "delay", f"{run} is placed before {previous.not_before}")


def check_release(ledger, run, *, retried):
    """Giving a slot up wipes its history, so the job must really have no more use for it."""
    job = run.book
    group = job.spec.group(run.group)
    if not run.is_seated or job.stopped or not group or not group.count or run.canary:
        return
    if run.fate != "finished" and (retried or (job.given_up and not run.denied)):
        return
    if job.per_node:
        node = ledger.nodes.get(run.node)
        unwanted = node is None or not room.suits(job.spec, group, node.spec, staying=True)
    else:
        seats = sum(name == run.group and not canary for name, _, canary in job.seats)
        unwanted = seats > group.count or (run.is_finite and run.index >= group.count)
    rerun = run.is_finite and not (run.is_kept or run.is_active)
    exited = run.fate == "finished" and not run.is_finite
    rule = "finished work" if run.fate == "finished" else "forgotten budget"
    require(unwanted or rerun or exited, rule, f"{run} gives its slot up")


def check_reschedule(ledger, run, event, together):
    """`together` are those that share the verdict: a gang's members, or just `run`."""
    policy = together[0].group_spec.reschedule
    if event.verdict == "forced":
        require(policy.attempts != 0, "exceeded budget", f"{run} may never be rescheduled")
        return
    rule = matching_rule(ledger, together[0])
    said = event.matched and event.matched.rule
    require(said == rule, "retry rule", f"{run} is judged by {said}, and not {rule}")
    line = max(together, key=lambda each: len(each.attempts))
    allowed = _is_allowed(ledger, policy, rule, together, line)
    if allowed and rule and not _may_grow(ledger, together[0], rule.memory_factor):
        require(event.verdict == "outgrown", "memory", f"{run} grows past every node")
        return
    broken = "withheld budget" if allowed else "exceeded budget"
    require(allowed == (event.verdict == "retry"), broken, f"{run} gets {event.verdict}")
    if allowed:
        is_free = bool(rule and (rule.action == "ignore" or rule.limit is not None))
        require(event.is_free == is_free, "forgotten budget", f"{run} has is_free={event.is_free}")
        own = rule.delay if rule else None
        delays = _delays(policy, line, ledger.now) if own is None else {own}
        require(event.delay in delays, "delay", f"{run} waits {event.delay} after {line.delays}")


def matching_rule(ledger, run):
    if run.failure is None or run.book.per_node:
        return None
    reason, exit_code, errors, message = run.failure
    queue = ledger.config.queues.get(run.spec.queue)
    for rule in (
        run.group_spec.retry_rules
        + (queue.retry_rules if queue else ())
        + ledger.config.retry_rules
    ):
        if (
            reason in (rule.reasons or [reason])
            and exit_code in (rule.exit_codes or [exit_code])
            and (not rule.errors or set(rule.errors) & set(errors))
            and rule.message in message
        ):
            return rule
    return None


def _is_allowed(ledger, policy, rule, together, line):
    if rule and rule.limit is not None:
        return max(each.rule_uses.count(conditions(rule)) for each in together) < rule.limit
    if rule and rule.action != "retry":
        return rule.action == "ignore"
    used = sum(ledger.now - time < policy.interval for time in line.attempts)
    in_total = policy.max_total is None or len(line.attempts) < policy.max_total
    return in_total and (policy.attempts == "unlimited" or used < policy.attempts)


def _may_grow(ledger, run, factor):
    spec = run.book.spec
    if factor == 1 or spec.group(run.group) is None:
        return True
    group = room.grown(spec.group(run.group), run.memory_factor * factor)
    limits = room.limits_of(ledger, spec.queue)
    return any(
        room.suits(spec, group, node.spec)
        and room.within([room.size_on(group, node.spec)], room.capacity(node.spec))
        and room.within([room.size_on(group, None)], limits)
        for node in ledger.nodes.values()
    )


def check_preemption_retry(ledger, run, event, together):
    count = 1 + max(each.preemptions for each in together)
    require(event.count == count, "preemption count", f"{run} is at {count}, not {event.count}")
    spec = run.book.spec
    layers = [each for each in (spec.preemption_retry, ledger.config.preemption_retry) if each]
    enabled = next((each.enabled for each in layers if each.enabled is not None), True)
    limits = [
        spec.preemption_retry and spec.preemption_retry.max_retries,
        spec.annotations.get(_COUNT_ANNOTATION),
        ledger.config.preemption_retry.max_retries,
        "unlimited",
    ]
    limit = next(each for each in limits if each is not None)
    retries = enabled and (limit == "unlimited" or count <= int(limit))
    rule = "withheld budget" if retries else "exceeded budget"
    require(retries == (event.verdict == "retry"), rule, f"{run}: preemption {count} of {limit}")


def check_charged(ledger, run):
    """After the commit that interrupted it."""
    if not run.is_seated:
        return
    if run.fate in ("preempted", "shut down"):
        require(run.charged_preemptions, "forgotten budget", f"{run} was preempted for free")
    by_rule = run.fate == "lost" or (run.fate == "drained" and run.is_finite)
    failed = run.fate in ("failed", "time_limit") or (by_rule and matching_rule(ledger, run))
    if failed and not run.book.per_node:
        require(run.charge is not None or run.denied, "forgotten budget", f"{run} failed for free")


def _delays(policy, line, now):
    """The delays that may come next. A series may start again once its start is out of sight."""
    if not line.delays or policy.delay_function == "constant":
        return {policy.delay}
    *earlier, last = line.delays
    if policy.delay_function == "exponential":
        return {min(2 * last, policy.max_delay)} | _restart(policy, line, now)
    return {min(sum(earlier[-1:], last), policy.max_delay), policy.delay}


def _restart(policy, line, now):
    return {policy.delay} if now - line.attempts[-1] > policy.max_delay else set()
