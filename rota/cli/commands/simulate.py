"""`rota simulate`."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path

from rota.cli.options import Commands, add_command
from rota.cli.output import print_json, print_table, say, warn
from rota.engine import History
from rota.eventstore import open_store
from rota.explain.narrator import Narrator
from rota.explain.wording.words import duration
from rota.projections import events
from rota.simulator.observation import Observation
from rota.simulator.player import play_and_observe
from rota.simulator.scenario import load_scenario

EXAMPLE = Path(__file__).parents[2] / "examples" / "blocked-replacement.yaml"

# What `rota log` has and an account can do without.
_ROUTINE = (
    events.ConfigChanged,
    events.LeaderElected,
    events.EvaluationMerged,
    events.EvaluationCompleted,
    events.PlanProposed,
    events.PlanApplied,
    events.DeploymentDeadlineSet,
    events.AllocationHealthReported,
)


def register(commands: Commands) -> None:
    parser = add_command(commands, "simulate", _simulate, store=False)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("scenario", metavar="SCENARIO", type=Path, nargs="?", help="a YAML file")
    source.add_argument("--example", action="store_true", help="play the bundled example")
    parser.add_argument("--store", default=":memory:", help="keep the log in this new store")
    parser.add_argument("--allow-files", action="store_true", help="let job files read others")


async def _simulate(options: Namespace) -> None:
    """Play a scenario on the real engine, with simulated nodes and time.

    rota simulate --example --store demo.db
    """
    scenario = load_scenario(options.scenario or EXAMPLE, allow_files=options.allow_files)
    for warning in scenario.warnings:
        warn(warning)
    store = open_store(options.store)
    observations = await play_and_observe(scenario, store)
    if options.json:
        print_json({each.label: each.jobs for each in observations})
        return
    if scenario.description:
        say(" ".join(scenario.description.split()))
        say()
    async with History(store) as history:
        await _print_account(history, observations)


async def _print_account(history: History, observations: Sequence[Observation]) -> None:
    start, told, narrator = None, 0, Narrator(history)
    for observation in (*observations, None):
        until = observation.position if observation else None
        async for record in history.records(after=told, until=until):
            start, told = start or record.time, record.position
            if not _is_routine(record.event):
                text = await narrator.sentence(record)
                say(f"{record.position:>4} {duration(record.time - start):>6}  {text}")
        if observation is not None:
            say()
            say(f"Observed: {observation.label}")
            headings = ("Allocation", "Version", "Node", "Desired", "Status", "Reschedules")
            print_table(headings, _rows(observation))
            say()


def _is_routine(event: events.Event) -> bool:
    immediate = isinstance(event, events.EvaluationCreated) and event.wait_until is None
    return immediate or isinstance(event, _ROUTINE)


def _rows(observation: Observation) -> Iterator[Sequence[object]]:
    for id, job in observation.jobs.items():
        for each in job["allocations"]:
            yield [
                each[key] for key in ("name", "version", "node", "desired", "status", "reschedules")
            ]
        for group, count in job["unplaced"].items():
            if count:
                yield [f"{id}.{group}", job["version"], None, None, f"{count} unplaced", None]
