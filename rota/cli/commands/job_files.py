"""`rota inspect`, `rota submit` and `rota plan`."""

import asyncio
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import anyio
from msgspec.structs import asdict

from rota.cli.opening import open_history
from rota.cli.options import Commands, add_command, pair
from rota.cli.output import print_json, print_table, say, warn
from rota.engine import Engine
from rota.explain.views import allocation_json
from rota.explain.wording.sentences import shortfall_sentence
from rota.jobfiles import load_jobs
from rota.projections.model.jobs import Job
from rota.projections.model.receipts import Receipt
from rota.projections.model.state import State
from rota.projections.reading.log_reader import store_of
from rota.scheduler.builtin.scheduler import BuiltinScheduler
from rota.scheduler.commands.jobs import Submit
from rota.scheduler.queries.preview import Preview, preview_in_turn
from rota.scheduler.transaction import Transaction

_PATIENCE_SECONDS = 60
_CHANGES = {"placed": "place", "updated": "update", "stopped": "stop", "preempted": "preempt"}


def register(commands: Commands) -> None:
    _add_job_file(add_command(commands, "inspect", _inspect, store=False))
    parser = _add_job_file(add_command(commands, "submit", _submit))
    parser.add_argument("--actor", default="cli", help="who the log says submitted it")
    parser.add_argument(
        "--detach", action="store_true", help="only record the jobs, and leave them to a service"
    )
    _add_job_file(add_command(commands, "plan", _plan))


def _add_job_file(parser: ArgumentParser) -> ArgumentParser:
    parser.add_argument("jobfile", metavar="JOBFILE", type=Path, help="HCL, JSON or YAML")
    parser.add_argument(
        "--var", metavar="NAME=VALUE", type=pair, action="append", help="set an HCL variable"
    )
    parser.add_argument("--allow-files", action="store_true", help="let it read files beside it")
    return parser


def _load(options: Namespace) -> list[Job]:
    variables = dict(options.var or ())
    return load_jobs(
        options.jobfile, variables=variables, allow_files=options.allow_files, on_warning=warn
    )


async def _inspect(options: Namespace) -> None:
    """Show what Rota reads from a job file."""
    from rota.jobfiles.summary import summarize

    summaries = [summarize(job) for job in _load(options)]
    if options.json:
        print_json(summaries)
        return
    headings = ("Job", "Type", "Priority", "Group", "Count", "Cpu", "Memory", "Ports", "Reschedule")
    print_table(headings, (_row(job, group) for job in summaries for group in job["groups"]))


def _row(job: dict[str, Any], group: dict[str, Any]) -> list[object]:
    static = (f"{label}={port}" for label, port in group["static_ports"].items())
    ports = ", ".join([*static, *group["dynamic_ports"]]) or None
    cpu = f"{group['cpu']} + {group['cores']} cores" if "cores" in group else group["cpu"]
    sizes = [group["count"], cpu, f"{group['memory_mb']} MB", ports]
    return [job["id"], job["type"], job["priority"], group["name"], *sizes, _retries(group)]


def _retries(group: dict[str, Any]) -> str:
    policy = group["reschedule"]
    if policy is None or not (policy["unlimited"] or policy["attempts"]):
        return "never"
    limit = (
        "unlimited" if policy["unlimited"] else f"{policy['attempts']} in {policy['interval_s']}s"
    )
    return f"{limit}, {policy['delay_function']} from {policy['delay_s']}s"


async def _submit(options: Namespace) -> None:
    """Submit a file's jobs, and wait until they are placed or blocked."""
    jobs = _load(options)
    async with Engine(options.store, lead=not options.detach) as engine:
        for job in jobs:  # if the store would refuse one, submit none
            Submit(job).decide(Transaction(engine.state, engine.clock.now()))
        receipts = await asyncio.gather(*(engine.submit(job, actor=options.actor) for job in jobs))
        if not options.detach:
            await _until_evaluated(engine, [job.id for job in jobs])
    if not engine.state.nodes:
        warn("the store has no nodes to place work on (a missing store is created empty)")
    rows = [_submitted(engine.state, receipt) for receipt in receipts]
    if options.json:
        print_json(rows)
        return
    for row in rows:
        what = "submitted as" if row["changed"] else "unchanged at"
        say(f"{row['job']}: {what} version {row['version']}, {row['status']}")
        for shortfall in engine.state.job(row["job"]).shortfalls:
            say(f"  {shortfall_sentence(shortfall)}")


async def _until_evaluated(engine: Engine, ids: Sequence[str]) -> None:
    """Beside a busy service the engine never settles, so only these jobs are waited for."""

    def waiting() -> bool:
        state = engine.state
        current = (state.evaluations.get(state.job(id).evaluation or "") for id in ids)
        return not state.config.paused and any(each and each.is_ready for each in current)

    with anyio.move_on_after(_PATIENCE_SECONDS):
        while waiting():
            await anext(engine.subscribe(after=engine.state.position))
        return
    warn(f"the jobs are recorded, but were not evaluated within {_PATIENCE_SECONDS} s")


def _submitted(state: State, receipt: Receipt) -> dict[str, Any]:
    job = state.job(str(receipt.job))
    return {**asdict(receipt), "status": job.status, "unplaced": job.unplaced}


async def _plan(options: Namespace) -> None:
    """Show what submitting a file's jobs would place, stop and preempt. Append nothing."""
    jobs = _load(options)
    async with open_history(options, secrets=True) as history:
        state, now, salt = await history.state_at(), datetime.now(UTC), store_of(history).salt
        previews = await preview_in_turn(state, jobs, BuiltinScheduler(), now, salt)
    if options.json:
        print_json([_preview_json(each) for each in previews])
        return
    for preview in previews:
        _print_preview(preview)


def _preview_json(preview: Preview) -> dict[str, Any]:
    changes = {kind: [allocation_json(a) for a in getattr(preview, kind)] for kind in _CHANGES}
    return {**asdict(preview), **changes}


def _print_preview(preview: Preview) -> None:
    what = "would become" if preview.changed else "is unchanged at"
    say(f"{preview.job} {what} version {preview.version}")
    rows = [
        (verb, a.name, a.node) for kind, verb in _CHANGES.items() for a in getattr(preview, kind)
    ]
    if rows:
        print_table(("Change", "Allocation", "Node"), rows)
    for shortfall in preview.unplaced:
        say(shortfall_sentence(shortfall))
