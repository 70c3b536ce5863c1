"""What Nomad got wrong, found by replaying a recording.

Nothing is judged on a state that is being pieced together after a gap. A placement is judged on
the state after its whole frame, in which Nomad also stops what it makes room with.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any

from anyio.lowlevel import checkpoint
from msgspec import Struct

from rota.explain.lookup.recording import is_recording
from rota.explain.wording.words import amount, counted, listed, moment, printable
from rota.projections import events as ev
from rota.projections import observations as seen
from rota.projections.errors import InvalidInputError
from rota.projections.fold import fold
from rota.projections.model.allocations import Allocation, AllocationStatus, DesiredStatus, Slot
from rota.projections.model.deployments import DeploymentStatus
from rota.projections.model.evaluations import Evaluation
from rota.projections.model.job_state import JobState
from rota.projections.model.jobs import (
    Group,
    Job,
    reschedule_policy,
    runs_on_every_node,
    runs_to_completion,
)
from rota.projections.model.preferences import Operator
from rota.projections.model.reasons import Check, Misfit, Reason
from rota.projections.model.resources import POOLED, claimed, node_limit, total
from rota.projections.model.state import State
from rota.projections.reading.log_reader import LogReader, Progress
from rota.projections.reading.records import Record
from rota.scheduler.rules.feasibility import group_constraints, requirements_of, unsuitable
from rota.scheduler.rules.fit import demand_of, fit
from rota.scheduler.rules.rescheduling import decide_reschedule

_PATIENCE = timedelta(minutes=5)  # with an evaluation that is still open
_ROOM = {Check.CPU, Check.MEMORY, Check.DISK}
_BETWEEN_PAUSES = 200


class AnomalyCode(StrEnum):
    """What a recorded Nomad got wrong."""

    LOST_HISTORY = "lost_history"
    """It stopped a failed allocation to reschedule it, and the replacement lacks that attempt."""
    NEVER_REPLACED = "never_replaced"
    """A failed allocation is owed a replacement and a node has room, but no evaluation is left, or
    one has waited 5 minutes beside that room.
    """
    DUPLICATE_PORT = "duplicate_port"
    """It placed a second live holder of a port."""
    DUPLICATE_NAME = "duplicate_name"
    """It placed a second live holder of a name. Canaries and disconnected allocations may share
    one.
    """
    OVERFILLED_NODE = "overfilled_node"
    """It placed more on a node than that has."""


class Anomaly(Struct, frozen=True, kw_only=True):
    """Something that a recorded Nomad got wrong."""

    code: AnomalyCode
    """Its kind."""
    position: int
    """It shows in the state at this position."""
    index: int
    """Nomad's Raft index there."""
    time: datetime
    """The time there."""
    sentence: str
    """What is wrong, for people."""
    job: str
    """The job concerned."""
    node: str
    """The node concerned."""
    allocations: tuple[str, ...]
    """The ids of the allocations concerned."""
    evidence: tuple[int, ...]
    """The positions of the events that led to it."""
    facts: Mapping[str, Any]
    """The sentence's figures."""


async def anomalies(log: LogReader, until: int, progress: Progress | None = None) -> list[Anomaly]:
    if not await is_recording(log):
        raise InvalidInputError("this store is no recording of Nomad; `rota verify` checks it")
    search = _Search()
    async for record in log.records(until=until):
        search.take(record)
        if record.position % _BETWEEN_PAUSES == 0:
            if progress is not None:
                progress(record.position, until)
            await checkpoint()
    return search.finish()


class _Search:
    def __init__(self) -> None:
        self._state = self._whole = State()  # `_whole` is the last one that Nomad really had
        self._found: list[Anomaly] = []
        self._unreplaced: dict[str, Anomaly] = {}  # withdrawn if a replacement does come
        self._placed: list[str] = []  # since `_whole`
        self._concluded: defaultdict[str, set[str]] = defaultdict(set)  # since then, by job
        self._holders: defaultdict[str, set[str]] = defaultdict(set)  # by name; some have ended
        self._open: defaultdict[str, set[str]] = defaultdict(set)  # evaluations, by job
        self._failed: defaultdict[str, dict[str, int]] = defaultdict(dict)  # and when, by job
        # By job and name: what Nomad stopped in order to reschedule it, and where.
        self._closed: defaultdict[str, dict[str, tuple[Allocation, int]]] = defaultdict(dict)
        self._unseen_until = 0  # what was placed before it may have ended in a gap

    def take(self, record: Record) -> None:
        event, position = record.event, record.position
        if isinstance(event, ev.JobStopped | ev.JobRetired | ev.JobSubmitted):
            self._check_owed(self._whole, event.job)
        self._state = state = fold(self._state, event, record.time)
        is_whole = state.recording is not None and state.recording.unsure_until is None
        match event:
            case ev.AllocationPlaced():
                self._placed.append(event.allocation)
            case ev.AllocationFailed():
                self._failed[event.job][event.allocation] = position
            case ev.AllocationStopped(reason=Reason.RESCHEDULED) if is_whole:
                old = state.allocations_by_id[event.allocation]
                self._closed[event.job][old.name] = (old, position)
            case ev.EvaluationCreated():
                self._open[event.job].add(event.evaluation)
            case seen.EvaluationConcluded():
                self._concluded[event.job].add(event.evaluation)
            case ev.JobStopped() | ev.JobRetired():
                self._closed.pop(event.job, None)
                self._failed.pop(event.job, None)
            case ev.JobSubmitted():
                closed = self._closed.pop(event.job, {}).items()
                self._closed[event.job] = {n: c for n, c in closed if _group(event.spec, c[0])}
            case seen.GapFound():
                self._closed.clear()
                self._unseen_until = self._unseen_until if event.mended else position
            case seen.IndexReached() if is_whole:
                self._judge(state)

    def finish(self) -> list[Anomaly]:
        for job in list(self._failed):
            self._check_owed(self._whole, job)
        return sorted([*self._found, *self._unreplaced.values()], key=lambda each: each.position)

    def _judge(self, state: State) -> None:
        placed = [each for id in self._placed if (each := state.allocations_by_id.get(id))]
        by_node = defaultdict(list)
        for each in placed:
            self._unreplaced.pop(each.replaces or "", None)
            self._found += self._lost_history(state, each)
            if each.is_active:
                self._found += self._duplicate_name(state, each)
                by_node[each.node].append(each)
        for node, new in by_node.items():
            active = [e for e in state.holders(node) if e.is_active and self._is_sure(e)]
            self._found += (*_duplicate_ports(state, new, active), *_overfilled(state, new, active))
        for job, ids in self._concluded.items():
            self._open[job] -= ids
            if not self._open[job]:
                del self._open[job]
                self._check_owed(state, job)
        self._whole, self._placed, self._concluded = state, [], defaultdict(set)

    def _is_sure(self, allocation: Allocation) -> bool:
        return allocation.position > self._unseen_until

    def _lost_history(self, state: State, new: Allocation) -> Iterator[Anomaly]:
        old, stopped_at = self._closed.get(new.job, {}).pop(new.name, (None, 0))
        if old is None or new.canary or any(e.allocation == old.id for e in new.tracker.attempts):
            return
        failed_at = self._failed.get(new.job, {}).get(old.id, stopped_at)
        link = "names it" if new.replaces == old.id else "names no predecessor"
        text = (
            f"{_title(new)} lost its reschedule history: it takes the place of {old.id}, which "
            f"failed and which Nomad stopped in order to reschedule it, but it {link} and has "
            f"{counted(new.tracker.total, 'attempt')} on record, not {old.tracker.total + 1}"
        )
        facts = {"reschedules": new.tracker.total, "before": old.tracker.total}
        evidence = (failed_at, stopped_at)
        yield _anomaly(state, AnomalyCode.LOST_HISTORY, text, [new, old], facts, evidence)

    def _duplicate_name(self, state: State, new: Allocation) -> Iterator[Anomaly]:
        """A canary runs beside its namesake, and a replacement beside one that is out of reach."""
        per_node = runs_on_every_node(state.jobs[new.job].spec)
        key = f"{new.name}@{new.node}" if per_node else new.name
        known = (state.allocations_by_id.get(id) for id in sorted(self._holders[key] - {new.id}))
        others = [each for each in known if each is not None and each.is_active]
        self._holders[key] = {new.id, *(each.id for each in others)}
        for other in filter(self._is_sure, others):
            is_apart = AllocationStatus.UNKNOWN in (new.status, other.status)
            if new.canary == other.canary and not is_apart and other.replaced_by is None:
                text = f"Two live allocations have the name {new.name}: {other.id} on {other.node}"
                text += f" and {new.id} on {new.node}"
                yield _anomaly(state, AnomalyCode.DUPLICATE_NAME, text, [new, other], {})

    def _check_owed(self, state: State, job: str) -> None:
        failed = self._failed.get(job, {})
        waiting = [each for id in self._open.get(job, ()) if (each := state.evaluations.get(id))]
        for id, position in list(failed.items()):
            old = state.allocations_by_id.get(id)
            if old is None or id in self._unreplaced or not self._is_sure(old):
                continue
            if old.desired is not DesiredStatus.RUN or old.replaced_by is not None:
                del failed[id]
            elif found := _never_replaced(state, old, position, waiting):
                self._unreplaced[id] = found


def _never_replaced(
    state: State, old: Allocation, failed_at: int, waiting: list[Evaluation]
) -> Anomaly | None:
    """`waiting` has the open evaluations of its job, which may yet replace it."""
    job = state.jobs[old.job]
    own = next((each.spec for each in job.versions if each.version == old.version), job.spec)
    group, own_group = _group(job.spec, old), own.group(old.group)
    policy = reschedule_policy(own, own_group) if own_group else None
    is_held = (
        job.deployment is not None and job.deployment.status is not DeploymentStatus.SUCCESSFUL
    )
    if job.stopped or is_held or group is None or policy is None or old.ended_at is None:
        return None
    decision = decide_reschedule(policy, old.tracker, old.ended_at)
    due_at = old.due_at or old.ended_at + decision.delay
    if not (old.slot is Slot.OWED or decision.verdict.retries):
        return None
    if _is_filled(state, job, group, old):
        return None
    if not all(_is_stuck(state, each, due_at) for each in waiting):
        return None
    if (node := _node_with_room(state, job.spec, group, settled=bool(waiting))) is None:
        return None
    stalled = "its evaluation does not place it" if waiting else "no evaluation is left to place it"
    text = (
        f"{_title(old)} failed and is owed a replacement, due at {moment(due_at)}, but never gets "
        f"one: {node} has room for it, and {stalled}"
    )
    facts = {"due_at": due_at, "used": decision.used, "limit": policy.attempts, "room_on": node}
    evidence = (failed_at, state.nodes[node].opened_position)
    return _anomaly(state, AnomalyCode.NEVER_REPLACED, text, [old], facts, evidence)


def _is_filled(state: State, job: JobState, group: Group, old: Allocation) -> bool:
    """Whether another has its place. After a cut in the count, that may have a higher index."""
    members = [each for each in state.allocations(job.id) if each.group == group.name]
    if any(each.index == old.index and each.position > old.position for each in members):
        return True
    finishes = runs_to_completion(job.spec)
    done = (e for e in members if finishes and e.has_succeeded and e.version == job.version)
    return sum(each.is_active for each in members) + sum(1 for _ in done) >= group.count


def _is_stuck(state: State, evaluation: Evaluation, due_at: datetime) -> bool:
    """Nomad also blocks on volumes and quotas, which a recording does not have."""
    since = max(due_at, evaluation.wait_until or evaluation.created_at)
    checks = {each.check for short in evaluation.unplaced for each in short.rejections}
    return state.time - since > _PATIENCE and checks <= _ROOM


def _node_with_room(state: State, job: Job, group: Group, *, settled: bool) -> str | None:
    """If `settled`, the room must be no news to Nomad."""
    needs, demand = requirements_of(job, group), demand_of(group)
    operators = {each.operator for each in (*job.constraints, *group_constraints(group))}
    if not group.tasks or Operator.DISTINCT_PROPERTY in operators:
        return None
    for name in sorted(state.nodes.keys()):
        node = state.nodes[name]
        if not node.takes_work or unsuitable(needs, node.spec):
            continue
        if Operator.DISTINCT_HOSTS in operators and any(
            e.job == job.id for e in state.holders(name)
        ):
            continue
        ended = (each.ended_at for each in state.allocations(node=name) if each.ended_at)
        if settled and any(state.time - time < _PATIENCE for time in ended):
            continue
        if not isinstance(fit(node, state.use(name), demand), Misfit):
            return name
    return None


def _duplicate_ports(
    state: State, new: list[Allocation], active: list[Allocation]
) -> Iterator[Anomaly]:
    holders: dict[tuple[int, str], Allocation] = {}
    placed = {each.id for each in new}
    for each in active:
        for binding in (port for port in each.claim.ports if port.port and not port.shared):
            first = holders.setdefault((binding.port, binding.address), each)
            if first is not each and each.id in placed:
                text = f"Two live allocations hold port {binding.port} on {each.node}: "
                text += f"{_title(first)} and {_title(each)}"
                facts = {"port": binding.port, "address": binding.address}
                yield _anomaly(state, AnomalyCode.DUPLICATE_PORT, text, [each, first], facts)


def _overfilled(state: State, new: list[Allocation], active: list[Allocation]) -> Iterator[Anomaly]:
    node = state.nodes[new[0].node].spec
    if not (node.cpu or node.memory_mb):  # a stand-in for one that was never seen
        return
    held, limit = total(claimed(each.claim) for each in active), node_limit(node)
    over = {
        each: (held.of(each), limit.of(each)) for each in POOLED if held.of(each) > limit.of(each)
    }
    clauses = [
        f"{used} of its {amount(has, each, named=True)}" for each, (used, has) in over.items()
    ]
    grants = [(grant.name, grant.index) for each in active for grant in each.claim.devices]
    if len(set(grants)) < len(grants) and any(each.claim.devices for each in new):
        clauses.append("one device twice")
    if clauses:
        text = f"The node {node.name} is overfilled: with {listed(map(_title, new), most=3)}, "
        text += f"its live allocations hold {listed(clauses)}"
        facts = {each.field: {"held": used, "size": has} for each, (used, has) in over.items()}
        others = [each for each in active if each.position < new[0].position]
        yield _anomaly(state, AnomalyCode.OVERFILLED_NODE, text, [*new, *others], facts)


def _group(job: Job, allocation: Allocation) -> Group | None:
    """Its group, if that still has a place for it."""
    group = job.group(allocation.group)
    return group if group is not None and allocation.index < group.count else None


def _title(allocation: Allocation) -> str:
    return f"{allocation.name} ({allocation.id})"


def _anomaly(
    state: State,
    code: AnomalyCode,
    text: str,
    allocations: list[Allocation],
    facts: Mapping[str, Any],
    evidence: tuple[int, ...] = (),
) -> Anomaly:
    return Anomaly(
        code=code,
        position=state.position,
        index=state.recording.index if state.recording else 0,
        time=state.time,
        sentence=printable(f"{text}."),
        job=allocations[0].job,
        node=allocations[0].node,
        allocations=tuple(each.id for each in allocations),
        evidence=tuple(sorted({*evidence, *(each.position for each in allocations)})),
        facts=facts,
    )
