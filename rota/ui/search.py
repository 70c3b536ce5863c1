"""Finding things by a part of their name, and failures by any words that they came with."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from heapq import nsmallest
from typing import NamedTuple, Protocol, cast

import msgspec

from rota.eventstore import Entry
from rota.explain.explainer import Explainer
from rota.explain.lookup.records import name_of, type_names
from rota.explain.lookup.subjects import find_allocation
from rota.explain.views import Json
from rota.explain.wording.words import counted
from rota.projections.errors import InvalidInputError, NotFoundError
from rota.projections.events import Event
from rota.projections.model.reasons import Reason
from rota.projections.model.state import State
from rota.projections.reading.records import decode_event, from_microseconds

TYPE_NAMES = sorted(type_names(Event))
OF_EACH_KIND = 8

_MOST_CHARACTERS = 50_000_000  # of different failures' words; past it the oldest are forgotten
_BEFORE_A_MATCH, _EXCERPT = 20, 120
_INDEXED = re.compile(r"(.*)\[([0-9]*)(\]?)")
_NOUNS = {"message": "failure", "type": "event type"}


class Begun(Protocol):
    start: int


class _Placed(msgspec.Struct):
    job: str
    group: str
    index: int
    allocation: str


class _Failure(NamedTuple):
    """The latest of `times` failures with the same words."""

    position: int
    time_us: int
    job: str
    times: int


_decode_placed = msgspec.json.Decoder(_Placed).decode


class SearchIndex:
    def __init__(self) -> None:
        # By job and group, and then by index: the position and the id of each placement.
        self._runs: defaultdict[tuple[str, str], dict[int, list[tuple[int, str]]]]
        self._runs = defaultdict(dict)
        self._failures: dict[str, _Failure] = {}
        self._characters = self._forgotten = 0

    def adopt(self, base: State) -> None:
        for each in base.allocations():
            self._place(base.position, _Placed(each.job, each.group, each.index, each.id))

    def take_placement(self, entry: Entry) -> None:
        self._place(entry.position, _decode_placed(entry.payload))

    def take_failure(self, entry: Entry) -> None:
        if not (words := _words_of(decode_event(entry))):
            return
        old = self._failures.pop(words, None)
        job, times = entry.subjects[0].removeprefix("job:"), 1 + (old.times if old else 0)
        self._failures[words] = _Failure(entry.position, entry.time_us, job, times)
        self._characters += 0 if old else len(words)
        while self._characters > _MOST_CHARACTERS:
            oldest = next(iter(self._failures))
            self._characters -= len(oldest)
            self._forgotten += self._failures.pop(oldest).times

    def allocations(self, wanted: str, at: int, most: int) -> list[Json]:
        """A name means its holder `at` a point. What matches a job's id alone finds that job."""
        names = list(self._names(wanted))
        hits = []
        for job, group, index in nsmallest(most, names, key=lambda e: (len(e[0] + e[1]), e)):
            line = self._runs[job, group][index]
            position, id = line[max(0, bisect_right(line, at, key=lambda run: run[0]) - 1)]
            hits.append(_hit("allocation", id, position, f"{job}.{group}[{index}] ({id})"))
        return hits + _rest("allocation", len(names) - most)

    def failures(self, wanted: str, most: int) -> list[Json]:
        """The newest first."""
        found = [words for words in reversed(self._failures) if wanted in words.casefold()]
        hits = []
        for words in found[:most]:
            position, time_us, job, times = self._failures[words]
            details = {"job": job, "time": from_microseconds(time_us), "times": times}
            hits.append(
                _hit("message", words[:_EXCERPT], position, _around(words, wanted)) | details
            )
        if self._forgotten:
            remark = f"The oldest {counted(self._forgotten, 'failure')} were not searched."
            hits.append(_hit("remark", "", 0, remark))
        return hits + _rest("message", len(found) - most)

    def _place(self, position: int, placed: _Placed) -> None:
        line = self._runs[placed.job, placed.group].setdefault(placed.index, [])
        line.append((position, placed.allocation))

    def _names(self, wanted: str) -> Iterator[tuple[str, str, int]]:
        indexed = _INDEXED.fullmatch(wanted)
        for (job, group), indexes in self._runs.items():
            stem = f"{job}.{group}".casefold()
            if indexed and stem.endswith(indexed[1]):
                ending = indexed[2] + indexed[3]
                yield from ((job, group, each) for each in indexes if f"{each}]".startswith(ending))
            elif wanted in stem and wanted not in job.casefold():
                yield from ((job, group, each) for each in indexes)


async def search(
    history: Explainer,
    texts: SearchIndex,
    lives: Mapping[str, Mapping[str, Begun]],
    text: str,
    at: int,
    most: int,
) -> list[Json]:
    """`lives` has the jobs and the nodes. A hit's `position` is where it begins."""
    wanted = " ".join(text.split()).casefold()
    hits = texts.allocations(wanted, at, most) or await _exact(history, text)
    for kind, named in lives.items():
        names, rest = _matching(named, wanted, most)
        hits += [_hit(kind, name, named[name].start) for name in names] + _rest(kind, rest)
    types, rest = _matching(TYPE_NAMES, wanted, most)
    hits += texts.failures(wanted, most)
    return hits + [_hit("type", name, 0) for name in types] + _rest("type", rest)


async def _exact(history: Explainer, text: str) -> list[Json]:
    """By an id, or by a name with its node."""
    end = await history.position_at()
    try:
        if (placed := await find_allocation(history, text, end)) is None:
            return []
    except (InvalidInputError, NotFoundError):  # the start of several ids, or an archived one
        return []
    first = await anext(history.records(allocation=placed.allocation, types=["AllocationPlaced"]))
    label = f"{name_of(placed)} ({placed.allocation})"
    return [_hit("allocation", placed.allocation, first.position, label)]


def _matching(names: Iterable[str], wanted: str, most: int) -> tuple[list[str], int]:
    """The shortest, and so an exact match first, and how many others there are."""
    found = [name for name in names if wanted in name.casefold()]
    return nsmallest(most, found, key=lambda name: (len(name), name)), len(found) - most


def _words_of(event: Event) -> str:
    reason = getattr(event, "reason", Reason.TASK_FAILED)
    parts = (
        "" if reason == Reason.TASK_FAILED else reason,
        " ".join(cast(Iterable[str], getattr(event, "errors", ()))),
        getattr(event, "error", ""),
        getattr(event, "message", ""),
    )
    return ": ".join(filter(None, dict.fromkeys(" ".join(each.split()) for each in parts)))


def _around(words: str, wanted: str) -> str:
    found = words.casefold().index(wanted)
    start = found - _BEFORE_A_MATCH if found > 2 * _BEFORE_A_MATCH else 0
    return (
        "…" * bool(start) + words[start : start + _EXCERPT] + "…" * (len(words) > start + _EXCERPT)
    )


def _rest(kind: str, count: int) -> list[Json]:
    noun = f"more {_NOUNS.get(kind, kind)}"
    return [_hit("more", kind, 0, f"and {counted(count, noun)}")] if count > 0 else []


def _hit(kind: str, id: str, position: int, label: str | None = None) -> Json:
    return {"kind": kind, "id": id, "label": label or id, "position": position}
