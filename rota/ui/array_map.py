"""An array's indexes as a map of at most a thousand cells."""

from rota.explain.indexes import STANDINGS, index_map, tally
from rota.explain.views import Json
from rota.explain.wording.words import tallied
from rota.projections.model.allocations import Slot
from rota.projections.model.job_state import JobState
from rota.projections.model.state import State

_CELLS = 1000
_WORST_FIRST = "farpwnd"  # a cell of several indexes looks like the first of these that it has


def array_map(state: State, job: JobState, name: str, first: int | None) -> Json:
    """Of one group. With `first`, it has the thousand indexes around that one, each by itself."""
    group = job.spec.group(name) or job.spec.groups[0]
    letters = index_map(state, job, group)
    size, low, high = 1, 0, group.count
    if first is not None and first < high:
        low = first // _CELLS * _CELLS
        high = min(high, low + _CELLS)
    while high - low > size * _CELLS:
        size *= 10
    cells = [_cell(letters[at : min(high, at + size)]) for at in range(low, high, size)]
    runs = {}
    if size == 1:
        own = (
            e for e in state.allocations(job.id) if low <= e.index < high and e.group == group.name
        )
        runs = {
            e.index: e.id for e in own if e.slot is not Slot.RELEASED or letters[e.index] == "n"
        }
    return {
        "group": group.name,
        "groups": [each.name for each in job.spec.groups],
        "count": group.count,
        "first": low,
        "size": size,
        "cells": cells,
        "runs": runs,
        "tally": tally(state, job),
    }


def _cell(letters: str) -> tuple[str, str]:
    """How it looks, and what is in it if that is mixed."""
    counts = {STANDINGS[each]: letters.count(each) for each in _WORST_FIRST if each in letters}
    return next(iter(counts)), tallied(counts) if len(counts) > 1 else ""
