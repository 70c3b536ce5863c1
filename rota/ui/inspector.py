"""The events around a point, and all about one of them, or about a job, allocation or node."""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from heapq import heappop, heappush, nsmallest
from itertools import islice
from typing import Any, cast, get_args

from rota.eventstore import ArchivedError
from rota.explain.explainer import MOST_STEPS, Explainer
from rota.explain.lookup.commits import commits_away, end_of_commit
from rota.explain.lookup.records import first, name_of, placement_of, placement_record
from rota.explain.lookup.subjects import Subject
from rota.explain.narrator import Narrator, is_submission
from rota.explain.results import Change, FieldChange, SubjectKind
from rota.explain.views import Json, spelt_out
from rota.explain.why.answer import last_state
from rota.explain.why.choice_of_node import plan_of, planned
from rota.projections import events as ev
from rota.projections.errors import NotFoundError
from rota.projections.model.allocations import Allocation, Slot
from rota.projections.model.reasons import Reason
from rota.projections.model.resources import POOLED, claimed
from rota.projections.model.state import State
from rota.projections.reading.log_reader import store_of
from rota.projections.reading.records import Record
from rota.ui.array_map import array_map
from rota.ui.bars import standing
from rota.ui.cluster import node_row, resource_json
from rota.ui.log_index import MARKS, LogIndex

_BEHIND, _AHEAD = 20, 2
_STEPS, _ALLOCATIONS, _PORTS = 24, 24, 40
_CAUSES, _CHANGES, _FIELDS, _ITEMS, _PLACEMENTS, _FELLOWS = 12, 20, 50, 20, 3, 12
_REFUSALS = (Reason.PREEMPTION_RETRIES_EXHAUSTED, Reason.PREEMPTION_RETRY_DISABLED)
_NAMING_A_CULPRIT = ("dependency_failed", "failed_by_rule", "not_replaced")


async def events_around(
    history: Explainer,
    log_index: LogIndex,
    at: int,
    job: str | None,
    node: str | None,
    type: str | None,
) -> Json:
    """The event `at` the point, and those that pass the filters around it, newest first."""
    position, start = await history.position_at(at), await store_of(history).start()
    read = partial(history.records, node=node, types=None if type is None else [type])
    if job is None:
        behind = await first(read(after=start, until=at, newest_first=True), _BEHIND + 1)
        ahead = await first(read(after=at), _AHEAD)
    else:
        await log_index.catch_up()
        lives = log_index.lives["job"]
        family = {id: lives[id] for id in log_index.family(job) if id in lives}
        until = {
            id: life.last if life.end else at for id, life in family.items() if life.start <= at
        }
        back = partial(read, after=start, until=at, newest_first=True)
        behind = await _nearest(back, until, _BEHIND + 1, -1)
        since = {
            id: life.start for id, life in family.items() if life.end is None or life.last > at
        }
        ahead = await _nearest(partial(read, after=at), since, _AHEAD, 1)
    here = await _lines(history, [await history.record(at)]) if position else [None]
    return {
        "position": position,
        "commit_end": await end_of_commit(history, position),
        "here": here[0],
        "events": await _lines(history, [*reversed(ahead), *behind[:_BEHIND]]),
        "older": behind[_BEHIND].position if len(behind) > _BEHIND else None,
    }


async def _nearest(
    read: Callable[..., AsyncIterator[Record]], bounds: Mapping[str, int], most: int, way: int
) -> list[Record]:
    """The first records of several jobs, going one `way`. None of a job's is before its bound."""
    found: list[Record] = []
    for job in sorted(bounds, key=lambda id: way * bounds[id]):
        if len(found) == most and way * bounds[job] > way * found[-1].position:
            break
        merged = {each.position: each for each in (*found, *await first(read(job=job), most))}
        found = sorted(merged.values(), key=lambda each: way * each.position)[:most]
    return found


async def about_event(history: Explainer, position: int, more: int = 1) -> Json:
    """What led to it and what it changed."""
    return await _about(history, await history.record(position), position - 1, position, more)


async def about_commit(history: Explainer, at: int, more: int = 1) -> Json:
    """All of the commit that ends `at` a point, under its first mark or else its first event."""
    if (last := await history.record(at)).ends_commit:
        before = min(at - 1, await commits_away(history, at, -1))
    else:
        return await about_event(history, at, more)
    records = await first(history.records(after=before, until=at), _FELLOWS * more)
    marked = await first(history.records(after=before, until=at, types=list(MARKS)), 1)
    about = await _about(history, (marked or records or [last])[0], before, at, more)
    fellows = await _lines(history, records) if len(records) > 1 else []
    return about | {"commit": fellows, "hidden_events": at - before - len(records)}


async def _about(history: Explainer, record: Record, before: int, after: int, more: int) -> Json:
    before = max(before, await store_of(history).start())
    changes, subjects = (await history.diff(before, after)).changes, record.event.subjects()
    causes, earlier = await _causes(history, record, _CAUSES * more)
    fields = _abridged(whole := spelt_out(record.event), _ITEMS * more)
    *steps, line = await _lines(history, [*causes, record])
    return {
        **line,
        "kind": "event",
        "subjects": subjects[: _ITEMS * more],
        "hidden_subjects": len(subjects[_ITEMS * more :]),
        "steps": [*steps, line],
        "earlier": earlier,
        "choices": await _choices(history, record),
        "changes": [change_json(each, more) for each in changes[: _CHANGES * more]],
        "hidden_changes": max(0, len(changes) - _CHANGES * more),
        "fields": fields,
        "is_cut": fields != whole,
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


async def _causes(history: Explainer, record: Record, most: int) -> tuple[list[Record], bool]:
    """Its nearest causes, direct or not, oldest first, and whether there are more."""
    found: dict[int, Record] = {}
    unread = sorted(-cause for cause in _causes_of(record))
    start = await store_of(history).start()
    while unread and len(found) < most and -unread[0] > start:
        if (position := -heappop(unread)) not in found:
            found[position] = await history.record(position)
            for cause in _causes_of(found[position]):
                heappush(unread, -cause)
    return [found[at] for at in sorted(found)], any(-at not in found for at in unread)


def _causes_of(record: Record) -> tuple[int, ...]:
    return () if is_submission(record.event) else record.causes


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


def change_json(change: Change, more: int = 1) -> Json:
    return {
        "subject": f"{change.kind}:{change.id}" if change.kind in get_args(SubjectKind) else None,
        "change": change.change,
        "sentence": change.sentence,
        "fields": [_field_json(each, _ITEMS * more) for each in change.fields[: _FIELDS * more]],
        "hidden_fields": max(0, len(change.fields) - _FIELDS * more),
    }


def _field_json(field: FieldChange, most: int) -> Any:
    """Of a list of names or numbers, such as a node's allocations, it tells what came and went."""
    old, new = field.before, field.after
    if _is_plain_list(old) and _is_plain_list(new) and (differing := set(old) ^ set(new)):
        removed, added = ([each for each in side if each in differing] for side in (old, new))
        hidden = len(removed[most:]) + len(added[most:])
        return {
            "path": field.path,
            "removed": removed[:most],
            "added": added[:most],
            "hidden": hidden,
        }
    shown = _abridged(whole := spelt_out(field), most)
    return shown | {"is_cut": shown != whole}


def _is_plain_list(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(each, str | int) for each in value)


def _abridged(value: Any, most: int) -> Any:
    """A plan may hold thousands of placements."""
    if isinstance(value, dict):
        return {key: _abridged(each, most) for key, each in value.items()}
    if isinstance(value, list):
        rest = [f"and {len(value) - most:,} more"] if len(value) > most else []
        return [*(_abridged(each, most) for each in value[:most]), *rest]
    return value


@dataclass(frozen=True, slots=True)
class Asked:
    """`more` multiplies each list's length. `group` and `index` choose a part of an array."""

    subject: Subject
    at: int
    more: int = 1
    group: str = ""
    index: int | None = None


async def about_subject(history: Explainer, asked: Asked) -> Json:
    """One that comes later in the log has only `begins`, the position at which it does."""
    (kind, id), at = asked.subject, await history.position_at(asked.at)
    about = await _identity(history, kind, id)
    if about["begins"] > at:
        return about
    state = await history.state_at(await end_of_commit(history, at))
    if kind != "node":
        state = await last_state(history, state, asked.subject)
    about |= _holdings(state, asked) | {"asked_at": at}
    try:
        explanation = await history.why(
            f"{kind}:{id}", at=at, steps=min(MOST_STEPS, _STEPS * asked.more)
        )
    except ArchivedError as error:  # how it stands is still known, and so is its output
        return about | {"summary": f"Its causes are unknown: {error}.", "findings": []}
    about |= spelt_out(explanation)
    for step in about["steps"]:
        step["mark"] = MARKS.get(step["code"])
    blaming = (
        e.facts.get("allocation") for e in explanation.findings if e.code in _NAMING_A_CULPRIT
    )
    return about | {"culprit": next(filter(None, blaming), None) if kind == "job" else None}


async def job_of(history: Explainer, state: State, subject: str) -> str | None:
    """The job that a subject is, or belongs to."""
    kind, _, id = subject.partition(":")
    if kind != "allocation":
        return id if kind == "job" else None
    known = state.allocations_by_id.get(id)
    placed = known or await placement_of(history, id, await history.position_at())
    return placed.job if placed else None


async def _identity(history: Explainer, kind: SubjectKind, id: str) -> Json:
    about, start = (
        {"kind": kind, "id": id, "title": id, "subjects": []},
        await store_of(history).start(),
    )
    base = await history.state_at(start)
    if kind != "allocation":
        job, node = (id, None) if kind == "job" else (None, id)
        if id in (base.jobs if job else base.nodes):
            return about | {"begins": start}
        async for record in history.records(after=start, job=job, node=node):
            return about | {"begins": record.position}
    elif (old := base.allocations_by_id.get(id)) is not None:
        return about | _placed(old, old.name, start)
    elif (found := await placement_record(history, id, await history.position_at())) is not None:
        event = cast(ev.AllocationPlaced, found.event)
        return about | _placed(event, name_of(event), found.position)
    raise NotFoundError(f"there is no {kind} {id!r} in this log")


def _placed(placed: Allocation | ev.AllocationPlaced, name: str, position: int) -> Json:
    subjects = [f"job:{placed.job}", f"node:{placed.node}"]
    return {"title": name, "subjects": subjects, "replaces": placed.replaces, "begins": position}


def _holdings(state: State, asked: Asked) -> Json:
    (kind, id), most = asked.subject, _ALLOCATIONS * asked.more
    if kind == "job":
        seated = [e for e in state.allocations(id) if e.slot is not Slot.RELEASED or e.is_live]
        if id not in state.arrays:
            return _listed(seated, most)
        array = array_map(state, state.jobs[id], asked.group, asked.index)
        return _listed(seated, most) | {"array": array}
    if kind == "node" and id in state.nodes:
        row = node_row(state, state.nodes[id], _PORTS * asked.more)
        return {"node": row, **_listed(state.holders(id), most)}
    if kind == "allocation" and (allocation := state.allocations_by_id.get(id)) is not None:
        claim = allocation.claim
        sizes = [resource_json(each, used=claimed(claim).of(each)) for each in POOLED]
        return {
            "claim": {**spelt_out(claim), "resources": sizes},
            "status": standing(allocation),
            "retries": allocation.preemptions - (allocation.reason in _REFUSALS),
            "has_output": state.recording is None,
        }
    return {}


def _listed(allocations: Sequence[Allocation], most: int) -> Json:
    """Those in trouble come first, and those that are done last."""
    ranks = {"failed": -1, "pending": 1, "running": 2, "stopped": 3}
    undone = [each for each in allocations if not each.has_succeeded]
    shown = nsmallest(most, undone, key=lambda each: ranks.get(standing(each), 0))
    shown += islice((each for each in allocations if each.has_succeeded), most - len(shown))
    return {
        "allocations": [
            {"id": each.id, "name": each.name, "node": each.node, "status": standing(each)}
            for each in shown
        ],
        "hidden_allocations": len(allocations) - len(shown),
    }
