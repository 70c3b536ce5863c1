"""What became of allocations.

Each known kind of change gets its own event. Whatever still differs from Nomad's copy after that is
set by an `AllocationRevised`, so the state follows Nomad even where it does the unexpected.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import timedelta

import msgspec

from rota.projections import events as ev
from rota.projections.model.allocations import (
    NO_ATTEMPTS,
    Allocation,
    AllocationStatus,
    Attempt,
    DesiredStatus,
    Slot,
    Tracker,
    TrackerAnnotation,
)
from rota.projections.model.jobs import Group, reschedule_policy
from rota.projections.model.reasons import Reason
from rota.projections.model.recording import SHORT_ID, Search
from rota.projections.observations import AllocationRevised, AllocationVanished, NodesSearched
from rota.recorder import nomad
from rota.recorder.translation import jobs, nodes, tasks
from rota.recorder.translation.claims import claim_of
from rota.recorder.translation.commit import Commit
from rota.recorder.translation.evaluations import search_of
from rota.scheduler.rules.rescheduling import decide_reschedule

_INDEX = re.compile(r"\[([0-9]+)\]$")
_LIVE = ("pending", "running", "unknown")
_ANNOTATIONS = {each.value: each for each in TrackerAnnotation}
_SEARCHES_IN_AN_EVENT = 100
# The start of what Nomad says when it stops one.
_REASONS = {
    "alloc not needed due to job update": Reason.NOT_NEEDED,
    "alloc not needed due to disconnected client reconnect": Reason.RECONNECTED,
    "alloc not needed as node is tainted": Reason.NODE_UNSUITABLE,
    "alloc is being updated due to job update": Reason.UPDATED,
    "alloc is being migrated": Reason.MIGRATED,
    "alloc is lost since its node is down": Reason.NODE_LOST,
    "alloc was rescheduled because it failed": Reason.RESCHEDULED,
    "Preempted by": Reason.PREEMPTED,
}
_decode_metrics = msgspec.json.Decoder(nomad.Metrics | None).decode


def observe(commit: Commit, allocations: Sequence[nomad.Allocation], *, by_plan: bool) -> None:
    """Those of one frame. What gives room up comes before what takes it."""
    by_id, new = {each.id: each for each in allocations}, []
    for each in allocations:
        known = commit.state.allocations_by_id.get(each.id)
        if known is not None and _is_revived(known, each):
            remove(commit, [each.id])
        elif known is not None:
            with commit.about(each.key):
                _progress(commit, each, by_id, by_plan)
            continue
        new.append(each)
    new.sort(key=lambda each: (each.create_index, len(each.name), each.name))
    _place(commit, new)
    for each in allocations:
        if each.id in commit.state.allocations_by_id:
            with commit.about(each.key):
                if _is_new(commit, each):
                    _progress(commit, each, by_id, False)
                _revise(commit, each)
        commit.see(each, evaluation=each.eval_id[:SHORT_ID])


def remove(commit: Commit, ids: Iterable[str]) -> None:
    known = [each for id in ids if (each := commit.state.allocations_by_id.get(id))]
    end_unseen(commit, known)
    if known:
        commit.emit(ev.Retired(allocations=tuple(each.id for each in known)))


def end_unseen(commit: Commit, allocations: Iterable[Allocation]) -> None:
    for each in allocations:
        if each.is_live:
            commit.emit(AllocationVanished(each.job, each.node, each.id, slot=Slot.RELEASED))


def _is_new(commit: Commit, allocation: nomad.Allocation) -> bool:
    return commit.state.allocations_by_id[allocation.id].position > commit.before.position


def _is_revived(known: Allocation, seen: nomad.Allocation) -> bool:
    """The state cannot take an end or a stop back, so such a one is placed again."""
    is_live = seen.client_status in _LIVE
    return is_live and (not known.is_live or (seen.desired_status == "run" and not known.is_active))


def _place(commit: Commit, new: list[nomad.Allocation]) -> None:
    plans: defaultdict[tuple[str, str], list[nomad.Allocation]] = defaultdict(list)
    for each in new:
        plans[each.job, each.eval_id].append(each)
    for (job, id), placed in plans.items():
        jobs.ensure(commit, placed[0])
        evaluation = commit.state.evaluations.get(id)
        causes = [evaluation.requested_position] if evaluation else []
        for start in range(0, len(placed), _SEARCHES_IN_AN_EVENT):
            part = placed[start : start + _SEARCHES_IN_AN_EVENT]
            searches = tuple(_search(commit, each) for each in part)
            cause = commit.emit(NodesSearched(job, id, searches=searches), *causes)
            for each, search in zip(part, searches, strict=True):
                with commit.about(each.key):
                    commit.emit(_placement(commit, each, search), cause)


def _search(commit: Commit, allocation: nomad.Allocation) -> Search:
    metrics = None
    with commit.about(allocation.key):
        metrics = _decode_metrics(allocation.metrics)
    return search_of(commit, allocation.task_group, metrics or nomad.Metrics(), allocation.id)


def _placement(commit: Commit, seen: nomad.Allocation, search: Search) -> ev.AllocationPlaced:
    node, index = nodes.host_of(commit, seen), _INDEX.search(seen.name)
    previous = commit.state.allocations_by_id.get(seen.previous_allocation)
    return ev.AllocationPlaced(
        seen.job,
        node,
        seen.id,
        group=seen.task_group,
        index=int(index[1]) if index else 0,
        version=_planned_version(commit, seen),
        claim=claim_of(seen, commit.state.nodes[node].spec),
        score=next((each.score for each in search.scores if each.node == node), 0.0),
        replaces=previous.id if previous else None,
        tracker=_tracker(commit, seen),
        deployment=seen.deployment_id or None,
        canary=seen.deployment_status is not None and seen.deployment_status.canary,
    )


def _planned_version(commit: Commit, seen: nomad.Allocation) -> int:
    """The stream leaves it out. Beside canaries, a replacement joins the older deployment."""
    if seen.job_version is not None:
        return seen.job_version
    deployment = commit.sighting(nomad.Topic.DEPLOYMENT.key(seen.deployment_id))
    return deployment.version if deployment else commit.state.jobs[seen.job].version


def _tracker(commit: Commit, seen: nomad.Allocation) -> Tracker:
    """Nomad keeps no total, so that is the number of attempts that it lists."""
    if (tracker := seen.reschedule_tracker) is None:
        return NO_ATTEMPTS
    attempts = tuple(
        Attempt(
            nomad.time_of(each.reschedule_time),
            each.prev_alloc_id,
            commit.node_name(each.prev_node_id),
            timedelta(microseconds=each.delay // 1000),
        )
        for each in tracker.events or ()
    )
    return Tracker(attempts, len(attempts), _ANNOTATIONS.get(tracker.last_reschedule))


def _progress(
    commit: Commit, seen: nomad.Allocation, frame: dict[str, nomad.Allocation], by_plan: bool
) -> None:
    _update(commit, seen, by_plan)
    ending = tasks.observe(commit, seen)
    is_stopped_first = seen.client_status == AllocationStatus.COMPLETE
    if is_stopped_first:
        _stop(commit, seen, frame)
    _report(commit, seen, ending)
    _reschedule(commit, seen)
    if not is_stopped_first:
        _stop(commit, seen, frame)


def _update(commit: Commit, seen: nomad.Allocation, by_plan: bool) -> None:
    """A plan that keeps an allocation and writes to it hands it the plan's version of the job."""
    known, sighting = commit.state.allocations_by_id[seen.id], commit.sighting(seen.key)
    if _is_new(commit, seen) or sighting is None:
        return
    who = (known.job, known.node, known.id)
    if sighting.evaluation != seen.eval_id[:SHORT_ID]:
        version, deployment = _planned_version(commit, seen), seen.deployment_id or None
        joined = deployment if deployment != known.deployment else None
        if version != known.version or joined:
            evaluation = commit.state.evaluations.get(seen.eval_id)
            causes = [evaluation.requested_position] if evaluation else []
            commit.emit(ev.AllocationUpdated(*who, version=version, deployment=joined), *causes)
    elif by_plan and seen.desired_status == DesiredStatus.RUN and not seen.next_allocation:
        version = commit.state.jobs[known.job].version
        _revise(commit, msgspec.structs.replace(seen, job_version=version), only="version")


def _report(commit: Commit, seen: nomad.Allocation, ending: tasks.Ending) -> None:
    known, status = commit.state.allocations_by_id[seen.id], AllocationStatus(seen.client_status)
    who = (known.job, known.node, known.id)
    has_run = status is AllocationStatus.RUNNING or ending.has_started
    if known.status is AllocationStatus.PENDING and has_run and status is not known.status:
        commit.emit(ev.AllocationStarted(*who), known.position)
    elif known.status is AllocationStatus.UNKNOWN and status is AllocationStatus.RUNNING:
        commit.emit(ev.AllocationReconnected(*who, kept=not seen.next_allocation))
    healthy = seen.deployment_status and seen.deployment_status.healthy
    if healthy is not None and healthy != known.healthy:
        commit.emit(ev.AllocationHealthReported(*who, healthy=bool(healthy)))
    if status is known.status or not known.is_live:
        return
    code, message = ending.exit_code, ending.message
    if status is AllocationStatus.COMPLETE:
        commit.emit(ev.AllocationCompleted(*who, reason=Reason.COMPLETED, exit_code=code))
    elif status is AllocationStatus.FAILED:
        reason = Reason.TASK_FAILED
        commit.emit(ev.AllocationFailed(*who, reason=reason, exit_code=code, message=message))
    elif status is AllocationStatus.LOST:
        commit.emit(ev.AllocationLost(*who, slot=Slot.RELEASED))
    elif status is AllocationStatus.UNKNOWN:
        disconnect = (group := _group(commit, known)) and group.disconnect
        if disconnect and disconnect.lost_after:
            commit.emit(ev.AllocationDisconnected(*who, lost_at=commit.now + disconnect.lost_after))


def _reschedule(commit: Commit, seen: nomad.Allocation) -> None:
    """Nomad's only word on its policy's verdict is the follow-up that it sets."""
    known = commit.state.allocations_by_id[seen.id]
    if known.status is not AllocationStatus.FAILED or known.slot is Slot.RELEASED:
        return
    who, group = (known.job, known.node, known.id), _group(commit, known)
    policy = group and reschedule_policy(commit.state.jobs[known.job].spec, group)
    follow_up = commit.state.evaluations.get(seen.followup_eval_id)
    if known.slot is Slot.HELD and policy and follow_up and follow_up.wait_until:
        failed_at, due_at = known.ended_at or commit.now, follow_up.wait_until
        decided = ev.RescheduleDecided(
            *who,
            verdict=ev.Verdict.RETRY,
            used=decide_reschedule(policy, known.tracker, failed_at).used,
            limit=policy.attempts,
            delay=timedelta(seconds=max(0, round((due_at - failed_at).total_seconds()))),
            due_at=due_at,
        )
        commit.emit(decided, follow_up.requested_position)
    annotation = _tracker(commit, seen).annotation
    if annotation is TrackerAnnotation.NO_PLACEMENT and annotation is not known.tracker.annotation:
        commit.emit(ev.RescheduleAnnotated(*who, annotation=annotation))


def _stop(commit: Commit, seen: nomad.Allocation, frame: dict[str, nomad.Allocation]) -> None:
    known, desired = commit.state.allocations_by_id[seen.id], DesiredStatus(seen.desired_status)
    if known.desired is not DesiredStatus.RUN or desired is DesiredStatus.RUN:
        return
    who, by = (known.job, known.node, known.id), seen.preempted_by_allocation
    if preemptor := frame.get(by) or commit.state.allocations_by_id.get(by):
        commit.emit(ev.AllocationPreempted(*who, by_job=preemptor.job))
        return
    said, job = seen.desired_description, commit.state.jobs[known.job]
    reason = next((_REASONS[each] for each in _REASONS if said.startswith(each)), Reason.UNSTATED)
    if not said and seen.next_allocation and known.status is AllocationStatus.FAILED:
        reason = Reason.RESCHEDULED
    elif reason is Reason.NOT_NEEDED and job.stopped:
        reason = Reason.JOB_STOPPED
    elif reason is Reason.MIGRATED and known.node in commit.state.draining:
        reason = Reason.DRAINED
    causes = [job.changed_position] if reason in (Reason.JOB_STOPPED, Reason.UPDATED) else []
    stopped = ev.AllocationStopped(*who, reason=reason, slot=Slot.RELEASED, desired=desired)
    commit.emit(stopped, *causes)
    if reason is Reason.UNSTATED and said:
        commit.pass_over(seen.key, f"it was stopped with the words: {said}")


def _revise(commit: Commit, seen: nomad.Allocation, only: str | None = None) -> None:
    known, health = commit.state.allocations_by_id[seen.id], seen.deployment_status
    tracker = _tracker(commit, seen)
    if _without_nodes(tracker) == _without_nodes(known.tracker):
        tracker = known.tracker
    revised = AllocationRevised(
        known.job,
        known.node,
        known.id,
        changed=(),
        desired=DesiredStatus(seen.desired_status),
        status=AllocationStatus(seen.client_status),
        version=known.version if seen.job_version is None else seen.job_version,
        replaces=seen.previous_allocation or None,
        replaced_by=seen.next_allocation or None,
        tracker=tracker,
        deployment=seen.deployment_id or None,
        canary=health is not None and health.canary,
        healthy=health.healthy if health else None,
    )
    names = [only] if only else _REVISED
    if changed := tuple(name for name in names if getattr(revised, name) != getattr(known, name)):
        commit.emit(msgspec.structs.replace(revised, changed=changed))


_REVISED = [name for name in AllocationRevised.__annotations__ if name != "changed"]


def _without_nodes(tracker: Tracker) -> object:
    """A node's name is forgotten with the node, which changes nothing."""
    return tracker.annotation, [each.allocation for each in tracker.attempts]


def _group(commit: Commit, allocation: Allocation) -> Group | None:
    """As its own version has it."""
    for each in reversed(commit.state.jobs[allocation.job].versions):
        if each.version == allocation.version:
            return each.spec.group(allocation.group)
    return None
