"""What a rule is given, and what it answers."""

from collections.abc import Iterator
from typing import NamedTuple

from rota.projections.events import Event
from rota.projections.model.state import State

# A code and a sentence for each thing that is wrong.
Breaches = Iterator[tuple[str, str]]


class Transition(NamedTuple):
    before: State
    event: Event
    after: State
