"""An agent's time in charge of its node: arriving, staying in touch, and leaving."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial

import anyio
from anyio.lowlevel import checkpoint
from msgspec.structs import replace

from rota.agent import presence
from rota.agent.link import Link
from rota.agent.runner import Site
from rota.agent.waiting import cancel, first_of, nap, until
from rota.agent.workload import Workload
from rota.eventstore import RotaError
from rota.projections.errors import ConflictError, NotFoundError
from rota.scheduler.queries.node_work import NodeWork

_POLL_SECONDS = 30.0
_CORDON_SECONDS, _GOODBYE_SECONDS = 2.0, 5.0
_BEATS_MISSED_WHEN_CUT_OFF = 3
_TURNS_TO_SETTLE = 40  # of the loop, for a driver that a manual clock woke to reach its report

logger = logging.getLogger("rota.agent")


class Session:
    def __init__(self, site: Site, work: NodeWork) -> None:
        self._site, self._contact, self._name = site, site.contact, site.node.name
        self._workload = Workload(site, work)
        self._heard_at = site.timer.now()
        self._settled: object = None
        self._is_watching = True

    async def run(self, leave: asyncio.Event, grace: timedelta) -> None:
        """Work until `leave` is set. If the agent cannot go on, stop the tasks and raise why."""
        duties = asyncio.create_task(
            first_of(self._beat(), self._watch(), self._workload.keep_starting())
        )
        try:
            await first_of(leave.wait(), asyncio.wait([duties]))
            self._workload.close()
            if not duties.done():
                with suppress(RotaError), anyio.move_on_after(_CORDON_SECONDS):
                    await self._contact.ask(partial(presence.cordon, self._site), urgent=True)
            if grace:
                patience = nap(self._site.timer, grace)
                await first_of(self._workload.finished(), patience, asyncio.wait([duties]))
        finally:
            try:
                await self._leave(duties)
            finally:
                await self._workload.abandon()

    async def settle(self) -> bool:
        """Wait until the agent has done all that it can at this time; say if that was anything."""
        contact, workload = self._contact, self._workload
        for _ in range(_TURNS_TO_SETTLE):
            await checkpoint()
        await until(lambda: not contact.in_flight or contact.is_lost, contact.changed)
        work = workload.work
        if not contact.is_lost:
            await workload.flush_output()
            with suppress(RotaError), anyio.move_on_after(contact.patience_seconds):
                work = await contact.link.node_work(self._name)
                if replace(work, position=0) != replace(workload.work, position=0):
                    await until(partial(self._has_seen, work), workload.changed)
        before, self._settled = self._settled, (contact.answered, work.position)
        return before != self._settled

    def _has_seen(self, work: NodeWork) -> bool:
        return self._workload.work.position >= work.position or not self._is_watching

    async def _beat(self) -> None:
        interval = timedelta(seconds=self._contact.patience_seconds)
        while True:
            cut_off_at = self._heard_at + interval * _BEATS_MISSED_WHEN_CUT_OFF
            await first_of(self._beat_after(interval), self._workload.keep_deadlines(cut_off_at))

    async def _beat_after(self, interval: timedelta) -> None:
        async def beat(link: Link) -> None:
            sent_at = self._site.timer.now()
            await link.heartbeat(self._name)
            self._heard_at = sent_at

        await nap(self._site.timer, interval)
        await self._while_known(partial(self._contact.ask, beat, urgent=True))

    async def _watch(self) -> None:
        try:
            while self._site.is_in_charge(self._workload.work):
                # A poll that hangs on a frozen server looks like a quiet one. A heartbeat tells.
                await first_of(self._while_known(self._keep_polling), self._contact.regained.wait())
        finally:
            self._is_watching = False
            self._workload.changed.notify()
        raise ConflictError(f"another agent has taken node {self._name!r} over")

    async def _keep_polling(self) -> None:
        while self._site.is_in_charge(self._workload.work):
            await self._poll()

    async def _poll(self) -> None:
        after, work = self._workload.work.position, None
        with suppress(RotaError), anyio.move_on_after(2 * _POLL_SECONDS):
            work = await self._contact.link.node_work(
                self._name, after=after, timeout=_POLL_SECONDS
            )
        if work is None:  # ask again, in the way that retries or tells why not
            await anyio.sleep(min(self._contact.patience_seconds, 0.1))
            work = await self._contact.ask(lambda link: link.node_work(self._name))
        self._workload.follow(work)

    async def _while_known(self, call: Callable[[], Awaitable[None]]) -> None:
        try:
            await call()
        except NotFoundError:
            raise NotFoundError(f"node {self._name!r} was removed from the cluster") from None

    async def _leave(self, duties: "asyncio.Task[None]") -> None:
        """Heartbeats go on while the tasks stop, which may take longer than the node's ttl."""
        await self._workload.stop("its agent was shut down")
        with anyio.move_on_after(_GOODBYE_SECONDS) as waiting:
            await self._workload.reported()
            await cancel(duties)
            with suppress(RotaError):
                await self._contact.ask(partial(presence.depart, self._site), urgent=True)
        if waiting.cancelled_caught:
            logger.warning("node %r left without being able to say so", self._name)
            await cancel(duties)
