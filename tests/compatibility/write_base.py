"""Write a store that is cut, with its archive: `python -m tests.compatibility.write_base FOLDER`.

Do that once for each version of the base, into a new folder. It is the first release's kept store,
with an expiry added, so that later releases have old events, a base and every kind of file to read.
"""

import asyncio
import lzma
import shutil
import sys
from contextlib import chdir
from datetime import timedelta
from itertools import accumulate
from pathlib import Path
from unittest.mock import patch

import msgspec
from msgspec.structs import replace

from rota import Engine, History, ManualClock
from rota.eventstore import open_store
from rota.projections.model.state import State
from rota.projections.reading import snapshots
from rota.projections.reading.base import encode_base
from rota.projections.reading.records import fold_entry


def form():
    """A line for each field that a base may hold, and for each value of its enums."""
    _, structs = msgspec.json.schema_components([snapshots._Chunk, snapshots._Scalars])
    lines = set()
    for name, struct in structs.items():
        lines |= {f"{name} has {value}" for value in struct.get("enum", ())}
        for field, schema in struct.get("properties", {}).items():
            default = msgspec.json.encode(schema.get("default"), order="sorted").decode()
            is_required = field in struct["required"] and name != "_Scalars"
            lines.add(f"{name}.{field} {'is required' if is_required else f'= {default}'}")
    return lines


async def replay(store):
    """The state and the tip after each commit."""
    async with open_store(store, read_only=True) as log:
        entries = [each async for page in log.scan() for each in page]
    states = zip(accumulate(entries, fold_entry, initial=State()), [None, *entries], strict=True)
    return [(state, entry.tip) for state, entry in states if entry and entry.ends_commit]


async def write_every_base(folder):
    """Those of the store there, wherever it might be cut. They are compressed together."""
    bases = [await encode_base(*each) for each in await replay(folder / "store.db")]
    (folder / "bases.xz").write_bytes(lzma.compress(b"\0".join(map(lzma.decompress, bases))))


async def write(folder):
    store = shutil.copy(Path(__file__).parent / "format-1/store.db", folder)
    async with History(store) as history:
        state = await history.state_at()
    config = replace(state.config, keep_attachments_for=timedelta(0))
    async with Engine(store, clock=ManualClock(state.time), config=config) as engine:
        await engine.settle()
    with (
        patch("rota.projections.reading.archiving.SEGMENT_ENTRIES", 50),
        patch("rota.eventstore.archive.catalogue.FANOUT", 2),
        patch("pathlib.Path.absolute", lambda path: path),  # the store notes where its archive is
        chdir(folder),
    ):
        await History.archive(Path("store.db").resolve(), "archive", before=state.position - 10)
    (folder / "form.txt").write_text("".join(f"{line}\n" for line in sorted(form())))


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    asyncio.run(write(Path(sys.argv[1])))
