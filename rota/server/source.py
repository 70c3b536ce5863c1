"""What the reading routes read from: an engine, or a history alone."""

from rota.engine import Engine
from rota.history import History
from rota.projections.state import State


class Source:
    def __init__(self, origin: Engine | History) -> None:
        self.engine = origin if isinstance(origin, Engine) else None
        self.history = origin.history if isinstance(origin, Engine) else origin

    async def now(self) -> State:
        """With all that any process had committed before this call."""
        return await (self.history.state_at() if self.engine is None else self.engine.refresh())

    async def last_position(self) -> int:
        if self.engine is not None:
            return (await self.engine.refresh()).position
        return (await self.history._store.tip()).position

    async def wait_past(self, position: int) -> int:
        """The log's last position, once that is past `position`."""
        await self.history._store.wait(position)
        return (await self.history._store.tip()).position
