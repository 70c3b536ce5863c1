"""Nomad's lists, set against the recorded state: what the stream has not told, and will not."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Self

import anyio
import msgspec
from msgspec import Raw

from rota.projections.model.recording import NODE_ID
from rota.projections.model.state import State
from rota.recorder import nomad
from rota.recorder.api import Api
from rota.recorder.nomad import Topic

_FETCHES_AT_ONCE = 4
_ROWS_IN_A_TURN = 500
_SUMMED_UP = (Topic.NODE, Topic.JOB, Topic.ALLOCATION)  # the other lists hold whole objects


@dataclass
class Listing:
    """The lists are made one after another, so each has its own index, and they are no one moment.

    `differing` has the summaries of objects that were not recorded in that form when `state` was.
    """

    state: State
    indexes: dict[Topic, int] = field(default_factory=dict)
    keys: set[str] = field(default_factory=set)
    differing: list[nomad.Object] = field(default_factory=list)

    @classmethod
    async def take(cls, api: Api, state: State) -> Self:
        listing = cls(state)
        # What is listed earlier may refer to what is listed later, which is then there.
        for topic in reversed(Topic):
            rows, listing.indexes[topic] = await api.list(topic)
            for number, row in enumerate(rows):
                listing._note(topic, row)
                if number % _ROWS_IN_A_TURN == 0:
                    await anyio.lowlevel.checkpoint()
        return listing

    @property
    def index(self) -> int:
        return max([*self.indexes.values(), *(each.modify_index for each in self.differing)])

    def is_of_another_cluster(self) -> bool:
        """Whether it has none of the recorded nodes, and one that the recording would have seen."""
        nodes = [each for each in self.differing if each.topic is Topic.NODE]
        seen_until = self.state.recording.index if self.state.recording else 0
        if not self.state.nodes or all(each.create_index > seen_until for each in nodes):
            return False
        ids = (each.spec.attributes[NODE_ID] for each in self.state.nodes.values())
        return self.keys.isdisjoint(map(Topic.NODE.key, ids))

    def missed(self, until: int, coming: Collection[str] = ()) -> list[nomad.Object]:
        """Those that differed by the index `until`, but for the `coming` ones that began at it."""

        def differed_at(each: nomad.Object) -> int:
            is_known = last_true_at(self.state, each) >= each.create_index
            return each.modify_index if is_known else each.create_index

        return [e for e in self.differing if differed_at(e) + (e.key in coming) <= until]

    def untold(self, state: State) -> list[nomad.Object]:
        """Those that a later state, with the frames up to the lists in it, has not caught up on."""
        return [
            each
            for each in self.differing
            if _differs(state, each) and _index_in(state, each) <= each.modify_index
        ]

    def gone(self, state: State) -> Iterator[str]:
        """The keys in a later state of objects that Nomad had deleted when it made the lists."""
        listed_after = self.state.recording.index if self.state.recording else 0
        for key, sighting in state.sightings.items():
            if key not in self.keys:
                index = self.indexes[Topic.of(key)]
                if sighting.index <= index or sighting.created <= listed_after:
                    yield key

    async def fetch(
        self, api: Api, summaries: list[nomad.Object]
    ) -> tuple[list[nomad.Object], list[tuple[nomad.Object, str]]]:
        """The whole objects, and the summaries of those that cannot be read, with the cause."""
        unread = []
        found = [each for each in summaries if each.topic not in _SUMMED_UP]
        waiting = [each for each in summaries if each.topic in _SUMMED_UP]

        async def work() -> None:
            while waiting:
                if (data := await api.fetch(summary := waiting.pop())) is not None:
                    try:
                        found.append(nomad.decode(summary.topic, data))
                    except msgspec.DecodeError as error:
                        unread.append((summary, str(error)))

        try:
            async with anyio.create_task_group() as tasks:
                for _ in range(_FETCHES_AT_ONCE):
                    tasks.start_soon(work)
        except ExceptionGroup as group:
            raise group.exceptions[0] from None
        return sorted(found, key=lambda each: (each.create_index, each.key)), unread

    def _note(self, topic: Topic, row: Raw) -> None:
        try:
            summary = nomad.decode(topic, row)
        except msgspec.DecodeError:
            self.keys.update(_keys_in(topic, row))
            return
        self.keys.add(summary.key)
        if _differs(self.state, summary):
            self.differing.append(summary)


def last_true_at(state: State, seen: nomad.Object) -> int:
    """The last index at which the state is known to have been right about the object."""
    sighting = state.sightings.get(seen.key)
    is_known = sighting is not None and sighting.created == seen.create_index
    return sighting.index if sighting and is_known else seen.create_index - 1


def is_level(state: State, seen: nomad.Object) -> bool:
    """Whether the state has this very write of the object."""
    return _index_in(state, seen) == seen.modify_index


def _index_in(state: State, seen: nomad.Object) -> int:
    return sighting.index if (sighting := state.sightings.get(seen.key)) else -1


def _differs(state: State, summary: nomad.Object) -> bool:
    """An allocation's version is not in the stream, and was inferred."""
    if not is_level(state, summary):
        return True
    if not isinstance(summary, nomad.Allocation) or summary.job_version is None:
        return False
    known = state.allocations_by_id.get(summary.id)
    return known is not None and known.version != summary.job_version


def _keys_in(topic: Topic, row: Raw) -> Iterator[str]:
    """A row that cannot be read is there all the same."""
    if isinstance(data := msgspec.json.decode(row), dict):
        id = str(data.get("ID"))
        yield topic.key(
            nomad.qualified(data.get("Namespace", ""), id) if topic is Topic.JOB else id
        )
