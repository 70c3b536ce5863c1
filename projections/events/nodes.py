"""Facts about nodes."""

from enum import StrEnum

from rota.projections.events.base import NodeEvent
from rota.projections.node_state import Drain, NodeStatus, PortHold
from rota.projections.nodes import Node


class NodeRegistered(NodeEvent, frozen=True, kw_only=True):
    """It is ready. A known node keeps its eligibility, its drain and its allocations."""

    spec: Node


class NodeCause(StrEnum):
    REQUESTED = "requested"
    HEARTBEAT = "heartbeat"
    HEARTBEAT_MISSED = "heartbeat_missed"
    DISCONNECT_EXPIRED = "disconnect_expired"


class NodeStatusChanged(NodeEvent, frozen=True, kw_only=True):
    status: NodeStatus
    cause: NodeCause


class NodeEligibilityChanged(NodeEvent, frozen=True, kw_only=True):
    eligible: bool


class NodeDrainStarted(NodeEvent, frozen=True, kw_only=True):
    """It also becomes ineligible, and stays so after the drain."""

    drain: Drain


class NodeDrainEnded(NodeEvent, frozen=True, kw_only=True):
    cancelled: bool = False


class NodeRemoved(NodeEvent, frozen=True):
    """It left the cluster."""


class PortCollisionDetected(NodeEvent, frozen=True, kw_only=True):
    """Ports on the node are taken twice, so it gets no new work until that clears."""

    spec: Node
    allocations: tuple[str, ...]
    port_index: tuple[PortHold, ...]
    colliding: tuple[PortHold, ...]


class PortCollisionCleared(NodeEvent, frozen=True):
    """The node is sound again."""
