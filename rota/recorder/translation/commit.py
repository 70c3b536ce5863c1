"""The scratch pad of one frame."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from rota.explain.wording.words import printable
from rota.projections.events import Event
from rota.projections.fold import fold
from rota.projections.model.recording import SHORT_ID, Recording, Sighting
from rota.projections.model.state import State
from rota.projections.observations import IndexReached, NotUnderstood
from rota.recorder.nomad import Object, Topic
from rota.scheduler.transaction import Transaction

_LONGEST_PROBLEM = 300


class Commit(Transaction):
    """Unlike a command's events, these have only the causes that Nomad gave."""

    def __init__(self, state: State, now: datetime, salt: bytes) -> None:
        super().__init__(state, now, salt)
        self._sightings: dict[str, Sighting | None] = {}

    @property
    def recording(self) -> Recording:
        return self.state.recording or Recording(namespace="*")

    def next(self, now: datetime) -> "Commit":
        """The commit after this one, which takes over what was seen in place of `reach`."""
        following = Commit(self.state, now, self._salt)
        following._sightings = self._sightings
        return following

    def emit(self, event: Event, *causes: int) -> int:
        self.state = fold(self.state, event, self.now)
        self.events.append(event)
        self.causes.append(causes)
        return self.state.position

    @contextmanager
    def about(self, key: str) -> Iterator[None]:
        """Whatever goes wrong within, its events give way to a note, and the recording goes on."""
        state, kept = self.state, len(self.events)
        try:
            yield
        except Exception as error:  # a later Nomad may send anything
            self.state = state
            del self.events[kept:], self.causes[kept:]
            self.pass_over(key, f"{type(error).__name__}: {error}")

    def pass_over(self, key: str, problem: str) -> None:
        self.emit(NotUnderstood(key=printable(key), problem=problem[:_LONGEST_PROBLEM]))

    def sighting(self, key: str) -> Sighting | None:
        return self._sightings[key] if key in self._sightings else self.state.sightings.get(key)

    def see(self, seen: Object, **details: Any) -> None:
        known = self.sighting(seen.key) or Sighting(seen.key, 0, 0)
        indexes = {"created": seen.create_index, "index": seen.modify_index}
        self._sightings[seen.key] = replace(known, **indexes, **details)

    def forget(self, key: str) -> None:
        self._sightings[key] = None

    def node_name(self, id: str) -> str:
        sighting = self.sighting(Topic.NODE.key(id))
        return (sighting and sighting.name) or id[:SHORT_ID]

    def reach(self, index: int, cursor: int | None = None, frame: str = "") -> None:
        """End the commit."""
        known, changes = self.state.sightings, self._sightings.items()
        reached = IndexReached(
            index=max(index, self.recording.index),
            cursor=cursor,
            frame=frame,
            seen=tuple(new for key, new in changes if new and new != known.get(key)),
            gone=tuple(key for key, new in changes if new is None and key in known),
        )
        self.emit(reached)
