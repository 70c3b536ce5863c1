"""Playing a script to a verdict, and cutting a failing one down."""

import asyncio
import logging
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from tempfile import TemporaryDirectory
from unittest.mock import patch

from rota import History
from rota.projections.model.state import State
from rota.projections.reading.records import fold_entries
from tests.simulation.checker.agreement import check_agreement
from tests.simulation.checker.ledger import Violation, require
from tests.simulation.virtual_time import StuckError, VirtualLoop
from tests.simulation.world import World


def play(script, *, verify=False):
    """The world after the run. Its `failure` is None if every check held."""
    with TemporaryDirectory(prefix="rota-simulation-") as archive, ExitStack() as patches:
        if "cuts" in script.faults:  # a virtual loop cannot wait for a thread
            patches.enter_context(patch("anyio.to_thread.run_sync", _without_a_thread))
            patches.enter_context(patch("rota.projections.reading.archiving.SEGMENT_ENTRIES", 30))
            patches.enter_context(patch("rota.eventstore.archive.catalogue.FANOUT", 3))
        return _play(World(script, archive), verify)


async def _without_a_thread(call, *arguments, **_):
    await asyncio.sleep(0)
    return call(*arguments)


def _play(world, verify):
    with _hearing_logs(world), asyncio.Runner(loop_factory=VirtualLoop) as runner:
        try:
            runner.run(world.run())
        except StuckError as error:
            world.fail(Violation("stuck", str(error)))
            for host in world.hosts:
                host.connection.severed.set()
    try:
        if world.failure is None:
            _check_replay(world)
        if world.failure is None and verify:
            asyncio.run(_verify(world))
    except Violation as violation:
        world.failure = violation
    return world


def rule_of(failure):
    return failure.rule if isinstance(failure, Violation) else f"crash: {type(failure).__name__}"


def shrink(script, *, verify=False):
    """A script that breaks the same rule, from which no single step or fault can be dropped."""
    rule = rule_of(play(script, verify=verify).failure)

    def still_fails(candidate):
        failure = play(candidate, verify=verify).failure
        return failure is not None and rule_of(failure) == rule

    while True:
        before = script
        for fault in sorted(script.faults):
            if still_fails(smaller := replace(script, faults=script.faults - {fault})):
                script = smaller
        for size in (8, 3, 1):
            for at in reversed(range(0, len(script.steps), size)):
                steps = script.steps[:at] + script.steps[at + size :]
                if still_fails(smaller := replace(script, steps=steps)):
                    script = smaller
        if script == before:
            return script


def _check_replay(world):
    replayed = State()
    for shown in sorted(world.states, key=lambda state: state.position):
        replayed = fold_entries(replayed, world.entries[replayed.position : shown.position])
        require(shown == replayed, "replay", f"an engine's state at {shown.position} differs")
    check_agreement(world.ledger, replayed)


async def _verify(world):
    for position in world.damaged_snapshots:  # it would rightly report them
        await world.store.drop_snapshot(position)
    async with History(world.store, archive=world.archive) as history:
        report = await history.verify()
    require(report.ok, "verify", report.fault)
    if (await world.store.cut_point()).position:
        async with History(world.store) as history:
            alone = await history.verify()
        require(alone.root == report.root, "verify", f"from the base: {alone.fault}")


@contextmanager
def _hearing_logs(handler):
    logger = logging.getLogger("rota")
    before = logger.level
    logger.setLevel(logging.ERROR)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(before)
