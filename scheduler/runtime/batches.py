"""What the journal writes in one group, and who waits for it."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from rota.eventstore import Attachment, Entry, Tip, chain
from rota.projections.events import Event
from rota.projections.model.receipts import Receipt
from rota.projections.reading.records import encode_event, to_microseconds
from rota.scheduler.changes import Touched
from rota.scheduler.transaction import Transaction

Decide = Callable[[Transaction], Receipt]


@dataclass(slots=True)
class Call:
    decide: Decide
    actor: str
    outcome: Receipt | Exception | None = None
    answered: asyncio.Event = field(default_factory=asyncio.Event)


@dataclass(slots=True)
class Batch:
    entries: list[Entry] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    touched: list[Touched] = field(default_factory=list)
    attachments: list[Attachment] = field(default_factory=list)
    erase: list[str] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    burst: int = 0  # the engine's own events since it last paused
    check_tip: bool = False


def entries_of(tx: Transaction, tip: Tip, actor: str) -> list[Entry]:
    time_us, entries = to_microseconds(tx.now), []
    for event, causes in zip(tx.events, tx.causes, strict=True):
        entry = chain(
            tip,
            time_us=time_us,
            type=type(event).__name__,
            subjects=event.subjects(),
            causes=causes,
            actor=actor,
            ends_commit=tip.position + 1 == tx.state.position,
            payload=encode_event(event),
        )
        entries.append(entry)
        tip = entry.tip
    return entries
