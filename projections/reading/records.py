"""Events as readers see them, and their way to and from the store's entries."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import lru_cache

import msgspec
from msgspec import Struct

from rota.eventstore.entry import Entry
from rota.eventstore.errors import StoreFormatError
from rota.projections.errors import InvalidInputError
from rota.projections.events import Event
from rota.projections.fold import EVENT_TYPES, fold
from rota.projections.model.state import BEGINNING, State

encode_event = msgspec.json.Encoder().encode
_DECODERS = {kind.__name__: msgspec.json.Decoder(kind).decode for kind in EVENT_TYPES}
_MICROSECOND = timedelta(microseconds=1)


class Record(Struct, frozen=True, gc=False):
    """An event in its place in the log."""

    position: int
    """From 1, without gaps."""
    time: datetime
    """When it was committed. Times never run backwards."""
    event: Event
    """The fact itself: one of `rota.events`."""
    causes: tuple[int, ...]
    """The positions of what led to it."""
    actor: str
    """Who asked for it. The engine's own actors are `scheduler`, `timer` and `leader`."""
    ends_commit: bool
    """Whether it is the last of the events that were committed together."""
    hash: str
    """In hex. It covers this record and all before it."""

    @property
    def type(self) -> str:
        """The name of the event's class."""
        return type(self.event).__name__


def with_zone(time: datetime) -> datetime:
    if time.utcoffset() is None:
        raise InvalidInputError(f"the time {time} has no zone")
    return time


def to_microseconds(time: datetime) -> int:
    return (time - BEGINNING) // _MICROSECOND


@lru_cache(maxsize=1)  # the events of a commit share their time
def from_microseconds(time_us: int) -> datetime:
    return BEGINNING + time_us * _MICROSECOND


def decode_event(entry: Entry) -> Event:
    if (decode := _DECODERS.get(entry.type)) is None:
        raise StoreFormatError(
            f"position {entry.position} holds an event of type {entry.type!r}, which this "
            "release of Rota does not know; it needs a newer one"
        )
    try:
        return decode(entry.payload)
    except msgspec.DecodeError as error:
        raise StoreFormatError(
            f"the {entry.type} at position {entry.position} is damaged, or needs a newer release "
            f"of Rota: {error}"
        ) from error


def decode_record(entry: Entry) -> Record:
    return Record(
        entry.position,
        from_microseconds(entry.time_us),
        decode_event(entry),
        entry.causes,
        entry.actor,
        entry.ends_commit,
        entry.hash.hex(),
    )


def fold_entry(state: State, entry: Entry, event: Event | None = None) -> State:
    """`event` is the entry's own, if the caller has decoded it already."""
    if entry.position != state.position + 1:
        raise StoreFormatError(f"the log is damaged: position {state.position + 1} is missing")
    if event is None:
        event = decode_event(entry)
    try:
        return fold(state, event, from_microseconds(entry.time_us))
    except (LookupError, ValueError) as error:
        raise StoreFormatError(
            f"the log is damaged: the {entry.type} at position {entry.position} does not follow "
            f"from what came before ({error})"
        ) from error


def fold_entries(state: State, entries: Iterable[Entry]) -> State:
    for entry in entries:
        state = fold_entry(state, entry)
    return state
