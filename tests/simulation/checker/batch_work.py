"""How much of an array runs and fails, how long a run may take, and what a retry must do."""

from tests.simulation.checker.budgets import matching_rule
from tests.simulation.checker.ledger import require


def may_still_start(job, group):
    """How many more of the group, or None for any number."""
    live = sum(run.is_live and run.group == group.name for run in job.runs)
    return None if group.max_running is None else max(0, group.max_running - live)


def is_overdue(run, now):
    limit = run.group_spec.time_limit
    return bool(limit and run.started_at and run.started_at + limit <= now)


def check_placed(run, *, in_order):
    job = run.book
    group = job.spec.group(run.group)
    require(may_still_start(job, group) != 0, "max running", f"{run} is one too many")
    if in_order and group.max_running and run.slot not in job.seats:
        skipped = [i for i in range(run.index) if (run.group, i, False) not in job.seats]
        require(not skipped, "max running", f"{run} goes before {skipped}")


def check_given_up(ledger, job, why):
    if why.allocation is not None:
        rule = matching_rule(ledger, ledger.runs[why.allocation])
        require(rule and rule.action == "fail_job", "retry rule", f"{job.id} fails by {rule}")
    elif why.reason == "max_failures":
        require(_has_failed_too_often(job), "max failures", f"{job.id} is within them")


def check_job(job):
    """After a commit."""
    require(not job.retired_runs, "finished work", f"{job.id} has lost {list(job.retired_runs)}")
    if not (job.stopped or job.given_up) and sum(group.count for group in job.spec.groups) > 1:
        require(not _has_failed_too_often(job), "max failures", f"{job.id} goes on")


def check_retried(ledger, root, submitted):
    """After its commit, nothing stands failed, and all that the job had let down is back."""
    denied = [run for run in root.seats.values() if run.denied]
    require(not denied, "retry", f"{denied} stay failed")
    back = {root.life, *(ledger.jobs[id].life for id in submitted)}
    for job in ledger.lives.values():
        why = job.given_up
        if why and why.dependency and job.awaited[why.dependency].life in back:
            is_last = job is ledger.last_life(job.id)
            stays = job.stopped or job.is_erased(job.spec) or not is_last or job.id in submitted
            require(stays, "retry", f"{job.id} is not revived with {why.dependency}")


def _has_failed_too_often(job):
    failed = [run.group for run in job.seats.values() if run.denied and run.is_kept]
    limited = [group for group in job.spec.groups if group.max_failures is not None]
    return any(failed.count(group.name) > group.max_failures for group in limited)
