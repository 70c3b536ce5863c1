"""The events around a point, and all about one of them."""

from collections.abc import AsyncIterator, Sequence
from heapq import heappop, heappush
from typing import Any

from rota.explain.explainer import Explainer
from rota.explain.results import Change, FieldChange
from rota.explain.views import Json, spelt_out
from rota.explain.why.choice_of_node import plan_of
from rota.explain.wording.sentences import sentence
from rota.projections import events as ev
from rota.projections.reading.records import Record
from rota.ui.catalog import MARKS

_BEHIND, _AHEAD = 20, 2
_CAUSES, _CHANGES, _FIELDS, _ITEMS, _PLACEMENTS = 12, 20, 50, 20, 3


async def events_around(
    history: Explainer, at: int, job: str | None, node: str | None, type: str | None
) -> Json:
    """The event `at` the point, and those that pass the filters around it, newest first."""
    position = await history.position_at(at)
    filters: Json = {"job": job, "node": node, "types": None if type is None else [type]}
    behind = await _first(history.records(until=at, newest_first=True, **filters), _BEHIND + 1)
    ahead = await _first(history.records(after=at, **filters), _AHEAD)
    here = await _lines(history, [await history.record(at)]) if position else [None]
    return {
        "position": position,
        "here": here[0],
        "events": await _lines(history, [*reversed(ahead), *behind[:_BEHIND]]),
        "older": behind[_BEHIND].position if len(behind) > _BEHIND else None,
    }


async def about_event(history: Explainer, position: int) -> Json:
    """What led to it and what it changed."""
    record = await history.record(position)
    changes = (await history.diff(position - 1, position)).changes
    causes, earlier = await _causes(history, record)
    *steps, line = await _lines(history, [*causes, record])
    return {
        **line,
        "kind": "event",
        "subjects": record.event.subjects()[:_ITEMS],
        "steps": [*steps, line],
        "earlier": earlier,
        "choices": await _choices(history, record),
        "changes": [_change_json(each) for each in changes[:_CHANGES]],
        "hidden_changes": max(0, len(changes) - _CHANGES),
        "fields": _abridged(spelt_out(record.event)),
    }


async def _first(records: AsyncIterator[Record], most: int) -> list[Record]:
    found = []
    async for record in records:
        found.append(record)
        if len(found) == most:
            break
    return found


async def _lines(history: Explainer, records: Sequence[Record]) -> list[Json]:
    names = await history.names(records)
    return [
        {
            "position": each.position,
            "time": each.time,
            "code": each.type,
            "mark": MARKS.get(each.type),
            "actor": each.actor,
            "sentence": sentence(each.event, names),
        }
        for each in records
    ]


async def _causes(history: Explainer, record: Record) -> tuple[list[Record], bool]:
    """Its nearest causes, direct or not, oldest first, and whether there are more."""
    found: dict[int, Record] = {}
    unread = sorted(-cause for cause in record.causes)
    while unread and len(found) < _CAUSES:
        if (position := -heappop(unread)) not in found:
            found[position] = await history.record(position)
            for cause in found[position].causes:
                heappush(unread, -cause)
    return [found[at] for at in sorted(found)], any(-at not in found for at in unread)


async def _choices(history: Explainer, record: Record) -> list[Json]:
    """The scores of the best nodes, for a placement or for the first few in a plan."""
    event = record.event
    if isinstance(event, ev.PlanProposed):
        placements = list(event.plan.placements)
    elif isinstance(event, ev.AllocationPlaced) and (found := await plan_of(history, record)):
        place = (event.group, event.index, event.node)
        placements = [p for p in found[1].plan.placements if (p.group, p.index, p.node) == place]
    else:
        return []
    return [
        {"name": f"{each.group}[{each.index}]", "node": each.node, "scores": spelt_out(each.scores)}
        for each in placements[:_PLACEMENTS]
        if each.scores
    ]


def _change_json(change: Change) -> Json:
    return {"sentence": change.sentence, "fields": list(map(_field_json, change.fields[:_FIELDS]))}


def _field_json(field: FieldChange) -> Any:
    """Of a list of names or numbers, such as a node's allocations, it tells what came and went."""
    old, new = field.before, field.after
    if _is_plain_list(old) and _is_plain_list(new) and (differing := set(old) ^ set(new)):
        removed, added = ([each for each in side if each in differing] for side in (old, new))
        return _abridged({"path": field.path, "removed": removed, "added": added})
    return _abridged(spelt_out(field))


def _is_plain_list(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(each, str | int) for each in value)


def _abridged(value: Any) -> Any:
    """A plan may hold thousands of placements."""
    if isinstance(value, dict):
        return {key: _abridged(each) for key, each in value.items()}
    if isinstance(value, list):
        rest = [f"and {len(value) - _ITEMS:,} more"] if len(value) > _ITEMS else []
        return [*map(_abridged, value[:_ITEMS]), *rest]
    return value
