"""Erasing what retired jobs have left behind."""

from collections.abc import Sequence

from rota.eventstore.contract import ONE_DIGEST, ONE_RUN
from rota.eventstore.entry import Holding, Leftover
from rota.projections import events
from rota.projections.model.frozen import Value
from rota.scheduler.transaction import Transaction


class Expire(Value, frozen=True):
    """A leftover whose id has been used since comes with just what to erase. None means all."""

    leftovers: Sequence[tuple[Leftover, Holding | None]]

    def decide(self, tx: Transaction) -> None:
        for left, part in self.leftovers:
            names = [left.owner]
            if part is not None:  # a later life may have reported the same result just now
                results = {each.result_digest for each in tx.state.allocations(left.owner)}
                names = [f"{ONE_DIGEST}{each}" for each in part.digests if each not in results]
                names += [f"{ONE_RUN}{run}" for run in part.runs]
            if names:
                tx.emit(events.AttachmentsExpired(left.owner, retired=left.position), left.position)
                tx.erased += names
