"""Which blocked evaluations new room could help.

Jobs that want the same thing wait in one line. A line is checked once against each node that
opens, and only its first job is woken, so one freed slot costs one evaluation. A job remembers the
position that it was planned on, so room that appeared while it was being planned is not missed.
"""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable
from dataclasses import dataclass, field

from rota.projections.allocations import Allocation
from rota.projections.evaluations import Evaluation, EvaluationStatus, Shortfall
from rota.projections.frozen import Value
from rota.projections.job_state import JobState
from rota.projections.jobs import runs_on_every_node
from rota.projections.reasons import Check, Misfit
from rota.projections.state import State
from rota.scheduler.demand import Demand, demand_of
from rota.scheduler.feasibility import Requirements, distinct_rules, requirements_of, unsuitable
from rota.scheduler.fit import fit, without
from rota.scheduler.queues import held_back, over_limit
from rota.scheduler.victims import may_preempt, removable

Opening = tuple[int, str]  # a position, and the node on which it may have made room


class Need(Value, frozen=True):
    """`job` is set where the job's own allocations matter, which gives it a line to itself."""

    requirements: Requirements
    demand: Demand
    priority: int
    queue: str
    queue_priority: int
    kind: str
    at_queue_limit: bool
    job: str | None
    group: str | None


@dataclass(slots=True, eq=False)
class Line:
    """`jobs` holds (queued position, id, seen position). No opening up to `checked` can help."""

    need: Need
    checked: Opening
    jobs: list[tuple[int, str, int]] = field(default_factory=list)


class Waitlist:
    def __init__(self, state: State) -> None:
        self._lines: dict[Need, Line] = {}
        self._members: dict[str, tuple[tuple[int, str, int], list[Line]]] = {}
        self._stirred: dict[Line, None] = {}
        self._eased = state.eased_position
        self.reopen(state)

    def reopen(self, state: State) -> None:
        """Read every node's opening afresh."""
        self._everywhere = state.opened_position
        self._opened = {
            name: max(node.opened_position, self._everywhere) for name, node in state.nodes.items()
        }
        self._openings = sorted((position, name) for name, position in self._opened.items())
        for line in self._lines.values():
            line.checked = (0, "")
        self._all_stirred = True

    def note_nodes(self, state: State, names: Iterable[str]) -> None:
        if state.opened_position != self._everywhere:
            self.reopen(state)
        if state.eased_position != self._eased:
            self._eased = state.eased_position
            self._all_stirred |= bool(state.config.queues)
        for name in names:
            if (node := state.nodes.get(name)) is None:
                self._opened.pop(name, None)
            elif node.opened_position > self._opened.get(name, 0):
                self._opened[name] = node.opened_position
                insort(self._openings, (node.opened_position, name))
                self._all_stirred = True
        if len(self._openings) > 2 * len(self._opened) + 64:
            self._openings = [o for o in self._openings if self._opened.get(o[1]) == o[0]]

    def note_job(self, id: str, job: JobState | None, evaluation: Evaluation | None) -> None:
        blocked = (
            evaluation if evaluation and evaluation.status is EvaluationStatus.BLOCKED else None
        )
        if (member := self._members.get(id)) is not None:
            self._leave(id, *member)
        if job is not None and blocked is not None:
            self._join(job, blocked)

    def stirred(self) -> list[Line]:
        """The lines that something has happened to since this was last asked."""
        lines = list(self._lines.values() if self._all_stirred else self._stirred)
        self._stirred, self._all_stirred = {}, False
        return lines

    def first_to_wake(self, state: State, line: Line) -> tuple[str, Opening] | None:
        """The first job in the line that some new room could help, and that room."""
        need = line.need
        if not line.jobs or self._must_wait_for_queue(state, need):
            return None
        # A job at its queue's limit has ruled no node out. It waits for the queue's use to fall.
        eased = max(state.eased_position, self._everywhere) if need.at_queue_limit else None
        if eased is not None and all(seen >= eased for *_, seen in line.jobs):
            return None
        for at in range(bisect_right(self._openings, line.checked), len(self._openings)):
            position, node = opening = self._openings[at]
            if self._opened.get(node) == position and _helps(state, line, node):
                news = eased or position
                job = next((id for _, id, seen in line.jobs if seen < news), None)
                if job and not held_back(state, state.jobs[job], state.nodes[node].spec):
                    return job, (news, node)
            line.checked = opening
        return None

    def _must_wait_for_queue(self, state: State, need: Need) -> bool:
        if need.job is not None and state.jobs[need.job].active:
            return False  # it may be giving up as much as it takes
        return over_limit(state, need.queue, need.demand.amounts) is not None

    def _join(self, job: JobState, evaluation: Evaluation) -> None:
        entry = (job.queued_position, job.id, evaluation.seen_position)
        needs = (_need(job, each) for each in evaluation.unplaced)
        lines = []
        for need in dict.fromkeys(filter(None, needs)):
            unseen = (0 if need.at_queue_limit else evaluation.seen_position + 1, "")
            if (line := self._lines.get(need)) is None:
                line = self._lines[need] = Line(need, unseen)
            line.checked = min(line.checked, unseen)
            insort(line.jobs, entry)
            lines.append(line)
            self._stirred[line] = None
        self._members[job.id] = (entry, lines)

    def _leave(self, id: str, entry: tuple[int, str, int], lines: list[Line]) -> None:
        del self._members[id]
        for line in lines:
            del line.jobs[bisect_left(line.jobs, entry)]
            self._stirred[line] = None
            if not line.jobs:
                del self._lines[line.need]


def _need(job: JobState, shortfall: Shortfall) -> Need | None:
    spec = job.spec if shortfall.version is None else job.spec_of(shortfall.version)
    if (group := spec.group(shortfall.group)) is None:
        return None
    per_node = runs_on_every_node(spec)
    rules = distinct_rules(spec, group)
    replaces_live = job.live > job.active or (job.live and job.version)
    on_its_own = spec.gang or per_node or rules or replaces_live
    return Need(
        requirements_of(spec, group),
        demand_of(group),
        job.spec.priority,
        job.spec.queue,
        job.spec.queue_priority,
        job.spec.type,
        any(each.check is Check.QUEUE_LIMIT for each in shortfall.rejections),
        job.id if on_its_own else None,
        group.name if per_node or any(rule.attribute is None for rule in rules) else None,
    )


def _helps(state: State, line: Line, name: str) -> bool:
    """Whether the node could take one allocation of the line. A wrong yes only costs a plan."""
    need, node, use = line.need, state.nodes[name], state.use(name)
    if not node.takes_work:
        return False
    job = state.jobs[line.jobs[0][1]]
    preempts = may_preempt(state, job.spec)
    if need.job is not None or preempts:
        holders = state.holders(name)
        own = [each for each in holders if each.job == need.job]
        if any(each.group == need.group and _stays(job, each) for each in own):
            return False
        leaving = {each.id: each for each in own if not _stays(job, each)}
        if preempts:
            leaving.update((each.id, each) for each in removable(state, job.spec, holders))
        use = without(use, leaving.values())
    if isinstance(fit(node, use, need.demand), Misfit):
        return False
    return unsuitable(need.requirements, node.spec) is None


def _stays(job: JobState, allocation: Allocation) -> bool:
    return allocation.is_active and allocation.version == job.version
