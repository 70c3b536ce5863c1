"""Mistakes put into the engine on purpose, to show that the checker can fail."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pkgutil import resolve_name
from unittest.mock import patch

from msgspec.structs import replace

from rota.projections.model.allocations import NO_ATTEMPTS
from rota.projections.model.node_state import UNUSED
from rota.projections.model.state import State
from tests.simulation.runs import play, rule_of
from tests.simulation.script import script_of


@dataclass(frozen=True)
class Mistake:
    """`wrong` stands in for `target`, which it gets as its first argument. `rule` must notice."""

    target: str
    wrong: Callable
    rule: str
    caught_by: int = 0  # a seed to look from, where few seeds catch it


def _dropped_when_blocked(real, previous, *rest):
    return NO_ATTEMPTS if previous.tracker.annotation == "no placement" else real(previous, *rest)


def _blind_to(field):
    """A fit check that takes the node to have none of `field` in use."""

    def fit(real, node, use, *rest, **options):
        return real(node, replace(use, **{field: getattr(UNUSED, field)}), *rest, **options)

    return fit


def _sound_node(real, node, *rest, **options):
    return real(replace(node, colliding_ports=()), *rest, **options)


def _as_if_planned_just_now(real, tx, request, *rest):
    return real(tx, replace(request, state=tx.state), *rest)


def _forgets_finished_work(real, job, allocation):
    return allocation.status != "complete" and real(job, allocation)


def _tells_no_line(real, broker, *rest):
    broker._lack_key.clear()
    real(broker, *rest)


async def _always_landed(*_):
    return True


async def _without_keys(real, store, position):
    state = await real(store, position)
    return state and replace(state, keys=State().keys)


PLANTED = {
    "a tracker is dropped when blocked": Mistake(
        "scheduler.rules.rescheduling:handed_on", _dropped_when_blocked, "forgotten budget"
    ),
    "a node's port collision is ignored": Mistake(
        "scheduler.rules.fit:fit", _sound_node, "port collision", 8
    ),
    "ports in use are ignored": Mistake(
        "scheduler.rules.fit:fit", _blind_to("ports"), "port held twice"
    ),
    "devices in use are ignored": Mistake(
        "scheduler.rules.fit:fit", _blind_to("devices"), "device held twice"
    ),
    "resources in use are ignored": Mistake(
        "scheduler.rules.fit:fit", _blind_to("held"), "overfilled node"
    ),
    "the preemption count is off by one": Mistake(
        "scheduler.rules.preemption_retry:RetryPolicy.verdict",
        lambda real, policy, count: real(policy, count - 1),
        "exceeded budget",
    ),
    "earlier attempts are not counted": Mistake(
        "scheduler.rules.rescheduling:decide_reschedule",
        lambda real, policy, _, at: real(policy, NO_ATTEMPTS, at),
        "exceeded budget",
    ),
    "freed room wakes nobody": Mistake(
        "scheduler.runtime.queueing.waitlist:Waitlist.note_nodes", lambda *_: None, "not running"
    ),
    "what happens during planning is missed": Mistake(
        "scheduler.applier.conclusion:conclude", _as_if_planned_just_now, "not running", 63
    ),
    "a gang runs on without a member": Mistake(
        "scheduler.reactions.retries:_break_gang", lambda *_: [], "partial gang"
    ),
    "finished work is forgotten": Mistake(
        "scheduler.rules.slots:fills_slot", _forgets_finished_work, "finished work"
    ),
    "work starts before its room is free": Mistake(
        "projections.model.state:State.may_start", lambda *_: True, "waiting"
    ),
    "timers are lost in a restart": Mistake(
        "scheduler.commands.timers:all_subjects", lambda *_: (), "left pending", 46
    ),
    "a failed write is acknowledged": Mistake(
        "scheduler.runtime.writer:Writer._landed", _always_landed, "acknowledgement"
    ),
    "a snapshot leaves a table out": Mistake(
        "projections.reading.snapshots:load_snapshot", _without_keys, "replay"
    ),
    "an engine without the lease schedules too": Mistake(
        "scheduler.runtime.leadership:Leadership.leads",
        lambda *_: True,
        "fencing",
    ),
    "an exit wakes no index that waits for max_running": Mistake(
        "scheduler.reactions.triggers:review_neighbours", lambda *_: None, "not running"
    ),
    "any ending meets a dependency": Mistake(
        "scheduler.rules.dependencies:is_met", lambda *_: True, "dependency"
    ),
    "a freed key wakes nobody": Mistake(
        "scheduler.runtime.queueing.broker:Broker._note_key", _tells_no_line, "left pending"
    ),
    "max_failures is never checked": Mistake(
        "scheduler.reactions.retries:check_max_failures", lambda *_: None, "max failures"
    ),
    "grown memory is dropped": Mistake(
        "projections.model.jobs:with_memory_scaled", lambda _, group, __: group, "claim"
    ),
    "a retired job loses its results": Mistake(
        "scheduler.reactions.versions:_restore_results", lambda *_: None, "finished work"
    ),
    "a retry revives nobody": Mistake(
        "scheduler.commands.retrying:_was_ended_by", lambda *_: False, "retry"
    ),
    "a queue is pushed below its share": Mistake(
        "scheduler.rules.shares:can_spare", lambda *_: True, "fair share"
    ),
    "no queue claims its share": Mistake(
        "scheduler.rules.shares:floors_for", lambda *_: None, "fair share"
    ),
    "patience never ends": Mistake(
        "scheduler.rules.holds:patience_ends", lambda *_: None, "patience", caught_by=56
    ),
    "any work is backfill": Mistake("scheduler.rules.holds:may_backfill", lambda *_: True, "hold"),
}


def first_catch(name, seeds):
    """The first seed on which the mistake breaks its rule, and how, or None."""
    mistake = PLANTED[name]
    with _planted(mistake):
        for seed in seeds:
            failure = play(script_of(seed)).failure
            if failure is not None and rule_of(failure) == mistake.rule:
                return seed, failure
    return None


def _planted(mistake):
    module, _, path = mistake.target.partition(":")
    owner, _, name = path.rpartition(".")
    real = resolve_name(f"rota.{mistake.target}")

    def wrong(*arguments, **options):
        return mistake.wrong(real, *arguments, **options)

    if owner:
        homes = [resolve_name(f"rota.{module}:{owner}")]
    else:  # every module that imported it has its own reference
        ours = [each for key, each in sys.modules.items() if key.startswith("rota.")]
        homes = [each for each in ours if vars(each).get(name) is real]
    patches = ExitStack()
    for home in homes:
        stand_in = property(wrong) if isinstance(real, property) else wrong
        patches.enter_context(patch.object(home, name, stand_in))
    return patches
