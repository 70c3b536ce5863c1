"""What a node's free room is worth: how much of its devices the work to come could still use."""

import numpy as np

from rota.projections.jobs import WHOLE_DEVICE
from rota.scheduler.packing.mix import Mix
from rota.scheduler.packing.worth import FINE, Integers
from rota.scheduler.placement.fleet import Floats

# Tables of nodes by shapes are made in blocks of this many cells. Larger ones leave the processor's
# cache, and have their memory mapped afresh each time.
_BLOCK = 12_000


def node_values(
    mix: Mix, rows: Integers, cpu: Floats, memory_mb: Floats, devices: Integers
) -> Floats:
    """For the nodes at `rows`, with that much free: usable thousandths, averaged over the mix.

    A shape can use the worth of the node's gaps, but no more than the free cpu and memory would
    feed, and not the whole devices left over from sets of its size. It can use nothing on a node
    that does not suit it, or that lacks the cpu or memory for even one.
    """
    worth, whole = mix.worth[devices].sum(axis=1), (devices == WHOLE_DEVICE).sum(axis=1)
    first, alike = _distinct(mix.kind[rows], cpu, memory_mb, worth, whole)
    left_over = np.arange(whole.max() + 1)[:, None] % mix.together * mix.worth[WHOLE_DEVICE]

    def total(at: Integers) -> Integers:
        fed = np.minimum(cpu[at, None] / mix.cpu, memory_mb[at, None] / mix.memory_mb)
        room = worth[at, None] - left_over[whole[at]]
        usable: Integers = np.minimum(room, fed * mix.size).astype(np.int64)
        usable *= (fed >= 1) & mix.suits[rows[at]]
        # A sum of integers, so neither the order of the shapes nor the processor affects it.
        return usable @ mix.count

    step = _BLOCK // len(mix.count)
    totals = np.concatenate([total(first[at : at + step]) for at in range(0, len(first), step)])
    values: Floats = totals[alike] / (FINE * mix.count.sum())
    return values


def _distinct(*columns: Floats | Integers) -> tuple[Integers, Integers]:
    """One row for each set of equal rows, and for every row the number of its set."""
    table = np.array(columns)
    order = np.lexsort(table)
    table = table[:, order]
    starts = np.append(True, (table[:, 1:] != table[:, :-1]).any(axis=0))
    alike = np.empty_like(order)
    alike[order] = starts.cumsum() - 1
    return order[starts], alike
