"""Checking one placement, and committing it with the stop and the evictions that it needs."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from rota.projections import events
from rota.projections.model.allocations import (
    NO_ATTEMPTS,
    Allocation,
    AllocationStatus,
    DesiredStatus,
    Slot,
    Tracker,
)
from rota.projections.model.job_state import JobState, is_erased
from rota.projections.model.jobs import Group, runs_on_every_node, with_memory_scaled
from rota.projections.model.node_state import NodeState
from rota.projections.model.plans import Placement
from rota.projections.model.reasons import Check, Misfit, Reason
from rota.projections.model.resources import Claim, claimed
from rota.projections.model.state import State
from rota.scheduler.applier.evictions import Evictor
from rota.scheduler.applier.slot_table import SlotTable
from rota.scheduler.reactions.retries import policy_of
from rota.scheduler.reactions.stopping import about, dismiss
from rota.scheduler.rules.distinct import DistinctRule, distinct_rules
from rota.scheduler.rules.feasibility import Requirements, requirements_of, unavailable, unsuitable
from rota.scheduler.rules.fit import Demand, demand_of, fit, without
from rota.scheduler.rules.holds import covers, held_back, holds_against, longest_stay
from rota.scheduler.rules.in_place import is_destructive
from rota.scheduler.rules.queues import lacks_key, over_limit
from rota.scheduler.rules.rescheduling import handed_on
from rota.scheduler.rules.slots import is_kept, wants_replacement
from rota.scheduler.transaction import Transaction

_MOST_ATTEMPTS_WRITTEN = 16


@dataclass(frozen=True, slots=True)
class _Shape:
    """One version of a group, with what each of its placements is checked against."""

    version: int
    group: Group
    needs: Requirements
    demand: Demand
    rules: list[DistinctRule]


class PlacementApplier:
    def __init__(self, tx: Transaction, job: JobState, slots: SlotTable) -> None:
        self._tx, self._job, self._slots = tx, job, slots
        self._per_node = runs_on_every_node(job.spec)
        self._shapes: dict[tuple[str, int, float], _Shape] = {}
        self._named: set[str] = set()  # allocations whose room this plan has asked for so far
        self._updated: set[str] = set()
        self._evictor, self._holds = Evictor(tx, job), holds_against(tx.before, job)

    def stop_outdated(self, placements: Sequence[Placement]) -> None:
        """A gang is replaced whole or not at all, so each member may use any old one's room."""
        for each in placements:
            old = self._slots.occupant(self._slots.key(each.group, each.index, each.node, False))
            if old is not None and old.is_active and old.version != self._job.version:
                self._stop_predecessor(old, updated=True)
                self._slots.note_stopped(old, released=False)
                self._updated.add(old.id)

    def apply(self, placement: Placement) -> Misfit | None:
        key = self._slots.key(placement.group, placement.index, placement.node, placement.canary)
        previous = self._slots.occupant(key)
        shape = self._shape(placement, previous)
        if isinstance(shape, Misfit):
            return shape
        if (node := self._tx.state.nodes.get(placement.node)) is None:
            return Misfit(Check.UNKNOWN_NODE)
        misfit = (
            self._check_slot(placement, shape, previous)
            or self._check_turn(placement.group)
            or self._check_node(shape, node, previous)
        )
        room = misfit or self._find_room(placement, shape, node, previous)
        if isinstance(room, Misfit):
            return room
        if misfit := self._check_queue(room[0], previous) or self._evictor.check_shares(room[1]):
            return misfit
        if leftover := self._slots.take_leftover(key):  # it ended after the plan was made
            current = leftover.version == self._job.version
            dismiss(self._tx, leftover, Reason.COMPLETED if current else Reason.UPDATED)
        self._commit(placement, shape, previous, *room)
        return None

    def _shape(self, placement: Placement, previous: Allocation | None) -> _Shape | Misfit:
        job = self._job
        version = job.version if placement.version is None else placement.version
        if version != job.version and (previous is None or version != previous.version):
            return Misfit(Check.JOB_VERSION, str(version))
        line = self._line(previous)
        kind = (placement.group, version, line.tracker.memory_factor if line else 1)
        if (shape := self._shapes.get(kind)) is None:
            if is_erased(job, version):
                return Misfit(Check.JOB_VERSION, f"{version}, which was redacted")
            spec = job.spec_of(version)
            group = spec.group(placement.group)
            if group is None or job.spec.group(placement.group) is None:
                return Misfit(Check.UNKNOWN_GROUP)
            needs, rules = requirements_of(spec, group), distinct_rules(spec, group)
            shape = _Shape(
                version, group, needs, demand_of(with_memory_scaled(group, kind[2])), rules
            )
            self._shapes[kind] = shape
        return shape

    def _line(self, previous: Allocation | None) -> Allocation | None:
        """The predecessor, if it hands its budgets on. An update starts a new line."""
        goes_on = previous is not None and previous.id not in self._updated
        return (
            previous
            if previous and goes_on and wants_replacement(self._job, previous, self._tx.now)
            else None
        )

    def _check_turn(self, name: str) -> Misfit | None:
        job, group = self._tx.state.jobs[self._job.id], self._job.spec.group(name)
        if job.spec.concurrency is not None and lacks_key(self._tx.state, job):
            return Misfit(Check.CONCURRENCY, job.spec.concurrency.key)
        if group and group.max_running is not None and self._slots.live(name) >= group.max_running:
            return Misfit(Check.MAX_RUNNING, str(group.max_running))
        return None

    def _check_slot(
        self, placement: Placement, shape: _Shape, previous: Allocation | None
    ) -> Misfit | None:
        job = self._tx.state.jobs[self._job.id]
        if placement.canary and not self._canaries_wanted(job, placement.group):
            return Misfit(Check.COUNT, "no canary is wanted")
        if self._per_node and placement.index != 0:
            return Misfit(Check.COUNT)
        if self._slots.is_settled(placement.group, placement.index):
            return Misfit(Check.DUPLICATE_NAME, "it has finished")
        if previous is None:
            return None if self._has_free_slot(job, placement, shape) else Misfit(Check.COUNT)
        if wants_replacement(job, previous, self._tx.now):
            return None
        outdated = previous.version != shape.version and not is_kept(job, previous)
        if outdated and (
            previous.is_active or is_destructive(job, previous.group, previous.version)
        ):
            return None
        check = Check.NOT_DUE if previous.slot is Slot.OWED else Check.DUPLICATE_NAME
        return Misfit(check, holder=previous.id)

    def _has_free_slot(self, job: JobState, placement: Placement, shape: _Shape) -> bool:
        count = shape.group.count
        if self._per_node:
            return count > 0
        places = self._canaries_wanted(job, placement.group) if placement.canary else count
        filled = self._slots.filled(placement.group, canary=placement.canary)
        return (
            filled < places
            and 0 <= placement.index < max(count, places) + placement.canary * places
        )

    def _canaries_wanted(self, job: JobState, group: str) -> int:
        deployment = job.current_deployment
        progress = deployment.progress(group) if deployment and deployment.is_running else None
        return progress.canaries if progress and progress.awaits_promotion else 0

    def _check_node(
        self, shape: _Shape, node: NodeState, previous: Allocation | None
    ) -> Misfit | None:
        misfit = (
            unavailable(node)
            or unsuitable(shape.needs, node.spec)
            or (self._check_holds(shape, node) if self._holds else None)
        )
        if misfit is not None or not shape.rules:
            return misfit
        # The rules for one host count stopping allocations too, so `_find_room` judges those.
        rules = [rule for rule in shape.rules if rule.attribute is not None]
        leaves = previous is not None and _gives_way(previous) and previous.is_active
        return self._slots.neighbours.misfit(rules, node.name, previous if leaves else None)

    def _check_holds(self, shape: _Shape, node: NodeState) -> Misfit | None:
        stay = longest_stay(self._job.spec, shape.group)
        return held_back(self._holds, node.spec, stay, self._tx.now)

    def _find_room(
        self, placement: Placement, shape: _Shape, node: NodeState, previous: Allocation | None
    ) -> tuple[Claim, list[Allocation]] | Misfit:
        state = self._tx.state
        rivals = self._host_rivals(shape, node)
        if not rivals:
            use = state.use(node.name)
            claim = fit(node, use, shape.demand, seed=state.position, device=placement.device)
            if isinstance(claim, Claim):
                return claim, []
        leaving = self._leaving(placement, previous)
        if isinstance(leaving, Misfit):
            return leaving
        if stayer := next((each for each in rivals if each not in leaving), None):
            return Misfit(Check.DISTINCT_HOSTS, holder=stayer.id)
        optional = [each for each in leaving if each not in rivals]
        return claim_with_waiting(state, node, shape.demand, placement.device, rivals, optional)

    def _host_rivals(self, shape: _Shape, node: NodeState) -> list[Allocation]:
        """The job's allocations on the node that the new one may not run beside."""
        scopes = [rule.group for rule in shape.rules if rule.attribute is None]
        if self._per_node:
            scopes.append(shape.group.name)
        return [
            each
            for each in (self._tx.state.holders(node.name) if scopes else ())
            if each.job == self._job.id and (None in scopes or each.group in scopes)
        ]

    def _leaving(
        self, placement: Placement, previous: Allocation | None
    ) -> list[Allocation] | Misfit:
        """The holders whose room the placement may take, with those to evict last."""
        state, spec = self._tx.state, self._job.spec
        self._named.update(placement.evicts)
        leaving, victims = [], []
        for each in state.holders(placement.node):
            if previous is not None and each.id == previous.id and _gives_way(previous):
                leaving.append(each)
            elif not each.is_active:
                if each.job == spec.id or each.id in self._named or self._was_active(each):
                    leaving.append(each)
            elif each.id in self._named:
                if not self._evictor.may_name(each):
                    return Misfit(Check.VICTIM, holder=each.id)
                victims.append(each)
        victims.sort(key=lambda each: state.jobs[each.job].spec.priority)
        return leaving + victims

    def _was_active(self, allocation: Allocation) -> bool:
        before = self._tx.before.allocations_by_id.get(allocation.id)
        return before is not None and before.is_active

    def _check_queue(self, claim: Claim, previous: Allocation | None) -> Misfit | None:
        state, queue = self._tx.state, self._job.spec.queue
        if queue not in state.config.queues:
            return None
        growth = claimed(claim)
        if previous and previous.is_active and _gives_way(previous) and previous.queue == queue:
            growth = growth.minus(claimed(previous.claim))
        return over_limit(state, queue, growth)

    def _commit(
        self,
        placement: Placement,
        shape: _Shape,
        previous: Allocation | None,
        claim: Claim,
        awaited: list[Allocation],
    ) -> None:
        tx, job = self._tx, self._job
        for each in awaited:
            self._named.add(each.id)
            if each.job != job.id:
                self._evictor.evict(each.id)
        line = self._line(previous)
        if previous is not None:
            self._stop_predecessor(previous, updated=line is None)
        node = tx.state.nodes[placement.node].spec
        id, (tracker, inherited) = tx.next_id("a"), _tracker(tx, line)
        tx.emit(
            events.AllocationPlaced(
                job.id,
                placement.node,
                id,
                group=placement.group,
                index=placement.index,
                version=shape.version,
                claim=claim,
                score=placement.scores[0].score if placement.scores else 0.0,
                replaces=previous.id if previous else self._slots.last_on(placement),
                waits_for=tuple([each.id for each in awaited]),
                tracker=tracker,
                inherited_attempts=inherited,
                preemptions=line.preemptions if line else 0,
                deployment=watching(tx.state.jobs[job.id], placement.group, shape.version),
                canary=placement.canary,
                backfills=tuple([each.id for each in self._holds if covers(each, node)]),
            )
        )
        self._slots.note_placed(tx.state.allocations_by_id[id], previous)

    def _stop_predecessor(self, previous: Allocation, *, updated: bool) -> None:
        """Outside an update, an unreachable one may yet be kept, and a system one has ended."""
        left_alone = not updated and (self._per_node or not _gives_way(previous))
        if previous.desired is DesiredStatus.RUN and not left_alone:
            reason = Reason.UPDATED if updated else Reason.RESCHEDULED
            self._tx.emit(events.AllocationStopped(*about(previous), reason=reason, slot=Slot.OWED))


def _tracker(tx: Transaction, line: Allocation | None) -> tuple[Tracker, int]:
    """What to write of the successor's tracker, and how many of the line's attempts go before."""
    if line is None:
        return NO_ATTEMPTS, 0
    tracker = handed_on(line, policy_of(tx.state, line), tx.now)
    if len(tracker.attempts) <= _MOST_ATTEMPTS_WRITTEN:
        return tracker, 0
    inherited = len(tracker.attempts) - (tracker.total - line.tracker.total)
    return replace(tracker, attempts=tracker.attempts[inherited:]), inherited


def watching(job: JobState, group: str, version: int) -> str | None:
    """The id of the deployment that an allocation of this group and version joins."""
    deployment = job.deployment
    if deployment and deployment.is_running and deployment.version == version:
        return deployment.id if deployment.progress(group) else None
    return None


def _gives_way(previous: Allocation) -> bool:
    """An unreachable predecessor cannot be told to go, so its room is not to be had."""
    return previous.status is not AllocationStatus.UNKNOWN


def claim_with_waiting(
    state: State,
    node: NodeState,
    demand: Demand,
    device: int | None,
    required: Sequence[Allocation],
    optional: Sequence[Allocation],
) -> tuple[Claim, list[Allocation]] | Misfit:
    """Wait for all of `required`, and for as few of `optional` as will do, sparing the last first.

    A placement fits beside everything on the node that it does not wait for. So whichever
    allocations have started, they fit together: the newest of them was checked against the rest.
    """
    use = without(state.use(node.name), (*required, *optional))
    claim = fit(node, use, demand, seed=state.position, device=device)
    if isinstance(claim, Misfit):
        return claim
    awaited = list(required)
    for each in reversed(optional):
        spared = use.plus(each.id, each.claim)
        outcome = fit(node, spared, demand, seed=state.position, device=device)
        if isinstance(outcome, Misfit):
            awaited.append(each)
        else:
            use, claim = spared, outcome
    return claim, sorted(awaited, key=lambda each: each.position)
