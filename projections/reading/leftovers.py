"""Which retired jobs have left attachments or output behind.

The store lists them, since their retirement may be archived before their content expires.
"""

from contextlib import suppress

import msgspec

from rota.eventstore import ArchivedError, EventStore
from rota.eventstore.entry import Leftover
from rota.projections import events
from rota.projections.model.jobs import digests_of
from rota.projections.reading.records import decode_event


async def note_leftovers(store: EventStore, until: int) -> None:
    """List those up to `until`. The row at position 0 has how far that has got, as its time."""
    while True:
        noted = [e.time_us for e in await store.leftovers(after=-1, limit=1) if e.position == 0]
        start = max([*noted, (await store.cut_point()).position])
        with suppress(ArchivedError):  # whoever cut the log meanwhile has noted that part
            async for page in store.scan(after=start, until=until, types=["JobRetired"]):
                rows = [Leftover(e.position, e.time_us, e.subjects[0][len("job:") :]) for e in page]
                held = await store.holdings({each.owner for each in rows})
                mark = Leftover(0, rows[-1].position, "")
                await store.change_leftovers([mark, *(e for e in rows if e.owner in held)], ())
            return


def digests_in(event: events.Event) -> set[str]:
    if isinstance(event, events.AllocationEnded) and event.result_digest is not None:
        return {event.result_digest}
    return digests_of(event.spec) if isinstance(event, events.JobSubmitted) else set()


async def used_since(log: EventStore, left: Leftover, until: int) -> set[str] | None:
    """The digests that later lives of the id use. None if that may be any of them."""
    kinds = [events.JobSubmitted, events.AllocationCompleted, events.AllocationFailed]
    subject, types = f"job:{left.owner}", [kind.__name__ for kind in kinds]
    used, tables = set[str](), set[str]()
    try:
        async for page in log.scan(after=left.position, until=until, subject=subject, types=types):
            for event in map(decode_event, page):
                used |= digests_in(event)
                if isinstance(event, events.JobSubmitted):
                    if event.job == left.owner and event.life < left.position:
                        return None  # a retry brought the same life back
                    tables |= {g.sealed["items"] for g in event.spec.groups if "items" in g.sealed}
    except ArchivedError:
        return None
    for table in tables:
        used.update(piece for _, piece in msgspec.json.decode(await log.attachment(table) or b"[]"))
    return used
