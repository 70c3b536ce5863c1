"""Each queue's share of the cluster over a stretch of the log, and the holds at one point."""

from typing import NamedTuple

import anyio

from rota.explain.explainer import Explainer
from rota.explain.lookup.commits import end_of_commit
from rota.explain.views import Json
from rota.explain.why.sharing import of_hold
from rota.explain.wording.words import printable
from rota.projections.model.state import State
from rota.projections.reading.log_reader import store_of
from rota.projections.reading.replay import replay
from rota.scheduler.rules.queues import weight_of
from rota.scheduler.rules.shares import QueueShare, queue_shares
from rota.ui.paging import natural, page_of
from rota.ui.timeline import Window, ticks

_QUEUES, _HOLDS = 12, 5
_SAMPLES, _KEPT = 128, 1024
_EVENTS_PER_ANSWER = 20_000  # about as dear as loading a snapshot


class _Sample(NamedTuple):
    position: int
    shares: dict[str, QueueShare]


class Queues:
    """Shares are read off whole states, as the scheduler reads them, at the ends of commits.

    Samples lie at multiples of a power of two, so that most are known after a move or a zoom.
    """

    def __init__(self, history: Explainer) -> None:
        self._history, self._reading = history, anyio.Lock()
        self._kept: dict[int, _Sample] = {}

    async def page(self, window: Window, state: State, page: int, holds_page: int) -> Json:
        """A long stretch takes several answers. Each but the last has samples that are `unread`."""
        low = max(window.low, start := await store_of(self._history).start())
        high = min(window.high, await self._history.position_at())
        step = 1 << (max(0, high - low) // _SAMPLES).bit_length()
        grid = [max(start, each) for each in range(low - low % step, high + 1, step)]
        read = await self._read(grid, step)
        now, unread = _Sample(state.position, queue_shares(state)), len(grid) - len(read)
        until = read[-1].position if unread else high
        found = dict([*read, now] if low <= now.position <= until else read)
        samples = [_Sample(position, found[position]) for position in sorted(found)]
        names, paging = page_of(_names([*samples, now]), page, _QUEUES)
        ranked = sorted(state.holds, key=lambda id: state.jobs[id].rank)
        held, holds_paging = page_of(ranked, holds_page, _HOLDS)
        return {
            "low": window.low,
            "high": window.high,
            "ticks": await ticks(self._history, low, high),
            "step": step,
            "until": until,
            "unread": unread,
            "position": state.position,
            "positions": [each.position for each in samples],
            "queues": [_row(state, name, now, samples) for name in names],
            "paging": paging,
            "holds": [_hold(state, id) for id in held],
            "holds_paging": holds_paging,
        }

    async def _read(self, grid: list[int], step: int) -> list[_Sample]:
        read, state, allowed = [], None, max(1, _EVENTS_PER_ANSWER // step)
        async with self._reading:
            for position in grid:
                if (sample := self._kept.pop(position, None)) is None:
                    if (allowed := allowed - 1) < 0:
                        break
                    state = await self._advance(state, await end_of_commit(self._history, position))
                    sample = _Sample(state.position, queue_shares(state))
                self._kept[position] = sample
                read.append(sample)
            while len(self._kept) > _KEPT:
                del self._kept[next(iter(self._kept))]
        return read

    async def _advance(self, state: State | None, goal: int) -> State:
        """It folds by itself, so that the history keeps the states around the point."""
        if state is None or goal - state.position > _EVENTS_PER_ANSWER:
            return await self._history.state_at(goal)
        return await replay(store_of(self._history), state, until=goal)


def _names(samples: list[_Sample]) -> list[str]:
    """If they do not all fit, those that had the largest share come first."""
    peaks: dict[str, float] = {}
    for sample in samples:
        for name, each in sample.shares.items():
            peaks[name] = max(each.share, peaks.get(name, 0))
    is_cut = len(peaks) > _QUEUES
    return sorted(peaks, key=lambda name: (-peaks[name] * is_cut, natural(name)))


def _row(state: State, name: str, now: _Sample, samples: list[_Sample]) -> Json:
    line, own = [each.shares.get(name) for each in samples], now.shares.get(name)
    return {
        "name": name,
        "weight": weight_of(state, name),
        "now": own and {"share": own.share, "due": own.due, "demand": own.demand},
        "share": [each.share if each else 0 for each in line],
        "due": [each.due if each else 0 for each in line],
    }


def _hold(state: State, id: str) -> Json:
    job = state.jobs[id]
    text = printable(of_hold(state, job, None).sentence)
    return {"job": id, "queue": job.spec.queue, "sentence": text}
