"""The way back from a part of a job to the place in the file that it came from."""

from collections.abc import Sequence
from typing import Any, TypeVar

from rota.jobfiles.nomad.sections import Place, Section

T = TypeVar("T")

_KEY_OF_FIELD = {
    "affinities": "affinity",
    "constraints": "constraint",
    "disk_mb": "size",
    "memory_max_mb": "memory_max",
    "memory_mb": "memory",
    "pool": "node_pool",
    "ports": "network",
    "spreads": "spread",
    "targets": "target",
    "time_limit": "max_run_duration",
}


class Origins:
    def __init__(self) -> None:
        # Equal parts can come from different lines, so they go by identity, and are kept alive.
        self._parts: dict[int, tuple[object, Section]] = {}

    def note(self, part: T, section: Section) -> T:
        if part is not None:
            self._parts[id(part)] = part, section
        return part

    def place(self, job: object, path: Sequence[str | int]) -> Place:
        part: Any = job
        place = self._parts[id(job)][1].place
        for step in path:
            if id(part) in self._parts:
                place = self._parts[id(part)][1].place_of(_KEY_OF_FIELD.get(str(step), str(step)))
            if isinstance(part, tuple) and isinstance(step, int):
                part = part[step]
            else:
                part = getattr(part, str(step), None)
            if id(part) in self._parts:
                place = self._parts[id(part)][1].place
        return place
