"""Opening the STORE that a command was given, which may be a server's URL."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from rota.cli.servers import is_url, server_settings
from rota.eventstore import RotaError
from rota.projections.errors import InvalidInputError, NotFoundError

if TYPE_CHECKING:
    from typing_extensions import TypeIs

    from rota.client import Client
    from rota.engine import Engine, History

Cluster: TypeAlias = "Engine | Client"
Reader: TypeAlias = "History | Client"
T = TypeVar("T", bound="Cluster | History")

_NAMES = ("job", "node", "name")  # the options that a user may have misspelt


def open_history(
    options: Namespace, *, secrets: bool = False
) -> AbstractAsyncContextManager[History]:
    """Any question to the past. With `secrets`, a server is asked for what only admins may read."""
    from rota.engine import History

    if not is_url(options.store):
        return _opened(History(options.store, archive=options.archive), options)
    from rota.client.address import Address
    from rota.client.remote_store import RemoteStore

    address = Address(**server_settings(options.store, options.ca_cert))
    remote = RemoteStore(address, secrets=secrets)
    return _opened(History(remote, archive=options.archive), options)


def open_reader(options: Namespace) -> AbstractAsyncContextManager[Reader]:
    """For the questions that a server answers itself, which spares fetching its state."""
    is_for_the_server = is_url(options.store) and options.archive is None
    return _open_client(options) if is_for_the_server else open_history(options)


def open_cluster(
    options: Namespace, *, lead: bool = False, create: bool = False
) -> AbstractAsyncContextManager[Cluster]:
    """For commands. `lead` and `create` concern only a store that is opened directly."""
    if is_url(options.store):
        if options.archive is not None:
            raise InvalidInputError(
                "a server reads its own archive; give --archive to `rota serve`"
            )
        return _open_client(options)
    from rota.engine import Engine
    from rota.eventstore import open_store

    store = open_store(options.store, create=create)
    return _opened(Engine(store, lead=lead, archive=options.archive), options)


def refuse_url(store: str, because: str) -> None:
    """For what must have the store itself."""
    if is_url(store):
        raise InvalidInputError(f"{because}, so it needs a file or a postgresql:// URL")


def is_remote(handle: Cluster | History) -> TypeIs[Client]:
    """Without `isinstance`, which would import what the other kind of store needs."""
    return type(handle).__name__ == "Client"


def reader_of(cluster: Cluster) -> Reader:
    return cluster if is_remote(cluster) else cluster.history


def _open_client(options: Namespace) -> AbstractAsyncContextManager[Client]:
    from rota.client import Client

    return _opened(Client(**server_settings(options.store, options.ca_cert)), options)


@asynccontextmanager
async def _opened(handle: T, options: Namespace) -> AsyncIterator[T]:
    async with handle:
        try:
            yield handle
        except NotFoundError as error:
            for name in filter(None, (getattr(options, key, None) for key in _NAMES)):
                if str(error).removesuffix(" in the log").endswith(repr(name)):
                    raise NotFoundError(f"{error}{await _near(handle, name)}") from error
            raise


async def _near(handle: Any, name: str) -> str:
    """`why` knows which names are similar, and whether it is only gone from the state."""
    with suppress(RotaError):
        try:
            found = await getattr(handle, "history", handle).why(name, steps=1)
        except NotFoundError as error:
            return str(error).partition(repr(name))[2]
        return f". {found.summary}"
    return ""
