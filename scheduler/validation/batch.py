"""Checks on items, limits, dependencies, times and retry rules."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any

import msgspec

from rota.projections.errors import InvalidInputError, shown
from rota.projections.model.config import Config
from rota.projections.model.jobs import Group, Job, awaited, has_items, is_template, traits
from rota.projections.model.policies import RetryAction, RetryRule
from rota.projections.model.reasons import Reason
from rota.scheduler.rules import limits
from rota.scheduler.validation.paths import Path, check_unique, refuse
from rota.scheduler.validation.plain_data import described, validate_data

# What a rule can be asked about. The engine finds the first two itself, and has only the reason.
_UNREPORTED = (Reason.NODE_LOST, Reason.DRAINED)
_JUDGED = (*_UNREPORTED, Reason.TIME_LIMIT, Reason.OUT_OF_MEMORY, Reason.TASK_FAILED)
_PREEMPTIONS = (Reason.PREEMPTED, Reason.NODE_SHUTDOWN)
_NEAR_MISS = 0.84


def checked_items(groups: Sequence[Group]) -> list[list[Any] | None]:
    """Each group's items, as the log would give them back."""
    checked: list[list[Any] | None] = []
    room = limits.MAX_ITEMS_BYTES
    for number, group in enumerate(groups):
        if not isinstance(group, Group) or group.items is None:
            checked.append(None)
            continue
        _check_count(group, group.items, ("groups", number))
        encoded = []
        for index, item in enumerate(group.items):
            try:
                encoded.append(validate_data(item, what="", limit=limits.MAX_PAYLOAD_BYTES))
            except InvalidInputError as error:
                refuse(str(error), "groups", number, "items", index)
            if (room := room - len(encoded[-1])) < 0:
                cause = f"are larger than the limit of {limits.MAX_ITEMS_BYTES:,} bytes as JSON"
                refuse(cause, "groups", number, "items")
        checked.append(msgspec.json.decode(b"[%b]" % b",".join(encoded)))
    return checked


def _check_count(group: Group, items: object, path: Path) -> None:
    if not isinstance(items, tuple | range):
        refuse(f"must be a list, not {described(items)}", *path, "items")
    if len(items[: limits.MAX_BATCH_COUNT + 1]) > limits.MAX_BATCH_COUNT:
        refuse(f"has more than the limit of {limits.MAX_BATCH_COUNT:,} entries", *path, "items")
    if group.count not in (1, len(items)):
        refuse(f"is set by the {len(items):,} items, so leave it out", *path, "count")


def check_batch_settings(job: Job) -> None:
    for index, group in enumerate(job.groups):
        _check_group(job, group, ("groups", index))
    for field in ("after", "start_at", "expires_at", "concurrency"):
        if not getattr(job, field):
            continue
        if traits(job).is_daemon:
            refuse("a system job runs as long as its nodes do, so it waits for nothing", field)
        if is_template(job) and field != "concurrency":
            refuse("a periodic or parameterized job only launches children, so it has none", field)
    if job.start_at and job.expires_at and job.expires_at <= job.start_at:
        refuse("must be later than start_at, or the job could never start", "expires_at")
    if job.after:
        check_unique(ids := [each.job for each in awaited(job)], "after")
        if job.id in ids:
            refuse("a job that waits for itself forms a cycle", "after", ids.index(job.id))


def _check_group(job: Job, group: Group, path: Path) -> None:
    if has_items(group) and not traits(job).reruns:
        refuse(f"only a batch job has items, and this is a {job.type} job", *path, "items")
    for field in ("max_running", "max_failures"):
        if getattr(group, field) is None:
            continue
        if not traits(job).reruns:
            refuse(f"is only for batch jobs, and this is a {job.type} job", *path, field)
        if job.gang:
            refuse("a gang runs and fails whole, so it has no such limit", *path, field)
    if group.time_limit is not None and not traits(job).finishes:
        refuse(f"is for work that finishes, and this is a {job.type} job", *path, "time_limit")
    if group.retry_rules:
        if traits(job).per_node:
            refuse(f"a {job.type} job cannot be rescheduled", *path, "retry_rules")
        _check_rules(group.retry_rules, (*path, "retry_rules"))


def check_default_rules(config: Config) -> None:
    _check_rules(config.retry_rules, ("retry_rules",))
    for name, queue in config.queues.items():
        _check_rules(queue.retry_rules, ("queues", name, "retry_rules"))


def _check_rules(rules: Sequence[RetryRule], path: Path) -> None:
    if len(rules) > limits.MAX_RETRY_RULES:
        refuse(f"has {len(rules):,} entries, and the limit is {limits.MAX_RETRY_RULES}", *path)
    for index, rule in enumerate(rules):
        _check_conditions(rule, (*path, index))
        _check_terms(rule, (*path, index))
        for number, earlier in enumerate(rules[:index]):
            if _covers(earlier, rule):
                refuse(
                    f"can match nothing, since rule {number} matches all that first", *path, index
                )


def _check_conditions(rule: RetryRule, path: Path) -> None:
    reported = bool(rule.exit_codes or rule.errors or rule.message)
    if not (reported or rule.reasons):
        cause = "can match nothing: give it exit_codes, errors, reasons or a message"
        refuse(f"{cause}; `reschedule` decides all other failures", *path)
    if 0 in rule.exit_codes:
        refuse("can match nothing, since exit code 0 is no failure", *path, "exit_codes")
    for index, error in enumerate(rule.errors):
        if "." in error:
            cause = "can match nothing, since a class goes by its name alone; write "
            refuse(cause + shown(error.rpartition(".")[2]), *path, "errors", index)
    for index, reason in enumerate(rule.reasons):
        if never := _why_never(reason, reported):
            refuse(f"can match nothing, since {shown(reason)} {never}", *path, "reasons", index)


def _why_never(reason: str, reported: bool) -> str | None:
    """A node may report words of its own, so only Rota's, and near misses of them, are refused."""
    if reason in _JUDGED:
        unreported = reported and reason in _UNREPORTED
        return "comes with no exit code, error or message" if unreported else None
    if reason in _PREEMPTIONS:
        return "is decided by the job's preemption_retry"
    if reason in list(Reason):
        return "is no cause of a failure"
    near = get_close_matches(reason.lower(), _JUDGED, 1, _NEAR_MISS)
    return f"is no reason; did you mean '{near[0]}'?" if near else None


def _check_terms(rule: RetryRule, path: Path) -> None:
    if rule.action in (RetryAction.FAIL, RetryAction.FAIL_JOB):
        given = {
            "limit": rule.limit,
            "delay": rule.delay,
            "memory_factor": rule.memory_factor > 1 or None,
        }
        if field := next((name for name, value in given.items() if value is not None), None):
            refuse(f"a {rule.action} rule runs nothing again, so it has none", *path, field)
    elif rule.limit is None and rule.delay is not None and not rule.delay:
        refuse("must be longer than 0s, unless the rule has a limit", *path, "delay")


def _covers(wide: RetryRule, narrow: RetryRule) -> bool:
    lists = [(getattr(wide, f), getattr(narrow, f)) for f in ("exit_codes", "errors", "reasons")]
    within = all(not outer or (inner and set(inner) <= set(outer)) for outer, inner in lists)
    return within and wide.message in narrow.message
