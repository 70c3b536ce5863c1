"""The reschedule policy: a failure and a tracker go in, a verdict comes out.

The limit counts replacements, so N attempts allow N + 1 runs in an interval. The interval ends
at the failure, so waiting never earns an attempt. An attempt is entered only when the
replacement is placed, so being blocked never costs one.
"""

from datetime import datetime, timedelta

from msgspec.structs import replace

from rota.projections.events import Verdict
from rota.projections.model.allocations import Allocation, Attempt, Tracker, TrackerAnnotation
from rota.projections.model.frozen import Value
from rota.projections.model.policies import DelayFunction, Limit, Reschedule

_KEPT_WHEN_UNLIMITED = 5


class Decision(Value, frozen=True):
    """With `in_total` the limit is `max_total`. One that `is_free` spends nothing of the policy."""

    verdict: Verdict
    used: int
    delay: timedelta
    limit: Limit
    in_total: bool = False
    is_free: bool = False


def decide_reschedule(policy: Reschedule, tracker: Tracker, failed_at: datetime) -> Decision:
    delay, most = next_delay(policy, tracker, failed_at), policy.max_total
    if most is not None and (tracker.total >= most or policy.attempts == "unlimited"):
        return Decision(
            within_limit(tracker.total, most), tracker.total, delay, most, in_total=True
        )
    if policy.attempts == "unlimited":
        return Decision(Verdict.RETRY, tracker.total, delay, policy.attempts)
    used = sum(failed_at - attempt.time < policy.interval for attempt in tracker.attempts)
    verdict = within_limit(used, policy.attempts)
    if verdict.retries and delay >= policy.interval:
        verdict = Verdict.EXHAUSTED
    return Decision(verdict, used, delay, policy.attempts)


def within_limit(used: int, limit: int) -> Verdict:
    return Verdict.RETRY if used < limit else Verdict.EXHAUSTED if limit else Verdict.DISABLED


def next_delay(policy: Reschedule, tracker: Tracker, failed_at: datetime) -> timedelta:
    attempts = tracker.attempts
    if not attempts or policy.delay_function is DelayFunction.CONSTANT:
        return policy.delay
    last = attempts[-1].delay
    if policy.delay_function is DelayFunction.EXPONENTIAL:
        delay = 2 * last
    elif len(attempts) == 1 or (attempts[-2].delay, last) == (policy.max_delay, policy.delay):
        delay = policy.delay
    else:
        delay = attempts[-2].delay + last
    if delay <= policy.max_delay:
        return delay
    # Only a long enough run after the ceiling was reached starts the series again.
    return policy.delay if failed_at - attempts[-1].time > policy.max_delay else policy.max_delay


def handed_on(previous: Allocation, policy: Reschedule | None, now: datetime) -> Tracker:
    """The tracker of the allocation that replaces `previous` now."""
    tracker = previous.tracker
    if previous.attempt_delay is None or previous.attempt_is_free or policy is None:
        return replace(tracker, annotation=TrackerAnnotation.OK if tracker.total else None)
    if policy.attempts == "unlimited":
        kept = tracker.attempts[-_KEPT_WHEN_UNLIMITED:]
    else:
        kept = tuple(each for each in tracker.attempts if now - each.time <= policy.interval)
    attempt = Attempt(now, previous.id, previous.node, previous.attempt_delay)
    return replace(
        tracker, attempts=(*kept, attempt), total=tracker.total + 1, annotation=TrackerAnnotation.OK
    )
