"""Reading what other processes have appended."""

from anyio.lowlevel import checkpoint

from rota.eventstore import EventStore, StoreFormatError, Tip
from rota.projections.events import Event
from rota.projections.model.state import State
from rota.projections.reading.records import decode_event, fold_entry

_REPLACED = "the log was cut short or replaced while the engine had it open; restart the engine"


async def read_on(
    store: EventStore, state: State, known: Tip, end: Tip
) -> tuple[State, list[Event]]:
    """The state at `end`, and the events that lead there from `state`, which is at `known`."""
    if end.position <= known.position and end != known:
        raise StoreFormatError(_REPLACED)
    news: list[Event] = []
    while state.position < end.position:
        page = await store.read(after=state.position, until=end.position)
        if not page or not (news or page[0].follows(known)):
            raise StoreFormatError(_REPLACED)
        for entry in page:
            news.append(event := decode_event(entry))
            state = fold_entry(state, entry, event)
        await checkpoint()
    return state, news
