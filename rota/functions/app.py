"""An app: a set of functions, the store that their calls go to, and a worker that runs them."""

from __future__ import annotations

import inspect
import os
import sys
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, ExitStack, asynccontextmanager
from hashlib import sha256
from pathlib import Path
from typing import (
    TYPE_CHECKING,
    Any,
    ParamSpec,
    Protocol,
    Self,
    TypedDict,
    TypeVar,
    Unpack,
    cast,
    overload,
)

from anyio.from_thread import start_blocking_portal
from msgspec.structs import replace

from rota.eventstore.tasks import to_the_end
from rota.functions.calls import AnyCall
from rota.functions.cluster import Cluster, Hub
from rota.functions.function import AsyncFunction, PlainFunction
from rota.functions.options import CallOptions, Options, check_names, template
from rota.functions.origin import check_not_importing, origin_of
from rota.functions.running import Definition
from rota.functions.signature import Signature
from rota.projections.errors import ClosedError, InvalidInputError
from rota.projections.model.durations import Duration
from rota.projections.model.frozen import EMPTY
from rota.projections.model.functions import schedule_of
from rota.projections.model.policies import Periodic
from rota.scheduler.validation import arguments as check
from rota.scheduler.validation.plain_data import validate_name
from rota.scheduler.validation.specs import validate_job, validate_node

if TYPE_CHECKING:
    from rota.agent.drivers import Driver
    from rota.client import Client
    from rota.engine import Engine
    from rota.eventstore import EventStore
    from rota.functions.worker import Worker
    from rota.projections.model.config import Config
    from rota.projections.model.nodes import Node
    from rota.scheduler.clock import Clock

    Store = str | os.PathLike[str] | EventStore | Engine | Client

P = ParamSpec("P")
R = TypeVar("R")


class Settings(TypedDict, total=False):
    node: Node | None
    worker: bool
    config: Config | None
    clock: Clock | None
    grace: Duration
    split: bool
    drivers: Mapping[str, Driver]
    archive: str | os.PathLike[str] | None
    archive_after: Duration | None


class Decorator(Protocol):
    @overload
    def __call__(self, code: Callable[P, Coroutine[Any, Any, R]], /) -> AsyncFunction[P, R]: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, code: Callable[P, R], /) -> PlainFunction[P, R]: ...


class App:
    """Functions whose calls are kept in a store, and run by workers. Use it in `async with`.

    `store` is a SQLite file, ":memory:", a postgresql:// URL, a server's URL with the token in
    $ROTA_TOKEN, or an open `Engine` or `Client`. `config`, `clock`, `archive` and
    `archive_after` are for an engine that the app opens itself.

    Unless `worker` is False, this process also runs calls, on `node` or else on all of this
    machine. If several processes there open the same app, one works and the others stand by, or
    with `split` each takes a share. Leaving waits up to `grace` for the calls that are running.
    With `drivers`, the worker runs other jobs too, as an `Agent` does.

    A program without an event loop uses plain `with`, which opens the app in a thread of its own.
    Any thread can then make its requests with `asyncio.run`.
    """

    def __init__(
        self,
        store: Store | None = None,
        *,
        node: Node | None = None,
        worker: bool = True,
        config: Config | None = None,
        clock: Clock | None = None,
        grace: Duration = 0,
        split: bool = False,
        drivers: Mapping[str, Driver] = EMPTY,
        archive: str | os.PathLike[str] | None = None,
        archive_after: Duration | None = None,
    ) -> None:
        self._store, self._module = store, _module_name(sys._getframe(1).f_globals)  # noqa: SLF001
        self._settings = Settings(
            node=node,
            worker=worker,
            config=config,
            clock=clock,
            grace=grace,
            split=split,
            drivers=drivers,
            archive=archive,
            archive_after=archive_after,
        )
        self._hub, self._functions = Hub(), dict[str, Definition]()
        self._worker: Worker | None = None
        self._exits: AsyncExitStack | None = None
        self._thread = ExitStack()

    @overload
    def function(  # type: ignore[overload-overlap]
        self, code: Callable[P, Coroutine[Any, Any, R]], /
    ) -> AsyncFunction[P, R]: ...
    @overload
    def function(self, code: Callable[P, R], /) -> PlainFunction[P, R]: ...
    @overload
    def function(
        self,
        /,
        *,
        process: bool = False,
        cron: str | Sequence[str] | None = None,
        time_zone: str = "UTC",
        **options: Unpack[Options],
    ) -> Decorator: ...
    def function(
        self,
        code: Callable[..., Any] | None = None,
        /,
        *,
        process: bool = False,
        cron: str | Sequence[str] | None = None,
        time_zone: str = "UTC",
        **options: Unpack[Options],
    ) -> Any:
        """A decorator, with options or without, that lets a function be submitted.

        An `async def` runs on the worker's loop, and a `def` in a thread. With `process` either
        runs in a process of its own, which can be killed. With `cron` it is also called on that
        schedule. `retries` counts the runs after the first, and is 0 by default.

        `CallOptions` lists the other options.
        """
        check_names(options, Options.__optional_keys__)
        crons = [cron] if isinstance(cron, str) else cron
        periodic = None if crons is None else Periodic(crons=crons, time_zone=time_zone)
        scope = sys._getframe(1).f_locals  # noqa: SLF001

        def define(code: Callable[..., Any]) -> Any:
            return self._define(code, options, check.flag(process, "process"), periodic, scope)

        return define if code is None else define(code)

    def call(self, id: str) -> AnyCall:
        """The call or the map with this id, whichever process submitted it, and whenever."""
        return AnyCall(self._hub, check.name(id, "the call's id"))

    @property
    def engine(self) -> Engine:
        """The open engine. On a server's URL it is a `Client`, which has the same commands."""
        if self._hub.cluster is None:
            raise ClosedError("the app is not open; use it in `async with`")
        return cast("Engine", self._hub.cluster.link)

    @property
    def node(self) -> Node | None:
        """What this process offers now. None if it has no worker, or that stands by."""
        return self._worker.agent.node if self._worker and self._worker.agent else None

    @property
    def store(self) -> Store | None:
        """As it was given to the constructor."""
        return self._store

    async def __aenter__(self) -> Self:
        return await self._open(self._store, self._settings)

    async def __aexit__(self, *_: object) -> None:
        if self._exits is not None:
            await to_the_end(self._exits.aclose())

    def __enter__(self) -> Self:
        with ExitStack() as exits:
            portal = exits.enter_context(start_blocking_portal())
            exits.enter_context(portal.wrap_async_context_manager(self))
            self._thread = exits.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.close()

    @asynccontextmanager
    async def open(
        self, store: Store | None = None, **settings: Unpack[Settings]
    ) -> AsyncIterator[Self]:
        """As `async with app`, with other arguments than the constructor's, for this once."""
        if unknown := settings.keys() - Settings.__optional_keys__:
            raise InvalidInputError(f"an app has no setting {min(unknown)!r}")
        await self._open(self._store if store is None else store, self._settings | settings)
        try:
            yield self
        finally:
            await self.__aexit__()

    def lifespan(self, _: object = None) -> AbstractAsyncContextManager[None]:
        """For a web framework, as in `FastAPI(lifespan=app.lifespan)`."""

        @asynccontextmanager
        async def opened() -> AsyncIterator[None]:
            async with self:
                yield

        return opened()

    async def wait(self) -> None:
        """Work until the app is left. If its worker has to give up before that, raise why."""
        if self._worker is None:
            raise ClosedError("the app has no worker; open it, with worker=True")
        await self._worker.wait()

    def _define(
        self,
        code: Callable[..., Any],
        given: Options,
        process: bool,
        periodic: Periodic | None,
        scope: Mapping[str, Any],
    ) -> Any:
        if not callable(code):
            raise InvalidInputError("function decorates a function; give its options by name")
        name = given.get("name", getattr(code, "__name__", None))
        name = validate_name(name, what="a function's name")
        if name in self._functions:
            raise InvalidInputError(f"the app has a function {name!r} already; give one a `name`")
        if inspect.isgeneratorfunction(code) or inspect.isasyncgenfunction(code):
            raise InvalidInputError(f"function {name!r} is a generator, and must return its result")
        if process:
            origin_of(name, code)
        options = cast(CallOptions, {**given, "name": name})
        job = validate_job(template(options, process=process))
        signature, schedule = Signature(name, code, scope), None
        if periodic is not None:
            signature.bind()  # a schedule has no arguments to give
            schedule = validate_job(replace(job, id=schedule_of(name), periodic=periodic))
        is_async = inspect.iscoroutinefunction(code)
        definition = Definition(code, signature, job, is_async, process, schedule)
        self._functions[name], self._hub.signatures[name] = definition, signature
        if self._worker is not None:
            self._worker.functions_changed()
        return (AsyncFunction if is_async else PlainFunction)(self._hub, definition, options)

    async def _open(self, store: Store | None, settings: Settings) -> Self:
        from rota.functions.worker import Setting, Worker

        check_not_importing()
        if self._exits is not None:
            raise InvalidInputError("this app is open already")
        if store is None:
            raise InvalidInputError("the app has no store; give one to `App` or to `app.open`")
        node = settings["node"] and validate_node(settings["node"])
        grace = check.duration(settings["grace"], "grace")
        self._exits = exits = AsyncExitStack()
        exits.callback(self._forget)
        try:
            link = await _link_to(store, settings, exits)
            self._hub.cluster = cluster = Cluster(link)
            if check.flag(settings["worker"], "worker"):
                identity = None if store == ":memory:" else _identity(cluster)
                setting = Setting(
                    node=node,
                    store=identity,
                    module=self._module,
                    grace=grace,
                    split=settings["split"],
                    drivers=settings["drivers"],
                )
                worker = Worker(cluster, self._functions, setting)
                self._worker = await exits.enter_async_context(worker)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    def _forget(self) -> None:
        self._hub.cluster = self._worker = self._exits = None


async def _link_to(store: Store, settings: Settings, exits: AsyncExitStack) -> Engine | Client:
    if hasattr(store, "node_work"):
        return cast("Engine | Client", store)
    if isinstance(store, str) and store.lower().startswith(("http://", "https://")):
        from rota.client import Client

        token, ca_cert = (os.environ.get(f"ROTA_{e}", "").strip() for e in ("TOKEN", "CA_CERT"))
        urls = [each.strip() for each in store.split(",")]
        client = Client(urls, token=token or None, ca_cert=ca_cert or None)
        return await exits.enter_async_context(client)
    from rota.engine import Engine

    engine = Engine(
        cast(str, store),
        config=settings["config"],
        clock=settings["clock"],
        archive=settings["archive"],
        archive_after=settings["archive_after"],
    )
    return await exits.enter_async_context(engine)


def _identity(cluster: Cluster) -> str:
    """What tells the store from others, however its path is spelt."""
    from rota.projections.reading.log_reader import store_of

    if cluster.engine is None:
        return " ".join(sorted(cast("Client", cluster.link).urls))
    return sha256(store_of(cluster.engine.history).salt).hexdigest()


def _module_name(scope: Mapping[str, Any]) -> str:
    """The same whether the file is run or imported."""
    if (name := str(scope.get("__name__", ""))) != "__main__":
        return name
    return getattr(scope.get("__spec__"), "name", None) or Path(scope.get("__file__", name)).stem
