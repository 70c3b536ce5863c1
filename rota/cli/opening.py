"""Opening the STORE that a command was given, which may be a server's URL."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from rota.cli.servers import is_url, server_settings
from rota.projections.errors import InvalidInputError

if TYPE_CHECKING:
    from rota.client import Client
    from rota.engine import Engine, History


@asynccontextmanager
async def open_history(options: Namespace, *, secrets: bool = False) -> AsyncIterator[History]:
    """Any question to the past. With `secrets`, a server is asked for what only admins may read."""
    from rota.engine import History

    if not is_url(options.store):
        async with History(options.store) as history:
            yield history
        return
    from rota.client.address import Address
    from rota.client.remote_store import RemoteStore

    address = Address(**server_settings(options.store, options.ca_cert))
    async with History(RemoteStore(address, secrets=secrets)) as history:
        yield history


@asynccontextmanager
async def open_cluster(
    options: Namespace, *, lead: bool = False, create: bool = False
) -> AsyncIterator[Engine | Client]:
    """For commands. `lead` and `create` concern only a store that is opened directly."""
    if is_url(options.store):
        from rota.client import Client

        async with Client(**server_settings(options.store, options.ca_cert)) as client:
            yield client
        return
    from rota.engine import Engine
    from rota.eventstore import open_store

    async with Engine(open_store(options.store, create=create), lead=lead) as engine:
        yield engine


def refuse_url(store: str, because: str) -> None:
    """For what must have the store itself."""
    if is_url(store):
        raise InvalidInputError(f"{because}, so it needs a file or a postgresql:// URL")
