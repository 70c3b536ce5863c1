"""The scratch pad of one command."""

import hmac
from collections.abc import Callable
from datetime import datetime

from rota.eventstore.entry import Attachment
from rota.projections.events import Event
from rota.projections.fold import fold
from rota.projections.model.state import State
from rota.scheduler.changes import Touched


class Transaction:
    """Collects a command's events, folding each at once so that the next step sees its effect.

    It touches nothing outside itself: dropping it undoes the command.
    """

    def __init__(self, state: State, now: datetime, salt: bytes = b"") -> None:
        self.before = self.state = state
        self.now = max(now, state.time)
        self.events: list[Event] = []
        self.causes: list[tuple[int, ...]] = []
        self.attachments: list[Attachment] = []
        self.erased: list[str] = []
        self.touched = Touched()
        self._salt = salt

    def emit(self, event: Event, *causes: int) -> int:
        """Add an event and return its position. Without `causes`, the first event caused it."""
        if not causes and self.events:
            causes = (self.before.position + 1,)
        self.state = fold(self.state, event, self.now)
        self.events.append(event)
        self.causes.append(causes)
        self.touched.note(event)
        return self.state.position

    def next_id(self, prefix: str) -> str:
        """The id of what the next event creates: a letter and that event's position."""
        return f"{prefix}{self.state.position + 1}"

    def rewind(self, state: State) -> None:
        """Take back the events that were emitted since `state`."""
        kept = state.position - self.before.position
        del self.events[kept:], self.causes[kept:]
        self.state, self.touched = state, Touched().add(self.events)

    def digest(self, content: bytes) -> str:
        """Salted, so that a reader of the log cannot test guesses at the content."""
        return hmac.digest(self._salt, content, "sha256").hex()

    def attach(self, owner: str, content: bytes) -> str:
        """Keep `content` beside the log for the job `owner`, and return its digest."""
        digest = self.digest(owner.encode() + b"\0" + content)
        self.attachments.append(Attachment(digest, owner, content))
        return digest


# A command returns the id of the job that its receipt should name, if there is one.
Command = Callable[[Transaction], str | None]
