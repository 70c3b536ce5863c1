"""The public engine, which joins the scheduler's core to the history."""

from functools import cached_property

from rota.history import History
from rota.scheduler.engine import EngineCore


class Engine(EngineCore):
    """A cluster scheduler on one store: a path, ":memory:", a postgresql:// URL or an `EventStore`.

    With no `config`, the store's settings stay. `schedulers` is one for all jobs, or a mapping
    from job types. With `lead=False` it leaves scheduling to other processes on the store.
    """

    @cached_property
    def history(self) -> History:
        """The store's past, for as long as the engine is open."""
        return History._over(self._store)
