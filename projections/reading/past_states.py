"""A bounded cache of past states, which makes stepping through a log cheap in both directions.

States that were folded from one another share most of their memory, so they are kept together,
as a trail. A trail is dense around the position last asked for, and sparse further away.
"""

from msgspec.structs import astuple

from rota.projections.model.state import State

# Pairs of a spacing and of the distance up to which it applies. Each spacing divides the next.
_TIERS = ((16, 128), (128, 4_096), (256, 16_384), (2_048, 24_576))
_TRAILS = 3  # each may hold a whole state of its own


def waypoints(start: int, goal: int) -> list[int]:
    """The positions at which a replay should keep its state, ending with `goal`."""
    stops = {goal}
    for spacing, reach in _TIERS:
        lowest = max(start, goal - reach - spacing)
        stops.update(range(goal - goal % spacing, lowest, -spacing))
    return sorted(stops)


class PastStates:
    """No method awaits, so concurrent readers always find it whole."""

    def __init__(self) -> None:
        self._trails: list[dict[int, State]] = []  # the most recently used comes last
        self._leaving: list[object] = []  # what a dropped trail held, freed a little at a time

    def nearest(self, position: int) -> State | None:
        """The latest state that is not past `position`."""
        earlier = (s for trail in self._trails for at, s in trail.items() if at <= position)
        return max(earlier, key=lambda state: state.position, default=None)

    def keep(self, start: State, folded: list[State]) -> None:
        """Remember states that were folded from `start`. The last is the one asked for."""
        own = next((each for each in self._trails if each.get(start.position) is start), {})
        others = [each for each in self._trails if each is not own]
        states = {**own, **{state.position: state for state in (start, *folded)}}
        goal = folded[-1].position if folded else start.position
        first = min(states)  # a snapshot may lie anywhere, and is the way back to it
        kept = {
            at: state
            for at, state in states.items()
            if _is_worth_keeping(at, goal) or (at == first and goal - at <= _TIERS[-1][1])
        }
        self._trails = [*others, kept]
        if len(self._trails) > _TRAILS:
            *earlier, last = self._trails.pop(0).values()
            self._leaving = [*astuple(last), *earlier]
        del self._leaving[-1:]

    def edge(self) -> int:
        """How far back the trail that was last used reaches."""
        return min(self._trails[-1]) if self._trails else 0

    def clear(self) -> None:
        self._trails, self._leaving = [], []


def _is_worth_keeping(position: int, goal: int) -> bool:
    distance = abs(goal - position)
    return distance <= 1 or any(
        position % spacing == 0 and distance < reach + spacing for spacing, reach in _TIERS
    )
