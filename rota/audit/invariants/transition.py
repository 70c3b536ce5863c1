"""What a rule is given, and what it answers."""

from collections.abc import Iterator
from typing import NamedTuple

from rota.projections.events import Event, JobSubmitted, Origin
from rota.projections.model.state import State

# A code and a sentence for each thing that is wrong.
Breaches = Iterator[tuple[str, str]]

RETRIES = (Origin.RETRY, Origin.REVIVAL)


class Transition(NamedTuple):
    before: State
    event: Event
    after: State


def comes_back(transition: Transition) -> bool:
    """Whether a retry brings a retired job into the state again."""
    before, event, _ = transition
    return (
        isinstance(event, JobSubmitted) and event.origin in RETRIES and event.job not in before.jobs
    )
