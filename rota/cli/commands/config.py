"""`rota config`."""

from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import msgspec

from rota.cli.opening import Reader, is_remote, open_cluster, open_reader, reader_of
from rota.cli.options import Commands, add_caller, add_command
from rota.cli.output import print_json, say, suggestion
from rota.explain.views import spelt_out
from rota.projections.errors import InvalidInputError
from rota.projections.model.config import Config
from rota.projections.model.durations import format_duration
from rota.scheduler.commands.settings import typed_value


def register(commands: Commands) -> None:
    parser = add_command(commands, "config", _config)
    help = "a dotted path. Without a value, it is only shown"
    parser.add_argument("settings", metavar="KEY=VALUE", nargs="*", default=[], help=help)
    add_caller(parser)


async def _config(options: Namespace) -> None:
    """Show the settings, or change the named ones and no others, all at once.

    A value is JSON, a duration or a word. `null` lifts a limit, or removes a queue.

    rota config cluster.db
    rota config cluster.db queues.ml.weight=3 queues.ml.max_devices=8 retire_after=6h
    """
    parts = [each.partition("=") for each in options.settings]
    changes = {key: typed_value(value) for key, equals, value in parts if equals}
    if changes:
        async with open_cluster(options) as cluster:
            receipt = await cluster.update_config(changes, actor=options.actor, key=options.key)
            config = await _config_at(reader_of(cluster), receipt.position)
    else:
        async with open_reader(options) as reader:
            config = await _config_at(reader, None)
    lines = dict(_flattened(spelt_out(config, format_duration)))
    asked = [key for key, *_ in parts]
    for key in () if changes else asked:
        if not any(_is_within(each, key) for each in lines):
            raise InvalidInputError(f"there is no setting {key!r}{suggestion(key, lines)}")
    if options.json:
        print_json(spelt_out(config))
        return
    for key, value in lines.items():
        if not asked or any(_is_within(key, each) for each in asked):
            say(f"{key}={value}")


async def _config_at(reader: Reader, at: int | None) -> Config:
    if is_remote(reader):
        return await reader.config(at=at)
    return (await reader.state_at(at)).config


def _flattened(value: Any, *path: str) -> Iterator[tuple[str, str]]:
    """In the form that this command takes."""
    if isinstance(value, dict) and value:
        for key, each in value.items():
            yield from _flattened(each, *path, key)
    else:
        yield (
            ".".join(path),
            value if isinstance(value, str) else msgspec.json.encode(value).decode(),
        )


def _is_within(key: str, prefix: str) -> bool:
    return f"{key}.".startswith(f"{prefix}.")
