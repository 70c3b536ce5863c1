"""Which process runs the schedulers and the timers.

The store's lease says who should. The epoch in the log says who may: a decision commits only
directly after a state that has its maker's epoch, so a deposed leader that wakes commits nothing.
An election also puts this release's planning rules in force.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from secrets import token_hex

import anyio

from rota.eventstore import EventStore, StoreError
from rota.projections import events
from rota.projections.model.state import State
from rota.scheduler.commands.decide import decide
from rota.scheduler.rules import versions
from rota.scheduler.runtime.journal import Journal
from rota.scheduler.transaction import Command, Transaction

_LONGEST_POLL_SECONDS = 0.25
_SHORTEST_LEASE_SECONDS = 0.1  # so that no setting can make the renewals continuous
# Shares of `Config.leader_lease`. The store frees the lease early enough for a follower to notice
# that and take over within the whole.
_HELD_FOR, _RENEWED_EVERY, _POLLED_EVERY = 0.8, 0.2, 0.05

logger = logging.getLogger("rota")


class Leadership:
    def __init__(self, store: EventStore, journal: Journal, on_gained: Callable[[], None]) -> None:
        self._store, self._journal, self._on_gained = store, journal, on_gained
        self._holder = token_hex(8)
        self._has_lease = False
        self._succeeds = 0  # the epoch that this process may follow with one of its own
        self._elected_at: int | None = None  # the position at which it did
        self._claims_at_once = False
        self.trouble: str | None = None  # why it could not stand in the last election

    @property
    def leads(self) -> bool:
        epoch = self._succeeds + (self._elected_at is not None)
        return self._has_lease and self._journal.head.epoch == epoch and not self.obstacle

    @property
    def is_elected(self) -> bool:
        """Whether it leads, and the head says so."""
        return self._elected_at is not None and self.leads

    @property
    def obstacle(self) -> str | None:
        """Why this process must not lead, though it can read the log."""
        return versions.lacking(self._journal.head.rules)

    def propose(self, command: Command, actor: str) -> None:
        if self.leads:
            self.claim_epoch()
            self._journal.propose(partial(decide, command=command), actor)

    def claim_epoch(self) -> None:
        """A leader does this before its first decision, so opening a store appends nothing."""
        if self.leads and self._elected_at is None:
            self._elected_at = self._journal.head.position + 1
            self._journal.propose(partial(decide, command=_elect), "leader")

    def forget_lost_election(self, durable_position: int) -> None:
        """Call it when the head has fallen back, with the last own position that was durable."""
        if self._elected_at is not None and self._elected_at > durable_position:
            self._elected_at = None

    async def renew(self) -> None:
        if obstacle := self.obstacle or (self._journal.is_stranded and "it cannot follow the log"):
            self._complain(f"this process does not lead, because {obstacle}")
            await self.resign()
            return
        seconds, asked_at = self._lease_seconds * _HELD_FOR, anyio.current_time()
        has_lease = await self._store.hold_lease(self._holder, seconds)
        if has_lease and not self.leads and anyio.current_time() - asked_at > seconds:
            # The answer may date from before a freeze, and must not depose the successor.
            has_lease = await self._store.hold_lease(self._holder, seconds)
        gained = has_lease and not self.leads
        self._has_lease, self.trouble = has_lease, None
        if gained:
            self._succeeds, self._elected_at = self._journal.head.epoch, None
            self._on_gained()
            self._claims_at_once = _waits_under_older_rules(self._journal.head)
            if self._claims_at_once:
                self.claim_epoch()

    async def run(self) -> None:
        while True:
            await anyio.sleep(self._pause_seconds())
            led = self.leads
            try:
                await self.renew()
            except StoreError as error:  # the epoch keeps the log safe meanwhile
                self._complain(f"this process cannot take or renew the leader's lease: {error}")
            self._claims_at_once |= self.leads and not led  # to fence the old leader out
            if self._claims_at_once:
                self.claim_epoch()  # again, if that write was lost

    async def resign(self) -> None:
        self._has_lease = False
        with suppress(StoreError):  # it lapses by itself
            await self._store.release_lease(self._holder)

    def _complain(self, trouble: str) -> None:
        if trouble != self.trouble:
            logger.warning("%s", trouble)
        self.trouble = trouble

    @property
    def _lease_seconds(self) -> float:
        return max(self._journal.head.config.leader_lease.total_seconds(), _SHORTEST_LEASE_SECONDS)

    def _pause_seconds(self) -> float:
        if self.leads:
            return self._lease_seconds * _RENEWED_EVERY
        return min(self._lease_seconds * _POLLED_EVERY, _LONGEST_POLL_SECONDS)


def _elect(tx: Transaction) -> None:
    tx.emit(events.LeaderElected(epoch=tx.state.epoch + 1, rules=versions.LATEST))


def _waits_under_older_rules(state: State) -> bool:
    return state.rules < versions.LATEST and any(job.shortfalls for job in state.jobs.values())
