"""Keeping what runs on a node in step with what the cluster says should."""

import asyncio
from datetime import datetime

from rota.agent.runner import Runner, Site
from rota.agent.waiting import cancel, first_of, until
from rota.eventstore.tasks import Signal
from rota.projections.model.allocations import Allocation, AllocationStatus
from rota.scheduler.queries.node_work import NodeWork


class Workload:
    """A runner is kept for as long as its allocation is listed, so none is started twice."""

    def __init__(self, site: Site, work: NodeWork) -> None:
        self.work = work
        self.changed = Signal()
        self._site = site
        self._runners: dict[tuple[str, datetime], Runner] = {}
        self._closing = False

    def follow(self, work: NodeWork) -> None:
        self.work = work
        live = {_key(each): each for each in work.allocations}
        in_charge = self._site.is_in_charge(work)
        for key, runner in self._runners.items():
            if in_charge and key in live:
                runner.update(live[key])
            else:
                runner.disown()
        self.changed.notify()

    async def keep_starting(self) -> None:
        while True:
            self._start_what_may()
            await self.changed.wait()

    async def keep_deadlines(self, cut_off_at: datetime) -> None:
        """Stop what passes its time limit, or asks to be stopped some time after `cut_off_at`."""
        clock = self._site.timer
        while True:
            deadlines, now = [], clock.now()
            for runner in self._runners.values():
                if (patience := runner.stop_on_client_after) is not None:
                    deadlines.append(cut_off_at + patience)
                    if deadlines[-1] <= now:
                        runner.shut_down("its agent was out of contact for too long", hurry=True)
                if (limit := runner.time_is_up_at) is not None:
                    deadlines.append(limit)
                    if limit <= now:
                        runner.call_time()
            deadlines = [each for each in deadlines if each > now]
            moved = self._site.deadlines_moved.wait()
            alarm = [clock.sleep_until(min(deadlines))] if deadlines else []
            await first_of(moved, *alarm)

    def close(self) -> None:
        """Start nothing more."""
        self._closing = True

    async def finished(self) -> None:
        await until(lambda: not any(each.will_end for each in self._runners.values()), self.changed)

    async def stop(self, why: str) -> None:
        """Return when all tasks have ended. Their reports may still be on the way."""
        for runner in self._runners.values():
            runner.shut_down(why)
        await until(
            lambda: not any(each.has_tasks for each in self._runners.values()), self.changed
        )

    async def reported(self) -> None:
        if self._runners:
            await asyncio.wait([runner.task for runner in self._runners.values()])

    async def flush_output(self) -> None:
        for runner in list(self._runners.values()):
            await runner.outbox.flush(self._site.contact.link)

    async def abandon(self) -> None:
        await cancel(*(each.task for each in self._runners.values() if not each.task.done()))

    def _start_what_may(self) -> None:
        live = {_key(each): each for each in self.work.allocations}
        self._runners = {
            key: runner
            for key, runner in self._runners.items()
            if key in live or not runner.task.done()
        }
        if not self._site.is_in_charge(self.work):
            return
        # The cluster counts the room of what it has given up as free, ports and devices included.
        crowded = any(each.is_disowned and each.has_tasks for each in self._runners.values())
        startable = () if crowded or self._closing else set(self.work.startable)
        for key, allocation in live.items():
            waits = allocation.is_active and allocation.status is AllocationStatus.PENDING
            if key not in self._runners and (allocation.id in startable or not waits):
                self._runners[key] = Runner(self._site, allocation, self.changed)


def _key(allocation: Allocation) -> tuple[str, datetime]:
    """A store that was restored from a backup gives ids out again."""
    return allocation.id, allocation.placed_at
