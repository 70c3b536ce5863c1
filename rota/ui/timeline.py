"""One page of the timeline: groups, which are jobs or nodes, each with lanes of bars."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from heapq import heappop, heappush
from typing import Literal

from rota.explain.explainer import Explainer
from rota.explain.lookup.records import placement_of
from rota.explain.views import Json
from rota.projections.errors import InvalidInputError
from rota.ui.bars import Bar, BarCache, Phases, SubjectBars
from rota.ui.log_index import LogIndex
from rota.ui.paging import natural, page_of

Grouping = Literal["job", "node"]
Lane = list[Bar]

_GROUPS, _LANES_AMONG_GROUPS, _LANES_ALONE = 12, 6, 60
_BARS_IN_A_LANE = 60
_TICKS = 7
_TROUBLES = ("failed", "lost", "preempted")


@dataclass(frozen=True)
class Window:
    """The positions from `low` to `high`, and which work to show in them."""

    low: int
    high: int
    by: Grouping
    job: str | None = None
    node: str | None = None

    def __post_init__(self) -> None:
        if self.low > self.high:
            raise InvalidInputError(f"the window runs backwards, from {self.low} to {self.high}")

    def shows(self, bar: Bar) -> bool:
        wanted = self.job in (None, bar.job) and self.node in (None, bar.node)
        return wanted and bar.start <= self.high and bar.last >= self.low


class Timeline:
    def __init__(self, history: Explainer, log_index: LogIndex) -> None:
        self._history, self._index, self._cache = history, log_index, BarCache(history)

    async def page(self, window: Window, page: int, sought: str = "") -> Json:
        """It pages through groups, or through lanes where there is only one group.

        If the window holds the subject that is `sought`, it turns to that one's page instead.
        """
        end = min(window.high, await self._index.catch_up())
        names = await self._group_names(window, end)
        group, allocation = await self._whereabouts(sought, window, end)
        if len(names) == 1:
            lanes = await self._lanes(window, names[0], end, _LANES_ALONE)
            shown, paging = page_of(lanes, page, _LANES_ALONE, _lane_of(allocation, lanes))
            groups = [await self._group(window, names[0], end, shown, 0)]
        else:
            chosen, paging = page_of(names, page, _GROUPS, group)
            groups = []
            for name in chosen:
                lanes = await self._lanes(window, name, end, _LANES_AMONG_GROUPS)
                shown = lanes[:_LANES_AMONG_GROUPS]
                if (wanted := _lane_of(allocation, lanes[_LANES_AMONG_GROUPS:])) is not None:
                    shown = [*shown, wanted]
                groups.append(await self._group(window, name, end, shown, len(lanes) - len(shown)))
        return {
            "low": window.low,
            "high": window.high,
            "by": window.by,
            "groups": groups,
            "paging": paging,
            "unit": "lanes" if len(names) == 1 else f"{window.by}s",
            "ticks": await ticks(self._history, window.low, end),
        }

    async def _whereabouts(
        self, subject: str, window: Window, end: int
    ) -> tuple[str | None, str | None]:
        """The group that a subject belongs to, and its id if it is an allocation."""
        kind, _, id = subject.partition(":")
        if kind == "allocation" and (placed := await placement_of(self._history, id, end)):
            return getattr(placed, window.by), id
        return id if kind == window.by else None, None

    async def _group_names(self, window: Window, end: int) -> list[str]:
        """Those with the most marks come first, if they do not all fit."""
        lives = self._index.lives[window.by]
        if (only := getattr(window, window.by)) is not None:
            names = [only] if only in lives else []
        elif window.job is not None or window.node is not None:
            names = list({getattr(bar, window.by) for bar in await self._bars(window, end)})
        else:
            names = [name for name, life in lives.items() if life.overlaps(window.low, window.high)]
        names.sort(key=natural)
        if len(names) > _GROUPS:
            troubles = self._index.troubles(window.low, window.high)
            names.sort(key=lambda name: -troubles[f"{window.by}:{name}"])
        return names

    async def _bars(self, window: Window, end: int) -> list[Bar]:
        if window.job is not None:
            bars = list((await self._bars_of("job", window.job, end)).bars.values())
            return list(filter(window.shows, bars))
        bars = list((await self._bars_of("node", window.node or "", end)).bars.values())
        whole = [await self._with_waits(bar, end) for bar in bars if self._may_show(window, bar)]
        return list(filter(window.shows, whole))

    def _may_show(self, window: Window, bar: Bar) -> bool:
        """To a node every wait looks endless, but none outlasts its job."""
        is_over = bar.end is not None and bar.end < window.low
        job_is_over = not self._index.lives["job"][bar.job].overlaps(window.low, window.high)
        return window.shows(bar) and not (is_over and job_is_over)

    async def _bars_of(self, kind: str, name: str, end: int) -> SubjectBars:
        life = self._index.lives[kind].get(name)
        return (
            SubjectBars(None) if life is None else await self._cache.of(kind, name, life.start, end)
        )

    async def _with_waits(self, bar: Bar, end: int) -> Bar:
        return (await self._bars_of("job", bar.job, end)).bars[bar.id] if bar.waits else bar

    async def _lanes(self, window: Window, name: str, end: int, room: int) -> list[Lane]:
        own = replace(window, job=name) if window.by == "job" else replace(window, node=name)
        bars = await self._bars(own, end)
        lanes = _by_place(bars) if window.by == "job" else _packed(bars)
        if len(lanes) > room:
            lanes.sort(key=lambda lane: not any(_is_troubled(bar, window) for bar in lane))
        return lanes

    async def _group(
        self, window: Window, name: str, end: int, lanes: Sequence[Lane], hidden: int
    ) -> Json:
        blocked = (await self._bars_of("job", name, end)).blocked if window.by == "job" else []
        return {
            "name": name,
            "blocked": _spans(blocked, window)[-_BARS_IN_A_LANE:],
            "lanes": [_lane_json(lane, window) for lane in lanes],
            "hidden_lanes": hidden,
        }


async def ticks(history: Explainer, low: int, high: int) -> list[Json]:
    """Round positions in a range, with their times."""
    steps = (digit * 10**power for power in range(20) for digit in (1, 2, 5))
    step = next(each for each in steps if each * _TICKS >= high - low)
    positions = range(max(step, -(-low // step) * step), high + 1, step)
    return [{"position": at, "time": (await history.record(at)).time} for at in positions]


def _by_place(bars: Iterable[Bar]) -> list[Lane]:
    """A lane for each place in a group, and more where two hold it at once, as canaries do."""
    places: defaultdict[tuple[str, int], list[Bar]] = defaultdict(list)
    for bar in bars:
        places[bar.group, bar.index].append(bar)
    return [lane for _, alike in sorted(places.items()) for lane in _packed(alike)]


def _packed(bars: Iterable[Bar]) -> list[Lane]:
    """Bars come oldest first. Each goes to the first lane that is free."""
    lanes: list[Lane] = []
    busy: list[tuple[float, int]] = []
    free: list[int] = []
    for bar in bars:
        while busy and busy[0][0] <= bar.start:
            heappush(free, heappop(busy)[1])
        if not free:
            free.append(len(lanes))
            lanes.append([])
        number = heappop(free)
        lanes[number].append(bar)
        heappush(busy, (bar.last, number))
    return lanes


def _lane_of(allocation: str | None, lanes: Iterable[Lane]) -> Lane | None:
    return next((lane for lane in lanes if any(bar.id == allocation for bar in lane)), None)


def _is_troubled(bar: Bar, window: Window) -> bool:
    ended_badly = bar.outcome in _TROUBLES and (bar.end or 0) <= window.high
    return ended_badly or bool(_spans(bar.waits, window))


def _lane_json(lane: Lane, window: Window) -> Json:
    return {
        "label": f"{lane[0].group}[{lane[0].index}]" if window.by == "job" else "",
        "bars": [_bar_json(bar, window) for bar in lane[-_BARS_IN_A_LANE:]],
        "hidden_bars": max(0, len(lane) - _BARS_IN_A_LANE),
    }


def _bar_json(bar: Bar, window: Window) -> Json:
    fields = ("id", "name", "node", "replaces", "start", "end", "outcome")
    return {name: getattr(bar, name) for name in fields} | {
        "phases": list(bar.phases),
        "waits": _spans(bar.waits, window),
    }


def _spans(phases: Phases, window: Window) -> list[Json]:
    ends = [*(position for position, _ in phases[1:]), None]
    return [
        {"kind": kind, "start": start, "end": end}
        for (start, kind), end in zip(phases, ends, strict=False)
        if kind is not None and start <= window.high and (end is None or end >= window.low)
    ]
