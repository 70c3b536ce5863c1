"""`rota verify`, `rota export`, `rota import` and `rota whatif`."""

import sys
from argparse import ArgumentParser, Namespace
from datetime import timedelta
from pkgutil import resolve_name

from rota.audit.findings import Level, Verification
from rota.audit.transfer.export import Transfer
from rota.cli.opening import open_history, refuse_url
from rota.cli.options import Commands, add_command, loading
from rota.cli.output import print_json, print_table, progress, say
from rota.engine import History
from rota.explain.lookup.records import backwards
from rota.projections import events
from rota.projections.errors import NotFoundError
from rota.projections.model.config import Algorithm
from rota.projections.model.durations import format_duration
from rota.projections.model.nodes import Node
from rota.scheduler.builtin.scheduler import schedulers_by_type
from rota.scheduler.contract import Scheduler
from rota.whatif.compare import Estimate, WhatIf
from rota.whatif.measures import QueueMeasures
from rota.whatif.options import copies, parse_copies, with_reschedule, with_settings

_SCHEDULER = "MODULE:NAME"
_MOST_NAMED = 10


def register(commands: Commands) -> None:
    parser = add_command(commands, "verify", _verify)
    _repeated(parser, "--level", "LEVEL", f"run only this level: {', '.join(Level)}")
    _repeated(parser, "--anchor", "POSITION:HASH", "what an earlier verify printed")
    _repeated(parser, "--root", "SIZE:HEX", "an earlier root, which the log must extend")
    help = "go on from where the last verify with this file ended, and keep the new end in it"
    parser.add_argument("--checkpoint", metavar="FILE", help=help)
    _repeated(parser, "--scheduler", _SCHEDULER, "import this scheduler, and check its plans too")
    parser.add_argument("--strict", action="store_true", help="fail on plans that are not checked")

    parser = add_command(commands, "export", _export)
    parser.add_argument("-o", "--output", metavar="FILE", help="a new file; else standard output")
    parser.add_argument("--redact", action="store_true", help="leave the attachments out")

    parser = add_command(commands, "import", _import, url=False)
    parser.add_argument("file", metavar="FILE", help="an export, or - for standard input")

    _add_whatif_options(add_command(commands, "whatif", _whatif))


def _add_whatif_options(parser: ArgumentParser) -> None:
    parser.add_argument("--from", dest="start", metavar="WHEN", default=0, help="where to fork")
    parser.add_argument("--until", metavar="WHEN", help="where to stop; else at the log's end")
    parser.add_argument(
        "--algorithm", choices=[each.value for each in Algorithm], help="score fit in this way"
    )
    _repeated(parser, "--set", "PATH=VALUE", "a setting, such as preemption_retry.max_retries=2")
    _repeated(parser, "--reschedule", "FIELD=VALUE", "for new submissions, such as attempts=3")
    _repeated(parser, "--copy-node", "NAME[=COUNT]", "add nodes like this one")
    _repeated(parser, "--remove-node", "NAME", "do without this node")
    parser.add_argument("--scheduler", metavar=_SCHEDULER, help="plan with this scheduler")
    parser.add_argument("--recorded-scheduler", metavar=_SCHEDULER, help="what wrote the log")
    parser.add_argument("--into", metavar="STORE", help="keep the changed run in this new store")


def _repeated(parser: ArgumentParser, flag: str, metavar: str, help: str) -> None:
    parser.add_argument(flag, action="append", default=[], metavar=metavar, help=help)


async def _verify(options: Namespace) -> int:
    """Check the hash chain and the invariants, and decide every plan again.

    It stops at the first fault, names its position and exits with 1. --level, --anchor, --root
    and --scheduler can be repeated. A scheduler's module is imported, so its code runs.

    rota verify cluster.db --strict
    """
    schedulers = [_load_scheduler(each) for each in options.scheduler]
    async with open_history(options, secrets=True) as history:
        with progress("Verifying") as report:
            found = await history.verify(
                levels=options.level or tuple(Level),
                anchors=options.anchor,
                schedulers=schedulers,
                strict=options.strict,
                roots=options.root,
                checkpoint=options.checkpoint,
                progress=report,
            )
    if options.json:
        print_json(found)
    else:
        _print_verification(found)
    return 0 if found.ok else 1


def _print_verification(found: Verification) -> None:
    if (fault := found.fault) is not None:
        say(f"FAILED at position {fault.position} ({fault.level}): {fault.message}")
        return
    entries = found.position - found.since
    counted = {
        Level.CHAIN: f"entries: {entries}, attachments: {found.attachments_checked}",
        Level.INVARIANTS: f"commits: {found.commits}, snapshots: {found.snapshots_checked}",
        Level.PLANS: f"decided again: {found.plans_checked}",
    }
    if found.archive_files_checked:
        counted[Level.CHAIN] += f", files of the archive: {found.archive_files_checked}"
    verdicts = dict.fromkeys(Level, "ok")
    if unchecked := sum(each.count for each in found.plans_not_checked):
        verdicts[Level.PLANS] = "INCOMPLETE"
        counted[Level.PLANS] += f", not checked: {unchecked}"
    if found.is_recording:
        verdicts[Level.INVARIANTS] = "not applied, as this records Nomad"
        verdicts[Level.PLANS], counted[Level.PLANS] = "none to decide again", "Nomad made them"
    for level in Level:
        result = f"{verdicts[level]} ({counted[level]})" if level in found.levels else "not run"
        say(f"{level:<11} {result}")
    for each in found.plans_not_checked:
        say(
            f"not checked plans by {each.scheduler!r} version {each.version!r}: {each.count}, "
            f"from position {each.first_position}, because {each.cause}"
        )
    if found.is_recording:
        say(f"gaps        {len(found.gaps) or 'none'}")
    for gap in found.gaps:
        say(f"  at position {gap.position}: {gap.sentence}")
    if found.attachments_missing and not found.is_recording:  # that keeps only digests
        say(f"not checked references to attachments that are absent: {found.attachments_missing}")
    if found.since:
        say(f"not checked entries up to {found.since}: they are archived, or before the checkpoint")
    if found.anchor is not None:
        say(f"root        {found.root}")
        say(f"anchor      {found.anchor}")


async def _export(options: Namespace) -> None:
    """Write the store as JSON Lines, as a backup or for another kind of store.

    It holds every secret of the jobs, unless it is redacted. -o makes a file that only its owner
    can read, and never replaces one.

    rota export cluster.db -o cluster.jsonl
    """
    to_file = options.output not in (None, "-")
    async with open_history(options, secrets=not options.redact) as history:
        with progress("Exporting") as report:
            done = await history.export(
                options.output if to_file else sys.stdout.buffer,
                redact=options.redact,
                progress=report if to_file or not sys.stdout.isatty() else None,
            )
    if to_file:
        _print_transfer("Exported", done, options)


async def _import(options: Namespace) -> None:
    """Fill a new store from an export, all or nothing.

    rota import new.db cluster.jsonl
    """
    refuse_url(options.store, "an import fills a new store, and a server's is in use")
    with progress("Importing") as report:
        file = sys.stdin.buffer if options.file == "-" else options.file
        done = await History.restore(options.store, file, progress=report)
    _print_transfer("Imported", done, options)


def _print_transfer(verb: str, done: Transfer, options: Namespace) -> None:
    if options.json:
        print_json(done)
    else:
        attachments = "redacted" if done.redacted else done.attachments
        say(f"{verb} entries: {done.position}, attachments: {attachments}")
        say(f"anchor {done.anchor}")


async def _whatif(options: Namespace) -> None:
    """Replay the recorded inputs against a change, and compare.

    rota whatif cluster.db --from '2h ago' --copy-node n1=4
    """
    settings = [*options.set, *([f"algorithm={options.algorithm}"] if options.algorithm else [])]
    changed, recorded = options.scheduler, options.recorded_scheduler
    async with open_history(options, secrets=True) as history:
        added = [node for each in options.copy_node for node in await _copies(history, each)]
        with progress("Replaying") as report:
            found = await history.whatif(
                options.start,
                until=options.until,
                config=with_settings(settings) if settings else None,
                jobs=with_reschedule(options.reschedule) if options.reschedule else None,
                add_nodes=added,
                remove_nodes=options.remove_node,
                schedulers=_load_scheduler(changed) if changed else None,
                recorded_schedulers=_load_scheduler(recorded) if recorded else None,
                into=options.into,
                progress=report,
            )
    if options.json:
        print_json(found)
    else:
        _print_comparison(found, options.reschedule)


async def _copies(history: History, text: str) -> list[Node]:
    """Copies of the node as it last registered."""
    name, count = parse_copies(text)
    async for _, registered in backwards(history, None, events.NodeRegistered, node=name):
        return copies(registered.spec, count)
    raise NotFoundError(f"there is no node {name!r} to copy")


def _print_comparison(found: WhatIf, reschedule: list[str]) -> None:
    length = format_duration(found.until_time - found.from_time)
    say(f"An estimate, from {found.from_position} to {found.until_position} ({length}).")
    change = [*found.change, *(f"reschedule {each}" for each in reschedule)]
    say(f"Change: {'; '.join(change) or 'none'}")
    if missed := found.jobs_not_reached:
        named = ", ".join(missed[:_MOST_NAMED]) + ", ..." * (len(missed) > _MOST_NAMED)
        say(f"It misses jobs submitted before the fork, so fork earlier to reach them: {named}")
    runs = (found.recorded, found.baseline, found.changed)
    rows = [
        [_label(field), *(_figure(field, getattr(run, field, None)) for run in runs)]
        for field in Estimate.__struct_fields__
        if field != "queues"
    ]
    queues = sorted({name for run in runs for name in run.queues})
    for name in queues if len(queues) > 1 else ():
        parts = [run.queues.get(name) for run in runs]
        rows += [
            [f"{name}: {_label(field)}", *(_figure(field, getattr(e, field, None)) for e in parts)]
            for field in QueueMeasures.__struct_fields__
        ]
    print_table(["", "recorded", "baseline", "changed"], rows)
    verdict = "matches" if found.baseline_matches_record else "differs from"
    say(f"The baseline, a replay without the change, {verdict} the record.")


def _label(field: str) -> str:
    return field.removesuffix("_seconds").replace("_", " ")


def _figure(field: str, value: float | None) -> str | None:
    if value is None:
        return None
    if field.endswith("_seconds"):
        return format_duration(timedelta(seconds=round(value, 1)))
    return f"{value:.1%}" if field.endswith(("_utilisation", "share")) else f"{round(value, 2):,}"


def _load_scheduler(name: str) -> Scheduler:
    """A scheduler, or a class or function that makes one."""
    with loading("scheduler", name):
        found = resolve_name(name)
        scheduler: Scheduler = found() if callable(found) else found
    schedulers_by_type(scheduler)
    return scheduler
