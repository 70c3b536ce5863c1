"""Rebuilding a state from the store."""

import logging
from collections.abc import Sequence
from contextlib import suppress

from anyio.lowlevel import checkpoint

from rota.eventstore.contract import EventStore
from rota.eventstore.entry import Tip
from rota.eventstore.errors import ArchivedError, StoreFormatError
from rota.projections.model.state import State
from rota.projections.reading.base import load_base
from rota.projections.reading.records import fold_entry
from rota.projections.reading.snapshots import load_snapshot

_EVENTS_IN_A_TURN = 200

logger = logging.getLogger("rota")


async def nearest_snapshot(
    store: EventStore, position: int, *, after: int = 0, drop_unusable: bool = False
) -> State | None:
    """The newest usable snapshot or base that lies past `after` and not past `position`."""
    cut = (await store.cut_point()).position
    for candidate in reversed(await store.snapshot_positions()):
        if max(after, cut) < candidate <= position:
            if (state := await load_snapshot(store, candidate)) is not None:
                return state
            if drop_unusable:
                logger.warning(
                    "Dropping the snapshot at position %d: it is in another release's shape, "
                    "damaged, or of another log. The log is replayed in its place.",
                    candidate,
                )
                await store.drop_snapshot(candidate)
    return await load_base(store, position, after=after) if cut else None


async def recover(store: EventStore) -> tuple[State, Tip, int]:
    """The newest state, where the log ends, and the position of the snapshot that was used."""
    while True:
        with suppress(ArchivedError):  # the log was cut meanwhile, so there is a newer base
            tip = await store.tip()
            start = await nearest_snapshot(store, tip.position, drop_unusable=True) or State()
            return await replay(store, start, until=tip.position), tip, start.position


async def replay(store: EventStore, state: State, *, until: int) -> State:
    """Fold what follows `state`, up to and including `until`."""
    return (await replay_through(store, state, [until]))[-1]


async def replay_through(store: EventStore, state: State, stops: Sequence[int]) -> list[State]:
    """The state at each of the rising positions in `stops`, of which none is before `state`."""
    wanted, until = set(stops), stops[-1]
    found = [state] if state.position in wanted else []
    while state.position < until and (page := await store.read(after=state.position, until=until)):
        for number, entry in enumerate(page, 1):
            state = fold_entry(state, entry)
            if state.position in wanted:
                found.append(state)
            if number % _EVENTS_IN_A_TURN == 0:
                await checkpoint()
        await checkpoint()
    if state.position != until:
        raise StoreFormatError(f"the log is damaged: position {state.position + 1} is missing")
    return found
