"""`rota archive`."""

from argparse import Namespace

from rota.cli.opening import refuse_url
from rota.cli.options import Commands, add_command
from rota.cli.output import print_json, progress, say
from rota.engine import History


def register(commands: Commands) -> None:
    parser = add_command(commands, "archive", _archive, url=False)
    parser.add_argument("folder", metavar="DIR", help="the store's archive; made if it is missing")
    help = "a position, a time, or text such as '7d ago' or now"
    parser.add_argument("--before", metavar="WHEN", required=True, help=help)


async def _archive(options: Namespace) -> None:
    """Move the commits up to a point out of a store, which may be in use, into its archive.

    If it is interrupted, nothing is lost, and running it again finishes the work.

    rota archive cluster.db archive/ --before "7d ago"
    """
    refuse_url(options.store, "archiving deletes from the store itself")
    with progress("Archiving") as report:
        done = await History.archive(
            options.store, options.folder, before=options.before, progress=report
        )
    if options.json:
        print_json(done)
        return
    say(f"Archived entries: {done.entries}, segments: {done.segments}")
    if done.position:
        say(f"The log up to position {done.position} is in {options.folder}.")
