"""How many of a large job's allocations run on each node, kept from one plan to the next."""

from collections.abc import Iterable
from operator import itemgetter

import numpy as np

from rota.projections.model.allocations import Allocation
from rota.projections.model.job_state import JobState
from rota.projections.model.rosters import Condition
from rota.projections.model.state import State
from rota.scheduler.builtin.columns.specs import Floats
from rota.scheduler.builtin.columns.use import UseColumns

_SEATS_FOR_A_NODE = 50  # that can be counted in the time that one node's holders take


def active_beside(
    state: State, job: JobState, group: str, listed: Iterable[Allocation], load: UseColumns
) -> Floats:
    """The group's active allocations on each node, without the `listed`. The job has a roster."""
    specs = load.specs
    if not len(specs):
        return np.zeros(0)
    memo = load.memos.get((active_beside, job.id, group), load.stamps, 1)
    [counts], changed = memo.numbers, np.flatnonzero(memo.stamps != load.stamps)
    if len(changed) * _SEATS_FOR_A_NODE < job.active:
        for row in changed.tolist():
            counts[row] = len(_nodes(state.holders(specs.names[row]), job, group))
    else:
        roster = state.rosters[job.id]
        nodes = _nodes(roster.others, job, group)
        for cohort, members in roster.cohorts.items():
            if cohort.group == group and cohort.condition is Condition.RUNS:
                nodes += map(itemgetter(2), members.seats)
        counts[:] = specs.count(nodes)
    memo.stamps[:] = load.stamps
    beside: Floats = counts - specs.count(_nodes(listed, job, group))
    return beside


def _nodes(allocations: Iterable[Allocation], job: JobState, group: str) -> list[str]:
    return [e.node for e in allocations if e.job == job.id and e.group == group and e.is_active]
