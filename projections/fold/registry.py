"""Which function folds which event."""

from collections.abc import Callable
from typing import Any, TypeVar

from rota.projections.events import Event
from rota.projections.model.state import State

E = TypeVar("E", bound=Event)
Step = Callable[[State, E], State]

STEPS: dict[type[Event], Step[Any]] = {}


def folds(kind: type[E]) -> Callable[[Step[E]], Step[E]]:
    """Declare the step for `kind`. Its state already has the event's position and time."""

    def declare(step: Step[E]) -> Step[E]:
        STEPS[kind] = step
        return step

    return declare
