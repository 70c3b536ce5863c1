import random
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from rota.projections.model.allocations import Allocation
from rota.projections.model.paged import NO_ALLOCATIONS, PagedAllocations
from rota.projections.model.resources import Claim


def allocation(position):
    return Allocation(
        id=f"a{position}",
        job="web",
        group="app",
        index=0,
        node="n1",
        version=0,
        queue="default",
        claim=Claim(1, 1, 1),
        position=position,
        placed_at=datetime(2025, 1, 1, tzinfo=UTC),
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_roll_behaves_as_a_list_in_order_of_placement(seed):
    chance, paged, model = random.Random(seed), NO_ALLOCATIONS, []
    for step in range(900):
        if not model or chance.random() < (0.7 if step < 400 else 0.1):
            model.append(allocation(step))
            paged = paged.plus(model[-1])
        elif chance.random() < 0.3:
            at = chance.randrange(len(model))
            model[at] = replace(model[at], version=step)
            paged = paged.changed(model[at])
        else:
            paged = paged.minus(model.pop(chance.randrange(len(model))))
        assert list(paged) == model
        assert paged == PagedAllocations.of(model)
        assert (paged != PagedAllocations.of(model)) is False
        assert paged != PagedAllocations.of([*model, allocation(1000)])
