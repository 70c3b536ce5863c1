"""Whether a placement's node has room now, and whose ending it must wait for."""

from collections.abc import Sequence

from rota.projections.allocations import Allocation, Claim
from rota.projections.node_state import NodeState
from rota.projections.reasons import Misfit
from rota.projections.state import State
from rota.scheduler.demand import Demand
from rota.scheduler.fit import fit, without


def claim_with_waiting(
    state: State,
    node: NodeState,
    demand: Demand,
    device: int | None,
    required: Sequence[Allocation],
    optional: Sequence[Allocation],
) -> tuple[Claim, list[Allocation]] | Misfit:
    """Wait for all of `required`, and for as few of `optional` as will do, sparing the last first.

    A placement fits beside everything on the node that it does not wait for. So whichever
    allocations have started, they fit together: the newest of them was checked against the rest.
    """
    use = without(state.use(node.name), (*required, *optional))
    claim = fit(node, use, demand, seed=state.position, device=device)
    if isinstance(claim, Misfit):
        return claim
    awaited = list(required)
    for each in reversed(optional):
        spared = use.plus(each.id, each.claim)
        outcome = fit(node, spared, demand, seed=state.position, device=device)
        if isinstance(outcome, Misfit):
            awaited.append(each)
        else:
            use, claim = spared, outcome
    return claim, sorted(awaited, key=lambda each: each.position)
