"""A state in the form that every later release reads: the base of a log that was cut.

It is JSON Lines in xz: a header, and then the chunks of a snapshot. Unlike a snapshot it cannot be
made again from the store, so its structs follow the rules of events: a field is only ever added,
with a default that means what older bases meant. Any other change raises `VERSION`, and comes with
a step here that brings older bases up to it.
"""

import lzma
from operator import eq

import msgspec
from anyio.lowlevel import checkpoint
from msgspec import Struct

from rota.eventstore import EventStore, StoreFormatError, Tip
from rota.eventstore.archive.segments import compress
from rota.eventstore.tasks import in_thread
from rota.projections.model.state import State
from rota.projections.reading.snapshots import decode_state, encode_state

VERSION = 1


class _Header(Struct):
    rota_state: int
    position: int
    hash: str


async def encode_base(state: State, tip: Tip) -> bytes:
    lines = [msgspec.json.encode(_Header(VERSION, tip.position, tip.hash.hex()))]
    for chunk in encode_state(state):
        lines.append(chunk)
        await checkpoint()
    return await in_thread(compress, b"\n".join([*lines, b""]))


async def decode_base(content: bytes) -> tuple[State, Tip]:
    try:
        first, *chunks = (await in_thread(lzma.decompress, content)).splitlines()
        header = msgspec.json.decode(first, type=_Header)
        if header.rota_state > VERSION:
            raise ValueError(f"it has version {header.rota_state}")
        state = await decode_state(chunks)
        return state, Tip(state.position, bytes.fromhex(header.hash))
    except (lzma.LZMAError, msgspec.DecodeError, ValueError, LookupError) as error:
        raise StoreFormatError(
            f"the base of the log is damaged, or needs a newer release of Rota: {error}"
        ) from error


async def load_base(store: EventStore, until: int, *, after: int = 0) -> State | None:
    """The newest with `after < position <= until`, if the log has been cut."""
    if (content := await store.load_base(after=after, until=until)) is None:
        return None
    state, tip = await decode_base(content)
    if [e.tip for e in await store.read(after=tip.position - 1, until=tip.position)] != [tip]:
        raise StoreFormatError(f"the base at position {tip.position} is that of another log")
    return state


def differing(one: State, other: State) -> list[str]:
    """The names of the fields in which they differ."""
    # rpds' `!=` is not the opposite of its `==`.
    return [f for f in State.__struct_fields__ if not eq(getattr(one, f), getattr(other, f))]
