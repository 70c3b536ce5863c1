"""The events around a point, and all about one of them, or about a job, allocation or node."""

from collections.abc import Sequence
from functools import partial
from heapq import heappop, heappush
from typing import Any, cast

from rota.explain.explainer import Explainer
from rota.explain.lookup.children import records_with_children
from rota.explain.lookup.records import first, name_of, placement_record
from rota.explain.narrator import Narrator
from rota.explain.results import Change, FieldChange, SubjectKind
from rota.explain.views import Json, spelt_out
from rota.explain.why.allocations import was_cut_short
from rota.explain.why.choice_of_node import plan_of, planned
from rota.projections import events as ev
from rota.projections.errors import NotFoundError
from rota.projections.model.allocations import Allocation, AllocationStatus, Slot
from rota.projections.model.resources import POOLED, claimed
from rota.projections.model.state import State
from rota.projections.reading.records import Record
from rota.ui.cluster import node_row, resource_json
from rota.ui.log_index import MARKS

_BEHIND, _AHEAD = 20, 2
_STEPS, _ALLOCATIONS, _PORTS = 24, 24, 40
_CAUSES, _CHANGES, _FIELDS, _ITEMS, _PLACEMENTS = 12, 20, 50, 20, 3


async def events_around(
    history: Explainer, at: int, job: str | None, node: str | None, type: str | None
) -> Json:
    """The event `at` the point, and those that pass the filters around it, newest first."""
    position = await history.position_at(at)
    filters: Json = {"job": job, "node": node, "types": None if type is None else [type]}
    records = partial(records_with_children, history, **filters)
    behind = await first(records(until=at, newest_first=True), _BEHIND + 1)
    ahead = await first(records(after=at), _AHEAD)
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


async def _lines(history: Explainer, records: Sequence[Record]) -> list[Json]:
    sentences = await Narrator(history).sentences(records)
    return [
        {
            "position": each.position,
            "time": each.time,
            "code": each.type,
            "mark": MARKS.get(each.type),
            "actor": each.actor,
            "sentence": sentence,
        }
        for each, sentence in zip(records, sentences, strict=True)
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
        placements = list(filter(None, [planned(found[1], event)]))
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


async def about_subject(history: Explainer, kind: SubjectKind, id: str, at: int) -> Json:
    """One that comes later in the log has only `begins`, the position at which it does."""
    await history.position_at(at)
    about = await _identity(history, kind, id)
    if about["begins"] > at:
        return about
    explanation = await history.why(f"{kind}:{id}", at=at, steps=_STEPS)
    about |= spelt_out(explanation)
    for step in about["steps"]:
        step["mark"] = MARKS.get(step["code"])
    return about | _holdings(await history.state_at(at), kind, id)


def standing(allocation: Allocation) -> str:
    """The timeline's word for it. Its status alone would call preempted work complete."""
    status, is_live = allocation.status, allocation.is_live
    if allocation.preempted_by is not None:
        return "evicting" if is_live else "preempted"
    if status is AllocationStatus.COMPLETE:
        return "stopped" if was_cut_short(allocation) else "completed"
    return "stopping" if is_live and not allocation.is_active else status.value


async def _identity(history: Explainer, kind: SubjectKind, id: str) -> Json:
    about = {"kind": kind, "id": id, "title": id, "subjects": []}
    if kind != "allocation":
        job, node = (id, None) if kind == "job" else (None, id)
        async for oldest in history.records(job=job, node=node):
            return about | {"begins": oldest.position}
    elif record := await placement_record(history, id, await history.position_at()):
        placed = cast(ev.AllocationPlaced, record.event)
        return about | {
            "title": name_of(placed),
            "subjects": [f"job:{placed.job}", f"node:{placed.node}"],
            "replaces": placed.replaces,
            "begins": record.position,
        }
    raise NotFoundError(f"there is no {kind} {id!r} in this log")


def _holdings(state: State, kind: SubjectKind, id: str) -> Json:
    if kind == "job":
        return _listed(
            [e for e in state.allocations(id) if e.slot is not Slot.RELEASED or e.is_live]
        )
    if kind == "node" and id in state.nodes:
        return {"node": node_row(state, state.nodes[id], _PORTS), **_listed(state.holders(id))}
    if kind == "allocation" and (allocation := state.allocations_by_id.get(id)) is not None:
        claim = allocation.claim
        sizes = [resource_json(each, used=claimed(claim).of(each)) for each in POOLED]
        return {"claim": {**spelt_out(claim), "resources": sizes}, "status": standing(allocation)}
    return {}


def _listed(allocations: Sequence[Allocation]) -> Json:
    """Those in trouble come first."""
    calm = ("running", "completed", "stopped")
    shown = sorted(allocations, key=lambda each: standing(each) in calm)[:_ALLOCATIONS]
    return {
        "allocations": [
            {"id": each.id, "name": each.name, "node": each.node, "status": standing(each)}
            for each in shown
        ],
        "hidden_allocations": len(allocations) - len(shown),
    }
