"""The timeline reads events alone, and must agree with the state at every point."""

import pytest

from rota import History
from rota.projections.fold import fold
from rota.projections.model.allocations import Slot
from rota.projections.model.state import State
from rota.ui.bars import BarCache
from rota.ui.inspector import standing
from tests.scenario_files import SCENARIOS
from tests.ui.stores import EXAMPLE, played

# In these a job finishes with a replacement owed, and is taken up again.
REVIVALS = [
    path
    for path in SCENARIOS
    if path.stem in ("drain-batch-deadline", "resubmit-with-waiting-failure")
]

# What each way of drawing an allocation says about its status.
STATUSES = {
    "pending": {"pending"},
    "running": {"running"},
    "unknown": {"unknown"},
    "stopping": {"pending", "running", "unknown"},
    "evicting": {"pending", "running", "unknown"},
    "completed": {"complete"},
    "stopped": {"complete"},
    "failed": {"failed"},
    "lost": {"lost"},
    "preempted": {"complete", "failed", "lost"},
}


def phase_at(phases, position):
    return next((phase for at, phase in reversed(phases) if at <= position), None)


@pytest.mark.parametrize(
    "scenario", [EXAMPLE, *SCENARIOS[::6], *REVIVALS], ids=lambda path: path.stem
)
async def test_bars_agree_with_the_state(scenario):
    async with History(await played(scenario)) as history:
        tracks, state, end = BarCache(history), State(), await history.position_at()
        async for record in history.records():
            state, at = fold(state, record.event, record.time), record.position
            if not record.ends_commit:
                continue
            for each in state.allocations():
                bar = (await tracks.of("job", each.job, 0, end)).bars[each.id]
                drawn = bar.outcome if bar.end and bar.end <= at else phase_at(bar.phases, at)
                assert each.status in STATUSES[drawn]
                assert standing(each) == drawn
                assert (drawn in ("evicting", "preempted")) == (each.preempted_by is not None)
                waits = each.slot is Slot.OWED and state.jobs[each.job].outcome is None
                assert (phase_at(bar.waits, at) is not None) == waits
