"""Which blocked evaluations new room could help.

A node opens when room may have appeared on it. A line is checked once against each opening, and
only its first job is woken, so one freed slot costs one evaluation. What an opening cannot give one
line, it is at once known not to give all the others that are too large or unsuited. A job remembers
the position that it was planned on, so room that appeared meanwhile is not missed.
"""

from bisect import bisect_right
from collections.abc import Iterable
from math import inf, nan
from operator import itemgetter

import numpy as np
from msgspec.structs import replace

from rota.projections.model.job_state import JobState
from rota.projections.model.jobs import traits
from rota.projections.model.nodes import Node
from rota.projections.model.resources import NO_LIMIT, NOTHING, Resources, claimed, offered, total
from rota.projections.model.state import State
from rota.scheduler.builtin.columns.specs import Mask
from rota.scheduler.rules.holds import backfill_of, held_back, holds_against
from rota.scheduler.rules.shares import due_shares, is_above
from rota.scheduler.rules.victims import may_preempt
from rota.scheduler.runtime.queueing import needs
from rota.scheduler.runtime.queueing.lines import Line, Lines, Rows
from rota.scheduler.runtime.queueing.needs import Lack

Opening = tuple[int, str]  # a position, and the node on which it may have made room

_position, _number = itemgetter(0), itemgetter(2)
_FEW_LINES = 4  # which are quicker to ask one by one


class Waitlist:
    """`_openings` is in order of position, and each has a number that rises along it to `last`."""

    def __init__(self, state: State, lines: Lines) -> None:
        self._lines, self._with_some_aside = lines, set[Line]()
        self._free_room = _FreeRoom()
        self._shapes: dict[str, tuple[Node, bool]] = {}
        self._against: tuple[object, object, list[JobState]] = (None, None, [])
        self.last = 0
        self.reopen(state)

    def reopen(self, state: State) -> None:
        """Read every node's opening afresh."""
        self._note_shapes(state, {*self._shapes, *state.nodes})
        self._open_all(state, self._shapes)

    def _open_all(self, state: State, changed: Iterable[str]) -> None:
        """Only the nodes that have `changed` can have opened since everything did."""
        self._everywhere = everywhere = state.opened_position
        self._opened: dict[str, int] = {}
        self._openings: list[tuple[int, str, int]] = []
        positions = dict.fromkeys(self._shapes, everywhere)
        for name in filter(positions.__contains__, changed):
            positions[name] = max(state.nodes[name].opened_position, everywhere)
        self._open(zip(positions.values(), positions, strict=True))
        # For each node, the number of the last opening that was more than room coming free.
        self._reshaped = {name: number for _, name, number in self._openings}

    def note_nodes(self, state: State, names: Iterable[str]) -> None:
        reshaped, fresh = self._note_shapes(state, names), []
        if state.opened_position != self._everywhere:
            self._open_all(state, names)
        for name in names:
            if (node := state.nodes.get(name)) is None:
                self._opened.pop(name, None)
                self._reshaped.pop(name, None)
            elif node.opened_position > self._opened.get(name, 0):
                fresh.append((node.opened_position, name))
        if fresh:
            self._open(fresh)
            recent = self._openings[-len(fresh) :] if reshaped else ()
            self._reshaped.update((name, n) for _, name, n in recent if name in reshaped)

    def note_use(self, names: Iterable[str]) -> None:
        self._free_room.changed.update(names)

    def admit(self, state: State, line: Line, job: JobState) -> None:
        """The job has just joined the line."""
        lack, checked, seen = line.need.lack, self._lines.checked, _seen(state, job)
        if lack is None or traits(job.spec).is_daemon:
            self._lines.stay[line.row] = -inf
        elif line.length == 1:
            self._lines.stay[line.row] = inf if lack.stay is None else lack.stay.total_seconds()
        if lack is None:
            checked[line.row] = -1
            return
        known = bisect_right(self._openings, seen, key=_position)
        number = self._openings[known - 1][2] if known and not lack.at_queue_limit else 0
        if line.length == 1:
            checked[line.row], self._lines.reach[line.row] = number, needs.reach_of(state, job.spec)
            self._lines.charge[:, line.row] = needs.charge_of(lack, job).amounts()
            self._lines.over_limit[line.row] = False
        elif lack.gang is not None and not state.holds:  # equal gangs fail alike
            checked[line.row] = max(checked[line.row], number)
        elif number < checked[line.row]:
            checked[line.row] = number

    def first_to_wake(self, state: State, line: Line, lack: Lack) -> tuple[str, Opening] | None:
        """The first job in the line that some new room could help, and that room."""
        lines = self._lines
        # A job at its queue's limit has ruled no node out. It waits for the queue's use to fall.
        eased = max(state.eased_position, self._everywhere) if lack.at_queue_limit else None
        while (waiter := lines.first(line)) is not None:
            job = state.jobs[waiter[2]]
            if (first := self._first_help(state, line, lack, job)) is None:
                return None
            if (news := self._news(state, line, lack, job, first, eased)) is not None:
                return job.id, news
            lines.set_first_aside(line)
            self._with_some_aside.add(line)
        return None

    def bring_all_back(self) -> None:
        while self._with_some_aside:
            self._lines.bring_back(self._with_some_aside.pop())

    def _first_help(self, state: State, line: Line, lack: Lack, job: JobState) -> int | None:
        """Move the line's `checked` past the openings that it cannot use, up to one that it can."""
        checked = self._lines.checked
        start = bisect_right(self._openings, checked.item(line.row), key=_number)
        for at in range(start, len(self._openings)):
            _, node, number = self._openings[at]
            if not self._counts(*self._openings[at]):
                continue
            if self._helps(state, line, lack, job, node):
                return at
            self._rule_out_others(state, line, job, node, number)
            checked[line.row] = number
        checked[line.row] = self.last
        return None

    def _news(
        self, state: State, line: Line, lack: Lack, job: JobState, first: int, eased: int | None
    ) -> Opening | None:
        """The first opening of use that the job has not seen. That at `first` is one of use."""
        seen = _seen(state, job)
        if eased is not None:
            return (eased, self._openings[first][1]) if seen < eased else None
        unseen = bisect_right(self._openings, seen, key=_position)
        for at in range(max(first, unseen), len(self._openings)):
            position, node, number = self._openings[at]
            counts = self._counts(position, node, number)
            if at == first or (counts and self._helps(state, line, lack, job, node)):
                return position, node
        return None

    def _counts(self, position: int, node: str, number: int) -> bool:
        """A node's later opening stands for its earlier ones, but not for its last reshaping."""
        return self._opened.get(node) == position or self._reshaped.get(node) == number

    def _helps(self, state: State, line: Line, lack: Lack, job: JobState, name: str) -> bool:
        node, lines = state.nodes[name], self._lines
        is_reshaped = self._reshaped.get(name, 0) > lines.checked.item(line.row)
        if not node.takes_work or (lack.wants_other_nodes and not is_reshaped):
            return False
        if (unsuited := lines.unsuited(name)) is not None and unsuited[line.row]:
            return False
        may_get_hold = lack.lacks_hold and (is_reshaped or lack.at_queue_limit)
        if may_get_hold and needs.could_be_held(state, lack, name):
            return True
        if not (lack.wants_other_nodes or needs.has_room(state, lack, job, name)):
            return False
        if not needs.suits(state, lack, name):
            lines.note_unsuited(name, line)
            return False
        if lack.wants_other_nodes:  # even if it is full or held, since then it must wait for room
            return True
        # A new node may be what lets a gang that has waited long have room held.
        all_or_none = lack.gang is not None and not (is_reshaped or may_preempt(state, job.spec))
        if all_or_none and not lack.whole.fits(self._room_for_gang(state, job)):
            return False
        return not (
            state.holds and held_back(self._holds(state, job), node.spec, lack.stay, state.time)
        )

    def _room_for_gang(self, state: State, job: JobState) -> Resources:
        if not (backfill := backfill_of(state, job)):
            return self._free_room.of(state)
        nodes = {each.node for each in backfill}
        going = [
            e for node in nodes for e in state.holders(node) if e in backfill or not e.is_active
        ]
        return total([self._free_room.of(state), *(claimed(each.claim) for each in going)])

    def _holds(self, state: State, job: JobState) -> list[JobState]:
        """A job is asked about one node after another."""
        if self._against[0] is not state or self._against[1] is not job:
            self._against = state, job, holds_against(state, job)
        return self._against[2]

    def _rule_out_others(
        self, state: State, line: Line, job: JobState, node: str, number: int
    ) -> None:
        """Move on the lines that had come as far as this one, and plainly cannot use the node."""
        lines = self._lines
        if len(rows := lines.awake(number)) <= _FEW_LINES:
            return
        checked = lines.checked[rows]
        hopeless = np.full(len(rows), not state.nodes[node].takes_work)
        room = needs.room_beside(state, node, needs.use_beside(state, job, node, own=False))
        free = np.array(room.amounts()).clip(min=0)
        too_large = (lines.size[:, rows] > free[:, None]).any(axis=0)
        hopeless |= (
            too_large & (lines.reach[rows] <= lines.reach[line.row]) & ~lines.about_holds[rows]
        )
        # Room of its own that a job gives up is not in that sum.
        own = [
            e.row for each in state.holders(node) for e in lines.lines_of(each.job) if _is_own(e)
        ]
        if own:
            hopeless &= ~np.isin(rows, own)
        if state.holds:
            hopeless |= self._kept_off(state, node, rows)
        is_no_news = (checked >= self._reshaped.get(node, 0)) | (not state.nodes[node].takes_work)
        hopeless = np.where(lines.wants_other_nodes[rows], is_no_news, hopeless)
        if (unsuited := lines.unsuited(node)) is not None:
            hopeless |= unsuited[rows]
        lines.checked[rows[hopeless & (checked >= lines.checked[line.row])]] = number

    def _kept_off(self, state: State, node: str, rows: Rows) -> Mask:
        """The lines whose first job is plainly behind a hold on the node. See `holds_against`."""
        lines, kept_off = self._lines, np.zeros(len(rows), bool)
        holders = (state.jobs[id] for id in state.holds)
        if not (there := [(e, e.hold) for e in holders if e.hold and node in e.hold.nodes]):
            return kept_off
        lines.update_positions()
        due = due_shares(state)
        above = np.array([is_above(state, due, e) if e in due else nan for e in lines.queues])
        standing, priority = above[lines.queue[rows]], lines.priority[rows]
        for holder, hold in there:
            own = is_above(state, due, holder.spec.queue) if holder.spec.queue in due else nan
            is_later = lines.position[rows] > holder.queued_position
            is_behind = (standing > own) | ((standing == own) & is_later)
            is_behind = np.where(
                priority == holder.spec.priority, is_behind, priority < holder.spec.priority
            )
            time_left = -1 if hold.start is None else (hold.start - state.time).total_seconds()
            kept_off |= is_behind & (lines.stay[rows] > time_left)
        return kept_off & ~lines.about_holds[rows]

    def _note_shapes(self, state: State, names: Iterable[str]) -> set[str]:
        """Which of the nodes have changed in more than what they hold."""
        reshaped = set()
        for name in names:
            node = state.nodes.get(name)
            shape = (
                None if node is None else (node.spec, node.takes_work and not node.colliding_ports)
            )
            if shape != (known := self._shapes.pop(name, None)):
                reshaped.add(name)
                if shape is None or known is None or shape[0] != known[0]:
                    self._lines.forget_node(name)
            if shape is not None:
                self._shapes[name] = shape
        self._free_room.changed.update(names)
        return reshaped

    def _open(self, openings: Iterable[Opening]) -> None:
        if len(self._openings) > 3 * len(self._opened) + 64:
            self._openings = [each for each in self._openings if self._counts(*each)]
        for position, name in sorted(openings):
            self.last += 1
            self._opened[name] = position
            self._openings.append((position, name, self.last))
        self.bring_all_back()


class _FreeRoom:
    """What is free on all nodes together. It is brought up to date only when a gang asks."""

    def __init__(self) -> None:
        self.changed: set[str] = set()
        self._on_node: dict[str, Resources] = {}
        self._total = NOTHING

    def of(self, state: State) -> Resources:
        while self.changed:
            name = self.changed.pop()
            self._total = self._total.minus(self._on_node.pop(name, NOTHING))
            if (node := state.nodes.get(name)) is not None and node.takes_work:
                left = offered(node.spec).minus(state.use(name).held).amounts()
                free = self._on_node[name] = Resources(*[max(0, each) for each in left])
                self._total = self._total.plus(free)
        return replace(self._total, disk_mb=NO_LIMIT.disk_mb)  # a node need not state its disk


def _is_own(line: Line) -> bool:
    return line.need.lack is not None and line.need.lack.job is not None


def _seen(state: State, job: JobState) -> int:
    return state.evaluations[str(job.evaluation)].seen_position
