"""`rota prove` and `rota check-proof`."""

import sys
from argparse import Namespace

from rota.audit.proofs import check_proof
from rota.cli.commands.explore_text import log_line
from rota.cli.opening import open_history
from rota.cli.options import Commands, add_command
from rota.cli.output import print_json, say
from rota.eventstore import StoreError
from rota.explain.lookup.records import name_of
from rota.explain.views import record_json
from rota.explain.wording.sentences import Context, sentence
from rota.projections.events import AllocationPlaced

_ROOT = "SIZE:HEX"


def register(commands: Commands) -> None:
    parser = add_command(commands, "prove", _prove)
    parser.add_argument("job", metavar="JOB")
    parser.add_argument("-o", "--output", metavar="FILE", help="a new file; else standard output")
    parser.add_argument("--root", metavar=_ROOT, help="prove under this earlier root")

    parser = add_command(commands, "check-proof", _check_proof, store=False)
    parser.add_argument("file", metavar="FILE", help="what `rota prove` wrote")
    help = "a root that you trust, as `rota verify` prints it"
    parser.add_argument("--root", metavar=_ROOT, required=True, help=help)


async def _prove(options: Namespace) -> None:
    """Write a job's events as JSON, each with its proof under the log's root, and no attachments.

    rota prove cluster.db payroll -o payroll.json
    """
    async with open_history(options) as history:
        proof = await history.prove(options.job, root=options.root)
    if options.output in (None, "-"):
        sys.stdout.write(proof.to_json())
        return
    try:
        with open(options.output, "x", encoding="ascii") as file:
            file.write(proof.to_json())
    except OSError as error:
        raise StoreError(f"{options.output} cannot be written: {error.strerror}") from error
    if options.json:
        print_json({"job": proof.job, "events": len(proof.events), "root": proof.root})
    else:
        say(f"Proved events: {len(proof.events)}")
        say(f"root {proof.root}")


def _check_proof(options: Namespace) -> int:
    """Check that a proof's events are in the log with this root, and tell them.

    rota check-proof payroll.json --root 58:95ed...4a12
    """
    found = check_proof(options.file, options.root)
    events = (record.event for record in found.records)
    names = {
        each.allocation: name_of(each) for each in events if isinstance(each, AllocationPlaced)
    }
    told = [(record, sentence(record.event, Context(names))) for record in found.records]
    if options.json:
        records = [record_json(*each) for each in told]
        print_json({"ok": found.ok, "fault": found.fault, "job": found.job, "records": records})
    elif not found.ok:
        say(f"FAILED: {found.fault}")
    else:
        for each in told:
            say(log_line(*each))
        say(f"ok: these {len(told)} events of {found.job} are in the log with that root.")
        say("A proof cannot show that no event was left out.")
    return 0 if found.ok else 1
