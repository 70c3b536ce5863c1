"""A function that can be submitted."""

from __future__ import annotations

import copy
import functools
from collections.abc import Coroutine, Iterable, Mapping
from itertools import islice
from secrets import token_hex
from typing import Any, Generic, ParamSpec, Protocol, Self, TypeVar, Unpack, cast

from anyio.lowlevel import checkpoint
from msgspec.structs import replace

from rota.functions import values
from rota.functions.calls import Call, Map, Shape
from rota.functions.cluster import Cluster, Hub
from rota.functions.context import RUNNING, called_directly
from rota.functions.options import CallOptions, check_names, dependencies, template
from rota.functions.running import Definition, payload_of
from rota.projections.errors import ConflictError, InvalidInputError
from rota.scheduler.rules.limits import MAX_BATCH_COUNT
from rota.scheduler.validation import arguments as check

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")
S = TypeVar("S")
T = TypeVar("T")
T_contra = TypeVar("T_contra", contravariant=True)

_ITEMS_BETWEEN_PAUSES = 1000


class _TakesAnItem(Protocol[T_contra, Q, S]):
    """With `Concatenate` in its place, mypy would let items of any type pass."""

    async def submit(self, item: T_contra, /, *args: Q.args, **kwargs: Q.kwargs) -> Call[S]: ...


class Function(Generic[P, R]):
    """What `App.function` makes of a function. Calling it directly just runs it."""

    def __init__(self, hub: Hub, definition: Definition, options: CallOptions) -> None:
        functools.update_wrapper(self, definition.code, updated=())  # type: ignore[arg-type]
        self._hub, self._definition = hub, definition
        self._options, self._template = options, definition.template

    def __repr__(self) -> str:
        return f"<Function {self.name!r}>"

    @property
    def name(self) -> str:
        """What workers know it by."""
        return self._options["name"]

    def options(self, **options: Unpack[CallOptions]) -> Self:
        """The same function with other settings, for the calls that are made through it.

        Under an `id`, the same call again returns the first, and another is a `ConflictError`.
        A call starts no sooner than `start_at`, or than `delay` after it is submitted.
        """
        check_names(options, CallOptions.__optional_keys__)
        changed = copy.copy(self)
        changed._configure(self._options | options)  # noqa: SLF001
        return changed

    async def submit(self, /, *args: P.args, **kwargs: P.kwargs) -> Call[R]:
        """Store a call, for a worker to run. It returns once that is durable.

        Another call among the arguments, or its `value`, stands for its result.
        """
        signature, holes = self._definition.signature, values.Holes()
        payload = payload_of(signature.encode(signature.bind(*args, **kwargs), holes))
        id = await self._submit(payload, holes)
        return Call(self._hub, id, Shape(self.name, None))

    async def map(
        self: _TakesAnItem[T, Q, S],
        items: Iterable[T],
        /,
        *args: Q.args,
        **kwargs: Q.kwargs,
    ) -> Map[S]:
        """Store one job that calls it with each item as the first argument, and then the others."""
        return await cast("Function[..., S]", self)._map(items, args, kwargs)  # noqa: SLF001

    async def _map(self, items: Iterable[Any], args: Any, kwargs: Any) -> Map[R]:
        signature, holes = self._definition.signature, values.Holes()
        first = signature.first
        try:
            shared = signature.bind(None, *args, **kwargs)
        except InvalidInputError as error:
            raise InvalidInputError(
                f"{error}; a map gives each item, whole, to {first!r}"
            ) from None
        del shared[first]
        payload = payload_of(signature.encode(shared, holes), each=first)
        plain = []
        for index, item in enumerate(_listed(items)):
            plain.append(signature.encode_one(first, item, holes, f", in item {index}"))
            if index % _ITEMS_BETWEEN_PAUSES == _ITEMS_BETWEEN_PAUSES - 1:
                await checkpoint()
        id = await self._submit(payload, holes, plain)
        return Map(self._hub, id, Shape(self.name, len(plain)))

    def _configure(self, options: CallOptions) -> None:
        if options.get("delay") is not None and options.get("start_at") is not None:
            raise InvalidInputError("give a call either a delay or a start_at")
        self._options = options
        self._template = template(options, process=self._definition.is_process)

    async def _submit(
        self, payload: Any, holes: values.Holes, items: list[Any] | None = None
    ) -> str:
        options, given = self._options, self._options.get("id")
        id = f"{self.name}-{token_hex(8)}" if given is None else given
        for call, reference in holes:
            reference.append((await cast(Call[Any], call).shape()).items)
        after = dependencies(options, [call.id for call, _ in holes])
        job = self._template
        if items is not None:
            job = replace(job, groups=[replace(job.groups[0], items=items)])
        job = replace(job, id=id, payload=payload, after=after)
        job = replace(job, start_at=options.get("start_at"), expires_at=options.get("expires_at"))
        if (parent := RUNNING.get()) is not None:
            # It goes ahead of work like its parent, or a backlog of parents would all start first.
            priority = options.get("priority", max(job.priority, parent.job.priority))
            place = max(parent.job.queue_priority - 1, 0)
            job = replace(job, priority=priority, queue_priority=place)
        delay = None if (text := options.get("delay")) is None else check.duration(text, "delay")
        try:
            await self._hub.ask(Cluster.submit, job, delay, given is not None)
        except ConflictError as error:
            if given is None:
                raise
            advice = "an id stands for one function with the same arguments, so choose a new id"
            if holes:
                advice += ", or give an id to each call among the arguments too"
            raise ConflictError(f"{error}; {advice}") from None
        return id


class PlainFunction(Function[P, R]):
    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        with called_directly(self._template):
            return cast(R, self._definition.code(*args, **kwargs))


class AsyncFunction(Function[P, R]):
    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, R]:
        async def run() -> R:
            with called_directly(self._template):
                return cast(R, await self._definition.code(*args, **kwargs))

        return run()


def _listed(items: Iterable[T]) -> list[T]:
    if isinstance(items, values.Deferred):
        cause = "their number must be known now; pass `await many.results()`"
        raise InvalidInputError(f"the items of a map cannot be another call's result, as {cause}")
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise InvalidInputError(f"map takes a list of items, not a {type(items).__name__}")
    if len(listed := list(islice(items, MAX_BATCH_COUNT + 1))) > MAX_BATCH_COUNT:
        raise InvalidInputError(f"a map has at most {MAX_BATCH_COUNT:,} items")
    return listed
