"""Commands on nodes."""

from datetime import timedelta
from typing import Annotated

from rota.projections import events
from rota.projections.errors import ConflictError
from rota.projections.events import NodeCause
from rota.projections.model import node_state
from rota.projections.model.frozen import Value
from rota.projections.model.node_state import NodeStatus
from rota.projections.model.nodes import Node
from rota.scheduler.commands.command import Access, NodeName, UserCommand
from rota.scheduler.reactions.collisions import review_ports
from rota.scheduler.reactions.drains import finish_drain
from rota.scheduler.reactions.silence import bring_node_up, lose, take_node_down
from rota.scheduler.reactions.triggers import evaluate_for_node, review_neighbours
from rota.scheduler.transaction import Transaction
from rota.scheduler.validation import arguments as check
from rota.scheduler.validation.specs import validate_node

DRAIN_DEADLINE = timedelta(hours=1)


class RegisterNode(UserCommand, frozen=True, tag="register_node"):
    node: Annotated[Node, validate_node]

    roles = ("agent",)

    async def authorize(self, access: Access) -> None:
        access.check_node(self.node.name)

    def decide(self, tx: Transaction) -> None:
        name = self.node.name
        old = tx.state.nodes.get(name)
        if old is None or old.spec != self.node or old.status is not NodeStatus.READY:
            tx.emit(events.NodeRegistered(name, spec=self.node))
            review_ports(tx, name)
            evaluate_for_node(tx, gained=old is None)
            for job_id in dict.fromkeys(each.job for each in tx.state.holders(name)):
                review_neighbours(tx, job_id)


class HearFrom(Value, frozen=True):
    """The engine's own, for a heartbeat of a node that is not ready."""

    node: str

    def decide(self, tx: Transaction) -> None:
        bring_node_up(tx, tx.state.node(self.node).name)


class TakeDown(Value, frozen=True):
    """The engine's own, for a node that has fallen silent."""

    node: str
    cause: NodeCause = NodeCause.HEARTBEAT_MISSED

    def decide(self, tx: Transaction) -> None:
        if tx.state.node(self.node).status is NodeStatus.READY:
            take_node_down(tx, self.node, self.cause)
            review_ports(tx, self.node)


class MarkDown(UserCommand, frozen=True, tag="mark_down"):
    node: NodeName

    roles = ("agent",)

    async def authorize(self, access: Access) -> None:
        access.check_node(self.node)

    def decide(self, tx: Transaction) -> None:
        TakeDown(self.node, NodeCause.REQUESTED).decide(tx)


class SetEligible(UserCommand, frozen=True, tag="set_eligible"):
    node: NodeName
    eligible: Annotated[bool, check.flag, "eligible"]

    roles = ("agent",)

    async def authorize(self, access: Access) -> None:
        access.check_node(self.node)
        if self.eligible:
            await access.check_own_cordon(self.node)

    def decide(self, tx: Transaction) -> None:
        node = tx.state.node(self.node)
        if self.eligible and node.drain is not None:
            raise ConflictError(f"node {self.node!r} is draining; cancel the drain first")
        if node.eligible != self.eligible:
            tx.emit(events.NodeEligibilityChanged(self.node, eligible=self.eligible))
            evaluate_for_node(tx, gained=self.eligible)


class Drain(UserCommand, frozen=True, tag="drain"):
    node: NodeName
    deadline: Annotated[timedelta | None, check.optional_duration, "the deadline"] = DRAIN_DEADLINE
    ignore_system_jobs: Annotated[bool, check.flag, "ignore_system_jobs"] = False

    def decide(self, tx: Transaction) -> None:
        until = None if self.deadline is None else tx.now + self.deadline
        wanted = node_state.Drain(until, self.ignore_system_jobs)
        if tx.state.node(self.node).drain == wanted:
            return
        tx.emit(events.NodeDrainStarted(self.node, drain=wanted))
        if until == tx.now:
            finish_drain(tx, self.node)
        evaluate_for_node(tx, gained=False)


class CancelDrain(UserCommand, frozen=True, tag="cancel_drain"):
    node: NodeName

    def decide(self, tx: Transaction) -> None:
        if tx.state.node(self.node).drain is not None:
            tx.emit(events.NodeDrainEnded(self.node, cancelled=True))
            SetEligible(self.node, True).decide(tx)


class RemoveNode(UserCommand, frozen=True, tag="remove_node"):
    node: NodeName

    def decide(self, tx: Transaction) -> None:
        name, node, down = self.node, tx.state.node(self.node), NodeStatus.DOWN
        if node.status is not down:
            tx.emit(events.NodeStatusChanged(name, status=down, cause=NodeCause.REQUESTED))
        for id in tx.state.use(name).holders:
            lose(tx, id)
        if node.drain is not None:
            tx.emit(events.NodeDrainEnded(name))
        tx.emit(events.NodeRemoved(name))
        evaluate_for_node(tx, gained=False)
