"""`rota record` and `rota anomalies`: a flight recorder for a Nomad cluster."""

import asyncio
import os
import signal
from argparse import Namespace

import anyio

from rota.cli.opening import open_history, refuse_url
from rota.cli.options import Commands, add_command
from rota.cli.output import complain, print_json, progress, say, warn
from rota.cli.servers import is_url
from rota.explain.lookup.points import FORMS
from rota.explain.wording.words import counted, listed, moment
from rota.projections.errors import InvalidInputError
from rota.recorder.record import record


def register(commands: Commands) -> None:
    add = add_command(commands, "record", _record, store=False).add_argument
    where = "Nomad's address, a saved stream, or - for standard input; default: $NOMAD_ADDR"
    add("source", metavar="NOMAD_URL", nargs="?", help=where)
    add("store", metavar="STORE", help="a SQLite file or a postgresql:// URL")
    keep = "keep env, meta, templates, config and payloads as attachments, and not only as digests"
    add("--keep-secrets", action="store_true", help=keep)

    parser = add_command(commands, "anomalies", _anomalies)
    parser.add_argument("--until", metavar="WHEN", help=f"stop at {FORMS}")


async def _record(options: Namespace) -> None:
    """Record what a Nomad cluster reports, so that `why` and the other questions work on it.
    It only reads, runs until it is stopped, and goes on where it left off.

    rota record http://127.0.0.1:4646 prod.db
    rota record stream.ndjson.gz incident.db
    """
    if options.source is None and is_url(options.store):
        raise InvalidInputError("name a store after Nomad's address, such as prod.db")
    refuse_url(options.store, "a recording is written directly")
    if not (source := options.source or os.environ.get("NOMAD_ADDR")):
        raise InvalidInputError("give Nomad's address or a saved stream, or set NOMAD_ADDR")
    with anyio.CancelScope() as running:
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, running.cancel)
        state = await record(
            source, options.store, keep_secrets=options.keep_secrets, tell=complain
        )
        index = state.recording.index if state.recording else 0
        if options.json:
            print_json({"index": index, "position": state.position})
        else:
            say(f"The recording is at index {index}, with {counted(state.position, 'event')}.")


async def _anomalies(options: Namespace) -> int:
    """List what Nomad got wrong in a recording. It exits with 1 if there is anything.

    rota anomalies prod.db
    """
    async with open_history(options) as history:
        with progress("Replaying") as report:
            found = await history.anomalies(until=options.until, progress=report)
        gaps = await history.gaps(until=options.until)
    if gaps:
        warn(f"nothing is judged within the recording's {counted(len(gaps), 'gap')}")
    if options.json:
        print_json(found)
    elif not found:
        say("No anomalies were found.")
    for each in () if options.json else found:
        say(f"{each.code} at position {each.position} (index {each.index}, {moment(each.time)})")
        say(f"  {each.sentence}")
        say(f"  The evidence is at positions {listed(each.evidence, most=10)}.")
    return int(bool(found))
