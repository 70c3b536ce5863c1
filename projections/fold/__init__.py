"""The fold from events to `State`. It applies what each event says, and decides nothing."""

from datetime import datetime

from msgspec.structs import replace

from rota.projections.events import Event
from rota.projections.fold import allocations, evaluations, jobs, nodes, observations, platform  # noqa: F401
from rota.projections.fold.registry import STEPS
from rota.projections.model.state import State

EVENT_TYPES: tuple[type[Event], ...] = tuple(STEPS)


def fold(state: State, event: Event, time: datetime) -> State:
    """The state one position later."""
    return STEPS[type(event)](replace(state, position=state.position + 1, time=time), event)
