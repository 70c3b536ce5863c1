"""`rota simulate`."""

from argparse import Namespace
from pathlib import Path

from rota.cli.options import Commands, add_command
from rota.cli.output import print_json, warn
from rota.eventstore import open_store
from rota.simulator.player import play
from rota.simulator.scenario import load_scenario


def register(commands: Commands) -> None:
    parser = add_command(commands, "simulate", _simulate, store=False)
    parser.add_argument("scenario", metavar="SCENARIO", type=Path)
    parser.add_argument("--store", default=":memory:", help="keep the log in this new store")
    parser.add_argument("--allow-files", action="store_true", help="let job files read others")


async def _simulate(options: Namespace) -> int:
    """Play a scenario on the real engine, with simulated nodes and time."""
    scenario = load_scenario(options.scenario, allow_files=options.allow_files)
    for warning in scenario.warnings:
        warn(warning)
    print_json(await play(scenario, open_store(options.store)))
    return 0
