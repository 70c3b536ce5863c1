"""What the reading routes read from: an engine, or a history alone."""

from collections import deque

from rota.engine import Engine, History
from rota.explain.narrator import Narrator
from rota.projections.model.state import State

_KEPT_STATES = 4


class Source:
    def __init__(self, origin: Engine | History) -> None:
        self.engine = origin if isinstance(origin, Engine) else None
        self.history = origin.history if isinstance(origin, Engine) else origin
        self.narrator = Narrator(self.history)
        # A reader asks for its next page at the position of its first, which needs no replay then.
        self._served: deque[State] = deque(maxlen=_KEPT_STATES)

    async def now(self) -> State:
        """With all that any process had committed before this call."""
        return await (self.history.state_at() if self.engine is None else self.engine.refresh())

    async def state_at(self, at: str | None) -> State:
        if at is None:
            state = await self.now()
        else:
            position = await self.history.position_at(at)
            kept = (each for each in self._served if each.position == position)
            state = next(kept, None) or await self.history.state_at(position)
        if all(each.position != state.position for each in self._served):
            self._served.append(state)
        return state

    async def last_position(self) -> int:
        if self.engine is not None:
            return (await self.engine.refresh()).position
        return await self.history.position_at()

    async def wait_past(self, position: int) -> int:
        """The log's last position, once that is past `position`."""
        while (end := await self.history.position_at()) <= position:  # it raises once closed
            await anext(self.history.records(after=end, follow=True), None)
        return end
