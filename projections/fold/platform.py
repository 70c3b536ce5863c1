"""How settings, leadership, annotations and retirement change the state."""

from msgspec.structs import replace

from rota.projections import events
from rota.projections.fold.registry import folds
from rota.projections.fold.tables import (
    change_allocation,
    change_job,
    change_node,
    drop_allocations,
)
from rota.projections.model.allocations import Notes
from rota.projections.model.state import State


@folds(events.ConfigChanged)
def _config_changed(state: State, event: events.ConfigChanged) -> State:
    return replace(state, config=event.config, opened_position=state.position)


@folds(events.LeaderElected)
def _leader_elected(state: State, event: events.LeaderElected) -> State:
    # What was blocked under other rules may fit under these.
    opened = state.opened_position if event.rules == state.rules else state.position
    return replace(state, epoch=event.epoch, rules=event.rules, opened_position=opened)


@folds(events.Annotated)
def _annotated(state: State, event: events.Annotated) -> State:
    if event.allocation is not None:
        notes = _noted(state.allocations_by_id[event.allocation].notes, event)
        return change_allocation(state, event.allocation, notes=notes)
    if event.job is not None:
        return change_job(state, event.job, notes=_noted(state.jobs[event.job].notes, event))
    if event.node is not None:
        return change_node(state, event.node, notes=_noted(state.nodes[event.node].notes, event))
    raise ValueError("an annotation needs a subject")


@folds(events.KeyRemembered)
def _key_remembered(state: State, event: events.KeyRemembered) -> State:
    return replace(state, keys=state.keys.insert(event.remembered.key, event.remembered))


@folds(events.Retired)
def _retired(state: State, event: events.Retired) -> State:
    state = drop_allocations(state, event.allocations)
    evaluations, keys = state.evaluations, state.keys
    for id in event.evaluations:
        evaluations = evaluations.remove(id)
    for key in event.keys:
        keys = keys.remove(key)
    return replace(state, evaluations=evaluations, keys=keys)


def _noted(notes: Notes, event: events.Annotated) -> Notes:
    values = {**notes.values, event.key: event.value}
    return Notes({key: value for key, value in values.items() if value is not None})
