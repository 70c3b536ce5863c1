"""The way in: from a cluster's address or a saved stream to a store."""

import os
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from io import FileIO
from os import PathLike

from rota.eventstore import EventStore, RotaError, StoreError, open_store
from rota.eventstore.extras import advice
from rota.projections.errors import InvalidInputError
from rota.projections.model.state import State
from rota.recorder.backlog import beside
from rota.recorder.saved import SavedStream
from rota.recorder.writer import Writer

Target = str | PathLike[str] | EventStore
Tell = Callable[[str], None]


async def record(
    source: str | PathLike[str],
    store: Target,
    *,
    keep_secrets: bool = False,
    settings: Mapping[str, str] | None = None,
    tell: Tell = lambda _: None,
) -> State:
    """Append what Nomad reports to a new store, or to an earlier recording of the same cluster.

    A URL is followed until the call is cancelled, with `settings` in place of the environment's
    `NOMAD_` variables. A file, or `-` for standard input, is read to its end, and the state there
    is returned. `tell` hears of outages and gaps.
    """
    if isinstance(source, str) and "://" in source:
        settings = os.environ if settings is None else settings
        return await _follow(source, store, keep_secrets, settings, tell)
    is_input = source == "-"
    try:
        file = FileIO(sys.stdin.fileno(), closefd=False) if is_input else FileIO(source)
    except OSError as error:
        hint = "; an address begins with http:// or https://" * (":" in str(source))
        raise InvalidInputError(f"cannot read {source}: {error.strerror}{hint}") from None
    with file:
        stream = SavedStream(file, "standard input" if is_input else os.path.basename(source))
        async with beside(stream.read):
            first = await stream.first()
            async with open_store(store) as opened:
                writer = await Writer.on(opened, keep_secrets=keep_secrets)
                await stream.record(first, writer, tell)
                return writer.state


async def _follow(
    address: str, store: Target, keep_secrets: bool, settings: Mapping[str, str], tell: Tell
) -> State:
    if missing := advice("server", "httpx"):
        raise RotaError(f"following a cluster needs {missing}")
    from rota.recorder.api import Api, UnreachableError
    from rota.recorder.follower import Follower, Pace

    async with Api(address, settings) as api:
        try:
            await api.namespaces()
        except UnreachableError:  # then no store is made, but one that exists waits for Nomad
            if not await _exists(store):
                raise
        async with open_store(store) as opened:
            writer = await Writer.on(opened, keep_secrets=keep_secrets)
            await Follower(api, writer, Pace(), tell).run()


async def _exists(store: Target) -> bool:
    with suppress(StoreError):
        async with open_store(store, read_only=True, create=False):
            return True
    return False
