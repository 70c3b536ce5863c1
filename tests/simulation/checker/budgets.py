"""No budget is exceeded or forgotten, and no finished work runs again."""

from datetime import timedelta

from tests.simulation.checker import room
from tests.simulation.checker.ledger import is_update, require

_EARLY = timedelta(seconds=6)  # failures of one incident are replaced together
_COUNT_ANNOTATION = "armadaproject.io/preemptionRetryCountMax"


def check_succession(ledger, run, event):
    """`run` is about to be placed, and holds what its line has really spent."""
    job = run.book
    require((run.slot, run.version) not in job.done, "finished work", f"{run} runs again")
    carried = event.tracker.total, event.preemptions
    spent = len(run.attempts), run.preemptions
    require(carried == spent, "forgotten budget", f"{run} carries {carried}, and not {spent}")
    if (previous := job.seats.get(run.slot)) is None:
        return
    require(event.replaces == previous.id, "forgotten budget", f"{run} does not name {previous}")
    if not is_update(previous, run):
        require(not previous.denied, "exceeded budget", f"{run} follows {previous}")
        due = previous.not_before is None or ledger.now >= previous.not_before - _EARLY
        require(due, "delay", f"{run} is placed before {previous.not_before}")


def check_release(ledger, run):
    """Giving a slot up wipes its history, so the job must really have no more use for it."""
    job = run.book
    group = job.spec.group(run.group)
    if not run.is_seated or job.stopped or not group or not group.count or run.canary:
        return
    if job.per_node:
        node = ledger.nodes.get(run.node)
        unwanted = node is None or not room.suits(job.spec, group, node.spec, staying=True)
    else:
        seats = sum(name == run.group and not canary for name, _, canary in job.seats)
        unwanted = seats > group.count or (run.is_finite and run.index >= group.count)
    rerun = run.version != job.version and run.is_finite and not run.is_active
    exited = run.fate == "finished" and not run.is_finite
    rule = "finished work" if run.fate == "finished" else "forgotten budget"
    require(unwanted or rerun or exited, rule, f"{run} gives its slot up")


def check_reschedule(ledger, run, event, together):
    """`together` are those that share the verdict: a gang's members, or just `run`."""
    policy = together[0].group_spec.reschedule
    if event.verdict == "forced":
        require(policy.attempts != 0, "exceeded budget", f"{run} may never be rescheduled")
        return
    line = max(together, key=lambda each: len(each.attempts))
    used = sum(ledger.now - time < policy.interval for time in line.attempts)
    retries = policy.attempts == "unlimited" or used < policy.attempts
    rule = "withheld budget" if retries else "exceeded budget"
    require(retries == (event.verdict == "retry"), rule, f"{run}: {used} of {policy.attempts}")
    if retries:
        right = event.delay in _delays(policy, line, ledger.now)
        require(right, "delay", f"{run} waits {event.delay} after {line.delays}")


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


def check_charged(run):
    """After the commit that interrupted it."""
    if run.is_seated and run.fate in ("preempted", "shut down"):
        require(run.charged_preemptions, "forgotten budget", f"{run} was preempted for free")
    if run.is_seated and run.fate == "failed" and not run.book.per_node:
        require(run.charge or run.denied, "forgotten budget", f"{run} failed for free")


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
