"""One page of the timeline: groups, which are jobs or nodes, each with lanes of bars."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from heapq import heappop, heappush
from operator import attrgetter
from typing import Literal, NamedTuple

from rota.eventstore import ArchivedError
from rota.explain.explainer import Explainer
from rota.explain.lookup.records import placement_of
from rota.explain.views import Json
from rota.projections.errors import InvalidInputError
from rota.ui.bars import Bar, BarCache, Phases, SubjectBars
from rota.ui.log_index import Lifespan, LogIndex
from rota.ui.paging import natural, page_of

Grouping = Literal["job", "node"]
Lane = list[Bar]

_GROUPS, _LANES_AMONG_GROUPS, _LANES_ALONE = 12, 6, 60
_BARS_IN_A_LANE = 60
_TICKS = 7
_TROUBLES = ("failed", "lost", "preempted")


@dataclass(frozen=True)
class Window:
    """The positions from `low` to `high`, and which work to show in them.

    The `selected` subject is drawn whatever else is cut.
    """

    low: int
    high: int
    by: Grouping = "job"
    job: str | None = None
    node: str | None = None
    selected: str = ""

    def __post_init__(self) -> None:
        if self.low > self.high:
            raise InvalidInputError(f"the window runs backwards, from {self.low} to {self.high}")

    def shows(self, bar: Bar) -> bool:
        return self.node in (None, bar.node) and bar.start <= self.high and bar.last >= self.low


class _Selection(NamedTuple):
    group: str
    allocation: str | None
    start: int
    end: int | None
    is_filtered: bool


class Timeline:
    def __init__(self, history: Explainer, log_index: LogIndex) -> None:
        self._history, self._index, self._cache = history, log_index, BarCache(history)

    async def page(self, window: Window, page: int, *, seek: bool = False) -> Json:
        """It pages through groups, or through lanes where there is only one group.

        With `seek` it turns to the page of the selection instead, if the window holds that.
        """
        log_end = await self._index.catch_up()
        end = min(window.high, log_end)
        names = await self._group_names(window, end)
        selection = await self._selection(window, log_end)
        group = selection.group if selection and seek else None
        allocation = selection and selection.allocation
        if len(names) == 1:
            lanes = await self._lanes(window, names[0], end, _LANES_ALONE)
            shown, paging = page_of(lanes, page, _LANES_ALONE, _lane_of(allocation, lanes * seek))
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
            "ticks": await ticks(self._history, max(window.low, self._index.base.position), end),
            "selection": selection and selection._asdict() | {"subject": window.selected},
        }

    async def _selection(self, window: Window, end: int) -> _Selection | None:
        kind, _, id = window.selected.partition(":")
        if kind == window.by and (life := self._index.lives[kind].get(id)):
            is_filtered = not self._passes(window, **{kind: id})
            return _Selection(id, None, life.start, life.end, is_filtered)
        if kind != "allocation":
            return None
        known = self._index.base.allocations_by_id.get(id)
        try:
            placed = known or await placement_of(self._history, id, end)
        except ArchivedError:
            placed = None
        if placed is None:
            return None
        bar = (await self._bars_of("job", placed.job, end)).bars[id]
        is_filtered = not self._passes(window, job=bar.job, node=bar.node)
        return _Selection(getattr(bar, window.by), id, bar.start, bar.end, is_filtered)

    def _passes(self, window: Window, job: str | None = None, node: str | None = None) -> bool:
        in_family = job is None or window.job is None or job in self._index.family(window.job)
        return in_family and (node is None or window.node in (None, node))

    def _jobs_in(self, window: Window) -> list[str]:
        """Those that pass its filter. A job that launches children stands for them."""
        lives, family = self._index.lives["job"], self._index.family(window.job or "")
        present = [id for id in family if id in lives]
        return [id for id in present[1:] if lives[id].overlaps(window.low, window.high)] or present[
            :1
        ]

    async def _group_names(self, window: Window, end: int) -> list[str]:
        """If they do not all fit, those with the most marks come first, and what is over last."""
        lives = self._index.lives[window.by]
        if window.by == "job" and window.job is not None:
            names = self._jobs_in(window)
        elif window.by == "node" and window.node is not None:
            names = [window.node] if window.node in lives else []
        elif window.job is not None or window.node is not None:
            names = list({getattr(bar, window.by) for bar in await self._bars(window, end)})
        else:
            names = [name for name, life in lives.items() if life.overlaps(window.low, window.high)]
        names.sort(key=natural)
        if len(names) > _GROUPS:
            troubles = self._index.troubles(window.low, window.high)
            names.sort(
                key=lambda e: (-troubles.get(f"{window.by}:{e}", 0), _idleness(lives[e], end))
            )
        return names

    async def _bars(self, window: Window, end: int) -> list[Bar]:
        if window.job is not None:
            jobs = [await self._bars_of("job", id, end) for id in self._jobs_in(window)]
            shown = (bar for each in jobs for bar in each.bars.values() if window.shows(bar))
            return sorted(shown, key=attrgetter("start"))
        bars = list((await self._bars_of("node", window.node or "", end)).bars.values())
        whole = [await self._with_waits(bar, end) for bar in bars if self._may_show(window, bar)]
        return list(filter(window.shows, whole))

    def _may_show(self, window: Window, bar: Bar) -> bool:
        """To a node every wait looks endless, but none outlasts its job."""
        is_over = bar.end is not None and bar.end < window.low
        job_is_over = not self._index.lives["job"][bar.job].overlaps(window.low, window.high)
        return window.shows(bar) and not (is_over and job_is_over)

    async def _bars_of(self, kind: str, name: str, end: int) -> SubjectBars:
        if (life := self._index.lives[kind].get(name)) is None:
            return SubjectBars(None)
        return await self._cache.of(kind, name, life.start, end, self._index.base)

    async def _with_waits(self, bar: Bar, end: int) -> Bar:
        return (await self._bars_of("job", bar.job, end)).bars[bar.id] if bar.waits else bar

    async def _lanes(self, window: Window, name: str, end: int, room: int) -> list[Lane]:
        own = replace(window, job=name) if window.by == "job" else replace(window, node=name)
        bars = await self._bars(own, end)
        lanes = _by_place(bars) if window.by == "job" else _packed(bars)
        if len(lanes) > room:
            lanes.sort(
                key=lambda lane: (
                    not any(_is_troubled(bar, window) for bar in lane),
                    lane[-1].last <= end,
                )
            )
        return lanes

    async def _group(
        self, window: Window, name: str, end: int, lanes: Sequence[Lane], hidden: int
    ) -> Json:
        blocked = (await self._bars_of("job", name, end)).blocked if window.by == "job" else []
        spans = _spans(blocked, window)
        return {
            "name": name,
            "blocked": spans[-_BARS_IN_A_LANE:],
            "earlier": _left_out([each["start"] for each in spans[:-_BARS_IN_A_LANE]]),
            "lanes": [_lane_json(lane, window) for lane in lanes],
            "hidden_lanes": hidden,
        }


async def ticks(history: Explainer, low: int, high: int) -> list[Json]:
    """Round positions in a range, with their times."""
    steps = (digit * 10**power for power in range(20) for digit in (1, 2, 5))
    step = next(each for each in steps if each * _TICKS >= high - low)
    positions = range(max(step, -(-low // step) * step), high + 1, step)
    return [{"position": at, "time": (await history.record(at)).time} for at in positions]


def _idleness(life: Lifespan, end: int) -> tuple[bool, bool]:
    return life.end is not None and life.end <= end, not life.live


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
    """Of too many bars it has the newest, or those around the selection."""
    first = max(0, len(lane) - _BARS_IN_A_LANE)
    for at, bar in enumerate(lane[:first]):
        if window.selected == f"allocation:{bar.id}":
            first = max(0, at - _BARS_IN_A_LANE // 2)
    last = first + _BARS_IN_A_LANE
    return {
        "label": f"{lane[0].group}[{lane[0].index}]" if window.by == "job" else "",
        "bars": [_bar_json(bar, window) for bar in lane[first:last]],
        "earlier": _left_out([bar.start for bar in lane[:first]]),
        "later": _left_out(
            [bar.start for bar in lane[last : last + _BARS_IN_A_LANE - 1]], len(lane) - last
        ),
    }


def _left_out(starts: Sequence[int], count: int | None = None) -> Json | None:
    """How many there are, and the stretch in which a lane's worth of them would be drawn."""
    if not starts:
        return None
    nearest = starts[-_BARS_IN_A_LANE + 1 :]
    return {"count": count or len(starts), "low": nearest[0], "high": nearest[-1]}


def _bar_json(bar: Bar, window: Window) -> Json:
    fields = "id name node replaces replaced_by replaced_at start end outcome"
    return {name: getattr(bar, name) for name in fields.split()} | {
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
