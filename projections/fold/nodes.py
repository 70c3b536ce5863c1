"""How events change nodes."""

from msgspec.structs import replace

from rota.projections import events
from rota.projections.fold.registry import folds
from rota.projections.fold.tables import change_node
from rota.projections.model.node_state import NodeState, NodeStatus
from rota.projections.model.resources import offered
from rota.projections.model.state import State


@folds(events.NodeRegistered)
def _registered(state: State, event: events.NodeRegistered) -> State:
    if (old := state.nodes.get(event.node)) is None:
        return _swap(state, event.node, NodeState(spec=event.spec, opened_position=state.position))
    new = replace(old, spec=event.spec, status=NodeStatus.READY, opened_position=state.position)
    return _swap(state, event.node, new)


@folds(events.NodeStatusChanged)
def _status_changed(state: State, event: events.NodeStatusChanged) -> State:
    new = replace(state.nodes[event.node], status=event.status, opened_position=state.position)
    return _swap(state, event.node, new)


@folds(events.NodeEligibilityChanged)
def _eligibility_changed(state: State, event: events.NodeEligibilityChanged) -> State:
    return change_node(state, event.node, eligible=event.eligible, opened_position=state.position)


@folds(events.NodeDrainStarted)
def _drain_started(state: State, event: events.NodeDrainStarted) -> State:
    if event.node not in state.draining:
        state = replace(state, draining=(*state.draining, event.node))
    return change_node(state, event.node, drain=event.drain, eligible=False)


@folds(events.NodeDrainEnded)
def _drain_ended(state: State, event: events.NodeDrainEnded) -> State:
    state = replace(state, draining=tuple(name for name in state.draining if name != event.node))
    return change_node(state, event.node, drain=None)


@folds(events.NodeRemoved)
def _removed(state: State, event: events.NodeRemoved) -> State:
    return _swap(state, event.node, None)


@folds(events.PortCollisionDetected)
def _collision_detected(state: State, event: events.PortCollisionDetected) -> State:
    ports = tuple(sorted({hold.port for hold in event.colliding}))
    return change_node(state, event.node, colliding_ports=ports, collisions=event.colliding)


@folds(events.PortCollisionCleared)
def _collision_cleared(state: State, event: events.PortCollisionCleared) -> State:
    return change_node(
        state, event.node, colliding_ports=(), collisions=(), opened_position=state.position
    )


def _swap(state: State, name: str, new: NodeState | None) -> State:
    """Put `new` in the node's place. The cluster's capacity is that of its ready nodes."""
    capacity = state.capacity
    for node, times in ((state.nodes.get(name), -1), (new, 1)):
        if node is not None and node.status is NodeStatus.READY:
            capacity = capacity.plus(offered(node.spec), times)
    nodes = state.nodes.remove(name) if new is None else state.nodes.insert(name, new)
    return replace(state, nodes=nodes, capacity=capacity)
