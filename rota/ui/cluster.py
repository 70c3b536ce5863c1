"""The cluster at one point: its totals, a page of nodes, and a page of the jobs that wait."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from rota.explain.explainer import Explainer
from rota.explain.lookup.commits import end_of_commit
from rota.explain.views import Json
from rota.explain.why import waits
from rota.projections.model.node_state import NodeState, NodeStatus
from rota.projections.model.resources import DIMENSIONS, Dimension, offered
from rota.projections.model.state import State
from rota.scheduler.rules.holds import covers
from rota.ui.paging import natural, page_of
from rota.ui.standings import Standing, Standings

_NODES, _WAITING, _PORTS_IN_A_ROW, _REASONS = 20, 3, 4, 3


class Page(NamedTuple):
    """A page's number, unless the list has the name that is `sought`."""

    number: int
    sought: str


async def cluster(
    history: Explainer,
    standings: Standings,
    at: int,
    jobs: Collection[str] | None,
    node: str | None,
    node_page: Page,
    waiting_page: Page,
) -> Json:
    """What waits is told as `why` tells it, and so as of the end of the commit."""
    state = await history.state_at(at)
    nodes = _nodes(state, jobs, node)
    shown, paging = page_of(nodes, node_page.number, _NODES, state.nodes.get(node_page.sought))
    whole = await history.state_at(await end_of_commit(history, at))
    known = await standings.at(whole)
    chosen = known if jobs is None else filter(known.__contains__, jobs)
    ordered = sorted((id for id in chosen if known[id].wait), key=lambda id: known[id].order)
    waiting, waiting_paging = page_of(ordered, waiting_page.number, _WAITING, waiting_page.sought)
    return {
        "position": state.position,
        "totals": {
            "nodes": len(nodes),
            "allocations": sum(len(state.use(each.name).holders) for each in nodes),
            "resources": _resources(state, nodes),
        },
        "nodes": [node_row(state, each, _PORTS_IN_A_ROW) for each in shown],
        "paging": paging,
        "waiting": [await _waiting_row(history, whole, known[id]) for id in waiting],
        "waiting_paging": waiting_paging,
        "waiting_at": whole.position,
    }


def node_row(state: State, node: NodeState, most_ports: int) -> Json:
    use = state.use(node.name)
    holders = {port: [hold.holder for hold in holds] for port, holds in use.ports.items()}
    for port in node.spec.reserved_ports:
        holders.setdefault(port, []).append(None)
    colliding = set(node.colliding_ports)
    ports = sorted(holders, key=lambda port: (port not in colliding, not holders[port][0], port))
    return {
        "name": node.name,
        "standing": _standing(node),
        "held_for": [id for id in state.holds if covers(state.jobs[id], node.spec)],
        "allocations": len(use.holders),
        "resources": _resources(state, [node]),
        "ports": [
            {"port": port, "holders": holders[port], "collides": port in colliding}
            for port in ports[:most_ports]
        ],
        "hidden_ports": max(0, len(ports) - most_ports),
    }


def _standing(node: NodeState) -> str:
    if node.status is not NodeStatus.READY:
        return node.status.value
    if node.colliding_ports:
        return "collision"
    if node.drain is not None:
        return "draining"
    return "ready" if node.eligible else "ineligible"


def _nodes(state: State, jobs: Collection[str] | None, node: str | None) -> list[NodeState]:
    """Those that take no work come first."""
    if node is None and jobs is None:
        nodes = list(state.nodes.values())
    else:
        used = {e.node for job in jobs or () for e in state.open_allocations(job) if e.is_live}
        names = used if node is None else {node}
        nodes = [state.nodes[name] for name in names if name in state.nodes]
    return sorted(nodes, key=lambda each: (_standing(each) == "ready", natural(each.name)))


def _resources(state: State, nodes: Sequence[NodeState]) -> list[Json]:
    """Each that is on offer, with what is used of it on the nodes that offer it."""
    pairs = [(state.use(e.name).held.amounts(), offered(e.spec).amounts()) for e in nodes]
    return [
        resource_json(each, used=sum(held[at] for held, has in pairs if has[at]), has=total)
        for at, each in enumerate(DIMENSIONS)
        if (total := sum(has[at] for _, has in pairs))
    ]


def resource_json(resource: Dimension, **amounts: int) -> Json:
    """The page knows no resource by name. `amounts` are given in its `unit`."""
    scaled = {key: number / resource.scale for key, number in amounts.items()}
    return {"name": resource.word, "unit": resource.unit, **scaled}


async def _waiting_row(history: Explainer, state: State, standing: Standing) -> Json:
    id, wait = standing.job.id, standing.wait
    reasons = [each.sentence for each in await waits.reasons(history, state, standing.job)]
    hidden = max(0, len(reasons) - _REASONS)
    return {"job": id, "wait": wait, "reasons": reasons[:_REASONS], "hidden_reasons": hidden}
