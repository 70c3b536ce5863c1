"""Recording each change to the collisions among a node's ports."""

from rota.projections import events
from rota.scheduler.reactions.triggers import evaluate_for_node
from rota.scheduler.rules.ports import collisions, port_index
from rota.scheduler.transaction import Transaction


def review_ports(tx: Transaction, name: str) -> None:
    node, use = tx.state.nodes[name], tx.state.use(name)
    colliding = collisions(node.spec, use)
    if colliding and colliding != node.collisions:
        tx.emit(
            events.PortCollisionDetected(
                name,
                spec=node.spec,
                allocations=use.holders,
                port_index=port_index(node.spec, use),
                colliding=colliding,
            )
        )
    elif node.colliding_ports and not colliding:
        tx.emit(events.PortCollisionCleared(name))
        evaluate_for_node(tx, gained=True)
