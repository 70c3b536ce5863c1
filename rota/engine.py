"""The public engine, which joins the scheduler's core to the history."""

from functools import cached_property

from rota.history import History
from rota.projections.errors import ConflictError, NotFoundError
from rota.projections.model.jobs import Job
from rota.scheduler.engine import EngineCore
from rota.scheduler.validation import arguments as check


class Engine(EngineCore):
    """A cluster scheduler on one store: a path, ":memory:", a postgresql:// URL or an `EventStore`.

    With no `config`, the store's settings stay. `schedulers` is one for all jobs, or a mapping
    from job types. With `lead=False` it leaves scheduling to other processes on the store.
    """

    @cached_property
    def history(self) -> History:
        """The store's past, for as long as the engine is open."""
        return History._over(self._store, lambda: self._exits is not None)

    async def job_of(self, allocation: str) -> Job:
        """The version of its job that a live allocation runs, with config, env and payload.

        `ConflictError` means that the allocation has ended, or that the job was redacted.
        """
        id = check.name(allocation, "the allocation's id")
        state = await self.refresh()
        if not (found := state.allocation(id)).is_live:
            raise ConflictError(f"the allocation {id!r} has ended")
        try:
            return await self.history.unseal(state.job(found.job).spec_of(found.version))
        except NotFoundError:
            raise ConflictError(f"job {found.job!r} was redacted, so it cannot run") from None
