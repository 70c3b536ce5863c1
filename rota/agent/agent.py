"""The agent that a service embeds."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from datetime import timedelta
from functools import partial
from secrets import token_hex
from typing import Self

from msgspec.structs import replace

from rota.agent.contact import Contact
from rota.agent.drivers import Driver, check_drivers
from rota.agent.jobs import Jobs
from rota.agent.link import Link
from rota.agent.presence import arrive
from rota.agent.runner import Site
from rota.agent.session import Session
from rota.agent.waiting import first_of
from rota.eventstore import RotaError
from rota.eventstore.tasks import to_the_end
from rota.projections.errors import ClosedError, InvalidInputError
from rota.projections.model.durations import Duration
from rota.projections.model.frozen import EMPTY
from rota.projections.model.nodes import Node
from rota.scheduler.clock import Clock, SystemClock
from rota.scheduler.user_code import only_exceptions
from rota.scheduler.validation import arguments as check
from rota.scheduler.validation.specs import validate_node

DEFAULT_HEARTBEAT_TTL = timedelta(seconds=15)

logger = logging.getLogger("rota.agent")


class Agent:
    """Registers a node, runs what is placed on it, and reports how each run ends.

    - `cluster` is an `Engine`, a `Client`, or a list of clients of one cluster. With a list, it
      moves on to the next whenever one fails to answer.
    - `node` gets the names of `drivers` if it lists none, and a `heartbeat_ttl` of 15 s if it has
      none.
    - `drivers` maps names to async functions of a `TaskContext`. A task that names no driver gets
      the only one, or else `default`. A driver that is also an async context manager is entered
      with the agent.
    - `grace` is how long leaving waits for the batch work that is running. It then stops the tasks,
      and reports them as `node_shutdown`.

    Use it in `async with`. Entering tries each server once, and fails if none answers. After that,
    it repeats every call until it is answered. It logs to `rota.agent`. Drivers share its event
    loop, so move blocking work to a thread or a process.

    | If the driver | The allocation ends as |
    | --- | --- |
    | Returns, in a batch or sysbatch job | `complete`. The value is the result. |
    | Returns what is not plain JSON data, or is over 1 MiB | `failed`, with the cause |
    | Returns, in a service or system job | `failed`, so that it is replaced |
    | Raises anything | `failed`, with the error's type and its first 2,000 characters |
    | Raises `TaskError` | `failed`, with just that message and exit code |
    | Outlasts its group's `time_limit` | `failed`, with the reason `time_limit` |
    | Is stopped by the scheduler | `complete`, with the stop's reason and no result |
    | Is missing, or the job was redacted | `failed`, with the cause |

    A stop cancels the driver once, after a job file's `shutdown_delay`. It then has the task's
    `kill_timeout` to clean up in `finally`, where it may await. After that it is cancelled again
    and again. One that outlasts 2 s of that is left running, and reported as failed.

    An agent on an engine uses that engine's clock, and `ManualClock.advance` lets it settle too. On
    the system's clock its waits count elapsed time, so setting the clock ends none.

    An agent of your own needs only `register_node`, `heartbeat`, `node_work`, `job_of`, `item_of`,
    `inputs_of`, `input_of`, `report` and `send_output`, which an engine and a client both have.
    """

    def __init__(
        self,
        cluster: Link | Sequence[Link],
        node: Node,
        *,
        drivers: Mapping[str, Driver],
        grace: Duration = 0,
    ) -> None:
        node = validate_node(node)
        self._links = list(cluster) if isinstance(cluster, Sequence) else [cluster]
        if not self._links or not all(hasattr(link, "node_work") for link in self._links):
            raise InvalidInputError("an agent needs an Engine, a Client, or a list of clients")
        self._drivers = check_drivers(drivers, node)
        self._grace = check.duration(grace, "grace")
        self._ttl = node.heartbeat_ttl or DEFAULT_HEARTBEAT_TTL
        self._node = self._completed(node)
        self._contact: Contact | None = None
        self._life: asyncio.Task[None] | None = None
        self._leave = asyncio.Event()

    @property
    def node(self) -> Node:
        """The node as it is registered."""
        return self._node

    async def __aenter__(self) -> Self:
        if self._life is not None and not self._leave.is_set():
            raise InvalidInputError("this agent is running already")
        arrived, self._leave = asyncio.Event(), asyncio.Event()
        self._life = life = asyncio.create_task(self._live(arrived), name="rota-agent")
        try:
            await first_of(arrived.wait(), asyncio.wait([life]))
            if not arrived.is_set():
                _raise_cause(life)
        except BaseException:
            if not arrived.is_set():
                life.cancel()
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        self._leave.set()
        if self._life is not None:
            await to_the_end(_outlive(self._life))

    async def wait(self) -> None:
        """Return once the agent has been left. If it had to give up before that, raise why.

        It gives up when its node is removed or taken over, or its cluster closes or refuses it.
        """
        if (life := self._life) is None:
            raise ClosedError("the agent is not running; use it in `async with`")
        await asyncio.wait([life])
        _raise_cause(life)

    async def offer(self, node: Node, *, drivers: Mapping[str, Driver] = EMPTY) -> None:
        """Register the node again with other sizes or attributes, and with more `drivers`.

        Its name and `heartbeat_ttl` stay. A driver that is added here is not entered.
        """
        if self._contact is None or self._life is None or self._life.done() or self._leave.is_set():
            raise ClosedError("the agent is not running; use it in `async with`")
        if (node := validate_node(node)).name != self._node.name:
            raise InvalidInputError(f"this agent's node is {self._node.name!r}, not {node.name!r}")
        self._drivers |= check_drivers({**self._drivers, **drivers}, node)
        node = self._completed(node)
        await self._contact.ask(lambda link: link.register_node(node, actor=node.name))
        self._node = node

    def _completed(self, node: Node) -> Node:
        drivers = node.drivers or sorted(self._drivers)
        return validate_node(replace(node, drivers=drivers, heartbeat_ttl=self._ttl))

    async def _live(self, arrived: asyncio.Event) -> None:
        """One task holds all that is open, so that any task can end it."""
        clock: Clock = getattr(self._links[0], "clock", None) or SystemClock()
        self._contact = contact = Contact(self._links, self._node.name, self._ttl)
        site = Site(
            id=token_hex(8),
            node=self._node,
            drivers=self._drivers,
            contact=contact,
            jobs=Jobs(contact),
            clock=clock,
        )
        async with AsyncExitStack() as exits:
            exits.enter_context(only_exceptions())  # entering and leaving drivers runs their code
            for driver in {id(each): each for each in self._drivers.values()}.values():
                if isinstance(driver, AbstractAsyncContextManager):
                    await exits.enter_async_context(driver)
            session = Session(site, await contact.ask_each_once(partial(arrive, site)))
            exits.enter_context(clock.settling(session.settle))
            arrived.set()
            try:
                await session.run(self._leave, self._grace)
            except RotaError as error:
                message = "the agent of node %r gave up: %s"
                logger.error(message, self._node.name, error, extra={"is_raised": True})
                raise


def _raise_cause(life: "asyncio.Task[None]") -> None:
    """Its cancellation is not passed on as such, since the caller has not been cancelled."""
    if life.cancelled():
        raise ClosedError("the agent stopped, because its tasks were cancelled")
    life.result()


async def _outlive(life: "asyncio.Task[None]") -> None:
    """Giving up was logged when it happened, and `wait` raises it. A bug is raised here."""
    await asyncio.wait([life])
    if not life.cancelled() and not isinstance(life.exception(), RotaError):
        life.result()
