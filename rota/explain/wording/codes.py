"""What the codes in events mean, as clauses to build sentences from."""

from collections.abc import Mapping, Sequence

from rota.explain.wording.words import Names, called, counted, listed, quoted, saying
from rota.projections.events import JobFinished, NodeCause, Origin, PolicySource, ShareTaken
from rota.projections.model.deployments import DeploymentReason
from rota.projections.model.evaluations import Rejection, Shortfall
from rota.projections.model.frozen import EMPTY
from rota.projections.model.job_state import OutcomeStatus
from rota.projections.model.plans import NodeScore, Refusal
from rota.projections.model.policies import Limit, MatchedRule
from rota.projections.model.reasons import Check, Misfit, Reason, Trigger
from rota.projections.model.resources import POOLED

_UNSTATED = "Nomad reported, for no cause that Rota knows"
_CHAIN_HEAD = 4

# `{}` stands for the detail.
CHECKS: Mapping[Check, str] = {
    Check.NOT_READY: "not ready",
    Check.INELIGIBLE: "not eligible for new work",
    Check.POOL: "not in the pool {}",
    Check.DATACENTER: "not in the datacenter {}",
    Check.CONSTRAINT: "fails the constraint {}",
    Check.DRIVER: "no driver {}",
    Check.TAINT: "the taint {} is not tolerated",
    Check.MISSING_DEVICE: "no suitable device {}",
    Check.HOST_NETWORK: "no host network {}",
    Check.FILTER: "refused by the filter {}",
    Check.HELD_FOR_GANG: "room is held for the gang {}",
    Check.HELD_FOR_JOB: "room is held for the job {}",
    Check.UNIFORM_LABEL: "the gang's nodes must agree on {}",
    Check.DISTINCT_HOSTS: "the job is there already and wants distinct hosts",
    Check.DISTINCT_PROPERTY: "the job wants distinct values of {}",
    Check.PORT_COLLISION: "the node has a port that is taken twice",
    **{each.misfit.check: f"not enough free {each.word}" for each in POOLED},
    Check.PORT: "port {} is taken",
    Check.DYNAMIC_PORTS: "no dynamic port is free",
    Check.DEVICES: "not enough free devices {}",
    Check.QUEUE_LIMIT: "the queue would pass its limit of {}",
    Check.GANG: "the gang must be placed whole",
    Check.ALL_AT_ONCE: "the job must be placed all at once",
    Check.UNKNOWN_NODE: "there is no such node",
    Check.UNKNOWN_GROUP: "there is no such group",
    Check.UNKNOWN_ALLOCATION: "there is no such allocation",
    Check.JOB_VERSION: "the plan does not suit the job's version",
    Check.DUPLICATE_NAME: "that place in the group is filled",
    Check.COUNT: "the group needs no more",
    Check.NOT_DUE: "its replacement is not due yet",
    Check.VICTIM: "it may not preempt the allocation in its way",
    Check.REPORTED: 'Nomad says "{}"',
    Check.NOT_IN_PLACE: "it cannot be updated in place",
    Check.MAX_RUNNING: "at most {} of the group may run at a time",
    Check.CONCURRENCY: "other jobs hold the concurrency key {}",
    Check.OLD_AGENT: "its agent is of the first release, and would ignore {}",
}

REASONS: Mapping[str, str] = {
    Reason.COMPLETED: "it completed",
    Reason.TASK_FAILED: "a task failed",
    Reason.NODE_SHUTDOWN: "its node shut down",
    Reason.NODE_LOST: "its node was lost",
    Reason.PREEMPTED: "it was preempted",
    Reason.PREEMPTION_RETRIES_EXHAUSTED: "it was preempted with no retry left",
    Reason.PREEMPTION_RETRY_DISABLED: "it was preempted, and retries are disabled",
    Reason.GANG_BROKEN: "another member of its gang was interrupted",
    Reason.JOB_STOPPED: "the job was stopped",
    Reason.GROUP_REMOVED: "its group was removed from the job",
    Reason.SURPLUS: "its group needs fewer allocations",
    Reason.UPDATED: "a new version replaces it",
    Reason.RESCHEDULED: "it is being rescheduled",
    Reason.CANARY_ABANDONED: "it is a canary of a deployment that was given up",
    Reason.CANARY_PROMOTED: "a promoted canary takes its place",
    Reason.DRAINED: "its node is being drained",
    Reason.NODE_UNSUITABLE: "its node no longer suits the job",
    Reason.RECONNECTED: "a node reconnected, and the other allocation in its place was kept",
    Reason.REQUESTED: "that was requested",
    Reason.NOT_NEEDED: "a change to its job left it unneeded",
    Reason.MIGRATED: "it is being migrated",
    Reason.DELETED: "Nomad deleted it",
    Reason.UNSTATED: _UNSTATED,
    Reason.NOT_PLACED: "some of its work was never placed",
    Reason.TIME_LIMIT: "it reached its time limit",
    Reason.OUT_OF_MEMORY: "it ran out of memory",
    Reason.MEMORY_EXCEEDS_NODES: "it would need more memory than any node or its queue allows",
    Reason.MAX_FAILURES: "more indexes have failed for good than max_failures allows",
    Reason.DEPENDENCY_FAILED: "a dependency can no longer be met",
    Reason.EXPIRED: "it had not started when it expired",
    Reason.GIVEN_UP: "the job was given up",
    Reason.RETRIED: "the job was retried",
}

TRIGGERS: Mapping[Trigger, str] = {
    Trigger.JOB_REGISTER: "the job was submitted",
    Trigger.JOB_SCALING: "the job was scaled",
    Trigger.PERIODIC_JOB: "the job was launched on schedule",
    Trigger.NODE_UPDATE: "a node changed",
    Trigger.NODE_DRAIN: "a node is being drained",
    Trigger.ALLOC_STOP: "an allocation was stopped",
    Trigger.ALLOC_FAILURE: "an allocation failed",
    Trigger.ALLOC_RESCHEDULE: "an allocation is to be rescheduled",
    Trigger.QUEUED_ALLOCS: "there may be room now",
    Trigger.FAILED_FOLLOW_UP: "an earlier evaluation failed",
    Trigger.DEPLOYMENT_WATCHER: "its deployment moved on",
    Trigger.PREEMPTION: "an allocation was preempted",
    Trigger.RECONNECT: "a node reconnected",
    Trigger.MAX_DISCONNECT_TIMEOUT: "a node stayed disconnected for too long",
    Trigger.GANG_PATIENCE: "the gang has waited long enough to have room held",
    Trigger.PATIENCE: "it has waited long enough to have room held",
    Trigger.FAIR_SHARE: "the queues' shares have changed",
    Trigger.DEPENDENCIES_MET: "its dependencies are met",
    Trigger.START_TIME: "its start time has come",
    Trigger.RETRY: "the job was retried",
    Trigger.JOB_DEREGISTER: "the job was stopped",
    Trigger.MAX_PLAN_ATTEMPTS: "too many of its plans were refused",
    Trigger.UNSTATED: _UNSTATED,
    Trigger.REQUESTED: "that was requested",
}

ORIGINS: Mapping[Origin, str] = {
    Origin.SUBMIT: "was submitted",
    Origin.SCALE: "was scaled",
    Origin.REVERT: "was reverted to an earlier spec",
    Origin.AUTO_REVERT: "was reverted automatically to its last stable spec",
    Origin.PERIODIC: "was launched on schedule",
    Origin.DISPATCH: "was dispatched",
    Origin.RETRY: "was retried",
    Origin.REVIVAL: "was revived, as a job that it waits for was retried",
}

NODE_CAUSES: Mapping[NodeCause, str] = {
    NodeCause.REQUESTED: "that was requested",
    NodeCause.INITIALIZING: "Nomad is still initializing it",
    NodeCause.UNSTATED: _UNSTATED,
    NodeCause.HEARTBEAT: "it was heard from again",
    NodeCause.HEARTBEAT_MISSED: "it missed its heartbeat",
    NodeCause.DISCONNECT_EXPIRED: "it stayed disconnected for too long",
}

DEPLOYMENT_REASONS: Mapping[DeploymentReason, str] = {
    DeploymentReason.HEALTHY: "all its allocations are healthy",
    DeploymentReason.UNHEALTHY: "an allocation was unhealthy",
    DeploymentReason.PROGRESS_DEADLINE: "it made no progress by its deadline",
    DeploymentReason.SUPERSEDED: "a newer version took over",
    DeploymentReason.JOB_STOPPED: "the job was stopped",
    DeploymentReason.UNSTATED: _UNSTATED,
    DeploymentReason.REDACTED: "the job was redacted",
    DeploymentReason.GIVEN_UP: "the job was given up",
}

POLICY_SOURCES: Mapping[PolicySource, str] = {
    PolicySource.FIELD: "the job",
    PolicySource.ANNOTATION: "the job's annotation",
    PolicySource.PLATFORM: "the platform",
    PolicySource.DEFAULT: "default",
}


def reason_clause(reason: str) -> str:
    """Nodes may report reasons of their own."""
    return REASONS.get(reason) or f"its node gave the reason {quoted(reason)}"


def exit_verb(reason: str | None, exit_code: int | None) -> str:
    """For an allocation with the status `complete`, which one that was stopped has too."""
    if reason in REASONS and reason not in (Reason.COMPLETED, Reason.TASK_FAILED):
        return "was cut short"
    return "exited cleanly" if reason == Reason.COMPLETED and not exit_code else "exited"


def attempts_clause(used: int, limit: Limit) -> str:
    """A forced reschedule, or a limit that was lowered, can leave more used than is allowed."""
    if limit == "unlimited":
        return f"{counted(used, 'reschedule attempt')}, with no limit"
    if used > limit:
        return f"{counted(used, 'reschedule attempt')}, more than its limit of {limit}"
    return f"{used} of {counted(limit, 'reschedule attempt')}"


def rule_clause(matched: MatchedRule) -> str:
    """`the group's retry rule 0 (fail on exit code 78)`"""
    rule = matched.rule
    stated = (("exit code", rule.exit_codes), ("error", rule.errors), ("reason", rule.reasons))
    conditions = [f"{noun} {' or '.join(map(str, each))}" for noun, each in stated if each]
    conditions += [f"a message with {quoted(rule.message)}"] if rule.message else []
    where = f"the {matched.source}'s retry rule {matched.index}"
    return f"{where} ({rule.action} on {listed(conditions)})"


def chain_clause(link: str, ids: Sequence[str]) -> str:
    """`waits for a, which waits for b`. The middle of a long chain is only counted."""
    if (skipped := len(ids) - _CHAIN_HEAD - 1) < 2:
        return ", which ".join(f"{link} {id}" for id in ids)
    head = chain_clause(link, ids[:_CHAIN_HEAD])
    return f"{head}, and so on through {skipped:,} more jobs to {ids[-1]}"


def ending_clause(ended: JobFinished) -> str:
    if ended.outcome is OutcomeStatus.SUCCEEDED:
        return "succeeded"
    if ended.outcome is OutcomeStatus.STOPPED and ended.reason == Reason.JOB_STOPPED:
        return "is over, having been stopped"
    return f"{ended.outcome}, as {reason_clause(ended.reason)}{saying(ended.message)}"


def misfit_clause(misfit: Misfit, names: Names = EMPTY) -> str:
    wording, detail = CHECKS[misfit.check], misfit.detail
    if misfit.check is Check.PORT:
        if detail.endswith(" reserved"):
            return f"port {detail.removesuffix(' reserved')} is reserved"
        if misfit.holder is not None:
            return f"port {misfit.port} is held by {called(misfit.holder, names)}"
    asides = [detail] if detail and "{}" not in wording else []
    if misfit.check is Check.PORT_COLLISION and misfit.port is not None:
        asides.append(f"port {misfit.port}")
    clause = " ".join(wording.format(detail).split()) + "".join(f" ({each})" for each in asides)
    return clause if misfit.holder is None else f"{clause}: {called(misfit.holder, names)}"


def rejection_clause(rejection: Rejection) -> str:
    """`not enough free cpu (3 nodes)`. Some checks concern the job, and no node."""
    if rejection.check is Check.GANG and rejection.detail:
        return f"{CHECKS[Check.GANG]}, and only {rejection.detail} members fit"
    clause = misfit_clause(Misfit(rejection.check, rejection.detail))
    if not rejection.nodes or rejection.check is Check.QUEUE_LIMIT:
        return clause
    return f"{clause} ({counted(rejection.nodes, 'node')})"


def shortfall_clause(shortfall: Shortfall, *, most: int = 4) -> str:
    if shortfall.is_at_max_running:
        limit = rejection_clause(shortfall.rejections[0])
        return f"no turn yet for {shortfall.count:,} of group {shortfall.group}: {limit}"
    version = "" if shortfall.version is None else f" at version {shortfall.version}"
    wanted = f"no node for {shortfall.count:,} of group {shortfall.group}{version}"
    wanted += grown_clause(shortfall.memory_factor)
    clauses = [rejection_clause(each) for each in shortfall.rejections]
    if len(clauses) > most:
        clauses[most - 1 :] = [counted(len(clauses) - most + 1, "other check")]
    return f"{wanted}: {'; '.join(clauses)}" if clauses else wanted


def grown_clause(memory_factor: float) -> str:
    return "" if memory_factor == 1 else f" with {memory_factor:g} times its stated memory"


def refusal_clause(refusal: Refusal, names: Names = EMPTY) -> str:
    where = f" on {refusal.node}" if refusal.node else ""
    return f"{called(refusal.subject, names)}{where}: {misfit_clause(refusal.misfit, names)}"


def score_clause(score: NodeScore) -> str:
    """The terms are shown if there is more than the one that the score repeats."""
    terms = [f"{name} {value:z.3f}" for name, value in score.terms]
    return f"{score.score:.3f}" + (f" ({listed(terms, most=8)})" if len(terms) > 1 else "")


def shares_clause(taken: ShareTaken) -> str:
    return (
        f"the queue {taken.queue} had {taken.share:.1%} of the cluster and was due "
        f"{taken.due:.1%}, and {taken.by_queue} had {taken.by_share:.1%} "
        f"and was due {taken.by_due:.1%}"
    )
