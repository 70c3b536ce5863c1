"""Two ways to decide placements yourself: add to the built-in scheduler, or replace it.

python examples/custom_scheduler.py
"""

import asyncio

from msgspec.structs import replace

from rota import Engine, Group, Job, Node
from rota.scheduler import BuiltinScheduler, Candidates, Plan, PlanRequest


def is_not_spot(job: Job, group: Group, node: Node) -> bool:
    """A filter. Filters and scores must be pure, so that `verify` reaches the same plans."""
    return node.meta.get("market") != "spot"


def cheapness(candidates: Candidates) -> list[float]:
    """A score from -1 to 1 for each node, which is averaged with the built-in terms."""
    return [1 - 2 * float(node.meta["price"]) for node in candidates.nodes]


class RoundRobin:
    """Deals a job's allocations over the nodes in order of name.

    It lets the built-in scheduler work out what the job lacks, and only chooses other nodes. It
    need not be careful: the applier checks every placement, and refuses one that does not fit.
    """

    name, version = "round-robin", "1"

    def __init__(self) -> None:
        self._builtin = BuiltinScheduler()

    async def plan(self, request: PlanRequest) -> Plan:
        plan = await self._builtin.plan(request)
        nodes = sorted(name for name, node in request.state.nodes.items() if node.takes_work)
        was_refused = request.evaluation.attempts > 0
        if was_refused or any(each.evicts for each in plan.placements):
            return plan
        dealt = tuple(
            replace(each, node=nodes[each.index % len(nodes)], scores=())
            for each in plan.placements
        )
        return replace(plan, placements=dealt)


SCHEDULERS = {
    "service": BuiltinScheduler(filters={"not_spot": is_not_spot}, scores={"cheap": cheapness}),
    "batch": RoundRobin(),
}


async def main() -> None:
    async with Engine(":memory:", schedulers=SCHEDULERS) as engine:
        await engine.register_node(Node("a", meta={"price": "0.9"}))
        await engine.register_node(Node("b", meta={"price": "0.4"}))
        await engine.register_node(Node("c", meta={"price": "0.1", "market": "spot"}))
        for job in (Job.single("web"), Job.single("crawl", type="batch", count=5)):
            await engine.submit(job)
            await engine.settle()
            print(job.id, "runs on", *(each.node for each in engine.state.allocations(job.id)))


if __name__ == "__main__":
    asyncio.run(main())
