import random
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from rota.projections.model.allocations import Allocation, Claim
from rota.projections.model.paged_allocations import NO_ALLOCATIONS, PagedAllocations
from rota.projections.model.trail import Trail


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


def walked(trail, steps):
    for step in range(steps):
        trail = trail.plus(f"n{step % 3}")
    return trail


def test_a_trail_names_what_changed_even_across_the_end_of_a_stretch():
    earlier = walked(Trail(), 4095)
    assert earlier.since(earlier) == []
    assert earlier.plus("a").plus("b").plus("a").plus("c").since(earlier) == ["c", "a", "b"]


def test_a_trail_does_not_claim_to_follow_another_branch_or_the_forgotten_past():
    fork = Trail.afresh()
    assert fork.plus("a").since(fork.plus("a")) is None
    assert fork.since(fork.plus("a")) is None
    assert fork.since(Trail.afresh()) is None
    assert walked(fork, 10_000).since(fork) is None
