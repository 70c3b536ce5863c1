"""What a node's agent is told."""

from rota.projections.model.allocations import Allocation
from rota.projections.model.frozen import Value
from rota.projections.model.node_state import NodeState
from rota.projections.model.state import State


class NodeWork(Value, frozen=True, kw_only=True, omit_defaults=False):
    """What an agent needs to know of its node."""

    position: int
    """Pass this as the next `after`."""
    node: NodeState
    """The node as it stands."""
    allocations: tuple[Allocation, ...]
    """Its live allocations, oldest first."""
    startable: tuple[str, ...]
    """The ids of those that are meant to run, and wait for no other to end."""


def work_of(state: State, node: str) -> NodeWork:
    live = tuple(state.holders(node))
    return NodeWork(
        position=state.position,
        node=state.node(node),
        allocations=live,
        startable=tuple(each.id for each in live if each.is_active and state.may_start(each)),
    )
