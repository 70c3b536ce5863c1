"""What differs between two states, field by field."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal

from anyio.lowlevel import checkpoint

from rota.explain import views
from rota.explain.results import Change, Diff, FieldChange
from rota.explain.wording.changes import field_changes
from rota.explain.wording.words import listed, printable
from rota.projections import events
from rota.projections.model.state import State
from rota.projections.reading.log_reader import LogReader

Table = Literal["node", "job", "allocation", "evaluation"]

# The field of the state that holds each, and the view of a row.
_TABLES: Mapping[Table, tuple[str, Callable[[Any, State], views.Json]]] = {
    "node": ("nodes", views.node_json),
    "job": ("jobs", views.job_json),
    "allocation": ("allocations_by_id", lambda row, _: views.allocation_json(row)),
    "evaluation": ("evaluations", lambda row, _: views.evaluation_json(row)),
}
_BETWEEN_PAUSES = 100


async def diff(log: LogReader, start: int, end: int, job: str | None, node: str | None) -> Diff:
    low, high = sorted((start, end))
    states = {low: await log.state_at(low), high: await log.state_at(high)}
    before, after = states[start], states[end]
    # Reading a few records is cheaper than comparing every row.
    if high - low < len(before.allocations_by_id):
        suspects = await _touched(log, states[low], high)
    else:
        suspects = await _everything(before, after)
    changes = [] if job or node else list(_config_change(before, after))
    for kind, ids in suspects.items():
        order = None if kind in ("node", "job") else views.by_age
        for number, id in enumerate(sorted(ids, key=order)):
            if change := _change(kind, id, before, after, job, node):
                changes.append(change)
            if number % _BETWEEN_PAUSES == 0:
                await checkpoint()
    return Diff(start, end, tuple(changes))


async def _touched(log: LogReader, state: State, until: int) -> dict[Table, set[str]]:
    """All that the records after `state` may have changed."""
    ids: dict[Any, set[str]] = {kind: set() for kind in _TABLES}
    async for record in log.records(after=state.position, until=until):
        event = record.event
        for subject in event.subjects():
            kind, _, id = subject.partition(":")
            ids[kind].add(id)
        if isinstance(event, events.EvaluationEvent):
            ids["evaluation"].add(event.evaluation)
        elif isinstance(event, events.DeploymentPromoted):
            ids["allocation"].update(event.canaries)
        elif isinstance(event, events.JobRetired):
            ids["allocation"].update(each.id for each in state.allocations(event.job))
        elif isinstance(event, events.ResultsRestored):
            ids["allocation"].update(each.id for each in event.runs)
        elif isinstance(event, events.Retired):
            ids["allocation"].update(event.allocations)
            ids["evaluation"].update(event.evaluations)
    return ids


async def _everything(*states: State) -> dict[Table, set[str]]:
    ids: dict[Table, set[str]] = {kind: set() for kind in _TABLES}
    for state in states:
        for kind, (table, _) in _TABLES.items():
            for number, id in enumerate(getattr(state, table)):
                ids[kind].add(id)
                if number % (20 * _BETWEEN_PAUSES) == 0:
                    await checkpoint()
    return ids


def _config_change(before: State, after: State) -> Iterator[Change]:
    if before.config != after.config:
        fields = tuple(field_changes(views.spelt_out(before.config), views.spelt_out(after.config)))
        yield Change("config", "config", "changed", f"The settings changed {_in(fields)}.", fields)


def _change(
    kind: Table, id: str, before: State, after: State, job: str | None, node: str | None
) -> Change | None:
    table, view = _TABLES[kind]
    old, new = (getattr(state, table).get(id) for state in (before, after))
    if old == new and (kind != "node" or before.use(id) == after.use(id)):
        return None
    row = new or old
    owner = id if kind == "job" else getattr(row, "job", None)
    place = id if kind == "node" else getattr(row, "node", None)
    if row is None or job not in (None, owner) or node not in (None, place):
        return None
    title = _title(kind, id, row)
    if old is None:
        return Change(kind, id, "added", f"{title} was added.", value=view(new, after))
    if new is None:
        return Change(kind, id, "removed", f"{title} was removed.", value=view(old, before))
    fields = tuple(field_changes(view(old, before), view(new, after)))
    return (
        Change(kind, id, "changed", f"{title} changed {_in(fields)}.", fields) if fields else None
    )


def _title(kind: Table, id: str, row: Any) -> str:
    if kind == "allocation":
        return f"{row.name} ({id}) on {row.node}"
    return f"Evaluation {id} of {row.job}" if kind == "evaluation" else f"The {kind} {id}"


def _in(fields: tuple[FieldChange, ...]) -> str:
    return printable(f"in {listed(each.path for each in fields)}")
