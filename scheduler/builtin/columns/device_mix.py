"""An index of the kinds of work that ask for devices, over the jobs in the state."""

from __future__ import annotations

from typing import TypeAlias

from rpds import HashTrieMap

from rota.projections.model.config import Algorithm
from rota.projections.model.frozen import Value
from rota.projections.model.jobs import Group, Job, Task
from rota.projections.model.state import State
from rota.scheduler.changes import Touched

_NOMINAL_CORE = 1000
_SIZE_BITS = 2  # sizes that agree in this many leading bits share an entry, which bounds the index


class Shape(Value, frozen=True, cache_hash=True):
    """`job` has one group, and keeps only its devices and what limits its choice of nodes."""

    job: Job
    cpu_class: int
    memory_class: int


class Tally(Value, frozen=True):
    """How many allocations of a shape the jobs ask for, and what those need together."""

    count: int = 0
    cpu: int = 0
    memory_mb: int = 0


DeviceMix: TypeAlias = "HashTrieMap[Shape, Tally]"
NO_DEVICES: DeviceMix = HashTrieMap()


class MixCache:
    """The mix, kept only while the algorithm is `devicepack`, which alone reads it."""

    def __init__(self) -> None:
        self._mix = NO_DEVICES
        self._counted: dict[str, Job] | None = None

    def at(self, state: State, steps: list[Touched] | None) -> DeviceMix:
        """`steps` lead from the last state to this one, and are None if that way is not known."""
        if state.config.algorithm is not Algorithm.DEVICEPACK:
            self._mix, self._counted = NO_DEVICES, None
            return self._mix
        counted = self._counted or {}
        if steps is None or self._counted is None:
            ids = {*counted, *state.jobs}
        else:
            ids = {id for each in steps for id in each.specs}
        for id in ids:
            old, job = counted.pop(id, None), state.jobs.get(id)
            if job is not None:
                counted[id] = job.spec
            if (new := counted.get(id)) is not old:
                self._mix = _tallied(_tallied(self._mix, old, -1), new, 1)
        self._counted = counted
        return self._mix


def _tallied(mix: DeviceMix, job: Job | None, times: int) -> DeviceMix:
    """The mix with the job added, or taken out if `times` is -1."""
    if job is None:
        return mix
    for group in job.groups:
        if group.count and any(task.devices for task in group.tasks):
            cpu = sum(task.cpu + task.cores * _NOMINAL_CORE for task in group.tasks)
            memory_mb = sum(task.memory_mb for task in group.tasks)
            classes = (leading_bits(size, _SIZE_BITS) for size in (cpu, memory_mb))
            shape = Shape(_outline(job, group), *classes)
            old, more = mix.get(shape, Tally()), group.count * times
            new = Tally(old.count + more, old.cpu + more * cpu, old.memory_mb + more * memory_mb)
            mix = mix.insert(shape, new) if new.count else mix.remove(shape)
    return mix


def leading_bits(number: int, bits: int) -> int:
    """The number rounded down to that many significant bits."""
    dropped = max(number.bit_length() - bits, 0)
    return number >> dropped << dropped


def _outline(job: Job, group: Group) -> Job:
    tasks = [
        Task("", driver=task.driver, devices=task.devices, constraints=task.constraints)
        for task in group.tasks
    ]
    outline = Group(
        "",
        tasks=tasks,
        constraints=group.constraints,
        any_of=group.any_of,
        tolerations=group.tolerations,
    )
    return Job(
        "",
        groups=[outline],
        pool=job.pool,
        datacenters=job.datacenters,
        constraints=job.constraints,
    )
