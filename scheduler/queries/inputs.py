"""What a live allocation is given beside its job: its item, and how its dependencies ended."""

from collections.abc import Awaitable, Callable, Hashable, Mapping
from typing import Any, Generic, TypeVar

import anyio
import msgspec

from rota.eventstore import EventStore
from rota.projections.errors import ConflictError, NotFoundError
from rota.projections.model.allocations import Allocation
from rota.projections.model.job_state import Dependency, JobState, is_erased
from rota.projections.model.jobs import Job
from rota.projections.model.state import State
from rota.projections.reading.items import Contents, piece_with
from rota.scheduler.queries.outcome import Outcome, outcome_at

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

_KEPT = 16


class _Recent(Generic[K, V]):
    """The last few values that were read. Those who ask together share one reading."""

    def __init__(self, read: Callable[[K], Awaitable[V]]) -> None:
        self._read = read
        self._values: dict[K, V] = {}
        self._turn = anyio.Lock(fast_acquire=True)

    async def get(self, key: K) -> V:
        if key not in self._values:
            async with self._turn:
                if key not in self._values:
                    self._values[key] = await self._read(key)
                    if len(self._values) > _KEPT:
                        del self._values[next(iter(self._values))]
        return self._values[key]


class InputReader:
    """The indexes of an array ask for the same things in turn, so it remembers the last few."""

    def __init__(self, store: EventStore) -> None:
        self._store = store
        self._contents = _Recent(self._read_contents)
        self._pieces = _Recent(self._read_piece)
        self._outcomes = _Recent(self._read_outcomes)

    async def item(self, state: State, id: str) -> Any:
        allocation, job, spec = running(state, id)
        if is_erased(job, allocation.version):
            raise redacted(job.id)
        group = spec.group(allocation.group)
        if group is None or (digest := group.sealed.get("items")) is None:
            return None
        piece, place = piece_with(await self._contents.get((job.id, digest)), allocation.index)
        return msgspec.json.decode((await self._pieces.get((job.id, piece)))[place])

    async def outcomes(self, state: State, id: str) -> dict[str, Outcome]:
        return dict(await self._outcomes.get(running(state, id)[1].dependencies))

    async def with_results(self, state: State, id: str, wanted: str) -> Outcome:
        job = running(state, id)[1]
        at = next((each.met_at for each in job.dependencies if each.job == wanted), None)
        if at is None:
            raise NotFoundError(f"job {job.id!r} does not depend on {wanted!r}")
        return await outcome_at(self._store, at, results=True)

    async def _read_contents(self, key: tuple[str, str]) -> Contents:
        return msgspec.json.decode(await self._attachment(*key), type=list[tuple[int, str]])

    async def _read_piece(self, key: tuple[str, str]) -> list[msgspec.Raw]:
        return msgspec.json.decode(await self._attachment(*key), type=list[msgspec.Raw])

    async def _read_outcomes(self, dependencies: tuple[Dependency, ...]) -> Mapping[str, Outcome]:
        return {
            each.job: await outcome_at(self._store, each.met_at, results=False)
            for each in dependencies
            if each.met_at is not None
        }

    async def _attachment(self, job: str, digest: str) -> bytes:
        if (content := await self._store.attachment(digest)) is None:
            raise redacted(job)
        return content


def running(state: State, id: str) -> tuple[Allocation, JobState, Job]:
    """A live allocation, its job, and the version of that which it runs."""
    if not (allocation := state.allocation(id)).is_live:
        raise ConflictError(f"the allocation {id!r} has ended")
    job = state.job(allocation.job)
    return allocation, job, job.spec_of(allocation.version)


def redacted(job: str) -> ConflictError:
    return ConflictError(f"job {job!r} was redacted, so it cannot run")
