"""The built-in scheduler on a bad day: slow, raising, hanging, or proposing nonsense."""

import asyncio

from msgspec.structs import replace

from rota.projections.model.plans import Placement, Stop
from rota.scheduler.builtin.scheduler import BuiltinScheduler
from tests.simulation.virtual_time import pause

RECKLESS = "reckless"
ON_PURPOSE = "raised on purpose"


class Unreliable:
    def __init__(self, world, name):
        self._world, self._random = world, world.random(f"{name} plans")
        self._honest = BuiltinScheduler()
        # Under the built-in name, `verify` makes each plan again and compares.
        self.name = RECKLESS if "reckless plans" in world.script.faults else self._honest.name
        self.version = self._honest.version

    async def plan(self, request):
        random, suffers = self._random, self._world.suffers
        if suffers("slow schedulers", random, 0.5):
            await pause(random.expovariate(random.choice([0.2, 3])))
        if suffers("broken schedulers", random, 0.15):
            if random.random() < 0.1:
                await asyncio.Event().wait()
            raise RuntimeError(ON_PURPOSE)
        plan = await self._honest.plan(request)
        if suffers("reckless plans", random, 0.35):
            return _spoiled(plan, request, random)
        return plan


def _spoiled(plan, request, random):
    """The plan with one part that no check was made for."""
    state, job = request.state, request.job
    node = random.choice([*sorted(state.nodes), "nowhere"])
    anyone = random.choice([*(each.id for each in state.allocations()), "nobody"])
    own = random.choice([*(each.id for each in state.allocations(job.id)), anyone])
    placements = list(plan.placements)
    extra = Placement(
        group=random.choice(job.spec.groups).name,
        index=random.randrange(4),
        node=node,
        canary=random.random() < 0.1,
    )
    chosen = placements.pop(random.randrange(len(placements))) if placements else extra
    neighbours = tuple(each.id for each in state.holders(node))
    changes = random.choice(
        [
            {"placements": (*placements, replace(chosen, node=node))},
            {"placements": (*placements, replace(chosen, node=node, evicts=neighbours))},
            {"placements": (*placements, chosen, replace(chosen, node=node))},
            {"placements": (*placements, replace(chosen, version=random.randrange(3)))},
            {"placements": (*placements, chosen, extra)},
            {"placements": tuple(placements)},
            {"stops": (*plan.stops, Stop(random.choice([own, anyone])))},
            {"updates": (*plan.updates, own)},
        ]
    )
    return replace(plan, **changes)
